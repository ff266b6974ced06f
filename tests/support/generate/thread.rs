//! Builds the lines of one thread, a second apart.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const MODEL: &str = "claude-sonnet-4-6";
pub const PROJECT: &str = "-work-atlas";
/// 2026-03-02T10:00:00Z
pub const START: i64 = 1_772_445_600;

pub fn uuid(name: &str) -> String {
    let hex = hex::encode(Sha256::digest(name));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-")
}

/// An id as the API issues them.
pub fn api_id(prefix: &str, name: &str) -> String {
    format!("{prefix}_01{}", &hex::encode(Sha256::digest(name))[..22])
}

pub fn timestamp(second: i64) -> String {
    format!("{:.3}", jiff::Timestamp::from_second(second).unwrap())
}

pub fn text(text: &str) -> Value {
    json!({ "type": "text", "text": text })
}

pub fn call(id: &str, name: &str, input: Value) -> Value {
    json!({ "type": "tool_use", "id": id, "name": name, "input": input })
}

/// Merges objects key by key; a null takes the key out.
pub fn patch(value: &mut Value, changes: &Value) {
    match (value.as_object_mut(), changes.as_object()) {
        (Some(fields), Some(changes)) => {
            for (key, change) in changes {
                if change.is_null() {
                    fields.remove(key);
                } else {
                    patch(fields.entry(key).or_insert(Value::Null), change);
                }
            }
        }
        _ => *value = changes.clone(),
    }
}

#[derive(Clone)]
pub struct Thread {
    pub session: String,
    pub agent: Option<String>,
    pub second: i64,
    pub lines: Vec<Value>,
}

impl Thread {
    pub fn new(session: &str) -> Self {
        Self { session: uuid(session), agent: None, second: START, lines: Vec::new() }
    }

    /// A subagent that starts now.
    pub fn agent(&self, id: &str) -> Self {
        Self { session: self.session.clone(), agent: Some(id.to_owned()), second: self.second, lines: Vec::new() }
    }

    /// A new session, a day later, with a copy of these lines.
    pub fn fork(&self, session: &str, mut change: impl FnMut(&mut Value, &str)) -> Self {
        let mut fork = Self { session: uuid(session), second: self.second + 86_400, ..self.clone() };
        fork.lines.iter_mut().for_each(|line| change(line, &fork.session));
        fork
    }

    pub fn path(&self) -> String {
        match &self.agent {
            Some(agent) => format!("{PROJECT}/{}/subagents/agent-{agent}.jsonl", self.session),
            None => format!("{PROJECT}/{}.jsonl", self.session),
        }
    }

    pub fn bytes(&self) -> Vec<u8> {
        self.lines.iter().flat_map(|line| format!("{line}\n").into_bytes()).collect()
    }

    /// Adds a line with no more than these fields.
    pub fn bare(&mut self, line: Value) -> &mut Self {
        self.lines.push(line);
        self
    }

    pub fn line(&mut self, kind: &str, fields: Value) -> &mut Self {
        self.second += 1;
        let line = json!({
            "type": kind,
            "uuid": uuid(&format!("{}{:?}{}", self.session, self.agent, self.second)),
            "parentUuid": self.lines.iter().rev().find_map(|line| line.get("uuid")),
            "timestamp": timestamp(self.second),
            "sessionId": self.session,
            "isSidechain": self.agent.is_some(),
            "cwd": "/work/atlas",
            "gitBranch": "main",
            "version": "2.1.220",
        });
        let agent = json!({ "agentId": self.agent });
        self.bare(line).with(agent).with(fields)
    }

    /// Changes the latest line.
    pub fn with(&mut self, changes: Value) -> &mut Self {
        patch(self.lines.last_mut().unwrap(), &changes);
        self
    }

    pub fn user(&mut self, content: impl Into<Value>) -> &mut Self {
        self.line("user", json!({ "message": { "role": "user", "content": content.into() } }))
    }

    /// One line of the response called `name`, with 10 tokens in and 5 out.
    pub fn reply(&mut self, name: &str, block: Value) -> &mut Self {
        let stop_reason = if block["type"] == "tool_use" { "tool_use" } else { "end_turn" };
        let usage = json!({ "input_tokens": 10, "output_tokens": 5 });
        let message = json!({ "id": api_id("msg", name), "model": MODEL, "content": [block], "stop_reason": stop_reason, "usage": usage });
        self.line("assistant", json!({ "message": message, "requestId": api_id("req", name) }))
    }

    pub fn usage(&mut self, usage: Value) -> &mut Self {
        self.with(json!({ "message": { "usage": usage } }))
    }

    pub fn result(&mut self, id: &str, output: &str) -> &mut Self {
        self.user(json!([{ "type": "tool_result", "tool_use_id": id, "content": output }]))
    }

    pub fn chat(&mut self, name: &str) -> &mut Self {
        self.user(format!("ask {name}")).reply(name, text(&format!("answer {name}")))
    }

    pub fn api_error(&mut self, message: &str) -> &mut Self {
        let message = json!({ "model": "<synthetic>", "content": [text(message)] });
        self.line("assistant", json!({ "message": message, "isApiErrorMessage": true }))
    }

    pub fn command(&mut self, name: &str, args: &str) -> &mut Self {
        self.user(format!("<command-name>{name}</command-name>\n<command-args>{args}</command-args>"))
    }

    pub fn queue(&mut self, operation: &str, content: Option<&str>) -> &mut Self {
        let line = json!({ "type": "queue-operation", "operation": operation, "content": content, "timestamp": timestamp(self.second) });
        self.bare(line)
    }

    /// The path and content of the record of a compaction that happens now.
    pub fn compaction(&self, name: &str) -> (String, Vec<u8>) {
        let mut record = self.agent("model-calls");
        let sent = json!({ "model": MODEL, "from": { "runs": [{ "agentId": self.agent }] } });
        let came = json!({ "requestId": api_id("req", name), "stop_reason": "end_turn", "usage": { "input_tokens": 10, "output_tokens": 5 } });
        record.second -= 1;
        record.line("attachment", json!({ "attachment": { "type": "model_call", "sent": sent } })).user("Sum it up.");
        record.line("attachment", json!({ "attachment": { "type": "model_call", "came": came } }));
        (format!("{PROJECT}/{}/subagents/model-calls/calls.jsonl.record", self.session), record.bytes())
    }
}
