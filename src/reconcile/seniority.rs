//! Tells an original from a fork that has the very same lines.
//!
//! A fork's file is written when it is first used, so the session that parts from the shared
//! turns first is taken for the fork. The original goes on later, or not at all.

use foldhash::{HashMap, HashSet};

use super::Roster;

impl Roster {
    /// Ranks `lookalikes`, whose files must all have been read whole in this run. Lower is older.
    pub fn seniority(&self, lookalikes: &HashSet<u64>) -> HashMap<u64, [i64; 2]> {
        let turns = || {
            self.turns
                .iter()
                .filter(|turn| turn.agent == 0 && turn.opener != 0 && lookalikes.contains(&turn.standing.session))
        };
        let mut holders: HashMap<u64, u32> = HashMap::default();
        turns().for_each(|turn| *holders.entry(turn.opener).or_default() += 1);
        let mut last_shared: HashMap<u64, (u32, i64)> = HashMap::default();
        for turn in turns().filter(|turn| holders[&turn.opener] > 1) {
            let last = last_shared.entry(turn.standing.session).or_default();
            *last = (*last).max((turn.number, turn.ended_at));
        }
        let mut parted_at: HashMap<u64, i64> = HashMap::default();
        for turn in turns()
            .filter(|turn| last_shared.get(&turn.standing.session).is_some_and(|(number, _)| turn.number > *number))
        {
            let at = parted_at.entry(turn.standing.session).or_insert(i64::MAX);
            *at = turn.started_at.min(*at);
        }
        // Of two that never part, the fork is the one that carried the last turn further.
        last_shared
            .into_iter()
            .map(|(session, (_, ended_at))| (session, [-parted_at.get(&session).unwrap_or(&i64::MAX), ended_at]))
            .collect()
    }
}
