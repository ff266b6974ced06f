//! The ways in which a name and its value are written next to each other.

use std::ops::Range;

use super::names::{MAX_NAME, is_name_byte};
use super::values::{contains, run};

#[derive(Clone, Copy, PartialEq)]
pub enum Separator {
    /// `=` with no spaces, as in a shell or a URL.
    Tight,
    Equals,
    Colon,
    /// "is" in a sentence, or the space after a flag.
    Prose,
    XmlTag,
}

/// The whole name that a trigger is part of.
pub fn name_around(text: &[u8], trigger: Range<usize>) -> Range<usize> {
    let word_start =
        |end: usize| end - text[..end].iter().rev().take(MAX_NAME).take_while(|byte| is_name_byte(**byte)).count();
    let end = run(text, trigger.start, MAX_NAME, is_name_byte);
    let mut start = word_start(trigger.start);
    match text[..start] {
        // In JSON text a name may follow `\n`, and on a terminal a colour.
        [.., b'\\'] if matches!(text[start], b'n' | b't' | b'r') => start += 1,
        [.., 0x1B, b'['] | [.., b'0'..=b'9', b';'] => {
            start = run(text, start, 3, |byte| byte.is_ascii_digit()).min(trigger.start)
        }
        // "API key"
        [.., before, b' '] if before.is_ascii_alphabetic() && text[start..end].eq_ignore_ascii_case(b"key") => {
            start = word_start(start - 1)
        }
        _ => {}
    }
    start..end
}

/// Passes over bytes of this kind, and over terminal colours among them.
fn skip(text: &[u8], mut at: usize, is_skipped: impl Fn(u8) -> bool) -> usize {
    for _ in 0..5 {
        at = run(text, at, 40, &is_skipped);
        if !text[at..].starts_with(b"\x1B[") {
            break;
        }
        at = text.len().min(run(text, at + 2, 12, |byte| byte.is_ascii_digit() || byte == b';') + 1);
    }
    at
}

pub fn skip_spaces(text: &[u8], at: usize) -> usize {
    skip(text, at, |byte| matches!(byte, b' ' | b'\t'))
}

/// The start of the text on the next line, if this one ends at `at`. Tools put line numbers first.
pub fn next_line(text: &[u8], at: usize) -> Option<usize> {
    let start = run(text, at, 2, |byte| matches!(byte, b'\r' | b'\n'));
    let number_end = run(text, skip_spaces(text, start), 7, |byte| byte.is_ascii_digit());
    let after_number = ["→", "\t"]
        .iter()
        .find(|mark| text[number_end..].starts_with(mark.as_bytes()))
        .map(|mark| number_end + mark.len());
    (start > at).then(|| skip_spaces(text, after_number.unwrap_or(start)))
}

/// What follows the name, and where the value starts.
pub fn separator(text: &[u8], name: Range<usize>) -> Option<(Separator, usize)> {
    let closed = skip(text, name.end, |byte| b"\"'\\]`*".contains(&byte));
    let at = skip_spaces(text, closed);
    let (separator, length) = match text[at..] {
        [b'=', b'=' | b'~', ..] | [b':', b':', ..] => return None,
        [b'=', b'>', ..] | [b':' | b'?', b'=', ..] => (Separator::Equals, 2),
        [b'=', next, ..] if at == name.end && next != b' ' => (Separator::Tight, 1),
        [b'=', ..] => (Separator::Equals, 1),
        // `${PASSWORD:-default}`
        [b':', b'-', ..] if text[..name.start].ends_with(b"{") => (Separator::Tight, 2),
        [b':', b'*', b'*', b' ', ..] => (Separator::Colon, 3),
        [b':', ..] if text[..name.start].ends_with(b"/") && text.get(at + 1) != Some(&b' ') => return None,
        [b':', ..] => {
            return Some(after_type(text, at + 1).unwrap_or_else(|| (Separator::Colon, after_colon(text, at + 1))));
        }
        [b'[', ..] if text[at..].starts_with(b"[None]:") => (Separator::Colon, 7),
        [b'>', ..] if text[..name.start].ends_with(b"<") => (Separator::XmlTag, 1),
        [b'i', b's', b' ', ..] if at > closed => (Separator::Prose, 3),
        [next, ..] if at == name.end + 1 && next != b'-' && text[name.start..].starts_with(b"--") => {
            (Separator::Prose, 0)
        }
        _ => return value_field(text, name.start, at),
    };
    Some((separator, skip_spaces(text, at + length)))
}

/// A YAML block has its value on the next line.
fn after_colon(text: &[u8], at: usize) -> usize {
    let value = skip_spaces(text, at);
    let marks_end = run(text, value, 2, |byte| b"|>-".contains(&byte));
    next_line(text, marks_end).filter(|_| marks_end > value).unwrap_or(value)
}

/// `password: str = "…"`
fn after_type(text: &[u8], at: usize) -> Option<(Separator, usize)> {
    let end = run(text, at, 32, |byte| byte.is_ascii_alphabetic() || b"&[]| ?".contains(&byte));
    (text[end - 1] == b' ' && text[end..].starts_with(b"= ")).then(|| (Separator::Equals, skip_spaces(text, end + 1)))
}

/// `name: DB_PASSWORD` with `value: …` soon after, or a Terraform variable with its default.
fn value_field(text: &[u8], name_start: usize, at: usize) -> Option<(Separator, usize)> {
    let line = text[name_start.saturating_sub(32)..name_start].rsplit(|byte| *byte == b'\n').next()?;
    let labels = ["name:", "name\":", "name=", "key\":", "key=", "variable \""];
    let is_labelled = matches!(text.get(at), Some(b',' | b'\n' | b'\r' | b'{' | b'v'))
        && labels.iter().any(|label| contains(line, label));
    let zone = &text[at..run(text, at, if is_labelled { 100 } else { 0 }, |byte| !matches!(byte, b'}' | b'-'))];
    let label_end = |place: usize| {
        ["value", "Value", "default"]
            .iter()
            .find(|label| zone[place..].starts_with(label.as_bytes()))
            .map(|label| at + place + label.len())
    };
    let sign = skip(text, (0..zone.len()).find_map(label_end)?, |byte| matches!(byte, b'"' | b' '));
    matches!(text.get(sign), Some(b':' | b'=')).then(|| (Separator::Colon, skip_spaces(text, sign + 1)))
}
