//! The folder on disk: settings, lock, commit, and what happens when its files are harmed.

use std::fs::{self, File};
use std::process::Stdio;
use std::time::Instant;

use parquet::file::reader::{FileReader, SerializedFileReader};
use serde_json::json;

use crate::support::case::{Case, TABLES, files_below};
use crate::support::generate::history::History;
use crate::support::generate::thread::Thread;

#[test]
fn other_settings_are_refused_even_when_only_the_tables_are_left() {
    let mut thread = Thread::new("s");
    let case = Case::of(&[thread.chat("a")]);
    let before = case.table_files();
    case.write(&[thread.chat("b")]);
    for _ in 0..2 {
        for flag in ["--no-content", "--no-redact", "--no-subagents"] {
            assert!(case.refusal(&[flag], 1).contains(&format!("was written without {flag}")));
        }
        assert!(case.refusal(&["--writer", "other"], 1).contains("under the writer id"));
        assert_eq!(case.table_files(), before);
        _ = fs::remove_file(case.lake.join("lake.json"));
        fs::remove_dir_all(case.lake.join("_state")).unwrap();
    }
    case.export();
    case.assert_equals_a_fresh_run();
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let case = Case::of(&[Thread::new("s").chat("a")]);
    fs::write(case.lake.join("lake.json"), r#"{ "format": 2 }"#).unwrap();
    fs::create_dir(case.lake.join("_state/staging")).unwrap();
    fs::write(case.lake.join("_state/staging/theirs"), "x").unwrap();
    let before = files_below(&case.lake);
    assert!(case.refusal(&[], 1).contains("upgrade turnlake"));
    assert_eq!(files_below(&case.lake), before);
}

#[test]
fn a_second_writer_is_turned_away() {
    let case = Case::of(&[Thread::new("s").chat("a")]);
    let lock = File::open(case.lake.join("_state/lock")).unwrap();
    lock.lock().unwrap();
    assert!(case.refusal(&[], 1).contains("another turnlake is writing"));
    lock.unlock().unwrap();
    case.export();
}

#[test]
fn a_damaged_manifest_costs_only_time() {
    let case = Case::of(&[Thread::new("s").chat("a")]);
    let (before, path) = (case.table_files(), case.lake.join("_state/manifest"));
    let mut manifest = fs::read(&path).unwrap();
    manifest[40] ^= 1;
    fs::write(path, manifest).unwrap();
    assert_eq!(case.export()["files"]["read"], 1);
    assert_eq!(case.export()["files"]["read"], 0);
    assert_eq!(case.table_files(), before);
}

#[test]
fn a_harmed_table_file_is_never_taken_for_an_empty_one() {
    let case = Case::new();
    case.write(&[Thread::new("s").chat("a")]).export_with(&["--writer", "laptop"]);
    let path = case.lake.join("usage/laptop/000001.parquet");
    fs::write(&path, "PAR1").unwrap();
    assert!(case.refusal(&[], 1).contains(&format!("cannot read {}", path.display())));
    fs::remove_file(&path).unwrap();
    assert!(case.refusal(&[], 1).contains(&format!("{} is missing", path.display())));
    fs::remove_file(case.lake.join("_state/manifest")).unwrap();
    assert!(case.refusal(&[], 1).contains("--accept-loss"));
    case.export_with(&["--accept-loss"]);
    case.assert_equals_a_fresh_run();
}

#[test]
fn a_commit_that_stopped_at_any_rename_is_finished_without_its_sources() {
    for moved in 0..=TABLES.len() {
        let (case, mut thread) = (Case::new(), Thread::new("s"));
        case.write(&[thread.chat("a")]).export_with(&["--writer", "w"]);
        let before = files_below(&case.lake);
        case.write(&[thread.chat("b")]).export();
        let after = case.table_files();

        let commit = case.lake.join("_state/commit");
        fs::create_dir(&commit).unwrap();
        let files =
            TABLES[moved..].iter().map(|(table, _)| (format!("{table}/w/000001.parquet"), format!("{table}+w+1")));
        for (path, staged) in files.chain([("_state/manifest".to_owned(), "manifest".to_owned())]) {
            fs::rename(case.lake.join(&path), commit.join(staged)).unwrap();
            fs::write(case.lake.join(&path), &before[std::path::Path::new(&path)]).unwrap();
        }
        case.remove(&thread).export();
        assert_eq!(case.table_files(), after);
    }
}

#[test]
fn a_run_killed_at_any_moment_doubles_nothing_and_the_next_makes_up_for_it() {
    const KILLS: usize = 12;
    let (case, history) = (Case::new(), History::random(3, 12, 10, 20));
    let mut duration = std::time::Duration::ZERO;
    for round in 1..=KILLS {
        history.files.iter().for_each(|(path, bytes)| _ = case.put(path, &bytes[..bytes.len() * round / KILLS]));
        let (started, mut child) =
            (Instant::now(), case.command().stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        // Every third run goes to its end, which tells how long one takes on this machine.
        if round % 3 != 1 {
            std::thread::sleep(duration.mul_f64(0.5 + round as f64 / KILLS as f64));
            child.kill().unwrap();
        }
        if child.wait().unwrap().success() {
            duration = started.elapsed();
        }
        for (table, key) in TABLES {
            assert!(case.rows(table).windows(2).all(|pair| pair[0][key] != pair[1][key]));
        }
    }
    case.export();
    case.assert_equals_a_fresh_run();
}

#[test]
fn many_small_runs_leave_one_file_with_one_row_group() {
    let (case, mut thread) = (Case::new(), Thread::new("s"));
    (0..6).for_each(|run| _ = case.write(&[thread.chat(&run.to_string())]).export());
    let groups = |path| SerializedFileReader::new(File::open(case.lake.join(path)).unwrap()).unwrap().num_row_groups();
    assert_eq!(json!(case.table_files().into_keys().map(groups).collect::<Vec<_>>()), json!([1, 1, 0, 1, 1]));
}

#[test]
fn the_manual_lists_every_column() {
    let manual = include_str!("../../docs/tables.md");
    let case = Case::of(&[Thread::new("s").chat("a")]);
    for path in case.table_files().into_keys() {
        let table = path.iter().next().unwrap().to_str().unwrap();
        let section = manual.split("\n## ").find(|section| section.starts_with(table)).unwrap();
        let reader = SerializedFileReader::new(File::open(case.lake.join(&path)).unwrap()).unwrap();
        for column in reader.metadata().file_metadata().schema().get_fields() {
            let text = if column.name().starts_with('_') { manual } else { section };
            assert!(text.contains(&format!("`{}`", column.name())), "{table}.{}", column.name());
        }
    }
}
