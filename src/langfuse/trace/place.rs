//! Which trace each turn goes into. A span cannot be moved, so what the ledger says comes first.

use foldhash::{HashMap, HashSet};

use super::StagedTurn;
use crate::langfuse::ids::SpanId;
use crate::langfuse::ledger::{Ledger, Trace};
use crate::model::TurnId;

#[derive(Clone)]
pub struct Placement {
    pub trace: Trace,
    /// The turn's own span, and the one above it.
    pub span: SpanId,
    pub parent: Option<SpanId>,
    /// Another sender has delivered the trace.
    pub is_foreign: bool,
    /// Whether its link and all those above it are certain.
    pub is_certain: bool,
}

pub fn main_trace_name(number: i64) -> String {
    format!("Claude Code - Turn {number}")
}

impl StagedTurn {
    pub fn name(&self) -> String {
        match (&self.agent_id, &self.agent_type) {
            (None, _) => main_trace_name(self.number),
            (Some(_), None) => format!("Subagent Turn {}", self.number),
            (Some(_), Some(agent_type)) => format!("Subagent[{agent_type}] Turn {}", self.number),
        }
    }

    /// The trace that it has if it hangs under nothing.
    fn own_trace(&self) -> Trace {
        let name = if self.agent_id.is_some() { format!("Claude Code - {}", self.name()) } else { self.name() };
        Trace { id: self.id, session_id: self.session_id.clone(), name: name.into(), turn_number: self.number }
    }
}

/// One placement for each turn, in order.
pub fn place(turns: &[StagedTurn], ledger: &Ledger) -> Vec<Placement> {
    let index: HashMap<TurnId, usize> = turns.iter().map(|turn| turn.id).zip(0..).collect();
    let parent_of = |turn: usize| index.get(&turns[turn].parent?.0).copied();
    let mut placements: Vec<Option<Placement>> = vec![None; turns.len()];
    for start in 0..turns.len() {
        let mut seen = HashSet::default();
        let chain = std::iter::successors(Some(start), |turn| parent_of(*turn));
        let unplaced: Vec<usize> = chain.take_while(|turn| placements[*turn].is_none() && seen.insert(*turn)).collect();
        for turn in unplaced.into_iter().rev() {
            let above = parent_of(turn).and_then(|parent| placements[parent].as_ref());
            placements[turn] = Some(place_one(&turns[turn], above, ledger, |id| index.contains_key(&id)));
        }
    }
    placements.into_iter().flatten().collect()
}

fn place_one(
    turn: &StagedTurn,
    above: Option<&Placement>,
    ledger: &Ledger,
    is_staged: impl Fn(TurnId) -> bool,
) -> Placement {
    let mut span = SpanId::of_turn(turn.id);
    let known = |key| ledger.trace_of(key).map(|known| &known.trace);
    let mut pinned = known(span).or_else(|| known(span.as_parent()));
    // A copy of a turn that went out from another session: what is new goes under that turn.
    let copied = turn.first_generation.and_then(known).filter(|trace| turn.agent_id.is_none() && !is_staged(trace.id));
    if let Some(original) = copied.filter(|_| pinned.is_none()) {
        (pinned, span) = (Some(original), SpanId::of_turn(original.id));
    }
    let link = turn.parent.zip(above).map(|((parent_turn, parent), above)| {
        let parent = if parent == SpanId::of_turn(parent_turn) { above.span } else { parent };
        (known(parent).unwrap_or(&above.trace), parent)
    });
    let trace = pinned.or(link.map(|(trace, _)| trace)).cloned().unwrap_or_else(|| turn.own_trace());
    let root = SpanId::of_turn(trace.id);
    Placement {
        parent: (span != root)
            .then(|| link.filter(|(linked, _)| linked.id == trace.id).map_or(root, |(_, parent)| parent)),
        is_foreign: ledger.trace(trace.id).is_some_and(|known| known.is_foreign),
        is_certain: pinned.is_some() || turn.is_placed && above.is_none_or(|above| above.is_certain),
        span,
        trace,
    }
}
