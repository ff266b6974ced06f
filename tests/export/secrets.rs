//! What must not reach the lake.

use serde_json::json;

use crate::support::case::{Case, TABLES, files_below};
use crate::support::generate::thread::{Thread, call, text};

/// A history with `word` in every place that holds text.
fn saying(word: &str) -> Case {
    let mut main = Thread::new("s");
    main.user(format!("use {word} now")).with(json!({ "gitBranch": format!("fix/{word}") }));
    main.reply("a", json!({ "type": "thinking", "thinking": word })).reply("a", text(word));
    main.reply("a", call("toolu_1", "Agent", json!({ "prompt": format!("one\n{word}"), word: [word] })));
    let mut agent = main.agent("a1");
    main.line("attachment", json!({ "attachment": { "type": "queued_command", "prompt": word } }));
    main.result("toolu_1", word).api_error(word).bare(json!({ "type": "ai-title", "aiTitle": word })).chat("b");
    let case = Case::new();
    case.write(&[&main, agent.user(format!("one\n{word}"))]);
    case.put(agent.path().replace(".jsonl", ".meta.json"), json!({ "description": word }).to_string());
    case
}

/// The columns that hold `word`, and any file that holds it in the clear.
fn places(case: &Case, word: &str) -> Vec<String> {
    let mut places = Vec::new();
    for (table, _) in TABLES {
        for row in case.rows(table) {
            let columns = row.as_object().unwrap().iter().filter(|(_, value)| value.to_string().contains(word));
            places.extend(columns.map(|(column, _)| format!("{table}.{column}")));
        }
    }
    let files = files_below(&case.lake)
        .into_iter()
        .filter(|(path, _)| path.extension().is_none_or(|extension| extension != "parquet"));
    places.extend(
        files
            .filter(|(_, bytes)| String::from_utf8_lossy(bytes).contains(word))
            .map(|(path, _)| path.display().to_string()),
    );
    places.sort();
    places.dedup();
    places
}

fn key() -> String {
    ["gh", "p_", &"q7Zk2Xm9V".repeat(4)].concat()
}

#[test]
fn a_secret_is_redacted_in_every_column_that_would_hold_it() {
    let (plain, redacted) = (saying(&key()), saying(&key()));
    plain.export_with(&["--no-redact"]);
    redacted.export();
    assert_eq!(places(&plain, &key()).len(), 11, "{:?}", places(&plain, &key()));
    assert_eq!(places(&redacted, &key()), [""; 0]);
    assert_eq!(places(&redacted, "[REDACTED]"), places(&plain, &key()));
    assert_eq!(redacted.select("turns", "link_source"), json!([null, "prompt", null]));
}

#[test]
fn users_patterns_are_applied_and_not_stored() {
    let case = saying("ORCHID-41");
    case.put("patterns", "\u{FEFF}# ours\r\n\r\nORCHID-41\r\n");
    case.export_with(&["--redact-file", "projects/patterns", "--redact-pattern", "atlas"]);
    assert_eq!([places(&case, "ORCHID"), places(&case, "atlas")], [[""; 0]; 2]);
    assert!(case.refusal(&["--redact-pattern", "atlas"], 1).contains("other redaction patterns"));
    assert!(case.refusal(&["--redact-pattern", "("], 2).contains("unclosed group"));
}

#[test]
fn without_content_only_names_are_left_and_counts_and_links_hold() {
    let case = saying("walrus");
    case.export_with(&["--no-content"]);
    assert_eq!(places(&case, "walrus"), ["turns.git_branch"]);
    assert_eq!(case.select("turns", "input_tokens link_source"), json!([[10, null], [0, "prompt"], [10, null]]));
    assert_eq!(case.select("tools", "name is_error"), json!([["Agent", false]]));
}

#[cfg(unix)]
#[test]
fn the_lake_is_for_its_owner_alone() {
    use std::os::unix::fs::PermissionsExt;
    let case = Case::of(&[Thread::new("s").chat("a")]);
    for entry in walkdir::WalkDir::new(&case.lake).into_iter().map(Result::unwrap) {
        assert_eq!(entry.path().metadata().unwrap().permissions().mode() & 0o077, 0, "{}", entry.path().display());
    }
}
