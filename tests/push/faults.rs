//! Kills, lost requests and lost answers.

use std::thread;

use crate::push::laptop::{Laptop, URL, failure, success};
use crate::push::server::{Conditions, Fate, Server};
use crate::support::case::stderr;

#[test]
fn a_push_that_is_killed_at_any_upload_is_carried_on_even_after_another_export() {
    let cases = (0..5).flat_map(|passing| [(passing, Fate::Lost), (passing, Fate::StoredInSilence)]);
    for ((passing, fate), exports_again) in cases.flat_map(|case| [(case, false), (case, true)]) {
        let server = Server::start();
        let laptop = Laptop::pushed(&server);
        laptop.work(&["second"]).push_amid(passing, |child| {
            child.kill().and_then(|()| child.wait()).unwrap();
            fate
        });
        while server.state().requests.iter().filter(|request| request.method == "PUT").count() <= passing {
            thread::yield_now();
        }
        let arrived = if exports_again {
            laptop.work(&["third"]);
            0
        } else {
            passing + usize::from(fate != Fate::Lost)
        };
        assert_eq!(laptop.push(&[])["files_unchanged"], arrived, "{passing} {fate:?}");
    }
}

#[test]
fn a_passing_fault_is_got_over_in_the_same_run() {
    let fates =
        [Fate::Lost, Fate::StoredInSilence, Fate::Refused(503), Fate::Refused(409), Fate::StoredAndRefused(502)];
    for fate in fates {
        let server = Server::start();
        let laptop = Laptop::empty(&server, "one");
        // The first creates the objects, and the second replaces them.
        for name in ["first", "second"] {
            success(laptop.work(&[name]).push_amid(2, |_| fate));
            laptop.assert_mirrored();
        }
    }
}

#[test]
fn a_refused_upload_ends_the_run_and_the_next_sends_only_the_rest() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    let said = failure(laptop.push_amid(3, |_| Fate::Refused(403)), "403 Forbidden");
    assert!(said.contains("cannot upload s3://bucket/team/tools/one/000001.parquet"), "{said}");
    server.take_log();
    laptop.push(&[]);
    assert_eq!(server.take_log(), ["PUT team/tools/one/000001.parquet", "PUT team/usage/one/000001.parquet"]);
}

#[test]
fn a_file_that_arrives_damaged_is_sent_again_in_this_run_or_the_next() {
    for is_encrypted in [false, true] {
        let server = Server::start();
        server.state().is_encrypted = is_encrypted;
        let laptop = Laptop::pushed(&server);
        server.state().damages = 2;
        laptop.work(&["second"]).push(&[]);
        server.state().damages = 3;
        failure(laptop.work(&["third"]).try_push(&[]), "sessions/one/000001.parquet arrives damaged");
        laptop.push(&[]);

        server.take_log();
        laptop.push(&[]);
        assert_eq!(server.take_log(), [""; 0]);
    }
}

#[test]
fn a_server_with_no_conditional_writes_is_used_with_a_warning() {
    let server = Server::start();
    server.state().conditions = Conditions::NotImplemented;
    let laptop = Laptop::new(&server, "one", &["first"]);
    let output = laptop.try_push(&[]);
    assert_eq!(stderr(&output).matches("warning: the server has no conditional writes").count(), 1);
    success(output);
    laptop.assert_mirrored();
}

#[test]
fn conditional_writes_that_do_not_work_can_be_turned_off() {
    let server = Server::start();
    server.state().conditions = Conditions::NeverMet;
    let laptop = Laptop::new(&server, "one", &["first"]);
    laptop.refused(&[], "set AWS_CONDITIONAL_PUT=disabled");
    let output = laptop.pusher(URL).env("AWS_CONDITIONAL_PUT", "disabled").output().unwrap();
    assert_eq!(stderr(&output), "");
    laptop.assert_mirrored();
}

#[test]
fn a_refusal_says_what_to_do_and_repeats_no_secret() {
    let server = Server::start();
    let (laptop, token) = (Laptop::new(&server, "one", &["first"]), ["session", "token"].join("-"));
    for (status, code, advice) in [
        (403, "SignatureDoesNotMatch", "Check the credentials"),
        (400, "ExpiredToken", "Renew the credentials"),
        (404, "NoSuchBucket", "Create the bucket"),
        (301, "PermanentRedirect", "Set AWS_REGION"),
        (503, "SlowDown", "Run again"),
    ] {
        server.state().refusal = Some((status, code));
        let output = laptop.pusher(URL).env("AWS_SESSION_TOKEN", &token).env("AWS_MAX_ATTEMPTS", "2").output();
        let said = failure(output.unwrap(), advice);
        assert!(
            ![&token, crate::push::laptop::KEY_ID, "Signature="].iter().any(|secret| said.contains(secret)),
            "{said}"
        );
        assert_eq!(std::mem::take(&mut server.state().requests).len(), if status == 503 { 2 } else { 1 });
    }
}

#[test]
fn a_server_that_hangs_up_is_named() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(drop));
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    let output = laptop.pusher(URL).env("AWS_ENDPOINT_URL", &url).env("AWS_MAX_ATTEMPTS", "1").output().unwrap();
    assert!(failure(output, "Check the network").contains(&url));
}
