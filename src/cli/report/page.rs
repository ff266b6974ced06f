//! A report as one HTML page with no script. `html!` escapes all that is put into it.

use std::cmp::Reverse;

use anyhow::Result;
use foldhash::HashMap;
use jiff::civil::Date;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::charts::{self, COLORS, Series};
use super::words::{self, BLANK};
use crate::cli::summary::count;
use crate::cli::terminal::printable;
use crate::model::{Tokens, Totals};
use crate::report::{By, Key, Query, Report, Row, ToolStats};

pub const BREAKDOWNS: [By; 7] = [By::Model, By::Day, By::Week, By::Month, By::Project, By::Session, By::Tool];

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'";
const STYLE: &str = include_str!("page.css");
const DATE: &str = "%-d %b %Y";
const TOP_ROWS: usize = 8;
/// With more, the charts go by a longer period.
const READABLE_PERIODS: usize = 100;
/// One wrong clock must not make a chart of centuries. With more, it leaves out the periods with no calls.
const MAX_PERIODS: usize = 800;

pub fn render(report: &Report, query: &Query, period: Option<By>) -> Result<String> {
    let body = match report.total.totals.calls {
        0 => html! { section.whole { p { (words::nothing(query)) } } },
        _ => sections(report, query, &Timeline::choose(report, period))?,
    };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Claude Code usage" }
                style { (PreEscaped(STYLE)) }
            }
            body {
                header { h1 { "Claude Code usage" } p { (scope(report, query)) } }
                main { (body) }
                footer {
                    "Made by turnlake. Cost is worked out from list prices, or from your own; it is not a bill."
                }
            }
        }
    };
    Ok(page.into_string())
}

fn scope(report: &Report, query: &Query) -> String {
    let days: Vec<_> = dated(report.rows(By::Day)).map(|(day, _)| day.strftime(DATE).to_string()).collect();
    let span = days
        .first()
        .zip(days.last())
        .map(|(first, last)| if first == last { first.clone() } else { format!("{first} to {last}") });
    let projects = query.selection.projects.iter().map(|project| printable(project));
    span.into_iter().chain([words::zone(&query.zone)]).chain(projects).collect::<Vec<_>>().join(" · ")
}

fn dated(rows: &[Row]) -> impl DoubleEndedIterator<Item = (Date, &Row)> {
    rows.iter().filter_map(|row| if let Key::Period(first) = row.key { Some((first, row)) } else { None })
}

/// The periods of the charts, the quiet ones included.
struct Timeline<'a> {
    by: By,
    periods: Vec<(Date, Option<&'a Row>)>,
}

impl<'a> Timeline<'a> {
    fn choose(report: &'a Report, asked: Option<By>) -> Self {
        let filled = |by: By, limit: usize| {
            let rows: HashMap<Date, &Row> = dated(report.rows(by)).collect();
            let (first, last) = (*rows.keys().min()?, *rows.keys().max()?);
            let starts = by.periods_from(first).take_while(|start| *start <= last).take(limit + 1);
            let periods: Vec<_> = starts.map(|start| (start, rows.get(&start).copied())).collect();
            (periods.len() <= limit).then_some(Self { by, periods })
        };
        let readable = By::PERIODS.into_iter().filter(|_| asked.is_none()).find_map(|by| filled(by, READABLE_PERIODS));
        let by = asked.unwrap_or(By::Month);
        let busy = || Self { by, periods: dated(report.rows(by)).map(|(start, row)| (start, Some(row))).collect() };
        readable.or_else(|| filled(by, MAX_PERIODS)).unwrap_or_else(busy)
    }

    fn labels(&self) -> Vec<String> {
        let spans_years = self.periods.iter().any(|(start, _)| (*start - self.periods[0].0).get_days() > 360);
        let format = match self.by {
            By::Month => "%b %Y",
            _ if spans_years => DATE,
            _ => "%-d %b",
        };
        self.periods.iter().map(|(start, _)| start.strftime(format).to_string()).collect()
    }

    fn values(&self, value: impl Fn(&Row) -> Option<f64>) -> Vec<Option<f64>> {
        self.periods.iter().map(|(_, row)| row.and_then(&value)).collect()
    }
}

fn sections(report: &Report, query: &Query, timeline: &Timeline) -> Result<Markup> {
    let notes = words::notes(report);
    Ok(html! {
        (headline(report))
        @if !notes.is_empty() { ul.notes.whole { @for note in notes { li { (note) } } } }
        (cost_over_time(report, timeline)?)
        (dearest("Top projects", report.rows(By::Project), project))
        (dearest("Top sessions", report.rows(By::Session), |row| session(row, query)))
        (cache(report, timeline)?)
        (tools(report.rows(By::Tool)))
    })
}

/// This and the next give a name, and what stands below it.
fn project(row: &Row) -> (String, String) {
    let path = words::name(&row.key, By::Project);
    (last_name(&path).to_owned(), path)
}

fn session(Row { key, session, .. }: &Row, query: &Query) -> (String, String) {
    let by_date = || query.date_of(session.started_at).map(|date| format!("Session of {}", date.strftime(DATE)));
    let name = session.title.as_deref().map(printable).or_else(by_date).unwrap_or("Untitled".to_owned());
    let project = session.project.as_deref().map(|path| format!("{} · ", printable(last_name(path))));
    (name, project.unwrap_or_default() + &words::name(key, By::Session))
}

fn last_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|name| !name.is_empty()).unwrap_or(path)
}

fn share(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

/// The share of all that was sent to the model which came from the cache.
fn hit_rate(tokens: &Tokens) -> Option<f64> {
    share(tokens.cache_read_tokens as f64, tokens.prompt_size() as f64)
}

fn headline(report: &Report) -> Markup {
    let (totals, tokens) = (&report.total.totals, &report.total.totals.tokens);
    let rows = |by| report.rows(by).len() as u64;
    let sum = |pick: fn(&ToolStats) -> u64| report.rows(By::Tool).iter().map(|row| pick(&row.tool)).sum::<u64>();
    let failure_rate = share(sum(|tool| tool.failures) as f64, sum(|tool| tool.results) as f64);
    let sent = words::tokens(tokens.prompt_size());
    let tiles = [
        ("Cost", words::cost(totals), count(totals.calls.into(), "API call")),
        ("Sessions", words::whole(rows(By::Session)), format!("in {}", count(rows(By::Project), "project"))),
        ("Cache hit rate", words::percent(hit_rate(tokens)), format!("of {sent} tokens sent")),
        ("Tool failures", words::percent(failure_rate), format!("of {}", count(sum(|tool| tool.calls), "tool call"))),
    ];
    html! {
        dl.tiles.whole {
            @for (name, figure, detail) in tiles { div { dt { (name) } dd.figure { (figure) } dd { (detail) } } }
        }
    }
}

fn cost_over_time(report: &Report, timeline: &Timeline) -> Result<Markup> {
    let models = report.rows(By::Model);
    let own_colors = if models.len() > COLORS.len() { COLORS.len() - 1 } else { models.len() };
    let (named, others) = models.split_at(own_colors);
    let groups = named.chunks(1).chain(Some(others).filter(|others| !others.is_empty()));
    let sum = |models: &[Row], row: &Row| {
        let mut sum = Totals::default();
        models.iter().filter_map(|model| row.models.get(&model.key)).for_each(|totals| sum += *totals);
        sum
    };
    let describe = |(models, color): (&[Row], _)| {
        let name = match models {
            [model] => words::name(&model.key, By::Model),
            _ => count(models.len() as u64, "other model"),
        };
        let values = timeline.values(|row| sum(models, row).cost_usd().filter(|usd| *usd > 0.0));
        (Series { name, color, values }, words::cost(&sum(models, &report.total)))
    };
    let (series, costs): (Vec<_>, Vec<_>) = groups.zip(COLORS).map(describe).unzip();
    let heading = format!("Cost by {} and model", timeline.by.word());
    Ok(html! {
        section.whole {
            h2 { (heading) }
            (charts::stacked_dollars(&heading, &timeline.labels(), &series)?)
            ul.legend {
                @for (series, cost) in series.iter().zip(costs) {
                    li { i style={ "background:" (series.color) } {} bdi { (series.name) } b { (cost) } }
                }
            }
        }
    })
}

/// One row of a [`ranking`].
struct Rank {
    name: String,
    detail: Option<String>,
    /// What its bar stands for.
    size: f64,
    figures: Vec<String>,
}

/// A bar is full at the size `full`, or else at the largest.
fn ranking(headings: &[&str], full: Option<f64>, ranks: impl Iterator<Item = Rank>) -> Markup {
    let ranks: Vec<_> = ranks.take(TOP_ROWS).collect();
    let full = full.unwrap_or_else(|| ranks.iter().map(|rank| rank.size).fold(0.0, f64::max));
    html! {
        @if ranks.is_empty() { p { "None." } } @else {
            table {
                thead { tr { td {} @for heading in headings { th scope="col" { (heading) } } } }
                tbody {
                    @for Rank { name, detail, size, figures } in ranks {
                        tr {
                            th scope="row" {
                                bdi title=(name) { (name) }
                                @if let Some(detail) = detail { small title=(detail) { (detail) } }
                                .bar style=(format!("width:{:.1}%", 100.0 * share(size, full).unwrap_or(0.0))) {}
                            }
                            @for figure in figures { td { (figure) } }
                        }
                    }
                }
            }
        }
    }
}

fn dearest(heading: &str, rows: &[Row], describe: impl Fn(&Row) -> (String, String)) -> Markup {
    let rank = |row: &Row| {
        let ((name, detail), totals) = (describe(row), &row.totals);
        let figures = vec![words::whole(totals.calls), words::cost(totals)];
        Rank { name, detail: Some(detail), size: totals.cost_usd().unwrap_or(0.0), figures }
    };
    html! {
        section {
            h2 { (heading) @if rows.len() > TOP_ROWS { small { "of " (words::whole(rows.len() as u64)) } } }
            (ranking(&["Calls", "Cost"], None, rows.iter().map(rank)))
        }
    }
}

fn cache(report: &Report, timeline: &Timeline) -> Result<Markup> {
    let values = timeline.values(|row| hit_rate(&row.totals.tokens).map(|rate| rate * 100.0));
    let heading = format!("Cache hit rate by {}", timeline.by.word());
    let rank = |row: &Row| {
        let tokens = &row.totals.tokens;
        let reuse = share(tokens.cache_read_tokens as f64, tokens.cache_writes() as f64);
        let figures =
            vec![words::percent(hit_rate(tokens)), reuse.map_or(BLANK.to_owned(), |reuse| format!("{reuse:.1}×"))];
        Rank { name: words::name(&row.key, By::Model), detail: None, size: hit_rate(tokens).unwrap_or(0.0), figures }
    };
    let series = Series { name: "From the cache".to_owned(), color: COLORS[2], values };
    Ok(html! {
        section {
            h2 { (heading) }
            p { "The share of the tokens sent to a model that it read from the cache." }
            (charts::percent_line(&heading, &timeline.labels(), series)?)
        }
        section.cache {
            h2 { "Cache by model" }
            p { "Reuse is how many tokens were read for each that was written." }
            (ranking(&["Hit rate", "Reuse"], Some(1.0), report.rows(By::Model).iter().map(rank)))
        }
    })
}

fn tools(rows: &[Row]) -> Markup {
    let most = |size: fn(&ToolStats) -> i64, figures: fn(&ToolStats) -> [String; 3]| {
        let mut rows: Vec<&Row> = rows.iter().filter(|row| size(&row.tool) > 0).collect();
        rows.sort_by_cached_key(|row| Reverse(size(&row.tool)));
        rows.into_iter().map(move |Row { key, tool, .. }| Rank {
            name: words::name(key, By::Tool),
            detail: None,
            size: size(tool) as f64,
            figures: figures(tool).into(),
        })
    };
    let failures =
        |tool: &ToolStats| [words::whole(tool.calls), words::percent(tool.failure_rate()), words::whole(tool.failures)];
    let latency =
        |tool: &ToolStats| [tool.percentile_ms(50), tool.percentile_ms(95), Some(tool.total_ms())].map(words::duration);
    html! {
        section.failures {
            h2 { "Tool failures" }
            p { "Calls whose result was an error, refusals included." }
            (ranking(&["Calls", "Rate", "Failed"], None, most(|tool| tool.failures as i64, failures)))
        }
        section.latency {
            h2 { "Tool latency" }
            p { "From call to result, waiting for permission included." }
            (ranking(&["Median", "p95", "In all"], None, most(ToolStats::total_ms, latency)))
        }
    }
}
