//! Hooks and watchers around a history and its server.

use std::fs;
use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::langfuse::backfill::Backfill;
use crate::support::generate::thread::Thread;

/// Far longer than anything takes: it only keeps a failure from being a hang.
#[track_caller]
pub fn eventually(holds: impl Fn() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never came true");
        sleep(Duration::from_millis(10));
    }
}

/// Runs a hook as Claude Code does. It has to succeed in silence.
#[track_caller]
pub fn fire(command: &mut Command, payload: impl ToString) {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(payload.to_string().as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty(), "{output:?}");
}

pub struct Watcher(pub Child);

impl Watcher {
    /// SIGTERM has to end it cleanly.
    #[track_caller]
    pub fn stop(mut self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
        assert!(self.0.wait().unwrap().success());
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Backfill {
    pub fn hook(&self) -> Command {
        let mut command = self.sender("hook");
        command.env("TRACE_TO_LANGFUSE", "true").args(["--confirm-wait", "1s"]);
        command
    }

    pub fn payload(&self, event: &str, thread: &Thread) -> Value {
        json!({ "hook_event_name": event, "session_id": thread.session, "transcript_path": self.case.root.join(thread.path()) })
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.case.path("state/hook.log")).unwrap_or_default()
    }

    /// Waits for the processes that this history's hooks have left behind.
    pub fn wait_for_hooks(&self) {
        let pattern = format!("hook .*--event .*{}", self.case.root.display());
        eventually(|| Command::new("pgrep").args(["-f", &pattern]).output().unwrap().stdout.is_empty());
    }

    /// Returns once it is watching.
    pub fn watch(&self, flags: &[&str], streams: bool) -> Watcher {
        let (mut command, said) = (self.sender("watch"), self.case.path("watch.txt"));
        command.envs([("CC_LANGFUSE_WATCH_POLL_S", "0.01"), ("CC_LANGFUSE_STREAMING", &streams.to_string())]);
        let file = fs::File::create(&said).unwrap();
        command.args(["--confirm-wait", "1s"]).args(flags).stdout(file.try_clone().unwrap()).stderr(file);
        let watcher = Watcher(command.spawn().unwrap());
        eventually(|| fs::read_to_string(&said).unwrap().contains("Watching"));
        watcher
    }

    #[track_caller]
    pub fn wait_for(&self, observations: usize) {
        eventually(|| self.names().len() >= observations);
        assert_eq!(self.names().len(), observations, "{:?}", self.names());
    }
}
