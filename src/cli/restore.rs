//! `turnlake restore`: its flags and its summary.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;
use indicatif::DecimalBytes;

use super::input::parse_session_id;
use super::output::OutputArgs;
use super::summary::{Summary, count, join, listed, some, table, timed};
use super::terminal::Terminal;
use crate::commands::restore::Restore;

/// Claude Code's default for `cleanupPeriodDays`.
const CLEANUP_PERIOD: Duration = Duration::from_secs(30 * 86_400);

#[derive(Args)]
#[command(after_help = "Examples:\n  turnlake restore archive --to restored\n  \
    turnlake restore archive --to ~/.claude/projects --session 2e7d2c03-a950-4ae2-a5ec-f5b5356885a5")]
pub struct RestoreArgs {
    /// An archive, or a folder in one
    #[arg(value_name = "DIR")]
    from: PathBuf,
    /// The folder that takes the place of the archived ROOT. No file in it is overwritten
    #[arg(long, value_name = "DIR")]
    to: PathBuf,
    /// Only the files of this session; may be repeated
    #[arg(long = "session", value_name = "ID", value_parser = parse_session_id)]
    sessions: Vec<String>,
    #[command(flatten)]
    pub output: OutputArgs,
}

pub fn run(args: &RestoreArgs, terminal: &mut Terminal) -> Result<Summary> {
    let started = Instant::now();
    let outcome =
        Restore { from: args.from.clone(), to: args.to.clone(), sessions: args.sessions.clone() }.run(terminal)?;
    let restored =
        format!("{}, {}, to {}", count(outcome.restored, "file"), DecimalBytes(outcome.bytes), outcome.to.display());
    let roots = outcome.roots.join(", ") + if outcome.roots.len() > 1 { ", each into a folder of its own" } else { "" };
    let others = outcome.other_versions.iter().map(|other| {
        format!("version {} ({}, {:.0})", other.path.display(), DecimalBytes(other.bytes), other.modified)
    });
    let is_old = outcome.oldest.and_then(|oldest| oldest.elapsed().ok()).is_some_and(|age| age > CLEANUP_PERIOD);
    let note = "Claude Code deletes sessions that are over 30 days old when it starts. \
        To resume one, first `touch` its transcript or raise cleanupPeriodDays";
    let lines = [
        ("Restored", restored),
        ("Skipped", join([some(outcome.unchanged, "file", " that was there already")], "")),
        ("From", roots),
    ];
    let others = listed(others, "other version").into_iter().map(|other| ("Other", other));
    let text = table(lines.into_iter().chain(others).chain(is_old.then(|| ("Note", note.to_owned()))));

    let mut errors = listed(outcome.problems.iter().map(ToString::to_string), "file");
    let advice = "everything else was restored. Choose another --to for a file that is in the way, \
        and run `turnlake check` on an archive that is damaged";
    errors.extend((!errors.is_empty()).then(|| advice.to_owned()));
    Ok(Summary { warnings: Vec::new(), text, json: timed(&outcome, started), errors })
}
