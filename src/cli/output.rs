//! The flags that every command has, and what a command has to say.

use std::io::{self, ErrorKind, Write};

use anyhow::{Context, Result};
use clap::Args;

use super::summary::Summary;
use super::terminal::{complain, printable, printable_json};

#[derive(Args, Clone, Copy, Default)]
pub struct OutputArgs {
    /// How many threads to use [default: one for each core]
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub jobs: Option<u16>,
    /// Print only warnings and errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the summary as JSON
    #[arg(long)]
    pub json: bool,
}

impl OutputArgs {
    pub fn print(&self, summary: &Summary) -> Result<()> {
        summary.warnings.iter().for_each(|warning| complain("warning", &printable(warning)));
        let printed = match (self.json, self.quiet) {
            (true, _) if summary.json.is_null() => Ok(()),
            (true, _) => writeln!(io::stdout(), "{}", printable_json(&summary.json)),
            (false, false) => write!(io::stdout(), "{}", summary.text),
            (false, true) => Ok(()),
        };
        summary.errors.iter().for_each(|error| complain("error", &printable(error)));
        match printed {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            printed => printed.context("cannot print the summary"),
        }
    }
}
