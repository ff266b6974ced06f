//! Providers' keys, which are known by how they start.

use std::ops::Range;

use super::values::{is_key_byte, looks_random, run, starts_word};

/// How providers' keys start, and how many characters follow at least.
const KEYS: [(&str, usize); 45] = [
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
    ("hvs.", 24),
    ("sbp_", 30),
    ("pplx-", 30),
    ("ntn_", 30),
    ("lin_api_", 30),
    ("ATATT3", 40),
    ("sb_secret_", 20),
    ("AGE-SECRET-KEY-", 40),
];

/// A piece of each start in [`KEYS`].
pub const TRIGGERS: [&str; 33] = [
    "sk-", "sk_", "rk_l", "rk_t", "whsec", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "pat_", "glpat", "xox", "xapp-",
    "AKIA", "ASIA", "AIza", "ya29", "GOCSPX", "npm_", "pypi-", "hf_", "xai-", "SG.", "dop_v", "hvs.", "sbp_", "pplx",
    "ntn_", "lin_a", "ATATT", "sb_se", "AGE-S",
];

pub fn find(text: &[u8], trigger: Range<usize>) -> Option<Range<usize>> {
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
