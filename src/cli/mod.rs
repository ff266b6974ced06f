//! The command line: flags in, messages and an exit code out.

mod archive;
mod check;
mod delivery;
mod export;
mod forget;
mod hook;
mod input;
mod langfuse;
mod langfuse_summary;
mod manual;
mod output;
mod push;
mod report;
mod restore;
mod signals;
mod summary;
mod terminal;
mod watch;

use std::io::{self, ErrorKind};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::files;
use output::OutputArgs;
use summary::Summary;
use terminal::{Terminal, complain};

const LEFT_UNDONE: u8 = 1;
const WRONG_USAGE: u8 = 2;

#[derive(Parser)]
#[command(version, about, after_help = "Examples:\n  turnlake export\n  turnlake help export")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write transcripts to Parquet tables, adding to what earlier runs wrote
    Export(export::ExportArgs),
    /// Show what a lake's calls cost, by day, project, model and more, or as a page with charts
    Report(report::ReportArgs),
    /// Send transcripts to Langfuse as traces, each observation once
    Langfuse(langfuse::LangfuseArgs),
    /// Send the turn that has just stopped to Langfuse; for Claude Code's hooks
    Hook(hook::HookArgs),
    /// Follow transcripts, and send each step to Langfuse as it is finished
    Watch(watch::WatchArgs),
    /// Keep a compressed, byte-exact copy of all that belongs to the sessions
    Archive(archive::ArchiveArgs),
    /// Give back the files in an archive, so that Claude Code can resume their sessions
    Restore(restore::RestoreArgs),
    /// Verify a lake or an archive, and say how to mend what is damaged
    Check(check::CheckArgs),
    /// Remove a session from a lake or an archive, and keep it from coming back
    Forget(forget::ForgetArgs),
    /// Mirror a lake's tables to an S3 bucket that many lakes can share
    Push(push::PushArgs),
    /// Print a shell's completion script
    Completions(manual::CompletionsArgs),
    /// Write the man pages
    Man(manual::ManArgs),
}

pub fn main() -> ExitCode {
    let command = match Cli::try_parse() {
        Ok(cli) => cli.command,
        Err(error) if error.use_stderr() && std::env::args_os().nth(1).is_some_and(|word| word == "hook") => {
            hook::note_wrong_usage(&error);
            return ExitCode::SUCCESS;
        }
        Err(error) => error.exit(),
    };
    match command {
        Command::Export(args) => {
            carry_out(args.resolve(), args.output, |job, terminal| export::run(&job, &args, terminal))
        }
        Command::Langfuse(mut args) => {
            carry_out(args.resolve(), args.output, |job, terminal| langfuse::run(&job, &args, terminal))
        }
        Command::Hook(args) => {
            hook::run(args);
            ExitCode::SUCCESS
        }
        Command::Watch(mut args) => {
            carry_out(args.resolve(), args.output, |job, terminal| watch::run(&job, &args, terminal))
        }
        Command::Report(args) => carry_out(args.resolve(), args.output(), report::run),
        Command::Archive(args) => carry_out(Ok(&args), args.output, archive::run),
        Command::Restore(args) => carry_out(Ok(&args), args.output, restore::run),
        Command::Check(args) => carry_out(Ok(&args), args.output, check::run),
        Command::Forget(args) => carry_out(Ok(&args), args.output, forget::run),
        Command::Push(args) => carry_out(args.resolve(), args.output, push::run),
        Command::Completions(args) => {
            carry_out(Ok(args), OutputArgs::default(), |args, _| manual::completions(args, Cli::command()))
        }
        Command::Man(args) => carry_out(Ok(args), OutputArgs::default(), |args, _| manual::man(args, Cli::command())),
    }
}

/// A `job` that could not be made is wrong usage.
fn carry_out<Job>(
    job: Result<Job>,
    output: OutputArgs,
    run: impl FnOnce(Job, &mut Terminal) -> Result<Summary>,
) -> ExitCode {
    let run = |job| {
        let mut terminal = Terminal::new(!output.quiet);
        let last_words = terminal.clone();
        signals::on_stop(move || {
            last_words.end_with("interrupted. Nothing that was stored is harmed; run again to finish");
            std::process::exit(LEFT_UNDONE.into());
        });
        signals::listen()?;
        rayon::ThreadPoolBuilder::new()
            .num_threads(output.jobs.map_or(0, Into::into))
            .use_current_thread()
            .build_global()?;
        let summary = run(job, &mut terminal);
        terminal.clear();
        let summary = summary?;
        output.print(&summary)?;
        anyhow::Ok(summary.errors.is_empty())
    };
    let (error, code) = match job.map(run) {
        Ok(Ok(is_all_done)) => return if is_all_done { ExitCode::SUCCESS } else { LEFT_UNDONE.into() },
        Ok(Err(error)) => (error, LEFT_UNDONE),
        Err(error) => (error, WRONG_USAGE),
    };
    complain("error", &format!("{error:#}{}", advice(&error)));
    code.into()
}

fn advice(error: &anyhow::Error) -> &'static str {
    let is_refused =
        |cause: &io::Error| matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::ReadOnlyFilesystem);
    if files::is_full(error) {
        ". Nothing that was stored is harmed; make room on the disk and run again"
    } else if error.chain().filter_map(|cause| cause.downcast_ref()).any(is_refused) {
        ". Mend its permissions, or choose another folder, and run again"
    } else {
        ""
    }
}
