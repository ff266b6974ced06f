//! One file into the bucket, whole, and over nothing but the object that was surveyed.

use anyhow::{Result, anyhow, ensure};
use xxhash_rust::xxh3::xxh3_64;

use super::bucket::{Bucket, Etag, Put};
use super::record::{Record, Version};
use super::snapshot::{Snapshot, TableFile};
use crate::lake::PartName;

/// How often a file is sent that turns out not to have arrived. The client itself retries what cannot have.
const MAX_SENDS: usize = 3;

pub fn upload(file: &TableFile, mut replaces: Option<Etag>, bucket: &Bucket, record: &mut Record) -> Result<()> {
    let (name, bytes, version) = (&file.name, file.read()?, file.version()?);
    // After a death from here on, the next run knows this version for its own if it arrived.
    record.announce(name, version)?;
    let mut sends = 0;
    loop {
        let (answer, doubt) = match bucket.put(name, bytes.clone(), replaces.as_ref())? {
            Put::Stored(etag) if etag.is_md5_of(&bytes) => return record.settle(name, etag, version),
            // The bucket is encrypted, or its server does not hold a body against its signature.
            Put::Stored(etag) => (Some(etag), anyhow!("{} arrives damaged; run again", bucket.location.url_of(name))),
            Put::InDoubt(error) => (None, error),
        };
        match bucket.get(name)?.map(|(etag, stored)| (etag, xxh3_64(&stored), stored.len() as u64)) {
            Some((etag, digest, _)) if digest == file.digest => return record.settle(name, etag, version),
            // Damaged, but this lake's own to replace.
            Some((etag, digest, len)) if Some(&etag) == answer.as_ref() => {
                record.settle(name, etag, Version { digest, len, ..version })?;
                record.announce(name, version)?;
                replaces = answer;
            }
            found => ensure!(found.map(|(etag, ..)| etag) == replaces, changed_meanwhile(name, bucket)),
        }
        sends += 1;
        if sends == MAX_SENDS {
            return Err(doubt);
        }
    }
}

/// A server may ignore the condition of a put, and a clone may change a file that this run did not.
pub fn confirm(snapshot: &Snapshot, bucket: &Bucket, record: &Record) -> Result<()> {
    let objects = bucket.list(&snapshot.writer)?;
    for file in &snapshot.files {
        let is_there = objects.get(&file.name).is_some_and(|object| record.recognise(&file.name, object).is_some());
        ensure!(is_there, changed_meanwhile(&file.name, bucket));
    }
    Ok(())
}

fn changed_meanwhile(name: &PartName, bucket: &Bucket) -> String {
    format!(
        "{} changed during this push. Another lake may have the writer id {} too; run again to find out",
        bucket.location.url_of(name),
        name.writer
    )
}
