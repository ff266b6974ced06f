//! What opens a turn, and what a turn and a session say.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::case::Case;
use crate::support::generate::thread::{START, Thread, call, text, timestamp, uuid};

#[test]
fn a_turn_id_is_the_hash_of_session_and_opening_line() {
    let mut thread = Thread::new("s");
    let case = Case::of(&[thread.chat("a")]);
    let hash = hex::encode(Sha256::digest(format!("{}:{}", thread.session, thread.lines[0]["uuid"].as_str().unwrap())));
    assert_eq!(case.select("turns", "turn_id root_turn_id"), json!([[hash[..32], hash[..32]]]));
}

#[test]
fn status_follows_from_how_a_turn_ends() {
    let mut thread = Thread::new("s");
    thread.user("1").reply("a", text("Done.")).with(json!({ "message": { "stop_reason": null } }));
    thread.user("2").reply("b", call("toolu_1", "Bash", json!({})));
    thread.user("3").reply("c", call("toolu_2", "Bash", json!({}))).result("toolu_2", "ok");
    thread.user("4").user("[Request interrupted by user]");
    thread.user("5").api_error("API Error: 500");
    thread.user("6").api_error("API Error: 529").reply("d", text("Recovered."));
    thread.user("7").reply("x", text("No response requested.")).with(json!({ "message": { "model": "<synthetic>" } }));
    let expected = json!([
        ["complete", null],
        ["incomplete", null],
        ["incomplete", null],
        ["interrupted", null],
        ["error", "API Error: 500"],
        ["complete", null],
        ["unanswered", null],
    ]);
    assert_eq!(Case::of(&[&thread]).select("turns", "status error"), expected);
}

#[test]
fn only_commands_that_start_model_work_open_a_turn() {
    let mut thread = Thread::new("s");
    thread.command("/doctor", "").user("<local-command-stdout>Fine</local-command-stdout>");
    thread.user("<command-message>review</command-message>\n<command-name>/review</command-name>\n<command-args>a.py</command-args>");
    thread.user("Review the file.").with(json!({ "isMeta": true })).reply("a", call("toolu_1", "Read", json!({})));
    thread.command("/tasks", "").result("toolu_1", "ok").reply("b", text("Reviewed."));
    thread.user("/compact").command("/goal", "ship it").reply("c", text("Shipped."));
    thread.user("<bash-input>ls</bash-input>").user("<bash-stdout>a.py</bash-stdout>").reply("d", text("One file."));
    let expected = json!([["/review a.py", "human", 2], ["/goal ship it", "human", 1], ["!ls", "human", 1]]);
    assert_eq!(Case::of(&[&thread]).select("turns", "prompt origin generation_count"), expected);
}

#[test]
fn origin_says_who_spoke() {
    let mut thread = Thread::new("s");
    thread.reply("a", text("Hello."));
    thread.user("<task-notification>done</task-notification>");
    thread.user("<teammate-message teammate_id=\"x\">hi</teammate-message>");
    thread.user("<system-reminder>note</system-reminder>\nWhat is a <task-notification>?");
    thread.user("Stop hook feedback: go on").with(json!({ "isMeta": true }));
    let case = Case::of(&[&thread]);
    assert_eq!(case.select("turns", "origin"), json!(["unknown", "notification", "agent", "human"]));
    assert_eq!(case.select("turns", "prompt")[3], "What is a <task-notification>?");
}

#[test]
fn text_typed_mid_turn_is_kept_once_whichever_way_it_was_logged() {
    let mut thread = Thread::new("s");
    thread
        .user("old client")
        .queue("enqueue", Some("<task-notification>x"))
        .queue("enqueue", Some("one"))
        .queue("remove", None)
        .queue("remove", None);
    thread
        .queue("enqueue", Some("withdrawn"))
        .queue("popAll", None)
        .queue("enqueue", Some("new client"))
        .queue("dequeue", None);
    thread.user("new client").queue("enqueue", Some("two")).queue("remove", Some("two"));
    thread.line(
        "attachment",
        json!({ "attachment": { "type": "queued_command", "commandMode": "prompt", "prompt": "two" } }),
    );
    thread.user("together").with(json!({ "promptId": "p" }));
    let at = thread.lines.last().unwrap()["timestamp"].clone();
    thread.user("three").with(json!({ "promptId": "p", "timestamp": at }));
    let expected = json!([["old client", ["one"]], ["new client", ["two"]], ["together", ["three"]]]);
    assert_eq!(Case::of(&[&thread]).select("turns", "prompt queued_prompts"), expected);
}

#[test]
fn results_find_their_calls_in_any_order_and_number() {
    let mut thread = Thread::new("s");
    thread.user("go").result("toolu_0", "early").result("toolu_none", "no call");
    (0..600).for_each(|n| _ = thread.reply("a", call(&format!("toolu_{n}"), "mcp__maps__route", json!({ "n": n }))));
    (1..600).for_each(|n| _ = thread.result(&format!("toolu_{n}"), &n.to_string()));
    let case = Case::new();
    assert_eq!(case.write(&[&thread]).export()["read"]["orphan_results"], 1);
    let row =
        |n: u32| json!([format!("{{\"n\":{n}}}"), if n == 0 { "early".to_owned() } else { n.to_string() }, "maps"]);
    assert_eq!(case.select("tools", "input output mcp_server"), (0..600).map(row).collect::<Value>());
}

#[test]
fn an_image_becomes_a_note_with_the_hash_of_its_file() {
    let image = json!({ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": "UE5H" } });
    let case = Case::of(&[Thread::new("s").user(json!([image, text("what is this")]))]);
    let note = format!("[image: image/png, 3 bytes, sha256 {}]\nwhat is this", hex::encode(Sha256::digest("PNG")));
    assert_eq!(case.select("turns", "prompt"), json!([note]));
}

#[test]
fn a_generation_starts_when_its_request_went_out() {
    let mut thread = Thread::new("s");
    thread.user("go").reply("a", text("One."));
    thread.second += 50;
    thread.reply("b", text("Two.")).with(json!({ "requestRef": "r" }));
    thread.bare(json!({ "type": "api-request", "id": "r", "timestamp": timestamp(START + 40) }));
    let starts = Case::of(&[&thread]).select("generations", "started_at");
    assert!(
        starts[0].as_str().unwrap().contains("10:00:01") && starts[1].as_str().unwrap().contains("10:00:40"),
        "{starts}"
    );
}

#[test]
fn a_session_has_its_first_folder_its_last_branch_and_its_best_title() {
    let mut thread = Thread::new("s");
    thread
        .chat("a")
        .bare(json!({ "type": "custom-title", "customTitle": "Mine" }))
        .bare(json!({ "type": "ai-title", "aiTitle": "Generated" }));
    thread
        .chat("b")
        .with(json!({ "cwd": "/work/atlas/web", "gitBranch": "tiles" }))
        .bare(json!({ "type": "cost-state", "totalCostUSD": 0.5 }));
    let mut old = Thread::new("old");
    old.second += 100;
    let leaf = old.chat("c").lines[1]["uuid"].clone();
    old.bare(json!({ "type": "summary", "summary": "This one", "leafUuid": leaf }));
    old.bare(json!({ "type": "summary", "summary": "Another session", "leafUuid": uuid("elsewhere") }));
    let expected = json!([["/work/atlas", "tiles", "Mine", 0.5], ["/work/atlas", "main", "This one", null]]);
    assert_eq!(Case::of(&[&thread, &old]).select("sessions", "project git_branch title reported_cost_usd"), expected);
}

#[test]
fn a_command_after_a_killed_turn_opens_its_own_and_a_stale_one_opens_none() {
    let mut thread = Thread::new("s");
    thread.user("build").reply("a", call("toolu_1", "Bash", json!({}))).second += 30;
    thread.result("toolu_1", "interrupted").with(json!({ "toolCallEnded": "end_unknown" }));
    thread.command("/goal", "pass").reply("b", call("toolu_2", "Bash", json!({}))).result("toolu_2", "ok").second +=
        7200;
    thread
        .user("<command-message>status</command-message><command-name>/status</command-name>")
        .reply("c", text("Up."));
    thread.command("/compact", "").user("[Request interrupted by user]").user("<bash-input>ls</bash-input>").second +=
        3600;
    thread.user("Scheduled check").with(json!({ "isMeta": true })).reply("d", text("Still up."));
    let case = Case::of(&[&thread]);
    let expected = json!([["build", "incomplete", 1], ["/goal pass", "incomplete", 1], ["/status", "complete", 2]]);
    assert_eq!(case.select("turns", "prompt status generation_count"), expected);
    assert_eq!(case.select("tools", "duration_ms"), json!([null, 1000]));
}

#[test]
fn typed_text_that_shares_a_line_is_kept() {
    let result =
        |id: &str, remark: &str| json!([{ "type": "tool_result", "tool_use_id": id, "content": "ok" }, text(remark)]);
    let mut thread = Thread::new("s");
    thread.user("go").reply("a", call("toolu_1", "Edit", json!({}))).user(result("toolu_1", "and rename it"));
    thread.reply("b", call("toolu_2", "ToolSearch", json!({}))).user(result("toolu_2", "Tool loaded."));
    thread.user(json!([text("[Request interrupted by user]"), text("start over")]));
    assert_eq!(
        Case::of(&[&thread]).select("turns", "prompt queued_prompts"),
        json!([["go", ["and rename it"]], ["start over", []]])
    );
}
