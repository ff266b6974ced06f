//! Any sequence of runs ends where one fresh run does, and loses nothing on the way.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use fastrand::Rng;
use serde_json::json;

use crate::support::case::{Case, files_below, fixture};
use crate::support::generate::history::History;
use crate::support::generate::thread::{PROJECT, Thread, call, text};
use crate::support::seeds::seeds;

/// Lets random files grow by random bytes between runs, until all are whole.
fn feed_in_pieces(files: BTreeMap<PathBuf, Vec<u8>>, seed: u64) -> Case {
    let (mut case, mut rng) = (Case::new(), Rng::with_seed(seed));
    // Left behind if the test fails.
    case.home.disable_cleanup(true);
    println!("seed {seed} in {}", case.home.path().display());
    let mut files: Vec<_> = files.into_iter().map(|(path, bytes)| (path, bytes, 0)).collect();
    for runs_left in (0..rng.u8(3..9)).rev() {
        rng.shuffle(&mut files);
        for (path, bytes, written) in &mut files {
            if runs_left == 0 || rng.bool() {
                *written = if runs_left == 0 { bytes.len() } else { rng.usize(*written..=bytes.len()) };
                case.put(path, &bytes[..*written]);
            }
        }
        if rng.u8(..10) == 0 {
            _ = fs::remove_file(case.lake.join("_state/manifest"));
        }
        case.export_with(&["--jobs", &rng.u8(1..5).to_string()]);
        if runs_left == 0 || rng.u8(..3) == 0 {
            case.assert_equals_a_fresh_run();
        }
    }
    case
}

#[test]
fn random_histories_cut_at_random_bytes_end_like_one_fresh_run() {
    for seed in seeds(25) {
        let history = History::random(seed, 4, 6, 3);
        let mut case =
            feed_in_pieces(history.files.into_iter().map(|(path, bytes)| (path.into(), bytes)).collect(), seed);
        let (usage, turns) = (case.rows("usage"), case.rows("turns"));
        assert_eq!(usage.len(), history.api_calls);
        assert!(usage.iter().all(|row| row["input_tokens"] == 10 && row["output_tokens"] == 5));
        assert_eq!(case.rows("tools").len(), history.tool_calls);
        assert_eq!(turns.iter().filter(|turn| turn["origin"] == "human").count(), history.human_turns);
        assert_eq!(turns.iter().filter(|turn| turn["parent_tool_id"].is_string()).count(), history.linked_agent_turns);
        case.home.disable_cleanup(false);
    }
}

/// `TURNLAKE_HISTORY=folder` feeds in another history.
#[test]
fn the_fixtures_cut_at_random_bytes_end_like_one_fresh_run() {
    let folder = std::env::var_os("TURNLAKE_HISTORY").map_or(fixture("projects"), PathBuf::from);
    for seed in seeds(25).step_by(5) {
        let mut case = feed_in_pieces(files_below(&folder), seed);
        assert!(!case.rows("usage").is_empty());
        case.home.disable_cleanup(false);
    }
}

#[test]
fn a_run_with_nothing_new_reads_and_writes_nothing() {
    let case = Case::of(&[Thread::new("s").chat("a")]);
    let before = files_below(&case.lake);
    let summary = case.export();
    assert_eq!(summary["files"], json!({ "read": 0, "unchanged": 1, "skipped": 0 }));
    assert_eq!(summary["tokens"]["input_tokens"], 10);
    assert_eq!(files_below(&case.lake), before);
}

#[test]
fn a_grown_file_is_read_from_its_open_turn() {
    let mut thread = Thread::new("s");
    let closed = thread.chat("a").chat("b").bytes().len();
    let case = Case::of(&[thread.user("build").reply("c", call("toolu_1", "Bash", json!({})))]);
    let summary = case.write(&[thread.result("toolu_1", "ok").reply("d", text("Built.")).chat("e")]).export();
    assert_eq!(summary["read"]["bytes"], thread.bytes().len() - closed);
    assert_eq!(summary["tables"]["turns"], json!({ "rows": 4, "added": 1, "updated": 1, "removed": 0 }));
    case.assert_equals_a_fresh_run();
}

#[test]
fn a_result_for_a_call_before_the_open_turn_finds_it() {
    let mut thread = Thread::new("s");
    let case = Case::of(&[thread.user("wait").reply("a", call("toolu_1", "Bash", json!({ "n": 1 }))).chat("b")]);
    case.write(&[thread.result("toolu_1", "at last")]).export();
    assert_eq!(case.select("tools", "input output duration_ms"), json!([[r#"{"n":1}"#, "at last", 3000]]));
}

#[test]
fn rows_outlive_a_source_that_is_shortened_replaced_or_deleted() {
    let mut thread = Thread::new("s");
    let case = Case::of(&[thread
        .chat("a")
        .user("go")
        .reply("b", call("toolu_1", "Bash", json!({})))
        .result("toolu_1", "ok")
        .chat("c")]);
    let before = case.table_files();
    thread.lines.truncate(4);
    case.write(&[&thread]).export();
    case.put(thread.path(), "").export();
    assert_eq!(case.table_files(), before);

    thread.lines.clear();
    case.write(&[thread.chat("d")]).export();
    fs::remove_file(case.lake.join("_state/manifest")).unwrap();
    case.remove(&thread).export();
    assert_eq!(
        case.select("turns", "turn_number prompt"),
        json!([[1, "ask a"], [2, "go"], [3, "ask c"], [4, "ask d"]])
    );
    assert_eq!(case.select("tools", "output"), json!(["ok"]));
}

#[test]
fn lines_deleted_in_place_do_not_hide_what_comes_after() {
    let mut thread = Thread::new("s");
    let case = Case::of(&[thread.chat("a").chat("b").user("ask c").reply("broken", text("Half an"))]);
    thread.lines.remove(5);
    thread.lines.remove(1);
    case.write(&[thread.reply("c", text("answer c")).chat("d").chat("e")]).export();
    assert_eq!(
        case.select("turns", "response generation_count"),
        json!([["answer a", 1], ["answer b", 1], ["answer c", 2], ["answer d", 1], ["answer e", 1]])
    );
}

#[test]
fn a_prompt_is_kept_when_the_next_is_deleted_and_its_response_follows() {
    let mut whole = Thread::new("s");
    let mut cut = whole.user("first").chat("a").clone();
    cut.lines.remove(1);
    let fork = cut.fork("fork", |line, fork| line["sessionId"] = fork.into());
    for later in [&cut, &fork] {
        let case = Case::of(&[&whole]);
        case.write(&[later]).export();
        assert_eq!(case.select("turns", "prompt"), json!(["first", "ask a"]));
    }
}

#[test]
fn an_edit_that_keeps_size_and_time_is_picked_up() {
    let mut thread = Thread::new("s");
    let case = Case::of(&[thread.chat("a").chat("b")]);
    let path = case.root.join(thread.path());
    let modified = fs::metadata(&path).unwrap().modified().unwrap();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("answer a", "ANSWER A")).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    case.export();
    assert_eq!(case.select("generations", "text"), json!(["ANSWER A", "answer b"]));
}

#[test]
fn a_moved_session_keeps_its_rows_and_gets_its_new_path() {
    let mut thread = Thread::new("s");
    let case = Case::of(&[thread.chat("a")]);
    let moved = thread.path().replace(PROJECT, "-work-zebra");
    case.remove(&thread).put(&moved, thread.bytes()).export();
    assert_eq!(case.select("sessions", "source_path"), json!([case.root.join(moved)]));
    case.assert_equals_a_fresh_run();
}

#[test]
fn a_history_of_many_chunks_and_row_groups_is_updated_in_the_middle() {
    let history = History::random(7, 3, 120, 3000);
    let case = Case::new();
    for share in [2, 1] {
        history.files.iter().for_each(|(path, bytes)| _ = case.put(path, &bytes[..bytes.len() / share]));
        case.export_with(&["--jobs", "6"]);
    }
    let tools = case.rows("tools");
    assert_eq!(tools.len(), history.tool_calls);
    assert!(tools.iter().filter_map(|tool| tool["output"].as_str()).map(str::len).sum::<usize>() > 12 << 20);
    case.assert_equals_a_fresh_run();
}
