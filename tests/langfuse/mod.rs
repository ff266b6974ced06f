//! `turnlake langfuse`, through the binary and against a server on loopback.

mod backfill;
mod faults;
mod files;
#[cfg(unix)]
mod hook;
#[cfg(unix)]
mod live;
mod other_senders;
#[cfg(unix)]
mod replay;
mod server;
mod settings;
mod timing;
mod traces;
#[cfg(unix)]
mod watch;
