//! Which transcripts have nothing left to deliver. Losing it costs one full read.
//!
//! A session is read whole, with all its files, if any of them changed or still has something to send.

use std::path::Path;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::resting::Resting;
use crate::files::{self, Stamp};
use crate::model::{Time, digest, digest_of};
use crate::pipeline::{Report, session_of};
use crate::scan::{Scan, Source, SourceKey};
use crate::session::Selection;

const HEADER: &[u8] = b"turnlake delivery manifest 1\n";

#[derive(Serialize, Deserialize)]
struct Done {
    root: SourceKey,
    stamp: Stamp,
    sidecar: Option<Stamp>,
    /// The digest of the filters and settings that it was read with.
    terms: u64,
}

impl Done {
    fn new(source: &Source, terms: u64) -> Self {
        Self { root: source.root, stamp: source.stamp, sidecar: source.sidecar, terms }
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest(HashMap<SourceKey, Done>);

impl Manifest {
    pub fn read(path: &Path) -> Result<Self> {
        Ok(files::read_sealed(HEADER, path)?.unwrap_or_default())
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::replace(path, &files::seal(HEADER, self)?)
    }

    pub fn sources_to_read(&self, sources: &[Source], resting: &Resting, terms: u64) -> Vec<Source> {
        let is_done = |source: &Source| {
            let is_as_it_was =
                |done: &Done| (done.stamp, done.sidecar, done.terms) == (source.stamp, source.sidecar, terms);
            self.0.get(&source.key).is_some_and(is_as_it_was) || resting.has(source)
        };
        let changed: Vec<&Source> = sources.iter().filter(|source| !is_done(source)).collect();
        if changed.len() == sources.len() || changed.is_empty() {
            return changed.into_iter().cloned().collect();
        }
        let sessions: HashSet<u64> =
            changed.par_iter().filter_map(|source| session_of(source).as_deref().map(digest)).collect();
        sources
            .par_iter()
            .filter(|source| {
                !is_done(source)
                    || resting.sessions_of(source).chain(named_session(source)).any(|id| sessions.contains(&id))
            })
            .cloned()
            .collect()
    }

    /// Takes in a run that read `report` and left something to send in the `pending` sessions.
    pub fn advance(&mut self, scan: &Scan, report: &Report, pending: &HashMap<u64, Time>, terms: u64) {
        let mut kept = HashMap::default();
        for source in &scan.sources {
            let earlier = self.0.remove(&source.key);
            let done = match report.read.get(&source.key) {
                Some(read) => {
                    read.sessions.iter().all(|session| !pending.contains_key(session)).then(|| Done::new(source, terms))
                }
                None => earlier,
            };
            kept.extend(done.map(|done| (source.key, done)));
        }
        self.0.retain(|_, done| !scan.roots.contains(&done.root));
        self.0.extend(kept);
    }
}

pub fn terms(selection: &Selection) -> u64 {
    digest_of(&[&selection.digest().to_le_bytes(), &[(!selection.skips_subagents).into()]])
}

fn named_session(source: &Source) -> Option<u64> {
    source.identity().session_id.as_deref().map(digest)
}
