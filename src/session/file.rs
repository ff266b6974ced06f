//! What the threads of one file share.

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::memory::Memory;
use super::{LeftOut, Preamble, Selection};
use crate::columnar::Transient;
use crate::model::{Claim, Label, Rank, Rows, Time, Tool, digest};
use crate::scan::Identity;
use crate::transcript::{Body, Line, Sidecar};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Clock {
    /// The earliest that the file can have been created.
    pub born_at: Option<Time>,
    /// The digest of the uuid of the first conversation line.
    pub root: Option<u64>,
    /// The latest time of the conversation so far. Times are not in order.
    pub latest: Option<Time>,
    /// The latest time on a line that came from another session.
    pub copied_until: Option<Time>,
    /// The copying was done by `/branch`.
    pub is_branch: bool,
}

pub struct File<'a> {
    pub identity: Identity,
    pub sidecar: Sidecar,
    pub selection: &'a Selection,
    revision: u32,
    pub clock: Clock,
    pub memory: Memory,
    pub last_session_id: Option<Label>,
    /// Calls that were sent on without a result, by the digest of their id and without their input.
    pub awaiting: HashMap<u64, Tool>,
    /// The sessions of which the selection took something.
    pub selected_sessions: HashSet<Label>,
    pub left_out: Option<LeftOut>,
    pub turns_left_out: u64,
    pub orphan_results: u64,
    pub rows: Rows,
}

impl<'a> File<'a> {
    pub fn new(Preamble { identity, sidecar, selection, revision }: Preamble<'a>) -> Self {
        Self {
            identity,
            sidecar,
            selection,
            revision,
            clock: Clock::default(),
            memory: Memory::default(),
            last_session_id: None,
            awaiting: HashMap::default(),
            selected_sessions: HashSet::default(),
            left_out: None,
            turns_left_out: 0,
            orphan_results: 0,
            rows: Rows::default(),
        }
    }

    pub fn observe(&mut self, line: &Line) {
        self.clock.born_at = self.clock.born_at.or(line.at);
        if !is_conversation(line) {
            return;
        }
        self.clock.root = self.clock.root.or_else(|| line.uuid.as_deref().map(digest));
        self.clock.latest = self.clock.latest.max(line.at);
        if self.is_copy(line) {
            self.clock.copied_until = self.clock.copied_until.max(line.at);
            self.clock.born_at = self.clock.born_at.max(line.at.map(|at| Time(at.0 + 1)));
            self.clock.is_branch |= line.original_uuid.is_some();
        }
        if line.context.session_id.is_some() && line.context.session_id != self.last_session_id {
            self.last_session_id = line.context.session_id.clone();
        }
    }

    /// Whether the line says that it comes from another session than the file's.
    pub fn is_copy(&self, line: &Line) -> bool {
        let (own, named) = (&self.identity.session_id, &line.context.session_id);
        line.copied_from.is_some() || own.is_some() && named.is_some() && own != named
    }

    pub fn session_of(&self, line: &Line) -> Label {
        let known =
            line.context.session_id.as_ref().or(self.identity.session_id.as_ref()).or(self.last_session_id.as_ref());
        known.cloned().unwrap_or_else(|| "unknown".into())
    }

    pub fn claim(&self, copy_signs: i64, first_line_at: Option<Time>) -> Claim {
        let rank = Rank { copy_signs, first_line_at, file_born_at: self.clock.born_at };
        Claim { rank, lines: 1, revision: Transient(self.revision) }
    }

    /// Asks the selection about a turn or a call, and keeps track of the answer.
    pub fn selects(&mut self, session_id: &Label, started_at: Option<Time>, project: Option<&str>) -> bool {
        let is_taken = self.selection.takes(started_at, project);
        if !is_taken {
            self.leave_out(started_at, project);
            self.turns_left_out += 1;
        }
        if is_taken && !self.selection.takes_every_turn() {
            self.selected_sessions.insert(session_id.clone());
        }
        is_taken
    }

    pub fn leave_out(&mut self, started_at: Option<Time>, project: Option<&str>) {
        let more = LeftOut::new(self.selection, started_at, project);
        self.left_out = LeftOut::join(self.left_out.take(), Some(more));
    }
}

pub fn is_conversation(line: &Line) -> bool {
    matches!(line.body, Body::Speech(_) | Body::Reply(_) | Body::Results(..) | Body::Notice(_) | Body::ModelCall(_))
}
