//! What a run did, for people and for programs.

use std::collections::BTreeMap;
use std::time::Duration;

use indicatif::{DecimalBytes, HumanCount};
use serde_json::{Map, Value, json};

use super::terminal::printable;
use crate::export::Outcome;
use crate::lake::{Changes, TABLES};
use crate::price::Prices;

/// `--json` lists more.
const MAX_WARNINGS: usize = 20;
const MAX_NAMES: usize = 8;

fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Like [`count`], but nothing for none, and with some words after it.
fn some(number: u64, noun: &str, rest: &str) -> Option<String> {
    (number > 0).then(|| format!("{}{rest}", count(number, noun)))
}

fn names(counts: &BTreeMap<String, u64>) -> String {
    let mut names: Vec<_> =
        counts.iter().take(MAX_NAMES).map(|(name, count)| format!("{name} ({})", HumanCount(*count))).collect();
    names.extend((counts.len() > MAX_NAMES).then(|| format!("{} more", counts.len() - MAX_NAMES)));
    names.join(", ")
}

fn rows(numbers: [u64; 5]) -> String {
    let nouns = ["session", "turn", "generation", "tool call", "usage row"];
    numbers.into_iter().zip(nouns).filter_map(|(number, noun)| some(number, noun, "")).collect::<Vec<_>>().join(", ")
}

pub fn warnings(outcome: &Outcome) -> Vec<String> {
    let reading = &outcome.reading;
    let empty = outcome.empty_roots.iter().map(|root| {
        format!(
            "found no transcripts in or below {}. They are named <session id>.jsonl or agent-*.jsonl",
            root.display()
        )
    });
    let manifest =
        outcome.manifest_fault.map(|fault| format!("the lake's manifest {fault}, so every transcript was read again"));
    let takes_nothing = reading.turns_left_out > 0 && outcome.contents.rows.iter().all(|rows| *rows == 0);
    let filters = takes_nothing.then(|| "no turn passes the filters, so the lake is empty".to_owned());
    let damage =
        reading.damage.iter().take(MAX_WARNINGS).map(|line| format!("{}:{}: {}", line.path, line.line, line.cause));
    let more = some(
        reading.damaged_lines.saturating_sub(MAX_WARNINGS as u64),
        "more damaged line",
        "; --json names up to 1,000",
    );
    empty.chain(manifest).chain(filters).chain(damage).chain(more).map(|warning| printable(&warning)).collect()
}

pub fn text(outcome: &Outcome, prices: &Prices, elapsed: Duration) -> String {
    let Outcome { reading, contents, .. } = outcome;
    let (notes, totals) = (&reading.notes, &contents.totals);
    let join =
        |parts: &[Option<String>], separator: &str| parts.iter().flatten().cloned().collect::<Vec<_>>().join(separator);
    let changed = |pick: fn(&Changes) -> u64| rows(outcome.changes.each_ref().map(pick));
    let unknown =
        |kind: &str, counts: &BTreeMap<String, u64>| (!counts.is_empty()).then(|| format!("{kind} {}", names(counts)));
    let tokens = &totals.tokens;
    let [input, output, reads, writes] =
        [tokens.input_tokens, tokens.output_tokens, tokens.cache_read_tokens, tokens.cache_writes()]
            .map(|number| HumanCount(number as u64));
    let cost = totals.cost_usd().map_or("unknown".to_owned(), |usd| format!("${usd:.2}"));
    let unpriced = contents.unpriced_models.iter().map(|(model, calls)| match prices.gaps(model).join(" or ") {
        gaps if gaps.is_empty() => format!("{model} ({})", count(*calls, "call")),
        gaps => format!("{model} ({}; it has no {gaps})", count(*calls, "call")),
    });
    let unpriced = format!("{}; add prices with --prices", unpriced.collect::<Vec<_>>().join(", "));
    let read = format!(
        "{}, {}, in {:.2} s",
        count(outcome.files_read, "file"),
        DecimalBytes(reading.bytes),
        elapsed.as_secs_f64()
    );

    let lines = [
        ("Read", read),
        (
            "Skipped",
            join(
                &[
                    some(outcome.files_unchanged, "unchanged file", ""),
                    some(outcome.files_skipped, "other .jsonl file", ""),
                    some(reading.turns_left_out, "turn", " outside the filters"),
                ],
                ", ",
            ),
        ),
        (
            "Damaged",
            join(
                &[
                    some(reading.damaged_lines, "line", " skipped"),
                    some(notes.repaired_lines, "line", " mended"),
                    some(notes.unfinished_lines, "half-written last line", " left for later"),
                    some(notes.unreadable_timestamps, "unreadable timestamp", ""),
                    some(reading.orphan_results, "tool result", " with no call"),
                ],
                ", ",
            ),
        ),
        (
            "Unknown",
            join(
                &[
                    unknown("line types", &notes.unknown_line_types),
                    unknown("blocks", &notes.unknown_block_types),
                    unknown("fields", &notes.unknown_fields),
                ],
                "; ",
            ),
        ),
        (
            "Added",
            Some(changed(|changes| changes.added)).filter(|added| !added.is_empty()).unwrap_or("nothing".to_owned()),
        ),
        ("Updated", changed(|changes| changes.updated)),
        ("Replaced", changed(|changes| changes.removed)),
        (
            "Lake",
            join(
                &[Some(outcome.lake.display().to_string()), Some(rows(contents.rows)).filter(|rows| !rows.is_empty())],
                ": ",
            ),
        ),
        ("Tokens", format!("{input} input, {output} output, {reads} cache read, {writes} cache write")),
        (
            "Cost",
            join(
                &[Some(cost), some(totals.partial_calls.into(), "call", " recorded only part of the output")],
                "; a lower bound, as ",
            ),
        ),
        ("Unpriced", if contents.unpriced_models.is_empty() { String::new() } else { unpriced }),
    ];
    let lines = lines.into_iter().filter(|(_, text)| !text.is_empty());
    let table: String = lines.map(|(label, text)| format!("{label:<9} {}\n", printable(&text))).collect();
    format!("{table}\nPaste into DuckDB:\n  {}\n", printable(&query(outcome)))
}

fn query(outcome: &Outcome) -> String {
    // The folder's name is neither a pattern nor SQL.
    let escape = |c: char| match c {
        '*' | '?' | '[' => format!("[{c}]"),
        '\'' => "''".to_owned(),
        _ => c.to_string(),
    };
    let folder: String = outcome.lake.to_string_lossy().chars().map(escape).collect();
    format!(
        "SELECT model, count(*) AS calls, round(sum(cost_usd), 2) AS usd FROM '{folder}/usage/**/*.parquet' GROUP BY 1 ORDER BY 3 DESC;"
    )
}

pub fn json(outcome: &Outcome, elapsed: Duration) -> String {
    let Outcome { contents, .. } = outcome;
    let tables = TABLES.iter().zip(contents.rows).zip(outcome.changes).map(
        |((name, rows), Changes { added, updated, removed })| {
            (name.to_string(), json!({ "rows": rows, "added": added, "updated": updated, "removed": removed }))
        },
    );
    let summary = json!({
        "lake": outcome.lake.to_string_lossy(),
        "seconds": elapsed.as_secs_f64(),
        "files": { "read": outcome.files_read, "unchanged": outcome.files_unchanged, "skipped": outcome.files_skipped },
        "read": outcome.reading,
        "tables": tables.collect::<Map<String, Value>>(),
        "tokens": contents.totals.tokens,
        "cost_usd": contents.totals.cost_usd(),
        "partial_calls": contents.totals.partial_calls,
        "unpriced_models": contents.unpriced_models,
        "problems": outcome.problems,
        "query": query(outcome),
    });
    format!("{summary:#}\n")
}
