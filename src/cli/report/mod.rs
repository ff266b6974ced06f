//! `turnlake report`: its flags, and the forms that a report takes.

mod charts;
mod data;
mod page;
mod table;
mod words;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::TimeZone;

use super::input::{given_or_data_folder, parse_bound, selection};
use super::output::OutputArgs;
use super::summary::{self, Summary};
use super::terminal::Terminal;
use crate::files;
use crate::report::{By, Query};

#[derive(Args)]
#[command(after_help = "Examples:\n  turnlake report\n  turnlake report --by project --since 2026-10-01\n  \
    turnlake report lake --by week --timezone Europe/Berlin --csv\n  turnlake report --html report.html")]
pub struct ReportArgs {
    /// A lake, or a folder of merged lakes [default: turnlake/lake in your data folder]
    #[arg(value_name = "DIR")]
    folder: Option<PathBuf>,
    /// What each row stands for [default: day]; with --html, the period of the charts
    #[arg(long, value_name = "WHAT")]
    by: Option<By>,
    /// The time zone of days and dates, such as Europe/Berlin or +05:30 [default: the local one]
    #[arg(long, value_name = "ZONE", value_parser = parse_zone, allow_hyphen_values = true)]
    timezone: Option<TimeZone>,
    /// Print the rows as CSV
    #[arg(long, conflicts_with_all = ["json", "html"])]
    csv: bool,
    /// Write a page with charts, which needs no network
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    html: Option<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,

    /// Only calls made on or after this date or time
    #[arg(long, value_name = "WHEN", help_heading = "Filters")]
    since: Option<String>,
    /// Only calls made on or before this date, or before this time
    #[arg(long, value_name = "WHEN", help_heading = "Filters")]
    until: Option<String>,
    /// Only calls of turns in or below a folder with this path or name; may be repeated
    #[arg(long = "project", value_name = "FOLDER", help_heading = "Filters")]
    projects: Vec<String>,
}

fn parse_zone(text: &str) -> Result<TimeZone> {
    DateTimeParser::new().parse_time_zone(text).ok().context("write it as Europe/Berlin, UTC or +05:30")
}

impl ReportArgs {
    pub fn output(&self) -> OutputArgs {
        // Like JSON, it is printed because it was asked for.
        OutputArgs { quiet: self.output.quiet && !self.csv, ..self.output }
    }

    pub fn resolve(&self) -> Result<(&Self, Query)> {
        let folder = given_or_data_folder(&self.folder, "lake").context("name the lake's folder")?;
        if let Some(page) = &self.html {
            ensure!(self.by.is_none_or(|by| By::PERIODS.contains(&by)), "with --html, --by takes day, week or month");
            ensure!(!is_within(page, &folder), "a report never writes into its lake; give --html a file outside it");
        }
        let zone = self.timezone.clone().unwrap_or_else(TimeZone::system);
        let bound = |flag: &str, text: &Option<String>, days_later| {
            let bound = text.as_ref().map(|text| parse_bound(text, days_later, &zone));
            bound.transpose().with_context(|| format!("cannot use {flag}"))
        };
        let selection =
            selection(bound("--since", &self.since, 0)?, bound("--until", &self.until, 1)?, &self.projects)?;
        Ok((self, Query { folder, zone, selection }))
    }
}

fn is_within(file: &Path, folder: &Path) -> bool {
    let nearest =
        std::path::absolute(file).ok().and_then(|file| file.ancestors().find_map(|up| up.canonicalize().ok()));
    nearest.zip(folder.canonicalize().ok()).is_some_and(|(nearest, folder)| nearest.starts_with(folder))
}

pub fn run((args, query): (&ReportArgs, Query), _: &mut Terminal) -> Result<Summary> {
    let (mut summary, by) = (Summary::default(), args.by.unwrap_or(By::Day));
    if let Some(path) = &args.html {
        let report = query.run(&page::BREAKDOWNS)?;
        write_private(path, &page::render(&report, &query, args.by)?)?;
        summary.text = summary::table([("Wrote", path.display().to_string())]);
        return Ok(summary);
    }
    let report = query.run(&[by])?;
    if args.output.json {
        summary.json = data::json(&report, &query, by);
    } else if args.csv {
        (summary.text, summary.warnings) = (data::csv(report.rows(by), by)?, words::caveats(&report));
    } else {
        summary.text = table::render(&report, &query, by);
    }
    Ok(summary)
}

/// Also where the file was there, and others could read it.
fn write_private(path: &Path, text: &str) -> Result<()> {
    let mut file = files::create_file(path)?;
    let mut write = || {
        #[cfg(unix)]
        if file.metadata()?.is_file() {
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        }
        file.write_all(text.as_bytes())
    };
    write().with_context(|| files::cannot_write(path))
}
