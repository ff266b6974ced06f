//! What goes into an archive, and what comes out of it as a ROOT.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use walkdir::WalkDir;

use crate::archive::stored::ARCHIVE;
use crate::support::case::{Case, copy_folder, files_below, fixture};
use crate::support::generate::history::History;
use crate::support::generate::thread::{PROJECT, Thread};

#[test]
fn all_of_a_session_goes_in_and_nothing_else() {
    let (case, mut thread) = (Case::new(), Thread::new("s"));
    let folder = format!("{PROJECT}/{}", thread.session);
    let parts = ["subagents/agent-a.meta.json", "tool-results/b.txt", "subagents/workflows/wf_1/journal.jsonl"];
    case.write(&[thread.agent("a").chat("b"), thread.chat("a")]);
    parts.iter().for_each(|part| _ = case.put(format!("{folder}/{part}"), part));
    case.put(Path::new(&folder).join("tool-results").join(OsStr::from_bytes(b"caf\xE9")), [0, 255]);
    let expected: Vec<_> = files_below(&case.root).into_iter().map(|(path, bytes)| (path, vec![bytes])).collect();

    fs::write(case.path(".credentials.json"), "login").unwrap();
    case.put(format!("{PROJECT}/memory/notes.md"), "notes").put(format!("{folder}/._attributes"), "");
    symlink(case.path(".credentials.json"), case.root.join(&folder).join("tool-results/link")).unwrap();
    symlink(&case.root, case.root.join(&folder).join("loop")).unwrap();
    assert!(case.run(&ARCHIVE, 0).1.contains("tool-results/link is a link"));
    assert_eq!(Vec::from_iter(case.versions()), expected);
    for entry in WalkDir::new(case.path("archive")) {
        assert_eq!(fs::metadata(entry.unwrap().path()).unwrap().permissions().mode() & 0o077, 0);
    }

    assert!(case.run(&["archive", "projects", "--out", "."], 1).1.contains("holds the ROOT"));
    fs::remove_dir_all(case.path("archive")).unwrap();
    case.run(&["archive", ".", "--out", "archive"], 0);
    assert_eq!(case.versions().len(), expected.len());
}

#[test]
fn a_grown_file_costs_its_new_bytes_and_an_unchanged_one_nothing() {
    let (case, mut thread) = (Case::new(), Thread::new("s"));
    case.write(&[thread.chat("a")]).archive();
    let (before, size) = (files_below(&case.path("archive")), thread.bytes().len());
    assert_eq!(case.archive()["files"]["unchanged"], 1);
    assert_eq!(files_below(&case.path("archive")), before);

    let first = fs::read(case.packed(&thread.path())).unwrap();
    assert_eq!(case.write(&[thread.chat("b")]).archive()["new_bytes"], thread.bytes().len() - size);
    let frame = zstd::zstd_safe::find_frame_compressed_size(&first).unwrap();
    assert!(fs::read(case.packed(&thread.path())).unwrap().starts_with(&first[..frame]));
    assert_eq!(case.versions()[Path::new(&thread.path())], [thread.bytes()]);
}

#[test]
fn every_version_is_kept_and_read_oldest_first() {
    let (case, mut thread) = (Case::new(), Thread::new("s"));
    let first = String::from_utf8(thread.chat("a").chat("b").bytes()).unwrap();
    thread.lines.drain(..2);
    // The second keeps the length, and the third is longer but does not start alike.
    let edited = first.replace("answer a", "ANSWER A").into_bytes();
    let versions = [first.into_bytes(), edited, thread.chat("c").chat("d").bytes(), Vec::new()];
    for version in &versions {
        case.put(thread.path(), version).archive();
    }
    case.remove(&thread).archive();
    assert_eq!(case.versions()[Path::new(&thread.path())], versions);
    case.run(&["export", "archive", "--out", "lake"], 0);
    assert_eq!(case.select("turns", "response"), json!(["ANSWER A", "answer b", "answer c", "answer d"]));
    assert_eq!(case.select("sessions", "source_path"), json!([case.root.join(thread.path())]));
    assert_eq!(case.run(&["export", "archive", "--out", "lake"], 0).0["files"]["read"], 0);
}

#[test]
fn an_archive_is_a_root_for_every_command() {
    let case = Case::new();
    copy_folder(&fixture("projects"), &case.root);
    History::random(1, 6, 6, 3).files.iter().for_each(|(path, bytes)| _ = case.put(path, bytes));
    case.archive();
    case.export();
    let to_send = |root| case.run(&["langfuse", root, "--dry-run"], 0).0["sent"].clone();
    let expected = to_send("projects");
    fs::remove_dir_all(&case.root).unwrap();

    fs::remove_file(case.path("archive/turnlake-archive.json")).unwrap();
    case.run(&["archive", "archive", "--out", "second"], 0);
    for root in ["archive", "second"] {
        case.run(&["export", root, "--out", &format!("lake of {root}")], 0);
        case.assert_has_the_rows_of(&case.path(format!("lake of {root}")));
        assert_eq!(to_send(root), expected);
    }
}

#[test]
fn the_latest_content_wins_in_a_second_archive_and_in_a_lake() {
    let (case, thread) = (Case::new(), Thread::new("s").chat("a").clone());
    let saying = |words| String::from_utf8(thread.bytes()).unwrap().replace("answer a", words);
    for words in ["b", "c", "b"] {
        case.put(thread.path(), saying(words)).archive();
        case.run(&["archive", "archive", "--out", "second"], 0);
    }
    case.run(&["restore", "second", "--to", "back"], 0);
    assert_eq!(fs::read_to_string(case.path("back").join(thread.path())).unwrap(), saying("b"));
    case.put(thread.path(), saying("a")).run(&["export", "archive", "projects", "--out", "lake"], 0);
    assert_eq!(case.select("generations", "text"), json!(["a"]));
}

#[test]
fn each_root_has_a_tree_and_a_root_within_it_has_none() {
    let (case, mut thread) = (Case::new(), Thread::new("s"));
    case.write(&[thread.chat("a")]).put(format!("../other/{}", thread.path()), "other");
    case.run(&["archive", "projects", "other", "--out", "archive"], 0);
    let (summary, _) = case.run(&["archive", &format!("projects/{PROJECT}"), "--out", "archive"], 0);
    assert_eq!([&summary["files"]["unchanged"], &summary["holds"]["files"]], [1, 2]);
    let (summary, _) = case.run(&["restore", "archive", "--to", "back"], 0);
    assert_eq!(summary["roots"].as_array().unwrap().len(), 2);
    let mut restored: Vec<_> = files_below(&case.path("back")).into_values().collect();
    restored.sort();
    assert_eq!(restored, [b"other".to_vec(), thread.bytes()]);
}

#[test]
fn a_pipe_is_named_and_holds_up_nothing() {
    let (case, mut thread) = (Case::new(), Thread::new("s"));
    case.write(&[thread.chat("a")]);
    assert!(Command::new("mkfifo").arg(case.root.join("agent-pipe.jsonl")).status().unwrap().success());
    assert!(case.run(&ARCHIVE, 1).1.contains("agent-pipe.jsonl: not a regular file"));
    assert_eq!(Vec::from_iter(case.versions().into_keys()), [PathBuf::from(thread.path())]);
}

#[test]
fn lakes_and_archives_are_kept_apart_and_a_newer_format_is_refused() {
    let case = Case::of(&[Thread::new("s").chat("a")]);
    case.archive();
    assert!(case.run(&["archive", "projects", "--out", "lake"], 1).1.contains("is a lake"));
    assert!(case.run(&["export", "projects", "--out", "archive"], 1).1.contains("is an archive"));
    fs::write(case.path("archive/turnlake-archive.json"), r#"{ "format": 2 }"#).unwrap();
    let before = files_below(&case.path("archive"));
    for words in [&ARCHIVE[..], &["check", "archive"], &["restore", "archive", "--to", "back"]] {
        assert!(case.run(words, 1).1.contains("upgrade turnlake"));
    }
    assert_eq!(files_below(&case.path("archive")), before);
}
