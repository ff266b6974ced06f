//! The words that the commands' summaries share.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use indicatif::{DecimalBytes, HumanCount};

use super::terminal::printable;
use crate::files::Problem;
use crate::pipeline::Reading;

/// How many things of a kind are named. `--json` lists more.
pub const MAX_LISTED: usize = 20;
const MAX_NAMES: usize = 8;

/// What a run has to say.
#[derive(Default)]
pub struct Summary {
    pub warnings: Vec<String>,
    pub text: String,
    pub json: serde_json::Value,
    /// What was left undone.
    pub errors: Vec<String>,
}

pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Like [`count`], but nothing for none, and with some words after it.
pub fn some(number: u64, noun: &str, rest: &str) -> Option<String> {
    (number > 0).then(|| format!("{}{rest}", count(number, noun)))
}

fn names(counts: &BTreeMap<String, u64>) -> String {
    let mut names: Vec<_> =
        counts.iter().take(MAX_NAMES).map(|(name, count)| format!("{name} ({})", HumanCount(*count))).collect();
    names.extend((counts.len() > MAX_NAMES).then(|| format!("{} more", counts.len() - MAX_NAMES)));
    names.join(", ")
}

pub fn join<const N: usize>(parts: [Option<String>; N], separator: &str) -> String {
    parts.into_iter().flatten().collect::<Vec<_>>().join(separator)
}

/// For numbers in the order of [`crate::lake::TABLES`].
pub fn rows(numbers: [u64; 5]) -> String {
    let nouns = ["session", "turn", "generation", "tool call", "usage row"];
    numbers.into_iter().zip(nouns).filter_map(|(number, noun)| some(number, noun, "")).collect::<Vec<_>>().join(", ")
}

/// The first few of some lines, and how many more there are.
pub fn listed(lines: impl Iterator<Item = String>, noun: &str) -> Vec<String> {
    let mut lines: Vec<String> = lines.collect();
    let more = lines.split_off(MAX_LISTED.min(lines.len())).len() as u64;
    lines.extend(some(more, &format!("more {noun}"), "; --json names them"));
    lines
}

/// An outcome as JSON, with the time that it took.
pub fn timed(outcome: &impl serde::Serialize, started: Instant) -> serde_json::Value {
    let mut json = serde_json::json!(outcome);
    json["seconds"] = started.elapsed().as_secs_f64().into();
    json
}

/// Lines with nothing to say are left out.
pub fn table<'a>(lines: impl IntoIterator<Item = (&'a str, String)>) -> String {
    lines
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(label, text)| format!("{label:<9} {}\n", printable(&text)))
        .collect()
}

/// `skipped` is what the command itself passed over.
pub fn reading_lines(
    files: u64,
    reading: &Reading,
    skipped: [Option<String>; 2],
    elapsed: Duration,
) -> [(&'static str, String); 4] {
    let notes = &reading.notes;
    let unknown =
        |kind: &str, counts: &BTreeMap<String, u64>| (!counts.is_empty()).then(|| format!("{kind} {}", names(counts)));
    let [unchanged, other] = skipped;
    let damaged = [
        some(reading.damaged_lines, "line", " skipped"),
        some(notes.repaired_lines, "line", " mended"),
        some(notes.unfinished_lines, "half-written last line", " left for later"),
        some(notes.unreadable_timestamps, "unreadable timestamp", ""),
        some(reading.orphan_results, "tool result", " with no call"),
    ];
    let unknown = [
        unknown("line types", &notes.unknown_line_types),
        unknown("blocks", &notes.unknown_block_types),
        unknown("fields", &notes.unknown_fields),
    ];
    [
        (
            "Read",
            format!("{}, {}, in {:.2} s", count(files, "file"), DecimalBytes(reading.bytes), elapsed.as_secs_f64()),
        ),
        ("Skipped", join([unchanged, other, some(reading.turns_left_out, "turn", " outside the filters")], ", ")),
        ("Damaged", join(damaged, ", ")),
        ("Unknown", join(unknown, "; ")),
    ]
}

pub fn empty_root_warnings(empty_roots: &[PathBuf]) -> impl Iterator<Item = String> {
    empty_roots.iter().map(|root| {
        format!(
            "found no transcripts in or below {}. They are named <session id>.jsonl or agent-*.jsonl",
            root.display()
        )
    })
}

pub fn reading_warnings(empty_roots: &[PathBuf], reading: &Reading) -> Vec<String> {
    let damage =
        reading.damage.iter().take(MAX_LISTED).map(|line| format!("{}:{}: {}", line.path, line.line, line.cause));
    let more = some(
        reading.damaged_lines.saturating_sub(MAX_LISTED as u64),
        "more damaged line",
        "; --json names up to 1,000",
    );
    empty_root_warnings(empty_roots).chain(damage).chain(more).collect()
}

pub fn reading_errors(problems: &[Problem]) -> Vec<String> {
    let advice =
        (!problems.is_empty()).then(|| "everything else was read. Mend what is named above and run again".to_owned());
    problems.iter().map(|problem| format!("cannot read {problem}")).chain(advice).collect()
}
