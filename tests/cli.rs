//! Every command, through the binary. It is one crate, so that it is linked once.

#[cfg(unix)]
mod archive;
mod export;
mod langfuse;
mod push;
mod report;
mod support;
