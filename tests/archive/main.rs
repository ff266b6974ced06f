//! `archive`, `restore`, `check` and `forget`, and what lakes and archives survive, through the binary.
#![cfg(unix)]

#[path = "../support/case.rs"]
mod case;
mod check;
mod copying;
mod forget;
mod frozen;
#[path = "../support/generate/mod.rs"]
mod generate;
mod mishaps;
mod model;
mod restore;
#[path = "../support/seeds.rs"]
mod seeds;
mod stored;
