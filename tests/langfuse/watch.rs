//! The watcher finds what appears, and sends each step when it is finished.

use std::fs;

use serde_json::json;

use crate::langfuse::backfill::{Backfill, recent};
use crate::langfuse::live::eventually;
use crate::support::case::stderr;
use crate::support::generate::thread::{Thread, call, text};

#[test]
fn steps_appear_as_they_finish_a_running_subagents_too() {
    let (backfill, mut main) = (Backfill::v4(&[]), recent("s", 60));
    let watcher = backfill.watch(&["--transcript", &format!("projects/{}", main.path())], true);
    backfill.case.write(&[main.user("go").reply("a", call("toolu_0", "Bash", json!({}))).result("toolu_0", "ok")]);
    backfill.wait_for(1);
    let mut agent = main.reply("b", call("toolu_1", "Agent", json!({}))).agent("a1");
    backfill
        .case
        .write(&[&main, agent.user("look").reply("x", call("toolu_2", "Grep", json!({}))).result("toolu_2", "ok")]);
    backfill.wait_for(2);
    backfill.case.put(agent.path().replace(".jsonl", ".meta.json"), r#"{"toolUseId":"toolu_1"}"#);
    backfill.wait_for(3);
    assert_eq!(backfill.names(), ["Claude Response 1", "Tool: Bash", "Tool: Grep"]);
    watcher.stop();

    let _watcher = backfill.watch(&["--projects-root", "projects"], true);
    backfill
        .case
        .put(format!("-work-new/{}.jsonl", Thread::new("other").session), Thread::new("other").chat("new").bytes());
    backfill.wait_for(5);
}

#[test]
fn the_clock_finishes_a_turn_with_no_change_to_any_file() {
    let backfill = Backfill::v4(&[recent("s", 2).chat("a")]);
    let _watcher = backfill.watch(&["projects", "--settle", "2s"], true);
    backfill.wait_for(2);
}

#[test]
fn without_streaming_only_whole_turns_go() {
    let mut thread = recent("s", 60);
    let mut agent = thread.chat("a").user("go").reply("b", call("toolu_1", "Agent", json!({}))).agent("a1");
    thread.second = agent.chat("x").second;
    thread.result("toolu_1", "ok").with(json!({ "toolUseResult": { "agentId": "a1" } })).reply("c", text("Done."));
    let backfill = Backfill::v4(&[&thread, &agent]);
    let output =
        backfill.sender("watch").env("CC_LANGFUSE_STREAMING", "false").args(["projects", "--once"]).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    assert_eq!(backfill.names(), ["Claude Code - Turn 1", "Claude Response 1"]);
    let _watcher = backfill.watch(&["projects"], false);
    backfill.case.write(&[thread.user("next")]);
    backfill.wait_for(8);
    backfill.assert_whole();
}

#[test]
fn a_quiet_file_is_picked_up_when_it_grows() {
    let mut thread = Thread::new("s");
    let backfill = Backfill::v4(&[thread.chat("a")]);
    let _watcher = backfill.watch(&["projects", "--idle-timeout", "0.001"], true);
    backfill.wait_for(2);
    backfill.case.write(&[thread.chat("b")]);
    backfill.wait_for(4);
}

#[test]
fn it_outlasts_an_outage_and_says_so_once() {
    let backfill = Backfill::v4(&[Thread::new("s").chat("a")]);
    backfill.server.state().is_down = true;
    let watcher = backfill.watch(&["projects"], true);
    eventually(|| backfill.server.requests("GET") > 16);
    backfill.server.state().is_down = false;
    backfill.wait_for(2);
    watcher.stop();
    assert_eq!(fs::read_to_string(backfill.case.path("watch.txt")).unwrap().matches("still watching").count(), 1);
}

#[test]
fn it_refuses_to_start_when_tracing_is_off_or_another_is_watching() {
    let backfill = Backfill::v4(&[]);
    let output = backfill.sender("watch").arg("projects").env("TRACE_TO_LANGFUSE", "false").output().unwrap();
    assert!(output.status.code() == Some(2) && stderr(&output).contains("TRACE_TO_LANGFUSE is false"));
    let first = backfill.watch(&["projects"], true);
    let output = backfill.sender("watch").arg("projects").output().unwrap();
    assert!(output.status.code() == Some(1) && stderr(&output).contains(&format!("process {} ", first.0.id())));
}
