//! What a history is made of, whichever agent wrote it and wherever it goes.
//!
//! A *sighting* is one row as one file showed it in one run. The same turn, response or tool call
//! is sighted again when its file grows, and in every fork that copies it. [`Row::absorb`] folds
//! sightings into one row, in any order, which is why reruns end where a fresh run does.

mod claim;
mod ids;
mod merge;
mod meter;
mod renew;
mod rows;
mod time;

pub use claim::{Claim, Place, Rank, Sessions, Standing};
pub use ids::{Label, TurnId, digest, digest_of, is_uuid};
pub use merge::{Row, is_unique_tool_id, plain_tool_id};
pub use meter::{Meter, Tokens, Totals};
pub use renew::Renew;
pub use rows::{
    AgentClues, Derived, Generation, LinkSource, Origin, Rows, Session, SessionClues, SpawnClues, Status, Tool, Turn,
    TurnClues, Usage, UsageKind,
};
pub use time::Time;
