//! What a lake is: its format, its writer and its content settings.
//!
//! This stands in `lake.json` and again in the footer of every table file.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};

use super::{PartFile, TABLES};
use crate::files;

const FORMAT: u64 = 1;

/// What a lake holds of its transcripts. Rows made with other settings are never mixed in.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Settings {
    pub content: bool,
    pub redaction: bool,
    pub subagents: bool,
    /// Short digests of the user's patterns, which may themselves be secrets.
    pub redaction_patterns: BTreeSet<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Descriptor {
    format: u64,
    pub writer: String,
    pub settings: Settings,
}

/// What a run asks of a lake besides its settings.
#[derive(Clone, Copy, Default)]
pub struct Terms<'a> {
    pub writer: Option<&'a str>,
    /// It goes over every stored row, so it may redact more than the lake did.
    pub redacts_again: bool,
    /// Or less.
    pub may_loosen: bool,
}

pub fn parse_writer_id(id: &str) -> Result<String> {
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte));
    // Spark and pyarrow pass over folders that start with `.` or `_`.
    let starts_well = id.starts_with(|first: char| first.is_ascii_alphanumeric());
    ensure!(
        is_plain && starts_well && id.len() <= 100,
        "use up to 100 letters, digits, '.', '_' and '-', starting with a letter or digit"
    );
    Ok(id.to_owned())
}

impl Descriptor {
    pub fn read(path: &Path) -> Result<Option<Self>> {
        let parsed = files::read(path)?.map(|bytes| Self::parse(&String::from_utf8_lossy(&bytes)));
        parsed.transpose().with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn parse(json: &str) -> Result<Self> {
        let damaged = || anyhow!("it is damaged; delete lake.json, and the next run rebuilds it from the tables");
        let value: serde_json::Value = serde_json::from_str(json).map_err(|_| damaged())?;
        if let Some(format) = value["format"].as_u64().filter(|format| *format > FORMAT) {
            bail!("the lake has format {format} and this turnlake knows only up to {FORMAT}; upgrade turnlake");
        }
        let descriptor = serde_json::from_value::<Self>(value).ok();
        descriptor.filter(|descriptor| parse_writer_id(&descriptor.writer).is_ok()).ok_or_else(damaged)
    }

    pub fn to_json(&self) -> String {
        format!("{:#}\n", serde_json::json!(self))
    }

    /// The text of `lake.json`, which also counts each table's files: without that, the loss of the last would not show.
    pub fn label(&self, files: &[PartFile]) -> String {
        let mut label = serde_json::json!(self);
        for (table, name) in TABLES.iter().enumerate() {
            label["files"][name] = files.iter().filter(|file| file.name.table == table).count().into();
        }
        format!("{label:#}\n")
    }

    /// The descriptor for a run that asks for `settings`, unless the stored one rules that out.
    pub fn agree(stored: Option<Self>, settings: Settings, terms: Terms, folder: &Path) -> Result<Self> {
        let Terms { writer, redacts_again, may_loosen } = terms;
        let Some(stored) = stored else {
            let writer =
                writer.map_or_else(|| getrandom::u64().map(|id| format!("{id:016x}")), |id| Ok(id.to_owned()))?;
            return Ok(Self { format: FORMAT, writer, settings });
        };
        let (was, is) = (&stored.settings, &settings);
        let is_looser = was.redaction && !is.redaction || !is.redaction_patterns.is_superset(&was.redaction_patterns);
        let may_redact_otherwise = redacts_again && (may_loosen || !is_looser);
        let flags = [
            ("--no-content", was.content, is.content),
            ("--no-redact", was.redaction, if may_redact_otherwise { was.redaction } else { is.redaction }),
            ("--no-subagents", was.subagents, is.subagents),
        ];
        let mut differences: Vec<String> = flags
            .iter()
            .filter(|(_, was, is)| was != is)
            .map(|(flag, was, _)| format!("{} {flag}", if *was { "without" } else { "with" }))
            .collect();
        if was.redaction_patterns != is.redaction_patterns && !may_redact_otherwise {
            differences.push(format!("with other redaction patterns ({} of your own)", was.redaction_patterns.len()));
        }
        if writer.is_some_and(|writer| writer != stored.writer) {
            differences.push(format!("under the writer id {}, not that of --writer", stored.writer));
        }
        let redacts_otherwise = (was.redaction, &was.redaction_patterns) != (is.redaction, &is.redaction_patterns);
        let way = match (redacts_otherwise && !may_redact_otherwise, is_looser) {
            (false, _) => "",
            (true, false) => "add --full to redact the stored rows too, ",
            (true, true) => "add --full --loosen to redact less from now on, ",
        };
        ensure!(
            differences.is_empty(),
            "the lake in {} was written {}. Run with the same settings, {way}or export into another folder with --out",
            folder.display(),
            differences.join(" and ")
        );
        Ok(Self { settings, ..stored })
    }
}
