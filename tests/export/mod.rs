//! `turnlake export`, through the binary.

mod command_line;
mod copies;
mod damage;
mod full;
mod lake;
mod reruns;
mod secrets;
mod subagents;
mod turns;
mod usage;
