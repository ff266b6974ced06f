//! Files come back as they were, and nothing is overwritten.

use std::fs;
use std::path::PathBuf;

use crate::archive::stored::flip_a_bit;
use crate::support::case::{Case, copy_folder, files_below, fixture};
use crate::support::generate::thread::Thread;

const RESTORE: [&str; 4] = ["restore", "archive", "--to", "back"];

#[test]
fn bytes_and_times_come_back() {
    let case = Case::new();
    copy_folder(&fixture("projects"), &case.root);
    case.archive();
    copy_folder(&case.path("archive"), &case.path("moved"));
    let (summary, _) = case.run(&["restore", "moved", "--to", "back"], 0);
    let files = files_below(&case.root);
    assert_eq!(files_below(&case.path("back")), files);
    assert_eq!(summary["restored"], files.len());
    for path in files.keys() {
        let modified = |folder| fs::metadata(case.path(folder).join(path)).unwrap().modified().unwrap();
        assert_eq!(modified("back"), modified("projects"));
    }
    assert_eq!(case.run(&RESTORE, 0).0["unchanged"], files.len());
}

#[test]
fn a_session_comes_with_its_subagents_wherever_they_lie() {
    let (case, mut thread) = (Case::new(), Thread::new("s"));
    case.write(&[thread.agent("a1").chat("b"), thread.chat("a")]);
    case.put("agent-a2.jsonl", thread.agent("a2").chat("c").bytes()).put("agent-a2.meta.json", "{}");
    let expected = files_below(&case.root);
    case.write(&[Thread::new("other").chat("d")]).archive();
    case.run(&[&RESTORE[..], &["--session", &thread.session]].concat(), 0);
    assert_eq!(files_below(&case.path("back")), expected);
    assert!(case.run(&[&RESTORE[..], &["--session", "nobody"]].concat(), 1).1.contains("holds no session nobody"));
}

#[test]
fn the_newest_version_that_is_not_empty_is_given_and_the_others_listed() {
    let (case, path) = (Case::new(), Thread::new("s").path());
    ["first", "second", ""].iter().for_each(|version| _ = case.put(&path, version).archive());
    let (summary, _) = case.run(&RESTORE, 0);
    assert_eq!(fs::read(case.path("back").join(path)).unwrap(), b"second");
    let others = summary["other_versions"].as_array().unwrap();
    assert_eq!(others.iter().map(|other| &other["bytes"]).collect::<Vec<_>>(), [5, 0]);
}

#[test]
fn a_file_in_the_way_or_a_damaged_copy_costs_only_that_file() {
    let (case, threads) = (Case::new(), ["a", "b", "c"].map(|name| Thread::new(name).chat(name).clone()));
    case.write(&threads.each_ref()).put(format!("../back/{}", threads[0].path()), "mine").archive();
    flip_a_bit(&case.packed(&threads[1].path()), |_| 30);
    let (_, message) = case.run(&RESTORE, 1);
    assert!(message.contains("another file is there already") && message.contains("checksum is wrong"), "{message}");
    let expected = [(threads[0].path(), b"mine".to_vec()), (threads[2].path(), threads[2].bytes())];
    assert_eq!(files_below(&case.path("back")), expected.map(|(path, bytes)| (PathBuf::from(path), bytes)).into());
}
