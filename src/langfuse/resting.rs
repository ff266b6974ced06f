//! The sources whose remains only wait for the clock, so that a courier which stays need not read them in every run.
//!
//! That holds only for its own settings, so it is not stored.

use foldhash::{HashMap, HashSet};

use super::ids::SpanId;
use super::trace::StagedTurn;
use crate::files::Stamp;
use crate::model::{Time, digest};
use crate::pipeline::Report;
use crate::scan::{Scan, Source, SourceKey};

#[derive(Default)]
pub struct Resting {
    sources: HashMap<SourceKey, Rest>,
    /// The digest of the session of each of their generations.
    owners: HashMap<SpanId, u64>,
}

struct Rest {
    stamps: (Stamp, Option<Stamp>),
    sessions: Box<[u64]>,
    due: Time,
}

fn generations(turns: &[StagedTurn]) -> impl Iterator<Item = (SpanId, u64)> {
    turns.iter().flat_map(|turn| turn.generations.iter().map(|(id, _)| (*id, digest(&turn.session_id))))
}

impl Resting {
    pub fn has(&self, source: &Source) -> bool {
        self.sources.contains_key(&source.key)
    }

    pub fn next_due(&self) -> Option<Time> {
        self.sources.values().map(|rest| rest.due).min()
    }

    pub fn sessions_of(&self, source: &Source) -> impl Iterator<Item = u64> {
        self.sources.get(&source.key).into_iter().flat_map(|rest| rest.sessions.iter().copied())
    }

    /// Keeps those that are still there, as they were, and not due.
    pub fn wake(&mut self, scan: &Scan, now: Time) {
        let rests = scan.sources.iter().filter_map(|source| {
            let is_as_it_was = |rest: &Rest| rest.stamps == (source.stamp, source.sidecar) && rest.due > now;
            self.sources.remove_entry(&source.key).filter(|(_, rest)| is_as_it_was(rest))
        });
        self.sources = rests.collect();
    }

    /// A copy must not go out in place of an original that is waiting. Returns whether any was woken.
    pub fn wake_originals_of(&mut self, turns: &[StagedTurn], report: &Report) -> bool {
        let copies = generations(turns).filter_map(|(id, _)| self.owners.get(&id));
        let (owners, before): (HashSet<u64>, _) = (copies.copied().collect(), self.sources.len());
        self.sources
            .retain(|key, rest| report.read.contains_key(key) || !rest.sessions.iter().any(|id| owners.contains(id)));
        self.sources.len() < before
    }

    /// Takes in a run that left something of the sessions that are `due` later.
    pub fn advance(&mut self, sources: &[Source], report: &Report, turns: &[StagedTurn], due: &HashMap<u64, Time>) {
        for (source, read) in sources.iter().filter_map(|source| Some((source, report.read.get(&source.key)?))) {
            self.sources.remove(&source.key);
            if let Some(due) = read.sessions.iter().filter_map(|session| due.get(session).copied()).min() {
                let rest = Rest { stamps: (source.stamp, source.sidecar), sessions: read.sessions.clone(), due };
                self.sources.insert(source.key, rest);
            }
        }
        self.owners.extend(generations(turns).filter(|(_, session)| due.contains_key(session)));
        let resting: HashSet<u64> = self.sources.values().flat_map(|rest| rest.sessions.iter().copied()).collect();
        self.owners.retain(|_, session| resting.contains(session));
    }
}
