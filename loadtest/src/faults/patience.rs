//! Waiting for what must happen, however slow the machine is. Only a failing run waits to the end.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tokio::time::sleep;

pub(super) const PATIENCE: Duration = Duration::from_secs(60);

/// Repeats `attempt` until it succeeds, or gives its last error.
pub(super) async fn insist<T>(attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    loop {
        match attempt().await {
            Err(_) if start.elapsed() < PATIENCE => sleep(Duration::from_millis(20)).await,
            last => return last,
        }
    }
}

/// Waits for `condition`, and gives whether it came.
pub(super) async fn until(condition: impl AsyncFn() -> bool) -> bool {
    insist(async || condition().await.then_some(()).ok_or_else(|| anyhow!("not yet"))).await.is_ok()
}
