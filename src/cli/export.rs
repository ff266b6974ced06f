//! `turnlake export`: its flags and its summary.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::Args;
use indicatif::HumanCount;
use serde_json::{Map, Value, json};

use super::input::{InputArgs, RootArgs, find_roots, given_or_data_folder};
use super::output::OutputArgs;
use super::summary::{Summary, count, join, reading_errors, reading_lines, reading_warnings, rows, some, table};
use super::terminal::{Terminal, printable};
use crate::commands::export::{Export, Outcome};
use crate::lake::{Changes, TABLES, parse_writer_id};
use crate::price::Prices;

#[derive(Args)]
#[command(
    after_help = "Examples:\n  turnlake export\n  turnlake export backup/projects --out lake --since 2026-10-01\n  \
    turnlake export archive --full --redact-pattern 'ACME-[0-9]+'"
)]
pub struct ExportArgs {
    #[command(flatten)]
    roots: RootArgs,
    /// The lake's folder [default: turnlake/lake in your data folder]
    #[arg(short, long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The name of a new lake's subfolders, so that many lakes can share a bucket [default: random]
    #[arg(long, value_name = "ID", value_parser = parse_writer_id)]
    writer: Option<String>,
    /// Derive rows again from every transcript, and redact all stored rows again; allows new patterns
    #[arg(long)]
    full: bool,
    /// With --full, allow less redaction than the lake has had
    #[arg(long, requires = "full")]
    loosen: bool,
    /// Go on without table files that are missing, with what the transcripts still hold
    #[arg(long)]
    accept_loss: bool,
    #[command(flatten)]
    pub output: OutputArgs,
    #[command(flatten)]
    input: InputArgs,
}

impl ExportArgs {
    pub fn resolve(&self) -> Result<Export> {
        let out = given_or_data_folder(&self.out, "lake").context("give --out")?;
        Ok(Export {
            input: self.input.resolve()?,
            out,
            writer: self.writer.clone(),
            is_full: self.full,
            may_loosen: self.loosen,
            accepts_loss: self.accept_loss,
        })
    }
}

pub fn run(export: &Export, args: &ExportArgs, terminal: &mut Terminal) -> Result<Summary> {
    let started = Instant::now();
    let outcome = export.run(&find_roots(&args.roots.roots, true)?, terminal)?;
    let mut warnings = reading_warnings(&outcome.empty_roots, &outcome.reading);
    warnings.extend(
        outcome.manifest_fault.map(|fault| format!("the lake's manifest {fault}, so every transcript was read again")),
    );
    let takes_nothing = outcome.reading.turns_left_out > 0 && outcome.contents.rows.iter().all(|rows| *rows == 0);
    warnings.extend(takes_nothing.then(|| "no turn passes the filters, so the lake is empty".to_owned()));
    let (text, json) = (text(&outcome, &export.input.prices, started.elapsed()), json(&outcome, started.elapsed()));
    Ok(Summary { warnings, text, json, errors: reading_errors(&outcome.problems) })
}

fn text(outcome: &Outcome, prices: &Prices, elapsed: Duration) -> String {
    let Outcome { contents, .. } = outcome;
    let totals = &contents.totals;
    let changed = |pick: fn(&Changes) -> u64| rows(outcome.changes.each_ref().map(pick));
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
    let skipped =
        [some(outcome.files_unchanged, "unchanged file", ""), some(outcome.files_skipped, "other .jsonl file", "")];
    let lines = [
        (
            "Added",
            Some(changed(|changes| changes.added)).filter(|added| !added.is_empty()).unwrap_or("nothing".to_owned()),
        ),
        ("Updated", changed(|changes| changes.updated)),
        ("Replaced", changed(|changes| changes.removed)),
        (
            "Lake",
            join(
                [Some(outcome.lake.display().to_string()), Some(rows(contents.rows)).filter(|rows| !rows.is_empty())],
                ": ",
            ),
        ),
        ("Tokens", format!("{input} input, {output} output, {reads} cache read, {writes} cache write")),
        (
            "Cost",
            join(
                [Some(cost), some(totals.partial_calls.into(), "call", " recorded only part of the output")],
                "; a lower bound, as ",
            ),
        ),
        ("Unpriced", if contents.unpriced_models.is_empty() { String::new() } else { unpriced }),
    ];
    let table = table(reading_lines(outcome.files_read, &outcome.reading, skipped, elapsed).into_iter().chain(lines));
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

fn json(outcome: &Outcome, elapsed: Duration) -> Value {
    let Outcome { contents, .. } = outcome;
    let tables = TABLES.iter().zip(contents.rows).zip(outcome.changes).map(
        |((name, rows), Changes { added, updated, removed })| {
            (name.to_string(), json!({ "rows": rows, "added": added, "updated": updated, "removed": removed }))
        },
    );
    json!({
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
    })
}
