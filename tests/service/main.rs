//! The hub as a service for many customers: tenants, tokens, the audit log, and the means to see what it is doing.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod audit;
mod customer;
mod delivery;
mod document;
mod fuzzing;
mod idempotency;
mod input;
mod isolation;
mod listeners;
mod quotas;
mod rooms;
mod tenants;
mod tokens;
mod traces;
