//! The end of an update: waiting sightings are settled, and what follows from all rows is worked out.

use std::slice;
use std::time::Duration;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::{LooseCall, Update, both};
use crate::columnar::record;
use crate::forgotten::{Forgotten, Traceable};
use crate::lake::sessions::KnownSessions;
use crate::lake::{Changes, Contents};
use crate::model::{Derived, Label, Session, Time, Tokens, Totals, Turn, TurnId, Usage, UsageKind, digest};
use crate::price::Prices;
use crate::reconcile::{self, Call, Roster, TurnHead};

pub struct Finished {
    pub contents: Contents,
    /// In the order of [`crate::lake::TABLES`].
    pub changes: [Changes; 5],
    pub forgotten: Forgotten,
}

/// What settling rows depends on, besides the rows.
pub struct Rules<'a> {
    /// The digests of the ids of sessions that start alike.
    pub lookalikes: &'a HashSet<u64>,
    pub prices: &'a Prices,
    pub subagent_window: Duration,
}

record! {
    struct Charge {
        turn_id: TurnId,
        kind: UsageKind,
        model: Option<Label>,
        tokens: Tokens,
        output_is_partial: bool,
        cost_usd: Option<f64>,
    }
}

record! {
    struct StoredDerived {
        turn_id: TurnId,
        derived: Derived,
    }
}

record! {
    struct Span {
        session_id: Label,
        started_at: Option<Time>,
        ended_at: Option<Time>,
    }
}

impl Update<'_> {
    /// Stages the changed files. Each step needs the one before: who owns a row decides what its
    /// turn adds up to, which decides whether the turn stays, which decides its session's times.
    pub fn finish(&self, Rules { lookalikes, prices, subagent_window }: Rules) -> Result<Finished> {
        let mut roster = std::mem::take(&mut *self.roster.lock());
        let mut known = std::mem::take(&mut *self.known.lock());
        (known.lookalike_order, known.forgotten) = (roster.seniority(lookalikes), self.forgotten.read().clone());
        if let Some(survey) = &self.survey {
            known.recuts = std::mem::take(&mut *survey.lock()).finish();
            roster = self.renew_turns(&known)?;
        }
        roster.find_copies(&known);
        let settle_generations = || self.generations.settle(&known, &|row| self.keeps(row, &known));
        if !known.forgotten.is_empty() {
            // Which generations go decides which turns, tool calls and usage rows do.
            settle_generations()?;
            roster.forget(&mut self.forgotten.write()).iter().for_each(|id| self.turns.touch(&id.to_string()));
        }
        let settle_text = || both(|| self.tools.settle(&known, &|row| self.keeps(row, &known)), settle_generations);
        let (_, stand_ins) = both(settle_text, || self.settle_usage(&roster, &known, prices))?;
        stand_ins.iter().for_each(|turn| roster.add(turn.into()));
        self.turns.defer(stand_ins)?;

        let (mut contents, calls) = self.count(&mut roster)?;
        roster.link(calls, subagent_window);
        self.turns.scan(|rows: Vec<StoredDerived>| {
            let stale = rows.iter().filter(|row| {
                row.derived.continues_turn_id.is_some() || roster.derived(row.turn_id).as_ref() != Some(&row.derived)
            });
            stale.for_each(|row| self.turns.touch(&row.turn_id.to_string()));
        })?;
        let forgotten = self.forgotten.read().clone();
        let complete = |turn: &mut Turn| {
            forgotten.blank(turn);
            roster.complete(turn)
        };
        self.turns.settle(&known, &complete)?;
        drop(roster);
        self.settle_sessions(&known, &forgotten)?;

        let outcomes = [
            self.sessions.outcome(),
            self.turns.outcome(),
            self.generations.outcome(),
            self.tools.outcome(),
            self.usage.outcome(),
        ];
        contents.rows = outcomes.map(|(rows, _)| rows);
        Ok(Finished { contents, changes: outcomes.map(|(_, changes)| changes), forgotten })
    }

    fn keeps(&self, row: &impl Traceable, known: &KnownSessions) -> bool {
        known.forgotten.is_empty() || !self.forgotten.write().claims(row)
    }

    /// Returns the roster of the turns as they then are: what was stored may no longer hold.
    fn renew_turns(&self, known: &KnownSessions) -> Result<Roster> {
        let dissolve = |turn: &mut Turn| {
            turn.clues.opener_uuid.take_if(|_| known.recuts.dissolved.contains(&turn.place.turn_id));
            true
        };
        self.turns.settle(known, &dissolve)?;
        let roster = Mutex::new(Roster::default());
        self.turns.scan(|heads: Vec<TurnHead>| heads.into_iter().for_each(|head| roster.lock().add(head)))?;
        Ok(roster.into_inner())
    }

    /// Returns the turns that had to be made up for loose calls.
    fn settle_usage(&self, roster: &Roster, known: &KnownSessions, prices: &Prices) -> Result<Vec<Turn>> {
        for LooseCall { usage_id, place, started_at, .. } in &self.loose_calls {
            if roster.turn_at(place, *started_at).unwrap_or_else(|| reconcile::stand_in_id(usage_id, place))
                != place.turn_id
            {
                self.usage.touch(usage_id);
            }
        }
        let stand_ins = Mutex::new(Vec::new());
        let revise = |row: &mut Usage| {
            if !self.keeps(row, known) {
                return false;
            }
            prices.apply(slice::from_mut(row));
            if row.generation_id.is_none() {
                let turn_id = roster.turn_at(&row.place, row.started_at);
                row.place.turn_id = turn_id.unwrap_or_else(|| reconcile::stand_in_id(&row.usage_id, &row.place));
                stand_ins.lock().extend(turn_id.is_none().then(|| reconcile::stand_in(row)));
            }
            true
        };
        self.usage.settle(known, &revise)?;
        Ok(stand_ins.into_inner())
    }

    /// Adds every usage row and tool call to its turn. Returns the calls that may have started agents.
    fn count(&self, roster: &mut Roster) -> Result<(Contents, Vec<Call>)> {
        let is_wanted = roster.call_filter();
        let shared = Mutex::new((roster, Contents::default(), Vec::new()));
        let count_usage = |rows: Vec<Charge>| {
            let (roster, contents, _) = &mut *shared.lock();
            for row in rows {
                let totals = Totals::of_call(row.tokens, row.cost_usd, row.output_is_partial);
                roster.count_usage(row.turn_id, row.kind, totals);
                contents.totals += totals;
                if row.cost_usd.is_none() {
                    *contents
                        .unpriced_models
                        .entry(row.model.as_deref().unwrap_or("(no model name)").to_owned())
                        .or_default() += 1;
                }
            }
        };
        let count_tools = |rows: Vec<Call>| {
            let (roster, _, calls) = &mut *shared.lock();
            rows.iter().for_each(|row| roster.count_tool(row.place.turn_id));
            calls.extend(rows.into_iter().filter(&is_wanted));
        };
        both(|| self.usage.scan(count_usage), || self.tools.scan(count_tools))?;
        let (_, contents, calls) = shared.into_inner();
        Ok((contents, calls))
    }

    /// A session lasts as long as its own turns: the lines that a fork copied are older than it is.
    fn settle_sessions(&self, known: &KnownSessions, forgotten: &Forgotten) -> Result<()> {
        let spans = Mutex::new(HashMap::<u64, (Option<Time>, Option<Time>)>::default());
        self.turns.scan(|rows: Vec<Span>| {
            let mut spans = spans.lock();
            for row in rows {
                let (start, end) = spans.entry(digest(&row.session_id)).or_default();
                (*start, *end) = (Time::earliest(*start, row.started_at), row.ended_at.max(*end));
            }
        })?;
        let spans = spans.into_inner();
        let span_of = |session_id: &str| spans.get(&digest(session_id)).copied().unwrap_or_default();
        self.sessions.scan(|rows: Vec<Span>| {
            let stale = rows.iter().filter(|row| {
                span_of(&row.session_id) != (row.started_at, row.ended_at) || forgotten.has_title(&row.session_id)
            });
            stale.for_each(|row| self.sessions.touch(&row.session_id));
        })?;
        let revise = |session: &mut Session| {
            let lines = (session.clues.first_line_at, session.clues.last_line_at.max(session.clues.first_line_at));
            (session.started_at, session.ended_at) =
                Some(span_of(&session.session_id)).filter(|(start, _)| start.is_some()).unwrap_or(lines);
            if forgotten.has_title(&session.session_id) {
                session.forget_title();
            }
            !forgotten.owns(session)
        };
        self.sessions.settle(known, &revise)
    }
}
