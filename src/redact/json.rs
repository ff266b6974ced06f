//! Redacts JSON string by string, so that it stays valid and no escape hides a secret.

use std::ops::Range;

use memchr::{memchr, memchr2};

use super::names::{self, MAX_NAME, Secrecy};
use super::{MARK, Redactor, values};

impl Redactor {
    /// `None` if there is nothing to redact. `json` must be valid and compact.
    pub fn json(&self, json: &str) -> Option<String> {
        let mut redacted = String::new();
        let (mut copied, mut from) = (0, 0);
        let replace = |redacted: &mut String, copied: &mut usize, range: Range<usize>, text: &str| {
            redacted.push_str(&json[*copied..range.start]);
            redacted.push_str(&serde_json::Value::from(text).to_string());
            *copied = range.end;
        };
        let suspects = self.suspects(json);
        let next_suspect = |from: usize| match &suspects {
            Some(places) => places.get(places.partition_point(|place| *place < from)).copied(),
            None => Some(from),
        };
        while let Some(suspect) = next_suspect(from) {
            let mut literals = std::iter::successors(next_literal(json, from), |last| next_literal(json, last.end));
            let Some(literal) = literals.find(|literal| literal.end > suspect) else { break };
            from = literal.end;
            let text: String = serde_json::from_str(&json[literal.clone()]).unwrap_or_default();
            if let Some(text) = self.text(&text) {
                replace(&mut redacted, &mut copied, literal, &text);
            }
            let Some(secrecy) = Some(text.as_bytes()).filter(|name| name.len() <= MAX_NAME).and_then(names::secrecy)
            else {
                continue;
            };
            let mut next = if json[from..].starts_with(':') { Some(from + 1) } else { value_beside(json, from) };
            let is_list = next.is_some_and(|start| json[start..].starts_with('['));
            while let Some(value) = next.and_then(|start| secret_value(json, start + usize::from(is_list), secrecy)) {
                // What was passed over on the way may hold a secret of its own.
                if let Some(text) = self.json(&json[from..value.start]) {
                    redacted.extend([&json[copied..from], &text]);
                    copied = value.start;
                }
                from = value.end;
                replace(&mut redacted, &mut copied, value, MARK);
                next = (is_list && json[from..].starts_with(',')).then_some(from);
            }
        }
        (copied > 0).then(|| redacted + &json[copied..])
    }
}

/// The next string at or after `from`, with its quotes.
fn next_literal(json: &str, from: usize) -> Option<Range<usize>> {
    let bytes = json.as_bytes();
    let start = from + memchr(b'"', &bytes[from..])?;
    let mut end = start + 1;
    loop {
        end += memchr2(b'"', b'\\', bytes.get(end..)?)?;
        if bytes[end] == b'"' {
            return Some(start..end + 1);
        }
        end += 2;
    }
}

/// Where the value starts in `{"name": "Password", "value": …}`, given the end of the name.
fn value_beside(json: &str, from: usize) -> Option<usize> {
    let mut literals = std::iter::successors(next_literal(json, from), |last| next_literal(json, last.end)).take(5);
    let is_near = |literal: &Range<usize>| literal.end - from < 100 && !json[from..literal.start].contains(['}', '{']);
    let key = literals
        .by_ref()
        .take_while(is_near)
        .find(|literal| json[literal.clone()].eq_ignore_ascii_case("\"value\""))?;
    json[key.end..].starts_with(':').then_some(key.end + 1)
}

fn secret_value(json: &str, start: usize, secrecy: Secrecy) -> Option<Range<usize>> {
    if json[start..].starts_with('"') {
        let literal = next_literal(json, start)?;
        let text: String = serde_json::from_str(&json[literal.clone()]).ok()?;
        return values::is_secret_literal(secrecy, text.as_bytes()).then_some(literal);
    }
    let end = values::run(json.as_bytes(), start, usize::MAX, |byte| byte.is_ascii_digit());
    (secrecy == Secrecy::Password && end - start >= 4 && json[end..].starts_with([',', '}'])).then_some(start..end)
}
