//! Finds out whether spans have arrived.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashSet;

use super::ids::SpanId;
use super::ledger::Spans;
use super::server::{Query, Server};
use crate::model::{Time, TurnId};

/// Cloud's smallest plan allows 30 reads a minute.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Arrivals {
    pub found: Vec<Spans>,
    /// The server would show these if it had them.
    pub missing: Vec<Spans>,
    /// Not found, and so old that they may be hidden.
    pub unknowable: Vec<Spans>,
}

pub fn count(spans: &[Spans]) -> u64 {
    spans.iter().map(|spans| spans.ids.len() as u64).sum()
}

/// Looks until all is found, or each trace's last request is `wait` old: 200 means queued, not stored.
pub fn confirm(server: &Server, mut sought: Vec<(Spans, Time)>, wait: Duration) -> Result<Arrivals> {
    let (mut arrivals, mut absent) = (Arrivals::default(), Vec::new());
    let started = Time::now();
    let deadline = |sent_at: Time| sent_at.min(started).after(wait);
    let mut pause = (wait / 64).min(Duration::from_secs(1));
    while !sought.is_empty() {
        let asked_at = Time::now();
        let traces: Vec<_> =
            sought.iter().map(|(spans, _)| (spans.trace.id.to_string(), spans.from, spans.to)).collect();
        let mut seen = HashSet::default();
        server.find(Query::Traces, &traces, &mut |found| {
            seen.extend(TurnId::from_hex(&found.trace_id).zip(SpanId::from_hex(&found.id)))
        })?;
        for (spans, _) in &mut sought {
            let ids: Vec<_> = spans.ids.extract_if(.., |id| seen.contains(&(spans.trace.id, *id))).collect();
            arrivals.found.extend((!ids.is_empty()).then(|| Spans { ids, ..spans.clone() }));
        }
        sought.retain(|(spans, _)| !spans.ids.is_empty());
        absent.extend(sought.extract_if(.., |(_, sent_at)| deadline(*sent_at) <= asked_at).map(|(spans, _)| spans));
        if let Some(last) = sought.iter().map(|(_, sent_at)| deadline(*sent_at)).max() {
            thread::sleep(pause.min(Duration::from_micros((last.0 - Time::now().0).max(0) as u64)));
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }
    if let Some(oldest) = absent.iter().map(|spans| spans.from).min() {
        let visible_since = server.visible_since(oldest)?;
        (arrivals.missing, arrivals.unknowable) = absent.into_iter().partition(|spans| spans.from >= visible_since);
    }
    Ok(arrivals)
}
