//! `turnlake langfuse`: its flags.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, anyhow};
use clap::Args;

use super::delivery::DeliveryArgs;
use super::input::{RootArgs, find_roots};
use super::langfuse_summary::summary;
use super::output::OutputArgs;
use super::summary::Summary;
use super::terminal::Terminal;
use crate::environment;
use crate::langfuse::{Courier, Delivery, Destination};

const AFTER_HELP: &str = "\
The server and keys come from LANGFUSE_BASE_URL, LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY.

Examples:
  turnlake langfuse --dry-run
  turnlake langfuse --since 2026-10-01 --user ada --tag backfill
  turnlake langfuse --batches requests --protocol ingestion";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct LangfuseArgs {
    #[command(flatten)]
    roots: RootArgs,
    /// Say what would be sent, and send nothing
    #[arg(long, conflicts_with_all = ["verify", "resend_missing"])]
    dry_run: bool,
    /// Write the requests as files; needs no server or keys
    #[arg(long, value_name = "DIR", conflicts_with_all = ["state", "verify", "resend_missing"])]
    batches: Option<PathBuf>,
    /// Read back what was delivered and report what is missing; sends nothing
    #[arg(long)]
    verify: bool,
    /// Send again what is missing or unconfirmed; with --verify, also what is too old to be read back
    #[arg(long)]
    resend_missing: bool,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    delivery: DeliveryArgs,
}

impl LangfuseArgs {
    pub fn resolve(&mut self) -> Result<Delivery> {
        let destination = match (&self.batches, environment::server()) {
            (Some(folder), _) => Destination::Folder(folder.clone()),
            (None, Ok(_)) => self.delivery.server()?,
            (None, Err(_)) if self.dry_run => Destination::Unknown,
            (None, Err(error)) => return Err(anyhow!("{error}. --dry-run and --batches need none")),
        };
        let (is_dry_run, verifies, resends_missing) = (self.dry_run, self.verify, self.resend_missing);
        Ok(Delivery { is_dry_run, verifies, resends_missing, ..self.delivery.resolve(destination)? })
    }
}

pub fn run(delivery: &Delivery, args: &LangfuseArgs, terminal: &mut Terminal) -> Result<Summary> {
    let started = Instant::now();
    terminal.is_verbose = args.delivery.debug;
    // Nobody should upload the desktop app's sessions without naming them.
    let roots = if delivery.only_verifies() { Vec::new() } else { find_roots(&args.roots.roots, false)? };
    let mut courier = Courier::connect(delivery, terminal)?;
    let _claim = courier.claim_backfill()?;
    Ok(summary(delivery, &courier.run(&roots)?, started))
}
