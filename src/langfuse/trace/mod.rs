//! Rows to observations: which trace each belongs in, what it says, and whether it is finished.

mod bundle;
mod chat;
mod observation;
mod observe;
mod pace;
mod place;
mod stage;
mod text;

pub use bundle::Texts;
pub use observation::{Kind, Level, Observation, Payload, SENDER};
pub use observe::Observer;
pub use pace::{Moment, Pace};
pub use place::{Placement, main_trace_name, place};
pub use stage::{Staged, StagedTurn};
