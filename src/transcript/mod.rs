//! Claude Code's JSONL, from bytes to typed [`Line`]s.
//!
//! Nothing here depends on an earlier line, so the chunks of one file can be parsed on any core.

mod chunks;
mod content;
mod decode;
mod known;
mod line;
mod notes;
mod parser;
mod record_ids;
mod reply;
mod salvage;
mod sidecar;
mod skim;
mod speech;

pub use chunks::{CHUNK_BYTES, Chunk, Chunks};
pub use line::{Block, Body, Call, Context, Line, ModelCall, Notice, QueueChange, Reply, SideCall, Speech, ToolResult};
pub use notes::{Damage, Notes};
pub use parser::{Parsed, Parser};
pub use record_ids::RecordIds;
pub use reply::agent_prompt;
pub use sidecar::Sidecar;

/// A longer line is refused. The longest ever reported is 15 MB.
const MAX_LINE_BYTES: usize = 128 << 20;
/// A line with deeper nesting is refused.
const MAX_DEPTH: usize = 512;
/// So is one with more keys and values, each of which takes some 30 bytes to parse.
const MAX_VALUES: usize = 4_000_000;
