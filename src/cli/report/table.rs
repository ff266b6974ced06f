//! A report as a table on a terminal.

use console::{Alignment, measure_text_width, pad_str, truncate_str};

use super::words::{self, BLANK};
use crate::cli::terminal::printable;
use crate::report::{By, Query, Report, Row};

/// Titles, and the names of tools and branches, can be of any length.
const MAX_TEXT_WIDTH: usize = 60;

type Cell = fn(&Row) -> String;

const CALLS: [(&str, Cell); 1] = [("Calls", |row| words::whole(row.totals.calls))];
const TOKENS: [(&str, Cell); 4] = [
    ("Input", |row| words::tokens(row.totals.tokens.input_tokens)),
    ("Output", |row| words::tokens(row.totals.tokens.output_tokens)),
    ("Cache read", |row| words::tokens(row.totals.tokens.cache_read_tokens)),
    ("Cache write", |row| words::tokens(row.totals.tokens.cache_writes())),
];
const TOOLS: [(&str, Cell); 5] = [
    ("Uses", |row| if row.tool.calls == 0 { BLANK.to_owned() } else { words::whole(row.tool.calls) }),
    ("Failed", |row| words::percent(row.tool.failure_rate())),
    ("Median", |row| words::duration(row.tool.percentile_ms(50))),
    ("p95", |row| words::duration(row.tool.percentile_ms(95))),
    ("Responses", |row| words::whole(row.totals.calls)),
];

struct Column {
    /// A heading, the rows and the total.
    cells: Vec<String>,
    alignment: Alignment,
}

pub fn render(report: &Report, query: &Query, by: By) -> String {
    let rows = report.rows(by);
    if rows.is_empty() {
        return format!("{}\n", words::nothing(query));
    }
    let column = |heading: &str, alignment, cell: &dyn Fn(&Row) -> String, total: String| Column {
        cells: [heading.to_owned()].into_iter().chain(rows.iter().map(cell)).chain([total]).collect(),
        alignment,
    };
    let figures = |(heading, cell): &(&str, Cell)| column(heading, Alignment::Right, cell, cell(&report.total));
    // A space in the place of the + keeps the points in line.
    let cost: Cell = |row| words::cost(&row.totals) + if words::is_lower_bound(&row.totals) { "" } else { " " };
    let name = |row: &Row| shorten(&words::name(&row.key, by), by == By::Project);
    let mut heading = by.word().to_owned();
    heading[..1].make_ascii_uppercase();

    let mut columns = vec![column(&heading, Alignment::Left, &name, "Total".to_owned())];
    let counts = if by == By::Tool { &TOOLS[..] } else { &CALLS };
    columns.extend(counts.iter().chain(&TOKENS).chain(&[("Cost ", cost)]).map(figures));
    if by == By::Session {
        let about = |row: &Row| {
            let about = row.session.title.as_deref().or(row.session.project.as_deref()).unwrap_or_default();
            shorten(&printable(about), row.session.title.is_none())
        };
        columns.push(column("Title or project", Alignment::Left, &about, String::new()));
    }
    let notes = reading_aid(by, query).into_iter().chain(words::notes(report));
    let notes: String = notes.map(|note| note + "\n").collect();
    [lay_out(&columns), notes].join("\n").trim_end().to_owned() + "\n"
}

fn reading_aid(by: By, query: &Query) -> Option<String> {
    let zone = words::zone(&query.zone);
    match by {
        By::Day | By::Month => Some(format!("Dates are in {zone}.")),
        By::Week => Some(format!("Weeks start on Monday, in {zone}.")),
        By::Tool => Some("Tokens and cost are those of the responses that called a tool and no other.".to_owned()),
        _ => None,
    }
}

/// The end of a path tells more than its start.
fn shorten(text: &str, is_path: bool) -> String {
    let reversed = |text: &str| text.chars().rev().collect::<String>();
    match measure_text_width(text) > MAX_TEXT_WIDTH {
        true if is_path => reversed(&truncate_str(&reversed(text), MAX_TEXT_WIDTH, "…")),
        true => truncate_str(text, MAX_TEXT_WIDTH, "…").into_owned(),
        false => text.to_owned(),
    }
}

fn lay_out(columns: &[Column]) -> String {
    let width = |column: &Column| column.cells.iter().map(|cell| measure_text_width(cell)).max().unwrap_or(0);
    let widths: Vec<usize> = columns.iter().map(width).collect();
    let line = |index: usize| {
        let cells = columns.iter().zip(&widths);
        let cells = cells.map(|(column, width)| pad_str(&column.cells[index], *width, column.alignment, None));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    let rule = widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("  ") + "\n";
    let total = columns[0].cells.len() - 1;
    [line(0), rule.clone(), (1..total).map(line).collect(), rule, line(total)].concat()
}
