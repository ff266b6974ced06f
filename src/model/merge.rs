//! Folding two sightings of a row into one. No result depends on which came first.

use std::borrow::Cow;
use std::cmp::{Ordering, Reverse};
use std::mem;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    AgentClues, Claim, Derived, Generation, Origin, Place, Renew, Session, Sessions, Standing, Time, Tool, Turn, Usage,
    digest,
};
use crate::columnar::Columns;

pub trait Row: Renew + Columns + Clone + PartialEq + Serialize + DeserializeOwned + Send + Sync {
    const TABLE: &str;

    /// The value of the first column.
    fn key(&self) -> Cow<'_, str>;

    /// Takes in another sighting with the same key. If it proves to be something else that shares
    /// the key, one of the two is handed back under a key of its own.
    fn absorb(&mut self, other: Self, sessions: &dyn Sessions) -> Option<Self>;
}

/// A row that forks copy.
trait Contested: Serialize + Sized {
    fn standing(&self) -> (&Claim, &Place);
    fn claim_mut(&mut self) -> &mut Claim;
    /// How far into the transcript the sighting got.
    fn reached(&self) -> Option<Time>;

    /// Leaves the better sighting in `self` and returns the other.
    fn contest(&mut self, mut other: Self, sessions: &dyn Sessions) -> Self {
        let ((ours, our_place), (theirs, their_place)) = (self.standing(), other.standing());
        let same_turn = our_place.turn_id == their_place.turn_id;
        let order = if same_turn {
            let bytes = |row: &Self| postcard::to_stdvec(row).ok();
            (theirs.fullness(other.reached()).cmp(&ours.fullness(self.reached())))
                .then_with(|| bytes(&other).cmp(&bytes(self)))
        } else {
            Standing::new(ours, our_place).compare(&Standing::new(theirs, their_place), sessions)
        };
        let best_rank = [ours.rank, theirs.rank].into_iter().min_by_key(|rank| rank.order());
        if order == Ordering::Greater {
            mem::swap(self, &mut other);
        }
        self.claim_mut().rank = best_rank.unwrap_or_default();
        other
    }
}

macro_rules! contested {
    ($row:ty, $reached:expr) => {
        impl Contested for $row {
            fn standing(&self) -> (&Claim, &Place) {
                (&self.claim, &self.place)
            }

            fn claim_mut(&mut self) -> &mut Claim {
                &mut self.claim
            }

            fn reached(&self) -> Option<Time> {
                $reached(self)
            }
        }
    };
}

contested!(Turn, |turn: &Turn| turn.ended_at);
contested!(Generation, |generation: &Generation| generation.ended_at);
contested!(Tool, |_| None);
contested!(Usage, |_| None);

fn fill<T>(value: &mut Option<T>, other: Option<T>) {
    if value.is_none() {
        *value = other;
    }
}

impl Row for Generation {
    const TABLE: &str = "generations";

    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.generation_id)
    }

    fn absorb(&mut self, other: Self, sessions: &dyn Sessions) -> Option<Self> {
        self.contest(other, sessions);
        None
    }
}

impl Row for Usage {
    const TABLE: &str = "usage";

    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.usage_id)
    }

    fn absorb(&mut self, mut other: Self, sessions: &dyn Sessions) -> Option<Self> {
        let priced = [&*self, &other].map(|row| (row.model.clone(), row.meter.clone(), row.cost_usd));
        let mut meter = mem::take(&mut self.meter);
        meter.absorb(mem::take(&mut other.meter));
        (self.cost_usd, other.cost_usd) = (None, None);
        self.contest(other, sessions);
        // A stored cost stays while what it was charged for stays: prices change over time.
        self.cost_usd = priced
            .into_iter()
            .filter(|(model, priced, _)| *model == self.model && *priced == meter)
            .find_map(|(.., cost)| cost);
        self.meter = meter;
        None
    }
}

/// Whether the API issued a tool id. Some gateways count from `call_0` in every response.
pub fn is_unique_tool_id(tool_id: &str) -> bool {
    tool_id.len() >= 30 && tool_id.contains("toolu_0")
        || tool_id.starts_with("toolu_bdrk_")
        || tool_id.starts_with("toolu_vrtx_")
}

/// The id that the transcript gave a tool call, without what was added to make it unique.
pub fn plain_tool_id(tool_id: &str) -> &str {
    tool_id.split_once('#').map_or(tool_id, |(plain, _)| plain)
}

impl Row for Tool {
    const TABLE: &str = "tools";

    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.tool_id)
    }

    fn absorb(&mut self, mut other: Self, sessions: &dyn Sessions) -> Option<Self> {
        if self.generation_id != other.generation_id && !is_unique_tool_id(&self.tool_id) {
            if other.generation_id < self.generation_id {
                mem::swap(self, &mut other);
            }
            other.tool_id = format!("{}#{:016x}", other.tool_id, digest(&other.generation_id));
            return Some(other);
        }
        let loser = self.contest(other, sessions);
        fill(&mut self.input, loser.input);
        fill(&mut self.spawn.agent_id, loser.spawn.agent_id);
        fill(&mut self.spawn.run_id, loser.spawn.run_id);
        fill(&mut self.spawn.prompt_digest, loser.spawn.prompt_digest);
        let is_earlier = || (loser.ended_at, &loser.output) < (self.ended_at, &self.output);
        if let Some(is_error) =
            loser.is_error.filter(|_| self.is_error.is_none() || self.clues.result_is_borrowed && is_earlier())
        {
            self.clues.result_is_borrowed = true;
            self.set_result(loser.ended_at, loser.output, is_error);
        }
        None
    }
}

impl Row for Turn {
    const TABLE: &str = "turns";

    fn key(&self) -> Cow<'_, str> {
        Cow::Owned(self.place.turn_id.to_string())
    }

    fn absorb(&mut self, other: Self, sessions: &dyn Sessions) -> Option<Self> {
        let earliest =
            [&*self, &other].into_iter().min_by_key(|turn| (turn.claim.rank.order(), Time::or_last(turn.started_at)));
        let start = earliest.map(|turn| (turn.started_at, turn.clues.first_generation_id.clone()));
        // A stored turn was filled in after it was sighted; that must not decide between the two.
        self.derived = Derived::default();
        let loser = self.contest(other, sessions);
        (self.started_at, self.clues.first_generation_id) = start.unwrap_or_default();
        self.ended_at = self.ended_at.max(self.started_at);
        self.clues.position = self.clues.position.max(loser.clues.position);
        if self.prompt.is_none() && loser.origin != Origin::Unknown {
            (self.prompt, self.origin) = (loser.prompt, loser.origin);
        }
        for (kept, other) in [(&mut self.queued_prompts, loser.queued_prompts), (&mut self.skills, loser.skills)] {
            if kept.len() < other.len() {
                *kept = other;
            }
        }
        self.agent_name = self.agent_name.take().max(loser.agent_name);
        self.workflow_run_id = self.workflow_run_id.take().max(loser.workflow_run_id);
        self.agent_description = self.agent_description.take().max(loser.agent_description);
        self.clues.agent.absorb(loser.clues.agent);
        None
    }
}

impl AgentClues {
    /// Whatever any sighting knew is kept: a sidecar can come late, or be missing from a copy.
    pub fn absorb(&mut self, other: Self) {
        self.declared_tool_id = self.declared_tool_id.take().max(other.declared_tool_id);
        self.declared_type = self.declared_type.take().max(other.declared_type);
        self.prompt_digest = self.prompt_digest.max(other.prompt_digest);
        self.prompt_id = self.prompt_id.take().max(other.prompt_id);
        self.launched_agent_id = self.launched_agent_id.take().max(other.launched_agent_id);
    }
}

impl Row for Session {
    const TABLE: &str = "sessions";

    fn key(&self) -> Cow<'_, str> {
        Cow::Borrowed(&self.session_id)
    }

    fn absorb(&mut self, mut other: Self, sessions: &dyn Sessions) -> Option<Self> {
        let (ours, theirs) = (self.clues.clone(), other.clues.clone());
        if (theirs.title_kind, theirs.title_at, theirs.title_offset, &other.title)
            > (ours.title_kind, ours.title_at, ours.title_offset, &self.title)
        {
            self.title = other.title.take();
            (self.clues.title_kind, self.clues.title_at) = (theirs.title_kind, theirs.title_at);
            self.clues.title_offset = theirs.title_offset;
        }
        self.reported_cost_usd = self.reported_cost_usd.into_iter().chain(other.reported_cost_usd).reduce(f64::max);
        self.forked_from = self.forked_from.take().max(other.forked_from.take());

        let has_moved = !ours.is_sighted.0
            && theirs.source_kind <= ours.source_kind
            && sessions.has_lost_its_file(digest(&self.session_id));
        let source = |row: &Self| (row.clues.source_kind, Reverse(row.clues.last_line_at), row.source_path.clone());
        if has_moved || source(&other) < source(self) {
            self.source_path = other.source_path.clone();
            self.clues.is_sighted = theirs.is_sighted;
        }
        if theirs.source_kind > ours.source_kind {
            return None;
        }
        let is_better_source = theirs.source_kind < ours.source_kind;
        let start = |row: &Self| {
            (Time::or_last(row.clues.first_line_at), Reverse((row.project.clone(), row.entrypoint.clone())))
        };
        if is_better_source || start(&other) < start(self) {
            (self.project, self.entrypoint) = (other.project, other.entrypoint);
            self.clues.first_line_at = theirs.first_line_at;
        }
        let end = (theirs.last_line_at, &other.git_branch, &other.client_version);
        if is_better_source || end > (ours.last_line_at, &self.git_branch, &self.client_version) {
            (self.git_branch, self.client_version) = (other.git_branch, other.client_version);
            self.clues.last_line_at = theirs.last_line_at;
        }
        self.clues.source_kind = theirs.source_kind;
        None
    }
}
