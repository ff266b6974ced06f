//! Standard error: the progress bar, warnings and errors.

use std::io::{self, Write};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::export::Progress;

/// Drawn only if standard error is a terminal.
pub struct Bar {
    bar: ProgressBar,
    is_wanted: bool,
}

impl Bar {
    pub fn new(is_wanted: bool) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left")
            .expect("a valid template");
        Self { bar: ProgressBar::hidden().with_style(style).with_finish(ProgressFinish::AndClear), is_wanted }
    }
}

impl Progress for Bar {
    fn start(&self, total: u64) {
        self.bar.set_length(total);
        if self.is_wanted {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
    }

    fn advance(&self, bytes: u64) {
        self.bar.inc(bytes);
    }
}

/// Names from transcripts and paths must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    let is_control = |c: char| c.is_control() || matches!(c, '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|c| if is_control(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub fn complain(level: &str, message: &str) {
    let lines: Vec<String> = message.lines().map(printable).collect();
    // With standard error closed, there is nowhere left to say so.
    _ = writeln!(io::stderr(), "{level}: {}", lines.join("\n"));
}
