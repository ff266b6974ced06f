//! When an observation counts as finished, and what happens to whatever comes later.

use serde_json::json;

use crate::langfuse::backfill::{Backfill, recent};
use crate::support::generate::thread::{Thread, call, patch, text};

const DEFAULT: [&str; 2] = ["--settle", "30m"];

#[test]
fn each_observation_goes_when_it_is_finished() {
    let mut thread = recent("s", 60);
    let backfill = Backfill::v4(&[thread.user("go").reply("a", call("toolu_1", "Bash", json!({})))]);
    assert_eq!(backfill.run(&DEFAULT, 0).0["unfinished_observations"], 3);
    assert!(backfill.names().is_empty());
    backfill.case.write(&[thread.result("toolu_1", "ok")]);
    backfill.send(&DEFAULT);
    assert_eq!(backfill.names(), ["Tool: Bash"]);
    backfill.case.write(&[thread.reply("b", text("Done."))]);
    backfill.send(&DEFAULT);
    assert_eq!(backfill.names(), ["Claude Response 1", "Tool: Bash"]);
    backfill.case.write(&[thread.chat("c")]);
    assert_eq!(backfill.send(&DEFAULT), 2);
    // Nothing has changed but the wait.
    assert_eq!(backfill.send(&["--settle", "20s"]), 2);
    backfill.assert_equals_the_lake();
}

#[test]
fn a_call_with_no_result_and_its_root_wait_a_hundred_times_as_long() {
    let backfill = Backfill::v4(&[recent("s", 7200).user("go").reply("a", call("toolu_1", "Bash", json!({})))]);
    backfill.send(&DEFAULT);
    assert_eq!(backfill.names(), ["Claude Response 1"]);
    assert_eq!(backfill.send(&["--settle", "80s"]), 0);
    assert_eq!(backfill.send(&["--settle", "70s"]), 2);
}

#[test]
fn a_subagent_waits_for_a_certain_link() {
    let mut main = recent("s", 60);
    let mut agent = main.user("go").reply("a", call("toolu_1", "Agent", json!({ "prompt": "ask x" }))).agent("a1");
    let backfill = Backfill::v4(&[&main, agent.chat("x").reply("y", text("More."))]);
    assert_eq!(backfill.send(&DEFAULT), 0);
    backfill.case.put(agent.path().replace(".jsonl", ".meta.json"), r#"{"toolUseId":"toolu_1"}"#);
    assert_eq!(backfill.send(&DEFAULT), 1);
}

#[test]
fn a_subagent_that_goes_out_before_its_turn_is_found_again_without_a_ledger() {
    let mut main = recent("s", 60);
    let mut agent = main.user("go").reply("a", call("toolu_1", "Agent", json!({}))).agent("a1");
    let backfill = Backfill::new("2.95.12", &[&main, agent.chat("x").reply("y", text("More."))]);
    backfill.case.put(agent.path().replace(".jsonl", ".meta.json"), r#"{"toolUseId":"toolu_1"}"#);
    assert_eq!(backfill.send(&DEFAULT), 1);
    assert_eq!(backfill.server.state().traces.len(), 1);
    backfill.delete_state();
    assert_eq!(backfill.send(&DEFAULT), 0);
}

#[test]
fn what_comes_after_its_parent_was_sent_is_added_under_it() {
    let mut main = Thread::new("s");
    let mut agent = main.user("go").reply("a", call("toolu_1", "Task", json!({}))).agent("a1");
    main.result("toolu_1", "launched").with(json!({ "toolUseResult": { "agentId": "a1" } }));
    let backfill = Backfill::v4(&[&main]);
    assert_eq!(backfill.send(&[]), 3);
    // Beside the sessions, where only its lines say whose it is.
    backfill.case.put("agent-a1.jsonl", agent.chat("x").bytes());
    assert_eq!(backfill.send(&[]), 2);
    backfill.case.write(&[main.reply("b", text("Done."))]);
    assert_eq!(backfill.send(&[]), 1);
    backfill.assert_equals_the_lake();
    assert_eq!(backfill.server.state().traces.len(), 1);
}

#[test]
fn an_agent_that_went_out_with_no_link_stays_where_it_is() {
    let mut main = Thread::new("s");
    let mut agent = main.user("go").reply("a", call("toolu_1", "Agent", json!({ "prompt": "ask x" }))).agent("a1");
    let backfill = Backfill::v4(&[agent.chat("x")]);
    backfill.send(&[]);
    backfill.case.write(&[&main, agent.reply("y", text("More."))]);
    assert_eq!(backfill.send(&[]), 4);
    backfill.assert_equals_the_lake();
}

#[test]
fn a_fork_adds_only_its_own_whichever_went_first_and_whatever_is_gone() {
    let mut original = Thread::new("s");
    original.chat("a").user("fail").api_error("API Error").chat("b");
    let mut fork = original.fork("fork", |line, fork| patch(line, &json!({ "sessionId": fork })));
    fork.reply("b2", text("And more.")).chat("c");
    for (first, second, forgets) in [(&original, &fork, false), (&fork, &original, false), (&original, &fork, true)] {
        let backfill = Backfill::v4(&[first]);
        backfill.send(&[]);
        backfill.case.remove(first).write(&[second]);
        if forgets {
            backfill.delete_state();
        }
        backfill.send(&[]);
        backfill.case.write(&[first]);
        backfill.send(&[]);
        backfill.assert_equals_the_lake();
        let answered = backfill
            .server
            .observations()
            .into_iter()
            .filter(|row| row["isRootObservation"] == true && row["output"].is_object());
        assert_eq!(answered.count(), 3);
        assert!(forgets || backfill.server.state().traces.len() == 4);
    }
}
