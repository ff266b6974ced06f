//! Follows links upwards, to any depth, to give each subagent's turn its root.

use foldhash::HashSet;

use super::{Index, Roster};

impl Roster {
    pub(super) fn find_roots(&mut self) {
        let mut order: Vec<Index> = self.kin.keys().copied().filter(|turn| self.turns[*turn].agent != 0).collect();
        order.sort_unstable_by_key(|turn| self.turns[*turn].standing.turn_id);
        let mut visited = HashSet::default();
        for start in order {
            let mut path = Vec::new();
            let mut next = Some(start);
            while let Some(turn) = next.filter(|turn| self.turns[*turn].agent != 0 && visited.insert(*turn)) {
                path.push(turn);
                next = self.kin[&turn].link.as_ref().map(|link| link.parent);
            }
            // Links that run in a circle are cut where it closes.
            if next.take_if(|turn| path.contains(turn)).is_some() {
                self.kin.entry(path[path.len() - 1]).or_default().link = None;
            }
            let (root, mut depth) = match next {
                Some(main) if self.turns[main].agent == 0 => (Some(main), 0),
                Some(known) => (self.kin[&known].root, self.kin[&known].depth),
                None => (None, 0),
            };
            for turn in path.into_iter().rev() {
                depth += 1;
                let kin = self.kin.entry(turn).or_default();
                (kin.root, kin.depth) = (root, depth);
            }
        }
    }
}
