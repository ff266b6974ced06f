//! Two encodings of one list of observations.

mod batch;
mod ingestion;
mod otlp;

use anyhow::Result;
use serde_json::Value;

use super::ledger::Trace;
use super::trace::{Observation, SENDER};
use crate::model::{Time, Tokens};
pub use batch::{Batch, Item};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    /// Gzipped OTLP in protobuf, for Langfuse 3.30 and later
    #[default]
    Otlp,
    /// JSON batches for /api/public/ingestion, which Langfuse 4 refuses
    #[value(alias = "legacy")]
    Ingestion,
}

/// What the user wants on every trace.
#[derive(Clone, Default)]
pub struct Labels {
    pub user: Option<String>,
    pub environment: Option<String>,
    pub tags: Vec<String>,
    pub task_id: Option<String>,
}

pub struct Encoder<'a> {
    pub protocol: Protocol,
    pub labels: &'a Labels,
    /// The server's major and minor version, if there is one to ask.
    pub version: Option<(u32, u32)>,
}

impl Protocol {
    pub fn path(self) -> &'static str {
        if self == Self::Otlp { "otel/v1/traces" } else { "ingestion" }
    }

    pub fn headers(self) -> &'static [(&'static str, &'static str)] {
        match self {
            // Without the version, a server that is being migrated shows spans ten minutes late.
            Self::Otlp => &[
                ("content-type", "application/x-protobuf"),
                ("content-encoding", "gzip"),
                ("x-langfuse-ingestion-version", "4"),
            ],
            Self::Ingestion => &[("content-type", "application/json")],
        }
    }

    pub fn file_extension(self) -> &'static str {
        if self == Self::Otlp { "otlp.pb.gz" } else { "ingestion.json" }
    }

    pub fn body(self, items: &[Item]) -> Result<Vec<u8>> {
        if self == Self::Otlp { otlp::body(items) } else { Ok(ingestion::body(items)) }
    }
}

impl Encoder<'_> {
    /// `trace_start` comes with the first observation of a turn in a run.
    pub fn encode(&self, observation: &Observation, trace_start: Option<Time>) -> Result<Vec<u8>> {
        match self.protocol {
            Protocol::Otlp => Ok(otlp::span(observation, self.labels)),
            Protocol::Ingestion => ingestion::events(observation, trace_start, self),
        }
    }
}

impl Labels {
    fn tags<'a>(&'a self, observation: &'a Observation) -> impl Iterator<Item = &'a str> {
        let own = observation.tags.iter().filter(|_| observation.parent.is_none());
        ["claude-code"].into_iter().chain(self.tags.iter().chain(own).map(String::as_str))
    }

    /// The metadata that is known from a trace's start.
    fn trace_metadata(&self, trace: &Trace) -> impl Iterator<Item = (&'static str, Value)> {
        let fixed = [
            ("source", "claude-code".into()),
            ("session_id", (*trace.session_id).into()),
            ("turn_number", trace.turn_number.into()),
            (SENDER.0, SENDER.1.into()),
        ];
        fixed.into_iter().chain(self.task_id.as_deref().map(|id| ("task_id", id.into())))
    }
}

/// Under the keys that Langfuse prices. Zeros are sent too, or it would count the text's tokens itself.
fn usage_details(tokens: &Tokens) -> Value {
    serde_json::json!({
        "input": tokens.input_tokens,
        "output": tokens.output_tokens,
        "cache_read_input_tokens": tokens.cache_read_tokens,
        "input_cache_creation_5m": tokens.cache_write_5m_tokens,
        "input_cache_creation_1h": tokens.cache_write_1h_tokens,
    })
}
