//! Trials that ask more of a hub than it can give. Each judges its own result.

pub(crate) mod connections;
mod crowd;
mod flood;
pub(crate) mod neighbours;
pub(crate) mod overload;

use std::fs;

use anyhow::{Context as _, Result};
use tokio::sync::oneshot;
use tokio::task::LocalSet;

use crate::progress::Progress;
use crate::report::Run;
use crate::system::System as _;
use crate::system::hub::Hub;

/// The settings of a hub with the limits that an operator gets.
const DEFAULT_LIMITS: [(&str, &str); 1] = [("ROOMHUB_POST_RATE", "10")];

/// Runs `trial` `repeat` times.
async fn repeated(repeat: usize, progress: &Progress, trial: impl AsyncFn() -> Result<Run>) -> Result<Vec<Run>> {
    let mut runs = Vec::new();
    for round in 1..=repeat {
        progress.run(format!("{round}/{repeat}"));
        runs.push(trial().await?);
    }
    Ok(runs)
}

/// Runs `work` on a thread of its own that gives way to this one, so that making a load delays no measurement.
async fn aside<T: Send + 'static>(work: impl AsyncFnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (done, result) = oneshot::channel();
    std::thread::spawn(move || {
        let run = || {
            // On Linux this is the thread's own.
            rustix::process::nice(5)?;
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            LocalSet::new().block_on(&runtime, work())
        };
        done.send(run()).ok();
    });
    result.await?
}

/// The most memory that the hub has ever had resident, as the kernel kept track of it.
fn peak_megabytes(hub: &Hub) -> Result<f64> {
    let process = hub.processes().context("the tool did not start this hub")?.server;
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(peak.context("the hub's process is gone")?.parse::<f64>()? * 1024.0 / 1e6)
}
