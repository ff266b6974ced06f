//! Holds a writer's files in the bucket against the lake's, before anything is changed.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::bucket::{Bucket, Etag, Object};
use super::record::{Record, Version};
use super::rows::{self, Held};
use super::snapshot::{Snapshot, TableFile};
use crate::lake::PartName;

#[derive(Default)]
pub struct Survey<'a> {
    /// Each with the object that it replaces.
    pub uploads: Vec<(&'a TableFile, Option<Etag>)>,
    /// Objects for which the lake has no file, as when it was rebuilt into fewer. They would double its rows.
    pub surplus: Vec<PartName>,
    /// Objects that this lake did not put there, as far as it knows.
    pub foreign: Vec<PartName>,
    /// Objects with rows that the lake has lost, and how many those are in each table.
    pub losing: Vec<PartName>,
    pub rows_lost: [u64; 5],
}

/// An object, looked at as closely as it takes to tell whose it is.
struct Found {
    etag: Etag,
    /// `None` if it is not this lake's.
    version: Option<Version>,
    content: Option<Bytes>,
}

impl<'a> Survey<'a> {
    pub fn take(snapshot: &'a Snapshot, bucket: &Bucket, record: &mut Record) -> Result<Self> {
        let mut pairs: BTreeMap<PartName, (Option<&TableFile>, Option<Object>)> =
            snapshot.files.iter().map(|file| (file.name.clone(), (Some(file), None))).collect();
        for (name, object) in bucket.list(&snapshot.writer)? {
            pairs.entry(name).or_default().1 = Some(object);
        }
        let (mut survey, mut held) = (Self::default(), [const { None }; 5]);
        for (name, (file, object)) in pairs {
            let Some(object) = object else {
                survey.uploads.extend(file.map(|file| (file, None)));
                continue;
            };
            let Found { etag, version, content } = identify(&name, object, file, bucket, record)?;
            match file {
                Some(file) if version.is_some_and(|version| version.digest == file.digest) => continue,
                Some(file) => survey.uploads.push((file, Some(etag))),
                None => survey.surplus.push(name.clone()),
            }
            survey.foreign.extend(version.is_none().then(|| name.clone()));
            if file.zip(version).map_or(Ok(false), |(file, version)| file.extends(version))? {
                continue;
            }
            let content = content.map_or_else(|| download(&name, bucket).map(|(_, content)| content), Ok)?;
            let held = match &mut held[name.table] {
                Some(held) => held,
                unread => unread.insert(held_in(snapshot, name.table)?),
            };
            // What cannot be read is of no use to any reader, and has no rows to lose.
            let stored = rows::read(content).unwrap_or_default();
            let lost = stored.iter().filter(|row| held.has_lost(row, &snapshot.forgotten)).count() as u64;
            survey.rows_lost[name.table] += lost;
            survey.losing.extend((lost > 0).then_some(name));
        }
        Ok(survey)
    }
}

fn identify(
    name: &PartName,
    object: Object,
    file: Option<&TableFile>,
    bucket: &Bucket,
    record: &mut Record,
) -> Result<Found> {
    if let version @ Some(_) = record.recognise(name, &object) {
        return Ok(Found { etag: object.etag, version, content: None });
    }
    let (etag, content) = download(name, bucket)?;
    let digest = xxh3_64(&content);
    let version = match file.filter(|file| file.digest == digest) {
        Some(same) => Some(same.version()?),
        None => record.find(name, digest),
    };
    if let Some(version) = version {
        record.see(name, etag.clone(), version);
    }
    Ok(Found { etag, version, content: Some(content) })
}

fn download(name: &PartName, bucket: &Bucket) -> Result<(Etag, Bytes)> {
    bucket.get(name)?.with_context(|| format!("{} has just been deleted; run again", bucket.location.url_of(name)))
}

/// Of the whole table: a row that came back after a loss, or in a rebuilt lake, is in another file.
fn held_in(snapshot: &Snapshot, table: usize) -> Result<Held> {
    let mut held = Held::default();
    for file in snapshot.files.iter().filter(|file| file.name.table == table) {
        held.add(&file.ids()?);
    }
    Ok(held)
}
