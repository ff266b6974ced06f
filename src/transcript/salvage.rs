//! Gets what can be had out of a line that is not valid JSON.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::de::IgnoredAny;

/// Drops NUL bytes, and turns bad UTF-8 and halves of emoji into U+FFFD.
pub fn mend(bytes: &[u8]) -> String {
    // An escaped backslash and a whole pair are matched too, so that no match starts inside them.
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"\\\\|\\u(?i-u:d[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|d[89a-f][0-9a-f]{2})")
            .expect("a valid pattern")
    });
    let text = String::from_utf8_lossy(bytes).replace('\0', "");
    let mend_half =
        |escape: &Captures| if escape[0].len() == r"\ud83d".len() { "\u{FFFD}" } else { &escape[0] }.to_owned();
    ESCAPE.replace_all(&text, mend_half).into_owned()
}

pub struct Object<'a> {
    pub text: &'a str,
    pub follows_tear: bool,
}

/// The complete JSON objects in `text`, and whether it held nothing else.
pub fn whole_objects(text: &str) -> (Vec<Object<'_>>, bool) {
    let mut objects = Vec::new();
    let mut follows_tear = false;
    // Each open brace of a torn record is tried and read up to the tear; this keeps that linear.
    let mut budget = 32 * text.len();
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\r', '\u{FEFF}']);
        let Some(brace) = rest.find('{') else { return (objects, !follows_tear && rest.is_empty()) };
        follows_tear |= brace > 0;
        rest = &rest[brace..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        if let Some(Err(error)) = values.next() {
            let Some(left) = budget.checked_sub(error.column()) else { return (objects, false) };
            (budget, follows_tear, rest) = (left, true, &rest[1..]);
        } else {
            let (text, after) = rest.split_at(values.byte_offset());
            // What a comma or bracket follows is part of something larger.
            if !(follows_tear && after.trim_start().starts_with([',', '}', ']'])) {
                objects.push(Object { text, follows_tear });
            }
            rest = after;
        }
    }
}
