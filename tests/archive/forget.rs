//! A forgotten session goes, and stays away.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::archive::stored::ARCHIVE;
use crate::support::case::{Case, TABLES, files_below, rows_of};
use crate::support::generate::thread::{Thread, api_id, call, patch, text};

const SECRET: &str = "marzipan";

/// A session with a secret in every kind of text, its subagent, and a fork that adds a turn.
fn family() -> [Thread; 3] {
    let (mut main, id) = (Thread::new("s"), api_id("toolu", "call"));
    let mut agent = main.user(SECRET).reply("a", call(&id, "Agent", json!({ "prompt": SECRET }))).agent("a1");
    agent.user(SECRET).reply("b", text(SECRET));
    main.result(&id, SECRET).reply("c", text(SECRET));
    let mut fork = main.fork("fork", |line, fork| {
        patch(line, &json!({ "sessionId": fork, "forkedFrom": { "sessionId": main.session } }));
    });
    fork.bare(
        json!({ "type": "custom-title", "customTitle": format!("{SECRET} (Branch)"), "sessionId": fork.session }),
    )
    .chat("own");
    [main, agent, fork]
}

#[track_caller]
fn assert_no_secret(case: &Case, lake: &str) {
    let rows = TABLES.map(|(table, _)| rows_of(&case.path(lake), table));
    assert!(!json!(rows).to_string().contains(SECRET), "{}", json!(rows));
    case.run(&["check", lake], 0);
}

#[test]
fn it_comes_back_neither_from_its_source_nor_through_a_fork_nor_without_a_manifest() {
    for has_seen_fork in [true, false] {
        let ([mut main, agent, fork], case) = (family(), Case::new());
        case.write(&[&main, &agent, Thread::new("other").chat("other")]);
        case.write(&[&fork][..has_seen_fork.into()]).export();
        let (summary, _) = case.run(&["forget", "lake", "--session", &main.session], 0);
        assert_eq!(summary["removed"][0]["rows"], json!([1, 2, 3, 1, 3]));
        assert!(summary["note"].as_str().unwrap().contains("Langfuse is not touched"));
        assert_no_secret(&case, "lake");

        case.write(&[&fork, main.user(SECRET).reply("later", text(SECRET))]).export();
        assert_no_secret(&case, "lake");
        fs::remove_dir_all(case.lake.join("_state")).unwrap();
        case.remove(&main).remove(&agent).export_with(&["--full"]);
        assert_no_secret(&case, "lake");
        assert_eq!(
            case.select("turns", "prompt response"),
            json!([["ask other", "answer other"], ["ask own", "answer own"]])
        );
        assert_eq!(case.rows("usage").len(), 2);
    }
}

#[test]
fn forgetting_a_fork_spares_its_original() {
    let [main, agent, fork] = family();
    let (case, alone) = (Case::of(&[&main, &agent, &fork]), Case::of(&[&main, &agent]));
    case.run(&["forget", "lake", "--session", &fork.session], 0);
    case.export_with(&["--full"]);
    for table in ["turns", "generations", "tools", "usage"] {
        assert_eq!(case.rows(table), alone.rows(table));
    }
}

#[test]
fn an_archive_drops_every_version_and_names_the_copies() {
    let ([mut main, agent, fork], case) = (family(), Case::new());
    case.put(main.path(), SECRET).archive();
    case.write(&[&main, &fork]).put("agent-a1.jsonl", agent.bytes());
    case.put(agent.path().replace("subagents/agent-a1.jsonl", "tool-results/out.txt"), SECRET).archive();
    let (summary, message) = case.run(&["forget", "archive", "--session", &main.session], 0);
    assert_eq!(summary["removed"][0]["copies"], json!([case.packed(&fork.path())]));
    assert!(message.contains("still holds"));

    fs::remove_dir_all(case.path("archive/_state")).unwrap();
    case.write(&[main.agent("a2").chat("new"), main.chat("later")]).archive();
    assert_eq!(Vec::from_iter(case.versions().into_keys()), [PathBuf::from(fork.path())]);
    case.run(&["export", "archive", "--out", "lake"], 0);
    assert_no_secret(&case, "lake");
    assert_eq!(case.select("turns", "prompt"), json!(["ask own"]));
}

#[test]
fn a_later_fork_is_archived_without_its_copies() {
    let ([main, agent, mut fork], case) = (family(), Case::new());
    case.write(&[&main, &agent]).archive();
    case.run(&["forget", "archive", "--session", &main.session], 0);
    for name in ["first", "second"] {
        assert!(case.write(&[fork.chat(name)]).run(&ARCHIVE, 0).1.contains("is archived without them"));
    }
    fork.lines.drain(..=main.lines.len());
    assert_eq!(case.versions(), [(fork.path().into(), vec![fork.bytes()])].into());
    assert_eq!(case.run(&ARCHIVE, 0).1, "");
}

#[test]
fn an_original_is_still_archived_whole_after_its_fork_is_forgotten() {
    let ([mut main, _, fork], case) = (family(), Case::new());
    case.write(&[&main, &fork]).archive();
    case.run(&["forget", "archive", "--session", &fork.session], 0);
    case.write(&[main.chat("more")]).archive();
    assert_eq!(case.versions(), [(main.path().into(), vec![main.bytes()])].into());
}

#[test]
fn what_the_archive_knows_of_a_session_goes_from_the_lake_too() {
    let ([main, _, fork], case) = (family(), Case::new());
    case.write(&[&main, &fork]).archive();
    case.remove(&main).export();
    case.run(&["forget", "lake", "archive", "--session", &main.session], 0);
    assert_no_secret(&case, "lake");
}

#[test]
fn of_a_file_that_held_two_sessions_only_one_goes() {
    let (case, threads) = (Case::new(), ["a", "b"].map(|name| Thread::new(name).chat(name).clone()));
    for thread in &threads {
        case.put("any.jsonl", thread.bytes()).run(&["archive", "projects/any.jsonl", "--out", "archive"], 0);
    }
    case.run(&["forget", "archive", "--session", &threads[1].session], 0);
    case.run(&["archive", "projects/any.jsonl", "--out", "archive"], 0);
    assert_eq!(case.versions(), [("any.jsonl".into(), vec![threads[0].bytes()])].into());
}

#[test]
fn a_mistyped_id_is_no_job_done() {
    let case = Case::of(&[Thread::new("s").chat("a")]);
    let before = files_below(&case.lake);
    assert!(case.run(&["forget", "lake", "--session", "2e7d2c03"], 1).1.contains("there is no session 2e7d2c03"));
    assert_eq!(files_below(&case.lake), before);
}
