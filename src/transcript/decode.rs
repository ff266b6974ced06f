//! One JSON record to one [`Line`].

use std::sync::Arc;

use super::content::{Json, Labels};
use super::known::{is_known_field, is_known_line_type};
use super::notes::tally;
use super::reply::{ReplyFields, ReplyReader, meter, tool_result};
use super::speech::{self, Marks};
use super::{Body, Context, Line, ModelCall, Notes, QueueChange, Speech};
use crate::model::{Label, Origin, digest};

/// The top-level fields of a record, gathered in one pass because their order varies.
#[derive(Default)]
struct Fields<'a> {
    kind: &'a str,
    uuid: Json<'a>,
    parent_uuid: Option<&'a str>,
    timestamp: Json<'a>,
    session_id: Option<&'a str>,
    agent_id: Option<&'a str>,
    is_sidechain: bool,
    cwd: Option<&'a str>,
    git_branch: Option<&'a str>,
    version: Option<&'a str>,
    entrypoint: Option<&'a str>,
    prompt_id: Json<'a>,
    forked_from: Json<'a>,
    request_session_id: Option<&'a str>,
    tool_use_result: Json<'a>,
    tool_ends_turn: bool,
    tool_was_abandoned: bool,
    marks: Marks<'a>,
    reply: ReplyFields<'a>,
    has_unknown: bool,
}

impl<'a> Fields<'a> {
    /// False for a field that is not in use.
    fn set(&mut self, key: &str, value: Json<'a>) -> bool {
        match key {
            "type" => self.kind = value.text().unwrap_or_default(),
            "uuid" => self.uuid = value,
            "parentUuid" | "logicalParentUuid" => self.parent_uuid = self.parent_uuid.or(value.name()),
            "timestamp" => self.timestamp = value,
            "sessionId" => self.session_id = value.name(),
            "agentId" => self.agent_id = value.name(),
            "isSidechain" => self.is_sidechain = value.is_true(),
            "cwd" => self.cwd = value.name(),
            "gitBranch" => self.git_branch = value.name(),
            "version" => self.version = value.name(),
            "entrypoint" => self.entrypoint = value.name(),
            "promptId" => self.prompt_id = value,
            "forkedFrom" => self.forked_from = value,
            "requestSessionId" => self.request_session_id = value.name(),
            "toolUseResult" => self.tool_use_result = value,
            "toolEndsTurn" => self.tool_ends_turn = value.is_true(),
            "toolCallEnded" => self.tool_was_abandoned = value.text() == Some("end_unknown"),
            "isMeta" => self.marks.is_meta = value.is_true(),
            "isCompactSummary" => self.marks.is_compact_summary = value.is_true(),
            "origin" => self.marks.origin = value.get("kind").name(),
            "message" => self.reply.message = value,
            "requestId" => self.reply.request_id = value,
            "requestRef" => self.reply.request_ref = value.name(),
            "attributionSkill" => self.reply.skill = value,
            "isApiErrorMessage" => self.reply.is_error = value.is_true(),
            "isAbortedMidStream" | "truncatedAfterOutput" => self.reply.was_cut |= value.is_true(),
            "streamCutCause" => self.reply.was_cut |= value.exists(),
            _ => return false,
        }
        true
    }
}

pub struct Decoder {
    keeps_content: bool,
    labels: Labels,
    context: Arc<Context>,
    /// Whether a line of this chunk had a time. The first one may date the file, whatever it is.
    pub has_time: bool,
    pub notes: Notes,
}

impl Decoder {
    pub fn new(keeps_content: bool) -> Self {
        Self {
            keeps_content,
            labels: Labels::default(),
            context: Arc::default(),
            has_time: false,
            notes: Notes::default(),
        }
    }

    /// `None` for bookkeeping, which most lines are.
    pub fn line(&mut self, record: Json) -> Option<Line> {
        let mut fields = Fields::default();
        for (key, value) in record.fields() {
            if !fields.set(key, value) && !fields.has_unknown {
                fields.has_unknown = !is_known_field(key);
            }
        }
        let body = self.body(record, &fields);
        if (self.has_time || !fields.timestamp.exists()) && matches!(body, Body::Other) && !fields.is_sidechain {
            return None;
        }
        let at = fields.timestamp.time();
        self.has_time |= at.is_some();
        self.notes.unreadable_timestamps += u64::from(at.is_none() && fields.timestamp.exists());
        let copied_from = fields.forked_from.get("sessionId").name().or(fields.request_session_id);
        Some(Line {
            offset: 0,
            index: 0,
            leads: true,
            at,
            uuid: fields.uuid.owned(),
            parent: fields.parent_uuid.filter(|_| fields.is_sidechain).map(digest),
            prompt_id: matches!(body, Body::Speech(_)).then(|| fields.prompt_id.owned()).flatten(),
            copied_from: self.labels.get(copied_from.filter(|id| Some(*id) != fields.session_id)),
            original_uuid: fields.forked_from.get("messageUuid").owned(),
            context: self.context(&fields),
            body,
        })
    }

    fn context(&mut self, fields: &Fields) -> Arc<Context> {
        let last = &*self.context;
        let kept = [&last.session_id, &last.agent_id, &last.cwd, &last.git_branch, &last.version, &last.entrypoint];
        let given =
            [fields.session_id, fields.agent_id, fields.cwd, fields.git_branch, fields.version, fields.entrypoint];
        if last.is_sidechain != fields.is_sidechain || kept.map(Option::as_deref) != given {
            let [session_id, agent_id, cwd, git_branch, version, entrypoint] = given.map(|name| self.labels.get(name));
            let is_sidechain = fields.is_sidechain;
            self.context =
                Arc::new(Context { session_id, agent_id, is_sidechain, cwd, git_branch, version, entrypoint });
        }
        self.context.clone()
    }

    fn body(&mut self, record: Json, fields: &Fields) -> Body {
        if fields.has_unknown && matches!(fields.kind, "user" | "assistant") {
            let is_unknown = |(key, value): &(&str, Json)| !is_known_field(key) && !Fields::default().set(key, *value);
            record.fields().filter(is_unknown).for_each(|(key, _)| tally(&mut self.notes.unknown_fields, key, 1));
        }
        let title = |key, is_custom| record.get(key).owned().map(|text| Body::Title { text, is_custom });
        let body = match fields.kind {
            "assistant" => {
                let (labels, notes) = (&mut self.labels, &mut self.notes);
                ReplyReader { keeps_content: self.keeps_content, labels, notes }.read(&fields.reply)
            }
            "user" => Some(self.user(fields)),
            "progress" => agent_progress(record),
            "attachment" => self.attachment(record.get("attachment"), fields.is_sidechain),
            "system" => system(record),
            "queue-operation" => self.queue_change(record).map(Body::Queue),
            "api-request" => record.get("id").name().map(|id| Body::Request(digest(id))),
            "fork-context-ref" => Some(Body::ForkedAgent),
            "ai-title" => title("aiTitle", false),
            "custom-title" => title("customTitle", true),
            "summary" => (record.get("summary").owned().zip(record.get("leafUuid").name()))
                .map(|(text, leaf)| Body::Summary { text, leaf: digest(leaf) }),
            "cost-state" => {
                let counted_since = record.get("startTime").time();
                record.get("totalCostUSD").number().map(|usd| Body::Cost { usd, counted_since })
            }
            kind if is_known_line_type(kind) => None,
            kind => {
                tally(&mut self.notes.unknown_line_types, if kind.is_empty() { "(none)" } else { kind }, 1);
                None
            }
        };
        body.unwrap_or(Body::Other)
    }

    fn user(&mut self, fields: &Fields) -> Body {
        let message = fields.reply.message;
        let content = if message.text().is_some() { message } else { message.get("content") };
        let (mut results, mut texts) = (Vec::new(), Vec::new());
        for block in content.items() {
            match block.get("type").text() {
                Some("tool_result") => results.extend(tool_result(block, self.keeps_content)),
                _ => texts.push(block.block_text(self.keeps_content)),
            }
        }
        let speech = speech::classify(&texts, &fields.marks);
        if results.is_empty() {
            return Body::Speech(speech);
        }
        // Beside a result, the client writes notes of its own and the images of a file that was read.
        let is_remark = texts
            .iter()
            .any(|text| text != "Tool loaded." && !text.starts_with("[image") && !text.starts_with("[document"));
        // The structured copy describes one result, and does not say which.
        if let [result] = &mut results[..] {
            (result.ends_turn, result.was_abandoned) = (fields.tool_ends_turn, fields.tool_was_abandoned);
            for (key, value) in fields.tool_use_result.fields() {
                match key {
                    "agentId" | "resumedAgentId" => result.agent_id = value.name().map(Label::from),
                    "runId" => result.run_id = value.name().map(Label::from),
                    _ => {}
                }
            }
        }
        Body::Results(results, if is_remark { speech } else { Speech::Silent })
    }

    fn attachment(&mut self, attachment: Json, is_sidechain: bool) -> Option<Body> {
        match attachment.get("type").text()? {
            "queued_command" if attachment.get("commandMode").text().is_none_or(|mode| mode == "prompt") => {
                let marks = Marks {
                    is_meta: attachment.get("isMeta").is_true(),
                    origin: attachment.get("origin").get("kind").name(),
                    ..Marks::default()
                };
                match self.speech(attachment.get("prompt"), &marks) {
                    Speech::Prompt(text, Origin::Human) => Some(Body::QueuedPrompt(text)),
                    Speech::Prompt(text, Origin::Agent) if is_sidechain => Some(Body::QueuedPrompt(text)),
                    _ => None,
                }
            }
            "model_call" => {
                let (sent, came) = (attachment.get("sent"), attachment.get("came"));
                let call = if came.exists() {
                    let meter = meter(came.get("usage"), came.get("stop_reason").exists(), &mut self.labels);
                    ModelCall::Came { request_id: came.get("requestId").owned(), meter }
                } else {
                    let thread = sent.get("from").get("runs").items().next().unwrap_or_default();
                    let agent_id = thread.get("agentId").name().filter(|id| *id != "model-calls").map(Label::from);
                    ModelCall::Sent { model: self.labels.get(sent.get("model").name()), agent_id }
                };
                Some(Body::ModelCall(Box::new(call)))
            }
            _ => None,
        }
    }

    fn queue_change(&self, record: Json) -> Option<QueueChange> {
        let content = record.get("content");
        let text = || match self.speech(content, &Marks::default()) {
            Speech::Prompt(text, Origin::Human) => Some(text),
            _ => None,
        };
        match record.get("operation").text()? {
            "enqueue" => Some(QueueChange::Added(text())),
            "dequeue" => Some(QueueChange::Taken),
            "popAll" => Some(QueueChange::Cleared),
            "remove" => {
                let text = text();
                let is_absorbed = record.get("reason").text().is_none_or(|reason| reason == "absorbed_mid_turn");
                Some(QueueChange::Removed { was_sent: is_absorbed && (text.is_some() || !content.exists()), text })
            }
            _ => None,
        }
    }

    fn speech(&self, content: Json, marks: &Marks) -> Speech {
        let texts: Vec<_> = content.items().map(|block| block.block_text(self.keeps_content)).collect();
        speech::classify(&texts, marks)
    }
}

/// The messages nested in these lines are stale copies of the agent's own file.
fn agent_progress(record: Json) -> Option<Body> {
    let agent_id = record.get("data").get("agentId").name()?.into();
    Some(Body::AgentProgress { agent_id, tool_id: record.get("parentToolUseID").owned()? })
}

fn system(record: Json) -> Option<Body> {
    if let Some(agent_id) = record.get("launchedAgentId").name() {
        return Some(Body::AgentLaunched(agent_id.into()));
    }
    let content = record.get("content").text().filter(|_| record.get("subtype").text() == Some("local_command"))?;
    speech::command(content.trim_start()).map(Body::Speech)
}
