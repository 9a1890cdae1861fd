//! The wall clock, in the two units that the wire uses.

use std::time::{SystemTime, UNIX_EPOCH};

/// Epoch milliseconds.
pub(crate) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_millis() as u64)
}

/// Epoch seconds.
pub(crate) fn now_seconds() -> i64 {
    (now_ms() / 1000) as i64
}
