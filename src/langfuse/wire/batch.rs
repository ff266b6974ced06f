//! The observations of one request.

use crate::langfuse::ids::SpanId;
use crate::langfuse::ledger::{Spans, Trace};
use crate::langfuse::trace::Observation;
use crate::model::Time;

/// Before compression. Cloud takes 5 MB, and the ingestion API 3.5 MB.
const MAX_BYTES: usize = 3_000_000;

/// One encoded observation.
pub struct Item {
    pub id: SpanId,
    pub trace: Trace,
    pub start: Time,
    marks: [Option<SpanId>; 2],
    /// It has been offered before.
    pub is_retry: bool,
    pub redactions: usize,
    pub bytes: Vec<u8>,
}

impl Item {
    pub fn new(observation: &Observation, bytes: Vec<u8>, is_retry: bool) -> Self {
        let Observation { id, trace, start, parent, mark, redactions, .. } = *observation;
        Self {
            id,
            trace: trace.clone(),
            start,
            marks: [parent.map(SpanId::as_parent), mark],
            is_retry,
            redactions,
            bytes,
        }
    }

    /// These items as the ledger records them.
    pub fn spans(items: &[Self]) -> Vec<Spans> {
        let runs = items.chunk_by(|a, b| a.trace.id == b.trace.id).map(|run| {
            let starts = || run.iter().map(|item| item.start);
            let mut marks: Vec<_> = run.iter().flat_map(|item| item.marks).flatten().collect();
            marks.dedup();
            let (from, to) = (starts().min().unwrap_or_default(), starts().max().unwrap_or_default());
            Spans { trace: run[0].trace.clone(), from, to, ids: run.iter().map(|item| item.id).collect(), marks }
        });
        runs.collect()
    }
}

#[derive(Default)]
pub struct Batch {
    pub items: Vec<Item>,
    bytes: usize,
}

impl Batch {
    /// Returns the items so far if this one does not fit with them.
    pub fn push(&mut self, item: Item, max_items: usize) -> Option<Vec<Item>> {
        let is_full =
            !self.items.is_empty() && (self.bytes + item.bytes.len() > MAX_BYTES || self.items.len() == max_items);
        let full = is_full.then(|| std::mem::take(self).items);
        self.bytes += item.bytes.len();
        self.items.push(item);
        full
    }
}
