//! One response while its lines come in.

use foldhash::HashSet;

use super::identity::{Trust, prompt_digest, prompts_differ};
use crate::model::{Generation, Label, Meter, Rank, Rows, TurnId, Usage, UsageKind, digest_of};
use crate::transcript::{Block, Reply, SideCall};

pub struct Response {
    pub row: Generation,
    pub message_key: u64,
    pub qualifier: u64,
    /// The digest by which an `api-request` line names it.
    pub request: Option<u64>,
    pub project: Option<Label>,
    pub is_selected: bool,
    /// How many inputs the thread had had at the latest line.
    pub inputs_seen: u64,
    pub waits_for_tools: bool,
    pub meter: Meter,
    side_calls: Vec<SideCall>,
    /// The digests of the blocks so far; some clients repeat them on every line.
    first_blocks: [u64; 4],
    blocks: HashSet<u64>,
    /// Where the latest block starts in the text, and in the thinking.
    latest_starts: [usize; 2],
}

impl Response {
    pub fn new(row: Generation, message_key: u64, qualifier: u64, project: Option<Label>, is_selected: bool) -> Self {
        Self {
            row,
            message_key,
            qualifier,
            request: None,
            project,
            is_selected,
            inputs_seen: 0,
            waits_for_tools: false,
            meter: Meter { output_is_partial: true, ..Meter::default() },
            side_calls: Vec::new(),
            first_blocks: [0; 4],
            blocks: HashSet::default(),
            latest_starts: [0; 2],
        }
    }

    /// Whether a line with the same message id belongs to this response. Some relays have only one id.
    pub fn is_continued_by(&self, reply: &Reply, turn_id: TurnId, inputs_seen: u64) -> bool {
        let is_same_request =
            self.row.request_id.as_ref().zip(reply.request_id.as_ref()).map(|(ours, theirs)| ours == theirs);
        let has_other_prompt = prompts_differ(prompt_digest(&self.meter.tokens), prompt_digest(&reply.meter.tokens));
        let follows_input = inputs_seen != self.inputs_seen;
        let follows_opener = turn_id != self.row.place.turn_id;
        let trust = Trust::of(reply.message_id.as_deref());
        if trust == Trust::Provider {
            let had_ended = self.row.stop_reason.as_deref() == Some("end_turn");
            return is_same_request == Some(true)
                || !(follows_input && has_other_prompt || follows_opener && had_ended);
        }
        if !follows_input {
            return is_same_request.unwrap_or(!has_other_prompt);
        }
        // Results come between the lines of a response only while it is making more calls.
        let makes_more_calls =
            matches!(reply.blocks.first(), Some(Block::Call(_))) || reply.stop_reason.as_deref() == Some("tool_use");
        let is_still_streaming =
            trust == Trust::Gateway && reply.meter.tokens.prompt_size() > 0 && reply.stop_reason.is_none();
        !has_other_prompt && !follows_opener && is_same_request.unwrap_or(makes_more_calls || is_still_streaming)
    }

    /// Takes in all of a line but its blocks.
    pub fn absorb(&mut self, reply: &mut Reply) {
        self.row.request_id = self.row.request_id.take().or(reply.request_id.take());
        self.row.model = self.row.model.take().or(reply.model.take());
        self.row.stop_reason = reply.stop_reason.take().or(self.row.stop_reason.take());
        self.request = self.request.or(reply.request);
        self.meter.absorb(std::mem::take(&mut reply.meter));
        for (index, side_call) in reply.side_calls.drain(..).enumerate() {
            match self.side_calls.get_mut(index) {
                Some(known) => known.meter.absorb(side_call.meter),
                None => self.side_calls.push(side_call),
            }
        }
    }

    /// Whether the response did not have this block before.
    pub fn is_new_block(&mut self, kind: &str, identity: &str) -> bool {
        let block = digest_of(&[kind.as_bytes(), identity.as_bytes()]);
        // Few responses have more, and a set for each would cost more than the rest of it.
        match self.first_blocks.iter_mut().find(|known| [0, block].contains(known)) {
            Some(known) => std::mem::replace(known, block) == 0,
            None => self.blocks.insert(block),
        }
    }

    pub fn add_text(&mut self, block: String, is_thinking: bool) {
        if block.is_empty() || !self.is_new_block(if is_thinking { "thinking" } else { "text" }, &block) {
            return;
        }
        let start = &mut self.latest_starts[usize::from(is_thinking)];
        match if is_thinking { &mut self.row.thinking } else { &mut self.row.text } {
            // A later snapshot of the same block.
            Some(text) if block.starts_with(&text[*start..]) => text.replace_range(*start.., &block),
            Some(text) => {
                text.push('\n');
                *start = text.len();
                text.push_str(&block);
            }
            empty => *empty = Some(block),
        }
    }

    pub fn finish(self, rows: &mut Rows) {
        if !self.is_selected {
            return;
        }
        let row = self.row;
        let usage = |usage_id, kind, model: Option<Label>, meter| Usage {
            usage_id,
            kind,
            generation_id: Some(row.generation_id.clone()),
            place: row.place.clone(),
            project: self.project.clone(),
            model,
            started_at: row.started_at,
            meter,
            cost_usd: None,
            claim: row.claim,
        };
        rows.usage.push(usage(row.generation_id.clone(), UsageKind::Response, row.model.clone(), self.meter));
        for (SideCall { kind, model, meter }, number) in self.side_calls.into_iter().zip(1..) {
            let model = model.or(row.model.clone().filter(|_| kind == UsageKind::Utility));
            rows.usage.push(usage(format!("{}:{number}", row.generation_id), kind, model, meter));
        }
        // A replay may raise a count, but the text is already known.
        if row.claim.rank.copy_signs & Rank::REPLAYED == 0 {
            rows.generations.push(row);
        }
    }
}
