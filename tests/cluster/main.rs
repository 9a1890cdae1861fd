//! Several processes on one database, each started, stopped and addressed by itself.
//!
//! The other suites also run on three nodes, which shows that a cluster behaves as one hub. These tests are about what only
//! a cluster can do wrong.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod everywhere;
mod failover;
mod loss;
mod nats;
mod nodes;
mod operator;
mod placement;
mod security;
mod standby;
