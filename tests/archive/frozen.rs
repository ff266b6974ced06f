//! What format 1 stored keeps opening. `fixtures/README.md` says what the frozen stores hold.

use std::fs;

use serde_json::json;

use crate::support::case::{Case, TABLES, copy_folder, files_below, fixture, rows_of};
use crate::support::generate::thread::Thread;

const FORGOTTEN: &str = "3e23e816-0039-494a-b389-4f6564e1b134";

/// With the sources that they were made from, and more.
fn frozen() -> Case {
    let case = Case::new();
    copy_folder(&fixture("format-1"), &case.path(""));
    copy_folder(&fixture("projects"), &case.root);
    case
}

#[test]
fn the_lake_opens_whole_and_takes_more() {
    let case = frozen();
    case.assert_sound();
    let keys = || TABLES.map(|(table, key)| case.rows(table).iter().map(|row| row[key].clone()).collect::<Vec<_>>());
    let before = keys();
    assert_eq!(before.each_ref().map(Vec::len), [2, 7, 11, 6, 11]);
    case.export();
    assert!(before.iter().zip(keys()).all(|(before, after)| before.iter().all(|key| after.contains(key))));

    case.run(&["export", "projects", "--out", "fresh"], 0);
    case.run(&["forget", "fresh", "--session", FORGOTTEN], 0);
    for table in ["turns", "generations", "tools", "usage"] {
        assert_eq!(case.rows(table), rows_of(&case.path("fresh"), table));
    }
}

#[test]
fn the_archive_opens_whole_and_takes_more() {
    let case = frozen();
    case.run(&["check", "archive"], 0);
    let (summary, _) = case.run(&["restore", "archive", "--to", "back"], 0);
    assert_eq!(json!([summary["restored"], summary["other_versions"].as_array().unwrap().len()]), json!([4, 1]));
    let restored = files_below(&case.path("back"));
    assert!(restored.iter().all(|(path, bytes)| fs::read(case.root.join(path)).unwrap() == *bytes));
    case.run(&["export", "archive", "--out", "again"], 0);
    assert_eq!(rows_of(&case.path("again"), "usage"), case.rows("usage"));

    let summary = case.write(&[Thread::new("s").chat("a")]).archive();
    assert_eq!(
        summary["holds"]["files"],
        4 + files_below(&case.root).len() as u64 - summary["files"]["forgotten"].as_u64().unwrap()
    );
    assert!(case.versions().keys().all(|path| !path.to_str().unwrap().contains(FORGOTTEN)));
}

#[test]
fn the_ledger_opens_whole_and_takes_more() {
    let case = frozen();
    let send = |root, folder| {
        case.run(&["langfuse", root, "--batches", folder], 0).0["sent"]["observations"].as_u64().unwrap()
    };
    let known = "projects/-home-dev-tide-tables";
    assert_eq!(send(known, "batches"), 0);
    assert_eq!(send("projects", "batches"), send("projects", "all") - send(known, "part"));
}
