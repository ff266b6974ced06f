//! The stored turns whose bounds prove to lie elsewhere when their lines are read again.
//!
//! A turn that only looks shorter may have lost lines since. These have not: their opening line
//! was seen and opens nothing, or a turn that was not known starts in their midst.

use foldhash::{HashMap, HashSet};

use super::{TurnHead, thread_of};
use crate::model::{Time, TurnId};

type Thread = (u64, u64);

#[derive(Default)]
pub struct Survey {
    /// With their start and end.
    stored: HashMap<TurnId, (Thread, i64, i64)>,
    sighted: HashSet<TurnId>,
    new_starts: Vec<(Thread, i64)>,
    not_opened: HashSet<TurnId>,
}

#[derive(Default)]
pub struct Recuts {
    pub dissolved: HashSet<TurnId>,
    pub split: HashSet<TurnId>,
    /// The digests of the sessions that have any of them.
    pub sessions: HashSet<u64>,
}

impl Survey {
    pub fn add_stored(&mut self, head: &TurnHead) {
        let span = (thread_of(&head.place), Time::or_last(head.started_at), head.ended_at.map_or(0, |at| at.0));
        self.stored.insert(head.place.turn_id, span);
    }

    pub fn add_sighted(&mut self, head: &TurnHead) {
        if self.stored.contains_key(&head.place.turn_id) {
            self.sighted.insert(head.place.turn_id);
        } else if head.clues.opener_uuid.is_some() && !head.rank.is_marked() {
            self.new_starts.extend(head.started_at.map(|at| (thread_of(&head.place), at.0)));
        }
    }

    /// Takes the ids that some lines would have given their turns, had they opened any.
    pub fn add_not_opened(&mut self, ids: Vec<TurnId>) {
        self.not_opened.extend(ids.into_iter().filter(|id| self.stored.contains_key(id)));
    }

    pub fn finish(mut self) -> Recuts {
        self.new_starts.sort_unstable();
        let is_split = |id: &&TurnId| {
            let (thread, start, end) = self.stored[*id];
            let next = self.new_starts.partition_point(|new| *new <= (thread, start));
            self.new_starts.get(next).is_some_and(|new| *new < (thread, end))
        };
        let split: HashSet<TurnId> = self.sighted.iter().filter(is_split).copied().collect();
        let dissolved: HashSet<TurnId> = self.not_opened.difference(&self.sighted).copied().collect();
        Recuts { sessions: split.union(&dissolved).map(|id| self.stored[id].0.0).collect(), dissolved, split }
    }
}
