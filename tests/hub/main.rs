//! The hub as its members and its operator see it, through the real binary.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod a2a;
mod admin;
mod bounds;
mod cards;
mod checks;
mod claims;
mod content;
mod databases;
mod duplicates;
mod durability;
mod envelope_form;
mod frames;
mod joining;
mod keystate;
mod lifetime;
mod limits;
mod log_form;
mod long_waits;
mod loop_guard;
mod moderation;
mod policies;
mod push;
mod relays;
mod roles;
mod route_guard;
mod secrets;
mod sessions;
mod startup;
