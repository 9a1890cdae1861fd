//! The room's page in headless Chromium, the examples, and one room with every kind of member in it.
//!
//! They need Node, Chromium (`ROOMHUB_TEST_CHROMIUM`, or Debian's) and, in `ROOMHUB_TEST_PYTHON`, a Python with the
//! requirements beside this file. With `ROOMHUB_TEST_SCREENSHOTS` they leave pictures in that directory.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

mod chromium;
mod conversation;
mod everyone;
mod examples;
mod https;
mod joining;
#[path = "../support/mod.rs"]
mod support;
mod verifying;
