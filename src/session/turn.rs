//! One turn while its lines come in.

use super::file::File;
use crate::model::{Generation, Label, Origin, Place, Rank, Status, Time, Turn, TurnId, digest};
use crate::transcript::Line;

pub struct OpenTurn {
    pub row: Turn,
    pub is_selected: bool,
    /// The signs of a copy that all of the turn's rows share.
    pub copy_signs: i64,
    /// The best guess at when the next request goes out.
    pub last_event_at: Option<Time>,
    pub prompt_id: Option<String>,
    /// A response has named the same session as the opener.
    pub has_own_reply: bool,
    /// The client was restarted since the latest response.
    pub was_abandoned: bool,
    /// The generation whose text is the turn's response so far.
    answer: Option<String>,
    /// Queued prompts as the queue logged them, for a client that wrote no better record.
    pub dequeued: Vec<String>,
}

impl OpenTurn {
    /// Starts a turn at `line`. With no `prompt`, the line is a response that has no opener.
    pub fn new(
        line: &Line,
        prompt: Option<(String, Origin)>,
        agent_id: Option<Label>,
        position: i64,
        file: &mut File,
    ) -> Self {
        let session_id = file.session_of(line);
        let at = line.at.or(file.clock.latest);
        let uuid = line.uuid.clone().unwrap_or_else(|| {
            let text = prompt.as_ref().map_or("", |(text, _)| text);
            format!("{}-{:x}", line.at.map_or(position, |at| at.0), digest(text))
        });
        let copy_signs =
            if file.is_copy(line) { Rank::MARKED } else { 0 } | if agent_id.is_some() { Rank::IN_SUBAGENT } else { 0 };
        let mut row = Turn {
            project: line.context.cwd.clone(),
            git_branch: line.context.git_branch.clone(),
            started_at: at,
            ended_at: at,
            claim: file.claim(copy_signs | Rank::UNANSWERED, at),
            ..Turn::default()
        };
        row.clues.position = position;
        if let Some((text, origin)) = prompt {
            let is_command = text.starts_with('/');
            row.origin = if agent_id.is_some() && origin == Origin::Human { Origin::Agent } else { origin };
            row.prompt = Some(text);
            row.clues.opener_uuid = Some(line.original_uuid.clone().unwrap_or_else(|| uuid.clone()));
            row.clues.agent.prompt_id = line.prompt_id.clone().filter(|_| is_command || agent_id.is_some());
        }
        if agent_id.is_some() {
            let sidecar = &file.sidecar;
            (row.agent_name, row.agent_description) = (sidecar.name.clone(), sidecar.description.clone());
            (row.clues.agent.declared_tool_id, row.clues.agent.declared_type) =
                (sidecar.tool_id.clone(), sidecar.agent_type.clone());
            row.workflow_run_id = file.identity.workflow_run_id.clone();
        }
        let is_selected = file.selects(&session_id, at, row.project.as_deref());
        row.place = Place { turn_id: TurnId::new(&session_id, agent_id.as_deref(), &uuid), session_id, agent_id };
        Self {
            row,
            is_selected,
            copy_signs,
            last_event_at: at,
            prompt_id: line.prompt_id.clone(),
            has_own_reply: false,
            was_abandoned: false,
            answer: None,
            dequeued: Vec::new(),
        }
    }

    pub fn id(&self) -> TurnId {
        self.row.place.turn_id
    }

    /// Counts a line that carries the turn forward.
    pub fn advance(&mut self, at: Option<Time>) {
        self.row.claim.lines += 1;
        self.row.started_at = self.row.started_at.or(at);
        self.row.ended_at = self.row.ended_at.max(at);
        self.last_event_at = self.last_event_at.max(at);
    }

    /// Whether the model can still be expected to go on at this time.
    pub fn is_at_work(&self, at: Option<Time>) -> bool {
        const LONGEST_SILENCE: i64 = 600 * Time::SECOND;
        let has_gone_quiet = self.last_event_at.zip(at).is_some_and(|(last, at)| at.0 - last.0 > LONGEST_SILENCE);
        self.row.status == Status::Incomplete && !self.was_abandoned && !has_gone_quiet
    }

    pub fn set_status(&mut self, status: Status) {
        self.row.status = status;
        self.row.error = None;
    }

    /// The turn is a copy exactly when its first generation is.
    pub fn begin_generation(&mut self, generation: &Generation) {
        if self.row.clues.first_generation_id.is_none() {
            self.row.clues.first_generation_id = Some(generation.generation_id.clone());
            self.row.claim.rank = generation.claim.rank;
        }
    }

    pub fn add_skill(&mut self, skill: Option<String>) {
        let skills = &mut self.row.skills;
        skills.extend(skill.filter(|skill| !skills.contains(skill)));
    }

    /// Notes that this generation has the latest text, which may still grow.
    pub fn answer_with(&mut self, generation: &Generation) {
        if generation.text.is_some() && self.answer.as_ref() != Some(&generation.generation_id) {
            self.answer = Some(generation.generation_id.clone());
        }
    }

    pub fn take_answer_from(&mut self, generation: &Generation) {
        if self.answer.take_if(|id| *id == generation.generation_id).is_some() {
            self.row.response = generation.text.clone();
        }
    }

    /// For an answer that is in no generation.
    pub fn set_response(&mut self, text: String) {
        (self.answer, self.row.response) = (None, Some(text));
    }

    pub fn finish(mut self, file: &mut File) {
        if self.row.queued_prompts.is_empty() {
            self.row.queued_prompts = self.dequeued;
        }
        if self.is_selected {
            file.rows.turns.push(self.row);
        }
    }
}
