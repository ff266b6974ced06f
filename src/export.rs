//! `turnlake export`: transcripts into a lake.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use crate::lake::{Changes, Contents, Lake, Settings};
use crate::model::digest;
use crate::pipeline::{Finisher, Pipeline, Plan, Reading};
use crate::price::Prices;
use crate::redact::Redactor;
use crate::scan::{self, Problem, Role};
use crate::session::Selection;

pub struct Export {
    pub roots: Vec<PathBuf>,
    pub out: PathBuf,
    pub writer: Option<String>,
    pub selection: Selection,
    pub keeps_content: bool,
    pub redactor: Option<Redactor>,
    pub prices: Prices,
}

/// Told how a run is getting on, in bytes of transcript.
pub trait Progress: Sync {
    fn start(&self, _total: u64) {}
    fn advance(&self, _bytes: u64) {}
}

impl Progress for () {}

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
        let mut scan = scan::scan(&self.roots);
        if self.selection.skips_subagents {
            scan.sources.retain(|source| !matches!(source.identity().role, Role::Agent(_)));
        }
        let looked: Vec<_> =
            scan.problems.iter().map(|problem| format!("{}: {}", problem.path, problem.cause)).collect();
        ensure!(!scan.roots.is_empty(), "found no transcripts in {}", looked.join("; nor in "));

        let lake = Lake::open(&self.out, self.settings(), self.writer.as_deref())?;
        let (mut manifest, manifest_fault) = lake.manifest()?;
        let plans: Vec<Plan> = scan
            .sources
            .par_iter()
            .filter_map(|source| Plan::new(source, manifest.cursors.get(source), &self.selection))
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
        let prices_changed = manifest.prices_digest != Some(self.prices.digest());
        if plans.is_empty() && !prices_changed {
            return Ok(outcome);
        }

        let files_changed = plans.len() as u64;
        let bytes_to_read = plans.iter().map(Plan::bytes).sum();
        progress.start(bytes_to_read);
        let update = lake.update(bytes_to_read)?;
        let pipeline = Pipeline {
            selection: &self.selection,
            finisher: &Finisher::new(&self.prices, self.redactor.as_ref(), self.keeps_content),
            sink: &|rows| update.add(rows),
            on_progress: &|bytes| progress.advance(bytes),
        };
        let report = pipeline.run(plans, &scan.sources, &manifest.cursors)?;
        (outcome.contents, outcome.changes) = update.finish(&report.lookalikes, &self.prices, prices_changed)?;
        (outcome.files_read, outcome.reading) = (report.read.len() as u64, report.reading);
        outcome.files_unchanged -= outcome.files_read.saturating_sub(files_changed);
        outcome.problems.extend(report.problems);

        manifest.cursors.advance(report.read, &scan);
        (manifest.prices_digest, manifest.contents) = (Some(self.prices.digest()), outcome.contents.clone());
        lake.commit(manifest)?;
        Ok(outcome)
    }

    fn settings(&self) -> Settings {
        let patterns = self.redactor.iter().flat_map(Redactor::users_patterns);
        Settings {
            content: self.keeps_content,
            redaction: self.redactor.is_some(),
            subagents: !self.selection.skips_subagents,
            redaction_patterns: patterns.map(|pattern| format!("{:06x}", digest(pattern) >> 40)).collect(),
        }
    }
}
