//! Roots, filters, messages and exit codes.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::case::{Case, files_below, rows_of, stderr};
use crate::support::generate::thread::{Thread, call, patch};

#[test]
fn the_fixtures_export_as_the_readme_shows() {
    let mut case = Case::new();
    case.root = Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/projects");
    let before = files_below(&case.root);
    let output = case.command().output().unwrap();
    assert_eq!((output.status.code(), stderr(&output).as_str()), (Some(0), ""));
    for line in String::from_utf8(output.stdout)
        .unwrap()
        .lines()
        .filter(|line| ["Added", "Tokens", "Cost"].iter().any(|label| line.starts_with(label)))
    {
        assert!(include_str!("../../README.md").contains(line), "{line}");
    }
    case.assert_sound();
    assert_eq!(files_below(&case.root), before);
}

#[test]
fn with_no_root_every_folder_of_claude_code_is_read_and_nothing_above_it() {
    let mut case = Case::new();
    let message = stderr(&case.bare_command().output().unwrap());
    assert!(message.contains(&case.home.path().join(".claude/projects").display().to_string()), "{message}");

    case.root = case.home.path().to_owned();
    let desktop = ".config/Claude/local-agent-mode-sessions/org/space/local_1/.claude/projects";
    for folder in [
        ".claude/projects",
        ".config/claude/projects",
        ".trpc-claudecode/projects",
        desktop,
        "other/projects",
        ".claude",
    ] {
        let mut thread = Thread::new(folder);
        case.put(format!("{folder}/{}", thread.path()), thread.chat(folder).bytes());
    }
    let summary = |command: &mut std::process::Command| {
        serde_json::from_slice::<Value>(&command.arg("--json").output().unwrap().stdout).unwrap()
    };
    let first = summary(&mut case.bare_command());
    assert_eq!(rows_of(Path::new(first["lake"].as_str().unwrap()), "sessions").len(), 4);
    assert_eq!(
        summary(case.bare_command().env("CLAUDE_CONFIG_DIR", "other"))["files"],
        json!({ "read": 1, "unchanged": 2, "skipped": 0 })
    );
}

#[test]
fn a_missing_or_empty_root_is_named() {
    let case = Case::new();
    let output = case.bare_command().args(["nowhere", "--out", "lake"]).output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains("nowhere") && !case.lake.exists());

    let output = case.put("notes.jsonl", "{}").command().output().unwrap();
    assert!(
        output.status.success()
            && stderr(&output).contains(&format!("no transcripts in or below {}", case.root.display()))
    );
    assert_eq!(case.table_files().len(), 5);

    assert!(case.write(&[Thread::new("s").chat("a")]).refusal(&["nowhere"], 1).contains("nowhere"));
    assert_eq!(case.rows("turns").len(), 1);
}

#[test]
fn other_jsonl_files_are_read_only_when_named() {
    let case = Case::new();
    assert_eq!(case.put("saved.jsonl", Thread::new("s").chat("a").bytes()).export()["files"]["skipped"], 1);
    case.export_with(&["projects/saved.jsonl", "projects/../projects/saved.jsonl"]);
    assert_eq!(case.select("turns", "prompt"), json!(["ask a"]));
}

#[test]
fn a_filtered_run_takes_whole_turns_and_hides_nothing_from_later_runs() {
    let mut thread = Thread::new("s");
    for (name, folder) in [("a", "/work/atlas"), ("b", "/work/atlas/web"), ("c", "/work/atlas-docs")] {
        thread.chat(name).lines.iter_mut().rev().take(2).for_each(|line| line["cwd"] = folder.into());
        thread.second += 86_400;
    }
    for (flags, prompts) in [
        (&["--since", "2026-03-03"][..], json!(["ask b", "ask c"])),
        (&["--until", "2026-03-03"], json!(["ask a", "ask b"])),
        (&["--since", "2026-03-02T11:30+01:00", "--until", "2026-03-04T10:00"], json!(["ask b"])),
        (&["--project", "atlas"], json!(["ask a", "ask b"])),
        (&["--project", "/work/atlas-docs/", "--project", "web"], json!(["ask b", "ask c"])),
        (&["--project", "none"], json!([])),
    ] {
        let case = Case::new();
        case.write(&[&thread]).export_with(flags);
        assert_eq!(case.select("turns", "prompt"), prompts, "{flags:?}");
        assert_eq!(case.export_with(flags)["files"]["read"], 0);
        case.export();
        case.assert_equals_a_fresh_run();
    }
}

#[test]
fn no_subagents_leaves_out_every_layout() {
    let mut main = Thread::new("s");
    main.user("go").reply("a", call("toolu_1", "Task", json!({})));
    let mut inline = main.agent("inline");
    inline.chat("x").lines.iter_mut().for_each(|line| patch(line, &json!({ "agentId": null })));
    main.lines.extend(inline.lines);
    let (case, (path, record)) = (Case::new(), main.agent("a1").compaction("c"));
    case.write(&[&main, main.agent("a1").chat("y")]).put(path, record).export_with(&["--no-subagents"]);
    assert_eq!(case.select("usage", "agent_id"), json!([null]));
}

#[test]
fn wrong_usage_exits_with_2() {
    let case = Case::new();
    for flags in [
        &["--since", "03/04/2026"][..],
        &["--jobs", "0"],
        &["--writer", "../x"],
        &["--since", "2026-02-01", "--until", "2026-01-01"],
    ] {
        assert!(case.refusal(flags, 2).contains(flags[0]));
    }
    assert!(!case.lake.exists());
}

#[test]
fn names_stay_text_in_the_summary_and_quiet_prints_none() {
    let mut case = Case::new();
    case.lake = case.lake.with_file_name("it's [here]");
    case.write(&[Thread::new("s").chat("a").with(json!({ "message": { "model": "\u{1b}[2Jx" } }))]);
    let summary = String::from_utf8(case.command().output().unwrap().stdout).unwrap();
    assert!(
        summary.contains(r"Unpriced  \u{1b}[2Jx (1 call)") && summary.contains("it''s [[]here]/usage/"),
        "{summary}"
    );
    fs::remove_dir_all(&case.lake).unwrap();
    let output = case.command().arg("--quiet").output().unwrap();
    assert_eq!((output.stdout.len(), output.stderr.len()), (0, 0));
}

#[test]
fn a_filter_that_moves_on_reads_nothing_again_and_one_that_takes_nothing_warns() {
    let case = Case::new();
    let output = case
        .write(&[Thread::new("s").chat("a")])
        .command()
        .args(["--since", "2026-04-01", "--quiet"])
        .output()
        .unwrap();
    assert!(stderr(&output).contains("no turn passes the filters"));
    for flags in [["--since", "2026-04-02"], ["--until", "2026-03-01"], ["--project", "zebra"]] {
        assert_eq!(case.export_with(&flags)["files"]["read"], 0);
    }
    assert_eq!(case.export_with(&["--project", "atlas"])["tables"]["turns"]["added"], 1);
}

#[test]
fn a_session_that_is_named_outright_brings_its_subagents() {
    let mut main = Thread::new("s");
    let mut case = Case::new();
    case.write(&[&main.chat("a").clone(), main.agent("a1").chat("x"), Thread::new("other").chat("b")]);
    case.root = case.root.join(main.path());
    case.export();
    assert_eq!(case.select("turns", "prompt"), json!(["ask a", "ask x"]));
}

#[test]
fn a_folder_with_tools_of_its_own_is_not_made_a_lake() {
    let case = Case::new();
    case.put("../lake/tools/build.sh", "make");
    assert!(case.refusal(&[], 1).contains("build.sh"));
    assert!(case.table_files().is_empty());
}
