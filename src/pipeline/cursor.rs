//! How far a source has been read, and where the next read starts.

use std::io::{self, Read, Seek, SeekFrom};

use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use super::SourceRead;
use crate::files::Stamp;
use crate::model::digest_of;
use crate::scan::{Content, Scan, Source, SourceKey};
use crate::session::{Checkpoint, LeftOut, Likeness, Outcome, Selection};

/// How much a fingerprint takes from each end of what it covers.
const FINGERPRINT_BYTES: u64 = 2048;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    root: SourceKey,
    stamp: Stamp,
    sidecar: Option<Stamp>,
    /// The end of the last whole line. Damage before it has been reported.
    read_until: u64,
    /// With the fingerprint of all that precedes it.
    checkpoint: Option<Box<(Checkpoint, u64)>>,
    /// The cursor does not hold for a run that may want any of this.
    left_out: Option<Box<LeftOut>>,
    pub(super) likeness: Option<Likeness>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Cursors(HashMap<SourceKey, Cursor>);

impl Cursors {
    pub fn get(&self, source: &Source) -> Option<&Cursor> {
        self.0.get(&source.key)
    }

    /// Takes in a run, and drops the cursors of files that are no longer below the roots it scanned.
    pub fn advance(&mut self, read: impl IntoIterator<Item = (SourceKey, SourceRead)>, scan: &Scan) {
        self.0.extend(read.into_iter().map(|(key, read)| (key, read.cursor)));
        let found: HashSet<SourceKey> = scan.sources.iter().map(|source| source.key).collect();
        self.0.retain(|key, cursor| found.contains(key) || !scan.roots.contains(&cursor.root));
    }
}

/// A source with something new in it.
pub struct Plan<'a> {
    pub source: &'a Source,
    pub(super) checkpoint: Option<&'a Checkpoint>,
    pub(super) was_rewritten: bool,
    pub(super) reported_until: u64,
    /// Before the checkpoint.
    left_out: Option<&'a LeftOut>,
}

impl<'a> Plan<'a> {
    /// `None` if the source is as `cursor` last saw it.
    pub fn new(source: &'a Source, cursor: Option<&'a Cursor>, selection: &Selection) -> Option<Self> {
        let mut plan = Self { source, checkpoint: None, was_rewritten: false, reported_until: 0, left_out: None };
        let Some(cursor) =
            cursor.filter(|cursor| !cursor.left_out.as_ref().is_some_and(|left| left.may_matter_to(selection)))
        else {
            return Some(plan);
        };
        if (cursor.stamp, cursor.sidecar) == (source.stamp, source.sidecar) {
            return None;
        }
        let has_grown = source.stamp.len > cursor.stamp.len;
        plan.was_rewritten = !has_grown && cursor.stamp != source.stamp;
        if let Some((checkpoint, known)) = cursor.checkpoint.as_deref().filter(|_| has_grown) {
            let found = source.open().and_then(|mut file| fingerprint(&mut file, checkpoint.offset));
            plan.was_rewritten = found.ok() != Some(*known);
            // Every turn of a subagent takes something from its sidecar.
            if !plan.was_rewritten && cursor.sidecar == source.sidecar {
                (plan.checkpoint, plan.left_out) = (Some(checkpoint), cursor.left_out.as_deref());
            }
        }
        if !plan.was_rewritten {
            plan.reported_until = cursor.read_until;
        }
        Some(plan)
    }

    /// Reads all of a source again, and reports no damage twice.
    pub(super) fn whole(source: &'a Source, cursor: &Cursor) -> Self {
        Self { source, checkpoint: None, was_rewritten: false, reported_until: cursor.read_until, left_out: None }
    }

    pub(super) fn start(&self) -> u64 {
        self.checkpoint.map_or(0, |checkpoint| checkpoint.offset)
    }

    pub fn bytes(&self) -> u64 {
        self.source.stamp.len - self.start()
    }

    pub(super) fn rewound(&self) -> Self {
        Self { checkpoint: None, left_out: None, ..*self }
    }

    /// The cursor after this plan was carried out on `file`.
    pub(super) fn cursor(&self, file: &mut Content, outcome: Outcome, read_until: u64) -> Cursor {
        let with_fingerprint = |checkpoint: Checkpoint| {
            fingerprint(file, checkpoint.offset).ok().map(|found| Box::new((checkpoint, found)))
        };
        Cursor {
            root: self.source.root,
            stamp: self.source.stamp,
            sidecar: self.source.sidecar,
            read_until,
            checkpoint: outcome.checkpoint.and_then(with_fingerprint),
            left_out: LeftOut::join(self.left_out.cloned(), outcome.left_out).map(Box::new),
            likeness: outcome.likeness,
        }
    }
}

/// Clients rewrite a file by dropping lines, which moves whatever comes just before `end`.
fn fingerprint(file: &mut Content, end: u64) -> io::Result<u64> {
    let length = end.min(FINGERPRINT_BYTES);
    let mut ends = [[0; FINGERPRINT_BYTES as usize]; 2];
    for (bytes, start) in ends.iter_mut().zip([0, end - length]) {
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes[..length as usize])?;
    }
    Ok(digest_of(&[ends.as_flattened()]))
}
