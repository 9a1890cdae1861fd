//! Member-only rooms: as members use them, through crashes and races, and on a hub whose operator cheats.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;
#[path = "../cli/terminal.rs"]
#[allow(dead_code, reason = "it is shared with the command line's tests")]
mod terminal;

mod admission;
mod canary;
mod commands;
mod lies;
mod links;
mod people;
mod recovery;
mod simulation;
mod wire;
mod work;
