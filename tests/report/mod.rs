//! `turnlake report` and `views.sql`, through the binary. `tests/queries.py` holds them against DuckDB.

mod figures;
mod lakes;
mod page;
mod text;

use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::support::case::{Case, stderr};
use crate::support::generate::thread::{Thread, api_id, call, text};

impl Case {
    fn report_command(&self, flags: &str) -> Command {
        let mut command = self.turnlake("report");
        command.arg(&self.lake).args(flags.split_whitespace());
        command
    }

    #[track_caller]
    fn report_exiting(&self, flags: &str, code: i32) -> Output {
        let output = self.report_command(flags).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{}", stderr(&output));
        output
    }

    #[track_caller]
    fn report(&self, flags: &str) -> String {
        String::from_utf8(self.report_exiting(flags, 0).stdout).unwrap()
    }

    /// What a report that must fail, and print no figures, says.
    #[track_caller]
    fn report_refusal(&self, flags: &str, code: i32) -> String {
        let output = self.report_exiting(flags, code);
        assert!(output.stdout.is_empty());
        stderr(&output)
    }

    #[track_caller]
    fn report_json(&self, flags: &str) -> Value {
        serde_json::from_str(&self.report(&format!("--json {flags}"))).unwrap()
    }

    /// Some fields of every row.
    #[track_caller]
    fn reported(&self, flags: &str, fields: &str) -> Value {
        let pick = |row: &Value| fields.split(' ').map(|field| row.get(field).expect(field).clone()).collect::<Value>();
        self.report_json(flags)["rows"].as_array().unwrap().iter().map(pick).collect()
    }

    #[track_caller]
    fn page(&self, flags: &str) -> String {
        self.report(&format!("--html page.html {flags}"));
        std::fs::read_to_string(self.home.path().join("page.html")).unwrap()
    }
}

impl Thread {
    /// Its next line, and so the request that answers it, is at this time.
    fn at(&mut self, time: &str) -> &mut Self {
        self.second = time.parse::<jiff::Timestamp>().unwrap().as_second() - 1;
        self
    }

    /// Makes the latest response cost this many times $3.
    fn weighs(&mut self, times: u32) -> &mut Self {
        self.usage(json!({ "input_tokens": times * 500_000, "output_tokens": times * 100_000 }))
    }

    fn model(&mut self, model: &str) -> &mut Self {
        self.with(json!({ "message": { "model": model } }))
    }

    /// A turn in a folder and on a branch, which costs $3.
    fn work(&mut self, name: &str, folder: &str, branch: &str) -> &mut Self {
        let place = json!({ "cwd": folder, "gitBranch": branch });
        self.user("go").with(place.clone()).reply(name, text("done")).with(place).weighs(1)
    }

    /// A line of the response `name` that calls a tool.
    fn uses(&mut self, name: &str, tool: &str, call_name: &str) -> &mut Self {
        self.reply(name, call(&api_id("toolu", call_name), tool, json!({})))
    }

    fn gets(&mut self, call_name: &str, is_error: bool) -> &mut Self {
        let id = api_id("toolu", call_name);
        self.user(json!([{ "type": "tool_result", "tool_use_id": id, "content": "", "is_error": is_error }]))
    }

    fn title(&mut self, title: &str) -> &mut Self {
        let line = json!({ "type": "custom-title", "customTitle": title, "sessionId": self.session });
        self.bare(line)
    }
}
