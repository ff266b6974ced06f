//! `--batches`: the same requests, as files.

use std::fs;
use std::process::Command;

use crate::langfuse::backfill::Backfill;
use crate::langfuse::server::{PUBLIC_KEY, SECRET_KEY};
use crate::support::case::{files_below, stderr};
use crate::support::generate::thread::Thread;

fn write(backfill: &Backfill, protocol: &str) -> Vec<String> {
    let flags = ["projects", "--batches", "requests", "--settle", "0s", "--protocol", protocol];
    let output = backfill.case.turnlake("langfuse").args(flags).output().unwrap();
    assert!(output.status.success(), "{}", stderr(&output));
    let names =
        files_below(&backfill.case.home.path().join("requests")).into_keys().map(|path| path.display().to_string());
    names.filter(|name| !name.starts_with("_state")).collect()
}

#[cfg(unix)]
#[test]
fn the_files_can_be_posted_as_the_manual_shows() {
    let scripts: Vec<_> = include_str!("../../docs/langfuse.md")
        .split("```")
        .filter_map(|block| block.strip_prefix("sh\nmkdir -p"))
        .collect();
    assert_eq!(scripts.len(), 2);
    for ((version, protocol), script) in [("4.16.0", "otlp"), ("2.95.12", "ingestion")].into_iter().zip(scripts) {
        let mut thread = Thread::new("s");
        let backfill = Backfill::new(version, &[]);
        for name in ["a", "b"] {
            backfill.case.write(&[thread.chat(name)]);
            write(&backfill, protocol);
            let mut shell = Command::new("sh");
            shell.env_clear().env("PATH", std::env::var("PATH").unwrap()).current_dir(backfill.case.home.path());
            shell.envs([
                ("LANGFUSE_BASE_URL", &*backfill.server.url),
                ("LANGFUSE_PUBLIC_KEY", PUBLIC_KEY),
                ("LANGFUSE_SECRET_KEY", SECRET_KEY),
            ]);
            let output = shell.args(["-c", &format!("mkdir -p{script}")]).output().unwrap();
            assert!(output.status.success(), "{}", stderr(&output));
        }
        backfill.assert_equals_the_lake();
        assert_eq!(backfill.send(&[]), 0);
    }
}

#[test]
fn a_rerun_writes_only_what_is_new_in_new_files() {
    let mut thread = Thread::new("s");
    let backfill = Backfill::v4(&[thread.chat("a")]);
    let folder = backfill.case.home.path().join("requests");
    assert_eq!([write(&backfill, "ingestion"), write(&backfill, "ingestion")], [["000001.ingestion.json"]; 2]);

    // As if the run had died between the ledger and the rename, and another before the ledger.
    fs::rename(folder.join("000001.ingestion.json"), folder.join("_state/1+000001.ingestion.json")).unwrap();
    fs::write(folder.join("_state/2+000002.ingestion.json"), "{").unwrap();
    backfill.case.write(&[thread.chat("b")]);
    assert_eq!(write(&backfill, "ingestion"), ["000001.ingestion.json", "000002.ingestion.json"]);
    let second = fs::read_to_string(folder.join("000002.ingestion.json")).unwrap();
    assert!(second.contains("ask b") && !second.contains("ask a"));
}
