//! The `.meta.json` file beside a subagent's transcript.

use std::io::{self, Read};

use serde_json::Value;

use crate::model::Label;

/// Real ones have a few hundred bytes.
const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Sidecar {
    pub tool_id: Option<String>,
    pub agent_type: Option<Label>,
    pub name: Option<Label>,
    pub description: Option<String>,
}

impl Sidecar {
    /// `None` if it is not JSON.
    pub fn read(content: impl Read) -> io::Result<Option<Self>> {
        let mut bytes = Vec::with_capacity(1024);
        if content.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other("it is longer than the limit of 1 MiB"));
        }
        Ok(Self::parse(&bytes))
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let meta: Value = serde_json::from_str(super::salvage::mend(bytes).trim_start_matches('\u{FEFF}')).ok()?;
        let text = |key: &str| meta[key].as_str().filter(|text| !text.is_empty());
        Some(Self {
            tool_id: text("toolUseId").map(Into::into),
            // A teammate's `agentType` is its name.
            agent_type: text("spawnedAgentType").or(text("agentType")).map(Into::into),
            name: text("name").map(Into::into),
            description: text("description").map(Into::into),
        })
    }
}
