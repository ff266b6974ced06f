//! One run's changes to the five tables, up to the commit.

use std::slice;
use std::time::Duration;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use parking_lot::{Mutex, RwLock};

use super::sessions::KnownSessions;
use super::table::{Changes, Reach, Table};
use super::{Contents, Lake};
use crate::columnar::record;
use crate::forgotten::{Forgotten, Traceable};
use crate::model::{
    Derived, Generation, Label, Place, Rows, Session, SessionClues, Time, Tokens, Tool, Totals, Turn, TurnId, Usage,
    UsageKind, digest,
};
use crate::pipeline::Finisher;
use crate::price::Prices;
use crate::reconcile::{self, Call, Roster, Survey, TurnHead};

/// From this many transcript bytes on, a run is worth loading the stored keys for.
const LARGE_RUN_BYTES: u64 = 64 << 20;

pub struct Update<'a> {
    sessions: Table<'a, Session>,
    turns: Table<'a, Turn>,
    generations: Table<'a, Generation>,
    tools: Table<'a, Tool>,
    usage: Table<'a, Usage>,
    roster: Mutex<Roster>,
    known: Mutex<KnownSessions>,
    /// The stored calls that belong to no response.
    loose_calls: Vec<LooseCall>,
    /// Only in a renewal.
    survey: Option<Mutex<Survey>>,
    /// Grows as rows of forgotten sessions are settled.
    forgotten: RwLock<Forgotten>,
}

/// What an update does to the stored rows.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Adds to those that are sighted again.
    Sighted,
    /// Replaces those whose lines are all seen again, and has every one redacted again.
    Renewal(&'a Finisher<'a>),
    /// Removes those of this session. Another store may know more of its ids.
    Forgetting(&'a str, &'a Forgotten),
}

pub struct Finished {
    pub contents: Contents,
    /// In the order of [`super::TABLES`].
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
    struct Kind {
        kind: UsageKind,
    }
}

record! {
    struct LooseCall {
        usage_id: String,
        generation_id: Option<String>,
        place: Place,
        started_at: Option<Time>,
    }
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

record! {
    struct Start {
        session_id: Label,
        started_at: Option<Time>,
        forked_from: Option<Label>,
        _first_line_at: Option<Time>,
    }
}

fn both<A: Send, B: Send>(
    a: impl FnOnce() -> Result<A> + Send,
    b: impl FnOnce() -> Result<B> + Send,
) -> Result<(A, B)> {
    let (a, b) = rayon::join(a, b);
    Ok((a?, b?))
}

impl<'a> Update<'a> {
    pub(super) fn begin(lake: &'a Lake, bytes_to_read: u64, scope: Scope<'a>) -> Result<Self> {
        lake.store.start_staging()?;
        let is_large = bytes_to_read >= LARGE_RUN_BYTES;
        let (sessions, turns) = both(|| Table::open(lake, false), || Table::open(lake, false))?;
        let (tools, (generations, usage)) =
            both(|| Table::open(lake, is_large), || Ok((Table::open(lake, is_large)?, Table::open(lake, is_large)?)))?;

        let (roster, known) = (Mutex::new(Roster::default()), Mutex::new(KnownSessions::default()));
        let survey = matches!(scope, Scope::Renewal(_)).then(Mutex::<Survey>::default);
        let read_turns = || {
            turns.scan(|heads: Vec<TurnHead>| {
                survey.iter().for_each(|survey| heads.iter().for_each(|head| survey.lock().add_stored(head)));
                let mut roster = roster.lock();
                heads.into_iter().for_each(|head| roster.add(head));
            })
        };
        let read_others = || {
            sessions.scan(|rows| known.lock().add_stored(rows))?;
            usage.select::<Kind, LooseCall>(|row| row.kind == UsageKind::Utility)
        };
        let ((), mut loose_calls) = both(read_turns, read_others)?;
        loose_calls.retain(|call| call.generation_id.is_none());
        let forgotten = RwLock::new(lake.forgotten.clone());
        let update = Self { sessions, turns, generations, tools, usage, roster, known, loose_calls, survey, forgotten };
        update.widen(scope)?;
        Ok(update)
    }

    fn widen(&self, scope: Scope<'a>) -> Result<()> {
        match scope {
            Scope::Sighted => {}
            Scope::Renewal(finisher) => {
                self.sessions.widen(Reach::Renewal(Box::new(|row| finisher.session(row))));
                self.turns.widen(Reach::Renewal(Box::new(|row| finisher.turn(row))));
                self.generations.widen(Reach::Renewal(Box::new(|row| finisher.generation(row))));
                self.tools.widen(Reach::Renewal(Box::new(|row| finisher.tool(row))));
                self.usage.widen(Reach::Renewal(Box::new(|row| finisher.usage(row))));
            }
            Scope::Forgetting(session_id, more) => {
                // With its own transcript in hand, this lake can tell for itself what is the session's and what it copied.
                if !self.known.lock().has_own_file(session_id) {
                    self.forgotten.write().join(more);
                }
                self.forgotten.write().add_session(session_id);
                self.sessions.touch(session_id);
                self.generations.widen(Reach::All);
                self.tools.widen(Reach::All);
                self.usage.widen(Reach::All);
                self.forget_titles_of_forks(session_id)?;
            }
        }
        Ok(())
    }

    /// A fork's copies have no rows. It names its original, or starts with the same line and does not own it.
    fn forget_titles_of_forks(&self, original: &str) -> Result<()> {
        let all = self.sessions.select::<Span, Start>(|_| true)?;
        let first_line_at = all.iter().find(|row| *row.session_id == *original).and_then(|row| row._first_line_at);
        let is_fork = |row: &&Start| {
            row.forked_from.as_deref() == Some(original)
                || first_line_at.is_some() && row._first_line_at == first_line_at && row.started_at > first_line_at
        };
        all.iter().filter(is_fork).for_each(|row| self.forgotten.write().add_title(digest(&row.session_id)));
        Ok(())
    }

    /// Holds every stored usage row against the prices.
    pub fn reprice(&self) {
        self.usage.widen(Reach::All);
    }

    /// Where the transcript of a stored session was.
    pub fn source_of(&self, session_id: &str) -> Option<Label> {
        self.known.lock().stored_path(session_id)
    }

    pub fn add(&self, mut rows: Rows) -> Result<()> {
        self.forgotten.read().drop_copies(&mut rows);
        let Rows { sessions, turns, generations, tools, usage, not_opened, with_forgotten_turns } = rows;
        with_forgotten_turns.into_iter().for_each(|session| self.forgotten.write().add_title(session));
        let forgotten = self.forgotten.read();
        for head in turns.iter().map(TurnHead::from) {
            self.survey.iter().for_each(|survey| survey.lock().add_sighted(&head));
            self.roster.lock().add(head);
        }
        if let Some(survey) = &self.survey {
            survey.lock().add_not_opened(not_opened);
        }
        for session in sessions.iter().filter(|session| session.clues.source_kind == SessionClues::OWN_FILE) {
            self.known.lock().sighted.insert(digest(&session.session_id));
        }
        self.sessions.defer(sessions)?;
        self.turns.defer(turns)?;
        // What says that it is a copy leaves the place in the file to its original.
        // What a forgotten session has added since has to show which copies are its own, and then goes.
        self.generations.add(generations, |row| row.claim.rank.is_marked() || forgotten.owns(row))?;
        self.usage
            .add(usage, |row| row.claim.rank.is_marked() || row.generation_id.is_none() || forgotten.owns(row))?;
        // A call and its result may come apart. Joined before they are written, they cannot swell a row group.
        let is_half = |row: &Tool| row.is_error.is_none() || row.input.is_none() && row.output.is_some();
        self.tools.add(tools, |row| row.claim.rank.is_marked() || is_half(row) || forgotten.owns(row))
    }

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

    /// Hands over the finished rows, one table after another in the order of [`super::TABLES`].
    pub fn read(&self, visit: &(dyn Fn(Rows) -> Result<()> + Sync)) -> Result<()> {
        self.sessions.read(|sessions| visit(Rows { sessions, ..Rows::default() }))?;
        self.turns.read(|turns| visit(Rows { turns, ..Rows::default() }))?;
        self.generations.read(|generations| visit(Rows { generations, ..Rows::default() }))?;
        self.tools.read(|tools| visit(Rows { tools, ..Rows::default() }))?;
        self.usage.read(|usage| visit(Rows { usage, ..Rows::default() }))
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
