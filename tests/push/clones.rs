//! Two lakes with one writer id, and one lake that only looks like two.

use std::fs;

use serde_json::json;

use crate::push::laptop::{Laptop, URL, failure, session, success};
use crate::push::server::{Fate, Server};

const NOT_OURS: &str = "is not what this lake last pushed";

#[test]
fn a_copy_of_a_lake_is_stopped_once_the_other_has_pushed() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    let clone = laptop.cloned();
    laptop.work(&["second"]).push(&[]);
    assert!(clone.refused(&[], NOT_OURS).contains("lacks 5 of the rows"));
    clone.work(&["third"]).refused(&["--accept-loss"], NOT_OURS);
    clone.refused(&["--take-over"], "add --accept-loss");
    laptop.work(&["fourth"]).push(&[]);

    assert_eq!(clone.push(&["--take-over", "--accept-loss"])["rows_lost"], json!([2, 2, 2, 2, 2]));
    laptop.refused(&[], NOT_OURS);
}

#[test]
fn the_same_writer_id_on_two_machines_is_noticed() {
    let server = Server::start();
    let _first = Laptop::pushed(&server);
    Laptop::new(&server, "one", &["other"]).refused(&[], "If another lake has the writer id one");
}

#[test]
fn a_copy_does_not_bring_back_what_the_other_forgot() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    let clone = laptop.cloned();
    laptop.forget(&session("first").session);
    laptop.push(&[]);
    clone.work(&["second"]).refused(&[], NOT_OURS);
}

#[test]
fn the_loser_of_a_race_overwrites_nothing() {
    for has_pushed_before in [false, true] {
        let server = Server::start();
        let laptop = if has_pushed_before { Laptop::pushed(&server) } else { Laptop::new(&server, "one", &["first"]) };
        let clone = laptop.cloned();
        let output = laptop.work(&["second"]).push_amid(0, |_| {
            clone.work(&["third"]).push(&[]);
            Fate::Stored
        });
        failure(output, "changed during this push");
        clone.assert_mirrored();
        laptop.refused(&[], NOT_OURS);
    }
}

#[test]
fn a_file_that_is_overwritten_behind_a_push_is_noticed_at_its_end() {
    let server = Server::start();
    let output = Laptop::new(&server, "one", &["first"]).push_amid(4, |_| {
        server.state().put("team/sessions/one/000001.parquet", b"another's");
        Fate::Stored
    });
    failure(output, "sessions/one/000001.parquet changed during this push");
}

#[test]
fn a_lost_record_is_rebuilt_from_the_files_that_are_equal() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    fs::write(laptop.lake.join("_state/push/record"), "damaged").unwrap();
    assert_eq!(laptop.push(&[])["files_unchanged"], 5);
    server.take_log();
    laptop.work(&["second"]).push(&[]);
    assert!(server.take_log().iter().all(|request| request.starts_with("PUT")));
}

#[test]
fn with_a_lost_record_and_new_rows_the_user_is_told_that_taking_over_loses_nothing() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    fs::remove_dir_all(laptop.lake.join("_state")).unwrap();
    let said = laptop.work(&["second"]).refused(&[], "this lake has every row");
    assert!(said.trim_end().ends_with("add --take-over"), "{said}");
    laptop.push(&["--take-over"]);
    laptop.work(&["third"]).push(&[]);
}

#[test]
fn a_bucket_that_was_copied_to_another_place_is_still_its_own() {
    let server = Server::start();
    server.state().is_encrypted = true;
    let laptop = Laptop::pushed(&server);
    for (key, bytes) in server.objects() {
        server.state().put(&key, &bytes);
        server.state().put(&key.replace("team", "moved"), &bytes);
    }
    laptop.work(&["second"]);
    for url in ["s3://bucket/moved", URL] {
        assert_eq!(success(laptop.pusher(url).output().unwrap())["files_unchanged"], 0);
    }
}

#[test]
fn a_lake_that_was_rebuilt_into_fewer_files_leaves_no_row_twice() {
    let server = Server::start();
    let _earlier = Laptop::pushed(&server);
    let second_file = fs::read(Laptop::new(&server, "one", &["second"]).file("tools")).unwrap();
    server.state().put("team/tools/one/000002.parquet", &second_file);

    let rebuilt = Laptop::new(&server, "one", &["first"]);
    rebuilt.refused(&["--take-over"], "such as some in s3://bucket/team/tools/one/000002.parquet");
    assert_eq!(rebuilt.work(&["second"]).push(&["--take-over"])["deleted"], json!(["tools/one/000002.parquet"]));
}

#[test]
fn an_object_that_was_cut_short_is_replaced_on_request() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    server.state().put("team/turns/one/000001.parquet", &fs::read(laptop.file("turns")).unwrap()[..100]);
    laptop.refused(&[], NOT_OURS);
    assert_eq!(laptop.push(&["--take-over"])["files_unchanged"], 4);
}
