//! Rate limits as plain values (the generic cell rate algorithm).
//!
//! A refused message must use up nothing, and one post can fall under three limits. So spending gives a new value,
//! which the caller keeps only once every limit has agreed. Rate-limiting libraries spend as they check.

use std::time::Duration;

const NANOS_PER_MS: u64 = 1_000_000;
const NANOS_PER_SECOND: u64 = 1_000_000_000;

/// How often something may happen. A rate of 0 is no limit.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Rate {
    pub per_second: u32,
    pub burst: u32,
}

impl Rate {
    /// A rate whose burst is ten seconds' worth.
    pub(crate) fn per_second(per_second: u32) -> Self {
        Self { per_second, burst: per_second.saturating_mul(10) }
    }
}

/// What has been spent, as the time (epoch nanoseconds) at which the whole burst is available again.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Pace(u64);

impl Pace {
    /// The pace after one more event at `now` (epoch milliseconds), or how long until that is allowed.
    pub(crate) fn spend(self, rate: Rate, now: u64) -> Result<Self, Duration> {
        let Some(interval) = NANOS_PER_SECOND.checked_div(rate.per_second.into()) else { return Ok(self) };
        let now = now * NANOS_PER_MS;
        let rested_at = self.0.max(now) + interval;
        match (rested_at - now).saturating_sub(interval * u64::from(rate.burst.max(1))) {
            0 => Ok(Self(rested_at)),
            early_by => Err(Duration::from_nanos(early_by)),
        }
    }

    /// The pace after `events` that were allowed elsewhere. They may leave a debt, which is worked off at `rate`.
    pub(crate) fn after(self, events: u32, rate: Rate, now: u64) -> Self {
        let interval = NANOS_PER_SECOND.checked_div(rate.per_second.into()).unwrap_or(0);
        Self(self.0.max(now * NANOS_PER_MS) + interval * u64::from(events))
    }

    /// Whether forgetting this pace would change nothing.
    pub(crate) fn is_rested(self, now: u64) -> bool {
        self.0 <= now * NANOS_PER_MS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_is_followed_by_the_steady_rate() {
        let rate = Rate { per_second: 10, burst: 3 };
        let spent = (0..3).try_fold(Pace::default(), |pace, _| pace.spend(rate, 1000)).unwrap();
        assert_eq!(spent.spend(rate, 1040).unwrap_err(), Duration::from_millis(60));
        assert!(spent.spend(rate, 1100).unwrap().spend(rate, 1100).is_err());
        assert!(!spent.is_rested(1299) && spent.is_rested(1300));
    }

    #[test]
    fn a_rate_of_zero_is_no_limit() {
        assert!((0..1000).try_fold(Pace::default(), |pace, _| pace.spend(Rate::per_second(0), 5)).is_ok());
    }
}
