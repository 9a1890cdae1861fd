//! The command line and the client library, against a real hub and against one that lies.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod admin_api;
mod groups;
mod https;
mod library;
mod lies;
mod members;
mod mistakes;
mod mock;
mod readme;
mod retries;
mod talking;
mod terminal;
