//! What a transcript's path says about it.

use std::path::{Path, PathBuf};

use crate::model::{Label, is_uuid};

const MODEL_CALLS: &str = "calls.jsonl.record";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Role {
    #[default]
    Main,
    /// An earlier copy of a main transcript that the client set aside.
    Companion,
    Agent(Label),
    /// Calls outside the conversation, such as compaction.
    ModelCalls,
}

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub path: Label,
    pub role: Role,
    pub session_id: Option<Label>,
    pub workflow_run_id: Option<Label>,
}

/// The name without `.jsonl` and any mark of being set aside, and whether it had such a mark.
fn stem(name: &str) -> Option<(&str, bool)> {
    if let Some((before, _)) = name.split_once(".orphaned-").or_else(|| name.split_once(".superseded-")) {
        let stem = before.strip_suffix(".jsonl").or(name.ends_with(".jsonl").then_some(before))?;
        return Some((stem, true));
    }
    Some((name.strip_suffix(".jsonl")?, false))
}

pub fn is_transcript(name: &str) -> bool {
    name == MODEL_CALLS || stem(name).is_some_and(|(stem, _)| is_uuid(stem) || stem.starts_with("agent-"))
}

pub fn sidecar_of(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_string_lossy();
    let (stem, _) = stem(&name).filter(|(stem, _)| stem.starts_with("agent-"))?;
    Some(path.with_file_name(format!("{stem}.meta.json")))
}

pub fn identify(path: &Path) -> Identity {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let (stem, is_set_aside) = stem(&name).unwrap_or((&name, false));
    let role = match stem.strip_prefix("agent-") {
        Some(agent_id) => Role::Agent(agent_id.into()),
        None if name == MODEL_CALLS => Role::ModelCalls,
        None if is_set_aside => Role::Companion,
        None => Role::Main,
    };
    // The deepest layout is <session>/subagents/workflows/<run>/agent-<id>.jsonl.
    let folders: Vec<&str> = path.iter().rev().skip(1).take(4).map(|name| name.to_str().unwrap_or_default()).collect();
    let session_id = match role {
        Role::Main | Role::Companion => Some(stem),
        _ => folders.windows(2).find(|pair| pair[0] == "subagents").map(|pair| pair[1]),
    };
    Identity {
        path: path.to_string_lossy().into(),
        session_id: session_id.filter(|id| is_uuid(id)).map(Label::from),
        workflow_run_id: (folders.get(1..3) == Some(&["workflows", "subagents"])).then(|| folders[0].into()),
        role,
    }
}
