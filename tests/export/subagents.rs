//! Subagents hang under the call that started them.

use serde_json::{Value, json};

use crate::support::case::Case;
use crate::support::generate::thread::{Thread, call, patch, text};

fn spawn(id: &str, kind: &str, prompt: &str) -> Value {
    call(id, "Agent", json!({ "subagent_type": kind, "prompt": prompt }))
}

fn sidecar(case: &Case, agent: &Thread, meta: Value) {
    case.put(agent.path().replace(".jsonl", ".meta.json"), meta.to_string());
}

/// The subagents' turns, by agent and number.
fn links(case: &Case) -> Value {
    let mut turns = case.rows("turns");
    turns.retain(|turn| turn["agent_id"].is_string());
    turns.sort_by_key(|turn| (turn["agent_id"].to_string(), turn["turn_number"].as_i64()));
    turns.iter().map(|turn| json!([turn["agent_id"], turn["parent_tool_id"], turn["link_source"]])).collect()
}

#[test]
fn every_kind_of_evidence_links_and_exact_kinds_come_first() {
    let mut main = Thread::new("s");
    main.user("go");
    (1..=6).for_each(|n| _ = main.reply("a", spawn(&format!("toolu_{n}"), "Explore", &format!("task {n}"))));
    main.reply("a", call("toolu_7", "Agent", json!({ "name": "scout", "subagent_type": "Plan" })));
    main.result("toolu_2", "ok").with(json!({ "toolUseResult": { "agentId": "a2" } }));
    main.result("toolu_3", "Fine.\nagentId: a3 (for resuming)");
    main.line(
        "progress",
        json!({ "parentToolUseID": "toolu_4", "data": { "type": "agent_progress", "agentId": "a4" } }),
    );
    let case = Case::new();
    for n in 1..=8 {
        let mut agent = main.agent(&format!("a{n}"));
        agent.second += if n == 8 { 100 } else { 0 };
        case.write(&[agent
            .user(if n <= 5 { "task 5" } else { "reworded" })
            .reply(&format!("agent {n}"), text("Done."))]);
        let meta = json!({ "agentType": "explore", "toolUseId": (n == 1).then_some("toolu_1"), "name": (n == 7).then_some("scout") });
        sidecar(&case, &agent, meta);
    }
    case.write(&[&main]).export();
    let expected = json!([
        ["a1", "toolu_1", "declared"],
        ["a2", "toolu_2", "result"],
        ["a3", "toolu_3", "result"],
        ["a4", "toolu_4", "result"],
        ["a5", "toolu_5", "prompt"],
        ["a6", "toolu_6", "type_and_time"],
        ["a7", "toolu_7", "name"],
        ["a8", null, null],
    ]);
    assert_eq!(links(&case), expected);
}

#[test]
fn a_chain_is_joined_up_whichever_files_come_first_or_are_gone() {
    let mut threads = vec![Thread::new("s")];
    for depth in 0..4 {
        let parent = threads.last_mut().unwrap().user(format!("level {depth}"));
        let child = parent
            .reply(&format!("r{depth}"), spawn(&format!("toolu_{depth}"), "Explore", &format!("level {}", depth + 1)))
            .agent(&format!("a{depth}"));
        threads.push(child);
    }
    let case = Case::new();
    for index in [3, 0, 2, 1] {
        case.write(&[&threads[index]]).export();
        case.remove(&threads[index]);
    }
    let root = &case.select("turns", "turn_id")[0];
    let expected = json!([[0, root, null], [1, root, "Explore"], [2, root, "Explore"], [3, root, "Explore"]]);
    assert_eq!(case.select("turns", "depth root_turn_id agent_type"), expected);
}

#[test]
fn a_sidecar_that_comes_late_corrects_a_guess() {
    let mut main = Thread::new("s");
    main.user("go").reply("a", spawn("toolu_1", "Explore", "same")).reply("a", spawn("toolu_2", "Explore", "same"));
    let mut agent = main.agent("a1");
    let case = Case::of(&[&main, agent.user("same")]);
    assert_eq!(links(&case), json!([["a1", "toolu_2", "prompt"]]));
    sidecar(&case, &agent, json!({ "toolUseId": "toolu_1" }));
    case.export();
    assert_eq!(links(&case), json!([["a1", "toolu_1", "declared"]]));
}

#[test]
fn a_resumed_agent_hangs_under_the_call_that_woke_it() {
    let mut main = Thread::new("s");
    let mut agent = main.user("go").reply("a", spawn("toolu_1", "Explore", "ask x")).agent("a1");
    main.result("toolu_1", "ok").with(json!({ "toolUseResult": { "agentId": "a1" } })).second += 60;
    agent.chat("x").second = main.user("again").reply("b", call("toolu_2", "SendMessage", json!({}))).second;
    main.result("toolu_2", "ok").with(json!({ "toolUseResult": { "resumedAgentId": "a1" } }));
    agent.user("More.").with(json!({ "isMeta": true, "origin": { "kind": "coordinator" } })).reply("y", text("Done."));
    assert_eq!(links(&Case::of(&[&main, &agent])), json!([["a1", "toolu_1", "result"], ["a1", "toolu_2", "resume"]]));
}

#[test]
fn a_forked_agent_does_not_take_over_the_call_that_it_repeats() {
    let mut main = Thread::new("s");
    let mut agent = main.user("go").reply("a", spawn("toolu_1", "fork", "Check.")).agent("a1");
    agent.bare(json!({ "type": "fork-context-ref" })).reply("a", spawn("toolu_1", "fork", "Check."));
    let made_up = json!({ "type": "tool_result", "tool_use_id": "toolu_1", "content": "that fork is you" });
    agent
        .user(json!([made_up, text("<fork-boilerplate>Rules</fork-boilerplate>\n\nYour directive: Check.")]))
        .reply("x", text("Checked."));
    let case = Case::of(&[&agent]);
    case.write(&[&main]).export();
    assert_eq!(case.select("tools", "agent_id output"), json!([[null, null]]));
    assert_eq!(
        case.select("turns", "prompt generation_count parent_tool_id"),
        json!([["go", 1, null], ["Check.", 1, "toolu_1"]])
    );
}

#[test]
fn inline_agents_with_one_prompt_are_told_apart_by_their_place() {
    let mut main = Thread::new("s");
    main.user("go").reply("a", spawn("toolu_1", "Explore", "same")).reply("a", spawn("toolu_2", "Explore", "same"));
    let start = main.clone();
    for id in ["toolu_2", "toolu_1"] {
        let mut agent = start.agent(id);
        agent
            .user("same")
            .reply(id, text(id))
            .lines
            .iter_mut()
            .for_each(|line| patch(line, &json!({ "agentId": null })));
        main.lines.extend(agent.lines);
        main.result(id, id);
    }
    let turns = Case::of(&[&main]).rows("turns");
    assert_eq!(
        turns.iter().filter(|turn| turn["agent_id"].is_string() && turn["response"] == turn["parent_tool_id"]).count(),
        2
    );
}

#[test]
fn an_agent_started_by_a_command_has_that_turn_as_its_root() {
    let mut main = Thread::new("s");
    main.line("system", json!({ "launchedAgentId": "a1" })).command("/subtask", "check");
    let case = Case::of(&[&main, main.agent("a1").chat("x")]);
    let root = &case.select("turns", "turn_id")[0];
    assert_eq!(
        case.select("turns", "prompt root_turn_id link_source"),
        json!([["/subtask check", root, null], ["ask x", root, "command"]])
    );
}

#[test]
fn agents_that_claim_to_have_started_each_other_do_not_hang_the_run() {
    let case = Case::new();
    for (own, other) in [("1", "2"), ("2", "1")] {
        let mut agent = Thread::new("s").agent(own);
        case.write(&[agent.user("go").reply(own, spawn(&format!("toolu_{own}"), "Explore", "x"))]);
        sidecar(&case, &agent, json!({ "toolUseId": format!("toolu_{other}") }));
    }
    case.export();
    assert_eq!(case.rows("turns").iter().filter(|turn| turn["parent_tool_id"].is_null()).count(), 1);
}
