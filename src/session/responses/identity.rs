//! Decides which lines make up one response, and what it is called in every file that holds it.

use crate::model::{Time, Tokens, digest_of};
use crate::transcript::{Line, Reply};

/// How far a message id can be trusted to name one response.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trust {
    /// Issued by Anthropic, Bedrock or Vertex.
    Provider,
    /// Looks random, but a gateway made it and may hand it out again.
    Gateway,
    /// Short or missing.
    None,
}

impl Trust {
    pub fn of(message_id: Option<&str>) -> Self {
        let id = message_id.unwrap_or_default();
        let random =
            ["msg_bdrk_", "msg_vrtx_", "msg_", "req_vrtx_", "req_"].iter().find_map(|prefix| id.strip_prefix(prefix));
        match random {
            Some(random) if random.len() == 24 && random.starts_with("01") => Self::Provider,
            _ if id.len() >= 20 => Self::Gateway,
            _ => Self::None,
        }
    }
}

/// The digest of the input counts, which every line of a response repeats; 0 if the line has none yet.
pub fn prompt_digest(tokens: &Tokens) -> u64 {
    let counts = [tokens.input_tokens, tokens.cache_read_tokens, tokens.cache_writes()].map(i64::to_le_bytes);
    if tokens.prompt_size() == 0 { 0 } else { digest_of(&[counts.as_flattened()]) }
}

pub fn prompts_differ(a: u64, b: u64) -> bool {
    a != 0 && b != 0 && a != b
}

/// Equal for all the lines with one message id.
pub fn message_key(line: &Line, reply: &Reply) -> u64 {
    match &reply.message_id {
        Some(id) => digest_of(&[b"message", id.as_bytes()]),
        None => line_mark(line, reply),
    }
}

/// Equal for a line and its replay in the same file, which keeps the time but may change the uuid.
pub fn line_key(message_key: u64, trust: Trust, line: &Line, reply: &Reply) -> u64 {
    let at = if trust == Trust::Provider { 0 } else { Time::or_last(line.at) as u64 };
    let parts = [message_key, reply.content_digest, prompt_digest(&reply.meter.tokens), at].map(u64::to_le_bytes);
    digest_of(&[parts.as_flattened()])
}

/// What tells a response that starts at this line from others with its message id; 0 where the id is enough.
pub fn qualifier(trust: Trust, is_reused: bool, line: &Line, reply: &Reply) -> u64 {
    match trust {
        Trust::Provider if !is_reused => 0,
        // Not the counts: some copies have them zeroed.
        Trust::Gateway if !is_reused => reply.content_digest,
        _ => line_mark(line, reply),
    }
}

fn line_mark(line: &Line, reply: &Reply) -> u64 {
    let position = || line.at.map_or(line.offset, |at| at.0 as u64);
    match line.lasting_uuid() {
        Some(uuid) => digest_of(&[uuid.as_bytes(), &reply.content_digest.to_le_bytes()]),
        None => digest_of(&[&position().to_le_bytes(), &reply.content_digest.to_le_bytes()]),
    }
}

pub fn generation_id(message_id: Option<&str>, qualifier: u64) -> String {
    match (message_id.unwrap_or_default(), qualifier) {
        (id, 0) => id.to_owned(),
        (id, _) => format!("{id}#{qualifier:016x}"),
    }
}
