//! How far a source has been read, and where the next read starts.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};

use crate::model::digest_of;
use crate::scan::{Source, Stamp};
use crate::session::{Checkpoint, Outcome, Selection};

/// How much a fingerprint takes from each end of what it covers.
const FINGERPRINT_BYTES: u64 = 2048;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    stamp: Stamp,
    sidecar: Option<Stamp>,
    /// The end of the last whole line. Damage before it has been reported.
    read_until: u64,
    /// With the fingerprint of all that precedes it.
    checkpoint: Option<(Checkpoint, u64)>,
    /// Set if a selection left something out; the cursor then holds for that selection alone.
    only_for: Option<u64>,
}

/// A source with something new in it.
pub struct Plan<'a> {
    pub source: &'a Source,
    pub(super) checkpoint: Option<&'a Checkpoint>,
    pub(super) was_rewritten: bool,
    pub(super) reported_until: u64,
    was_filtered: bool,
}

impl<'a> Plan<'a> {
    /// `None` if the source is as `cursor` last saw it.
    pub fn new(source: &'a Source, cursor: Option<&'a Cursor>, selection: &Selection) -> Option<Self> {
        let mut plan = Self { source, checkpoint: None, was_rewritten: false, reported_until: 0, was_filtered: false };
        let Some(cursor) = cursor.filter(|cursor| cursor.only_for.is_none_or(|only| only == selection.digest())) else {
            return Some(plan);
        };
        if (cursor.stamp, cursor.sidecar) == (source.stamp, source.sidecar) {
            return None;
        }
        let has_grown = source.stamp.len > cursor.stamp.len;
        plan.was_rewritten = !has_grown && cursor.stamp != source.stamp;
        if let Some((checkpoint, known)) = cursor.checkpoint.as_ref().filter(|_| has_grown) {
            let found = File::open(&source.path).and_then(|mut file| fingerprint(&mut file, checkpoint.offset));
            plan.was_rewritten = found.ok() != Some(*known);
            // Every turn of a subagent takes something from its sidecar.
            if !plan.was_rewritten && cursor.sidecar == source.sidecar {
                (plan.checkpoint, plan.was_filtered) = (Some(checkpoint), cursor.only_for.is_some());
            }
        }
        if !plan.was_rewritten {
            plan.reported_until = cursor.read_until;
        }
        Some(plan)
    }

    pub(super) fn start(&self) -> u64 {
        self.checkpoint.map_or(0, |checkpoint| checkpoint.offset)
    }

    pub fn bytes(&self) -> u64 {
        self.source.stamp.len - self.start()
    }

    pub(super) fn rewound(&self) -> Self {
        Self { checkpoint: None, was_filtered: false, ..*self }
    }

    /// The cursor after this plan was carried out on `file`.
    pub(super) fn cursor(&self, file: &mut File, outcome: Outcome, read_until: u64, selection: &Selection) -> Cursor {
        let with_fingerprint =
            |checkpoint: Checkpoint| fingerprint(file, checkpoint.offset).ok().map(|found| (checkpoint, found));
        Cursor {
            stamp: self.source.stamp,
            sidecar: self.source.sidecar,
            read_until,
            checkpoint: outcome.checkpoint.and_then(with_fingerprint),
            only_for: (self.was_filtered || outcome.was_filtered).then(|| selection.digest()),
        }
    }
}

/// Clients rewrite a file by dropping lines, which moves whatever comes just before `end`.
fn fingerprint(file: &mut File, end: u64) -> io::Result<u64> {
    let length = end.min(FINGERPRINT_BYTES);
    let mut ends = [[0; FINGERPRINT_BYTES as usize]; 2];
    for (bytes, start) in ends.iter_mut().zip([0, end - length]) {
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes[..length as usize])?;
    }
    Ok(digest_of(&[ends.as_flattened()]))
}
