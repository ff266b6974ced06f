//! Lines in the assistant's role: responses, and notices that the client made up.

use std::mem;

use super::{Fork, Thread};
use crate::model::{Origin, Rank, Status, Tool};
use crate::session::file::File;
use crate::session::responses::{self, Match, Trust};
use crate::session::turn::OpenTurn;
use crate::transcript::{Block, Call, Line, Notice, Reply};

impl Thread {
    pub(super) fn notice(&mut self, line: &Line, notice: Notice, file: &mut File) {
        let (Notice::Error { text, .. } | Notice::PartialText(text)) = &notice else {
            return self.turn.iter_mut().filter(|_| !self.is_replaying).for_each(|turn| turn.was_abandoned = true);
        };
        if !self.is_first_time(line, text, file) {
            return;
        }
        let turn = self.turn_for(line, file);
        turn.advance(line.at);
        match notice {
            Notice::Resumed => {}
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

    /// Whether the line is part of the response that started this forked subagent. The first opens its turn.
    fn is_inherited(&mut self, line: &Line, reply: &Reply, file: &mut File) -> bool {
        let first_call =
            || reply.blocks.iter().find_map(|block| if let Block::Call(call) = block { call.id.clone() } else { None });
        match mem::take(&mut self.fork) {
            Fork::BeforeCall => _ = self.open_turn(line, Some((String::new(), Origin::Agent)), file),

            Fork::BeforePrompt(message_id) if message_id == reply.message_id => {}
            _ => return false,
        }
        if let Some(declared) = self.turn.as_mut().map(|turn| &mut turn.row.clues.agent.declared_tool_id) {
            *declared = declared.take().or_else(first_call);
        }
        self.fork = Fork::BeforePrompt(reply.message_id.clone());
        true
    }

    pub(super) fn reply(&mut self, line: &Line, mut reply: Reply, file: &mut File) {
        let is_inherited = self.is_inherited(line, &reply, file);
        // Under any other id it could not be matched with its original, and would count twice.
        if is_inherited && Trust::of(reply.message_id.as_deref()) != Trust::Provider {
            return;
        }
        let found = self.responses.find(line, &reply, self.turn.as_ref().map(OpenTurn::id), file);
        if matches!(found, Match::New { .. }) {
            let turn = self.turn_for(line, file);
            let is_of_turns_session = line.context.session_id.as_ref() == Some(&turn.row.place.session_id);
            // A fork that kept the old session id on its copies goes on mid-turn under its own.
            if turn.has_own_reply && !is_of_turns_session && line.context.session_id.is_some() && !file.is_copy(line) {
                self.open_turn(line, None, file);
            } else {
                turn.has_own_reply |= is_of_turns_session;
            }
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
        for (place, block) in reply.blocks.into_iter().enumerate() {
            match block {
                Block::Text(text) => {
                    has_text = true;
                    response.add_text(text, false);
                }
                Block::Thinking(text) => response.add_text(text, true),
                Block::Call(mut call) => {
                    response.waits_for_tools |= !call.runs_on_server;
                    turn.add_skill(call.skill.take());
                    let tool = tool(*call, place, line, response);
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
            turn.was_abandoned = false;
            turn.add_skill(reply.skill);
            turn.advance(line.at);
            if has_text {
                turn.answer_with(&response.row);
            }
        }
        self.responses.date(index);
    }
}

fn tool(call: Call, place: usize, line: &Line, response: &responses::Response) -> Tool {
    let generation = &response.row;
    let mut claim = generation.claim;
    claim.lines = 1;
    Tool {
        tool_id: call.id.unwrap_or_else(|| format!("{}:{}.{place}", generation.generation_id, generation.claim.lines)),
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
