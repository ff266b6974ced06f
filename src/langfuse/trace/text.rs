//! Cutting text to what Langfuse is to get.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// What a text was before it was cut. Lengths are in characters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextMeta {
    pub truncated: bool,
    pub orig_len: usize,
    pub kept_len: usize,
    pub sha256: String,
}

/// The start of a redacted text.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Excerpt {
    pub text: Option<String>,
    /// Set if it was cut, or if that was asked for.
    pub meta: Option<TextMeta>,
}

pub fn prefix(text: &str, chars: usize) -> &str {
    if text.len() <= chars { text } else { text.char_indices().nth(chars).map_or(text, |(end, _)| &text[..end]) }
}

impl Excerpt {
    pub fn new(text: Option<String>, max_chars: usize, always_describes: bool) -> Self {
        let Some(mut text) = text else { return Self::default() };
        let kept = prefix(&text, max_chars).len();
        let meta = (always_describes || kept < text.len()).then(|| {
            let orig_len = text.chars().count();
            TextMeta {
                truncated: kept < text.len(),
                orig_len,
                kept_len: orig_len.min(max_chars),
                sha256: hex::encode(Sha256::digest(&text)),
            }
        });
        text.truncate(kept);
        Self { text: Some(text), meta }
    }

    pub fn as_str(&self) -> Option<&str> {
        self.text.as_deref()
    }
}
