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
mod upload;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use crate::files;
use crate::input::Progress;
use crate::lake::{Layout, PartName};
use bucket::Bucket;
pub use location::Location;
use record::Record;
use snapshot::Snapshot;
use survey::Survey;
use upload::{confirm, upload};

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
        for (file, replaces) in survey.uploads {
            upload(file, replaces, &bucket, &mut record)?;
            progress.advance(file.len);
        }
        survey.surplus.iter().try_for_each(|name| bucket.delete(name))?;
        if !outcome.uploaded.is_empty() {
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
