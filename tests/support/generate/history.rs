//! Random histories with every layout, kind of copy and kind of damage, whose totals are known.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Value, json};

use super::thread::{PROJECT, Thread, api_id, call, patch, text, timestamp, uuid};

#[derive(Default)]
pub struct History {
    pub files: BTreeMap<String, Vec<u8>>,
    /// Each took 10 tokens in and 5 out.
    pub api_calls: usize,
    pub tool_calls: usize,
    pub human_turns: usize,
    pub linked_agent_turns: usize,
}

struct Author {
    rng: Rng,
    history: History,
    names: usize,
    /// The most lines in a tool's output.
    output_lines: usize,
}

impl History {
    pub fn random(seed: u64, sessions: usize, turns: usize, output_lines: usize) -> Self {
        let mut author = Author { rng: Rng::with_seed(seed), history: Self::default(), names: 0, output_lines };
        let mut threads: Vec<Thread> = Vec::new();
        for _ in 0..sessions {
            let name = author.name();
            let mut thread = match author.rng.choice(&threads) {
                Some(original) if author.rng.u8(..3) == 0 => author.fork(original, &name),
                _ => Thread::new(&name),
            };
            for _ in 0..author.rng.usize(1..=turns) {
                author.turn(&mut thread);
            }
            if author.one_in(6) {
                let mut earlier = thread.clone();
                earlier.lines.truncate(author.rng.usize(..=thread.lines.len()));
                author.save(format!("{}.superseded-1", thread.path()), &earlier);
            }
            author.save(thread.path(), &thread);
            threads.push(thread);
        }
        author.history
    }
}

impl Author {
    fn one_in(&mut self, count: u8) -> bool {
        self.rng.u8(..count) == 0
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    fn prose(&mut self, lines: usize) -> String {
        const WORDS: [&str; 16] = [
            "let",
            "token",
            "=",
            "parse(",
            "route",
            ");",
            "\"map\"",
            "é",
            "地图",
            "return",
            "key:",
            "https://example.org/a",
            "tile",
            "{",
            "}",
            "\t",
        ];
        let mut prose = String::new();
        for _ in 0..self.rng.usize(1..=lines) {
            (0..8).for_each(|_| prose.extend([WORDS[self.rng.usize(..WORDS.len())], " "]));
            prose.push_str(&format!("{}\n", self.rng.u32(..)));
        }
        prose
    }

    fn save(&mut self, path: String, thread: &Thread) {
        let mut bytes = Vec::new();
        for line in &thread.lines {
            match self.rng.u8(..150) {
                0 => bytes.extend([0; 40]),
                1 => bytes.extend(br#"{"parentUuid":null,"message":{"content":"to"#),
                2 => bytes.extend(b"\r\n"),
                3 => _ = bytes.pop_if(|last| *last == b'\n'),
                _ => {}
            }
            bytes.extend(format!("{line}\n").into_bytes());
        }
        self.history.files.insert(path, bytes);
    }

    fn fork(&mut self, original: &Thread, name: &str) -> Thread {
        let style = self.rng.u8(..6).saturating_sub(1);
        let mut original = original.clone();
        original.lines.truncate(self.rng.usize(1..=original.lines.len()));
        original.lines.retain(|line| line["uuid"].is_string() && line["isSidechain"] == false);
        let mut fork = original.fork(name, |line, session| {
            let from = json!({ "sessionId": line["sessionId"], "messageUuid": line["forkedFrom"].get("messageUuid").unwrap_or(&line["uuid"]) });
            let is_reply = line["type"] == "assistant";
            let changes = match style {
                0 => json!({ "sessionId": session }),
                1 => json!({ "sessionId": session, "requestSessionId": is_reply.then_some(&line["sessionId"]) }),
                2 => json!({ "sessionId": session, "forkedFrom": from, "uuid": uuid(&format!("{session}{}", line["uuid"])) }),
                3 if is_reply => json!({ "sessionId": session, "timestamp": timestamp(original.second + 3600) }),
                _ => json!({}),
            };
            patch(line, &changes);
        });
        if self.one_in(3) {
            self.response(&mut fork, None);
        }
        fork
    }

    fn turn(&mut self, thread: &mut Thread) {
        let name = self.name();
        self.history.human_turns += 1;
        if self.one_in(6) {
            thread.command("/model", "sonnet").user("<local-command-stdout>Set</local-command-stdout>");
        }
        thread.user(format!("ask {name}: {}", self.prose(2)));
        let mut late_result = None;
        for _ in 0..self.rng.u8(..4) {
            match self.rng.u8(..12) {
                0..3 => self.subagent(thread, 0),
                3 => _ = thread.queue("enqueue", Some(&format!("also {name}"))).queue("remove", None),
                4 => late_result = Some(self.tool_call(thread, "Bash", json!({ "command": "sleep 9" }))),
                5 => {
                    let (path, bytes) = thread.compaction(&self.name());
                    self.history.files.entry(path).or_default().extend(bytes);
                    self.history.api_calls += 1;
                    thread.user("What happened so far").with(json!({ "isCompactSummary": true }));
                }
                _ => self.tool_use(thread),
            }
        }
        match self.rng.u8(..10) {
            0 => _ = thread.user("[Request interrupted by user]"),
            1 => _ = thread.api_error("API Error: 529"),
            _ => self.response(thread, None),
        }
        if let Some(id) = late_result {
            thread.user(format!("<task-notification>{name}</task-notification>")).result(&id, "late");
        }
        self.between_turns(thread, &name);
    }

    fn between_turns(&mut self, thread: &mut Thread, name: &str) {
        let session = thread.session.clone();
        match self.rng.u8(..16) {
            0 => {
                _ = thread.bare(json!({ "type": "ai-title", "aiTitle": format!("About {name}"), "sessionId": session }))
            }
            1 => _ = thread.bare(json!({ "type": "cost-state", "totalCostUSD": self.names, "sessionId": session })),
            2 => {
                let leaf = self.rng.choice(&thread.lines).unwrap()["uuid"].clone();
                thread.bare(json!({ "type": "summary", "summary": format!("Around {name}"), "leafUuid": leaf }));
            }
            3 if thread.lines.len() < 60 => {
                let mut replay = thread.lines.clone();
                replay.retain(|line| line["uuid"].is_string() && line["isSidechain"] == false);
                thread.lines.extend(replay);
            }
            _ => {}
        }
    }

    /// A response over one to three lines, with its final usage on the last.
    fn response(&mut self, thread: &mut Thread, last_block: Option<Value>) {
        let name = self.name();
        let mut blocks = vec![json!({ "type": "thinking", "thinking": self.prose(3) }), text(&self.prose(4))];
        blocks.drain(..self.rng.usize(..2));
        blocks.extend(last_block);
        if self.one_in(3) {
            thread.bare(json!({ "type": "api-request", "id": name, "timestamp": timestamp(thread.second) }));
        }
        let is_relayed = self.one_in(8);
        let count = blocks.len();
        for (index, block) in blocks.into_iter().enumerate() {
            thread.reply(&name, block).with(json!({ "requestRef": name }));
            if index + 1 < count {
                thread.with(json!({ "message": { "stop_reason": null } })).usage(json!({ "output_tokens": 1 }));
            }
            if is_relayed {
                thread.with(json!({ "message": { "id": "relay" } }));
            }
        }
        self.history.api_calls += 1;
    }

    fn tool_call(&mut self, thread: &mut Thread, tool: &str, input: Value) -> String {
        let id = api_id("toolu", &self.name());
        self.response(thread, Some(call(&id, tool, input)));
        self.history.tool_calls += 1;
        id
    }

    fn tool_use(&mut self, thread: &mut Thread) {
        let input = json!({ "file_path": "src/tiles.rs", "content": self.prose(5) });
        let id = self.tool_call(thread, "Write", input);
        let output = self.prose(self.output_lines);
        thread.line("progress", json!({ "data": { "type": "hook_progress" } }));
        thread.result(&id, &output).with(json!({ "toolUseResult": { "content": output } }));
    }

    fn subagent(&mut self, parent: &mut Thread, depth: u8) {
        let name = self.name();
        let (agent_id, prompt) = (format!("a{name}"), format!("look into {name}"));
        let id = self.tool_call(parent, "Agent", json!({ "prompt": prompt, "subagent_type": "Explore" }));
        let mut agent = parent.agent(&agent_id);
        agent.user(prompt);
        self.tool_use(&mut agent);
        let layout = self.rng.u8(u8::from(depth > 0)..6);
        if layout > 0 && depth < 2 && self.one_in(3) {
            self.subagent(&mut agent, depth + 1);
        }
        self.response(&mut agent, None);
        self.history.linked_agent_turns += 1;
        parent.second = agent.second;

        let (mut path, mut outcome) = (agent.path(), json!({}));
        match layout {
            0 => {
                agent.lines.iter_mut().for_each(|line| patch(line, &json!({ "agentId": null })));
                parent.lines.extend(agent.lines);
                parent.result(&id, "done");
                return;
            }
            1 => (path, outcome) = (format!("{PROJECT}/agent-{agent_id}.jsonl"), json!({ "agentId": agent_id })),
            2 => {
                (path, outcome) = (
                    path.replace("/agent-", &format!("/workflows/wf_{name}/agent-")),
                    json!({ "runId": format!("wf_{name}") }),
                )
            }
            3 => {}
            _ => {
                _ = self
                    .history
                    .files
                    .insert(path.replace(".jsonl", ".meta.json"), json!({ "toolUseId": id }).to_string().into())
            }
        }
        parent.result(&id, "done").with(json!({ "toolUseResult": outcome }));
        if self.one_in(4) {
            let id = self.tool_call(parent, "SendMessage", json!({ "to": agent_id }));
            agent.second = parent.second;
            parent.result(&id, "sent").with(json!({ "toolUseResult": { "resumedAgentId": agent_id } }));
            agent.user("Go on.").with(json!({ "isMeta": true, "origin": { "kind": "coordinator" } }));
            self.response(&mut agent, None);
            self.history.linked_agent_turns += 1;
        }
        self.save(path, &agent);
    }
}
