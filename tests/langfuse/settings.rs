//! Keys, variables, content settings and dry runs.

use serde_json::{Value, json};

use crate::langfuse::backfill::{Backfill, recent};
use crate::langfuse::server::{PUBLIC_KEY, SECRET_KEY};
use crate::support::case::{files_below, stderr};
use crate::support::generate::thread::{Thread, call};

#[test]
fn there_is_no_default_server_and_wrong_keys_get_no_text() {
    let backfill = Backfill::v4(&[Thread::new("s").chat("a")]);
    let output = backfill.command(&[]).env_remove("LANGFUSE_BASE_URL").output().unwrap();
    assert!(output.status.code() == Some(2) && stderr(&output).contains("set LANGFUSE_BASE_URL"));
    let output = backfill.command(&["--debug"]).env("LANGFUSE_SECRET_KEY", "not-the-key").output().unwrap();
    assert!(
        output.status.code() == Some(1) && stderr(&output).contains("401") && !stderr(&output).contains("not-the-key")
    );
    assert_eq!(backfill.server.requests("POST"), 0);
}

#[test]
fn the_state_holds_no_key_and_no_text_and_is_per_project() {
    let backfill = Backfill::v4(&[Thread::new("s").chat("walrus")]);
    backfill.send(&[]);
    let state = String::from_utf8_lossy(
        &files_below(&backfill.case.home.path().join("state")).into_values().flatten().collect::<Vec<_>>(),
    )
    .into_owned();
    assert!(
        state.contains("sending")
            && [PUBLIC_KEY, SECRET_KEY, "walrus", "PAR1"].iter().all(|word| !state.contains(word))
    );
    backfill.server.state().observations.clear();
    backfill.server.state().project_id = "p2";
    assert_eq!(backfill.send(&[]), 2);
}

#[test]
fn the_variables_of_the_hook_work() {
    let mut main = Thread::new("s");
    main.user("PASSWORD=opensesame and more")
        .reply("a", call("toolu_1", "Agent", json!({ "subagent_type": "Plan" })))
        .second += 20;
    let mut agent = main.agent("a1");
    agent.chat("x");
    let send = |variables: &[(&str, &str)]| {
        let backfill = Backfill::v4(&[&main, &agent]);
        backfill.case.put(agent.path().replace(".jsonl", ".meta.json"), r#"{"agentType":"Plan"}"#);
        let mut command = backfill.command(&[]);
        command.env_remove("LANGFUSE_BASE_URL").env("LANGFUSE_HOST", format!("{}/", backfill.server.url));
        command
            .envs([("LANGFUSE_SECRET_KEY", "of another tool"), ("CC_LANGFUSE_SECRET_KEY", SECRET_KEY)])
            .envs(variables.iter().copied());
        let message = stderr(&command.output().unwrap());
        let (rows, traces) = (backfill.server.observations(), backfill.server.state().traces.len());
        let root = rows.first().cloned().unwrap_or_default();
        json!([
            root["input"][0]["content"],
            root["userId"],
            rows.len(),
            traces,
            message.contains("POST /api/public/otel")
        ])
    };
    assert_eq!(send(&[]), json!(["PASSWORD=[REDACTED] and more", null, 5, 2, false]));
    let changed = [
        ("CC_LANGFUSE_REDACT", "False"),
        ("CC_LANGFUSE_MAX_CHARS", "13"),
        ("LANGFUSE_USER_ID", "ada"),
        ("CC_LANGFUSE_SUBAGENT_TIME_WINDOW_S", "30"),
        ("CC_LANGFUSE_DEBUG", "true"),
    ];
    assert_eq!(send(&changed), json!(["PASSWORD=open", "ada", 5, 1, true]));
    assert_eq!(send(&[("CC_LANGFUSE_INCLUDE_SUBAGENTS", "false")])[2], 3);
    assert_eq!(send(&[("CC_LANGFUSE_REDACT", "perhaps")])[2], 0);
}

#[test]
fn looser_settings_are_refused_unless_told() {
    let mut thread = Thread::new("s");
    let backfill = Backfill::v4(&[thread
        .user("walrus")
        .reply("a", call("toolu_1", "Bash", json!({ "walrus": 1 })))
        .result("toolu_1", "walrus")]);
    assert_eq!(backfill.send(&["--no-content"]), 3);
    assert!(!json!(backfill.server.observations()).to_string().contains("walrus"));
    backfill.case.write(&[thread.chat("b")]);
    assert!(backfill.run(&[], 1).1.contains("had --no-content"));
    assert_eq!(backfill.send(&["--loosen"]), 2);
    for flags in [&["--no-redact"][..], &["--max-chars", "30000"]] {
        assert!(backfill.run(flags, 1).1.contains("--loosen"));
    }
    backfill.send(&["--no-subagents"]);
}

#[test]
fn a_filtered_run_hides_nothing_from_a_later_one() {
    let mut thread = Thread::new("s");
    thread.chat("a").second += 86_400;
    let backfill = Backfill::v4(&[thread.chat("b")]);
    assert_eq!([backfill.send(&["--since", "2026-03-03"]), backfill.send(&[])], [2, 2]);
    backfill.assert_equals_the_lake();
}

#[test]
fn a_dry_run_says_what_would_go_and_leaves_no_mark() {
    let backfill = Backfill::v4(&[
        Thread::new("s").chat("a").user("PASSWORD=opensesame").api_error("API Error"),
        recent("t", 60).chat("b"),
    ]);
    backfill.server.state().retention_days = Some(30);
    let (planned, message) = backfill.run(&["--dry-run"], 0);
    assert!(message.contains("keeps data for 30 days") && message.contains("delete 2 of these turns"), "{message}");
    assert!(backfill.server.requests("POST") == 0 && !backfill.case.home.path().join("state").exists());
    let figures = |summary: &Value| {
        ["sessions", "traces", "observations", "billable_units", "secrets_redacted", "bytes", "from"]
            .map(|key| summary["sent"][key].clone())
    };
    assert_eq!(figures(&planned)[..5], [2, 3, 5, 8, 1]);

    let keyless = backfill.command(&["--dry-run"]).env_remove("LANGFUSE_SECRET_KEY").output().unwrap();
    assert_eq!(figures(&serde_json::from_slice(&keyless.stdout).unwrap()), figures(&planned));
    assert_eq!(figures(&backfill.run(&[], 0).0), figures(&planned));
    assert_eq!(backfill.send(&["--dry-run"]), 0);
}

#[test]
fn a_proxy_is_used() {
    let backfill = Backfill::v4(&[Thread::new("s").chat("a")]);
    let output = backfill
        .command(&[])
        .envs([("LANGFUSE_BASE_URL", "http://langfuse.invalid"), ("HTTP_PROXY", &backfill.server.url)])
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    assert!(backfill.server.requests("POST http://langfuse.invalid/") > 0);
}

#[test]
fn with_no_root_only_claude_codes_own_folder_is_sent() {
    let mut backfill = Backfill::v4(&[]);
    backfill.case.root = backfill.case.home.path().to_owned();
    for folder in [".claude", ".trpc-claudecode", ".config/Claude/local-agent-mode-sessions/org/space/local_1/.claude"]
    {
        let mut thread = Thread::new(folder);
        backfill.case.put(format!("{folder}/projects/{}", thread.path()), thread.chat(folder).bytes());
    }
    let output = backfill.case.turnlake("langfuse").arg("--dry-run").output().unwrap();
    assert!(String::from_utf8(output.stdout).unwrap().contains("2 observations in 1 trace of 1 session"));
}

#[test]
fn the_runs_own_secret_key_is_redacted_whatever_its_shape() {
    let backfill = Backfill::v4(&[Thread::new("s")
        .user(SECRET_KEY)
        .reply("a", call("toolu_1", "Bash", json!({ "a": SECRET_KEY })))]);
    assert_eq!(backfill.run(&[], 0).0["sent"]["secrets_redacted"], 2);
    assert!(!json!(backfill.server.observations()).to_string().contains(SECRET_KEY));
}
