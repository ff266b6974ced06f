//! The flags that every command which reads transcripts has, and their resolution.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use etcetera::BaseStrategy;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::input::Input;
use crate::model::{Time, is_uuid};
use crate::price::Prices;
use crate::redact::Redactor;
use crate::scan::default_roots;
use crate::session::Selection;

#[derive(Args)]
pub struct RootArgs {
    /// Folders with transcripts below them, transcript files, or archives [default: Claude Code's own folders]
    #[arg(value_name = "ROOT")]
    pub roots: Vec<PathBuf>,
}

#[derive(Args)]
pub struct InputArgs {
    /// A TOML file of prices, on top of the built-in ones
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,

    /// Only turns that started on or after this local date or time
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| parse_bound(text, 0, &TimeZone::system()), help_heading = "Filters")]
    since: Option<Time>,
    /// Only turns that started on or before this local date, or before this time
    #[arg(long, value_name = "WHEN", value_parser = |text: &str| parse_bound(text, 1, &TimeZone::system()), help_heading = "Filters")]
    until: Option<Time>,
    /// Only turns in or below a folder with this path or name; may be repeated
    #[arg(long = "project", value_name = "FOLDER", help_heading = "Filters")]
    projects: Vec<String>,

    /// Keep no prompts, responses, thinking, titles, or tool input and output
    #[arg(long, help_heading = "Content")]
    no_content: bool,
    /// Leave out subagents, and their tokens
    #[arg(long, help_heading = "Content")]
    pub no_subagents: bool,
    /// Keep secrets in the text
    #[arg(long, help_heading = "Content", conflicts_with_all = ["redact_pattern", "redact_file"])]
    pub no_redact: bool,
    /// Also redact what this regular expression matches; may be repeated
    #[arg(long, value_name = "REGEX", help_heading = "Content")]
    redact_pattern: Vec<String>,
    /// Also redact what the regular expressions in this file match, one a line
    #[arg(long, value_name = "FILE", help_heading = "Content")]
    redact_file: Option<PathBuf>,
}

/// A folder of turnlake's own in the platform's data folder.
fn data_folder(name: &str) -> Result<PathBuf> {
    Ok(etcetera::base_strategy::choose_native_strategy()?.data_dir().join("turnlake").join(name))
}

pub fn given_or_data_folder(given: &Option<PathBuf>, name: &str) -> Result<PathBuf> {
    given.clone().map_or_else(|| data_folder(name), Ok)
}

/// The lakes and archives that were `named`, or else those in the data folder.
pub fn stores(named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if !named.is_empty() {
        return Ok(named.to_vec());
    }
    let folders: Vec<_> =
        [data_folder("lake")?, data_folder("archive")?].into_iter().filter(|folder| folder.exists()).collect();
    ensure!(!folders.is_empty(), "there is no lake or archive in {}; name its folder", data_folder("")?.display());
    Ok(folders)
}

pub fn parse_session_id(id: &str) -> Result<String> {
    let id = id.trim();
    ensure!(!id.is_empty(), "it is empty");
    Ok(if is_uuid(id) { id.to_ascii_lowercase() } else { id.to_owned() })
}

/// Where there are no roots, takes the default ones.
pub fn find_roots(named: &[PathBuf], with_other_apps: bool) -> Result<Vec<PathBuf>> {
    if !named.is_empty() {
        return Ok(named.to_vec());
    }
    let (found, missing): (Vec<_>, Vec<_>) =
        default_roots(with_other_apps).into_iter().partition(|root| root.is_named || root.path.exists());
    let looked: Vec<_> = missing.iter().map(|root| root.path.display().to_string()).collect();
    ensure!(!found.is_empty(), "found no transcripts. Looked for {}. Name their folder as ROOT", looked.join(", "));
    Ok(found.into_iter().map(|root| root.path).collect())
}

impl InputArgs {
    pub fn resolve(&self) -> Result<Input> {
        let selection = selection(self.since, self.until, &self.projects)?;
        Ok(Input {
            selection: Selection { skips_subagents: self.no_subagents, ..selection },
            keeps_content: !self.no_content,
            redactor: (!self.no_redact).then(|| self.redactor()).transpose()?,
            prices: Prices::load(self.prices.as_deref())?,
        })
    }

    pub fn has_patterns(&self) -> bool {
        self.redact_file.is_some() || !self.redact_pattern.is_empty()
    }

    fn redactor(&self) -> Result<Redactor> {
        let mut redactor = Redactor::default();
        for (pattern, number) in self.redact_pattern.iter().zip(1..) {
            redactor.add(pattern).with_context(|| format!("cannot use --redact-pattern number {number}"))?;
        }
        if let Some(path) = &self.redact_file {
            let text = std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
            let lines = text.trim_start_matches('\u{FEFF}').lines().map(str::trim).zip(1..);
            for (pattern, number) in lines.filter(|(line, _)| !line.is_empty() && !line.starts_with('#')) {
                redactor
                    .add(pattern)
                    .with_context(|| format!("cannot use the pattern at {}:{number}", path.display()))?;
            }
        }
        Ok(redactor)
    }
}

pub fn selection(since: Option<Time>, until: Option<Time>, projects: &[String]) -> Result<Selection> {
    ensure!(since.zip(until).is_none_or(|(since, until)| since < until), "--since is after --until");
    // `--project .` means the folder that the user is in.
    let project = |given: &String| match given.starts_with('.').then(|| std::fs::canonicalize(given)) {
        Some(Ok(path)) => path.to_string_lossy().into_owned(),
        _ => given.clone(),
    };
    Ok(Selection { since, until, projects: projects.iter().map(project).collect(), skips_subagents: false })
}

/// A bare date stands for its start, `days_later`.
pub fn parse_bound(text: &str, days_later: i32, zone: &TimeZone) -> Result<Time> {
    if let Ok(timestamp) = text.parse::<Timestamp>() {
        return Ok(timestamp.into());
    }
    let local = if text.len() <= "2026-10-01".len() {
        text.parse::<Date>().and_then(|date| date.checked_add(days_later.days())).map(DateTime::from)
    } else {
        text.parse()
    };
    let local = local.ok().context("write it as 2026-10-01, 2026-10-01T09:30 or 2026-10-01T09:30Z")?;
    Ok(zone.to_timestamp(local)?.into())
}
