//! The observations of one turn that are finished and have not gone out yet.

use anyhow::{Context, Result};
use memchr::memmem;
use parking_lot::RwLock;
use serde_json::json;

use super::bundle::{Bundle, BundleReader};
use super::text::{Excerpt, prefix};
use super::{Kind, Level, Observation, Pace, Payload, Placement, Staged, StagedTurn, chat};
use crate::langfuse::ids::SpanId;
use crate::langfuse::ledger::{Ledger, State};
use crate::model::{Status, Time, Tool, Turn, Usage, UsageKind};
use crate::redact::MARK;

pub struct Observer<'a> {
    pub staged: &'a Staged,
    pub ledger: &'a RwLock<Ledger>,
    pub max_chars: usize,
}

/// What is left of a turn after this look at it.
#[derive(Default)]
pub struct Verdict {
    pub unfinished: u64,
    pub is_unconfirmed: bool,
}

type Emit<'a> = &'a mut dyn FnMut(&Observation) -> Result<()>;

/// One turn being looked at.
struct Visit<'a> {
    observer: &'a Observer<'a>,
    turn: &'a StagedTurn,
    placement: &'a Placement,
    pace: &'a Pace,
    has_children: bool,
    verdict: Verdict,
}

fn redactions<'a>(texts: impl IntoIterator<Item = &'a Excerpt>) -> usize {
    texts.into_iter().filter_map(Excerpt::as_str).map(|text| memmem::find_iter(text.as_bytes(), MARK).count()).sum()
}

impl Observer<'_> {
    pub fn observe(
        &self,
        turn: &StagedTurn,
        placement: &Placement,
        pace: &Pace,
        reader: &mut BundleReader,
        emit: Emit,
    ) -> Result<Verdict> {
        let has_children = self.ledger.read().trace_of(placement.span.as_parent()).is_some();
        let mut visit = Visit { observer: self, turn, placement, pace, has_children, verdict: Verdict::default() };
        let own = reader.read(turn.link)?;
        let (row, texts) = own.turn.as_ref().context("a staged turn is missing")?;
        let mut previous = Bundle::default();
        for (index, (_, link)) in turn.generations.iter().enumerate() {
            let bundle = reader.read(*link)?;
            let input = || if index == 0 { chat::prompts(texts[0].as_str()) } else { chat::results(&previous.tools) };
            visit.generation(&bundle, index + 1, input, emit)?;
            bundle.tools.iter().try_for_each(|(tool, texts)| visit.tool(tool, texts, emit))?;
            previous = bundle;
        }
        own.usage.iter().try_for_each(|usage| visit.side_call(usage, true, emit))?;
        visit.root(row, texts, emit)?;
        Ok(visit.verdict)
    }
}

impl<'a> Visit<'a> {
    fn is_due(&mut self, id: SpanId, is_finished: bool) -> bool {
        let state = self.observer.ledger.read().state(id);
        let is_ready = is_finished && self.pace.may_go;
        self.verdict.is_unconfirmed |= state == State::Sending;
        self.verdict.unfinished += u64::from(state == State::Unsent && !is_ready);
        self.has_children |= state == State::Unsent;
        state == State::Unsent && is_ready
    }

    fn blank(&self, id: SpanId, kind: Kind, name: String, start: Option<Time>, end: Option<Time>) -> Observation<'a> {
        let start = start.unwrap_or(self.turn.started_at);
        Observation {
            trace: &self.placement.trace,
            id,
            parent: Some(self.placement.span),
            kind,
            name,
            start,
            end: end.unwrap_or(start).max(start),
            input: None,
            output: None,
            trouble: None,
            metadata: Vec::new(),
            tags: Vec::new(),
            usage: None,
            mark: None,
            redactions: 0,
        }
    }

    fn generation(
        &mut self,
        bundle: &Bundle,
        number: usize,
        input: impl Fn() -> Option<Payload<'static>>,
        emit: Emit,
    ) -> Result<()> {
        let (row, texts) = bundle.generation.as_ref().context("a staged generation is missing")?;
        let is_finished = number < self.turn.generations.len() || self.pace.is_answered;
        let (id, [text, thinking]) = (SpanId::of_call(&row.generation_id), texts);
        if self.is_due(id, is_finished) {
            let mut observation =
                self.blank(id, Kind::Generation, format!("Claude Response {number}"), row.started_at, row.ended_at);
            observation.usage = bundle.usage.iter().find(|usage| usage.kind == UsageKind::Response);
            (observation.input, observation.output) =
                (input(), chat::answer(text.as_str(), thinking.as_str(), &bundle.tools));
            let was_cut = observation.usage.is_some_and(|usage| usage.meter.stream_was_cut);
            observation.trouble = was_cut.then_some((Level::Warning, "The response broke off"));
            observation.redactions = redactions(texts);
            observation.note("message_id", &row.message_id);
            observation.note("call_index", number);
            observation.note("request_id", &row.request_id);
            observation.note("stop_reason", &row.stop_reason);
            observation.note("output_is_partial", observation.usage.map(|usage| usage.meter.output_is_partial));
            observation.note("text_meta", &text.meta);
            observation.note("thinking_meta", &thinking.meta);
            emit(&observation)?;
        }
        let mut side_calls = bundle.usage.iter().filter(|usage| usage.kind != UsageKind::Response);
        side_calls.try_for_each(|usage| self.side_call(usage, is_finished, emit))
    }

    fn side_call(&mut self, usage: &Usage, is_finished: bool, emit: Emit) -> Result<()> {
        let id = SpanId::of_call(&usage.usage_id);
        if !self.is_due(id, is_finished) {
            return Ok(());
        }
        let name = if usage.kind == UsageKind::Advisor { "Advisor" } else { "Utility Call" };
        emit(&Observation {
            usage: Some(usage),
            ..self.blank(id, Kind::Generation, name.to_owned(), usage.started_at, None)
        })
    }

    fn tool(&mut self, row: &Tool, texts: &[Excerpt; 2], emit: Emit) -> Result<()> {
        let (id, [input, output]) = (SpanId::of_tool(row), texts);

        if !self.is_due(id, row.is_error.is_some() || self.pace.is_abandoned) {
            return Ok(());
        }
        let mut observation = self.blank(id, Kind::Tool, format!("Tool: {}", row.name), row.started_at, row.ended_at);
        observation.input = input
            .as_str()
            .map(|text| if input.meta.is_none() { Payload::Json(text.into()) } else { Payload::Text(text) });
        observation.output = output.as_str().map(Payload::Text);
        observation.trouble = match row.is_error {
            Some(true) => Some((Level::Error, output.as_str().map_or("The tool failed", |text| prefix(text, 200)))),
            Some(false) => None,
            None => Some((Level::Warning, "The call has no result")),
        };
        observation.redactions = redactions(texts);
        observation.note("tool_name", &row.name);
        observation.note("tool_id", &row.tool_id);
        observation.note("mcp_server", &row.mcp_server);
        observation.note("input_meta", &input.meta);
        observation.note("output_meta", &output.meta);
        emit(&observation)
    }

    fn root(&mut self, row: &Turn, texts: &[Excerpt; 2], emit: Emit) -> Result<()> {
        let (Placement { span, parent, trace, .. }, [prompt, response]) = (self.placement, texts);
        let mark = row.clues.opener_uuid.as_deref().map(|uuid| SpanId::of_opener(uuid, self.turn.started_at.0));
        let is_copy = mark.is_some_and(|mark| {
            self.observer.ledger.read().trace_of(mark).is_some_and(|known| known.trace.id != trace.id)
        });
        let stands_alone = self.turn.generations.is_empty() && row.status != Status::Unanswered && !is_copy;

        if !(self.has_children || stands_alone) || !self.is_due(*span, self.pace.is_finished) {
            return Ok(());
        }
        let cut = |text| prefix(text, self.observer.max_chars);
        let kind = if row.place.agent_id.is_some() { Kind::Agent } else { Kind::Turn };
        let name = if kind == Kind::Turn { trace.name.to_string() } else { self.turn.name() };
        let mut observation =
            Observation { parent: *parent, mark, ..self.blank(*span, kind, name, row.started_at, row.ended_at) };
        observation.input =
            chat::prompts(prompt.as_str().into_iter().chain(row.queued_prompts.iter().map(String::as_str).map(cut)));
        observation.output = chat::answer(response.as_str(), None, &[]);
        observation.trouble = match row.status {
            Status::Error => Some((Level::Error, row.error.as_deref().map_or("API error", cut))),
            Status::Interrupted => Some((Level::Warning, "Interrupted")),
            _ => None,
        };
        observation.redactions =
            redactions([prompt]) + row.queued_prompts.iter().map(|text| text.matches(MARK).count()).sum::<usize>();
        observation.tags = row.skills.iter().map(|skill| format!("skill:{skill}")).collect();
        let (derived, tokens) = (&row.derived, &row.derived.tokens);
        observation.note("transcript_path", self.observer.staged.source_paths.get(&row.place.session_id));
        observation.note("project", &row.project);
        observation.note("git_branch", &row.git_branch);
        observation.note("origin", row.origin.word());
        observation.note("status", row.status.word());
        observation.note("tool_count", derived.tool_count);
        observation.note("model_call_count", derived.generation_count);
        let mut usage_total = json!(tokens);
        usage_total["total_tokens"] = json!(tokens.prompt_size() + tokens.output_tokens);
        observation.note("usage_total", usage_total);
        observation.note("user_text_meta", &prompt.meta);
        observation.note("final_text_meta", &response.meta);
        observation.note("agent_id", &row.place.agent_id);
        observation.note("agent_type", &derived.agent_type);
        observation.note("agent_description", row.agent_description.as_deref().map(cut));
        observation.note("link_source", derived.link_source.map(|source| source.word()));
        emit(&observation)
    }
}
