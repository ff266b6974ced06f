//! Pairs a thread's tool calls with their results, which come in any order.

use std::collections::VecDeque;

use super::file::File;
use crate::columnar::Columns;
use crate::model::{Label, Time, Tool, TurnId, digest, digest_of};
use crate::transcript::ToolResult;

/// Beyond these a call is sent on as it is, and its result follows as a second sighting.
const MAX_PENDING: usize = 256;
const MAX_PENDING_BYTES: usize = 4 << 20;
const MAX_EARLY_RESULTS: usize = 32;

#[derive(Default)]
pub struct Calls {
    pending: VecDeque<Tool>,
    pending_bytes: usize,
    /// Results that were written before their call.
    early: VecDeque<(ToolResult, Option<Time>)>,
}

fn awaiting_key(tool_id: &str) -> u64 {
    digest_of(&[b"call", tool_id.as_bytes()])
}

impl Calls {
    pub fn call(&mut self, mut tool: Tool, file: &mut File) {
        if let Some((result, at)) = take_first(&mut self.early, |(result, _)| result.tool_id == tool.tool_id) {
            answer(&mut tool, result, at);
            return file.rows.tools.push(tool);
        }
        self.pending_bytes += tool.weight();
        self.pending.push_back(tool);
        while self.pending.len() > 1 && (self.pending.len() > MAX_PENDING || self.pending_bytes > MAX_PENDING_BYTES) {
            self.release_oldest(file);
        }
    }

    /// For a call that a later snapshot of its response repeats, perhaps with more of its input.
    pub fn repeat(&mut self, tool_id: &str, input: Option<String>) {
        let length = |input: &Option<String>| input.as_ref().map_or(0, String::len);
        if let Some(tool) = self.find(tool_id).filter(|tool| length(&tool.input) < length(&input)) {
            let growth = length(&input) - length(&tool.input);
            tool.input = input;
            tool.claim.lines += 1;
            self.pending_bytes += growth;
        }
    }

    pub fn note_agent(&mut self, tool_id: &str, agent_id: Label) {
        if let Some(tool) = self.find(tool_id) {
            tool.spawn.agent_id.get_or_insert(agent_id);
        }
    }

    /// The digest of the prompt, if this is a pending call that starts an agent.
    pub fn agent_prompt(&self, tool_id: &str) -> Option<u64> {
        self.pending.iter().find(|tool| tool.tool_id == tool_id)?.spawn.prompt.0.as_deref().map(digest)
    }

    fn find(&mut self, tool_id: &str) -> Option<&mut Tool> {
        self.pending.iter_mut().rfind(|tool| tool.tool_id == tool_id)
    }

    /// Returns the turn of the call, if the call is known. Otherwise the result waits if `may_be_early`.
    pub fn result(
        &mut self,
        result: ToolResult,
        at: Option<Time>,
        may_be_early: bool,
        file: &mut File,
    ) -> Option<TurnId> {
        let place = self.pending.iter().rposition(|tool| tool.tool_id == result.tool_id);
        let pending = place.and_then(|place| self.pending.remove(place));
        self.pending_bytes = self.pending_bytes.saturating_sub(pending.as_ref().map_or(0, Tool::weight));
        let Some(mut tool) = pending.or_else(|| {
            let key = awaiting_key(&result.tool_id);
            file.memory.refer_to(key);
            file.awaiting.remove(&key)
        }) else {
            if may_be_early {
                self.early.push_back((result, at));
            }
            if self.early.len() > MAX_EARLY_RESULTS {
                self.early.pop_front();
                file.orphan_results += 1;
            }
            return None;
        };
        answer(&mut tool, result, at);
        let turn_id = tool.place.turn_id;
        file.rows.tools.push(tool);
        Some(turn_id)
    }

    pub fn end_turn(&mut self, file: &mut File) {
        while !self.pending.is_empty() {
            self.release_oldest(file);
        }
        self.pending_bytes = 0;
        file.orphan_results += self.early.drain(..).len() as u64;
    }

    fn release_oldest(&mut self, file: &mut File) {
        let Some(mut tool) = self.pending.pop_front() else { return };
        self.pending_bytes = self.pending_bytes.saturating_sub(tool.weight());
        let text = (tool.input.take(), tool.spawn.prompt.0.take());
        let key = awaiting_key(&tool.tool_id);
        file.memory.is_new(key);
        file.awaiting.insert(key, tool.clone());
        (tool.input, tool.spawn.prompt.0) = text;
        file.rows.tools.push(tool);
    }
}

fn take_first<T>(items: &mut VecDeque<T>, is_wanted: impl Fn(&T) -> bool) -> Option<T> {
    items.remove(items.iter().position(is_wanted)?)
}

fn answer(tool: &mut Tool, result: ToolResult, at: Option<Time>) {
    let mentioned = result.mentioned_agent_id.filter(|_| tool.spawn.agent_type.is_some());
    tool.spawn.agent_id = result.agent_id.or(tool.spawn.agent_id.take()).or(mentioned);
    tool.spawn.run_id = result.run_id;
    tool.set_result(at, result.output, result.is_error);
    tool.claim.lines += 1;
}
