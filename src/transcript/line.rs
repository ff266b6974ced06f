//! What a line can say.

use std::sync::Arc;

use crate::model::{Label, Meter, Origin, SpawnClues, Time, UsageKind};

pub struct Line {
    /// Where the physical line starts in its file.
    pub offset: u64,
    /// How many physical lines precede it in its chunk.
    pub index: u64,
    /// False for a record that follows another on the same physical line.
    pub leads: bool,
    pub at: Option<Time>,
    pub uuid: Option<String>,
    /// The digest of the parent's uuid; subagent lines only.
    pub parent: Option<u64>,
    pub prompt_id: Option<String>,
    /// The session that this line says it was copied from.
    pub copied_from: Option<Label>,
    /// The uuid that it had there, where `/branch` or the SDK recorded it.
    pub original_uuid: Option<String>,
    pub context: Arc<Context>,
    pub body: Body,
}

impl Line {
    /// The uuid that this line shares with its copies.
    pub fn lasting_uuid(&self) -> Option<&str> {
        self.original_uuid.as_deref().or(self.uuid.as_deref())
    }
}

/// The fields that seldom change from one line to the next.
#[derive(Default)]
pub struct Context {
    pub session_id: Option<Label>,
    pub agent_id: Option<Label>,
    pub is_sidechain: bool,
    pub cwd: Option<Label>,
    pub git_branch: Option<Label>,
    pub version: Option<Label>,
    pub entrypoint: Option<Label>,
}

pub enum Body {
    Speech(Speech),
    Reply(Box<Reply>),
    Notice(Notice),
    /// Tool results, and any text that came with them.
    Results(Vec<ToolResult>, Speech),
    /// A prompt that was handed to the model mid-turn.
    QueuedPrompt(String),
    Queue(QueueChange),
    /// A request went out; responses name it by this digest.
    Request(u64),
    AgentProgress {
        agent_id: Label,
        tool_id: String,
    },
    /// A command started this agent.
    AgentLaunched(Label),
    /// The file is that of a subagent which inherits its parent's conversation.
    ForkedAgent,
    ModelCall(Box<ModelCall>),
    Title {
        text: String,
        is_custom: bool,
    },
    /// A title for whichever session holds the line with this uuid digest.
    Summary {
        text: String,
        leaf: u64,
    },
    Cost {
        usd: f64,
        counted_since: Option<Time>,
    },
    /// Of use only for its time or its place in the parent chain.
    Other,
}

/// Text in the user's role, most of which no person typed.
#[derive(Debug, PartialEq)]
pub enum Speech {
    Prompt(String, Origin),
    /// A command, as typed, that opens a turn only if model work follows.
    Command(String),
    CommandOutput(String),
    Interrupt,
    /// The client asks the model to resume a response that broke off.
    StreamCut,
    /// Text that the client added, with the name of the skill if it is a skill's body.
    Injected {
        text: String,
        skill: Option<String>,
    },
    Silent,
}

/// One line of an API response.
pub struct Reply {
    pub message_id: Option<String>,
    pub request_id: Option<String>,
    pub request: Option<u64>,
    pub model: Option<Label>,
    pub stop_reason: Option<Label>,
    pub meter: Meter,
    pub side_calls: Vec<SideCall>,
    pub blocks: Vec<Block>,
    pub content_digest: u64,
    pub skill: Option<String>,
}

/// Usage inside a response that its own counts leave out.
pub struct SideCall {
    pub kind: UsageKind,
    pub model: Option<Label>,
    pub meter: Meter,
}

pub enum Block {
    Text(String),
    Thinking(String),
    Call(Box<Call>),
    /// The result of a tool that the API ran itself.
    Result(ToolResult),
}

pub struct Call {
    pub id: Option<String>,
    pub name: Label,
    pub mcp_server: Option<Label>,
    pub input: Option<String>,
    pub runs_on_server: bool,
    pub skill: Option<String>,
    pub spawn: SpawnClues,
}

#[derive(Default)]
pub struct ToolResult {
    pub tool_id: String,
    pub output: Option<String>,
    pub is_error: bool,
    pub ends_turn: bool,
    /// The client was killed, and made this result up when the session was resumed.
    pub was_abandoned: bool,
    pub agent_id: Option<Label>,
    /// An agent id in the text, which counts only if the call was one that starts agents.
    pub mentioned_agent_id: Option<Label>,
    pub run_id: Option<Label>,
}

/// An assistant line that the client made up.
pub enum Notice {
    Error {
        text: String,
        stream_was_cut: bool,
    },
    /// What the model had said when it was interrupted.
    PartialText(String),
    /// The session was resumed with its last turn still open.
    Resumed,
}

pub enum QueueChange {
    /// `None` for anything but a typed prompt.
    Added(Option<String>),
    /// The oldest entry opened a turn.
    Taken,
    /// This entry, or else the oldest, left the queue mid-turn.
    Removed {
        text: Option<String>,
        was_sent: bool,
    },
    Cleared,
}

/// Half of a call that never becomes a response line, such as a compaction.
pub enum ModelCall {
    Sent { model: Option<Label>, agent_id: Option<Label> },
    Came { request_id: Option<String>, meter: Meter },
}
