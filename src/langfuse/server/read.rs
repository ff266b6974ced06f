//! Reads back what a server has, through whichever API it offers.

use std::ops::ControlFlow;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Server;
use crate::langfuse::trace::SENDER;
use crate::model::Time;

/// Ids in one filter. The URL of 300 trace ids still fits, and that of 500 does not.
const IDS_PER_READ: usize = 200;

/// Cloud hides spans older than 30 days, 90 days or 3 years, by plan. Seeing one that is older
/// than the first number of days shows that none younger than the second is hidden.
const HORIZONS: [(i64, i64); 3] = [(1100, 100_000), (92, 1093), (32, 89)];
const SHORTEST_HORIZON_DAYS: i64 = 29;

#[derive(Clone, Copy, PartialEq)]
pub enum Query {
    Sessions,
    Traces,
    Spans,
}

/// An observation or, from the old API, a trace. Other senders' ids can have any form.
pub struct Found {
    pub id: String,
    pub trace_id: String,
    pub parent_id: String,
    pub session_id: String,
    pub start: Option<Time>,
    pub is_root: bool,
    pub is_ours: bool,
    pub is_claude_code: bool,
    pub turn_number: Option<i64>,
}

impl Found {
    fn new(row: &Value) -> Self {
        let text = |key: &str| row[key].as_str().unwrap_or_default().to_owned();
        let (metadata, parent_id) = (&row["metadata"], text("parentObservationId"));
        let turn_number = &metadata["turn_number"];
        Self {
            id: text("id"),
            trace_id: text("traceId"),
            session_id: text("sessionId"),
            start: ["startTime", "timestamp"]
                .into_iter()
                .find_map(|key| text(key).parse::<jiff::Timestamp>().ok())
                .map(Time::from),
            // The root of Langfuse's own hook has a parent that does not exist.
            is_root: parent_id.is_empty() || row["isRootObservation"] == true,
            is_ours: metadata[SENDER.0] == SENDER.1,
            is_claude_code: metadata["source"] == "claude-code",
            turn_number: turn_number.as_i64().or_else(|| turn_number.as_str()?.parse().ok()),
            parent_id,
        }
    }
}

impl Server<'_> {
    /// Visits the observations with these ids, or of these sessions or traces, that start in the
    /// time given with them. Some may come twice, and some from outside that time.
    pub fn find(&self, query: Query, wanted: &[(String, Time, Time)], visit: &mut dyn FnMut(Found)) -> Result<()> {
        if !self.reads_v2 {
            return wanted.iter().try_for_each(|(id, ..)| self.find_v1(query, id, visit));
        }
        for wanted in wanted.chunks(IDS_PER_READ) {
            let from =
                wanted.iter().map(|(_, from, _)| *from).min().unwrap_or_default().plus(-Time::SECOND).to_string();
            let to = wanted.iter().map(|(.., to)| *to).max().unwrap_or_default().plus(Time::SECOND).to_string();
            let (column, fields) = match query {
                Query::Sessions => ("sessionId", "core,basic,metadata"),
                Query::Traces => ("traceId", "core"),
                Query::Spans => ("id", "core,basic"),
            };
            // A filter takes precedence over the other parameters, so it repeats the times.
            let filter = json!([
                { "type": "stringOptions", "column": column, "operator": "any of", "value": wanted.iter().map(|(id, ..)| id).collect::<Vec<_>>() },
                { "type": "datetime", "column": "startTime", "operator": ">=", "value": from },
                { "type": "datetime", "column": "startTime", "operator": "<", "value": to },
            ]);
            let parameters = vec![
                ("fields", fields.to_owned()),
                ("limit", "1000".to_owned()),
                ("fromStartTime", from),
                ("toStartTime", to),
                ("filter", filter.to_string()),
            ];
            self.each_v2(parameters, &mut |row| {
                visit(Found::new(row));
                ControlFlow::Continue(())
            })?;
        }
        Ok(())
    }

    /// Returns whether `visit` broke off. An empty page is not the last if it has a cursor.
    fn each_v2(
        &self,
        mut parameters: Vec<(&str, String)>,
        visit: &mut dyn FnMut(&Value) -> ControlFlow<()>,
    ) -> Result<bool> {
        loop {
            let page = self.page("v2/observations", &parameters)?;
            if rows(&page).try_for_each(&mut *visit).is_break() {
                return Ok(true);
            }
            let Some(cursor) = page["meta"]["cursor"].as_str().filter(|cursor| !cursor.is_empty()) else {
                return Ok(false);
            };
            let previous = parameters.pop_if(|(name, _)| *name == "cursor");
            ensure!(
                previous.is_none_or(|(_, previous)| previous != cursor),
                "the server gives the same page of observations again and again"
            );
            parameters.push(("cursor", cursor.to_owned()));
        }
    }

    /// The old API has no filter for several ids, and the servers that offer it have no rate limit.
    fn find_v1(&self, query: Query, id: &str, visit: &mut dyn FnMut(Found)) -> Result<()> {
        match query {
            Query::Traces => self.each_v1("observations", ("traceId", id), &mut |row| {
                visit(Found::new(row));
                Ok(())
            }),
            Query::Sessions => self.each_v1("traces", ("sessionId", id), &mut |row| {
                let trace = Found::new(row);
                let (is_ours, turn_number) = (trace.is_ours, trace.turn_number);
                let of_trace = |span| Found { session_id: id.to_owned(), is_root: false, is_ours, turn_number, ..span };
                self.find_v1(Query::Traces, &trace.id, &mut |span| visit(of_trace(span)))?;
                if !is_ours {
                    visit(Found { trace_id: trace.id, id: String::new(), ..trace });
                }
                Ok(())
            }),
            // These servers merge an observation that comes again under its id.
            Query::Spans => Ok(()),
        }
    }

    fn each_v1(&self, path: &str, (name, id): (&str, &str), visit: &mut dyn FnMut(&Value) -> Result<()>) -> Result<()> {
        for number in 1_u64.. {
            let page =
                self.page(path, &[(name, id.to_owned()), ("limit", "100".to_owned()), ("page", number.to_string())])?;
            rows(&page).try_for_each(&mut *visit)?;
            // The totals count a span again each time that it was sent.
            if rows(&page).next().is_none() || page["meta"]["totalPages"].as_u64().is_some_and(|last| number >= last) {
                break;
            }
        }
        Ok(())
    }

    /// An answer with no list must not pass for an empty one.
    fn page(&self, path: &str, parameters: &[(&str, String)]) -> Result<Value> {
        self.http
            .get(path, parameters)?
            .filter(|page| page["data"].is_array())
            .with_context(|| format!("the server gives no list at /api/public/{path}"))
    }

    /// A time from which reads are known to show all that the server has, as early as `needed` if possible.
    pub fn visible_since(&self, needed: Time) -> Result<Time> {
        let days_ago = |days: i64| Time::now().plus(-days * Time::DAY);
        if !self.may_hide(needed) {
            return Ok(needed);
        }
        let by_plan = HORIZONS.map(|(seen, shown)| (days_ago(seen), days_ago(shown)));
        for (seen, shown) in [(needed, needed)].into_iter().chain(by_plan) {
            let (from, to) = (Time(0).to_string(), seen.to_string());
            let parameters = vec![
                ("fields", "core".to_owned()),
                ("limit", "1".to_owned()),
                ("fromStartTime", from),
                ("toStartTime", to),
            ];
            if self.each_v2(parameters, &mut |_| ControlFlow::Break(()))? {
                return Ok(shown);
            }
        }
        Ok(days_ago(SHORTEST_HORIZON_DAYS))
    }

    /// Whether a span of this age might not be shown.
    pub fn may_hide(&self, start: Time) -> bool {
        self.reads_v2 && start < Time::now().plus(-SHORTEST_HORIZON_DAYS * Time::DAY)
    }
}

fn rows(page: &Value) -> impl Iterator<Item = &Value> {
    page["data"].as_array().into_iter().flatten()
}
