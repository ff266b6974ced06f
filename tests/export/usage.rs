//! Tokens and cost.

use serde_json::{Value, json};

use crate::support::case::Case;
use crate::support::generate::thread::{MODEL, Thread, api_id, call, text};

fn microdollars(case: &Case, table: &str) -> Value {
    case.select(table, "cost_usd")
        .as_array()
        .unwrap()
        .iter()
        .map(|usd| json!(usd.as_f64().map(|usd| (usd * 1e6).round() as i64)))
        .collect()
}

#[test]
fn a_response_counts_once_with_its_largest_counts() {
    let mut thread = Thread::new("s");
    let split = json!({ "cache_creation_input_tokens": 100, "cache_creation": { "ephemeral_1h_input_tokens": 70 } });
    thread.user("go").reply("a", text("Let")).usage(json!({ "input_tokens": 0, "cache_creation_input_tokens": 100 }));
    thread
        .reply("a", text("Let me see."))
        .reply("a", call("toolu_1", "Bash", json!({})))
        .usage(split)
        .result("toolu_1", "ok");
    thread.reply("a", text("And.")).usage(json!({ "output_tokens": "90" }));
    let case = Case::of(&[&thread]);
    assert_eq!(
        case.select("usage", "input_tokens output_tokens cache_write_5m_tokens cache_write_1h_tokens"),
        json!([[10, 90, 30, 70]])
    );
    assert_eq!(case.select("generations", "text"), json!(["Let me see.\nAnd."]));
}

#[test]
fn counts_of_an_unfinished_or_broken_stream_are_lower_bounds() {
    let mut thread = Thread::new("s");
    thread.chat("whole").chat("unfinished").with(json!({ "message": { "stop_reason": null } }));
    let phantom = format!("msg_cut_{}", api_id("msg", "cut"));
    thread.chat("cut").reply("cut", text("The rest")).with(json!({ "message": { "id": phantom } }));
    thread.chat("retried").user("Your response above was cut off mid-stream.").with(json!({ "isMeta": true }));
    thread.chat("failed").api_error("API Error").with(json!({ "streamCutCause": "server_error" }));
    assert_eq!(Case::of(&[&thread]).select("usage", "output_is_partial"), json!([false, true, true, true, true]));
}

#[test]
fn a_relay_that_reuses_its_ids_loses_no_response_and_no_call() {
    let threads = ["one", "two"].map(|name| {
        let mut thread = Thread::new(name);
        let relayed = json!({ "requestId": null, "message": { "id": "relay" } });
        thread.user("go");
        for step in [1, 2] {
            thread
                .reply("", call("call_0", "Bash", json!({})))
                .with(relayed.clone())
                .usage(json!({ "input_tokens": step }));
            thread.result("call_0", &format!("{name} {step}"));
        }
        thread
    });
    let case = Case::of(&[&threads[0]]);
    case.write(&[&threads[1]]).export();
    let mut outputs: Vec<String> = serde_json::from_value(case.select("tools", "output")).unwrap();
    outputs.sort();
    assert_eq!(outputs, ["one 1", "one 2", "two 1", "two 2"]);
    assert_eq!(case.select("usage", "input_tokens"), json!([1, 1, 2, 2]));
    case.assert_equals_a_fresh_run();
}

#[test]
fn advisors_and_compactions_count_towards_their_turn() {
    let mut thread = Thread::new("s");
    let steps = json!([{ "type": "message", "input_tokens": 10 }, { "type": "advisor_message", "model": "claude-opus-5", "input_tokens": 700 }]);
    let (path, record) = thread.chat("a").usage(json!({ "iterations": steps })).compaction("compact");
    let case = Case::new();
    case.put(path, record).export();
    assert_eq!(case.select("turns", "origin input_tokens"), json!([["unknown", 10]]));
    case.write(&[thread.chat("b")]).export();
    assert_eq!(case.select("turns", "generation_count input_tokens"), json!([[1, 720], [1, 10]]));
    assert_eq!(
        case.select("usage", "kind model"),
        json!([["response", MODEL], ["advisor", "claude-opus-5"], ["utility", MODEL], ["response", MODEL]])
    );
}

#[test]
fn cost_follows_the_price_list_and_is_null_where_that_is_silent() {
    let calls = [
        (
            MODEL,
            json!({ "cache_read_input_tokens": 1000, "cache_creation": { "ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 10 } }),
            json!(840),
        ),
        ("eu.anthropic.claude-opus-5-v1:0", json!({}), json!(175)),
        ("claude-opus-5", json!({ "speed": "fast" }), json!(350)),
        ("claude-opus-5", json!({ "input_tokens": 15, "inference_geo": "us" }), json!(220)),
        ("claude-opus-5", json!({ "server_tool_use": { "web_search_requests": 2 } }), json!(20_175)),
        ("claude-haiku-5-5", json!({ "input_tokens": 200_000, "output_tokens": 4 }), json!(100_010)),
        ("claude-opus-4-6", json!({ "speed": "fast" }), Value::Null),
        ("claude-opus-4-9", json!({}), Value::Null),
    ];
    let mut thread = Thread::new("s");
    for (index, (model, usage, _)) in calls.iter().enumerate() {
        thread.chat(&index.to_string()).usage(usage.clone()).with(json!({ "message": { "model": model } }));
    }
    let case = Case::of(&[&thread]);
    let expected: Value = calls.into_iter().map(|(.., cost)| cost).collect();
    assert_eq!([microdollars(&case, "usage"), microdollars(&case, "turns")], [expected.clone(), expected]);
}

#[test]
fn a_price_that_comes_later_reaches_rows_whose_source_is_gone_and_stays() {
    let mut thread = Thread::new("s");
    thread.chat("a").with(json!({ "message": { "model": "house-7" } })).chat("b");
    let case = Case::new();
    assert_eq!(case.write(&[&thread]).export()["unpriced_models"], json!({ "house-7": 1 }));

    case.remove(&thread).put(
        "prices.toml",
        "\u{FEFF}house-7 = { input = 1, output = 2 }\r\n[claude-sonnet-4-6]\r\ninput = 2\r\noutput = 2\r\n",
    );
    assert_eq!(case.export_with(&["--prices", "projects/prices.toml"])["unpriced_models"], json!({}));
    assert_eq!(microdollars(&case, "turns"), json!([20, 30]));
    case.write(&[&thread]).export();
    assert_eq!(microdollars(&case, "turns"), json!([20, 30]));
}

#[test]
fn a_bad_price_file_is_named_with_its_fault() {
    let case = Case::new();
    for (content, fault) in [
        ("m = { input = 1 }", "output"),
        ("m = { input = 1, output = -2 }", "negative"),
        ("m = { imput = 1 }", "imput"),
    ] {
        let message = case.put("prices.toml", content).refusal(&["--prices", "projects/prices.toml"], 2);
        assert!(message.contains("prices.toml") && message.contains(fault), "{message}");
    }
}

#[test]
fn a_gateway_response_counts_once_around_a_result_and_with_corrected_input() {
    let gateway = json!({ "message": { "id": "chatcmpl-8f3a61c09d2b47e5a1", "stop_reason": null } });
    let mut thread = Thread::new("s");
    thread.user("go").reply("a", call("call_1", "Bash", json!({}))).with(gateway.clone()).result("call_1", "ok");
    thread.reply("a", text("And then.")).with(gateway.clone()).with(json!({ "requestId": null }));
    thread.reply("a", call("call_2", "Bash", json!({}))).with(gateway).usage(json!({ "input_tokens": 14 }));
    assert_eq!(Case::of(&[&thread]).select("usage", "input_tokens"), json!([14]));
}

#[test]
fn a_price_entry_keeps_what_it_leaves_out_and_a_gap_is_named() {
    let mut thread = Thread::new("s");
    thread.chat("a").usage(json!({ "cache_read_input_tokens": 100 }));
    thread
        .chat("b")
        .usage(json!({ "cache_read_input_tokens": 100 }))
        .with(json!({ "message": { "model": "house-7" } }));
    let case = Case::new();
    case.write(&[&thread])
        .put("prices.toml", "house-7 = { input = 1, output = 1 }\nclaude-sonnet-4-6 = { input = 1, output = 1 }");
    let output = case.command().args(["--prices", "projects/prices.toml"]).output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("house-7 (1 call; it has no cache_read"));
    assert_eq!(microdollars(&case, "usage"), json!([45, null]));
}
