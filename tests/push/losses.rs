//! Rows that leave a lake: those that were meant to go, and those that were not.

use std::fs;

use serde_json::{Value, json};

use crate::push::laptop::{Laptop, session};
use crate::push::server::Server;
use crate::support::case::TABLES;
use crate::support::generate::history::History;
use crate::support::generate::thread::uuid;
use crate::support::seeds::seeds;

fn with_new_ids(line: &mut Value, session: &str) {
    line["sessionId"] = session.into();
    for id in ["uuid", "parentUuid"] {
        line[id] = line[id].as_str().map(uuid).into();
    }
}

#[test]
fn a_forget_is_carried_through_with_the_copies_of_its_session() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    let mut fork = session("first").fork("fork", with_new_ids);
    laptop.work(&["second"]).write(&[fork.chat("its own")]).export();
    laptop.push(&[]);
    laptop.forget(&uuid("first"));
    let summary = laptop.push(&[]);
    assert_eq!((&summary["files_unchanged"], &summary["rows_lost"]), (&json!(0), &json!([0, 0, 0, 0, 0])));
    assert_eq!(laptop.select("turns", "prompt"), json!(["second", "ask its own"]));
}

#[test]
fn a_copy_that_gives_way_to_its_original_is_no_loss() {
    let server = Server::start();
    let laptop = Laptop::empty(&server, "one");
    laptop.write(&[session("first").fork("fork", with_new_ids).chat("its own")]);
    laptop.work(&[]).push(&[]);
    assert_eq!(laptop.write(&[&session("first")]).export()["tables"]["turns"]["removed"], 1);
    laptop.push(&[]);
}

#[test]
fn rows_lost_with_a_file_stay_in_the_bucket_until_the_user_says_otherwise() {
    for (index, (table, _)) in TABLES.into_iter().enumerate() {
        let server = Server::start();
        let laptop = Laptop::pushed(&server);
        laptop.remove(&session("first")).write(&[&session("second"), &session("third")]);
        fs::remove_file(laptop.file(table)).unwrap();
        assert!(laptop.command().arg("--accept-loss").output().unwrap().status.success());
        laptop.refused(&["--take-over"], &format!("such as some in s3://bucket/team/{table}/one/000001.parquet"));
        assert_eq!(laptop.push(&["--accept-loss"])["rows_lost"][index], 1, "{table}");
    }
}

#[test]
fn rows_that_came_back_from_their_transcripts_are_no_loss() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    fs::remove_file(laptop.file("tools")).unwrap();
    laptop.write(&[&session("second")]).export_with(&["--accept-loss"]);
    laptop.push(&[]);
}

#[test]
fn a_file_from_an_old_backup_is_not_mirrored() {
    let server = Server::start();
    let laptop = Laptop::pushed(&server);
    let old = fs::read(laptop.file("usage")).unwrap();
    laptop.work(&["second"]).push(&[]);
    fs::write(laptop.file("usage"), old).unwrap();
    laptop.refused(&[], "lacks 1 of the rows");

    fs::write(laptop.file("usage"), &server.objects()["team/usage/one/000001.parquet"]).unwrap();
    assert_eq!(laptop.push(&[])["files_unchanged"], 5);
}

#[test]
fn no_random_history_with_its_forks_and_forgets_is_taken_for_a_loss() {
    for seed in seeds(8) {
        let (server, mut chance) = (Server::start(), fastrand::Rng::with_seed(seed));
        let (laptop, history) = (Laptop::empty(&server, "one"), History::random(seed, 4, 6, 3));
        let mut lengths = vec![0; history.files.len()];
        for round in 0..6 {
            for ((path, bytes), len) in history.files.iter().zip(&mut lengths) {
                *len = [*len, *len, chance.usize(*len..=bytes.len()), bytes.len()][chance.usize(..4)];
                laptop.put(path, &bytes[..*len]);
            }
            laptop.work(&[]);
            if let Some(row) = chance.choice(laptop.rows("sessions")).filter(|_| round % 3 == 2) {
                laptop.forget(row["session_id"].as_str().unwrap());
            }
            println!("seed {seed}, round {round}");
            laptop.push(&[]);
        }
    }
}
