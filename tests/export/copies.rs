//! Resumes, forks, branches and replays count once, for the original.

use serde_json::{Value, json};

use crate::support::case::Case;
use crate::support::generate::thread::{Thread, call, patch, text, timestamp, uuid};

fn original() -> Thread {
    let mut thread = Thread::new("original");
    thread
        .user("ask a")
        .reply("a", call("toolu_1", "Bash", json!({})))
        .result("toolu_1", "ok")
        .reply("a2", text("Done."))
        .chat("b");
    thread
}

/// Every way in which a client marks a copy, or fails to. The last bears no sign at all.
fn forks(name: &str) -> Vec<Thread> {
    let original = original();
    type Change<'a> = &'a dyn Fn(&Value, &str) -> Value;
    let changes: [Change; 6] = [
        &|_, _| json!({}),
        &|_, fork| json!({ "sessionId": fork, "timestamp": timestamp(original.second + 999) }),
        &|line, fork| json!({ "sessionId": fork, "requestSessionId": line.get("requestId").map(|_| &line["sessionId"]) }),
        &|line, fork| json!({ "sessionId": fork, "uuid": uuid(&line.to_string()), "forkedFrom": { "sessionId": line["sessionId"], "messageUuid": line["uuid"] } }),
        &|line, fork| json!({ "sessionId": fork, "uuid": uuid(&line.to_string()), "timestamp": timestamp(original.second + 999) }),
        &|_, fork| json!({ "sessionId": fork }),
    ];
    changes
        .iter()
        .map(|change| original.fork(name, |line, fork| patch(line, &change(line, fork))).chat("c").clone())
        .collect()
}

#[track_caller]
fn assert_counted_once(case: &Case, fork: &Thread) {
    let (original, fork) = (uuid("original"), &fork.session);
    assert_eq!(
        case.select("turns", "prompt turn_number session_id"),
        json!([["ask a", 1, original], ["ask b", 2, original], ["ask c", 3, fork]])
    );
    assert_eq!(case.select("usage", "session_id"), json!([original, original, original, fork]));
    assert_eq!(case.select("tools", "session_id output"), json!([[original, "ok"]]));
}

#[test]
fn an_original_replaces_a_copy_that_came_first() {
    // Two names, so that no order of session ids can be what decides.
    for fork in ["fork", "another"].into_iter().flat_map(forks) {
        let case = Case::of(&[&fork]);
        assert_eq!(case.rows("usage").len(), 4);
        case.write(&[&original()]).export();
        assert_counted_once(&case, &fork);
        case.assert_equals_a_fresh_run();
    }
}

#[test]
fn a_deleted_original_keeps_its_rows_even_without_the_manifest() {
    for fork in ["fork", "another"].into_iter().flat_map(forks) {
        let case = Case::of(&[&original()]);
        std::fs::remove_file(case.lake.join("_state/manifest")).unwrap();
        case.remove(&original()).write(&[&fork]).export();
        assert_counted_once(&case, &fork);
    }
}

#[test]
fn a_copy_can_raise_a_count_but_not_lower_it() {
    let mut fork = forks("fork").remove(2);
    patch(&mut fork.lines[1], &json!({ "message": { "usage": { "input_tokens": 0, "output_tokens": 0 } } }));
    patch(&mut fork.lines[3], &json!({ "message": { "usage": { "output_tokens": 80 } } }));
    let case = Case::of(&[&original()]);
    case.write(&[&fork]).export();
    assert_eq!(case.select("turns", "input_tokens output_tokens"), json!([[20, 85], [10, 5], [10, 5]]));
}

#[test]
fn a_fork_that_goes_on_mid_turn_owns_just_its_new_work() {
    let mut fork = forks("fork").remove(2);
    fork.lines.truncate(3);
    let case = Case::of(&[fork.reply("other", text("Done otherwise."))]);
    case.write(&[&original()]).export();
    let turns = case.rows("turns");
    let continued = turns.iter().find(|turn| turn["session_id"] == fork.session).unwrap();
    let first = turns.iter().find(|turn| turn["prompt"] == "ask a").unwrap();
    assert_eq!(
        [&continued["prompt"], &continued["generation_count"], &continued["continues_turn_id"]],
        [&Value::Null, &json!(1), &first["turn_id"]]
    );
    case.assert_equals_a_fresh_run();
}

#[test]
fn history_written_again_in_the_middle_of_a_turn_changes_nothing() {
    for renews_uuids in [false, true] {
        let mut thread = original();
        let mut replay = thread.lines.clone();
        replay.iter_mut().filter(|_| renews_uuids).for_each(|line| line["uuid"] = uuid(&line.to_string()).into());
        let case = Case::of(&[thread.user("ask c").reply("c", text("First."))]);
        thread.lines.extend(replay);
        case.write(&[thread.reply("c2", text("Second.")).chat("d")]).export();
        let expected = json!([[1, "Done.", 2], [2, "answer b", 1], [3, "Second.", 2], [4, "answer d", 1]]);
        assert_eq!(case.select("turns", "turn_number response generation_count"), expected);
    }
}

#[test]
fn a_fork_has_no_reported_cost_if_that_includes_its_parent() {
    let mut forks = [forks("inherits").remove(2), forks("starts anew").remove(3)];
    let starts = [1, original().second + 1];
    for (fork, start) in forks.iter_mut().zip(starts) {
        fork.lines.truncate(6);
        fork.second += i64::from(start > 1) * 10;
        fork.chat(&start.to_string())
            .bare(json!({ "type": "cost-state", "totalCostUSD": 2.5, "startTime": start * 1000 }));
    }
    assert_eq!(
        Case::of(&[&original(), &forks[0], &forks[1]]).select("sessions", "reported_cost_usd"),
        json!([null, null, 2.5])
    );
}

#[test]
fn an_unmarked_fork_takes_nothing_from_an_original_that_moves_or_goes_on() {
    for fork in ["fork", "another"].map(|name| forks(name).remove(5)) {
        let mut original = original();
        let case = Case::of(&[&original]);
        let ids = case.select("turns", "turn_id");
        case.write(&[&fork]).export();
        original.second = fork.second + 60;
        case.remove(&original).put(format!("moved/{}", original.path()), original.chat("d").bytes()).export();
        assert_eq!(case.select("turns", "turn_id").as_array().unwrap()[..2], ids.as_array().unwrap()[..]);
        case.assert_equals_a_fresh_run();
    }
}

#[test]
fn a_session_sent_to_the_background_mid_turn_gets_its_answer_and_no_prompt_twice() {
    let mut original = original();
    original.lines.truncate(3);
    original.line("attachment", json!({ "attachment": { "type": "queued_command", "prompt": "use staging" } }));
    for renews_session in [false, true] {
        let mut fork = original.fork("fork", |line, fork| {
            patch(line, &if renews_session { json!({ "sessionId": fork }) } else { json!({}) })
        });
        let case = Case::of(&[&original, fork.reply("end", text("Finished."))]);
        let mut turns = case.rows("turns");
        turns.sort_by_key(|turn| turn["session_id"] == fork.session);
        let found: Value = turns
            .iter()
            .map(|turn| json!([turn["prompt"], turn["queued_prompts"], turn["response"], turn["input_tokens"]]))
            .collect();
        assert_eq!(found, json!([["ask a", ["use staging"], null, 10], [null, [], "Finished.", 10]]));
    }
}

#[test]
fn a_replay_that_alters_its_message_is_still_a_replay() {
    let mut thread = Thread::new("s");
    thread.chat("a").with(json!({ "requestId": null })).chat("b");
    let replay = thread.lines[1].clone();
    thread.bare(replay).with(json!({ "message": { "content": [text("answer a, abridged")] } }));
    assert_eq!(
        Case::of(&[&thread]).select("turns", "response input_tokens"),
        json!([["answer a", 10], ["answer b", 10]])
    );
}
