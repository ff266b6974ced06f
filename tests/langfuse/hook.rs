//! The hook never gets in Claude Code's way, and the turn that stopped goes out.

use std::fs::{self, File};

use serde_json::json;
use walkdir::WalkDir;

use crate::langfuse::backfill::{Backfill, recent};
use crate::langfuse::live::{eventually, fire};
use crate::support::generate::thread::{PROJECT, call, text};

impl Backfill {
    #[track_caller]
    fn report(&self, payload: impl ToString) {
        fire(&mut self.hook(), payload);
        self.wait_for_hooks();
    }
}

#[test]
fn the_turn_goes_out_at_once_with_a_last_line_that_comes_late() {
    let mut thread = recent("s", 60);
    thread.user("go").reply("a", json!({ "type": "thinking" })).usage(json!({ "output_tokens": 1 }));
    let backfill = Backfill::v4(&[&thread]);
    let path = backfill.case.root.join(thread.path());
    let payload = json!({ "sessionId": thread.session, "transcriptPath": path, "last_assistant_message": "HALF" });
    fire(&mut backfill.hook(), payload.to_string().replace("HALF", r"\ud83d"));
    std::thread::sleep(std::time::Duration::from_millis(400));
    backfill.case.write(&[thread.reply("a", text("Done."))]);
    backfill.wait_for_hooks();
    backfill.assert_equals_the_lake();
    assert_eq!(backfill.server.observations()[0]["output"]["content"], "Done.");
    assert_eq!((backfill.log(), backfill.send(&[])), (String::new(), 0));
}

#[test]
fn a_stop_says_nothing_of_the_next_turn_or_of_an_agent_in_the_background() {
    let mut main = recent("s", 60);
    let mut agent = main.user("go").reply("a", call("toolu_1", "Agent", json!({}))).agent("a1");
    agent.user("look").reply("x", call("toolu_2", "Bash", json!({})));
    main.second = agent.second;
    main.result("toolu_1", "launched")
        .with(json!({ "toolUseResult": { "agentId": "a1" } }))
        .reply("b", text("Started."));
    let backfill = Backfill::v4(&[&main, &agent]);
    let payload = backfill.payload("Stop", &main);
    fire(&mut backfill.hook(), &payload);
    backfill.case.write(&[main.chat("c")]);
    backfill.wait_for_hooks();
    assert_eq!(backfill.names(), ["Claude Code - Turn 1", "Claude Response 1", "Tool: Agent", "Claude Response 2"]);

    backfill.report(backfill.payload("SessionEnd", &main));
    backfill.assert_equals_the_lake();
}

#[test]
fn a_subagents_path_leads_to_its_session() {
    for is_beside in [false, true] {
        let mut main = recent("s", 60);
        let mut agent = main.user("go").reply("a", call("toolu_1", "Agent", json!({}))).agent("a1");
        let backfill = Backfill::v4(&[&main]);
        let path = if is_beside { format!("{PROJECT}/agent-a1.jsonl") } else { agent.path() };
        backfill
            .case
            .put(&path, agent.chat("x").bytes())
            .put(path.replace(".jsonl", ".meta.json"), r#"{"toolUseId":"toolu_1"}"#);
        let mut payload = backfill.payload("SubagentStop", &main);
        payload[if is_beside { "transcript_path" } else { "agent_transcript_path" }] =
            json!(backfill.case.root.join(path));
        backfill.report(payload);
        assert_eq!(backfill.names(), ["Subagent[general-purpose] Turn 1", "Claude Response 1"]);

        backfill.case.write(&[main.result("toolu_1", "done").reply("b", text("Done."))]);
        backfill.report(backfill.payload("Stop", &main));
        backfill.assert_equals_the_lake();
        assert_eq!(backfill.server.state().traces.len(), 1);
    }
}

#[test]
fn an_agent_that_starts_under_another_id_goes_with_the_session_that_it_ends_in() {
    let mut main = recent("s", 60);
    let mut warm_up = main.agent("a1");
    warm_up.user("Warmup").with(json!({ "sessionId": recent("provisional", 60).session })).reply("x", text("Ready."));
    let backfill = Backfill::v4(&[main.chat("a")]);
    backfill.case.put(format!("{PROJECT}/agent-a1.jsonl"), warm_up.bytes());
    backfill.report(backfill.payload("Stop", &main));
    backfill.assert_equals_the_lake();
}

#[test]
fn what_an_outage_held_up_goes_with_the_next_hook_or_backfill() {
    for is_next_a_hook in [true, false] {
        let [first, second] = ["a", "b"].map(|name| recent(name, 60).chat(name).clone());
        let backfill = Backfill::v4(&[&first, &second]);
        backfill.server.state().is_down = true;
        backfill.report(backfill.payload("Stop", &first));
        assert!(backfill.log().contains("503"));
        backfill.server.state().is_down = false;
        if is_next_a_hook {
            backfill.report(backfill.payload("Stop", &second));
            backfill.assert_equals_the_lake();
        } else {
            assert_eq!(backfill.send(&["--settle", "30m"]), 2);
        }
    }
}

#[test]
fn a_hook_sends_nothing_that_was_left_by_one_with_other_settings() {
    let [private, open] = ["a", "b"].map(|name| recent(name, 60).chat(name).clone());
    let backfill = Backfill::v4(&[&private, &open]);
    backfill.server.state().is_down = true;
    fire(backfill.hook().arg("--no-content"), backfill.payload("Stop", &private));
    backfill.wait_for_hooks();
    backfill.server.state().is_down = false;
    backfill.report(backfill.payload("Stop", &open));
    let sessions: Vec<_> = backfill.server.observations().iter().map(|row| row["sessionId"].clone()).collect();
    assert_eq!(sessions, [json!(open.session), json!(open.session)]);
}

#[test]
fn it_waits_for_no_lock_and_delivers_once_that_is_free() {
    let mut thread = recent("s", 60);
    let backfill = Backfill::v4(&[thread.chat("a")]);
    backfill.send(&[]);
    let mut ledgers = WalkDir::new(backfill.case.path("state")).into_iter().flatten();
    let ledger = ledgers.find(|entry| entry.file_name() == "ledger.jsonl").unwrap();
    let lock = File::open(ledger.path().with_file_name("lock")).unwrap();
    lock.lock().unwrap();
    let requests = backfill.server.requests("GET");
    for name in ["b", "c", "d"] {
        backfill.case.write(&[thread.chat(name)]);
        fire(&mut backfill.hook(), backfill.payload("Stop", &thread));
    }
    eventually(|| backfill.server.requests("GET") > requests);
    assert_eq!(backfill.names().len(), 2);
    lock.unlock().unwrap();
    backfill.wait_for_hooks();
    backfill.assert_equals_the_lake();
}

#[test]
fn it_does_nothing_unless_it_is_switched_on_and_has_keys() {
    let thread = recent("s", 60).chat("a").clone();
    let backfill = Backfill::v4(&[&thread]);
    for (name, value) in [("TRACE_TO_LANGFUSE", ""), ("TRACE_TO_LANGFUSE", "false"), ("LANGFUSE_SECRET_KEY", "")] {
        // More than a pipe holds.
        let mut payload = backfill.payload("Stop", &thread);
        payload["last_assistant_message"] = "words ".repeat(50_000).into();
        fire(backfill.hook().env(name, value), payload);
    }
    backfill.wait_for_hooks();
    assert!(backfill.server.state().log.is_empty() && !backfill.case.path("state").exists());
}

#[test]
fn every_problem_goes_to_a_log_of_bounded_size() {
    let thread = recent("s", 60);
    let backfill = Backfill::v4(&[]);
    fs::create_dir(backfill.case.path("state")).unwrap();
    fs::write(backfill.case.path("state/hook.log"), "old\n".repeat(100_000)).unwrap();
    for payload in ["", "{", "{}"] {
        backfill.report(payload);
    }
    fire(backfill.hook().arg("--wrong"), "{}");
    fire(backfill.hook().env("CC_LANGFUSE_MAX_CHARS", "many"), backfill.payload("Stop", &thread));
    backfill.report(backfill.payload("Stop", &thread));
    let log = backfill.log();
    for problem in ["no payload", "not a JSON object", "no transcript_path", "--wrong", "not a number", "cannot read"] {
        assert!(log.contains(problem), "{problem} in {log}");
    }
    assert_eq!(log.lines().count(), 6);
}
