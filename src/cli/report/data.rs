//! A report for programs and spreadsheets: the same exact figures as JSON and as CSV.

use anyhow::Result;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::words;
use crate::cli::terminal::printable;
use crate::model::Totals;
use crate::report::{By, Query, Report, Row};

/// Where a spreadsheet would see a formula begin. In much of Europe it also starts a cell at a semicolon.
const FORMULA: &str = r#"(^|;)([\s"]*[=+\-@＝＋－＠])"#;

type Fields = Vec<(&'static str, Value)>;

fn figures(totals: &Totals) -> Fields {
    let tokens = &totals.tokens;
    vec![
        ("calls", totals.calls.into()),
        ("input_tokens", tokens.input_tokens.into()),
        ("output_tokens", tokens.output_tokens.into()),
        ("cache_read_tokens", tokens.cache_read_tokens.into()),
        ("cache_write_5m_tokens", tokens.cache_write_5m_tokens.into()),
        ("cache_write_1h_tokens", tokens.cache_write_1h_tokens.into()),
        ("cost_usd", totals.cost_usd().into()),
        ("unpriced_calls", totals.unpriced_calls.into()),
        ("partial_calls", totals.partial_calls.into()),
    ]
}

fn fields(row: &Row, by: By) -> Fields {
    let Row { session, tool, .. } = row;
    let details = match by {
        By::Session => vec![("title", json!(session.title)), ("project", json!(session.project))],
        By::Tool => vec![
            ("uses", tool.calls.into()),
            ("failures", tool.failures.into()),
            ("median_ms", tool.percentile_ms(50).into()),
            ("p95_ms", tool.percentile_ms(95).into()),
        ],
        _ => Vec::new(),
    };
    [(by.word(), words::raw_name(&row.key, by).into())].into_iter().chain(details).chain(figures(&row.totals)).collect()
}

pub fn json(report: &Report, query: &Query, by: By) -> Value {
    let unpriced = report.unpriced_models().map(|(model, calls)| (words::name(model, By::Model), calls.into()));
    let mut json = json!({
        "by": by.word(),
        "timezone": words::zone(&query.zone),
        "total": Value::from_iter(figures(&report.total.totals)),
        "unpriced_models": unpriced.collect::<Map<String, Value>>(),
        "writers": report.writers,
        "notes": words::caveats(report),
    });
    json["rows"] = report.rows(by).iter().map(|row| Value::from_iter(fields(row, by))).collect();
    json
}

pub fn csv(rows: &[Row], by: By) -> Result<String> {
    let formula = Regex::new(FORMULA)?;
    let cell = |(_, value)| match value {
        Value::Null => String::new(),
        Value::String(text) => formula.replace_all(&printable(&text), "$1'$2").into_owned(),
        number => number.to_string(),
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(fields(&Row::default(), by).iter().map(|(name, _)| name))?;
    rows.iter().try_for_each(|row| writer.write_record(fields(row, by).into_iter().map(cell)))?;
    Ok(String::from_utf8(writer.into_inner()?)?)
}
