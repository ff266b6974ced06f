//! One conversation: where its turns begin, and what each line does to the open one.

mod assistant;
mod user;

use std::mem;

use super::calls::Calls;
use super::file::File;
use super::queue::Queue;
use super::responses::Responses;
use super::turn::OpenTurn;
use crate::model::{Label, Origin, Time, TurnId, digest_of};
use crate::transcript::{Body, Line, Speech};

#[derive(Default)]
pub struct Thread {
    agent_id: Option<Label>,
    turns: i64,
    turn: Option<OpenTurn>,
    /// A line that opens a turn if model work follows, with its prompt.
    candidate: Option<(Line, String)>,
    /// When a local command last wrote anything, if one did since the model last worked.
    command_heard_at: Option<Time>,
    /// An agent that the command on the next line started.
    launched_agent_id: Option<Label>,
    fork: Fork,
    /// Whether the latest lines were history written again.
    is_replaying: bool,
    queue: Queue,
    responses: Responses,
    calls: Calls,
}

/// A forked subagent's file repeats the call that started it, with a made-up result, before its prompt.
#[derive(Default, PartialEq)]
enum Fork {
    #[default]
    No,
    BeforeCall,
    /// With the message id of that call.
    BeforePrompt(Option<String>),
}

impl Thread {
    pub fn new(agent_id: Option<Label>, turns: i64) -> Self {
        Self { agent_id, turns, ..Self::default() }
    }

    pub fn agent_id(&self) -> Option<&Label> {
        self.agent_id.as_ref()
    }

    pub fn turns(&self) -> i64 {
        self.turns
    }

    pub fn calls(&self) -> &Calls {
        &self.calls
    }

    /// Whether the line is a prompt that starts a turn.
    pub fn is_opened_by(&self, line: &Line, file: &mut File) -> bool {
        matches!(&line.body, Body::Speech(Speech::Prompt(text, origin))
            if !self.is_replay(line, text, file) && !self.shares_turn(line, *origin) && !matches!(self.fork, Fork::BeforePrompt(_)))
    }

    /// For a line that opens no turn. Whether a command does depends on what follows, which may have been lost.
    pub fn note_not_opened(&self, line: &Line, file: &mut File) {
        let is_decided = matches!(&line.body, Body::Speech(speech) if !matches!(speech, Speech::Command(_)));
        if let Some(uuid) = line.uuid.as_ref().filter(|_| is_decided && file.selection.takes_every_turn()) {
            let id = TurnId::new(&file.session_of(line), self.agent_id.as_deref(), uuid);
            file.rows.not_opened.push(id);
        }
    }

    pub fn line(&mut self, mut line: Line, file: &mut File) {
        match mem::replace(&mut line.body, Body::Other) {
            Body::Speech(speech) => self.speech(line, speech, file),
            Body::Reply(reply) => self.reply(&line, *reply, file),
            Body::Results(results, speech) => self.results(line, results, speech, file),
            Body::Notice(notice) => self.notice(&line, notice, file),
            Body::QueuedPrompt(text) if self.is_first_time(&line, &text, file) => {
                let turn = self.turn_for(&line, file);
                turn.row.queued_prompts.push(text);
                turn.advance(None);
            }
            Body::Queue(change) => {
                if let (Some(text), Some(turn)) = (self.queue.apply(change), &mut self.turn) {
                    turn.dequeued.push(text);
                    turn.advance(None);
                }
            }
            Body::Request(request) => line.at.into_iter().for_each(|at| self.responses.request(request, at)),
            Body::AgentProgress { agent_id, tool_id } => self.calls.note_agent(&tool_id, agent_id),
            Body::AgentLaunched(agent_id) => self.launched_agent_id = Some(agent_id),
            Body::ForkedAgent if self.turns == 0 => self.fork = Fork::BeforeCall,
            _ => {}
        }
    }

    /// Ends the open turn. Returns whether nothing of it carries over into the next.
    pub fn close_turn(&mut self, file: &mut File) -> bool {
        (self.candidate, self.command_heard_at, self.launched_agent_id) = Default::default();
        (self.fork, self.is_replaying) = Default::default();
        let Some(mut turn) = self.turn.take() else { return true };
        self.responses.end_turn(&mut turn);
        self.calls.end_turn(file);
        turn.finish(file);
        self.queue.end_turn()
    }

    pub fn close(&mut self, file: &mut File) {
        self.close_turn(file);
        self.responses.close(file);
    }

    fn open_turn(&mut self, line: &Line, prompt: Option<(String, Origin)>, file: &mut File) -> &mut OpenTurn {
        self.close_turn(file);
        self.turns += 1;
        self.responses.inputs_seen += 1;
        // A file that was renamed still has its agent's id on its lines.
        let agent_id = self.agent_id.as_ref().map(|named| line.context.agent_id.as_ref().unwrap_or(named).clone());
        self.turn.insert(OpenTurn::new(line, prompt, agent_id, self.turns, file))
    }

    /// The turn that model work at this line belongs to.
    fn turn_for(&mut self, line: &Line, file: &mut File) -> &mut OpenTurn {
        self.command_heard_at = None;
        // A command that is typed while the model works does not take the turn over.
        let is_between_turns =
            |(command, _): &(Line, String)| !self.turn.as_ref().is_some_and(|turn| turn.is_at_work(command.at));
        match self.candidate.take().filter(is_between_turns) {
            Some((opener, prompt)) => self.open_turn(&opener, Some((prompt, Origin::Human)), file),
            None if self.turn.is_none() => self.open_turn(line, None, file),
            None => self.turn.as_mut().expect("a turn is open"),
        }
    }

    /// The keys under which a line is remembered: its uuid, and its time and text.
    fn keys(&self, line: &Line, text: &str) -> [Option<u64>; 2] {
        let thread = self.agent_id.as_deref().unwrap_or_default().as_bytes();
        [
            line.uuid.as_ref().map(|uuid| digest_of(&[thread, uuid.as_bytes()])),
            line.at.map(|at| digest_of(&[thread, &at.0.to_le_bytes(), text.as_bytes()])),
        ]
    }

    fn is_replay(&self, line: &Line, text: &str, file: &mut File) -> bool {
        let [by_uuid, by_text] = self.keys(line, text).map(|key| key.and_then(|key| file.memory.get(key)).is_some());
        by_uuid || by_text && (self.is_replaying || line.at < file.clock.latest)
    }

    fn is_first_time(&mut self, line: &Line, text: &str, file: &mut File) -> bool {
        self.is_replaying = self.is_replay(line, text, file);
        self.keys(line, text).into_iter().flatten().for_each(|key| _ = file.memory.is_new(key));
        !self.is_replaying
    }
}
