//! Secrets that are known by their own shape.

use std::ops::Range;

use memchr::{memchr2, memmem};

use super::values::{REACH, is_placeholder, is_token, looks_random, run};

/// How providers' keys start, and how many characters follow at least.
const KEYS: [(&str, usize); 38] = [
    ("sk-ant-", 16),
    ("sk-proj-", 16),
    ("sk-lf-", 16),
    ("sk-", 20),
    ("sk_live_", 12),
    ("sk_test_", 12),
    ("rk_live_", 12),
    ("rk_test_", 12),
    ("gsk_", 30),
    ("whsec_", 20),
    ("ghp_", 20),
    ("gho_", 20),
    ("ghu_", 20),
    ("ghs_", 20),
    ("ghr_", 20),
    ("github_pat_", 20),
    ("dckr_pat_", 20),
    ("glpat-", 18),
    ("xoxa-", 12),
    ("xoxb-", 12),
    ("xoxc-", 12),
    ("xoxe-", 12),
    ("xoxp-", 12),
    ("xoxs-", 12),
    ("xapp-", 20),
    ("AKIA", 16),
    ("ASIA", 16),
    ("AIza", 30),
    ("ya29.", 20),
    ("GOCSPX-", 20),
    ("npm_", 30),
    ("pypi-", 40),
    ("hf_", 30),
    ("xai-", 30),
    ("SG.", 40),
    ("dop_v1_", 40),
    ("shpat_", 30),
    ("AGE-SECRET-KEY-", 40),
];

/// A piece of each start in [`KEYS`].
pub const KEY_TRIGGERS: [&str; 26] = [
    "sk-", "sk_", "rk_l", "rk_t", "whsec", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "pat_", "glpat", "xox", "xapp-",
    "AKIA", "ASIA", "AIza", "ya29", "GOCSPX", "npm_", "pypi-", "hf_", "xai-", "SG.", "dop_v", "AGE-S",
];

fn is_key_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'-')
}

fn is_base64_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'=')
}

/// Whether a word starts here, also after `\n`, `%20` or a terminal colour.
fn starts_word(text: &[u8], at: usize) -> bool {
    match text[..at] {
        [.., b'\\', _]
        | [.., b'%', _, _]
        | [.., b'[' | b';', b'0'..=b'9', b'm']
        | [.., b'[' | b';', _, b'0'..=b'9', b'm'] => true,
        [.., last] => !last.is_ascii_alphanumeric(),
        [] => true,
    }
}

pub fn provider_key(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    // A trigger is at the start of its key, or right after `g`, `sh`, `dckr_` or `github_`.
    let (start, prefix, length) = [0, 1, 2, 5, 7].into_iter().find_map(|back| {
        let start = trigger.start.checked_sub(back)?;
        let is_here = |(prefix, _): &&(&str, usize)| {
            prefix.len() >= back + trigger.len() && text[start..].starts_with(prefix.as_bytes())
        };
        let (prefix, length) = KEYS.iter().find(is_here)?;
        (starts_word(text, start) || matches!(*prefix, "sk-ant-" | "ghp_" | "github_pat_"))
            .then_some((start, *prefix, *length))
    })?;
    let is_body_byte = |byte| is_key_byte(byte) || byte == b'.' && prefix.ends_with('.');
    let body_start = start + prefix.len();
    let body = &text[body_start..run(text, body_start, 128, is_body_byte)];
    let longest_word = body.split(|byte| !byte.is_ascii_alphanumeric()).map(<[u8]>::len).max().unwrap_or(0);
    let is_key = match prefix {
        "AKIA" | "ASIA" => {
            longest_word == length
                && body.iter().take(length).all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
        }
        _ if prefix.starts_with("xox") => body.first().is_some_and(u8::is_ascii_digit),
        // Names that happen to start like a key are made of short words.
        _ => longest_word >= length.min(24) || looks_random(body),
    };
    (is_key && body.len() >= length).then(|| {
        let end = run(text, body_start, usize::MAX, is_body_byte);
        start..end - usize::from(text[end - 1] == b'.')
    })
}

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

/// From the header to the footer, or to the last line of a key that was cut short.
pub fn private_key(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    const FOOTER: &[u8] = b"-----END";
    let header_zone = trigger.start.saturating_sub(32);
    let start = header_zone + memmem::rfind(&text[header_zone..trigger.start], b"-----BEGIN")?;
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
            let label_end = run(text, at + FOOTER.len(), 40, |byte| byte.is_ascii_uppercase() || byte == b' ');
            return (has_body || is_short_key).then(|| start..run(text, label_end, 5, |byte| byte == b'-'));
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

pub fn bearer_token(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let is_token_byte = |byte| is_base64_byte(byte) || b"._~-|".contains(&byte);
    let start = run(text, trigger.end, 8, |byte| byte == b' ');
    let end = run(text, start, usize::MAX, is_token_byte);
    let end = end - text[start..end].iter().rev().take_while(|byte| **byte == b'.').count();
    (matches!(text[..trigger.start].last(), Some(b'b' | b'B')) && is_token(&text[start..end])).then_some(start..end)
}

/// The password in `scheme://user:password@host`, a token in the user's place, or a webhook's path.
pub fn url_secret(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let is_url_byte = |byte: u8| byte > b' ' && !b"\"'`<>\\".contains(&byte);
    let start = trigger.end;
    let webhook = ["hooks.slack.com/services/", "discord.com/api/webhooks/"]
        .into_iter()
        .find(|hook| text[start..].starts_with(hook.as_bytes()));
    if let Some(hook) = webhook {
        let path = start + hook.len()..run(text, start + hook.len(), REACH, |byte| is_key_byte(byte) || byte == b'/');
        return (path.len() >= 20).then_some(path);
    }
    let user_end = run(text, start, REACH, |byte| is_url_byte(byte) && !b":/?#[".contains(&byte));
    if !text[user_end..].starts_with(b":") {
        let at = start + text[start..user_end].iter().position(|byte| *byte == b'@')?;
        return (at - start >= 20 && looks_random(&text[start..at])).then_some(start..at);
    }
    let rest = &text[user_end + 1..run(text, user_end + 1, REACH, is_url_byte)];
    let port = run(rest, 0, 5, |byte| byte.is_ascii_digit());
    if port > 0 && matches!(rest.get(port), Some(b'/' | b'?' | b',' | b')'))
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

/// `curl -u user:password`
pub fn curl_password(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
    let command = &text[trigger.end - 1..text.len().min(trigger.end + REACH)];
    let flag_end =
        [&b" -u "[..], b" --user "].into_iter().find_map(|flag| Some(memmem::find(command, flag)? + flag.len()))?;
    let user = run(text, trigger.end - 1 + flag_end, 1, |byte| matches!(byte, b'"' | b'\''));
    let is_word_byte = |byte: u8| byte > b' ' && !b"\"'\\".contains(&byte);
    let colon = run(text, user, REACH, |byte| is_word_byte(byte) && byte != b':');
    let password = colon + 1..run(text, colon, REACH, is_word_byte);
    (text[colon..].starts_with(b":") && !is_placeholder(&text[password.clone()])).then_some(password)
}
