//! What every command that reads transcripts is told: what to keep of them.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::files::Problem;
use crate::forgotten::Forgotten;
use crate::lake::Settings;
use crate::model::{Rows, digest};
use crate::pipeline::{Cursors, Finisher, Pipeline, Plan, Report};
use crate::price::Prices;
use crate::redact::Redactor;
use crate::scan::{self, Role, Scan, Source};
use crate::session::Selection;

pub struct Input {
    pub selection: Selection,
    pub keeps_content: bool,
    pub redactor: Option<Redactor>,
    pub prices: Prices,
}

/// Told how a run is getting on.
pub trait Progress: Sync {
    fn start_reading(&self, _bytes: u64) {}
    fn start_sending(&self, _turns: u64) {}
    fn start_uploading(&self, _bytes: u64) {}
    fn advance(&self, _amount: u64) {}
    /// For what the user should know before the run is over.
    fn warn(&self, _message: &str) {}
    fn debug(&self, _message: &str) {}
}

impl Progress for () {}

/// With no root found, the `problems` are those of the roots.
pub fn ensure_some_root(found: usize, problems: &[Problem]) -> Result<()> {
    let looked = || problems.iter().map(ToString::to_string).collect::<Vec<_>>();
    ensure!(found > 0, "found no transcripts in {}", looked().join("; nor in "));
    Ok(())
}

impl Input {
    pub fn scan(&self, roots: &[PathBuf]) -> Result<Scan> {
        let mut scan = scan::scan(roots);
        if self.selection.skips_subagents {
            scan.sources.retain(|source| !matches!(source.identity().role, Role::Agent(_)));
        }
        ensure_some_root(scan.roots.len(), &scan.problems)?;
        Ok(scan)
    }

    /// Carries out `plans`, which are some of `sources`, into `sink`.
    pub fn read(
        &self,
        plans: Vec<Plan>,
        sources: &[Source],
        known: &Cursors,
        forgotten: &Forgotten,
        sink: &(dyn Fn(Rows) -> Result<()> + Sync),
        progress: &dyn Progress,
    ) -> Result<Report> {
        progress.start_reading(plans.iter().map(Plan::bytes).sum());
        let pipeline = Pipeline {
            selection: &self.selection,
            finisher: &self.finisher(),
            sink: &|mut rows| {
                forgotten.drop_all(&mut rows);
                sink(rows)
            },
            on_progress: &|bytes| progress.advance(bytes),
        };
        pipeline.run(plans, sources, known)
    }

    pub fn finisher(&self) -> Finisher<'_> {
        Finisher::new(&self.prices, self.redactor.as_ref(), self.keeps_content)
    }

    pub fn settings(&self) -> Settings {
        let patterns = self.redactor.iter().flat_map(Redactor::users_patterns);
        Settings {
            content: self.keeps_content,
            redaction: self.redactor.is_some(),
            subagents: !self.selection.skips_subagents,
            redaction_patterns: patterns.map(|pattern| format!("{:06x}", digest(pattern) >> 40)).collect(),
        }
    }
}
