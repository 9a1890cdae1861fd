//! The hub under strain: clients that crawl, stall or vanish, too few descriptors, a full disk, and proxies.
//!
//! These are the parts that need no clock. `loadtest` has the timed trials, at full size.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

#[path = "../support/mod.rs"]
mod support;

mod budgets;
mod descriptors;
mod full_disk;
mod https_push;
mod pgbouncer;
mod stalls;

use support::Hub;

/// A hub whose clients reach its own sockets, whichever store the other tests use.
async fn lone_hub(flags: &[&str]) -> Hub {
    let mut hub = Hub::stopped_on_sqlite(flags);
    hub.run().await;
    hub
}
