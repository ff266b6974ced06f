//! `turnlake forget`: its flags and its summary.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use super::input::{parse_session_id, stores};
use super::output::OutputArgs;
use super::summary::{Summary, count, rows, table};
use super::terminal::Terminal;
use crate::commands::forget::{self, Outcome, Removal};

const NOT_TOUCHED: &str = "Langfuse is not touched: delete the session's traces there yourself. \
    Nor are Claude Code's own files, backups, or any lake or archive not named here, nor a bucket until the next push. A secret that got out needs replacing";

#[derive(Args)]
#[command(after_help = "This cannot be undone, and does not touch Langfuse.\n\nExample:\n  \
    turnlake forget --session 2e7d2c03-a950-4ae2-a5ec-f5b5356885a5 lake archive")]
pub struct ForgetArgs {
    /// Lakes and archives [default: those in your data folder]
    #[arg(value_name = "DIR")]
    folders: Vec<PathBuf>,
    /// The session's whole id
    #[arg(long, value_name = "ID", value_parser = parse_session_id)]
    session: String,
    #[command(flatten)]
    pub output: OutputArgs,
}

pub fn run(args: &ForgetArgs, terminal: &mut Terminal) -> Result<Summary> {
    let outcomes = forget::run(&stores(&args.folders)?, &args.session, terminal)?;
    let (mut lines, mut warnings) = (Vec::new(), Vec::new());
    for Outcome { folder, removal } in &outcomes {
        match removal {
            Removal::Lake { rows: removed, source_path } => {
                let removed = Some(rows(*removed)).filter(|rows| !rows.is_empty()).unwrap_or("nothing".to_owned());
                lines.push(("Removed", format!("{removed} from the lake in {}", folder.display())));
                lines.extend(source_path.iter().map(|path| ("Source", path.clone())));
            }
            Removal::Archive { files, copies } => {
                lines.push(("Removed", format!("{} from the archive in {}", count(*files, "file"), folder.display())));
                warnings.extend(copies.iter().map(|path| {
                    format!("{path} still holds some of the session's lines; to remove it, forget its own session too")
                }));
            }
        }
    }
    lines.push(("Note", NOT_TOUCHED.to_owned()));
    let json = json!({ "session_id": args.session, "removed": outcomes, "note": NOT_TOUCHED });
    Ok(Summary { warnings, text: table(lines), json, errors: Vec::new() })
}
