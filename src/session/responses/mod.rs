//! A thread's latest responses, kept open because their lines need not be neighbours.

mod identity;
mod response;

use std::collections::VecDeque;

use super::file::File;
use super::turn::OpenTurn;
use crate::model::{Generation, Rank, Time, TurnId, digest};
use crate::transcript::{Line, Reply};
pub use identity::Trust;
use identity::{generation_id, line_key, message_key, prompt_digest, prompts_differ, qualifier};
pub use response::Response;

/// How many responses stay open, and how many request times wait for their response.
const WINDOW: usize = 16;

#[derive(Default)]
pub struct Responses {
    open: VecDeque<Response>,
    requests: VecDeque<(u64, Time)>,
    /// How many prompts and results the thread has had.
    pub inputs_seen: u64,
}

/// Where a line belongs.
#[derive(Clone, Copy)]
pub enum Match {
    /// More of the open response at this index.
    Open {
        index: usize,
        is_replay: bool,
    },
    /// Part of a response that has already been sent on.
    Closed {
        qualifier: u64,
    },
    New {
        qualifier: u64,
    },
}

impl Responses {
    pub fn find(&self, line: &Line, reply: &Reply, turn_id: Option<TurnId>, file: &mut File) -> Match {
        let trust = Trust::of(reply.message_id.as_deref());
        let message = message_key(line, reply);
        let prompt = prompt_digest(&reply.meter.tokens);
        let earlier_prompt = file.memory.put_landmark(message, prompt);
        let key = line_key(message, trust, line, reply);
        let uuid_key = line.uuid.as_deref().map(|uuid| message ^ digest(uuid));
        let latest = self.open.iter().rposition(|open| open.message_key == message);
        // A replay may alter the message. Within a turn, one uuid may be on growing snapshots.
        let is_current = latest.is_some_and(|index| Some(self.open[index].row.place.turn_id) == turn_id);
        let replayed = |_| file.memory.get(key).or_else(|| file.memory.get(uuid_key.filter(|_| !is_current)?));
        if let Some(qualifier) = earlier_prompt.and_then(replayed) {
            let index = self.open.iter().rposition(|open| open.message_key == message && open.qualifier == qualifier);
            return index.map_or(Match::Closed { qualifier }, |index| Match::Open { index, is_replay: true });
        }
        let (found, qualifier) = match (latest, earlier_prompt) {
            (Some(index), _)
                if self.open[index].is_continued_by(reply, turn_id.unwrap_or_default(), self.inputs_seen) =>
            {
                (Match::Open { index, is_replay: false }, self.open[index].qualifier)
            }
            (None, Some(earlier)) if trust == Trust::Provider && !prompts_differ(earlier, prompt) => {
                (Match::Closed { qualifier: 0 }, 0)
            }
            _ => {
                let qualifier = qualifier(trust, earlier_prompt.is_some(), line, reply);
                (Match::New { qualifier }, qualifier)
            }
        };
        [key].into_iter().chain(uuid_key).for_each(|key| file.memory.put(key, qualifier));
        found
    }

    pub fn get(&mut self, index: usize) -> &mut Response {
        &mut self.open[index]
    }

    pub fn latest_in(&mut self, turn_id: TurnId) -> Option<&mut Response> {
        self.open.back_mut().filter(|response| response.row.place.turn_id == turn_id)
    }

    /// Opens a response, and returns its index.
    pub fn open(&mut self, response: Response, turn: &mut OpenTurn, file: &mut File) -> usize {
        if self.open.len() == WINDOW
            && let Some(oldest) = self.open.pop_front()
        {
            turn.take_answer_from(&oldest.row);
            oldest.finish(&mut file.rows);
        }
        self.open.push_back(response);
        self.open.len() - 1
    }

    /// Notes when a request went out; its line may come before or after the response.
    pub fn request(&mut self, request: u64, at: Time) {
        if self.requests.len() == WINDOW {
            self.requests.pop_front();
        }
        self.requests.push_back((request, at));
        if let Some(index) = self.open.iter().rposition(|response| response.request == Some(request)) {
            self.open[index].row.claim.lines += 1;
            self.date(index);
        }
    }

    /// Gives a response the time of its request, if that is known.
    pub fn date(&mut self, index: usize) {
        let Response { row, request, .. } = &mut self.open[index];
        if let Some((_, at)) = self.requests.iter().rfind(|(known, _)| Some(*known) == *request) {
            row.started_at = Time::earliest(Some(*at), row.claim.rank.first_line_at);
        }
    }

    pub fn end_turn(&mut self, turn: &mut OpenTurn) {
        self.open.iter().for_each(|response| turn.take_answer_from(&response.row));
        // A resumed read would not have seen these, so no read may use them.
        self.requests.clear();
        self.open.iter_mut().for_each(|response| response.request = None);
    }

    pub fn close(&mut self, file: &mut File) {
        self.open.drain(..).for_each(|response| response.finish(&mut file.rows));
    }
}

/// A response of `turn` that starts at this line.
pub fn begin(line: &Line, reply: &Reply, qualifier: u64, copy_signs: i64, turn: &OpenTurn, file: &File) -> Response {
    let at = line.at.or(turn.row.ended_at);
    let is_replay = copy_signs & Rank::REPLAYED != 0;
    let mut claim = file.claim(turn.copy_signs | copy_signs, at);
    claim.lines = 0;
    let row = Generation {
        generation_id: generation_id(reply.message_id.as_deref(), qualifier),
        message_id: reply.message_id.clone(),
        place: turn.row.place.clone(),
        started_at: Time::earliest(turn.last_event_at, at),
        ended_at: at,
        claim,
        ..Generation::default()
    };
    // What a replay repeats may be in a turn that the selection left out.
    let is_selected = turn.is_selected && !(is_replay && file.left_out.is_some());
    Response::new(row, message_key(line, reply), qualifier, turn.row.project.clone(), is_selected)
}
