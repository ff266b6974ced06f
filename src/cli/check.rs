//! `turnlake check`: its flags and its summary.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use indicatif::DecimalBytes;
use serde_json::json;

use super::input::stores;
use super::output::OutputArgs;
use super::summary::{Summary, count, join, listed, rows, table};
use super::terminal::Terminal;
use crate::commands::check;

#[derive(Args)]
#[command(
    after_help = "Exits with 1 if anything is damaged, and changes nothing.\n\nExamples:\n  turnlake check\n  turnlake check /mnt/safe/archive"
)]
pub struct CheckArgs {
    /// Lakes and archives [default: those in your data folder]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    #[command(flatten)]
    pub output: OutputArgs,
}

pub fn run(args: &CheckArgs, terminal: &mut Terminal) -> Result<Summary> {
    let (mut summary, mut outcomes) = (Summary::default(), Vec::new());
    for folder in stores(&args.folders)? {
        match check::run(&folder, terminal) {
            Ok(outcome) => outcomes.push(outcome),
            Err(error) => summary.errors.push(format!("{error:#}")),
        }
    }
    for outcome in &outcomes {
        let files = format!("{}, {}", count(outcome.files, "file"), DecimalBytes(outcome.bytes));
        let held = join([Some(files), Some(rows(outcome.rows)).filter(|rows| !rows.is_empty())], "; ");
        let verdict = if outcome.faults.is_empty() { "Sound" } else { "Damaged" };
        summary.text += &table([(verdict, format!("the {} in {}: {held}", outcome.kind, outcome.folder.display()))]);
        summary.warnings.extend(listed(outcome.warnings.iter().cloned(), "warning"));
        for faults in outcome.faults.chunk_by(|a, b| a.mend == b.mend) {
            summary.errors.extend(listed(faults.iter().map(|fault| fault.problem.to_string()), "fault"));
            summary.errors.extend(Some(faults[0].mend.clone()).filter(|mend| !mend.is_empty()));
        }
    }
    summary.json = json!({ "sound": summary.errors.is_empty(), "checked": outcomes });
    Ok(summary)
}
