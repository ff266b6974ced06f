//! What goes into the bucket, and what never does.

use std::fs;

use serde_json::json;

use crate::push::laptop::{Laptop, URL, failure, session, success};
use crate::push::server::{Fate, Server};
use crate::support::case::{TABLES, copy_folder, stderr};

#[test]
fn only_tables_are_uploaded_and_only_when_they_have_changed() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    let summary = laptop.push(&[]);
    assert_eq!(server.take_log(), TABLES.map(|(table, _)| format!("PUT team/{table}/one/000001.parquet")));
    assert_eq!(summary["bytes"], laptop.table_files().values().map(Vec::len).sum::<usize>());

    assert_eq!(laptop.push(&[])["files_unchanged"], 5);
    assert_eq!(server.take_log(), [""; 0]);

    laptop.write(&[session("first").chat("more")]).export();
    laptop.push(&[]);
    let changed = ["sessions", "turns", "generations", "usage"];
    assert_eq!(server.take_log(), changed.map(|table| format!("PUT team/{table}/one/000001.parquet")));
}

#[test]
fn no_request_concerns_another_writer_or_a_file_that_is_no_table() {
    let server = Server::start();
    let other = Laptop::new(&server, "one-too", &["other"]);
    other.push(&[]);
    let strays = ["team/usage/one/_SUCCESS", "team/usage/one/2.parquet"];
    strays.iter().for_each(|key| _ = server.state().put(key, b"not ours"));
    server.take_log();

    success(Laptop::new(&server, "one", &["first"]).try_push(&["--take-over", "--accept-loss"]));
    for request in &server.state().requests {
        assert!(request.parameter("prefix").unwrap_or(request.target.clone()).contains("/one/"), "{}", request.target);
    }
    other.assert_mirrored();
    assert!(strays.iter().all(|key| server.objects().contains_key(*key)));
}

#[test]
fn a_dry_run_says_what_would_go_and_sends_nothing() {
    let server = Server::start();
    let summary = success(Laptop::new(&server, "one", &["first"]).try_push(&["--dry-run"]));
    assert_eq!((&summary["dry_run"], summary["uploaded"].as_array().unwrap().len()), (&json!(true), 5));
    assert_eq!(server.take_log(), [""; 0]);
}

#[test]
fn each_prefix_is_kept_up_by_itself() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    let push_to = |url| success(laptop.pusher(url).output().unwrap())["uploaded"].as_array().unwrap().len();
    assert_eq!(["s3://bucket", "s3a://bucket/a b/c/", "s3://bucket/team/"].map(push_to), [5, 5, 0]);
    laptop.work(&["second"]);
    assert_eq!([URL, "s3://bucket/a b/c", "s3://bucket/"].map(push_to), [5, 5, 5]);
    for prefix in ["", "a b/c/", "team/"] {
        assert_eq!(
            server.objects()[&format!("{prefix}tools/one/000001.parquet")],
            fs::read(laptop.file("tools")).unwrap()
        );
    }
}

#[test]
fn an_emptied_bucket_is_filled_again() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    server.state().empty();
    assert_eq!(laptop.push(&[])["files_unchanged"], 0);
}

#[test]
fn an_unredacted_lake_is_refused_unless_allowed() {
    let server = Server::start();
    let laptop = Laptop::empty(&server, "one");
    laptop.write(&[&session("first")]).export_with(&["--no-redact", "--writer", "one"]);
    laptop.refused(&[], "--allow-unredacted");

    let label = fs::read_to_string(laptop.lake.join("lake.json")).unwrap();
    fs::write(laptop.lake.join("lake.json"), label.replace("\"redaction\": false", "\"redaction\": true")).unwrap();
    laptop.refused(&[], "other settings");
    assert!(server.state().requests.is_empty());

    fs::write(laptop.lake.join("lake.json"), label).unwrap();
    laptop.push(&["--allow-unredacted"]);
    laptop.export_with(&["--full"]);
    assert_eq!(laptop.push(&[])["files_unchanged"], 0);
}

#[test]
fn nothing_goes_from_a_lake_with_a_damaged_or_missing_file() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    let path = laptop.work(&["second"]).file("usage");
    let (mut bytes, modified) = (fs::read(&path).unwrap(), fs::metadata(&path).unwrap().modified().unwrap());
    bytes[40] ^= 1;
    fs::write(&path, bytes).unwrap();
    fs::File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
    laptop.refused(&["--take-over", "--accept-loss"], "its checksum is wrong");
    fs::remove_file(&path).unwrap();
    laptop.refused(&["--take-over", "--accept-loss"], "000001.parquet is missing");
}

#[test]
fn only_a_lake_of_one_writer_is_pushed() {
    let server = Server::start();
    let laptop = Laptop::empty(&server, "one");
    laptop.refused(&[], "there is no lake");
    assert!(!laptop.lake.exists());
    let other = Laptop::new(&server, "two", &["other"]);
    copy_folder(&other.lake.join("usage"), &laptop.work(&["first"]).lake.join("usage"));
    laptop.refused(&[], "belongs to another writer");
}

#[test]
fn an_interrupted_commit_is_finished_first() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    let earlier = fs::read(laptop.file("usage")).unwrap();
    let (latest, commit) = (laptop.work(&["second"]).table_files(), laptop.lake.join("_state/commit"));
    fs::create_dir(&commit).unwrap();
    fs::rename(laptop.file("usage"), commit.join("usage+one+1")).unwrap();
    fs::write(laptop.file("usage"), earlier).unwrap();
    laptop.push(&[]);
    assert!(laptop.in_bucket() == latest);
}

#[test]
fn an_export_may_run_during_a_push_and_stays_out_of_it() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    let before = laptop.table_files();
    success(laptop.push_amid(1, |_| {
        failure(laptop.work(&["second"]).try_push(&[]), "another turnlake");
        Fate::Stored
    }));
    assert!(laptop.in_bucket() == before);
    laptop.push(&[]);
}

#[test]
fn a_push_does_not_start_during_an_export() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    let lock = fs::File::open(laptop.lake.join("_state/lock")).unwrap();
    lock.lock().unwrap();
    laptop.refused(&[], "another turnlake is writing");
}

#[test]
fn a_wrong_url_is_wrong_usage_and_is_not_repeated() {
    let server = Server::start();
    let laptop = Laptop::new(&server, "one", &["first"]);
    for url in
        ["bucket/mine", "s3://", "s3://../mine", "s3://bucket/../mine", "s3://bucket/a//mine", "s3://id:mine@bucket"]
    {
        let output = laptop.pusher(url).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{url}");
        assert!(stderr(&output).contains("s3://bucket/prefix") && !stderr(&output).contains("mine"));
    }
}
