//! `turnlake export`: transcripts into a lake.

use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;

use crate::input::{Input, Progress};
use crate::lake::{Changes, Contents, Lake, Rules};
use crate::pipeline::{Plan, Reading};
use crate::reconcile::SUBAGENT_WINDOW;
use crate::scan::Problem;

pub struct Export {
    pub input: Input,
    pub out: PathBuf,
    pub writer: Option<String>,
}

pub struct Outcome {
    pub lake: PathBuf,
    /// Roots that exist but hold no transcript.
    pub empty_roots: Vec<PathBuf>,
    /// Why every source had to be read again, if it had.
    pub manifest_fault: Option<&'static str>,
    pub files_read: u64,
    pub files_unchanged: u64,
    pub files_skipped: u64,
    pub reading: Reading,
    /// In the order of [`crate::lake::TABLES`].
    pub changes: [Changes; 5],
    pub contents: Contents,
    /// What was left undone.
    pub problems: Vec<Problem>,
}

impl Export {
    pub fn run(&self, progress: &dyn Progress) -> Result<Outcome> {
        let Input { selection, prices, .. } = &self.input;
        let mut scan = self.input.scan()?;
        let lake = Lake::open(&self.out, self.input.settings(), self.writer.as_deref())?;
        let (mut manifest, manifest_fault) = lake.manifest()?;
        let plans: Vec<Plan> = scan
            .sources
            .par_iter()
            .filter_map(|source| Plan::new(source, manifest.cursors.get(source), selection))
            .collect();
        let mut outcome = Outcome {
            lake: lake.folder().to_owned(),
            empty_roots: std::mem::take(&mut scan.empty_roots),
            manifest_fault,
            files_read: 0,
            files_unchanged: (scan.sources.len() - plans.len()) as u64,
            files_skipped: scan.skipped_files,
            reading: Reading::default(),
            changes: Default::default(),
            contents: manifest.contents.clone(),
            problems: std::mem::take(&mut scan.problems),
        };
        let prices_changed = manifest.prices_digest != Some(prices.digest());
        if plans.is_empty() && !prices_changed {
            return Ok(outcome);
        }

        let files_changed = plans.len() as u64;
        let update = lake.update(plans.iter().map(Plan::bytes).sum())?;
        let report = self.input.read(plans, &scan.sources, &manifest.cursors, &update, progress)?;
        let rules = Rules { lookalikes: &report.lookalikes, prices, prices_changed, subagent_window: SUBAGENT_WINDOW };
        (outcome.contents, outcome.changes) = update.finish(rules)?;
        drop(update);
        (outcome.files_read, outcome.reading) = (report.read.len() as u64, report.reading);
        outcome.files_unchanged -= outcome.files_read.saturating_sub(files_changed);
        outcome.problems.extend(report.problems);

        manifest.cursors.advance(report.read, &scan);
        (manifest.prices_digest, manifest.contents) = (Some(prices.digest()), outcome.contents.clone());
        lake.commit(manifest)?;
        Ok(outcome)
    }
}
