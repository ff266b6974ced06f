//! `turnlake push`, through the binary and against a server on loopback; and the pages made from the help.

mod clones;
mod faults;
mod laptop;
mod losses;
mod manual;
mod mirror;
mod server;
mod settings;
