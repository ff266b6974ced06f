//! One observation, ready for either protocol.

use std::borrow::Cow;

use serde_json::Value;

use crate::langfuse::ids::SpanId;
use crate::langfuse::ledger::Trace;
use crate::model::{Time, Usage};

/// The metadata by which a look-up tells our observations from those of other senders.
pub const SENDER: (&str, &str) = ("sender", "turnlake");

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Turn,
    Agent,
    Generation,
    Tool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    Warning,
    Error,
}

impl Level {
    pub fn name(self) -> &'static str {
        if self == Self::Error { "ERROR" } else { "WARNING" }
    }
}

pub enum Payload<'a> {
    Text(&'a str),
    Json(Cow<'a, str>),
}

impl Payload<'_> {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Text(text) => text,
            Self::Json(json) => json,
        }
    }
}

pub struct Observation<'a> {
    pub trace: &'a Trace,
    pub id: SpanId,
    /// `None` for the root, whose input, output, metadata and tags are also the trace's.
    pub parent: Option<SpanId>,
    pub kind: Kind,
    pub name: String,
    pub start: Time,
    pub end: Time,
    pub input: Option<Payload<'a>>,
    pub output: Option<Payload<'a>>,
    pub trouble: Option<(Level, &'a str)>,
    pub metadata: Vec<(&'static str, Value)>,
    pub tags: Vec<String>,
    /// Only generations have tokens and cost.
    pub usage: Option<&'a Usage>,
    /// For the ledger, besides the mark of its parent.
    pub mark: Option<SpanId>,
    /// How many secrets were redacted in the text that it is the first to hold.
    pub redactions: usize,
}

impl Observation<'_> {
    /// Adds a metadata field, unless it has no value.
    pub fn note(&mut self, key: &'static str, value: impl serde::Serialize) {
        self.metadata
            .extend(serde_json::to_value(value).ok().filter(|value| !value.is_null()).map(|value| (key, value)));
    }
}
