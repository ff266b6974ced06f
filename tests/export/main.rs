//! `turnlake export`, through the binary.

mod case;
mod command_line;
mod copies;
mod damage;
#[path = "../generate/mod.rs"]
mod generate;
mod lake;
mod reruns;
mod secrets;
mod subagents;
mod turns;
mod usage;
