//! Transcripts to Langfuse traces, each observation once.
//!
//! The sessions that have something new go through a scratch lake, so tokens, cost, copies and
//! links are the very ones that an export has. `docs/langfuse-delivery.md` has the promises.

mod confirm;
mod courier;
mod ids;
mod ledger;
mod manifest;
mod outcome;
mod outlet;
mod pass;
mod resting;
mod server;
mod settings;
mod state;
mod stops;
mod survey;
mod trace;
mod verify;
mod wire;

pub use courier::Courier;
pub use outcome::{Outcome, Shortfall};
pub use outlet::Volume;
pub use server::Address;
pub use settings::{Delivery, Destination};
pub use stops::{Stop, Stopped, Stops};
pub use wire::{Labels, Protocol};
