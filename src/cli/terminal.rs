//! Standard error: the progress bar, warnings and errors.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::input::Progress;

#[derive(Clone)]
pub struct Terminal {
    /// Drawn only if standard error is a terminal.
    bar: ProgressBar,
    pub shows_bar: bool,
    pub is_verbose: bool,
}

impl Terminal {
    pub fn new(shows_bar: bool) -> Self {
        Self { bar: ProgressBar::hidden(), shows_bar, is_verbose: false }
    }

    pub fn clear(&self) {
        self.bar.finish_and_clear();
    }

    pub fn end_with(&self, error: &str) {
        self.clear();
        complain("error", error);
    }

    fn start(&self, template: &str, total: u64) {
        self.bar.set_style(ProgressStyle::with_template(template).expect("a valid template"));
        self.bar.set_length(total);
        self.bar.reset();
        if self.shows_bar {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }
}

impl Progress for Terminal {
    fn start_reading(&self, bytes: u64) {
        self.start("Reading {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left", bytes);
    }

    fn start_sending(&self, turns: u64) {
        self.start("Sending {wide_bar} {human_pos}/{human_len} turns, {eta} left", turns);
    }

    fn start_uploading(&self, bytes: u64) {
        self.start("Uploading {wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left", bytes);
    }

    fn advance(&self, amount: u64) {
        self.bar.inc(amount);
    }

    fn warn(&self, message: &str) {
        self.bar.suspend(|| complain("warning", message));
    }

    fn debug(&self, message: &str) {
        if self.is_verbose {
            self.bar.suspend(|| complain("debug", message));
        }
    }
}

fn is_control(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

fn with_escapes(text: &str, escape: impl Fn(char) -> Option<String>) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match escape(c) {
            Some(escape) => escaped.push_str(&escape),
            None => escaped.push(c),
        }
    }
    escaped
}

/// Names from transcripts and paths must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    with_escapes(text, |c| is_control(c).then(|| c.escape_default().to_string()))
}

/// JSON itself escapes only the controls below the space.
pub fn printable_json(json: &serde_json::Value) -> String {
    with_escapes(&format!("{json:#}"), |c| (c > ' ' && is_control(c)).then(|| format!("\\u{:04x}", u32::from(c))))
}

pub fn complain(level: &str, message: &str) {
    let lines: Vec<String> = message.lines().map(printable).collect();
    // With standard error closed, there is nowhere left to say so.
    _ = writeln!(io::stderr(), "{level}: {}", lines.join("\n"));
}
