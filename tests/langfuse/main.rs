//! `turnlake langfuse`, through the binary and against a server on loopback.

mod backfill;
#[expect(dead_code, reason = "the tests of export use the rest")]
#[path = "../support/case.rs"]
mod case;
mod faults;
mod files;
#[path = "../support/generate/mod.rs"]
mod generate;
#[cfg(unix)]
mod hook;
#[cfg(unix)]
mod live;
mod other_senders;
#[cfg(unix)]
mod replay;
#[path = "../support/seeds.rs"]
mod seeds;
mod server;
mod settings;
mod timing;
mod traces;
#[cfg(unix)]
mod watch;
