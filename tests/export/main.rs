//! `turnlake export`, through the binary.

#[path = "../support/case.rs"]
mod case;
mod command_line;
mod copies;
mod damage;
mod full;
#[path = "../support/generate/mod.rs"]
mod generate;
mod lake;
mod reruns;
mod secrets;
#[path = "../support/seeds.rs"]
mod seeds;
mod subagents;
mod turns;
mod usage;
