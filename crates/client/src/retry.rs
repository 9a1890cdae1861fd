//! How long the client waits, and how it spaces its attempts.

use std::time::Duration;

use roomhub_protocol::message::REPLAY_WINDOW_SECONDS;
use tokio::time::{Instant, sleep};

use crate::Error;

const FIRST_WAIT: Duration = Duration::from_millis(100);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A room forgets a `messageId` after its replay window, and a retry later than that would post twice.
const LONGEST_RETRY: Duration = Duration::from_secs(REPLAY_WINDOW_SECONDS / 2);

/// The client's patience.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Timing {
    /// How long a call keeps starting new attempts: 30 s unless changed, and never more than 300 s.
    pub retry_for: Duration,
    /// How long one attempt may take, beyond a `read`'s own wait: 20 s unless changed.
    pub answer_within: Duration,
    /// How long a followed room may be silent before the hub is pinged: 15 s unless changed.
    pub ping_after: Duration,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            retry_for: Duration::from_secs(30),
            answer_within: Duration::from_secs(20),
            ping_after: Duration::from_secs(15),
        }
    }
}

/// Waits that double, each cut by a random part so that a hub's clients do not all come back at once.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(crate) fn next_wait(&mut self) -> Duration {
        let ceiling = FIRST_WAIT.saturating_mul(2_u32.saturating_pow(self.failures)).min(LONGEST_WAIT);
        self.failures = self.failures.saturating_add(1);
        ceiling.mul_f64(rand::random_range(0.5..=1.0))
    }
}

/// The attempts of one call.
pub(crate) struct Attempts {
    deadline: Instant,
    backoff: Backoff,
}

impl Attempts {
    pub(crate) fn start(timing: Timing) -> Self {
        Self { deadline: Instant::now() + timing.retry_for.min(LONGEST_RETRY), backoff: Backoff::default() }
    }

    /// Waits until the next attempt is due, or gives `error` back if there is to be none.
    pub(crate) async fn pause_after(&mut self, error: Error) -> Result<(), Error> {
        if self.pause(error.retry_after()).await { Ok(()) } else { Err(error) }
    }

    /// Waits at least `least`, and says whether there is to be another attempt. Without `least` there is none.
    pub(crate) async fn pause(&mut self, least: Option<Duration>) -> bool {
        let left = self.deadline.saturating_duration_since(Instant::now());
        let Some(least) = least.filter(|least| *least < left) else { return false };
        sleep(self.backoff.next_wait().clamp(least, left)).await;
        true
    }
}

/// Repeats `attempt` until it succeeds, fails for good, or the time for retries is over.
pub(crate) async fn persist<T, F>(timing: Timing, attempt: impl Fn() -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut attempts = Attempts::start(timing);
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) => attempts.pause_after(error).await?,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_grow_to_a_ceiling_and_differ() {
        let mut backoff = Backoff::default();
        let waits: Vec<_> = (0..100).map(|_| backoff.next_wait()).collect();
        assert!(waits[0] <= FIRST_WAIT);
        assert!(waits[10..].iter().all(|wait| (LONGEST_WAIT / 2..=LONGEST_WAIT).contains(wait)));
        assert!(waits[10..].iter().any(|wait| *wait != waits[10]));
    }
}
