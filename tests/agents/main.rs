//! `roomhub mcp` and `roomhub agent`, against a real hub.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;
#[path = "../cli/terminal.rs"]
#[allow(dead_code, reason = "it is shared with the command line's tests")]
mod terminal;

mod a2a;
mod mcp;
mod programs;
mod restarts;
mod stage;
