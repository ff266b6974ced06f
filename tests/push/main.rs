//! `turnlake push`, through the binary and against a server on loopback; and the pages made from the help.

#[expect(dead_code, reason = "the tests of export use the rest")]
#[path = "../support/case.rs"]
mod case;
mod clones;
mod faults;
#[path = "../support/generate/mod.rs"]
mod generate;
#[expect(dead_code, reason = "the tests of Langfuse use the rest")]
#[path = "../langfuse/server/http.rs"]
mod http;
mod laptop;
mod losses;
mod manual;
mod mirror;
mod server;
mod settings;
