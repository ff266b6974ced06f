//! Names and figures for people to read, on a terminal or a page.

use indicatif::HumanCount;
use jiff::tz::TimeZone;

use crate::cli::summary::{count, some};
use crate::cli::terminal::printable;
use crate::model::Totals;
use crate::report::{By, Key, Query, Report};

/// Stands where there is no figure.
pub const BLANK: &str = "-";

/// As it is stored, controls and all.
pub fn raw_name(key: &Key, by: By) -> Option<String> {
    match key {
        Key::Period(first) if by == By::Month => Some(first.strftime("%Y-%m").to_string()),
        Key::Period(first) => Some(first.to_string()),
        Key::Name(name) => Some(name.to_string()),
        Key::SeveralTools => Some("(several tools)".to_owned()),
        Key::None => None,
    }
}

pub fn name(key: &Key, by: By) -> String {
    raw_name(key, by).map_or_else(|| format!("(no {})", by.word()), |name| printable(&name))
}

pub fn zone(zone: &TimeZone) -> String {
    let offset = || zone.to_fixed_offset().ok().map(|offset| format!("UTC{offset}"));
    zone.iana_name().map(str::to_owned).or_else(offset).unwrap_or("local time".to_owned())
}

pub fn is_lower_bound(totals: &Totals) -> bool {
    totals.cost_usd().is_some() && totals.unpriced_calls + totals.partial_calls > 0
}

/// With a `+` after a lower bound.
pub fn cost(totals: &Totals) -> String {
    let Some(usd) = totals.cost_usd() else { return "unpriced".to_owned() };
    let (cents, more) = ((usd * 100.0).round() as u64, if is_lower_bound(totals) { "+" } else { "" });
    match cents {
        _ if totals.calls == 0 => BLANK.to_owned(),
        0 if usd > 0.0 => format!("<$0.01{more}"),
        _ => format!("${}.{:02}{more}", HumanCount(cents / 100), cents % 100),
    }
}

pub fn whole(number: impl Into<u64>) -> String {
    HumanCount(number.into()).to_string()
}

/// To a tenth of the largest unit that fits.
fn scaled(number: i64, plain: &str, units: [(f64, &str); 3]) -> String {
    // What would round up to a whole unit is shown in that unit.
    let unit = units.into_iter().find(|(size, _)| number as f64 >= size * 0.99995);
    unit.map_or(format!("{number}{plain}"), |(size, unit)| format!("{:.1}{unit}", number as f64 / size))
}

pub fn tokens(number: i64) -> String {
    scaled(number, "", [(1e9, "B"), (1e6, "M"), (1e3, "k")])
}

pub fn duration(ms: Option<i64>) -> String {
    ms.map_or(BLANK.to_owned(), |ms| scaled(ms, " ms", [(3.6e6, " h"), (6e4, " min"), (1e3, " s")]))
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or(BLANK.to_owned(), |share| format!("{:.1}%", share * 100.0))
}

pub fn nothing(query: &Query) -> &'static str {
    if query.selection.takes_every_turn() { "The lake holds no calls yet." } else { "No call passes the filters." }
}

/// What the total leaves out.
pub fn caveats(report: &Report) -> Vec<String> {
    let describe =
        |(model, calls): (&Key, u32)| format!("{} ({})", name(model, By::Model), count(calls.into(), "call"));
    let models = report.unpriced_models().map(describe).collect::<Vec<_>>().join(", ");
    let caveats = [
        (!models.is_empty())
            .then(|| format!("Cost leaves out what has no price: {models}. Add prices with turnlake export --prices.")),
        some(report.total.totals.partial_calls.into(), "call", " recorded only part of the output")
            .map(|cause| format!("Output tokens and cost are lower bounds, as {cause}.")),
        report.lacks_subagents.then(|| "Subagents are left out where export ran with --no-subagents.".to_owned()),
    ];
    caveats.into_iter().flatten().collect()
}

/// The caveats, and how to read the figures.
pub fn notes(report: &Report) -> Vec<String> {
    let mut notes = caveats(report);
    notes.extend(is_lower_bound(&report.total.totals).then(|| "A + marks a cost that is a lower bound.".to_owned()));
    notes.extend(
        (report.writers > 1).then(|| format!("Merged from {} lakes; what they share counts once.", report.writers)),
    );
    notes
}
