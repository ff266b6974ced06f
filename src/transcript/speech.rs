//! Tells prompts from the many other things that are written in the user's role.
//!
//! Every test is on the start of the text: a prompt may well quote one of these tags.

use std::borrow::Cow;

use super::Speech;
use crate::model::Origin;

/// What a line says about its own text.
#[derive(Default)]
pub struct Marks<'a> {
    pub is_meta: bool,
    pub is_compact_summary: bool,
    pub origin: Option<&'a str>,
}

/// Context that the editor or the client puts around what was typed.
const WRAPPERS: [&str; 5] =
    ["system-reminder", "ide_opened_file", "ide_selection", "ide_diagnostics", "fork-boilerplate"];
const INTERRUPT: &str = "[Request interrupted by user";
const NOTIFICATIONS: [&str; 3] = ["<task-notification", "<agent-notification", "<bash-notification"];
const AGENT_MESSAGES: [&str; 4] =
    ["<teammate-message", "<agent-message", "<cross-session-message", "Another Claude session sent a message:\n<"];
const SILENT: [&str; 4] = ["<local-command-caveat>", "<bash-stdout>", "<bash-stderr>", "<user-memory-input>"];
/// Commands that the model never answers, even if a response happens to come next.
const LOCAL_COMMANDS: &str = "add-dir agents bashes branch btw cd clear color compact config context copy cost diff \
    doctor effort exit export fast feedback help hooks ide keybindings login logout mcp memory model output-style \
    permissions plugin recap release-notes rename resume rewind sandbox skills stats status tasks theme todos usage vim";

pub fn classify(blocks: &[Cow<str>], marks: &Marks) -> Speech {
    if marks.is_compact_summary {
        return Speech::Injected { text: String::new(), skill: None };
    }
    let kept: Vec<&str> =
        blocks.iter().map(|block| unwrap(block)).filter(|block| !block.trim_ascii().is_empty()).collect();
    // An image may come before the text that tells what kind of line this is.
    let Some(start) =
        kept.iter().find(|block| !block.starts_with("[image: ")).or(kept.first()).map(|block| block.trim_start())
    else {
        return Speech::Silent;
    };
    let text = || kept.join("\n");
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| start.starts_with(prefix));
    if start.starts_with(INTERRUPT) {
        let rest: Vec<_> = kept
            .iter()
            .filter(|block| !block.trim_start().starts_with(INTERRUPT))
            .map(|block| Cow::from(*block))
            .collect();
        return Some(classify(&rest, marks))
            .filter(|rest| matches!(rest, Speech::Prompt(..)))
            .unwrap_or(Speech::Interrupt);
    }
    match marks.origin {
        Some("task-notification") => return Speech::Prompt(text(), Origin::Notification),
        Some("peer" | "coordinator") => return Speech::Prompt(text(), Origin::Agent),
        _ => {}
    }
    if starts_with(&SILENT) || start.starts_with("Caveat: The messages below were generated") {
        return Speech::Silent;
    }
    let skill_folder = start.strip_prefix("Base directory for this skill").and_then(|rest| rest.lines().next());
    if marks.is_meta || skill_folder.is_some() {
        if start.starts_with("Your response above was cut off") {
            return Speech::StreamCut;
        }
        let skill = skill_folder.and_then(|folder| folder.trim_end().rsplit(['/', '\\']).find(|name| !name.is_empty()));
        return Speech::Injected { text: text(), skill: skill.map(str::to_owned) };
    }
    if let Some(command) = command(start) {
        return command;
    }
    if start.split_ascii_whitespace().next() == Some("/compact") {
        return Speech::Silent;
    }
    let origin = match marks.origin {
        Some("human") => Origin::Human,
        _ if starts_with(&AGENT_MESSAGES) => Origin::Agent,
        None if !starts_with(&NOTIFICATIONS) => Origin::Human,
        _ => Origin::Notification,
    };
    Speech::Prompt(text(), origin)
}

/// A slash or shell command, or its output.
pub fn command(text: &str) -> Option<Speech> {
    if text.starts_with("<local-command-stdout>") {
        return Some(Speech::CommandOutput(element(text, "local-command-stdout").unwrap_or_default().to_owned()));
    }
    if text.starts_with("<local-command-stderr>") {
        return Some(Speech::Silent);
    }
    if text.starts_with("<bash-input>") {
        return Some(Speech::Command(format!("!{}", element(text, "bash-input")?)));
    }
    let is_for_model = text.starts_with("<command-message>");
    if !is_for_model && !text.starts_with("<command-name>") {
        return None;
    }
    let name = element(text, "command-name").or(element(text, "command-message"))?;
    let name = name.trim_start_matches('/');
    let is_built_in = LOCAL_COMMANDS.split(' ').any(|local| local == name);
    // A user's own command may have the name of a built-in one.
    if is_built_in && !is_for_model {
        return Some(Speech::Silent);
    }
    let typed = format!("/{name} {}", element(text, "command-args").unwrap_or_default()).trim_end().to_owned();
    Some(if is_for_model && !is_built_in { Speech::Prompt(typed, Origin::Human) } else { Speech::Command(typed) })
}

fn element<'a>(text: &'a str, tag: &str) -> Option<&'a str> {
    let (_, rest) = text.split_once(&format!("<{tag}>"))?;
    Some(rest.rsplit_once(&format!("</{tag}>")).map_or(rest, |(inside, _)| inside).trim())
}

/// A block without the wrappers at its start.
fn unwrap(block: &str) -> &str {
    let mut rest = block;
    while let Some(after) = WRAPPERS.iter().find_map(|tag| {
        let inside = rest.trim_start().strip_prefix('<')?.strip_prefix(tag)?.strip_prefix('>')?;
        Some(inside.split_once(&format!("</{tag}>"))?.1.trim_start())
    }) {
        rest = after.strip_prefix("Your directive: ").unwrap_or(after);
    }
    rest
}
