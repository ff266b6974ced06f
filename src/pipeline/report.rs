//! What reading some sources came to.

use std::path::Path;

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::Cursor;
use crate::files::Problem;
use crate::scan::SourceKey;
use crate::transcript::Notes;

/// Damaged lines beyond this many are only counted.
const MAX_NAMED: usize = 1000;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct DamagedLine {
    pub path: String,
    pub line: u64,
    pub cause: &'static str,
}

#[derive(Debug, Default, Serialize)]
pub struct Reading {
    pub bytes: u64,
    #[serde(flatten)]
    pub notes: Notes,
    pub orphan_results: u64,
    /// By a filter.
    pub turns_left_out: u64,
    pub damaged_lines: u64,
    pub damage: Vec<DamagedLine>,
}

impl Reading {
    pub(super) fn add_damage(&mut self, path: &Path, line: u64, cause: &'static str) {
        self.damaged_lines += 1;
        if self.damage.len() < MAX_NAMED {
            self.damage.push(DamagedLine { path: path.display().to_string(), line, cause });
        }
    }
}

pub struct SourceRead {
    pub cursor: Cursor,
    /// The digests of the ids of its sessions.
    pub sessions: Box<[u64]>,
    pub(super) was_whole: bool,
}

#[derive(Default)]
pub struct Report {
    /// One for each source that was read to its end.
    pub read: HashMap<SourceKey, SourceRead>,
    /// The digests of the ids of the sessions that start alike, all of which were read whole.
    pub lookalikes: HashSet<u64>,
    pub reading: Reading,
    pub problems: Vec<Problem>,
}

impl Report {
    pub(super) fn add(&mut self, other: Self) {
        self.read.extend(other.read);
        self.problems.extend(other.problems);
        let (ours, theirs) = (&mut self.reading, other.reading);
        ours.bytes += theirs.bytes;
        ours.notes.add(theirs.notes);
        ours.orphan_results += theirs.orphan_results;
        ours.turns_left_out += theirs.turns_left_out;
        ours.damaged_lines += theirs.damaged_lines;
        ours.damage.extend(theirs.damage.into_iter().take(MAX_NAMED - ours.damage.len()));
    }
}
