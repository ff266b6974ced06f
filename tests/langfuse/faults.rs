//! Nothing is lost or doubled, whatever goes wrong.

use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::json;

use crate::langfuse::backfill::{Backfill, VERSIONS, recent};
use crate::langfuse::other_senders::send_as_hook;
use crate::langfuse::server::Fault;
use crate::support::case::{files_below, stderr};
use crate::support::generate::history::History;
use crate::support::generate::thread::{Thread, text};
use crate::support::seeds::seeds;

const LAG: Duration = Duration::from_millis(60);

fn random_fault(rng: &mut Rng) -> Fault {
    let stores = rng.bool();
    match rng.u8(..14) {
        0 | 1 => Fault::RateLimit(0),
        2 | 3 => Fault::Status { code: 503, stores },
        4 => Fault::Hang { stores },
        5 | 6 => Fault::Drop { stores },
        _ => Fault::None,
    }
}

/// `TURNLAKE_SEEDS=0..200` runs more, and `TURNLAKE_HISTORY=folder` adds a history to each.
#[test]
fn random_schedules_of_faults_lose_and_double_nothing() {
    for seed in seeds(8) {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let mut hooked = Thread::new("hooked");
        let backfill =
            Backfill::new(["4.16.0", "3.225.4", "4.16.0", "2.95.12"][seed as usize % 4], &[hooked.chat("h")]);
        send_as_hook(&backfill.server, &hooked.lines[0], 1, rng.usize(..3));
        History::random(seed, 4, 5, 3).files.iter().for_each(|(path, bytes)| _ = backfill.case.put(path, bytes));
        let more = std::env::var_os("TURNLAKE_HISTORY").map(|folder| files_below(folder.as_ref()));
        more.iter().flatten().for_each(|(path, bytes)| _ = backfill.case.put(path, bytes));
        {
            let mut state = backfill.server.state();
            (state.lag, state.page_size) = (LAG, rng.bool().then_some(40));
            state.max_body = Some(if more.is_some() { 300_000 } else { rng.usize(3000..20_000) });
        }
        let flags = ["--timeout", "1500ms", "--confirm-wait", "2s"];
        for _ in 0..rng.u8(2..5) {
            backfill.server.state().faults = (0..6).map(|_| random_fault(&mut rng)).collect();
            backfill.server.state().failing_reads = rng.usize(..3);
            let mut child = backfill.command(&flags).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
            // Killed some requests in, and a little after one, so that any step can be hit.
            let last_request = backfill.server.requests("") + rng.usize(..30);
            while backfill.server.requests("") < last_request && child.try_wait().unwrap().is_none() {
                sleep(Duration::from_millis(1));
            }
            sleep(Duration::from_micros(rng.u64(..5000)));
            child.kill().unwrap();
            child.wait().unwrap();
            if rng.u8(..3) == 0 {
                // With no ledger, only what the server shows can be known.
                sleep(LAG * 5);
                backfill.delete_state();
            }
        }
        backfill.run(&flags, 0);
        assert_eq!(backfill.send(&flags), 0);
        let is_hooks = |row: &serde_json::Value| row["name"] == "Conversational Turn";
        backfill.server.state().observations.retain(|(row, _)| !is_hooks(row));
        backfill.case.remove(&hooked);
        backfill.assert_equals_the_lake();
    }
}

#[test]
fn an_unclear_request_is_sent_again_only_if_it_did_not_arrive() {
    for (version, stores) in VERSIONS.into_iter().zip([true, false, true, false]).chain([("4.16.0", true)]) {
        for fault in [Fault::Status { code: 503, stores }, Fault::Drop { stores }] {
            let backfill = Backfill::new(version, &[Thread::new("s").chat("a").chat("b")]);
            backfill.server.state().faults = [fault].into();
            backfill.server.state().lag = LAG;
            assert_eq!(backfill.send(&[]), 4);
            backfill.assert_equals_the_lake();
        }
    }
}

#[test]
fn where_the_server_cannot_tell_nothing_is_resent_unasked() {
    let backfill = Backfill::v4(&[Thread::new("s").chat("a")]);
    backfill.server.state().visible_days = Some(30);
    backfill.server.state().faults = [Fault::None, Fault::Status { code: 502, stores: false }].into();
    for _ in 0..2 {
        let (summary, message) = backfill.run(&[], 1);
        assert!(
            message.contains(summary["unconfirmed"][0]["trace_id"].as_str().unwrap())
                && message.contains("--resend-missing"),
            "{message}"
        );
        assert_eq!(backfill.server.requests("POST"), 2);
    }
    assert_eq!(backfill.send(&["--resend-missing"]), 1);
    backfill.assert_equals_the_lake();
    assert!(backfill.run(&["--verify"], 1).1.contains("may be hiding"));
}

#[test]
fn verify_reports_what_was_lost_after_a_200_and_only_resend_missing_sends_it() {
    let backfill = Backfill::v4(&[recent("s", 60).chat("a")]);
    backfill.send(&[]);
    backfill.case.write(&[recent("t", 60).chat("b")]);
    backfill.server.state().faults = [Fault::Lose].into();
    backfill.send(&[]);
    let verification = &backfill.run(&["--verify"], 1).0["verification"];
    assert_eq!([&verification["found"], &verification["missing"][0]["observations"]], [2, 2]);
    assert_eq!((backfill.send(&[]), backfill.server.requests("POST")), (0, 2));
    assert_eq!(backfill.send(&["--resend-missing"]), 2);
    backfill.run(&["--verify"], 0);
    backfill.assert_equals_the_lake();
}

#[test]
fn one_refused_observation_does_not_hold_up_the_rest() {
    for version in ["3.10.0", "4.16.0"] {
        let mut thread = recent("s", 60);
        thread
            .chat("a")
            .user("go")
            .reply("b", json!({ "type": "thinking", "thinking": "toadstool" }))
            .reply("c", text("Done."))
            .chat("d");
        let backfill = Backfill::new(version, &[&thread]);
        backfill.server.state().poison = Some(("toadstool", 400));
        let (summary, message) = backfill.run(&[], 1);
        assert!(message.contains(summary["refused"][0]["observation_id"].as_str().unwrap()), "{message}");
        assert_eq!(backfill.names().len(), 6);
        backfill.server.state().poison = None;
        assert_eq!(backfill.send(&[]), 1);
        backfill.assert_equals_the_lake();
    }
}

#[test]
fn retry_after_is_honoured() {
    let backfill = Backfill::v4(&[recent("s", 60).chat("a")]);
    backfill.server.state().faults = [Fault::RateLimit(1)].into();
    backfill.send(&[]);
    let posts: Vec<Instant> =
        backfill.server.state().log.iter().filter(|(line, _)| line.starts_with("POST")).map(|(_, at)| *at).collect();
    assert!(posts.len() == 2 && posts[1] - posts[0] >= Duration::from_secs(1));
}

#[test]
fn the_old_protocol_on_version_4_is_an_error_and_not_a_loss() {
    let backfill = Backfill::v4(&[Thread::new("s").chat("a")]);
    assert!(backfill.run(&["--protocol", "ingestion"], 1).1.contains("use --protocol otlp"));
    assert_eq!(backfill.send(&[]), 2);
}

#[test]
fn a_server_that_keeps_failing_ends_the_run_and_the_next_makes_up_for_it() {
    for code in [403, 500] {
        let backfill = Backfill::v4(&[recent("s", 60).chat("a")]);
        backfill.server.state().faults = vec![Fault::Status { code, stores: false }; 50].into();
        backfill.run(&["--confirm-wait", "20ms"], 1);
        backfill.server.state().faults.clear();
        backfill.send(&[]);
        backfill.assert_equals_the_lake();
    }
}

#[test]
fn a_torn_or_damaged_ledger_doubles_nothing_and_a_newer_one_is_refused() {
    let mut thread = Thread::new("s");
    let backfill = Backfill::v4(&[thread.chat("a")]);
    backfill.send(&[]);
    let state = backfill.case.home.path().join("state");
    let path = state.join(files_below(&state).into_keys().find(|path| path.ends_with("ledger.jsonl")).unwrap());
    let harms: [fn(String) -> String; 2] =
        [|log| log[..log.len() - 9].to_owned(), |log| log.replacen("\"ids\"", "\0", 1)];
    for (harm, name) in harms.into_iter().zip(["b", "c"]) {
        fs::write(&path, harm(fs::read_to_string(&path).unwrap())).unwrap();
        backfill.case.write(&[thread.chat(name)]);
        assert_eq!(backfill.send(&[]), 2);
    }
    backfill.assert_equals_the_lake();
    fs::write(&path, fs::read_to_string(&path).unwrap().replace("\"format\":1", "\"format\":2")).unwrap();
    assert!(stderr(&backfill.command(&[]).output().unwrap()).contains("upgrade turnlake"));
}

#[test]
fn the_wait_for_a_confirmation_starts_when_the_request_ends() {
    let backfill = Backfill::v4(&[recent("s", 60).chat("a")]);
    backfill.server.state().faults = [Fault::RateLimit(1), Fault::Status { code: 502, stores: true }].into();
    backfill.server.state().lag = Duration::from_millis(300);
    backfill.send(&["--confirm-wait", "900ms"]);
    backfill.assert_equals_the_lake();
}

#[test]
fn observations_that_always_fail_hold_up_no_others_in_this_run_or_the_next() {
    for status in [400, 500] {
        let mut thread = recent("s", 600);
        for turn in 0..if status == 400 { 25 } else { 1 } {
            thread
                .chat(&turn.to_string())
                .reply(&format!("bad {turn}"), json!({ "type": "thinking", "thinking": "toadstool" }));
        }
        let backfill = Backfill::v4(&[]);
        backfill.server.state().poison = Some(("toadstool", status));
        for name in ["x", "y"] {
            backfill.case.write(&[thread.chat(name)]);
            backfill.run(&["--confirm-wait", "20ms"], 1);
            assert!(json!(backfill.server.observations()).to_string().contains(&format!("answer {name}")));
        }
        backfill.assert_whole();
    }
}

#[test]
fn resending_one_project_does_not_bring_back_another() {
    let mut private = recent("t", 60);
    private.chat("b").lines.iter_mut().for_each(|line| line["cwd"] = "/work/private".into());
    let backfill = Backfill::v4(&[recent("s", 60).chat("a"), &private]);
    backfill.send(&[]);
    backfill.server.state().observations.clear();
    assert_eq!([backfill.send(&["--resend-missing", "--project", "atlas"]), backfill.send(&[])], [2, 0]);
}

#[test]
fn a_ledger_from_a_backup_does_not_double_the_rest_of_a_trace() {
    let mut thread = Thread::new("s");
    let backfill = Backfill::v4(&[thread.chat("a")]);
    backfill.send(&[]);
    let state = backfill.case.home.path().join("state");
    let backup = files_below(&state);
    backfill.case.write(&[thread.reply("b", text("More."))]);
    backfill.send(&[]);
    backup.iter().for_each(|(path, bytes)| fs::write(state.join(path), bytes).unwrap());
    assert_eq!(backfill.send(&[]), 0);
}
