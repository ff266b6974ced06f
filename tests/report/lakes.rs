use std::fs::{self, File};
use std::path::PathBuf;

use serde_json::json;

use crate::support::case::{Case, TABLES, files_below, stderr};
use crate::support::generate::thread::{Thread, text};

fn small_lake(flags: &[&str]) -> Case {
    let case = Case::new();
    case.write(&[Thread::new("a").user("go").uses("1", "Bash", "x").weighs(1).gets("x", false).title("Maps")]);
    case.export_with(&[&["--writer", "w"], flags].concat());
    case
}

fn file_of(case: &Case, table: &str) -> PathBuf {
    case.lake.join(table).join("w/000001.parquet")
}

/// The table folders of one lake for each thread, and nothing else.
fn merged(threads: &[&Thread]) -> Case {
    let merged = Case::new();
    for (writer, thread) in threads.iter().enumerate() {
        let case = Case::new();
        case.write(&[thread]).export_with(&["--writer", &writer.to_string()]);
        for (table, _) in TABLES {
            fs::create_dir_all(merged.lake.join(table)).unwrap();
            let folder = format!("{table}/{writer}");
            fs::rename(case.lake.join(&folder), merged.lake.join(&folder)).unwrap();
        }
    }
    merged
}

#[test]
fn a_snapshot_and_a_fork_on_other_laptops_count_once() {
    let mut original = Thread::new("a");
    original.user("go").uses("1", "Bash", "x").weighs(1);
    let early = original.clone();
    original.uses("1", "Bash", "y").weighs(2).gets("x", true).gets("y", false).reply("2", text("done")).weighs(1);
    let mut fork = original.fork("b", |line, session| {
        line["forkedFrom"] = json!({ "sessionId": line["sessionId"], "messageUuid": line["uuid"] });
        line["sessionId"] = session.into();
    });
    fork.work("3", "/work/atlas", "oars");
    let one = Case::of(&[&original, &fork]);
    assert_eq!(one.reported("--by session", "session cost_usd"), json!([[original.session, 9.0], [fork.session, 3.0]]));
    for threads in [[&early, &fork, &original, &original], [&original, &original, &fork, &early]] {
        let merged = merged(&threads);
        for by in ["day", "project", "model", "branch", "session", "user", "tool"] {
            let flags = format!("--by {by} --csv");
            assert_eq!(merged.report(&flags), one.report(&flags));
        }
        assert!(merged.report("").contains("Merged from 4 lakes"));
    }
}

#[test]
fn a_damaged_or_missing_file_is_never_taken_for_an_empty_one() {
    for (table, flags) in [("usage", ""), ("sessions", "--by user"), ("turns", "--by branch"), ("tools", "--by tool")] {
        let case = small_lake(&[]);
        let path = file_of(&case, table);
        let assert_named = || assert!(case.report_refusal(flags, 1).contains(path.to_str().unwrap()));
        let bytes = fs::read(&path).unwrap();
        for len in [bytes.len() / 2, 0] {
            fs::write(&path, &bytes[..len]).unwrap();
            assert_named();
        }
        fs::remove_dir_all(case.lake.join(table)).unwrap();
        assert_named();
        fs::remove_file(case.lake.join("lake.json")).unwrap();
        assert_named();
    }
}

#[test]
fn one_changed_bit_of_usage_and_a_stray_file_are_named() {
    let case = small_lake(&[]);
    let (path, stray) = (file_of(&case, "usage"), case.lake.join("usage/copy.parquet"));
    fs::copy(&path, &stray).unwrap();
    assert!(case.report_refusal("", 1).contains("copy.parquet is in a table's folder"));
    fs::remove_file(stray).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes[40] ^= 1;
    fs::write(path, bytes).unwrap();
    assert!(case.report_refusal("", 1).contains("its checksum is wrong"));
}

#[test]
fn a_report_needs_no_lock_no_write_and_no_table_that_it_does_not_show() {
    let case = small_lake(&[]);
    ["sessions", "turns", "generations", "tools"]
        .iter()
        .for_each(|table| fs::write(file_of(&case, table), "").unwrap());
    let (lock, before) = (File::open(case.lake.join("_state/lock")).unwrap(), files_below(&case.lake));
    lock.lock().unwrap();
    assert_eq!(case.reported("", "day cost_usd"), json!([["2026-03-02", 3.0]]));
    assert_eq!(files_below(&case.lake), before);
}

#[test]
fn an_interrupted_commit_counts() {
    let case = small_lake(&[]);
    fs::create_dir(case.lake.join("_state/commit")).unwrap();
    fs::rename(file_of(&case, "usage"), case.lake.join("_state/commit/usage+w+1")).unwrap();
    assert_eq!(case.report_json("")["total"]["cost_usd"], 3.0);
}

#[test]
fn reports_during_exports_see_whole_runs() {
    let mut thread = Thread::new("a");
    let case = Case::of(&[thread.work("first", "/work/atlas", "main")]);
    for round in 1..12 {
        let branch = format!("branch-{round}");
        let mut export =
            case.write(&[thread.work(&branch, "/work/atlas", &branch)]).command().arg("-q").spawn().unwrap();
        while export.try_wait().unwrap().is_none() {
            let rows = case.reported("--by branch", "branch");
            let rows = rows.as_array().unwrap();
            assert!([round, round + 1].contains(&rows.len()) && rows.iter().all(|row| row[0].is_string()), "{rows:?}");
        }
    }
    assert_eq!(case.report_json("")["total"]["calls"], 12);
}

#[test]
fn empty_and_bare_lakes_give_sensible_reports() {
    let empty = small_lake(&["--project", "none"]);
    assert_eq!(empty.report("--by tool"), "The lake holds no calls yet.\n");
    assert!(empty.page("").contains("The lake holds no calls yet."));
    assert_eq!(empty.report("--csv").lines().count(), 1);
    assert_eq!(empty.reported("", "day"), json!([]));

    let bare = small_lake(&["--no-content", "--no-subagents"]);
    assert_eq!(bare.reported("--by session", "title cost_usd"), json!([[null, 3.0]]));
    let table = bare.report("--by session");
    assert!(table.contains("/work/atlas") && table.contains("--no-subagents"), "{table}");
    assert!(bare.page("").contains("Session of 2 Mar 2026"));
}

#[test]
fn the_default_lake_is_that_of_export_and_no_other_folder_passes_for_one() {
    let case = Case::new();
    let report = || case.turnlake("report").output().unwrap();
    assert!(report().status.code() == Some(1) && stderr(&report()).contains("there is no lake in"));
    case.write(&[Thread::new("a").chat("1").weighs(1)]).bare_command().arg(&case.root).output().unwrap();
    assert!(String::from_utf8_lossy(&report().stdout).contains("$3.00"));
    fs::create_dir_all(case.lake.join("usage")).unwrap();
    assert!(case.report_refusal("", 1).contains("holds no tables"));
    fs::write(case.lake.join("lake.json"), r#"{ "format": 2 }"#).unwrap();
    assert!(case.report_refusal("", 1).contains("upgrade turnlake"));
}

#[test]
fn export_keeps_the_views_current_and_leaves_the_users_own() {
    let case = small_lake(&[]);
    let path = case.lake.join("views.sql");
    let views = fs::read_to_string(&path).unwrap();
    let export = || {
        case.export();
        (fs::read_to_string(&path).unwrap(), fs::metadata(&path).unwrap().modified().unwrap())
    };
    let tables = case.table_files();
    fs::remove_file(&path).unwrap();
    assert_eq!(export().0, views);
    fs::write(&path, views.replace("daily_cost", "cost_by_day")).unwrap();
    let renewed = export();
    assert_eq!(renewed.0, views);
    assert_eq!(export(), renewed);
    let own = views.split_once('\n').unwrap().1;
    fs::write(&path, own).unwrap();
    assert_eq!(export().0, own);
    assert_eq!(case.table_files(), tables);
}
