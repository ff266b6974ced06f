//! A lake, and the ways in which a test pushes it.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Child, Command, Output, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

use crate::push::server::{Fate, Server};
use crate::support::case::{Case, copy_folder, stderr};
use crate::support::generate::thread::{Thread, api_id, call};

pub const URL: &str = "s3://bucket/team";
pub const KEY_ID: &str = "id-from-the-environment";

pub struct Laptop<'a> {
    case: Case,
    server: &'a Server,
    writer: &'static str,
}

impl Deref for Laptop<'_> {
    type Target = Case;

    fn deref(&self) -> &Case {
        &self.case
    }
}

/// A session with a row in every table.
pub fn session(name: &str) -> Thread {
    let (mut thread, id) = (Thread::new(name), api_id("toolu", name));
    thread.user(name).reply(name, call(&id, "Bash", json!({ "command": name }))).result(&id, "done");
    thread
}

#[track_caller]
pub fn success(output: Output) -> Value {
    assert!(output.status.success(), "{}", stderr(&output));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Returns what a run that was left undone says, which must include `words`.
#[track_caller]
pub fn failure(output: Output, words: &str) -> String {
    let said = stderr(&output);
    assert!(output.status.code() == Some(1) && said.contains(words), "{}: {said}", output.status);
    said
}

impl<'a> Laptop<'a> {
    pub fn empty(server: &'a Server, writer: &'static str) -> Self {
        Self { case: Case::new(), server, writer }
    }

    pub fn new(server: &'a Server, writer: &'static str, sessions: &[&str]) -> Self {
        let laptop = Self::empty(server, writer);
        laptop.work(sessions);
        laptop
    }

    /// One with a session, which it has pushed.
    pub fn pushed(server: &'a Server) -> Self {
        let laptop = Self::new(server, "one", &["first"]);
        laptop.push(&[]);
        server.take_log();
        laptop
    }

    /// Another machine with a copy of the lake, state and all.
    pub fn cloned(&self) -> Self {
        let clone = Self::empty(self.server, self.writer);
        copy_folder(&self.lake, &clone.lake);
        clone
    }

    pub fn work(&self, sessions: &[&str]) -> &Self {
        sessions.iter().for_each(|name| _ = self.write(&[&session(name)]));
        self.export_with(&["--writer", self.writer]);
        self
    }

    pub fn forget(&self, session_id: &str) {
        let flags = ["--json", "--session", session_id];
        success(self.turnlake("forget").arg(&self.lake).args(flags).output().unwrap());
    }

    pub fn file(&self, table: &str) -> PathBuf {
        self.lake.join(table).join(self.writer).join("000001.parquet")
    }

    /// With no keys and no endpoint. Whatever it might reach out for by default leads to the test's server.
    pub fn unconfigured(&self, url: &str) -> Command {
        let mut command = self.turnlake("push");
        let ways_out = ["AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_METADATA_ENDPOINT", "HTTPS_PROXY"];
        command.envs(ways_out.map(|name| (name, &self.server.url))).args([url, "--json", "--lake"]).arg(&self.lake);
        command
    }

    pub fn keyless(&self, url: &str) -> Command {
        let mut command = self.unconfigured(url);
        command.env("AWS_ENDPOINT_URL", &self.server.url);
        command
    }

    pub fn pusher(&self, url: &str) -> Command {
        let mut command = self.keyless(url);
        command.env("AWS_ACCESS_KEY_ID", KEY_ID).env("AWS_SECRET_ACCESS_KEY", ["made", "up"].join("-"));
        command
    }

    pub fn try_push(&self, flags: &[&str]) -> Output {
        self.pusher(URL).args(flags).output().unwrap()
    }

    /// Returns the summary of a push that must succeed and leave the bucket like the lake.
    #[track_caller]
    pub fn push(&self, flags: &[&str]) -> Value {
        let summary = success(self.try_push(flags));
        self.assert_mirrored();
        summary
    }

    /// Returns what a push says that must fail with `words` and leave the bucket as it is.
    #[track_caller]
    pub fn refused(&self, flags: &[&str], words: &str) -> String {
        let before = self.server.objects();
        let said = failure(self.try_push(flags), words);
        assert!(self.server.objects() == before, "the bucket has changed");
        said
    }

    /// Runs `event` while the upload after `passing` others is on its way.
    pub fn push_amid(&self, passing: usize, event: impl FnOnce(&mut Child) -> Fate) -> Output {
        let trap = self.server.trap(passing);
        let mut child = self.pusher(URL).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let upload = trap.recv_timeout(Duration::from_secs(300)).expect("the push never got so far");
        upload.send(event(&mut child)).unwrap();
        child.wait_with_output().unwrap()
    }

    pub fn in_bucket(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let own = self.server.objects().into_iter().filter(|(key, _)| key.contains(&format!("/{}/", self.writer)));
        own.filter_map(|(key, bytes)| Some((key.strip_prefix("team/")?.into(), bytes))).collect()
    }

    #[track_caller]
    pub fn assert_mirrored(&self) {
        assert!(self.in_bucket() == self.table_files(), "the bucket differs from the lake");
    }
}
