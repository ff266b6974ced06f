//! Assistant lines: their blocks and their usage.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use super::content::{Json, Labels};
use super::notes::tally;
use super::{Block, Body, Call, Notes, Notice, Reply, SideCall, ToolResult};
use crate::model::{Label, Meter, SpawnClues, Tokens, UsageKind, digest, digest_of};

const AGENT_PROMPT: &str = "prompt";

/// The prompt in the stored input of a call that starts an agent.
pub fn agent_prompt(input: &str) -> Option<String> {
    Some(serde_json::from_str::<serde_json::Value>(input).ok()?[AGENT_PROMPT].as_str()?.to_owned())
}

#[derive(Default)]
pub struct ReplyFields<'a> {
    pub message: Json<'a>,
    pub request_id: Json<'a>,
    pub request_ref: Option<&'a str>,
    pub skill: Json<'a>,
    pub is_error: bool,
    pub was_cut: bool,
}

pub struct ReplyReader<'a> {
    pub keeps_content: bool,
    pub labels: &'a mut Labels,
    pub notes: &'a mut Notes,
}

impl ReplyReader<'_> {
    pub fn read(&mut self, fields: &ReplyFields) -> Option<Body> {
        let message = Some(fields.message).filter(|message| message.exists())?;
        let [model, content, usage, stop_reason, id] = message.pick(["model", "content", "usage", "stop_reason", "id"]);
        let (model, id) = (model.name(), id.name());
        if model == Some("<synthetic>") || fields.is_error && usage.get("output_tokens").count() == 0 {
            return notice(content.content_text(self.keeps_content), fields).map(Body::Notice);
        }
        let stop_reason = self.labels.get(stop_reason.name());
        let mut meter = meter(usage, stop_reason.is_some(), self.labels);
        // After a broken stream the client writes the rest of the response under a phantom id.

        let real_id = id.and_then(|id| id.strip_prefix("msg_cut_"));
        if real_id.is_some() || fields.was_cut {
            meter.cut();
        }

        let mut content_digest = 0_u64;
        let mut blocks = Vec::with_capacity(1);
        for json in content.items() {
            let kind = json.get("type").text().unwrap_or("text");
            let identity = json
                .pick(["text", "id", "tool_use_id", "signature", "thinking", "data"])
                .into_iter()
                .find_map(Json::name);
            let identity = identity.or(json.text()).unwrap_or(kind);
            content_digest = digest_of(&[&content_digest.to_le_bytes(), kind.as_bytes(), identity.as_bytes()]);
            blocks.extend(self.block(kind, json));
        }
        Some(Body::Reply(Box::new(Reply {
            message_id: real_id.or(id).map(str::to_owned),
            request_id: fields.request_id.owned(),
            request: fields.request_ref.map(digest),
            model: self.labels.get(model),
            side_calls: self.side_calls(usage),
            stop_reason,
            meter,
            blocks,
            content_digest,
            skill: fields.skill.owned(),
        })))
    }

    fn block(&mut self, kind: &str, json: Json) -> Option<Block> {
        match kind {
            "text" | "image" | "document" => Some(Block::Text(json.block_text(self.keeps_content).into_owned())),
            "thinking" => Some(Block::Thinking(json.get("thinking").owned().unwrap_or_default())),
            "redacted_thinking" => Some(Block::Thinking(String::new())),
            "tool_use" | "server_tool_use" | "mcp_tool_use" => {
                Some(Block::Call(Box::new(self.call(json, kind != "tool_use"))))
            }
            kind if kind.ends_with("_tool_result") => tool_result(json, self.keeps_content).map(Block::Result),
            kind => {
                tally(&mut self.notes.unknown_block_types, kind, 1);
                None
            }
        }
    }

    fn call(&mut self, json: Json, runs_on_server: bool) -> Call {
        let (name, input) = (json.get("name").text().unwrap_or_default(), json.get("input"));
        let mcp_server = name
            .strip_prefix("mcp__")
            .and_then(|rest| rest.split("__").next())
            .or_else(|| json.get("server_name").name());
        let mut spawn = SpawnClues::default();
        if matches!(name, "Task" | "Agent") {
            spawn.agent_type = self.labels.get(input.get("subagent_type").name().or(Some("general-purpose")));
            spawn.agent_name = input.get("name").name().map(Label::from);
            spawn.agent_id = input.get("resume").name().map(Label::from);
            spawn.prompt.0 = input.get(AGENT_PROMPT).name().map(|prompt| prompt.trim().to_owned());
        }
        Call {
            id: json.get("id").owned(),
            name: self.labels.get(Some(name)).unwrap_or_default(),
            mcp_server: self.labels.get(mcp_server),
            input: self.keeps_content.then(|| if input.exists() { input.encode() } else { "{}".to_owned() }),
            runs_on_server,
            skill: (name == "Skill").then(|| input.get("skill").owned().or(input.get("command").owned())).flatten(),
            spawn,
        }
    }

    fn side_calls(&mut self, usage: Json) -> Vec<SideCall> {
        let side_call = |step: Json| {
            let kind = match step.get("type").text()? {
                "advisor_message" => UsageKind::Advisor,
                "compaction" => UsageKind::Utility,
                _ => return None,
            };
            Some(SideCall {
                kind,
                model: self.labels.get(step.get("model").name()),
                meter: meter(step, true, self.labels),
            })
        };
        usage.get("iterations").items().filter_map(side_call).collect()
    }
}

fn notice(text: String, fields: &ReplyFields) -> Option<Notice> {
    if fields.is_error {
        return Some(Notice::Error { text, stream_was_cut: fields.was_cut });
    }
    match text.as_str() {
        "" | "(no content)" => None,
        "No response requested." => Some(Notice::Resumed),
        _ => Some(Notice::PartialText(text)),
    }
}

pub fn meter(usage: Json, has_stopped: bool, labels: &mut Labels) -> Meter {
    let mut meter = Meter::default();
    let mut tokens = Tokens::default();
    let mut cache_writes = 0;
    for (key, value) in usage.fields() {
        match key {
            "input_tokens" => tokens.input_tokens = value.count(),
            "output_tokens" => tokens.output_tokens = value.count(),
            "cache_read_input_tokens" => tokens.cache_read_tokens = value.count(),
            "cache_creation_input_tokens" => cache_writes = value.count(),
            "cache_creation" => {
                tokens.cache_write_5m_tokens = value.get("ephemeral_5m_input_tokens").count();
                tokens.cache_write_1h_tokens = value.get("ephemeral_1h_input_tokens").count();
            }
            "output_tokens_details" => {
                meter.thinking_tokens = Some(value.get("thinking_tokens")).filter(|n| n.exists()).map(Json::count)
            }
            "server_tool_use" => meter.web_search_requests = value.get("web_search_requests").count(),
            "speed" => meter.speed = labels.get(value.name()),
            "service_tier" => meter.service_tier = labels.get(value.name()),
            "inference_geo" => meter.inference_geo = labels.get(value.name()),
            _ => {}
        }
    }
    tokens.cache_write_5m_tokens = tokens.cache_write_5m_tokens.max(cache_writes - tokens.cache_write_1h_tokens);
    Meter { tokens, output_is_partial: !has_stopped || tokens.output_tokens == 0, ..meter }
}

pub fn tool_result(block: Json, keeps_content: bool) -> Option<ToolResult> {
    let content = block.get("content");
    let is_server_error = content.get("type").text().is_some_and(|kind| kind.ends_with("_error"));
    let last_text = content.items().last().and_then(|block| block.text().or(block.get("text").text()));
    Some(ToolResult {
        tool_id: block.get("tool_use_id").owned()?,
        output: keeps_content.then(|| content.content_text(true)),
        is_error: block.get("is_error").is_true() || is_server_error,
        mentioned_agent_id: last_text.and_then(mentioned_agent_id),
        ..ToolResult::default()
    })
}

/// The client names the agent in a trailer of at most a few lines.
fn mentioned_agent_id(text: &str) -> Option<Label> {
    const TRAILER_BYTES: usize = 1500;
    static MARK: LazyLock<Finder> = LazyLock::new(|| Finder::new("agentId: "));
    let trailer = text.len().saturating_sub(TRAILER_BYTES);
    let start = trailer + MARK.find_iter(&text.as_bytes()[trailer..]).last()? + MARK.needle().len();
    let id = text[start..].split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '-' | '_')).next()?;
    // An answer about code may well say `agentId: string`.
    id.contains(|c: char| c.is_ascii_digit()).then(|| id.into())
}
