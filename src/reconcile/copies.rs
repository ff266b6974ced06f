//! Which turns are copies, and how the ones that remain are numbered.

use foldhash::HashMap;

use super::{Entry, Index, Roster};
use crate::forgotten::Forgotten;
use crate::model::{Sessions, Standing, TurnId};

impl Roster {
    /// A turn is a copy if a stronger one has the same opening line or, since some copies get new
    /// uuids, the same first generation.
    pub fn find_copies(&mut self, sessions: &dyn Sessions) {
        let is_stronger = |a: &Entry, b: &Entry| {
            a.is_stripped.cmp(&b.is_stripped).then_with(|| a.standing.compare(&b.standing, sessions)).is_lt()
        };
        let marks = |entry: &Entry| [entry.opener, entry.first_generation].into_iter().filter(|mark| *mark != 0);
        let opened = || self.turns.iter().zip(0..).filter(|(entry, _)| entry.opener != 0);
        let mut strongest: HashMap<u64, u32> = HashMap::default();
        for (entry, index) in opened() {
            for mark in marks(entry) {
                let holder = strongest.entry(mark).or_insert(index);
                if *holder != index && is_stronger(entry, &self.turns[*holder as Index]) {
                    *holder = index;
                }
            }
        }
        let stronger_than = |index: &u32| {
            let own = &self.turns[*index as Index];
            // One response, with its date, follows two prompts only if the later was deleted from a file.
            let is_other_prompt = |other: &Entry| {
                other.opener != own.opener
                    && other.started_at != own.started_at
                    && other.standing.rank.first_line_at == own.standing.rank.first_line_at
            };
            marks(own)
                .map(|mark| strongest[&mark])
                .find(|holder| holder != index && !is_other_prompt(&self.turns[*holder as Index]))
        };
        let copies: Vec<_> = opened()
            .filter_map(|(_, index)| Some((index, std::iter::successors(stronger_than(&index), stronger_than).last()?)))
            .collect();
        for (copy, original) in copies {
            self.turns[copy as Index].copy_of = Some(original);
        }
        self.timeline = self.in_time_order(Entry::is_original);
    }

    /// Learns how the turns of forgotten sessions open. They and their copies, whose ids it returns,
    /// are then nothing but the rows that they own. Only after [`Self::find_copies`].
    pub fn forget(&mut self, forgotten: &mut Forgotten) -> Vec<TurnId> {
        for entry in self.turns.iter().filter(|entry| entry.opener != 0) {
            let original = entry.copy_of.map_or(entry, |original| &self.turns[original as Index]);
            if forgotten.has_session(original.standing.session) {
                forgotten.add_id(entry.opener);
            }
        }
        let is_forgotten = |entry: &&mut Entry| {
            forgotten.has_session(entry.standing.session)
                || [entry.opener, entry.first_generation].into_iter().any(|mark| forgotten.has_id(mark))
        };
        let gone = self.turns.iter_mut().filter(is_forgotten).map(|entry| {
            (entry.opener, entry.copy_of) = (0, None);
            entry.standing
        });
        let gone: Vec<Standing> = gone.collect();
        gone.iter().for_each(|turn| forgotten.add_title(turn.session));
        self.timeline = self.in_time_order(Entry::is_original);
        gone.iter().map(|turn| turn.turn_id).collect()
    }

    /// A file that was shortened or replaced counts from 1 again. Where a thread then has a number
    /// twice, its turns are moved up in time order until it has none.
    pub(super) fn renumber(&mut self) {
        let order = self.in_time_order(Entry::has_row);
        let threads: Vec<&[u32]> =
            order.chunk_by(|a, b| self.turns[*a as Index].thread() == self.turns[*b as Index].thread()).collect();
        for thread in threads {
            let mut numbers: Vec<u32> = thread.iter().map(|index| self.turns[*index as Index].number).collect();
            numbers.sort_unstable();
            if numbers.windows(2).any(|pair| pair[0] == pair[1]) {
                thread.iter().fold(0, |previous, index| {
                    let number = &mut self.turns[*index as Index].number;
                    *number = (*number).max(previous + 1);
                    *number
                });
            }
        }
    }

    fn in_time_order(&self, is_wanted: fn(&Entry) -> bool) -> Vec<u32> {
        let mut order: Vec<u32> =
            (0..self.turns.len() as u32).filter(|index| is_wanted(&self.turns[*index as Index])).collect();
        order.sort_unstable_by_key(|index| {
            let entry = &self.turns[*index as Index];
            (entry.thread(), entry.started_at, entry.number, entry.standing.turn_id)
        });
        order
    }
}
