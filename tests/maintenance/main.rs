//! Backups, migration, key rotation and the check of an export, through the real binary.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;
#[allow(dead_code, reason = "the command line's own tests use the rest")]
#[path = "../cli/terminal.rs"]
mod terminal;

mod backup;
mod fixture;
mod guarantees;
mod migrate;
mod restore;
mod rollback;
mod rotation;
mod verify;
mod versions;
