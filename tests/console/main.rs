//! The web console, served by a real hub. Rust sets each scene, and `scenarios.py` plays the operator in Chromium.
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod browser;
mod files;
