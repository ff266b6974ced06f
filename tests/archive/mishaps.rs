//! What happens to laptops and cron jobs. Each ends with a message, and the next run completes the store.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::archive::stored::{ARCHIVE, EXPORT};
use crate::support::case::{Case, files_below, stderr};
use crate::support::generate::history::History;

const TURNLAKE: &str = env!("CARGO_BIN_EXE_turnlake");

/// Stores that have the first half of each source.
fn half_stored() -> Case {
    let (case, history) = (Case::new(), History::random(5, 6, 20, 200));
    history.files.iter().for_each(|(path, bytes)| _ = case.put(path, &bytes[..bytes.len() / 2]));
    case.export();
    case.archive();
    history.files.iter().for_each(|(path, bytes)| _ = case.put(path, bytes));
    case
}

#[track_caller]
fn assert_next_run_completes(case: &Case) {
    case.run(&["check", "lake", "archive"], 0);
    case.export();
    case.assert_equals_a_fresh_run();
    case.archive();
    assert_eq!(case.versions(), files_below(&case.root).into_iter().map(|(path, bytes)| (path, vec![bytes])).collect());
}

#[track_caller]
fn assert_says(command: &mut Command, case: &Case, words: &str) {
    let output = command.env_clear().env("HOME", case.path("")).current_dir(case.path("")).output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains(words), "{output:?}");
}

#[test]
fn a_full_disk() {
    let case = half_stored();
    for words in [EXPORT, ARCHIVE] {
        let mut command = Command::new("/bin/sh");
        assert_says(command.args(["-c", r#"ulimit -f 16; exec "$@""#, "sh", TURNLAKE]).args(words), &case, "make room");
        assert!(!case.path(words[3]).join("_state/staging").exists());
    }
    assert_next_run_completes(&case);
}

#[test]
fn a_read_only_folder_and_an_unreadable_source() {
    const NOBODY: u32 = 65534;
    let case = half_stored();
    // Permissions do not bind root, and nobody else may be able to reach the binary.
    let is_root = fs::metadata(&case.root).unwrap().uid() == 0;
    assert!(Command::new("cp").arg(TURNLAKE).arg(case.path("turnlake")).status().unwrap().success());
    if is_root {
        assert!(Command::new("chown").args(["-R", &NOBODY.to_string()]).arg(case.path("")).status().unwrap().success());
    }
    let assert_fails = |words: [&str; 4], path: &Path, mode, message: &str| {
        let mut command = Command::new(case.path("turnlake"));
        if is_root {
            command.uid(NOBODY);
        }
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        assert_says(command.args(words), &case, message);
        fs::set_permissions(path, Permissions::from_mode(0o700)).unwrap();
    };
    let source = case.root.join(files_below(&case.root).into_keys().next_back().unwrap());
    for words in [EXPORT, ARCHIVE] {
        assert_fails(words, &case.path(words[3]).join("_state"), 0o500, "Mend its permissions");
        assert_fails(words, &source, 0o000, &format!("{}: Permission denied", source.display()));
    }
    assert_next_run_completes(&case);
}

#[test]
fn a_second_run_at_the_same_time() {
    let case = half_stored();
    for words in [EXPORT, ARCHIVE] {
        let lock = File::open(case.path(words[3]).join("_state/lock")).unwrap();
        lock.lock().unwrap();
        for words in [&words[..], &["check", words[3]], &["forget", words[3], "--session", "s"]] {
            assert!(case.run(words, 1).1.contains("another turnlake is writing"));
        }
        lock.unlock().unwrap();
    }
    assert_next_run_completes(&case);
}

#[test]
fn ctrl_c() {
    let case = half_stored();
    for words in [EXPORT, ARCHIVE] {
        let store = case.path(words[3]);
        // A run can be over before the signal comes.
        let interrupt = |_| {
            let mut command = case.turnlake(words[0]);
            let mut child = command.args(&words[1..]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
            while !store.join("_state/staging").exists() && child.try_wait().unwrap().is_none() {}
            if child.try_wait().unwrap().is_none() {
                rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT)
                    .unwrap();
            }
            let output = child.wait_with_output().unwrap();
            if output.status.success() {
                fs::remove_file(store.join("_state/manifest")).unwrap();
            }
            Some(output).filter(|output| !output.status.success())
        };
        let output = (0..50).find_map(interrupt).unwrap();
        assert!(output.status.code() == Some(1) && stderr(&output).contains("interrupted"), "{output:?}");
    }
    assert_next_run_completes(&case);
}

#[test]
fn sources_that_vanish_during_a_run() {
    for words in [EXPORT, ARCHIVE] {
        let case = half_stored();
        let mut child = case.turnlake(words[0]).args(&words[1..]).stdout(Stdio::null()).spawn().unwrap();
        while !case.path(words[3]).join("_state/staging").exists() && child.try_wait().unwrap().is_none() {}
        fs::rename(&case.root, case.path("away")).unwrap();
        assert!(child.wait().unwrap().success());
        fs::rename(case.path("away"), &case.root).unwrap();
        assert_next_run_completes(&case);
    }
}
