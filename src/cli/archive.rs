//! `turnlake archive`: its flags and its summary.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::DecimalBytes;

use super::input::{find_roots, given_or_data_folder};
use super::output::OutputArgs;
use super::summary::{Summary, count, empty_root_warnings, join, listed, reading_errors, some, table, timed};
use super::terminal::Terminal;
use crate::archive::MEND;
use crate::commands::archive::{self, Outcome};

#[derive(Args)]
#[command(
    after_help = "The archive is not redacted.\n\nExamples:\n  turnlake archive\n  turnlake archive backup/projects --out /mnt/safe/archive"
)]
pub struct ArchiveArgs {
    /// Folders with sessions below them, transcript files, or other archives [default: Claude Code's own folders]
    #[arg(value_name = "ROOT")]
    roots: Vec<PathBuf>,
    /// The archive's folder [default: turnlake/archive in your data folder]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    pub output: OutputArgs,
}

pub fn run(args: &ArchiveArgs, terminal: &mut Terminal) -> Result<Summary> {
    let (started, roots) = (Instant::now(), find_roots(&args.roots, true)?);
    let out = given_or_data_folder(&args.out, "archive").context("give --out")?;
    let outcome = archive::run(&roots, &out, terminal)?;
    let Outcome { files, holds, .. } = &outcome;

    let changes = [
        some(files.added, "new file", ""),
        some(files.grown, "grown file", ""),
        some(files.rewritten, "rewritten file", " (the earlier version is kept too)"),
        some(files.mended, "file", " whose copy was damaged or missing"),
    ];
    let changes = Some(join(changes, ", ")).filter(|changes| !changes.is_empty()).unwrap_or("nothing".to_owned());
    let skipped = [
        some(files.unchanged, "unchanged file", ""),
        some(files.forgotten, "file", " of forgotten sessions"),
        some(files.skipped, "file", " of no session"),
    ];
    let held =
        join([Some(count(holds.files, "file")), some(holds.versions - holds.files, "earlier version", "")], " and ");
    let sizes = format!("{} packed into {}", DecimalBytes(holds.bytes), DecimalBytes(holds.packed_bytes));
    let text = table([
        (
            "Copied",
            format!("{changes}; {} in {:.2} s", DecimalBytes(outcome.new_bytes), started.elapsed().as_secs_f64()),
        ),
        ("Skipped", join(skipped, ", ")),
        ("Archive", format!("{}: {held}, {sizes}. It is not redacted", outcome.archive.display())),
    ]);

    let mut warnings: Vec<_> = empty_root_warnings(&outcome.empty_roots).collect();
    let links = outcome.links.iter().map(|link| {
        format!(
            "{} is a link that leads out of its root, and was not followed; name its target as a ROOT",
            link.display()
        )
    });
    warnings.extend(listed(links, "link"));
    warnings.extend(outcome.manifest_fault.map(|fault| format!("the archive's manifest {fault}, so it was rebuilt")));
    let mut errors = reading_errors(&outcome.problems);
    errors.extend(listed(outcome.damage.iter().map(ToString::to_string), "damaged file"));
    errors.extend((!outcome.damage.is_empty()).then(|| MEND.to_owned()));
    Ok(Summary { warnings, text, json: timed(&outcome, started), errors })
}
