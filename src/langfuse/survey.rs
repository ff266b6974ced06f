//! Asks the server about the turns that the ledger does not know, before any of them is sent.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use super::ids::SpanId;
use super::ledger::{Ledger, Spans, State, Trace};
use super::server::{Found, Query, Server};
use super::trace::{Placement, StagedTurn, main_trace_name, place};
use crate::model::{Label, Origin, Time, TurnId};

/// An old hook stamps a turn with the time that it was sent.
const MARGIN: i64 = 3600 * Time::SECOND;
/// For a session that is new to the ledger: a resume may have given its copies other dates.
const WIDE_MARGIN: i64 = 30 * Time::DAY;

#[derive(Default)]
pub struct Survey {
    pub foreign_turns: u64,
    /// Turns so old that the server may have them and not show it.
    pub unchecked_turns: u64,
}

/// Passes over the traces that were `surveyed` before, and adds the others to them.
pub fn survey(
    server: &Server,
    turns: &[StagedTurn],
    ledger: &mut Ledger,
    surveyed: &mut HashSet<TurnId>,
) -> Result<Survey> {
    let mut placed: Vec<_> = turns.iter().zip(place(turns, ledger)).collect();
    placed.retain(|(_, placement)| !surveyed.contains(&placement.trace.id));
    complete_known_traces(server, &placed, ledger)?;
    let survey = look_up_unknown_traces(server, turns, &placed, ledger)?;
    surveyed.extend(placed.iter().map(|(_, placement)| placement.trace.id));
    Ok(survey)
}

type Placed<'a> = (&'a StagedTurn, Placement);

fn look_up_unknown_traces(
    server: &Server,
    turns: &[StagedTurn],
    placed: &[Placed],
    ledger: &mut Ledger,
) -> Result<Survey> {
    let unknown = unknown_roots(placed.iter().cloned(), ledger);
    let Some((first, _)) = unknown.first() else { return Ok(Survey::default()) };
    let (oldest, now) = (first.started_at, Time::now());
    let known_sessions: HashSet<&Label> =
        turns.iter().filter(|turn| ledger.trace(turn.id).is_some()).map(|turn| &turn.session_id).collect();
    let mut sessions: HashMap<String, (Time, Time)> = HashMap::default();
    let mut first_generations = Vec::new();
    for (turn, _) in &unknown {
        let margin = if known_sessions.contains(&turn.session_id) { MARGIN } else { WIDE_MARGIN };
        // A subagent can add to a trace at any later time.
        let (from, to) = (turn.started_at.plus(-margin), turn.thread_end.max(now).plus(MARGIN));
        if margin == WIDE_MARGIN && !sessions.contains_key(&*turn.session_id) {
            first_generations.extend(turn.first_generation.map(|id| (id.to_string(), from, to)));
        }
        sessions.entry(turn.session_id.to_string()).or_insert((from, to));
    }
    // A fork's first turns may have gone out under a session that is no longer here.
    server.find(Query::Spans, &first_generations, &mut |found| {
        sessions.entry(found.session_id).or_insert((found.start.unwrap_or(oldest).plus(-WIDE_MARGIN), now));
    })?;
    let mut sessions: Vec<_> =
        sessions.into_iter().filter(|(id, _)| !id.is_empty()).map(|(id, (from, to))| (id, from, to)).collect();
    sessions.sort_by(|a, b| (a.1, &a.0).cmp(&(b.1, &b.0)));

    let mut findings = Findings::default();
    let own_spans: HashSet<SpanId> = turns.iter().map(|turn| SpanId::of_turn(turn.id)).collect();
    let traces: HashMap<TurnId, &Trace> = unknown.iter().map(|(_, trace)| (trace.id, trace)).collect();
    server.find(Query::Sessions, &sessions, &mut |found| findings.add(found, &own_spans, &traces))?;

    let mut ours = std::mem::take(&mut findings.ours);
    let foreign = findings.foreign_turns(turns);
    let foreign = unknown.iter().filter(|(turn, _)| foreign.contains(&turn.id) && !ours.contains_key(&turn.id));
    let foreign: Vec<_> = foreign
        .map(|(turn, trace)| {
            let ids = turn.generations.iter().map(|(id, _)| *id).chain([SpanId::of_turn(turn.id)]).collect();
            Spans { trace: trace.clone(), from: turn.started_at, to: turn.ended_at, ids, marks: Vec::new() }
        })
        .collect();
    let foreign_turns = foreign.len() as u64;
    ledger.set(State::Foreign, foreign)?;
    // Of any other trace, the start may lie before the time that was asked for.
    ours.retain(|id, spans| traces.contains_key(id) || spans.ids.contains(&SpanId::of_turn(*id)));
    // In one record: a ledger that knew half of a trace would send the other half.
    ledger.set(State::Sent, ours.into_values().collect())?;

    let visible_since = server.visible_since(oldest)?;
    let is_unchecked = |turn: &StagedTurn| turn.started_at < visible_since && !turn.generations.is_empty();
    let unchecked_turns = unknown_roots(turns.iter().zip(place(turns, ledger)), ledger)
        .into_iter()
        .filter(|(turn, _)| is_unchecked(turn))
        .count() as u64;
    Ok(Survey { foreign_turns, unchecked_turns })
}

/// The ledger may be behind: restored from a backup, or one of two that send the same history.
fn complete_known_traces(server: &Server, placed: &[Placed], ledger: &mut Ledger) -> Result<()> {
    let mut traces = BTreeMap::new();
    for (turn, Placement { trace, span, is_foreign, .. }) in placed.iter().cloned() {
        let mut ids = turn.generations.iter().map(|(id, _)| *id).chain([span]);
        if !is_foreign && ledger.trace(trace.id).is_some() && ids.any(|id| ledger.trace_of(id).is_none()) {
            let spans = traces.entry(trace.id).or_insert(Spans {
                trace,
                from: turn.started_at,
                to: turn.ended_at,
                ids: Vec::new(),
                marks: Vec::new(),
            });
            spans.to = spans.to.max(turn.ended_at);
        }
    }
    let wanted: Vec<_> = traces.values().map(|spans| (spans.trace.id.to_string(), spans.from, spans.to)).collect();
    server.find(Query::Traces, &wanted, &mut |found| {
        let id = SpanId::from_hex(&found.id).filter(|id| ledger.state(*id) == State::Unsent);
        if let Some((id, spans)) = id.zip(TurnId::from_hex(&found.trace_id).and_then(|trace| traces.get_mut(&trace))) {
            add_found(spans, id, &found);
        }
    })?;
    ledger.set(State::Sent, traces.into_values().filter(|spans| !spans.ids.is_empty()).collect()).map(drop)
}

fn add_found(spans: &mut Spans, id: SpanId, found: &Found) {
    let start = found.start.unwrap_or(spans.from);
    (spans.from, spans.to) = (spans.from.min(start), spans.to.max(start));
    spans.ids.push(id);
    spans.marks.extend(
        SpanId::from_hex(&found.parent_id).map(SpanId::as_parent).filter(|mark| spans.marks.last() != Some(mark)),
    );
}

/// The turns that would start a trace of which the ledger knows nothing, in order of start.
fn unknown_roots<'a>(placed: impl Iterator<Item = Placed<'a>>, ledger: &Ledger) -> Vec<(&'a StagedTurn, Trace)> {
    placed
        .filter(|(_, place)| place.parent.is_none() && ledger.trace(place.trace.id).is_none())
        .map(|(turn, place)| (turn, place.trace))
        .collect()
}

#[derive(Default)]
struct Findings {
    ours: BTreeMap<TurnId, Spans>,
    foreign_traces: HashSet<TurnId>,
    foreign_roots: Vec<Found>,
    /// When each observation of another sender starts, by session.
    foreign_starts: HashMap<String, Vec<Time>>,
}

impl Findings {
    fn add(&mut self, found: Found, own_spans: &HashSet<SpanId>, traces: &HashMap<TurnId, &Trace>) {
        let (trace_id, id, parent) =
            (TurnId::from_hex(&found.trace_id), SpanId::from_hex(&found.id), SpanId::from_hex(&found.parent_id));
        let is_ours = found.is_ours || id.into_iter().chain(parent).any(|span| own_spans.contains(&span));
        let Some((trace_id, id)) = trace_id.zip(id).filter(|_| is_ours) else {
            self.foreign_traces.extend(trace_id);
            self.foreign_starts.entry(found.session_id.clone()).or_default().extend(found.start);
            return self.foreign_roots.extend((found.is_root && found.is_claude_code).then_some(found));
        };
        let start = found.start.unwrap_or_default();
        let spans = self.ours.entry(trace_id).or_insert_with(|| {
            let turn_number = found.turn_number.unwrap_or(1);
            let told = || Trace {
                id: trace_id,
                session_id: found.session_id.as_str().into(),
                name: main_trace_name(turn_number).into(),
                turn_number,
            };
            Spans {
                trace: traces.get(&trace_id).map_or_else(told, |trace| (*trace).clone()),
                from: start,
                to: start,
                ids: Vec::new(),
                marks: Vec::new(),
            }
        });
        add_found(spans, id, &found);
    }

    /// Matches by trace id, then by start time, then by session and turn number.
    fn foreign_turns(mut self, turns: &[StagedTurn]) -> HashSet<TurnId> {
        let mut by_session: HashMap<&str, Vec<&StagedTurn>> = HashMap::default();
        turns
            .iter()
            .filter(|turn| turn.agent_id.is_none())
            .for_each(|turn| by_session.entry(&turn.session_id).or_default().push(turn));
        let ids: HashSet<TurnId> = by_session.values().flatten().map(|turn| turn.id).collect();
        let by_number: HashMap<_, _> =
            by_session.values().flatten().map(|turn| ((&*turn.session_id, turn.number), *turn)).collect();
        // The hook also opens a turn on lines that open none here, such as a compaction's summary.
        let running_at = |session: &str, at: Time| {
            let turns = by_session.get(session)?;
            let started = turns.partition_point(|turn| turn.started_at.0 / 1000 <= at.0 / 1000);
            turns[..started].last().copied().filter(|turn| at <= turn.ended_at)
        };
        for root in &self.foreign_roots {
            let by_id = TurnId::from_hex(&root.trace_id).filter(|id| ids.contains(id));
            // Numbers drift when a hook loses its state, but no turn is sent before it starts.
            let by_number = || {
                by_number
                    .get(&(&*root.session_id, root.turn_number?))
                    .copied()
                    .filter(|turn| root.start >= Some(turn.started_at))
            };
            let by_start = || running_at(&root.session_id, root.start?);
            self.foreign_traces.extend(by_id.or_else(|| by_start().or_else(by_number).map(|turn| turn.id)));
        }
        // For the hook, the answer to a notification is part of an earlier turn.
        for (session, starts) in &self.foreign_starts {
            let answers = starts
                .iter()
                .filter_map(|at| running_at(session, *at))
                .filter(|turn| turn.origin == Origin::Notification);
            self.foreign_traces.extend(answers.map(|turn| turn.id));
        }
        self.foreign_traces
    }
}
