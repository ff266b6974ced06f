//! Ids of observations. They follow from the transcript, so every run gives the same ones.

use std::fmt;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::model::{Tool, TurnId, digest_of, is_uuid, plain_tool_id};

/// Shown as 16 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SpanId(pub u64);

impl SpanId {
    pub fn of_turn(turn_id: TurnId) -> Self {
        Self(digest_of(&[b"turn", &turn_id.to_bytes()]))
    }

    /// A response's usage row has the id of its generation.
    pub fn of_call(usage_id: &str) -> Self {
        Self(digest_of(&[b"call", usage_id.as_bytes()]))
    }

    pub fn of_tool(tool: &Tool) -> Self {
        Self(digest_of(&[b"tool", tool.generation_id.as_bytes(), plain_tool_id(&tool.tool_id).as_bytes()]))
    }

    /// The ledger's mark that something was sent with this parent, and into which trace.
    pub fn as_parent(self) -> Self {
        Self(!self.0)
    }

    /// The ledger's mark for a turn's opening line, which its copies share.
    pub fn of_opener(uuid: &str, at: i64) -> Self {
        let scope = if is_uuid(uuid) { 0 } else { at };
        Self(digest_of(&[b"opener", uuid.as_bytes(), &scope.to_le_bytes()]))
    }

    pub fn from_hex(digits: &str) -> Option<Self> {
        u64::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 16).map(Self)
    }
}

impl fmt::Display for SpanId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:016x}", self.0)
    }
}

impl Serialize for SpanId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for SpanId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_hex(<&str>::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("not a span id"))
    }
}

/// For `#[serde(with)]`: a trace id as 32 hex digits.
pub mod hex_trace_id {
    use super::{Deserialize, Deserializer, Error, Serializer, TurnId};

    pub fn serialize<S: Serializer>(id: &TurnId, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(id)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<TurnId, D::Error> {
        TurnId::from_hex(<&str>::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("not a trace id"))
    }
}
