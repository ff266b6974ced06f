//! Made-up transcripts, for the tests and the benchmarks.

pub mod history;
pub mod thread;
