//! `archive`, `restore`, `check` and `forget`, and what lakes and archives survive, through the binary.

mod check;
mod copying;
mod forget;
mod frozen;
mod mishaps;
mod model;
mod restore;
mod stored;
