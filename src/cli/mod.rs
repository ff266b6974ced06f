//! The command line: flags in, messages and an exit code out.

mod export;
mod input;
mod langfuse;
mod langfuse_summary;
mod summary;
mod terminal;

use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};

use input::InputArgs;
use summary::Summary;
use terminal::{Terminal, complain, printable};

const LEFT_UNDONE: u8 = 1;
const WRONG_USAGE: u8 = 2;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write transcripts to Parquet tables, adding to what earlier runs wrote
    #[command(
        after_help = "Examples:\n  turnlake export\n  turnlake export backup/projects --out lake --since 2026-10-01"
    )]
    Export(export::ExportArgs),
    /// Send transcripts to Langfuse as traces, each observation once
    #[command(after_help = langfuse::AFTER_HELP)]
    Langfuse(langfuse::LangfuseArgs),
}

pub fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Export(args) => {
            carry_out(args.resolve(), &args.input, |export, terminal| export::run(export, terminal))
        }
        Command::Langfuse(mut args) => carry_out(args.resolve(), &args.input, |backfill, terminal| {
            terminal.is_verbose = args.debug;
            langfuse_summary::run(backfill, terminal)
        }),
    }
}

fn carry_out<Job>(
    job: Result<Job>,
    args: &InputArgs,
    run: impl FnOnce(Job, &mut Terminal) -> Result<Summary>,
) -> ExitCode {
    let run = |job| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(args.jobs.map_or(0, Into::into))
            .use_current_thread()
            .build_global()?;
        let summary = run(job, &mut Terminal::new(!args.quiet))?;
        print(&summary, args)?;
        anyhow::Ok(summary.errors.is_empty())
    };
    let (error, code) = match job.map(run) {
        Ok(Ok(is_all_done)) => return if is_all_done { ExitCode::SUCCESS } else { LEFT_UNDONE.into() },
        Ok(Err(error)) => (error, LEFT_UNDONE),
        Err(error) => (error, WRONG_USAGE),
    };
    complain("error", &format!("{error:#}"));
    code.into()
}

fn print(summary: &Summary, args: &InputArgs) -> Result<()> {
    summary.warnings.iter().for_each(|warning| complain("warning", &printable(warning)));
    let printed = match (args.json, args.quiet) {
        (true, _) => writeln!(io::stdout(), "{:#}", summary.json),
        (false, false) => write!(io::stdout(), "{}", summary.text),
        (false, true) => Ok(()),
    };
    summary.errors.iter().for_each(|error| complain("error", &printable(error)));
    match printed {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => printed.context("cannot print the summary"),
    }
}
