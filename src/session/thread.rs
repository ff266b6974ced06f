//! One conversation: where its turns begin, and what each line does to the open one.

use std::mem;

use super::calls::Calls;
use super::file::File;
use super::queue::Queue;
use super::responses::{self, Match, Responses, Trust};
use super::turn::OpenTurn;
use crate::model::{Label, Origin, Rank, Status, Time, Tool, digest_of};
use crate::transcript::{Block, Body, Call, Line, Notice, Reply, Speech, ToolResult};

#[derive(Default)]
pub struct Thread {
    agent_id: Option<Label>,
    turns: i64,
    turn: Option<OpenTurn>,
    /// A line that opens a turn if model work follows, with its prompt.
    candidate: Option<(Line, String)>,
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
        (self.candidate, self.launched_agent_id, self.fork, self.is_replaying) = Default::default();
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
        let is_at_work = self.turn.as_ref().is_some_and(|turn| turn.row.status == Status::Incomplete);
        match self.candidate.take().filter(|_| !is_at_work) {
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
        by_uuid || by_text && line.at < file.clock.latest
    }

    fn is_first_time(&mut self, line: &Line, text: &str, file: &mut File) -> bool {
        self.is_replaying = self.is_replay(line, text, file);
        self.keys(line, text).into_iter().flatten().for_each(|key| _ = file.memory.is_new(key));
        !self.is_replaying
    }

    /// Prompts that were queued together are written at once, under one id.
    fn shares_turn(&self, line: &Line, origin: Origin) -> bool {
        self.turn.as_ref().is_some_and(|turn| {
            let is_at_once =
                turn.row.started_at.zip(line.at).is_some_and(|(start, at)| (at.0 - start.0).abs() < Time::SECOND / 10);
            let is_waiting = turn.row.status == Status::Unanswered && turn.row.origin == Origin::Human;
            is_waiting
                && is_at_once
                && origin == Origin::Human
                && line.prompt_id.is_some()
                && line.prompt_id == turn.prompt_id
        })
    }

    fn speech(&mut self, line: Line, speech: Speech, file: &mut File) {
        match speech {
            Speech::Prompt(..) if matches!(self.fork, Fork::BeforePrompt(_)) => {
                self.results(line, Vec::new(), speech, file)
            }
            Speech::Prompt(text, origin) if self.is_first_time(&line, &text, file) => {
                if self.shares_turn(&line, origin) {
                    let turn = self.turn_for(&line, file);
                    turn.row.queued_prompts.push(text);
                    turn.advance(line.at);
                } else {
                    self.open_turn(&line, Some((text, origin)), file);
                }
            }
            Speech::Command(text) if self.is_first_time(&line, &text, file) => match self.launched_agent_id.take() {
                Some(agent_id) => {
                    self.open_turn(&line, Some((text, Origin::Human)), file).row.clues.agent.launched_agent_id =
                        Some(agent_id);
                }
                None => self.candidate = Some((line, text)),
            },
            Speech::Injected { text, .. } if self.agent_id.is_some() && self.turns == 0 && !text.is_empty() => {
                self.candidate.get_or_insert((line, text));
            }
            speech => self.aside(&line, speech, file),
        }
    }

    /// Text that opens no turn.
    fn aside(&mut self, line: &Line, speech: Speech, file: &mut File) {
        let is_interrupt = speech == Speech::Interrupt && self.is_first_time(line, "", file);
        if is_interrupt && self.candidate.is_some() {
            self.turn_for(line, file);
        }
        let Some(turn) = &mut self.turn else { return };
        match speech {
            Speech::Interrupt if is_interrupt => {
                turn.set_status(Status::Interrupted);
                turn.advance(line.at);
            }
            // A command that a subagent carried out: its output is all the answer there is.
            Speech::CommandOutput(text) => {
                let is_command = turn.row.prompt.as_deref().is_some_and(|prompt| prompt.starts_with('/'));
                let is_handed_off = turn.prompt_id.is_some() || turn.row.clues.agent.launched_agent_id.is_some();
                if is_command && is_handed_off && turn.row.status == Status::Unanswered && self.candidate.is_none() {
                    turn.set_response(text);
                    turn.set_status(Status::Complete);
                    turn.advance(line.at);
                }
            }
            Speech::StreamCut if !self.is_replaying => {
                self.responses.latest_in(turn.id()).into_iter().for_each(|response| response.meter.cut());
                turn.last_event_at = turn.last_event_at.max(line.at);
            }
            Speech::Injected { skill, .. } if !self.is_replaying && self.candidate.is_none() => {
                // A call names its skill better than the skill's folder does.
                if skill.is_some() && turn.row.skills.is_empty() {
                    turn.add_skill(skill);
                    turn.advance(None);
                }
                turn.last_event_at = turn.last_event_at.max(line.at);
            }
            _ => {}
        }
    }

    fn notice(&mut self, line: &Line, notice: Notice, file: &mut File) {
        let (Notice::Error { text, .. } | Notice::PartialText(text)) = &notice;
        if !self.is_first_time(line, text, file) {
            return;
        }
        let turn = self.turn_for(line, file);
        turn.advance(line.at);
        match notice {
            Notice::PartialText(text) => {
                turn.set_response(text);
                turn.set_status(Status::Interrupted);
            }
            Notice::Error { text, stream_was_cut } => {
                turn.set_status(Status::Error);
                turn.row.error = Some(text);
                let turn_id = turn.id();
                self.responses
                    .latest_in(turn_id)
                    .filter(|_| stream_was_cut)
                    .into_iter()
                    .for_each(|response| response.meter.cut());
            }
        }
    }

    fn results(&mut self, line: Line, results: Vec<ToolResult>, speech: Speech, file: &mut File) {
        if let (Fork::BeforePrompt(_), Some(turn)) = (mem::take(&mut self.fork), &mut self.turn) {
            if let Speech::Prompt(text, _) = speech {
                turn.row.prompt = Some(text);
            }
            return turn.advance(line.at);
        }
        for result in results {
            let status = if result.ends_turn { Status::Complete } else { Status::Incomplete };
            let may_be_early = !self.is_replaying && self.turn.as_ref().is_some_and(|turn| turn.is_selected);
            let answered = self.calls.result(result, line.at, may_be_early, file);
            if let Some(turn) = self.turn.as_mut().filter(|turn| answered == Some(turn.id())) {
                self.responses.inputs_seen += 1;
                turn.advance(line.at);
                if !matches!(turn.row.status, Status::Interrupted | Status::Error) {
                    turn.set_status(status);
                }
            }
        }
        if speech == Speech::Interrupt {
            self.aside(&line, speech, file);
        }
    }

    /// Whether the line is part of the response that started this forked subagent. The first opens its turn.
    fn is_inherited(&mut self, line: &Line, reply: &Reply, file: &mut File) -> bool {
        let first_call =
            || reply.blocks.iter().find_map(|block| if let Block::Call(call) = block { call.id.clone() } else { None });
        match mem::take(&mut self.fork) {
            Fork::BeforeCall if first_call().is_some() => {
                let declared = &mut self
                    .open_turn(line, Some((String::new(), Origin::Agent)), file)
                    .row
                    .clues
                    .agent
                    .declared_tool_id;
                *declared = declared.take().or_else(first_call);
            }
            Fork::BeforePrompt(message_id) if message_id == reply.message_id => {}
            _ => return false,
        }
        self.fork = Fork::BeforePrompt(reply.message_id.clone());
        true
    }

    fn reply(&mut self, line: &Line, mut reply: Reply, file: &mut File) {
        let is_inherited = self.is_inherited(line, &reply, file);
        // Under any other id it could not be matched with its original, and would count twice.
        if is_inherited && Trust::of(reply.message_id.as_deref()) != Trust::Provider {
            return;
        }
        let found = self.responses.find(line, &reply, self.turn.as_ref().map(OpenTurn::id), file);
        if matches!(found, Match::New { .. }) {
            self.turn_for(line, file);
        }
        let Some(turn) = &mut self.turn else { return };
        let (index, is_replay) = match found {
            Match::Open { index, is_replay } => (index, is_replay),
            Match::Closed { qualifier } => {
                self.is_replaying = true;
                let mut response = responses::begin(line, &reply, qualifier, Rank::REPLAYED, turn, file);
                response.absorb(&mut reply);
                return response.finish(&mut file.rows);
            }
            Match::New { qualifier } => {
                let copy_signs = if is_inherited || file.is_copy(line) { Rank::MARKED } else { 0 };
                let response = responses::begin(line, &reply, qualifier, copy_signs, turn, file);
                if !is_inherited {
                    turn.begin_generation(&response.row);
                }
                (self.responses.open(response, turn, file), false)
            }
        };
        self.is_replaying = is_replay;
        let inputs_seen = self.responses.inputs_seen;
        let response = self.responses.get(index);
        response.absorb(&mut reply);
        response.row.claim.lines += 1;
        if is_replay {
            let calls = reply
                .blocks
                .into_iter()
                .filter_map(|block| if let Block::Call(call) = block { Some(call) } else { None });
            return calls.for_each(|call| self.calls.repeat(call.id.as_deref().unwrap_or_default(), call.input));
        }
        response.inputs_seen = inputs_seen;
        response.row.ended_at = response.row.ended_at.max(line.at);

        let is_in_turn = response.row.place.turn_id == turn.id() && !is_inherited;
        let mut has_text = false;
        for block in reply.blocks {
            match block {
                Block::Text(text) => {
                    has_text = true;
                    response.add_text(text, false);
                }
                Block::Thinking(text) => response.add_text(text, true),
                Block::Call(mut call) => {
                    response.waits_for_tools |= !call.runs_on_server;
                    turn.add_skill(call.skill.take());
                    let tool = tool(*call, line, response);
                    if !response.is_new_block("call", &tool.tool_id) {
                        self.calls.repeat(&tool.tool_id, tool.input);
                    } else if response.is_selected {
                        self.calls.call(tool, file);
                    }
                }
                Block::Result(result) => _ = self.calls.result(result, line.at, false, file),
            }
        }
        if is_in_turn {
            let stop_reason = response.row.stop_reason.as_deref();
            let has_ended = response.row.text.is_some() || stop_reason.is_some();
            let is_complete = has_ended && !response.waits_for_tools && stop_reason != Some("tool_use");
            turn.set_status(if is_complete { Status::Complete } else { Status::Incomplete });
            turn.add_skill(reply.skill);
            turn.advance(line.at);
            if has_text {
                turn.answer_with(&response.row);
            }
        }
        self.responses.date(index);
    }
}

fn tool(call: Call, line: &Line, response: &responses::Response) -> Tool {
    let generation = &response.row;
    let mut claim = generation.claim;
    claim.lines = 1;
    Tool {
        tool_id: call.id.unwrap_or_else(|| format!("{}:{}", generation.generation_id, generation.claim.lines)),
        generation_id: generation.generation_id.clone(),
        place: generation.place.clone(),
        name: call.name,
        mcp_server: call.mcp_server,
        started_at: line.at.or(generation.ended_at),
        input: call.input,
        claim,
        spawn: call.spawn,
        ..Tool::default()
    }
}
