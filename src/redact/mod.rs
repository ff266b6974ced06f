//! Replaces secrets in text with `[REDACTED]`.
//!
//! A SIMD search looks for short literal triggers, and a rule then examines the bytes around each.
//! A rule that finds nothing has read a bounded stretch, so time is linear on any input.

mod assignment;
mod commands;
mod json;
mod keys;
mod names;
mod pem;
mod syntax;
mod tokens;
mod values;

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, Input, MatchKind};
use anyhow::{Result, anyhow, ensure};
use regex::Regex;

pub const MARK: &str = "[REDACTED]";

/// Takes the text and where the trigger is, and returns where the secret is.
type Rule = fn(&[u8], Range<usize>) -> Option<Range<usize>>;

struct Triggers {
    finder: AhoCorasick,
    rules: Vec<Rule>,
}

/// The SIMD search is exact-case, takes at most 64 literals, and filters on as many bytes as the
/// shortest has. Two passes, one for the three-byte literals, take less than half as long as one.
static TRIGGERS: LazyLock<[Triggers; 2]> = LazyLock::new(|| {
    let families: [(&[&str], Rule); 9] = [
        (&names::TRIGGERS, assignment::find),
        (&keys::TRIGGERS, keys::find),
        (&commands::TRIGGERS, commands::find),
        (&["PRIVATE KEY"], pem::private_key),
        (&["LS0tLS1CRUdJTi"], pem::encoded_private_key),
        (&["eyJ"], tokens::jwt),
        (&["earer ", "EARER "], tokens::bearer),
        (&["://"], tokens::in_url),
        (&["@tcp("], tokens::in_go_dsn),
    ];
    [false, true].map(|is_short| {
        let all =
            families.into_iter().flat_map(|(literals, rule)| literals.iter().map(move |literal| (*literal, rule)));
        let mut all: Vec<_> = all.filter(|(literal, _)| (literal.len() < 4) == is_short).collect();
        debug_assert!(all.len() <= 64);
        if !is_short {
            // The search deals literals out to 16 buckets, and has fewer false alarms if alike ones share a bucket.
            all.sort_by_key(|(literal, _)| [3, 2, 1, 0].map(|index| literal.as_bytes()[index]));
            all = (0..64).map(|index| all[(index % 16 * 4 + index / 16) * all.len() / 64]).collect();
        }
        let (literals, rules): (Vec<&str>, _) = all.into_iter().unzip();
        let finder =
            AhoCorasick::builder().match_kind(MatchKind::LeftmostFirst).build(literals).expect("a few literals");
        Triggers { finder, rules }
    })
});

#[derive(Default)]
pub struct Redactor {
    users_patterns: Vec<Regex>,
    own_secret: Option<Regex>,
}

impl Redactor {
    /// Adds a regular expression to the built-in rules. An error does not repeat it: it may be a secret.
    pub fn add(&mut self, pattern: &str) -> Result<()> {
        ensure!(!pattern.is_empty(), "it is empty");
        let cause = |error: regex::Error| {
            anyhow!("{}", error.to_string().lines().last().unwrap_or_default().trim_start_matches("error: "))
        };
        self.users_patterns.push(Regex::new(pattern).map_err(cause)?);
        Ok(())
    }

    /// Makes sure that a secret which the run itself was given is redacted, whatever its shape.
    pub fn add_own_secret(&mut self, secret: &str) {
        // Anything shorter would be found in ordinary words.
        if secret.len() >= 8 && self.text(secret).as_deref() != Some(MARK) {
            self.own_secret = Regex::new(&regex::escape(secret)).ok();
        }
    }

    pub fn users_patterns(&self) -> impl Iterator<Item = &str> {
        self.users_patterns.iter().map(Regex::as_str)
    }

    /// `None` if there is nothing to redact.
    pub fn text(&self, text: &str) -> Option<String> {
        let mut secrets = Vec::new();
        TRIGGERS.iter().for_each(|triggers| find_secrets(triggers, text, &mut secrets));
        for pattern in self.users_patterns.iter().chain(&self.own_secret) {
            secrets.extend(pattern.find_iter(text).map(|found| found.range()).filter(|secret| !secret.is_empty()));
        }
        // Stored text is redacted again when a pattern is added, and a mark must stay one mark.
        secrets.retain(|secret| !is_within_mark(text, secret));
        if secrets.is_empty() {
            return None;
        }
        secrets.sort_unstable_by_key(|secret| secret.start);
        let mut redacted = String::with_capacity(text.len());
        let mut copied = 0;
        for (index, secret) in secrets.into_iter().enumerate() {
            if index == 0 || secret.start > copied {
                redacted.push_str(&text[copied..secret.start]);
                // A bare mark in place of a number would break the JSON around it.
                let is_json_number = text[secret.clone()].bytes().all(|byte| byte.is_ascii_digit())
                    && redacted.trim_end_matches(' ').ends_with("\":");
                let quote = if is_json_number { "\"" } else { "" };
                redacted.extend([quote, MARK, quote]);
            }
            copied = copied.max(secret.end);
        }
        redacted.push_str(&text[copied..]);
        Some(redacted)
    }

    /// A place in each stretch of `text` that may hold a secret, in order; `None` if any may.
    fn suspects(&self, text: &str) -> Option<Vec<usize>> {
        self.users_patterns.is_empty().then(|| {
            let mut places: Vec<_> = TRIGGERS
                .iter()
                .flat_map(|triggers| triggers.finder.find_iter(text))
                .map(|found| found.start())
                .collect();
            places.extend(self.own_secret.iter().flat_map(|secret| secret.find_iter(text)).map(|found| found.start()));
            places.sort_unstable();
            places
        })
    }
}

fn is_within_mark(text: &str, found: &Range<usize>) -> bool {
    (found.end.saturating_sub(MARK.len())..=found.start)
        .any(|start| text.as_bytes()[start..].starts_with(MARK.as_bytes()))
}

fn find_secrets(Triggers { finder, rules }: &Triggers, text: &str, secrets: &mut Vec<Range<usize>>) {
    let mut from = 0;
    while let Some(trigger) = finder.find(Input::new(text).span(from..text.len())) {
        from = trigger.start() + 1;
        let is_on_characters = |secret: &Range<usize>| !secret.is_empty() && text.get(secret.clone()).is_some();
        if let Some(secret) = rules[trigger.pattern()](text.as_bytes(), trigger.range()).filter(is_on_characters) {
            // What lies between a trigger and its secret may hold another.
            if secret.start <= trigger.end() + 4 || secret.len() > values::REACH {
                from = from.max(secret.end);
            }
            secrets.push(secret);
        }
    }
}

#[cfg(test)]
mod tests;
