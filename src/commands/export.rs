//! `turnlake export`: transcripts into a lake.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::archive::MARKER;
use crate::files::Problem;
use crate::input::{Input, Progress};
use crate::lake::{Changes, Contents, Lake, Rules, Scope, Terms};
use crate::pipeline::{Plan, Reading};
use crate::reconcile::SUBAGENT_WINDOW;

pub struct Export {
    pub input: Input,
    pub out: PathBuf,
    pub writer: Option<String>,
    /// Derives rows again from every source, and redacts the stored ones again.
    pub is_full: bool,
    pub may_loosen: bool,
    /// Goes on without table files that are missing.
    pub accepts_loss: bool,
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
    pub fn new(input: Input, out: PathBuf) -> Self {
        Self { input, out, writer: None, is_full: false, may_loosen: false, accepts_loss: false }
    }

    pub fn run(&self, roots: &[PathBuf], progress: &dyn Progress) -> Result<Outcome> {
        let Input { selection, prices, .. } = &self.input;
        let mut scan = self.input.scan(roots)?;
        ensure!(
            !self.out.join(MARKER).exists(),
            "{} is an archive; give the lake a folder of its own",
            self.out.display()
        );
        let terms = Terms { writer: self.writer.as_deref(), redacts_again: self.is_full, may_loosen: self.may_loosen };
        let mut lake = Lake::open(&self.out, self.input.settings(), terms)?;
        let (mut manifest, manifest_fault) = lake.manifest(self.accepts_loss)?;
        lake.provide_views()?;
        let plans: Vec<Plan> = scan
            .sources
            .par_iter()
            .filter_map(|source| Plan::new(source, manifest.cursors.get(source).filter(|_| !self.is_full), selection))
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
        if plans.is_empty() && !prices_changed && !self.is_full {
            return Ok(outcome);
        }

        let files_changed = plans.len() as u64;
        let finisher = self.input.finisher();
        let scope = if self.is_full { Scope::Renewal(&finisher) } else { Scope::Sighted };
        let update = lake.update(plans.iter().map(Plan::bytes).sum(), scope)?;
        if prices_changed {
            update.reprice();
        }
        let report = self.input.read(
            plans,
            &scan.sources,
            &manifest.cursors,
            &scan.forgotten,
            &|rows| update.add(rows),
            progress,
        )?;
        let finished =
            update.finish(Rules { lookalikes: &report.lookalikes, prices, subagent_window: SUBAGENT_WINDOW })?;
        (outcome.contents, outcome.changes) = (finished.contents, finished.changes);
        drop(update);
        (outcome.files_read, outcome.reading) = (report.read.len() as u64, report.reading);
        outcome.files_unchanged -= outcome.files_read.saturating_sub(files_changed);
        outcome.problems.extend(report.problems);

        manifest.cursors.advance(report.read, &scan);
        (manifest.prices_digest, manifest.contents) = (Some(prices.digest()), outcome.contents.clone());
        lake.commit(manifest, &finished.forgotten)?;
        Ok(outcome)
    }
}
