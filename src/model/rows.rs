//! The five kinds of row. `docs/tables.md` describes every column.
//!
//! Columns that start with `_` are the evidence that later runs need once the sources are gone.

use super::{Claim, Label, Meter, Place, Time, Tokens, TurnId};
use crate::columnar::{Transient, record, words};

record! {
    pub struct Session {
        session_id: Label,
        project: Option<Label>,
        title: Option<String>,
        host: Option<Label>,
        user: Option<Label>,
        git_branch: Option<Label>,
        client_version: Option<Label>,
        entrypoint: Option<Label>,
        started_at: Option<Time>,
        ended_at: Option<Time>,
        source_path: Label,
        reported_cost_usd: Option<f64>,
        forked_from: Option<Label>,
        clues: SessionClues,
    }
}

record! {
    pub struct SessionClues as "_" {
        /// How well the file speaks for the session; see [`SessionClues::OWN_FILE`].
        source_kind: i64,
        first_line_at: Option<Time>,
        last_line_at: Option<Time>,
        /// The greatest kind, time and offset of a title wins.
        title_kind: i64,
        title_at: Option<Time>,
        title_offset: i64,
        is_sighted: Transient<bool>,
    }
}

impl Session {
    pub fn forget_title(&mut self) {
        (self.title, self.clues.title_kind, self.clues.title_at, self.clues.title_offset) = Default::default();
    }
}

impl SessionClues {
    pub const OWN_FILE: i64 = 0;
    pub const OTHER_FILE: i64 = 1;
    pub const AGENT_FILE: i64 = 2;
}

words! {
    pub enum Origin {
        Unknown = "unknown",
        Human = "human",
        Notification = "notification",
        Agent = "agent",
    }
}

words! {
    pub enum Status {
        Unanswered = "unanswered",
        Incomplete = "incomplete",
        Complete = "complete",
        Interrupted = "interrupted",
        Error = "error",
    }
}

words! {
    /// How a subagent's turn was tied to what started it, most certain first.
    pub enum LinkSource {
        Declared = "declared",
        Result = "result",
        Resume = "resume",
        Workflow = "workflow",
        Name = "name",
        Command = "command",
        Prompt = "prompt",
        TypeAndTime = "type_and_time",
    }
}

record! {
    pub struct Turn {
        place: Place,
        origin: Origin,
        status: Status,
        error: Option<String>,
        project: Option<Label>,
        git_branch: Option<Label>,
        started_at: Option<Time>,
        ended_at: Option<Time>,
        prompt: Option<String>,
        queued_prompts: Vec<String>,
        skills: Vec<String>,
        response: Option<String>,
        agent_name: Option<Label>,
        agent_description: Option<String>,
        workflow_run_id: Option<Label>,
        derived: Derived,
        claim: Claim,
        clues: TurnClues,
    }
}

record! {
    /// The columns of a turn that follow from other rows. A sighting leaves them blank.
    pub struct Derived {
        agent_type: Option<Label>,
        parent_tool_id: Option<String>,
        link_source: Option<LinkSource>,
        root_turn_id: TurnId,
        depth: i64,
        turn_number: i64,
        continues_turn_id: Option<TurnId>,
        generation_count: i64,
        tool_count: i64,
        tokens: Tokens,
        cost_usd: Option<f64>,
        unpriced_calls: i64,
        output_is_partial: bool,
    }
}

record! {
    pub struct TurnClues as "_" {
        /// The turn's number as its file tells it.
        position: i64,
        /// Equal for a turn and its copies, as is `first_generation_id`. Null with no opener.
        opener_uuid: Option<String>,
        first_generation_id: Option<String>,
        agent: AgentClues,
    }
}

record! {
    /// What ties a subagent's turn to its start, or a command's turn to its agent.
    pub struct AgentClues as "_" {
        declared_tool_id: Option<String>,
        declared_type: Option<Label>,
        prompt_digest: Option<i64>,
        prompt_id: Option<String>,
        launched_agent_id: Option<Label>,
    }
}

record! {
    pub struct Generation {
        generation_id: String,
        message_id: Option<String>,
        request_id: Option<String>,
        place: Place,
        model: Option<Label>,
        started_at: Option<Time>,
        ended_at: Option<Time>,
        stop_reason: Option<Label>,
        text: Option<String>,
        thinking: Option<String>,
        claim: Claim,
    }
}

record! {
    pub struct Tool {
        tool_id: String,
        generation_id: String,
        place: Place,
        name: Label,
        mcp_server: Option<Label>,
        started_at: Option<Time>,
        ended_at: Option<Time>,
        duration_ms: Option<i64>,
        input: Option<String>,
        output: Option<String>,
        /// Null until there is a result.
        is_error: Option<bool>,
        claim: Claim,
        clues: ToolClues,
        spawn: SpawnClues,
    }
}

record! {
    pub struct ToolClues as "_" {
        /// Only a copy of the call has a result so far.
        result_is_borrowed: bool,
    }
}

impl Tool {
    pub fn set_result(&mut self, at: Option<Time>, output: Option<String>, is_error: bool) {
        self.ended_at = at.map(|at| self.started_at.map_or(at, |start| at.max(start)));
        self.duration_ms = self.started_at.zip(self.ended_at).map(|(start, end)| (end.0 - start.0) / 1000);
        self.output = output;
        self.is_error = Some(is_error);
    }
}

record! {
    /// What a tool call says about the subagent that it started.
    pub struct SpawnClues as "_spawned_" {
        agent_id: Option<Label>,
        run_id: Option<Label>,
        agent_name: Option<Label>,
        agent_type: Option<Label>,
        prompt_digest: Option<i64>,
        /// Kept until it is redacted, so that the digest is never that of a secret.
        prompt: Transient<Option<String>>,
    }
}

words! {
    pub enum UsageKind {
        Response = "response",
        Advisor = "advisor",
        Utility = "utility",
    }
}

record! {
    pub struct Usage {
        usage_id: String,
        kind: UsageKind,
        /// Null for a call made outside any response; its turn is found by time.
        generation_id: Option<String>,
        place: Place,
        project: Option<Label>,
        model: Option<Label>,
        started_at: Option<Time>,
        meter: Meter,
        cost_usd: Option<f64>,
        claim: Claim,
    }
}

/// Sightings on their way to a sink.
#[derive(Debug, Default)]
pub struct Rows {
    pub sessions: Vec<Session>,
    pub turns: Vec<Turn>,
    pub generations: Vec<Generation>,
    pub tools: Vec<Tool>,
    pub usage: Vec<Usage>,
    /// The ids that lines in the user's role would have given their turns, had they opened any.
    pub not_opened: Vec<TurnId>,
    /// The digests of the sessions in which copies of forgotten turns were blanked.
    pub with_forgotten_turns: Vec<u64>,
}
