//! What arrives, and what it looks like.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::langfuse::backfill::{Backfill, VERSIONS};
use crate::support::generate::thread::{MODEL, Thread, api_id, call, patch, text};

/// `TURNLAKE_HISTORY=folder` sends another history.
#[test]
fn every_version_ends_with_what_the_lake_has_and_a_second_run_sends_nothing() {
    for version in VERSIONS {
        let mut backfill = Backfill::new(version, &[]);
        backfill.case.root = std::env::var_os("TURNLAKE_HISTORY")
            .map_or(Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/projects"), PathBuf::from);
        let (summary, _) = backfill.run(&[], 0);
        assert_eq!(summary["protocol"], if version < "3.2" { "ingestion" } else { "otlp" });
        assert_eq!(summary["sent"]["observations"], backfill.server.observations().len());
        backfill.assert_equals_the_lake();
        let posts = backfill.server.requests("POST");
        assert_eq!(backfill.run(&[], 0).0["files_read"], 0);
        backfill.delete_state();
        backfill.send(&[]);
        assert_eq!(backfill.server.requests("POST"), posts, "{version}");
    }
}

fn tree(rows: &[Value], parent: &Value) -> Value {
    let children = rows.iter().filter(|row| row["parentObservationId"] == *parent);
    children
        .map(|row| {
            Some(tree(rows, &row["id"]))
                .filter(|below| *below != json!([]))
                .map_or(row["name"].clone(), |below| json!([row["name"], below]))
        })
        .collect()
}

#[test]
fn subagents_nest_under_their_call_and_one_with_no_call_is_a_trace_of_its_own() {
    let spawn = |id: &str, prompt: &str| call(id, "Agent", json!({ "subagent_type": "Explore", "prompt": prompt }));
    let mut main = Thread::new("s");
    let mut outer = main.user("go").reply("a", spawn("toolu_1", "outer")).agent("a1");
    let inner = outer.user("outer").reply("b", spawn("toolu_2", "ask c")).agent("a2");
    main.second += 60;
    main.result("toolu_1", "ok").reply("d", text("Done.")).user("never answered");
    for version in VERSIONS {
        let backfill = Backfill::new(version, &[&main, &outer, inner.clone().chat("c"), main.agent("warm").chat("w")]);
        backfill.send(&[]);
        let inner = json!(["Tool: Agent", [["Subagent[Explore] Turn 1", ["Claude Response 1"]]]]);
        let outer = json!(["Tool: Agent", [["Subagent[Explore] Turn 1", ["Claude Response 1", inner]]]]);
        let expected = json!([
            ["Claude Code - Turn 1", ["Claude Response 1", outer, "Claude Response 2"]],
            ["Subagent Turn 1", ["Claude Response 1"]]
        ]);
        assert_eq!(tree(&backfill.server.observations(), &Value::Null), expected, "{version}");
    }
}

fn one_turn() -> Thread {
    let mut thread = Thread::new("s");
    thread.user("deploy").reply("a", json!({ "type": "thinking", "thinking": "Hm." })).reply("a", text("On it."));
    thread.reply("a", call("toolu_1", "Skill", json!({ "skill": "ship" })));
    thread.user(json!([{ "type": "tool_result", "tool_use_id": "toolu_1", "content": "denied", "is_error": true }]));
    let split = json!({ "ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 10 });
    thread
        .reply("b", text("Sorry."))
        .usage(json!({ "cache_read_input_tokens": 1000, "cache_creation": split }))
        .api_error("API Error: 529");
    thread
}

#[test]
fn a_turn_reads_as_a_conversation_with_its_times_errors_and_cost() {
    for version in ["3.10.0", "4.16.0"] {
        let backfill = Backfill::new(version, &[&one_turn()]);
        backfill.send(&[]);
        let [root, first, tool, second] = &backfill.server.observations()[..] else { panic!("{:?}", backfill.names()) };
        let pick = |row: &Value, fields: &str| fields.split(' ').map(|field| row[field].clone()).collect::<Value>();
        let prompt = json!([{ "role": "user", "content": "deploy" }]);
        let answer = json!({ "role": "assistant", "content": "Sorry." });
        assert_eq!(pick(root, "input output level statusMessage"), json!([prompt, answer, "ERROR", "API Error: 529"]));
        assert_eq!(
            pick(root, "startTime endTime usageDetails"),
            json!(["2026-03-02T10:00:01.000Z", "2026-03-02T10:00:07.000Z", null])
        );
        let asks = json!({
            "role": "assistant",
            "content": "On it.",
            "thinking": [{ "type": "thinking", "content": "Hm." }],
            "tool_calls": [{ "id": "toolu_1", "type": "function", "function": { "name": "Skill", "arguments": r#"{"skill":"ship"}"# } }],
        });
        assert_eq!(pick(first, "input output model"), json!([prompt, asks, MODEL]));
        assert_eq!(pick(tool, "input output level"), json!([{ "skill": "ship" }, "denied", "ERROR"]));
        assert_eq!(pick(&tool["metadata"], "tool_name tool_id"), json!(["Skill", "toolu_1"]));
        assert_eq!(second["input"], json!([{ "role": "tool", "tool_call_id": "toolu_1", "content": "denied" }]));
        assert_eq!(pick(&second["metadata"], "message_id call_index"), json!([api_id("msg", "b"), 2]));
        let usage = json!({ "input": 10, "output": 5, "cache_read_input_tokens": 1000, "input_cache_creation_5m": 100, "input_cache_creation_1h": 10 });
        assert_eq!(pick(second, "usageDetails costDetails usage"), json!([usage, { "total": 0.00084 }, null]));
    }
}

#[test]
fn every_span_has_the_traces_labels_and_the_root_its_totals() {
    let thread = one_turn();
    let labels = ["--user", "ada", "--environment", "staging", "--tag", "old"];
    let [v4, v3] = ["4.16.0", "3.10.0"].map(|version| Backfill::new(version, &[&thread]));
    [&v4, &v3].into_iter().for_each(|backfill| {
        assert!(backfill.command(&labels).env("CC_LANGFUSE_TASK_ID", "T-9").output().unwrap().status.success())
    });
    let rows = v4.server.observations();
    for row in &rows {
        assert_eq!(
            [&row["sessionId"], &row["userId"], &row["environment"], &row["traceName"]],
            [&*thread.session, "ada", "staging", "Claude Code - Turn 1"]
        );
        assert_eq!(row["tags"].as_array().unwrap()[..2], ["claude-code", "old"]);
    }
    let id = hex::encode(Sha256::digest(format!("{}:{}", thread.session, thread.lines[0]["uuid"].as_str().unwrap())));
    assert_eq!(rows[0]["traceId"], id[..32]);
    for (trace, backfill) in [(rows[0].clone(), &v4), (v3.server.state().traces[&id[..32]].clone(), &v3)] {
        assert_eq!((&trace["tags"], &trace["userId"]), (&json!(["claude-code", "old", "skill:ship"]), &json!("ada")));
        let mut expected = trace["metadata"].clone();
        let text_meta = json!({ "truncated": false, "orig_len": 6, "kept_len": 6, "sha256": hex::encode(Sha256::digest("deploy")) });
        patch(
            &mut expected,
            &json!({
                "source": "claude-code", "session_id": thread.session, "turn_number": 1, "task_id": "T-9", "project": "/work/atlas", "git_branch": "main",
                "transcript_path": backfill.case.root.join(thread.path()), "tool_count": 1, "model_call_count": 2, "usage_total": { "total_tokens": 1140 },
                "user_text_meta": text_meta, "final_text_meta": { "orig_len": 6 },
            }),
        );
        assert_eq!(trace["metadata"], expected);
    }
}

#[test]
fn text_is_cut_after_it_is_redacted() {
    let (padding, key) = ("é".repeat(19_989), ["gh", "p_", &"q7Zk2Xm9V".repeat(4)].concat());
    let backfill = Backfill::v4(&[Thread::new("s").user(format!("{padding} {key} end")).reply("a", text("Noted."))]);
    assert_eq!(backfill.run(&[], 0).0["sent"]["secrets_redacted"], 1);
    let root = &backfill.server.observations()[0];
    assert_eq!(root["input"][0]["content"], format!("{padding} [REDACTED]"));
    let sha256 = hex::encode(Sha256::digest(format!("{padding} [REDACTED] end")));
    assert_eq!(
        root["metadata"]["user_text_meta"],
        json!({ "truncated": true, "orig_len": 20_004, "kept_len": 20_000, "sha256": sha256 })
    );
}

#[test]
fn an_unknown_model_has_tokens_and_no_cost_and_an_advisor_is_a_generation_of_its_own() {
    let steps = json!([{ "type": "advisor_message", "model": "house-7", "input_tokens": 700 }]);
    let backfill = Backfill::v4(&[Thread::new("s").chat("a").usage(json!({ "iterations": steps }))]);
    backfill.send(&[]);
    let advisor = backfill.server.observations().into_iter().find(|row| row["name"] == "Advisor").unwrap();
    assert_eq!([&advisor["usageDetails"]["input"], &advisor["costDetails"]], [&json!(700), &Value::Null]);
    backfill.assert_equals_the_lake();
}
