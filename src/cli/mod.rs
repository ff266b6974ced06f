//! The command line: flags in, messages and an exit code out.

mod args;
mod summary;
mod terminal;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::scan::default_roots;
use args::{Cli, Command, ExportArgs};
use terminal::{Bar, complain};

const LEFT_UNDONE: u8 = 1;
const WRONG_USAGE: u8 = 2;

pub fn main() -> ExitCode {
    let Command::Export(args) = Cli::parse().command;
    let (error, code) = match args.resolve() {
        Err(error) => (error, WRONG_USAGE),
        Ok(export) => match run_export(export, &args) {
            Ok(()) => return ExitCode::SUCCESS,
            Err(error) => (error, LEFT_UNDONE),
        },
    };
    complain("error", &format!("{error:#}"));
    ExitCode::from(code)
}

fn run_export(mut export: crate::export::Export, args: &ExportArgs) -> Result<()> {
    let started = Instant::now();
    rayon::ThreadPoolBuilder::new().num_threads(args.jobs.map_or(0, Into::into)).use_current_thread().build_global()?;
    if export.roots.is_empty() {
        let (found, missing): (Vec<_>, Vec<_>) =
            default_roots().into_iter().partition(|root| root.is_named || root.path.exists());
        let looked: Vec<_> = missing.iter().map(|root| root.path.display().to_string()).collect();
        ensure!(
            !found.is_empty(),
            "found no transcripts. Looked for {}. Name their folder: turnlake export ROOT",
            looked.join(", ")
        );
        export.roots = found.into_iter().map(|root| root.path).collect();
    }
    let outcome = export.run(&Bar::new(!args.quiet))?;

    summary::warnings(&outcome).iter().for_each(|warning| complain("warning", warning));
    let text = match (args.json, args.quiet) {
        (true, _) => summary::json(&outcome, started.elapsed()),
        (false, false) => summary::text(&outcome, &export.prices, started.elapsed()),
        (false, true) => String::new(),
    };
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        written => written.context("cannot print the summary")?,
    }
    for problem in &outcome.problems {
        complain("error", &terminal::printable(&format!("cannot read {}: {}", problem.path, problem.cause)));
    }
    ensure!(outcome.problems.is_empty(), "everything else was exported. Mend what is named above and run again");
    Ok(())
}
