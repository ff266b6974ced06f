//! What a run of delivery came to.

use std::path::PathBuf;

use foldhash::HashSet;
use serde::Serialize;

use super::ledger::Spans;
use super::{Protocol, Volume};
use crate::files::Problem;
use crate::pipeline::Reading;

/// Observations of one trace that are not as they should be.
#[derive(Serialize)]
pub struct Shortfall {
    pub trace_id: String,
    pub session_id: String,
    pub turn_number: i64,
    pub observations: usize,
}

pub(super) fn shortfalls<'a>(spans: impl IntoIterator<Item = &'a Spans>) -> Vec<Shortfall> {
    let shortfall = |Spans { trace, ids, .. }: &Spans| Shortfall {
        trace_id: trace.id.to_string(),
        session_id: trace.session_id.to_string(),
        turn_number: trace.turn_number,
        observations: ids.len(),
    };
    spans.into_iter().map(shortfall).collect()
}

#[derive(Serialize)]
pub struct Refusal {
    pub trace_id: String,
    pub observation_id: String,
    pub reason: String,
}

#[derive(Default, Serialize)]
pub struct Verification {
    pub found: u64,
    pub missing: Vec<Shortfall>,
    /// Not found, and so old that the server may be hiding them.
    pub too_old_to_tell: Vec<Shortfall>,
    /// Missing, and in no transcript that was read.
    pub not_resent: Vec<Shortfall>,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub destination: String,
    pub protocol: Protocol,
    #[serde(skip)]
    pub empty_roots: Vec<PathBuf>,
    pub files_read: u64,
    pub files_unchanged: u64,
    #[serde(rename = "read")]
    pub reading: Reading,
    pub turns_selected: u64,
    pub sent: Volume,
    pub unfinished_observations: u64,
    pub turns_from_other_senders: u64,
    pub turns_too_old_to_check: u64,
    pub unconfirmed: Vec<Shortfall>,
    pub refused: Vec<Refusal>,
    /// Whether observations that are known to be missing were still failing at the last pass.
    pub gave_up: bool,
    pub verification: Option<Verification>,
    pub problems: Vec<Problem>,
    /// The digests of the sessions that have something left to send.
    #[serde(skip)]
    pub pending: HashSet<u64>,
}
