//! `--full`: rows are derived again where their lines are there, and redacted again everywhere.

use serde_json::json;

use crate::support::case::{Case, copy_folder, fixture};
use crate::support::generate::history::History;
use crate::support::generate::thread::{Thread, call, text};
use crate::support::seeds::seeds;

const PATTERN: [&str; 2] = ["--redact-pattern", "ACME-[0-9]+"];

fn with_code(name: &str) -> Thread {
    let (mut thread, id) = (Thread::new(name), format!("toolu_{name}"));
    thread.user("use ACME-1").reply(name, call(&id, "Bash", json!({ "command": "ACME-2" }))).result(&id, "ACME-3");
    thread.reply(&format!("{name}2"), text("ACME-4")).clone()
}

#[test]
fn a_new_pattern_reaches_rows_whose_source_is_gone() {
    let (kept, gone) = (with_code("kept"), with_code("gone"));
    let case = Case::of(&[&kept, &gone]);
    assert!(case.remove(&gone).refusal(&PATTERN, 1).contains("add --full"));
    assert_eq!(case.export_with(&[PATTERN[0], PATTERN[1], "--full"])["tables"]["turns"]["updated"], 2);
    let twice = |row| json!([row, row]);
    assert_eq!(case.select("turns", "prompt response"), twice(json!(["use [REDACTED]", "[REDACTED]"])));
    assert_eq!(case.select("tools", "input output"), twice(json!([r#"{"command":"[REDACTED]"}"#, "[REDACTED]"])));
    assert_eq!(case.select("generations", "text"), json!([null, null, "[REDACTED]", "[REDACTED]"]));
    assert_eq!(case.export_with(&PATTERN)["files"]["read"], 0);

    assert!(case.refusal(&["--full"], 1).contains("--full --loosen"));
    case.export_with(&["--full", "--loosen"]);
    let mut prompts: Vec<_> = case.rows("turns").iter().map(|turn| turn["prompt"].to_string()).collect();
    prompts.sort();
    assert_eq!(prompts, [r#""use ACME-1""#, r#""use [REDACTED]""#]);
}

#[test]
fn a_row_is_replaced_only_by_one_that_saw_all_its_lines() {
    let mut thread = Thread::new("s");
    thread.chat("a").user("go").reply("b", text("First half.")).reply("b", text("Second half."));
    let case = Case::of(&[&thread]);
    thread.lines.pop();
    thread.lines[1]["message"]["usage"]["output_tokens"] = 3.into();
    case.write(&[&thread]).export_with(&["--full"]);
    assert_eq!(case.select("usage", "output_tokens"), json!([3, 5]));
    assert_eq!(case.select("generations", "text"), json!(["answer a", "First half.\nSecond half."]));
}

#[test]
fn turns_are_cut_anew_where_a_line_proves_to_open_one_or_not() {
    let mut joined = Thread::new("s");
    let split = joined.chat("a").chat("b").chat("c").clone();
    joined.lines[2]["isMeta"] = true.into();
    for (before, after) in [(&split, &joined), (&joined, &split)] {
        let case = Case::of(&[before]);
        case.write(&[after]).export_with(&["--full"]);
        case.assert_equals_a_fresh_run();
    }
}

#[test]
fn with_nothing_changed_it_changes_no_row() {
    let fixtures = Case::new();
    copy_folder(&fixture("projects"), &fixtures.root);
    let random = seeds(5).map(|seed| {
        let case = Case::new();
        History::random(seed, 4, 6, 3).files.iter().for_each(|(path, bytes)| _ = case.put(path, bytes));
        case
    });
    for case in random.chain([fixtures]) {
        case.export();
        case.export_with(&["--full"]);
        case.assert_equals_a_fresh_run();
    }
}
