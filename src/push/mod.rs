//! `turnlake push`: a lake's table files into a bucket, under its writer id.
//!
//! The bucket holds nothing but tables. Which of them this lake put there, only its own record tells.

mod aws;
mod bucket;
mod failure;
mod location;
mod record;
mod rows;
mod snapshot;
mod survey;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::Serialize;
use xxhash_rust::xxh3::xxh3_64;

use crate::files;
use crate::input::Progress;
use crate::lake::{Layout, PartName};
use bucket::{Bucket, Etag, Put};
pub use location::Location;
use record::Record;
use snapshot::{Snapshot, TableFile};
use survey::Survey;

/// How often a file is sent that turns out not to have arrived. The client itself retries what cannot have.
const MAX_SENDS: usize = 3;

pub struct Push {
    pub lake: PathBuf,
    pub location: Location,
    pub is_dry_run: bool,
    pub allows_unredacted: bool,
    /// Replaces files that this lake has no record of.
    pub takes_over: bool,
    /// Replaces files that hold rows which this lake lacks.
    pub accepts_loss: bool,
    pub asks_instance_metadata: bool,
}

#[derive(Serialize)]
pub struct Outcome {
    #[serde(serialize_with = "files::lossy")]
    pub lake: PathBuf,
    pub url: String,
    pub writer: String,
    /// Paths below the URL.
    pub uploaded: Vec<String>,
    pub deleted: Vec<String>,
    pub bytes: u64,
    pub files_unchanged: u64,
    /// Those whose loss was accepted, in the order of [`crate::lake::TABLES`].
    pub rows_lost: [u64; 5],
}

impl Push {
    pub fn run(&self, progress: &dyn Progress) -> Result<Outcome> {
        let layout = Layout::new(&self.lake)?;
        ensure!(layout.is_a_lake(), "there is no lake in {}; export one, or give --lake", layout.folder.display());
        // Before the snapshot, so that an older one can never follow a newer one into the bucket.
        let state = layout.state().join("push");
        let _lock = files::lock(&state, &state)?;
        let snapshot = Snapshot::take(&layout)?;
        ensure!(
            snapshot.is_redacted || self.allows_unredacted,
            "the lake in {} was written with --no-redact, and may hold secrets. Redact it with \
            `turnlake export --full`, or add --allow-unredacted",
            layout.folder.display()
        );
        let bucket = Bucket::connect(&self.location, self.asks_instance_metadata, progress)?;
        let mut record = Record::read(&state, bucket.address(), progress)?;
        let survey = Survey::take(&snapshot, &bucket, &mut record)?;
        self.ensure_may_replace(&survey, &snapshot.writer)?;

        let outcome = Outcome {
            lake: layout.folder,
            url: self.location.to_string(),
            writer: snapshot.writer.clone(),
            uploaded: survey.uploads.iter().map(|(file, _)| file.name.path()).collect(),
            deleted: survey.surplus.iter().map(PartName::path).collect(),
            bytes: survey.uploads.iter().map(|(file, _)| file.len).sum(),
            files_unchanged: (snapshot.files.len() - survey.uploads.len()) as u64,
            rows_lost: survey.rows_lost,
        };
        if self.is_dry_run {
            return Ok(outcome);
        }
        record.save()?;
        progress.start_uploading(outcome.bytes);
        // One at a time, in the order of a commit: rows arrive after those that they refer to, and of two
        // clones in a race, the loser stops at the first file that both have changed.
        for (file, replaces) in &survey.uploads {
            upload(file, replaces.as_ref(), &bucket, &mut record)?;
            progress.advance(file.len);
        }
        survey.surplus.iter().try_for_each(|name| bucket.delete(name))?;
        if !survey.uploads.is_empty() {
            confirm(&snapshot, &bucket, &record)?;
        }
        Ok(outcome)
    }

    fn ensure_may_replace(&self, survey: &Survey, writer: &str) -> Result<()> {
        let lost: u64 = survey.rows_lost.iter().sum();
        let lack = format!("this lake lacks {lost} of the rows that the bucket has under its writer id");
        if let Some(foreign) = survey.foreign.first().filter(|_| !self.takes_over) {
            let (rows, flags) = match lost {
                0 => ("this lake has every row that the bucket has under its writer id", "--take-over"),
                _ => (&*lack, "--take-over --accept-loss"),
            };
            bail!(
                "{} is not what this lake last pushed, and {rows}. Nothing was uploaded.\n\
                If another lake has the writer id {writer} too (a copy, or the same --writer), export into a new \
                folder, which gets an id of its own, and push that: what both hold counts once.\n\
                If this is the only one (it was rebuilt, put back from a backup, or lost _state/push), add {flags}",
                self.location.url_of(foreign)
            );
        }
        if let Some(file) = survey.losing.first().filter(|_| !self.accepts_loss) {
            bail!(
                "{lack}, such as some in {}. Nothing was uploaded.\n\
                The bucket may have the only copy of them. Put the lake back from a backup, or push it to another \
                prefix; to drop them from the bucket too, add --accept-loss",
                self.location.url_of(file)
            );
        }
        Ok(())
    }
}

fn upload(file: &TableFile, replaces: Option<&Etag>, bucket: &Bucket, record: &mut Record) -> Result<()> {
    let (bytes, version) = (file.read()?, file.version()?);
    // After a death from here on, the next run knows this version for its own if it arrived.
    record.announce(&file.name, version)?;
    let mut sends = 0;
    let etag = loop {
        sends += 1;
        let doubt = match bucket.put(&file.name, bytes.clone(), replaces)? {
            Put::Stored(etag) => break etag,
            Put::InDoubt(error) => error,
        };
        match bucket.get(&file.name)? {
            // Only the answer was lost.
            Some((etag, stored)) if xxh3_64(&stored) == file.digest => break etag,
            found if found.as_ref().map(|(etag, _)| etag) != replaces => bail!(changed_meanwhile(&file.name, bucket)),
            _ if sends == MAX_SENDS => return Err(doubt),
            _ => {}
        }
    };
    record.settle(&file.name, etag, version)
}

/// A server may ignore the condition of a put, and a clone may change a file that this run did not.
fn confirm(snapshot: &Snapshot, bucket: &Bucket, record: &Record) -> Result<()> {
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
