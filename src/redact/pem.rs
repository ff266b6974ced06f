//! Private keys in PEM.

use std::ops::Range;

use base64::Engine;
use memchr::memmem;

use super::values::{contains, is_base64_byte, looks_random, run};

const FOOTER: &[u8] = b"-----END";

/// From the header to the footer, or to the last line of a key that was cut short.
pub fn private_key(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let header_zone = trigger.start.saturating_sub(32);
    let label = &text[header_zone..trigger.start];
    let Some(start) = memmem::rfind(label, b"-----BEGIN").map(|place| header_zone + place) else {
        return body_before(text, header_zone + memmem::rfind(label, FOOTER)?);
    };
    let header_end = run(text, trigger.end, 16, |byte| b" BLOCK".contains(&byte));
    let mut end = header_end + text[header_end..].starts_with(b"-----").then_some(5)?;
    let mut has_body = false;
    // Line numbers, quotes, escapes and PEM's own headers may lie between the lines of the body.
    let mut at = end;
    while at < text.len() && at - end <= if has_body { 80 } else { 160 } {
        if text[at..].starts_with(FOOTER) {
            let is_short_key =
                text[end..at].iter().all(|byte| is_base64_byte(*byte) || byte.is_ascii_whitespace() || *byte == b'\\')
                    && text[end..at].iter().filter(|byte| is_base64_byte(**byte)).count() >= 4;
            return (has_body || is_short_key).then(|| start..footer_end(text, at));
        }
        let word_end = run(text, at, usize::MAX, is_base64_byte);
        if word_end - at >= 40
            || word_end - at >= 16 && (looks_random(&text[at..word_end]) || text[at..].starts_with(b"MII"))
        {
            (has_body, end) = (true, word_end);
        }
        at = word_end.max(at + 1);
    }
    let last_line = run(text, end, 2, |byte| byte == b'\n' || byte == b'\r');
    let last_end = run(text, last_line, usize::MAX, is_base64_byte);
    has_body.then_some(start..if last_end == text.len() && last_end > last_line { last_end } else { end })
}

/// The lines above a footer, where the output starts in the middle of a key.
fn body_before(text: &[u8], footer: usize) -> Option<Range<usize>> {
    let (mut start, mut at) = (footer, footer);
    // The last line may be short, and each may have a line number. Another key's edge ends the search.
    while at > 0 && start - at <= 80 && !text[..at].ends_with(b"--") {
        let length = text[..at].iter().rev().take_while(|byte| is_base64_byte(**byte)).count();
        at -= length.max(1);
        if length >= 40 {
            start = at + usize::from(text[..at].ends_with(b"\\"));
        }
    }
    (start < footer).then(|| start..footer_end(text, footer))
}

fn footer_end(text: &[u8], footer: usize) -> usize {
    let label_end = run(text, footer + FOOTER.len(), 40, |byte| byte.is_ascii_uppercase() || byte == b' ');
    run(text, label_end, 5, |byte| byte == b'-')
}

/// A whole PEM file in base64, as a kubeconfig has it. Certificates start the same way.
pub fn encoded_private_key(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let header = base64::prelude::BASE64_STANDARD.decode(text.get(trigger.start..trigger.start + 48)?).ok()?;
    contains(&header, "PRIVATE").then(|| trigger.start..run(text, trigger.end, usize::MAX, is_base64_byte))
}
