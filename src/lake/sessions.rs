//! What a run knows about whole sessions, for settling rows that several of them claim.

use std::path::Path;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};

use crate::columnar::record;
use crate::forgotten::Forgotten;
use crate::model::{Label, SessionClues, Sessions, TurnId, digest};
use crate::reconcile::Recuts;
use crate::redact::MARK;

record! {
    pub struct SessionSource {
        session_id: Label,
        source_path: Label,
        _source_kind: i64,
    }
}

/// By the digests of their ids.
#[derive(Default)]
pub struct KnownSessions {
    /// Each stored path, and whether it is missing. The disk is asked only when that matters.
    paths: HashMap<u64, (Label, OnceLock<bool>)>,
    /// Those that were stored from their own transcript.
    with_own_file: HashSet<u64>,
    /// Those of which this run has read a main transcript.
    pub sighted: HashSet<u64>,
    pub lookalike_order: HashMap<u64, [i64; 2]>,
    /// As it stood before this run.
    pub forgotten: Forgotten,
    pub recuts: Recuts,
}

impl KnownSessions {
    pub fn add_stored(&mut self, rows: Vec<SessionSource>) {
        let own = rows.iter().filter(|row| row._source_kind == SessionClues::OWN_FILE);
        self.with_own_file.extend(own.map(|row| digest(&row.session_id)));
        self.paths.extend(rows.into_iter().map(|row| (digest(&row.session_id), (row.source_path, OnceLock::new()))));
    }

    pub fn has_own_file(&self, session_id: &str) -> bool {
        self.with_own_file.contains(&digest(session_id))
    }

    pub fn stored_path(&self, session_id: &str) -> Option<Label> {
        self.paths.get(&digest(session_id)).map(|(path, _)| path.clone())
    }
}

impl Sessions for KnownSessions {
    fn has_lost_its_file(&self, session: u64) -> bool {
        // A path that had to be altered to be stored says nothing.
        let is_missing = |path: &str| !path.contains(MARK) && !path.contains('\u{FFFD}') && !Path::new(path).exists();
        self.paths.get(&session).is_some_and(|(path, answer)| *answer.get_or_init(|| is_missing(path)))
    }

    /// Transcripts expire oldest first, so a session that is gone keeps its rows.
    fn seniority(&self, session: u64) -> [i64; 3] {
        let is_there = self.sighted.contains(&session) || !self.has_lost_its_file(session);
        let [parting, end] = self.lookalike_order.get(&session).copied().unwrap_or_default();
        // In doubt, a forgotten session must not win a row that would then go.
        [if self.forgotten.has_session(session) { 2 } else { is_there.into() }, parting, end]
    }

    fn was_recut(&self, turn: TurnId) -> bool {
        self.recuts.dissolved.contains(&turn) || self.recuts.split.contains(&turn)
    }

    fn has_recut_turns(&self, session: u64) -> bool {
        self.recuts.sessions.contains(&session)
    }
}
