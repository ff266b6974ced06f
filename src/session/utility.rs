//! `calls.jsonl.record`, where the usage of compaction and other side calls is kept.

use foldhash::HashMap;

use super::file::File;
use crate::model::{Label, Place, Rank, Time, TurnId, Usage, UsageKind, digest};
use crate::transcript::{Body, Line, ModelCall};

#[derive(Clone, Default)]
struct Sent {
    model: Option<Label>,
    agent_id: Option<Label>,
    at: Option<Time>,
}

#[derive(Default)]
pub struct UtilityCalls {
    /// Calls overlap, so each is followed down its parent chain, by the uuid of its latest line.
    in_flight: HashMap<u64, Sent>,
    latest: Sent,
}

impl UtilityCalls {
    pub fn line(&mut self, line: Line, file: &mut File) {
        let mut sent = line.parent.and_then(|parent| self.in_flight.remove(&parent));
        if let Body::ModelCall(call) = &line.body {
            match &**call {
                ModelCall::Sent { model, agent_id } => {
                    self.latest = Sent { model: model.clone(), agent_id: agent_id.clone(), at: line.at };
                    sent = Some(self.latest.clone());
                }
                ModelCall::Came { request_id, meter } => {
                    let Sent { model, agent_id, at } = sent.take().unwrap_or_else(|| self.latest.clone());
                    let (session_id, started_at, project) =
                        (file.session_of(&line), at.or(line.at), line.context.cwd.clone());
                    let is_wanted =
                        meter.tokens != Default::default() && !(agent_id.is_some() && file.selection.skips_subagents);
                    if !is_wanted || !file.selects(&session_id, started_at, project.as_deref()) {
                        return;
                    }
                    let id = request_id
                        .clone()
                        .or(line.uuid.clone())
                        .unwrap_or_else(|| format!("{session_id}:{}", line.offset));
                    let claim = file.claim(if file.is_copy(&line) { Rank::MARKED } else { 0 }, line.at);
                    file.rows.usage.push(Usage {
                        usage_id: format!("{id}:utility"),
                        kind: UsageKind::Utility,
                        generation_id: None,
                        place: Place { turn_id: TurnId::default(), session_id, agent_id },
                        project,
                        model,
                        started_at,
                        meter: meter.clone(),
                        cost_usd: None,
                        claim,
                    });
                }
            }
        }
        self.in_flight.extend(line.uuid.as_deref().map(digest).zip(sent));
    }
}
