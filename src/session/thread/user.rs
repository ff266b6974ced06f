//! Lines in the user's role: prompts, commands, tool results and what the client injects.

use std::mem;

use super::{Fork, Thread};
use crate::model::{Origin, Status, Time};
use crate::session::file::File;
use crate::transcript::{Line, Speech, ToolResult};

/// How long after a command's last line the client may still be writing on its account.
const COMMAND_ECHO: i64 = 60 * Time::SECOND;

impl Thread {
    /// Prompts that were queued together are written at once, under one id.
    pub(super) fn shares_turn(&self, line: &Line, origin: Origin) -> bool {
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

    pub(super) fn speech(&mut self, line: Line, speech: Speech, file: &mut File) {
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
                None => (self.command_heard_at, self.candidate) = (line.at, Some((line, text))),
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
        let is_soon_after_command =
            self.command_heard_at.zip(line.at).is_some_and(|(heard, at)| at.0 - heard.0 < COMMAND_ECHO);
        match speech {
            Speech::Interrupt if is_interrupt && self.candidate.is_some() => _ = self.turn_for(line, file),
            Speech::Silent | Speech::CommandOutput(_) => self.command_heard_at = line.at,
            // What wakes the model now, such as a schedule, has nothing to do with that command.
            Speech::Injected { .. } if self.command_heard_at.is_some() && !is_soon_after_command => {
                self.candidate = None
            }
            _ => {}
        }
        let Some(turn) = &mut self.turn else { return };
        match speech {
            // It was a command such as `/compact` that was stopped.
            Speech::Interrupt if is_soon_after_command && turn.row.status == Status::Complete => {}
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

    pub(super) fn results(&mut self, line: Line, results: Vec<ToolResult>, speech: Speech, file: &mut File) {
        if let (Fork::BeforePrompt(_), Some(turn)) = (mem::take(&mut self.fork), &mut self.turn) {
            if let Speech::Prompt(text, _) = speech {
                turn.row.prompt = Some(text);
            }
            return turn.advance(line.at);
        }
        let mut is_news = false;
        for result in results {
            let (was_abandoned, at) = (result.was_abandoned, line.at.filter(|_| !result.was_abandoned));
            let status = if result.ends_turn { Status::Complete } else { Status::Incomplete };
            let may_be_early = !self.is_replaying && self.turn.as_ref().is_some_and(|turn| turn.is_selected);
            let answered = self.calls.result(result, at, may_be_early, file);
            if let Some(turn) = self.turn.as_mut().filter(|turn| answered == Some(turn.id())) {
                self.responses.inputs_seen += 1;
                turn.advance(at);
                (is_news, turn.was_abandoned) = (true, was_abandoned);
                self.candidate.take_if(|_| !was_abandoned);
                if !matches!(turn.row.status, Status::Interrupted | Status::Error) {
                    turn.set_status(status);
                }
            }
        }
        match (speech, &mut self.turn) {
            (Speech::Interrupt, _) => self.aside(&line, Speech::Interrupt, file),
            // A remark that the user added when approving the call.
            (Speech::Prompt(text, Origin::Human), Some(turn)) if is_news => turn.row.queued_prompts.push(text),
            _ => {}
        }
    }
}
