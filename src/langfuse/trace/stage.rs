//! The outline of the turns that are about to be sent.

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use super::bundle::{BundleReader, Texts, key};
use crate::lake::Update;
use crate::langfuse::ids::SpanId;
use crate::model::{Generation, Label, LinkSource, Origin, Rows, Status, Time, Turn, TurnId, digest};
use crate::spill::{Key, Link, Spill};

pub struct StagedTurn {
    pub id: TurnId,
    pub session_id: Label,
    pub agent_id: Option<Label>,
    pub agent_type: Option<Label>,
    pub number: i64,
    pub origin: Origin,
    pub started_at: Time,
    pub ended_at: Time,
    /// The latest time in its whole thread, and whether it is that thread's last turn.
    pub thread_end: Time,
    pub is_last: bool,
    pub has_open_call: bool,
    /// Whether it ends in an answer, an interrupt or an error, and whether its counts are final.
    pub has_ending: bool,
    pub is_counted: bool,
    /// When the call that it hangs under got its result, if that shows the turn to be over.
    pub returned_at: Option<Time>,
    /// The turn and the span that it hangs under.
    pub parent: Option<(TurnId, SpanId)>,
    /// Whether nothing that comes later can give it another parent.
    pub is_placed: bool,
    /// Which may be a copy that another turn owns.
    pub first_generation: Option<SpanId>,
    /// Its own, in order.
    pub generations: Vec<(SpanId, Link)>,
    pub link: Link,
}

pub struct Staged {
    /// In order of start.
    pub turns: Vec<StagedTurn>,
    pub source_paths: HashMap<Label, Label>,
    spill: Spill,
}

#[derive(Default)]
struct Outline {
    source_paths: HashMap<Label, Label>,
    /// Each with the digest of its parent call's id.
    turns: Vec<(StagedTurn, Option<u64>)>,
    generations: Vec<(TurnId, i64, SpanId)>,
    wanted_calls: HashSet<u64>,
    calls: HashMap<u64, ParentCall>,
    with_open_calls: HashSet<TurnId>,
}

struct ParentCall {
    span: SpanId,
    generation: SpanId,
    ended_at: Option<Time>,
    has_failed: bool,
}

impl Outline {
    fn add(&mut self, rows: &Rows) {
        self.source_paths.extend(rows.sessions.iter().map(|row| (row.session_id.clone(), row.source_path.clone())));
        for Turn { place, origin, status, derived, started_at, ended_at, clues, .. } in &rows.turns {
            // Langfuse needs a time, even where the transcript has none.
            let thread_end = ended_at.unwrap_or_default();
            let started_at = started_at.unwrap_or_else(Time::now);
            let ended_at = ended_at.unwrap_or(started_at);
            let is_guess = matches!(derived.link_source, None | Some(LinkSource::Prompt | LinkSource::TypeAndTime));
            let turn = StagedTurn {
                id: place.turn_id,
                session_id: place.session_id.clone(),
                agent_id: place.agent_id.clone(),
                agent_type: derived.agent_type.clone(),
                number: derived.turn_number,
                origin: *origin,
                started_at,
                ended_at,
                thread_end,
                is_last: true,
                has_open_call: false,
                has_ending: matches!(status, Status::Complete | Status::Interrupted | Status::Error),
                is_counted: *status != Status::Complete || !derived.output_is_partial,
                returned_at: None,
                parent: (derived.link_source == Some(LinkSource::Command))
                    .then(|| (derived.root_turn_id, SpanId::of_turn(derived.root_turn_id))),
                is_placed: place.agent_id.is_none() || !is_guess,
                first_generation: clues.first_generation_id.as_deref().map(SpanId::of_call),
                generations: Vec::new(),
                link: Link::default(),
            };
            let call = derived.parent_tool_id.as_deref().map(digest);
            self.wanted_calls.extend(call);
            self.turns.push((turn, call));
        }
        let outline = |row: &Generation| {
            (row.place.turn_id, Time::or_last(row.claim.rank.first_line_at), SpanId::of_call(&row.generation_id))
        };
        self.generations.extend(rows.generations.iter().map(outline));
        for tool in rows.tools.iter().filter(|tool| self.wanted_calls.contains(&digest(&tool.tool_id))) {
            let (span, generation) = (SpanId::of_tool(tool), SpanId::of_call(&tool.generation_id));
            let call =
                ParentCall { span, generation, ended_at: tool.ended_at, has_failed: tool.is_error == Some(true) };
            self.calls.insert(digest(&tool.tool_id), call);
        }
        self.with_open_calls
            .extend(rows.tools.iter().filter(|tool| tool.is_error.is_none()).map(|tool| tool.place.turn_id));
    }

    fn into_turns(mut self, links: &HashMap<Key, Link>) -> Vec<StagedTurn> {
        let link = |span| links.get(&key(span)).copied().unwrap_or_default();
        let callers: HashSet<SpanId> = self.calls.values().map(|call| call.generation).collect();
        let turn_of: HashMap<_, _> = self
            .generations
            .iter()
            .filter(|(.., span)| callers.contains(span))
            .map(|(turn, _, span)| (*span, *turn))
            .collect();
        self.generations.sort_unstable();
        let finish = |(mut turn, call): (StagedTurn, Option<u64>)| {
            let own = self.generations[self.generations.partition_point(|(id, ..)| *id < turn.id)..]
                .iter()
                .take_while(|(id, ..)| *id == turn.id);
            turn.generations = own.map(|(.., span)| (*span, link(*span))).collect();
            turn.link = link(SpanId::of_turn(turn.id));
            let call = call.and_then(|call| self.calls.get(&call));
            turn.has_open_call = self.with_open_calls.contains(&turn.id);
            // A call also returns when its agent goes to the background.
            turn.returned_at = call
                .filter(|call| turn.has_ending || call.has_failed)
                .and_then(|call| call.ended_at)
                .filter(|at| *at >= turn.ended_at);
            turn.parent =
                turn.parent.or_else(|| call.and_then(|call| Some((*turn_of.get(&call.generation)?, call.span))));
            turn
        };
        let mut turns: Vec<_> = self.turns.into_iter().map(finish).collect();
        turns.sort_by(|a, b| (&a.session_id, &a.agent_id, a.number).cmp(&(&b.session_id, &b.agent_id, b.number)));
        for thread in turns.chunk_by_mut(|a, b| (&a.session_id, &a.agent_id) == (&b.session_id, &b.agent_id)) {
            let (end, count) = (thread.iter().map(|turn| turn.thread_end).max().unwrap_or_default(), thread.len());
            thread
                .iter_mut()
                .zip(1..)
                .for_each(|(turn, place)| (turn.thread_end, turn.is_last) = (end, place == count));
        }
        turns.sort_unstable_by_key(|turn| (turn.started_at, turn.id));
        turns
    }
}

impl Staged {
    pub fn new(update: &Update, texts: Texts) -> Result<Self> {
        let outline = Mutex::new(Outline::default());
        update.read(&|rows| {
            outline.lock().add(&rows);
            texts.bundle(rows)
        })?;
        let (mut outline, mut spill) = (outline.into_inner(), texts.spill.into_inner());
        let source_paths = std::mem::take(&mut outline.source_paths);
        Ok(Self { turns: outline.into_turns(&spill.take()?), source_paths, spill })
    }

    pub fn reader(&self) -> BundleReader {
        BundleReader {
            pieces: std::array::from_fn(|_| self.spill.reader()),
            texts: std::array::from_fn(|_| self.spill.reader()),
        }
    }
}
