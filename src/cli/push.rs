//! `turnlake push`: its flags and its summary.

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Args;
use indicatif::DecimalBytes;

use super::input::given_or_data_folder;
use super::output::OutputArgs;
use super::summary::{Summary, count, rows, some, table, timed};
use super::terminal::Terminal;
use crate::push::Push;

const AFTER_HELP: &str = "\
Credentials, the region and the server come from the AWS_* variables, or from a profile in ~/.aws.

Examples:
  turnlake push s3://acme-usage/claude
  turnlake push s3://acme-usage/claude --lake lake --dry-run";

#[derive(Args)]
#[command(after_help = AFTER_HELP)]
pub struct PushArgs {
    /// Where the tables go, as s3://bucket/prefix
    url: String,
    /// The lake's folder [default: turnlake/lake in your data folder]
    #[arg(long, value_name = "DIR")]
    lake: Option<PathBuf>,
    /// Say what would be uploaded, and change nothing in the bucket
    #[arg(long)]
    dry_run: bool,
    /// With no other credentials, ask the EC2 instance metadata service for the machine's role
    #[arg(long)]
    instance_metadata: bool,

    /// Push a lake that was written with --no-redact
    #[arg(long, help_heading = "Overrides")]
    allow_unredacted: bool,
    /// Replace files under this lake's writer id that it has no record of pushing
    #[arg(long, help_heading = "Overrides")]
    take_over: bool,
    /// Drop from the bucket the rows under this writer id that the lake has lost, or never had
    #[arg(long, help_heading = "Overrides")]
    accept_loss: bool,

    #[command(flatten, next_help_heading = None)]
    pub output: OutputArgs,
}

impl PushArgs {
    pub fn resolve(&self) -> Result<Push> {
        Ok(Push {
            // Not by clap, which would print a URL that has keys in it.
            location: self.url.parse()?,
            lake: given_or_data_folder(&self.lake, "lake").context("give --lake")?,
            is_dry_run: self.dry_run,
            allows_unredacted: self.allow_unredacted,
            takes_over: self.take_over,
            accepts_loss: self.accept_loss,
            asks_instance_metadata: self.instance_metadata,
        })
    }
}

pub fn run(push: Push, terminal: &mut Terminal) -> Result<Summary> {
    let started = Instant::now();
    let outcome = push.run(terminal)?;
    let [upload, delete, drop] =
        if push.is_dry_run { ["To upload", "To delete", "To drop"] } else { ["Uploaded", "Deleted", "Dropped"] };
    let uploaded = some(outcome.uploaded.len() as u64, "file", &format!(", {}", DecimalBytes(outcome.bytes)));
    let deleted = some(outcome.deleted.len() as u64, "file", " that the lake does not have");
    let files = count(outcome.files_unchanged + outcome.uploaded.len() as u64, "file");
    let text = table([
        (upload, uploaded.unwrap_or("nothing".to_owned())),
        (delete, deleted.unwrap_or_default()),
        (drop, rows(outcome.rows_lost)),
        ("Lake", format!("{}: {files}", outcome.lake.display())),
        ("Bucket", format!("{}, under the writer id {}", outcome.url, outcome.writer)),
    ]);
    let mut json = timed(&outcome, started);
    json["dry_run"] = push.is_dry_run.into();
    Ok(Summary { text, json, ..Summary::default() })
}
