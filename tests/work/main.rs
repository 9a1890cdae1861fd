//! Flows, deals, memory and missions on the wire, through the real binary.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod crew;
mod deadlines;
mod deals;
mod flows;
mod holding;
mod memory;
mod operator;
mod oversight;
mod repeats;
mod requests;
