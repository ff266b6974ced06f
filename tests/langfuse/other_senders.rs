//! Turns that Langfuse's own hook has already sent.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::langfuse::backfill::{Backfill, VERSIONS};
use crate::langfuse::server::Server;
use crate::support::generate::thread::{Thread, call, patch, text, timestamp};

/// Stores a turn as a hook would have. The `style` is what it can be matched by: 0 its trace id, 1 its
/// start, 2 its number.
pub fn send_as_hook(server: &Server, opener: &Value, number: i64, style: usize) {
    let seed = format!("{}:{}", opener["sessionId"].as_str().unwrap(), opener["uuid"].as_str().unwrap());
    let trace_id =
        hex::encode(Sha256::digest(if style == 0 { seed.clone() } else { format!("random {seed}") }))[..32].to_owned();
    let second = opener["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second();
    let start = timestamp(if style == 1 { second } else { second + 600 });
    let metadata = json!({ "source": "claude-code", "turn_number": if style == 2 { number } else { 99 } });
    let mut state = server.state();
    state.merge_trace(
        &json!({ "id": trace_id, "timestamp": start, "sessionId": opener["sessionId"], "metadata": metadata }),
    );
    state.store(json!({
        "id": trace_id[..16], "traceId": trace_id, "name": "Conversational Turn", "type": "SPAN", "startTime": start,
        "parentObservationId": "f00df00df00df00d", "isRootObservation": true, "sessionId": opener["sessionId"], "metadata": metadata,
    }));
}

#[test]
fn a_turn_from_another_sender_is_skipped_whole_with_its_subagents_and_its_copies() {
    let mut main = Thread::new("s");
    let mut agent = main
        .chat("a")
        .chat("b")
        .user("ask c")
        .reply("c", call("toolu_1", "Agent", json!({ "prompt": "ask x" })))
        .agent("a1");
    main.chat("d");
    agent.chat("x");
    for version in VERSIONS {
        let backfill = Backfill::new(version, &[&main, &agent]);
        (0..3).for_each(|turn| send_as_hook(&backfill.server, &main.lines[2 * turn], turn as i64 + 1, turn));
        let (summary, _) = backfill.run(&[], 0);
        assert_eq!([&summary["turns_from_other_senders"], &summary["sent"]["observations"]], [3, 2], "{version}");
        assert!(backfill.names().contains(&"Claude Code - Turn 4".to_owned()));

        let mut fork = main.fork("fork", |line, fork| line["sessionId"] = fork.into());
        backfill.case.write(&[fork.chat("e")]);
        assert_eq!(backfill.send(&[]), 2);
    }
}

#[test]
fn look_ups_for_many_sessions_take_few_reads() {
    let backfill = Backfill::v4(&[]);
    (0..450).for_each(|number| _ = backfill.case.write(&[Thread::new(&number.to_string()).chat(&number.to_string())]));
    assert_eq!(backfill.send(&[]), 900);
    assert!(backfill.server.requests("GET") < 15, "{}", backfill.server.requests("GET"));
}

#[test]
fn history_that_cannot_be_read_back_is_sent_and_said_to_be() {
    let backfill = Backfill::v4(&[Thread::new("s").chat("a")]);
    backfill.server.state().visible_days = Some(30);
    let (summary, _) = backfill.run(&[], 0);
    assert_eq!([&summary["turns_too_old_to_check"], &summary["sent"]["observations"]], [1, 2]);
}

#[test]
fn the_hooks_own_idea_of_a_turn_loses_and_doubles_none() {
    let mut main = Thread::new("s");
    main.chat("a")
        .chat("b")
        .user("ask c")
        .user("Summary")
        .with(json!({ "isCompactSummary": true }))
        .reply("c", text("Done."));
    main.user("<task-notification>done</task-notification>").reply("d", text("Noted."));
    for version in ["3.10.0", "4.16.0"] {
        let backfill = Backfill::new(version, &[&main]);
        send_as_hook(&backfill.server, &main.lines[5], 2, 1);
        let mut state = backfill.server.state();
        state.observations[0].0["metadata"]["turn_number"] = 2.into();
        let mut answer = state.observations[0].0.clone();
        patch(
            &mut answer,
            &json!({ "id": "0123456789abcdef", "isRootObservation": false, "startTime": main.lines[7]["timestamp"] }),
        );
        state.store(answer);
        drop(state);
        assert_eq!(backfill.send(&[]), 4, "{version}");
        assert!(backfill.names().contains(&"Claude Code - Turn 2".to_owned()));
    }
}
