//! JWTs, bearer tokens, and secrets inside URLs.

use std::ops::Range;

use memchr::memchr2;

use super::values::{REACH, is_base64_byte, is_key_byte, is_placeholder, is_token, looks_random, run, starts_word};

pub fn jwt(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    if !starts_word(text, trigger.start) {
        return None;
    }
    let mut end = trigger.start;
    for limit in [4 * REACH, usize::MAX] {
        let part = run(text, end, limit, is_key_byte);
        if part - end < 8 || !text[part..].starts_with(b".") {
            // A token that was cut short still shows its claims.
            let has_claims = end > trigger.start && (text[end..].starts_with(b"eyJ") || part - end > REACH);
            return has_claims.then_some(trigger.start..part);
        }
        end = part + 1;
    }
    Some(trigger.start..run(text, end, usize::MAX, is_key_byte))
}

pub fn bearer(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let is_token_byte = |byte| is_base64_byte(byte) || b"._~-|".contains(&byte);
    let start = run(text, trigger.end, 8, |byte| byte == b' ');
    let end = run(text, start, usize::MAX, is_token_byte);
    let end = end - text[start..end].iter().rev().take_while(|byte| **byte == b'.').count();
    (matches!(text[..trigger.start].last(), Some(b'b' | b'B')) && is_token(&text[start..end])).then_some(start..end)
}

/// The password in `scheme://user:password@host`, a token in the user's place, or a webhook's path.
pub fn in_url(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let start = trigger.end;
    let webhook = ["hooks.slack.com/services/", "discord.com/api/webhooks/", "api.telegram.org/bot"]
        .into_iter()
        .find(|hook| text[start..].starts_with(hook.as_bytes()));
    if let Some(hook) = webhook {
        let path = start + hook.len()..run(text, start + hook.len(), REACH, |byte| {
            is_key_byte(byte) || matches!(byte, b'/' | b':')
        });
        return (path.len() >= 20).then_some(path);
    }
    let user_end = run(text, start, REACH, |byte| is_url_byte(byte) && !b":/?#[<".contains(&byte));
    if !text[user_end..].starts_with(b":") {
        let at = start + text[start..user_end].iter().position(|byte| *byte == b'@')?;
        return (at - start >= 20 && looks_random(&text[start..at])).then_some(start..at);
    }
    let rest = &text[user_end + 1..run(text, user_end + 1, REACH, is_url_byte)];
    let port = run(rest, 0, 5, |byte| byte.is_ascii_digit());
    if port > 0 && matches!(rest.get(port), Some(b'/' | b'?' | b',' | b')' | b'<' | b'>'))
        || rest.starts_with(b"$") && rest.contains(&b'/') && !rest.contains(&b'@')
    {
        return None;
    }
    // The password may itself hold an `@` or a `/`.
    let first_at = rest.iter().position(|byte| *byte == b'@')?;
    let host_end = memchr2(b'/', b',', &rest[first_at..]).map_or(rest.len(), |length| first_at + length);
    let is_host = rest[first_at..host_end].iter().any(|byte| b".:".contains(byte));
    let password =
        &rest[..rest[..if is_host { host_end } else { rest.len() }].iter().rposition(|byte| *byte == b'@')?];
    let is_template = matches!(password.first(), Some(b'$' | b'{')) && password.contains(&b'/');
    (!is_placeholder(password) && !is_template).then_some(user_end + 1..user_end + 1 + password.len())
}

/// `user:password@tcp(host)`
pub fn in_go_dsn(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let length = text[..trigger.start].iter().rev().take(REACH).take_while(|byte| is_url_byte(**byte)).count();
    let start = trigger.start - length;
    let password = start + text[start..trigger.start].iter().position(|byte| *byte == b':')? + 1..trigger.start;
    (!is_placeholder(&text[password.clone()])).then_some(password)
}

fn is_url_byte(byte: u8) -> bool {
    byte > b' ' && !b"\"'`\\".contains(&byte)
}
