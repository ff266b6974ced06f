//! A history, a server, and the command between them.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::langfuse::server::{PUBLIC_KEY, SECRET_KEY, Server};
use crate::support::case::{Case, stderr};
use crate::support::generate::thread::Thread;

pub const VERSIONS: [&str; 4] = ["2.95.12", "3.10.0", "3.225.4", "4.16.0"];

pub struct Backfill {
    pub case: Case,
    pub server: Server,
}

/// A thread that started this many seconds ago.
pub fn recent(name: &str, seconds_ago: i64) -> Thread {
    Thread { second: jiff::Timestamp::now().as_second() - seconds_ago, ..Thread::new(name) }
}

impl Backfill {
    pub fn new(version: &'static str, threads: &[&Thread]) -> Self {
        let case = Case::new();
        case.write(threads);
        Self { case, server: Server::start(version) }
    }

    pub fn v4(threads: &[&Thread]) -> Self {
        Self::new("4.16.0", threads)
    }

    /// With the server's keys and the state folder.
    pub fn sender(&self, subcommand: &str) -> Command {
        let mut command = self.case.turnlake(subcommand);
        command.envs([
            ("LANGFUSE_BASE_URL", &*self.server.url),
            ("LANGFUSE_PUBLIC_KEY", PUBLIC_KEY),
            ("LANGFUSE_SECRET_KEY", SECRET_KEY),
        ]);
        command.args(["--state", "state"]);
        command
    }

    pub fn command(&self, flags: &[&str]) -> Command {
        let mut command = self.sender("langfuse");
        command.arg(&self.case.root).arg("--json").args(flags);
        for default in [["--settle", "0s"], ["--confirm-wait", "300ms"]] {
            command.args(if flags.contains(&default[0]) { &[][..] } else { &default });
        }
        command
    }

    /// Returns the summary and the messages of a run that must end with `code`.
    #[track_caller]
    pub fn run(&self, flags: &[&str], code: i32) -> (Value, String) {
        let output = self.command(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{}", stderr(&output));
        (serde_json::from_slice(&output.stdout).unwrap_or_default(), stderr(&output))
    }

    /// Returns how many observations went.
    #[track_caller]
    pub fn send(&self, flags: &[&str]) -> u64 {
        self.run(flags, 0).0["sent"]["observations"].as_u64().unwrap()
    }

    pub fn delete_state(&self) {
        _ = fs::remove_dir_all(self.case.home.path().join("state"));
    }

    pub fn names(&self) -> Vec<String> {
        self.server.observations().iter().map(|row| row["name"].as_str().unwrap().to_owned()).collect()
    }

    /// Nothing came twice, and everything has its parent in its own trace.
    #[track_caller]
    pub fn assert_whole(&self) {
        assert_eq!(self.server.state().repeats.clone(), Vec::<Value>::new(), "observations were sent again");
        let rows = self.server.observations();
        let spans: BTreeSet<_> = rows.iter().map(|row| (row["traceId"].as_str(), row["id"].as_str())).collect();
        for row in rows.iter().filter(|row| row["parentObservationId"].is_string()) {
            assert!(
                spans.contains(&(row["traceId"].as_str(), row["parentObservationId"].as_str())),
                "no parent: {row}"
            );
        }
    }

    /// The server has exactly the usage rows, tools, tokens and cost that a lake has.
    #[track_caller]
    pub fn assert_equals_the_lake(&self) {
        self.assert_whole();
        self.case.export();
        let (rows, usage) = (self.server.observations(), self.case.rows("usage"));
        let generations: Vec<_> = rows.iter().filter(|row| row["type"] == "GENERATION").collect();
        assert_eq!(generations.len(), usage.len());
        let mut tool_ids: Vec<_> = rows.iter().filter_map(|row| row["metadata"]["tool_id"].as_str()).collect();
        tool_ids.sort_unstable();
        assert_eq!(
            tool_ids,
            self.case.rows("tools").iter().map(|tool| tool["tool_id"].as_str().unwrap()).collect::<Vec<_>>()
        );

        let sent = |pointer: &str| rows.iter().filter_map(|row| row.pointer(pointer)?.as_f64()).sum::<f64>();
        let stored = |column: &str| usage.iter().filter_map(|row| row[column].as_f64()).sum::<f64>();
        let keys = [
            ("input", "input_tokens"),
            ("output", "output_tokens"),
            ("cache_read_input_tokens", "cache_read_tokens"),
            ("input_cache_creation_5m", "cache_write_5m_tokens"),
            ("input_cache_creation_1h", "cache_write_1h_tokens"),
        ];
        if self.server.state().version.starts_with('2') {
            assert_eq!(sent("/usage/total"), keys.iter().map(|(_, column)| stored(column)).sum::<f64>());
        } else {
            keys.iter()
                .for_each(|(key, column)| assert_eq!(sent(&format!("/usageDetails/{key}")), stored(column), "{key}"));
        }
        assert!((sent("/costDetails/total") + sent("/usage/totalCost") - stored("cost_usd")).abs() < 1e-6);
    }
}
