//! A history that is written line by line ends on the server as it does after one backfill.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use crate::langfuse::backfill::Backfill;
use crate::langfuse::live::fire;
use crate::support::case::{files_below, fixture};

/// The lines have old dates, which must not count as time gone by.
const NEVER_SETTLES: [&str; 2] = ["--settle", "100000d"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mode {
    Watcher {
        streams: bool,
    },
    /// A look after every line.
    Once,
    Hooks,
    /// With restarts and an outage.
    Everything,
}

struct Step<'a> {
    at: String,
    path: &'a Path,
    /// How the file is halfway through the step, and after it.
    contents: [&'a [u8]; 2],
    event: Option<&'static str>,
}

fn observations(backfill: &Backfill) -> BTreeSet<String> {
    let keys = ["name", "sessionId", "traceId", "id", "parentObservationId", "usageDetails"];
    backfill.server.observations().iter().map(|row| json!(keys.map(|key| &row[key])).to_string()).collect()
}

/// In order of time. A fork's copies are written when its own first turn starts.
fn steps<'a>(files: &'a BTreeMap<PathBuf, Vec<u8>>, batch: &Backfill) -> Vec<Step<'a>> {
    let (rows, mut steps) = (batch.server.observations(), Vec::new());
    for (path, bytes) in files {
        let name = path.file_name().unwrap().to_str().unwrap();
        let first = rows.iter().find(|row| path.to_str().unwrap().contains(row["sessionId"].as_str().unwrap()));
        let parse = |line: &[u8]| serde_json::from_slice(line).unwrap_or_default();
        let time = |line: &Value| line["timestamp"].as_str().unwrap_or_default().to_owned();
        let lines: Vec<(usize, Value)> = bytes
            .split_inclusive(|byte| *byte == b'\n' && name.contains(".jsonl"))
            .map(|line| (line.len(), parse(line)))
            .collect();
        let (mut at, mut written) = (first.map_or("", |row| row["startTime"].as_str().unwrap()).to_owned(), 0);
        for (index, (len, line)) in lines.iter().enumerate() {
            let mut later = lines[index + 1..].iter().map(|(_, line)| line);
            let next = later.find(|line| line["type"] == "user" || line["type"] == "assistant");
            let is_prompt =
                |line: &Value| line["type"] == "user" && line["message"]["content"][0]["tool_use_id"].is_null();
            let has_stopped = line["type"] == "assistant" && next.is_none_or(is_prompt);
            let event = if name.starts_with("agent-") { "SubagentStop" } else { "Stop" };
            at = at.max(time(line));
            let contents = [&bytes[..written + len / 2], &bytes[..written + len]];
            steps.push(Step { at: at.clone(), path, contents, event: has_stopped.then_some(event) });
            written += len;
        }
    }
    steps.sort_by(|a, b| a.at.cmp(&b.at));
    steps
}

fn replay(folder: &Path, mode: Mode) {
    println!("{} under {mode:?}", folder.display());
    let (files, batch, live) = (files_below(folder), Backfill::v4(&[]), Backfill::v4(&[]));
    files.iter().for_each(|(path, bytes)| _ = batch.case.put(path, bytes));
    batch.send(&[]);
    let steps = steps(&files, &batch);
    let watch = || match mode {
        Mode::Watcher { streams } => Some(live.watch(&["projects", NEVER_SETTLES[0], NEVER_SETTLES[1]], streams)),
        Mode::Everything => Some(live.watch(&["projects", NEVER_SETTLES[0], NEVER_SETTLES[1]], true)),
        _ => None,
    };
    let hook = |event: &str, path: &Path| {
        if matches!(mode, Mode::Hooks | Mode::Everything) {
            fire(
                live.hook().args(NEVER_SETTLES),
                json!({ "hook_event_name": event, "transcript_path": live.case.root.join(path) }),
            );
        }
    };
    let mut watcher = watch();
    for (index, step) in steps.iter().enumerate() {
        for content in step.contents {
            live.case.put(step.path, content);
            sleep(Duration::from_millis(if watcher.is_some() { 8 } else { 1 }));
        }
        step.event.into_iter().for_each(|event| hook(event, step.path));
        if mode == Mode::Once {
            assert!(
                live.sender("watch")
                    .args(["projects", "--once"])
                    .args(NEVER_SETTLES)
                    .output()
                    .unwrap()
                    .status
                    .success()
            );
        }
        if mode == Mode::Everything {
            live.server.state().is_down = (8..12).contains(&(index * 20 / steps.len()));
            if index % 29 == 11 {
                // Killed, or stopped.
                watcher.take().filter(|_| index % 2 == 0).into_iter().for_each(|watcher| watcher.stop());
                watcher = watch();
            }
            if index % 17 == 5 {
                live.command(&[NEVER_SETTLES[0], NEVER_SETTLES[1], "--confirm-wait", "1s"]).output().unwrap();
            }
        }
    }
    live.wait_for_hooks();
    let is_main = |path: &&PathBuf| {
        batch.server.observations().iter().any(|row| row["sessionId"] == path.file_stem().unwrap().to_str().unwrap())
    };
    files.keys().filter(is_main).for_each(|path| hook("SessionEnd", path));
    live.wait_for_hooks();
    watcher.into_iter().for_each(|watcher| watcher.stop());
    if !matches!(mode, Mode::Hooks | Mode::Everything) {
        assert!(
            live.sender("watch")
                .args(["projects", "--once", "--settle", "0s", "--confirm-wait", "1s"])
                .output()
                .unwrap()
                .status
                .success()
        );
    }
    live.assert_whole();
    let (ours, theirs) = (observations(&live), observations(&batch));
    assert!(
        ours == theirs,
        "only live: {:#?}\nonly in the batch: {:#?}\n{}",
        &ours - &theirs,
        &theirs - &ours,
        live.log()
    );
}

/// `TURNLAKE_HISTORY=folder` replays another history.
fn replay_history(mode: Mode) {
    replay(&std::env::var_os("TURNLAKE_HISTORY").map_or(fixture("projects"), PathBuf::from), mode);
}

#[test]
fn under_a_streaming_watcher() {
    replay_history(Mode::Watcher { streams: true });
}

#[test]
fn under_a_watcher_of_whole_turns() {
    replay_history(Mode::Watcher { streams: false });
}

#[test]
fn with_a_look_after_every_line() {
    replay_history(Mode::Once);
}

#[test]
fn under_hooks() {
    replay_history(Mode::Hooks);
}

#[test]
fn under_everything_at_once() {
    replay_history(Mode::Everything);
}
