//! Which sighting of a row is the original.

use std::cmp::Ordering;

use super::{Label, Time, TurnId, digest};
use crate::columnar::{Transient, record};

record! {
    /// Where in a history a row belongs.
    pub struct Place {
        turn_id: TurnId,
        session_id: Label,
        agent_id: Option<Label>,
    }
}

record! {
    /// The evidence that a sighting is the original; lower is stronger.
    ///
    /// A sighting's rank never gets worse as its file grows. A loser can therefore be forgotten:
    /// it can only win later by being sighted again.
    #[derive(Copy)]
    pub struct Rank as "_" {
        copy_signs: i64,
        first_line_at: Option<Time>,
        file_born_at: Option<Time>,
    }
}

impl Rank {
    /// The line says that it was copied from elsewhere.
    pub const MARKED: i64 = 1;
    /// Subagents replay their parent's lines, never the other way round.
    pub const IN_SUBAGENT: i64 = 2;
    /// The same file held it before.
    pub const REPLAYED: i64 = 4;
    /// A turn with no response, whose other signs are not known yet.
    pub const UNANSWERED: i64 = 8;

    pub fn is_marked(self) -> bool {
        self.copy_signs & (Self::MARKED | Self::REPLAYED) != 0
    }

    pub fn order(self) -> (i64, i64, i64) {
        (self.copy_signs, Time::or_last(self.first_line_at), Time::or_last(self.file_born_at))
    }
}

record! {
    /// A sighting's rank, and how much of the row it saw.
    #[derive(Copy)]
    pub struct Claim as "_" {
        rank: Rank,
        lines: i64,
        /// Of equally full sightings, the one from the later version of a file has the higher number.
        revision: Transient<u32>,
    }
}

impl Claim {
    /// Between two sightings in the same turn, the greater one has the better content.
    pub(super) fn fullness(&self, ended_at: Option<Time>) -> impl Ord + use<> {
        (-self.rank.copy_signs, ended_at, self.lines, self.revision.0)
    }
}

/// What is known about whole sessions, each named by the [`digest`] of its id.
pub trait Sessions: Sync {
    /// Whether its stored path leads nowhere any more.
    fn has_lost_its_file(&self, _session: u64) -> bool {
        false
    }

    /// Decides between sessions whose lines are alike; the lower one is the original.
    fn seniority(&self, _session: u64) -> [i64; 3] {
        [0; 3]
    }

    /// Whether a stored turn's lines were read again and prove to divide into other turns.
    fn was_recut(&self, _turn: TurnId) -> bool {
        false
    }

    fn has_recut_turns(&self, _session: u64) -> bool {
        false
    }
}

/// Knows nothing.
impl Sessions for () {}

/// All that decides between sightings in different turns.
#[derive(Clone, Copy)]
pub struct Standing {
    pub rank: Rank,
    /// The [`digest`] of the session id.
    pub session: u64,
    pub turn_id: TurnId,
}

impl Standing {
    pub(super) fn new(claim: &Claim, place: &Place) -> Self {
        Self { rank: claim.rank, session: digest(&place.session_id), turn_id: place.turn_id }
    }

    /// `Less` if this one is the original.
    pub fn compare(&self, other: &Self, sessions: &dyn Sessions) -> Ordering {
        (self.rank.order().cmp(&other.rank.order()))
            .then_with(|| sessions.seniority(self.session).cmp(&sessions.seniority(other.session)))
            .then_with(|| (self.session, self.turn_id).cmp(&(other.session, other.turn_id)))
    }
}
