//! The lines of one file, in order, to sightings of sessions, turns, generations, tools and usage.
//!
//! A *thread* is one conversation: a session's main one, or a subagent's. An *opener* is a line
//! that starts a turn. Rows leave as soon as they are finished, so no turn is too long to read.
//! What takes several files to know is left to [`crate::reconcile`].

mod calls;
mod facts;
mod file;
mod inline;
mod memory;
mod queue;
mod responses;
mod selection;
mod thread;
mod turn;
mod utility;

use std::mem;

use serde::{Deserialize, Serialize};

use crate::model::{Label, Rows, Time, digest};
use crate::scan::{Identity, Role};
use crate::transcript::{Body, Line, Sidecar};
use facts::SessionFacts;
use file::{Clock, File};
use inline::InlineThreads;
use memory::Memory;
pub use selection::{LeftOut, Selection};
use thread::Thread;
use utility::UtilityCalls;

/// The start of a file's open turn, and all that is needed to go on from there. It holds no text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub offset: u64,
    pub lines_before: u64,
    turns_before: i64,
    /// The digest of the uuid of the line at `offset`.
    opener: u64,
    session_id: Label,
    clock: Clock,
    /// Short digests of whatever a later line could repeat or refer to.
    earlier: Vec<[u8; 4]>,
}

/// What is known about a file before its first line.
pub struct Preamble<'a> {
    pub identity: Identity,
    pub sidecar: Sidecar,
    pub selection: &'a Selection,
    /// Higher for a later version of the file.
    pub revision: u32,
}

/// How a main transcript starts. Equal for a session and a fork that bears no sign of being one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Likeness {
    /// The digest of the uuid of its first conversation line.
    pub root: u64,
    /// `None` if any line says that it is a copy.
    pub unmarked_birth: Option<Time>,
}

pub struct Outcome {
    /// The digests of the ids of the sessions that the file speaks of.
    pub sessions: Vec<u64>,
    pub checkpoint: Option<Checkpoint>,
    pub left_out: Option<LeftOut>,
    pub turns_left_out: u64,
    pub likeness: Option<Likeness>,
    /// Tool results whose call is not in the file.
    pub orphan_results: u64,
}

/// The lines after a checkpoint refer to something before it: read the file from its start.
#[derive(Debug)]
pub struct NeedsStart;

pub struct Assembler<'a> {
    file: File<'a>,
    thread: Thread,
    inline: InlineThreads,
    facts: SessionFacts,
    utility: UtilityCalls,
    /// The opener that a resumed read has to start with.
    expected_opener: Option<u64>,
    /// With how much of the file's memory precedes it.
    checkpoint: Option<(Checkpoint, usize)>,
}

impl<'a> Assembler<'a> {
    pub fn new(preamble: Preamble<'a>, checkpoint: Option<&Checkpoint>) -> Self {
        let agent_id = match &preamble.identity.role {
            Role::Agent(agent_id) => Some(agent_id.clone()),
            _ => None,
        };
        let mut file = File::new(preamble);
        if let Some(checkpoint) = checkpoint {
            file.memory = Memory::after(&checkpoint.earlier);
            file.clock = checkpoint.clock;
            file.last_session_id = Some(checkpoint.session_id.clone());
        }
        Self {
            file,
            thread: Thread::new(agent_id, checkpoint.map_or(0, |checkpoint| checkpoint.turns_before)),
            inline: InlineThreads::default(),
            facts: SessionFacts::default(),
            utility: UtilityCalls::default(),
            expected_opener: checkpoint.map(|checkpoint| checkpoint.opener),
            checkpoint: None,
        }
    }

    /// Takes the next lines, which `lines_before` physical lines precede, and returns the rows that they finish.
    pub fn feed(&mut self, lines: Vec<Line>, lines_before: u64) -> Result<Rows, NeedsStart> {
        for line in lines {
            if self.expected_opener.take().is_some_and(|opener| line.uuid.as_deref().map(digest) != Some(opener)) {
                return Err(NeedsStart);
            }
            self.line(line, lines_before);
        }
        self.take_rows()
    }

    /// Returns the rows that are still open, as they stand.
    pub fn finish(mut self) -> Result<(Rows, Outcome), NeedsStart> {
        self.inline.close_all(&mut self.file);
        self.thread.close(&mut self.file);
        mem::take(&mut self.facts).finish(&mut self.file);
        let sessions = self.file.rows.sessions.iter().map(|session| digest(&session.session_id)).collect();
        if self.expected_opener.is_some() {
            return Err(NeedsStart);
        }
        let rows = self.take_rows()?;
        let File { memory, left_out, turns_left_out, orphan_results, clock, identity, .. } = self.file;
        let unmarked_birth = clock.born_at.filter(|_| clock.copied_until.is_none());
        let is_main = matches!(identity.role, Role::Main | Role::Companion);
        let likeness = clock.root.filter(|_| is_main).map(|root| Likeness { root, unmarked_birth });
        let checkpoint =
            self.checkpoint.map(|(checkpoint, count)| Checkpoint { earlier: memory.first(count), ..checkpoint });
        Ok((rows, Outcome { sessions, checkpoint, left_out, turns_left_out, likeness, orphan_results }))
    }

    fn take_rows(&mut self) -> Result<Rows, NeedsStart> {
        if self.file.memory.needs_start() { Err(NeedsStart) } else { Ok(mem::take(&mut self.file.rows)) }
    }

    fn line(&mut self, mut line: Line, lines_before: u64) {
        let file = &mut self.file;
        file.observe(&line);
        let is_inline = line.context.is_sidechain && matches!(file.identity.role, Role::Main | Role::Companion);
        self.facts.observe(&mut line, is_inline, file);
        if file.identity.role == Role::ModelCalls {
            return self.utility.line(line, file);
        }
        if is_inline {
            return self.inline.line(line, file);
        }
        if let Body::Results(results, _) = &mut line.body {
            self.inline.link(results, &self.thread, file);
        }
        if self.thread.is_opened_by(&line, file) {
            self.inline.close_all(file);
            let is_clean = self.thread.close_turn(file);
            // The start of the file is checkpoint enough for its first turn.
            if is_clean
                && line.leads
                && line.at.is_some()
                && self.thread.turns() > 0
                && let Some(uuid) = &line.uuid
            {
                let checkpoint = Checkpoint {
                    offset: line.offset,
                    lines_before: lines_before + line.index,
                    turns_before: self.thread.turns(),
                    opener: digest(uuid),
                    session_id: file.session_of(&line),
                    clock: file.clock,
                    earlier: Vec::new(),
                };
                self.checkpoint = Some((checkpoint, file.memory.len()));
            }
        } else {
            self.thread.note_not_opened(&line, file);
        }
        self.thread.line(line, file);
    }
}
