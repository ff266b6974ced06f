//! What no single file can tell: which turns are copies, what each turn adds up to, and which
//! call started each subagent.
//!
//! All of it is worked out afresh from the rows as they stand, stored and new alike, so it cannot
//! depend on the order in which they came. The [`Roster`] holds a fixed-size entry for each turn.

mod copies;
mod links;
mod nearest;
mod recuts;
mod seniority;
mod tree;

use std::cmp::Reverse;

use foldhash::{HashMap, HashSet};

use crate::columnar::record;
use crate::model::{
    AgentClues, Derived, Label, LinkSource, Origin, Place, Rank, Standing, Status, Time, Totals, Turn, TurnClues,
    TurnId, Usage, UsageKind, digest, digest_of, is_uuid,
};
pub use links::{Call, SUBAGENT_WINDOW};
pub use recuts::{Recuts, Survey};

record! {
    /// The columns of a turn that the roster needs.
    pub struct TurnHead {
        place: Place,
        started_at: Option<Time>,
        ended_at: Option<Time>,
        queued_prompts: Vec<String>,
        agent_name: Option<Label>,
        workflow_run_id: Option<Label>,
        continues_turn_id: Option<TurnId>,
        rank: Rank,
        clues: TurnClues,
    }
}

impl From<&Turn> for TurnHead {
    fn from(turn: &Turn) -> Self {
        Self {
            place: turn.place.clone(),
            started_at: turn.started_at,
            ended_at: turn.ended_at,
            queued_prompts: turn.queued_prompts.clone(),
            agent_name: turn.agent_name.clone(),
            workflow_run_id: turn.workflow_run_id.clone(),
            continues_turn_id: None,
            rank: turn.claim.rank,
            clues: turn.clues.clone(),
        }
    }
}

/// An index into [`Roster::turns`].
type Index = usize;

/// Strings are held as digests, where 0 means none.
struct Entry {
    standing: Standing,
    agent: u64,
    opener: u64,
    first_generation: u64,
    started_at: i64,
    ended_at: i64,
    number: u32,
    /// Stored without its prompt, and not sighted since: it cannot become the original again.
    is_stripped: bool,
    copy_of: Option<u32>,
    totals: Totals,
    generation_count: u32,
    tool_count: u32,
}

impl Entry {
    fn thread(&self) -> (u64, u64) {
        (self.standing.session, self.agent)
    }

    fn is_original(&self) -> bool {
        self.opener != 0 && self.copy_of.is_none()
    }

    /// A copy, or a turn with no opener, is nothing but the rows that it owns.
    fn has_row(&self) -> bool {
        self.is_original() || self.totals.calls > 0 || self.tool_count > 0
    }
}

/// The rest of what is known about a subagent's turn, or a command's.
#[derive(Default)]
struct Kin {
    clues: AgentClues,
    name: Option<Label>,
    run_id: Option<Label>,
    link: Option<Link>,
    /// The main turn above it, and how many links away that is.
    root: Option<Index>,
    depth: i64,
}

#[derive(Clone)]
struct Link {
    source: LinkSource,
    parent: Index,
    tool_id: Option<String>,
    agent_type: Option<Label>,
}

#[derive(Default)]
pub struct Roster {
    turns: Vec<Entry>,
    index: HashMap<TurnId, u32>,
    kin: HashMap<Index, Kin>,
    /// The digests of each turn's queued prompts.
    queued: HashSet<(TurnId, u64)>,
    /// The original turns, by thread and then start.
    timeline: Vec<u32>,
}

fn digest_or_zero(text: Option<&str>) -> u64 {
    text.map_or(0, digest)
}

fn thread_of(place: &Place) -> (u64, u64) {
    (digest(&place.session_id), digest_or_zero(place.agent_id.as_deref()))
}

impl Roster {
    /// Takes in a stored turn or a sighting, as [`crate::model::Row::absorb`] will.
    pub fn add(&mut self, head: TurnHead) {
        let TurnHead { place, clues, .. } = &head;
        let session = digest(&place.session_id);
        // A masked or made-up uuid may recur in unrelated sessions.
        let opener = clues.opener_uuid.as_deref().map(|uuid| {
            if is_uuid(uuid) { digest(uuid) } else { digest_of(&[&session.to_le_bytes(), uuid.as_bytes()]) }
        });
        let mut entry = Entry {
            standing: Standing { rank: head.rank, session, turn_id: place.turn_id },
            agent: digest_or_zero(place.agent_id.as_deref()),
            opener: opener.unwrap_or(0),
            first_generation: digest_or_zero(clues.first_generation_id.as_deref()),
            started_at: Time::or_last(head.started_at),
            ended_at: head.ended_at.map_or(0, |at| at.0),
            number: clues.position as u32,
            is_stripped: head.continues_turn_id.is_some(),
            copy_of: None,
            totals: Totals::default(),
            generation_count: 0,
            tool_count: 0,
        };
        let is_kin = entry.agent != 0 || clues.agent != AgentClues::default();
        let index = *self.index.entry(place.turn_id).or_insert(self.turns.len() as u32) as Index;
        match self.turns.get_mut(index) {
            None => self.turns.push(entry),
            Some(known) => {
                let order = |entry: &Entry| (entry.standing.rank.order(), entry.started_at, Reverse(entry.ended_at));
                if order(&entry) < order(known) {
                    std::mem::swap(known, &mut entry);
                }
                known.number = known.number.max(entry.number);
                known.is_stripped &= entry.is_stripped;
            }
        }
        self.queued.extend(head.queued_prompts.iter().map(|text| (head.place.turn_id, digest(text))));
        if is_kin {
            let kin = self.kin.entry(index).or_default();
            kin.clues.absorb(head.clues.agent);
            kin.name = kin.name.take().max(head.agent_name);
            kin.run_id = kin.run_id.take().max(head.workflow_run_id);
        }
    }

    fn find(&self, turn_id: TurnId) -> Option<Index> {
        self.index.get(&turn_id).map(|index| *index as Index)
    }

    /// The turn that a call made outside any response counts towards: the latest of its thread to
    /// have started, or else the first. Only after [`Self::find_copies`].
    pub fn turn_at(&self, place: &Place, at: Option<Time>) -> Option<TurnId> {
        let thread = thread_of(place);
        let entry = |index: &u32| &self.turns[*index as Index];
        let after = self
            .timeline
            .partition_point(|index| (entry(index).thread(), entry(index).started_at) <= (thread, Time::or_last(at)));
        let neighbours = self.timeline[after.saturating_sub(1)..].iter().take(2);
        neighbours.map(entry).find(|entry| entry.thread() == thread).map(|entry| entry.standing.turn_id)
    }

    pub fn count_usage(&mut self, turn_id: TurnId, kind: UsageKind, totals: Totals) {
        if let Some(index) = self.find(turn_id) {
            self.turns[index].totals += totals;
            self.turns[index].generation_count += u32::from(kind == UsageKind::Response);
        }
    }

    pub fn count_tool(&mut self, turn_id: TurnId) {
        if let Some(index) = self.find(turn_id) {
            self.turns[index].tool_count += 1;
        }
    }

    /// `None` if the turn is to have no row.
    pub fn derived(&self, turn_id: TurnId) -> Option<Derived> {
        let index = self.find(turn_id)?;
        let entry = Some(&self.turns[index]).filter(|entry| entry.has_row())?;
        let id_of = |index: Index| self.turns[index].standing.turn_id;
        let kin = self.kin.get(&index);
        let link = kin.and_then(|kin| kin.link.as_ref());
        Some(Derived {
            agent_type: kin.and_then(|kin| kin.clues.declared_type.clone()).or_else(|| link?.agent_type.clone()),
            parent_tool_id: link.and_then(|link| link.tool_id.clone()),
            link_source: link.map(|link| link.source),
            root_turn_id: kin.and_then(|kin| kin.root).map_or(turn_id, id_of),
            depth: kin.map_or(0, |kin| kin.depth),
            turn_number: entry.number.into(),
            continues_turn_id: entry.copy_of.map(|original| id_of(original as Index)),
            generation_count: entry.generation_count.into(),
            tool_count: entry.tool_count.into(),
            tokens: entry.totals.tokens,
            cost_usd: entry.totals.cost_usd(),
            unpriced_calls: entry.totals.unpriced_calls.into(),
            output_is_partial: entry.totals.partial_calls > 0,
        })
    }

    /// Fills in a turn. Returns whether it is to have a row.
    pub fn complete(&self, turn: &mut Turn) -> bool {
        let Some(derived) = self.derived(turn.place.turn_id) else { return false };
        // A fork that went on in the middle of a turn: the prompt is the original's.
        if let Some(original) = derived.continues_turn_id {
            (turn.prompt, turn.origin) = (None, Origin::Unknown);
            turn.queued_prompts.retain(|text| !self.queued.contains(&(original, digest(text))));
        }
        turn.derived = derived;
        true
    }
}

/// The id of [`stand_in`]'s turn.
pub fn stand_in_id(usage_id: &str, place: &Place) -> TurnId {
    TurnId::new(&place.session_id, place.agent_id.as_deref(), usage_id)
}

/// A turn to hold a call made outside any response, in a thread that has no other.
pub fn stand_in(usage: &Usage) -> Turn {
    Turn {
        place: usage.place.clone(),
        status: Status::Complete,
        project: usage.project.clone(),
        started_at: usage.started_at,
        ended_at: usage.started_at,
        clues: TurnClues { position: 1, ..TurnClues::default() },
        ..Turn::default()
    }
}
