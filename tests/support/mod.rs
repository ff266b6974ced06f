//! What the tests of all commands share.

pub mod case;
pub mod generate;
pub mod http;
pub mod seeds;
