//! Letting a row that was derived again take the place of the stored one, where it saw as much.
//!
//! The stored row gives up what the new one may correct. What is left is then merged as ever, so
//! whatever only the stored row knows still stays.

use super::{Claim, Derived, Generation, Place, Session, Sessions, Tool, Turn, Usage, digest};

pub trait Renew {
    fn make_way_for(&mut self, fresh: &mut Self, sessions: &dyn Sessions);

    /// After the merge, takes back from the `stored` row what will be worked out again anyway.
    fn recall(&mut self, _stored: &Self) {}
}

/// Returns whether the fresh sighting is of the stored row's own lines, and has all of them.
fn concede(stored: (&Claim, &mut Place), fresh: (&mut Claim, &Place), sessions: &dyn Sessions) -> bool {
    let ((ours, our_place), (theirs, their_place)) = (stored, fresh);
    let is_own = (&our_place.session_id, &our_place.agent_id, ours.rank.copy_signs)
        == (&their_place.session_id, &their_place.agent_id, theirs.rank.copy_signs);
    if is_own && sessions.was_recut(our_place.turn_id) {
        our_place.turn_id = their_place.turn_id;
    }
    theirs.revision.0 += 1;
    is_own && theirs.lines >= ours.lines
}

impl Renew for Generation {
    fn make_way_for(&mut self, fresh: &mut Self, sessions: &dyn Sessions) {
        concede((&self.claim, &mut self.place), (&mut fresh.claim, &fresh.place), sessions);
    }
}

impl Renew for Tool {
    fn make_way_for(&mut self, fresh: &mut Self, sessions: &dyn Sessions) {
        concede((&self.claim, &mut self.place), (&mut fresh.claim, &fresh.place), sessions);
    }
}

impl Renew for Usage {
    fn make_way_for(&mut self, fresh: &mut Self, sessions: &dyn Sessions) {
        if self.generation_id.is_none() {
            fresh.place.turn_id = self.place.turn_id;
        }
        let has_all = concede((&self.claim, &mut self.place), (&mut fresh.claim, &fresh.place), sessions);
        // A count that is not final may have been raised by a copy that is gone.
        if has_all && !fresh.meter.output_is_partial && self.meter != fresh.meter {
            (self.meter, self.cost_usd) = (fresh.meter.clone(), None);
        }
    }
}

impl Renew for Turn {
    /// So that a turn which is as it was is not written again. A copy may have its prompt back, and is judged anew.
    fn recall(&mut self, stored: &Self) {
        self.derived = Derived { continues_turn_id: None, ..stored.derived.clone() };
    }

    fn make_way_for(&mut self, fresh: &mut Self, sessions: &dyn Sessions) {
        fresh.claim.revision.0 += 1;
        if sessions.was_recut(self.place.turn_id) {
            (self.claim, self.ended_at) = (Claim { revision: Default::default(), ..fresh.claim }, fresh.ended_at);
            (self.queued_prompts, self.skills) = Default::default();
            self.clues.first_generation_id = fresh.clues.first_generation_id.clone();
        }
        if sessions.has_recut_turns(digest(&self.place.session_id)) {
            self.clues.position = fresh.clues.position;
        }
        if (fresh.claim.lines, fresh.ended_at) == (self.claim.lines, self.ended_at) {
            self.agent_description.take_if(|_| fresh.agent_description.is_some());
            self.agent_name.take_if(|_| fresh.agent_name.is_some());
            self.clues.agent.prompt_digest.take_if(|_| fresh.clues.agent.prompt_digest.is_some());
        }
    }
}

impl Renew for Session {
    fn make_way_for(&mut self, fresh: &mut Self, _: &dyn Sessions) {
        let (ours, theirs) = (&self.clues, &fresh.clues);
        if (ours.title_kind, ours.title_at, ours.title_offset)
            == (theirs.title_kind, theirs.title_at, theirs.title_offset)
        {
            self.title = fresh.title.clone();
        }
        if (ours.source_kind, ours.first_line_at) == (theirs.source_kind, theirs.first_line_at) {
            (self.project, self.entrypoint) = (fresh.project.clone(), fresh.entrypoint.clone());
        }
        if (ours.source_kind, ours.last_line_at) == (theirs.source_kind, theirs.last_line_at) {
            (self.git_branch, self.client_version) = (fresh.git_branch.clone(), fresh.client_version.clone());
        }
    }
}
