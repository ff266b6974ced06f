//! What a transcript's path says about it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::model::{Label, is_uuid};

const MODEL_CALLS: &str = "calls.jsonl.record";
/// What marks a session's folder once its transcript has gone.
pub const SESSION_PARTS: [&str; 4] = ["subagents", "tool-results", "workflows", "custom-title.json"];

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

pub fn is_sidecar(name: &str) -> bool {
    name.starts_with("agent-") && name.contains(".meta.json")
}

pub fn file_name(path: &Path) -> Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}

/// The session whose transcript this is, or in whose folder it lies.
pub fn session_in_path(path: &Path) -> Option<Label> {
    let name = file_name(path);
    let own = stem(&name).map(|(stem, _)| stem).filter(|stem| is_uuid(stem));
    // A subagent's file may lie beside the sessions, and any folder above them may be named like one.
    let folders: Vec<&str> = path.iter().rev().skip(1).map(|name| name.to_str().unwrap_or_default()).collect();
    let by_part =
        || folders.windows(2).find(|pair| SESSION_PARTS.contains(&pair[0]) && is_uuid(pair[1])).map(|pair| pair[1]);
    let is_known_by_name = is_transcript(&name) || is_sidecar(&name);
    let nearest = || folders.iter().copied().find(|folder| !is_known_by_name && is_uuid(folder));
    own.or_else(by_part).or_else(nearest).map(Label::from)
}

/// The transcript that a `.meta.json` describes; any other path as it is.
pub fn transcript_of(path: &Path) -> PathBuf {
    file_name(path)
        .strip_suffix(".meta.json")
        .map_or(path.to_owned(), |stem| path.with_file_name(format!("{stem}.jsonl")))
}

/// The transcript of the session that a subagent's belongs to; any other path as it is.
pub fn main_transcript(path: &Path, session_id: Option<&str>) -> PathBuf {
    let folder = path.ancestors().take(4).find(|folder| folder.ends_with("subagents")).and_then(Path::parent);
    let beside = session_id.filter(|id| is_uuid(id)).map(|id| path.with_file_name(id));
    let main = folder.map(Path::to_owned).or(beside).filter(|_| matches!(identify(path).role, Role::Agent(_)));
    main.map_or(path.to_owned(), |main| main.with_file_name(format!("{}.jsonl", file_name(&main))))
}

pub fn sidecar_of(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_string_lossy();
    let (stem, _) = stem(&name).filter(|(stem, _)| stem.starts_with("agent-"))?;
    Some(path.with_file_name(format!("{stem}.meta.json")))
}

pub fn identify(path: &Path) -> Identity {
    let name = file_name(path);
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
