//! How far the clock and the hooks have finished each turn.

use std::time::Duration;

use foldhash::{HashMap, HashSet};

use super::{Placement, StagedTurn};
use crate::langfuse::stops::{Stop, Stopped};
use crate::model::{Time, TurnId};

/// A call with no result may be waiting for approval, so it waits this many times as long.
const APPROVAL_FACTOR: u32 = 100;

#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub now: Time,
    pub settle: Duration,
    pub stops: &'a [Stop],
    /// Whether the steps of a turn go out before all of it is finished.
    pub streams: bool,
}

pub struct Pace {
    /// Its last generation is finished.
    pub is_answered: bool,
    /// No more results will come.
    pub is_abandoned: bool,
    pub is_finished: bool,
    /// Whether what is finished of it may go out.
    pub may_go: bool,
    /// When the clock next changes any of this.
    pub due: Time,
}

impl Moment<'_> {
    /// One for each turn, in order.
    pub fn paces(&self, turns: &[StagedTurn], placements: &[Placement]) -> Vec<Pace> {
        let mut stops: HashMap<&str, Vec<&Stop>> = HashMap::default();
        self.stops.iter().for_each(|stop| stops.entry(&stop.session_id).or_default().push(stop));
        let main_turns = turns.iter().filter(|turn| turn.agent_id.is_none());
        let main_ends: HashMap<&str, Time> = main_turns.map(|turn| (&*turn.session_id, turn.thread_end)).collect();
        let pace = |(turn, placement): (&StagedTurn, &Placement)| {
            let stops = stops.get(&*turn.session_id).map_or(&[][..], Vec::as_slice);
            self.pace(turn, placement, stops, main_ends.get(&*turn.session_id).copied())
        };
        let mut paces: Vec<Pace> = turns.iter().zip(placements).map(pace).collect();
        if !self.streams {
            let open: HashSet<TurnId> =
                turns.iter().zip(&paces).filter(|(_, pace)| !pace.is_finished).map(|(turn, _)| turn.id).collect();
            for (pace, placement) in paces.iter_mut().zip(placements) {
                pace.may_go &= pace.is_finished && !open.contains(&placement.trace.id);
            }
        }
        paces
    }

    fn pace(&self, turn: &StagedTurn, placement: &Placement, stops: &[&Stop], main_end: Option<Time>) -> Pace {
        let [settles_at, abandoned_at] = [1, APPROVAL_FACTOR].map(|factor| match self.settle.saturating_mul(factor) {
            Duration::ZERO => self.now,
            wait => turn.thread_end.after(wait),
        });
        let looks_over = turn.has_ending && turn.is_counted;
        // Files are written out of step, so counts that are not final wait until the main thread has moved on.
        let has_returned = turn.returned_at.is_some_and(|at| looks_over || main_end > Some(at.plus(Time::SECOND)));
        // A subagent in the background outlasts the turn that started it.
        let is_at_work = turn.agent_id.is_some() && turn.is_last && !looks_over && turn.returned_at.is_none();
        let main_has_stopped = stops.iter().any(|stop| match stop.stopped {
            Stopped::Session if main_end <= Some(stop.until) => true,
            Stopped::Session | Stopped::Turn => turn.ended_at <= stop.until && !is_at_work,
            _ => false,
        });
        let is_own = |stop: &&Stop| matches!(&stop.stopped, Stopped::Agent(id) if Some(id) == turn.agent_id.as_ref());
        let has_stopped = main_has_stopped
            || has_returned
            || stops.iter().copied().filter(is_own).any(|stop| turn.ended_at <= stop.until);
        let (is_settled, is_abandoned) = (settles_at <= self.now, abandoned_at <= self.now || has_stopped);
        let is_answered = !turn.is_last || is_settled || has_stopped;
        Pace {
            is_answered,
            is_abandoned,
            is_finished: !turn.is_last || if turn.has_open_call { is_abandoned } else { is_answered },
            // A span cannot be moved, so a subagent waits until no better link can come.
            may_go: placement.is_certain || is_settled || main_has_stopped,
            due: [settles_at, abandoned_at].into_iter().find(|at| *at > self.now).unwrap_or(Time(i64::MAX)),
        }
    }
}
