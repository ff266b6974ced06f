//! turnlake turns Claude Code transcripts into Parquet tables and Langfuse traces.
//!
//! The library exists for the binary, its tests and its benchmarks, and is not a stable interface.
//! Each module uses only those listed before it; `docs/architecture.md` has the whole picture.
//!
//! | Module | Job |
//! |---|---|
//! | [`columnar`] | structs as Arrow columns |
//! | [`environment`] | variables |
//! | [`checksum`], [`files`], [`spill`] | private, durable files, and records that wait on disk |
//! | [`model`] | the rows, and how two sightings of one merge |
//! | [`forgotten`] | the sessions that must not come back |
//! | [`archive`] | packed copies of sources on disk |
//! | [`price`], [`redact`] | cost, and secrets |
//! | [`scan`] | files |
//! | [`transcript`] | bytes to typed lines |
//! | [`session`] | lines to sightings |
//! | [`pipeline`] | the three above, in parallel and from where the last run stopped |
//! | [`reconcile`] | copies, totals and subagent links across files |
//! | [`lake`] | tables on disk |
//! | [`input`] | transcripts to finished rows |
//! | [`langfuse`], [`push`], [`report`] | rows to a server, tables to a bucket, tables to sums |
//! | [`commands`] | what the other commands do |
//! | [`cli`] | flags and messages |

#![forbid(unsafe_code)]

pub mod archive;
pub mod checksum;
pub mod cli;
pub mod columnar;
pub mod commands;
pub mod environment;
pub mod files;
pub mod forgotten;
pub mod input;
pub mod lake;
pub mod langfuse;
pub mod model;
pub mod pipeline;
pub mod price;
pub mod push;
pub mod reconcile;
pub mod redact;
pub mod report;
pub mod scan;
pub mod session;
pub mod spill;
pub mod transcript;
