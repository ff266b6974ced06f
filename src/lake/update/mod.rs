//! One run's changes to the five tables, up to the commit.

mod finish;

use anyhow::Result;
use parking_lot::{Mutex, RwLock};

use super::Lake;
use super::sessions::KnownSessions;
use super::table::{Reach, Table};
use crate::columnar::record;
use crate::forgotten::Forgotten;
use crate::model::{Generation, Label, Place, Rows, Session, SessionClues, Time, Tool, Turn, Usage, UsageKind, digest};
use crate::pipeline::Finisher;
use crate::reconcile::{Roster, Survey, TurnHead};
pub use finish::{Finished, Rules};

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
        let all = self.sessions.select::<Start, Start>(|_| true)?;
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

    /// Hands over the finished rows, one table after another in the order of [`super::TABLES`].
    pub fn read(&self, visit: &(dyn Fn(Rows) -> Result<()> + Sync)) -> Result<()> {
        self.sessions.read(|sessions| visit(Rows { sessions, ..Rows::default() }))?;
        self.turns.read(|turns| visit(Rows { turns, ..Rows::default() }))?;
        self.generations.read(|generations| visit(Rows { generations, ..Rows::default() }))?;
        self.tools.read(|tools| visit(Rows { tools, ..Rows::default() }))?;
        self.usage.read(|usage| visit(Rows { usage, ..Rows::default() }))
    }
}
