//! Keys that are made without asking the database, and sort in the order of their making.

use std::sync::atomic::{AtomicI64, Ordering};
use std::{fmt, num, str};

use super::sql::columns;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(crate) struct Serial(pub(super) i64);

columns!(Integer(i64): Serial => |serial| serial.0, |stored| Some(Serial(stored)));

impl Serial {
    pub(super) const MAX: Self = Self(i64::MAX);

    /// The lowest that is made at `time`.
    pub(super) fn first_at(time: u64) -> Self {
        Self((time as i64) << 20)
    }

    /// One above all that this process has made.
    pub(crate) fn new(now: u64) -> Self {
        static LATEST: AtomicI64 = AtomicI64::new(0);
        // The random part keeps apart two processes that make one in the same millisecond.
        LATEST.fetch_max(Self::first_at(now).0 | rand::random_range(0..1 << 19), Ordering::Relaxed);
        Self(LATEST.fetch_add(1, Ordering::Relaxed))
    }
}

impl From<i64> for Serial {
    fn from(number: i64) -> Self {
        Self(number)
    }
}

impl From<Serial> for i64 {
    fn from(serial: Serial) -> Self {
        serial.0
    }
}

impl fmt::Display for Serial {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl str::FromStr for Serial {
    type Err = num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse().map(Self)
    }
}
