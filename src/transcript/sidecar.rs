//! The `.meta.json` file beside a subagent's transcript.

use serde_json::Value;

use crate::model::Label;

#[derive(Default)]
pub struct Sidecar {
    pub tool_id: Option<String>,
    pub agent_type: Option<Label>,
    pub name: Option<Label>,
    pub description: Option<String>,
}

impl Sidecar {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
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
