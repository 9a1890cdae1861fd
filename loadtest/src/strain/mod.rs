//! Trials that ask more of a hub than it can give. Each judges its own result.

pub(crate) mod connections;
mod crowd;
mod flood;
pub(crate) mod neighbours;
pub(crate) mod overload;

use std::fs;
use std::time::Duration;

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

/// Runs `work` on a thread of its own so that making a load delays no measurement.
async fn aside<T: Send + 'static>(work: impl AsyncFnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    let (done, result) = oneshot::channel();
    std::thread::spawn(move || {
        let run = || {
            set_time_slice(Duration::ZERO);
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            LocalSet::new().block_on(&runtime, work())
        };
        done.send(run()).ok();
    });
    result.await?
}

/// While it lives, this thread and those that it starts take their core from a busy thread as soon as they wake.
struct Prompt;

impl Prompt {
    fn begin() -> Self {
        set_time_slice(Duration::from_micros(100));
        Self
    }
}

impl Drop for Prompt {
    fn drop(&mut self) {
        set_time_slice(Duration::ZERO);
    }
}

/// Zero is the default. Linux heeds it from 6.12; before that, the wait for a core is part of what is measured.
fn set_time_slice(slice: Duration) {
    let attributes = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: 0,
        sched_nice: rustix::process::getpriority_process(None).unwrap_or(0),
        sched_priority: 0,
        sched_runtime: slice.as_nanos() as u64,
        sched_deadline: 0,
        sched_period: 0,
    };
    #[allow(unsafe_code, reason = "no library wraps this call")]
    // SAFETY: the kernel only reads `attributes`, whose size it is told.
    unsafe {
        libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
    }
}

/// The most memory that the hub has ever had resident, as the kernel kept track of it.
fn peak_megabytes(hub: &Hub) -> Result<f64> {
    let process = hub.processes().context("the tool did not start this hub")?.server;
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(peak.context("the hub's process is gone")?.parse::<f64>()? * 1024.0 / 1e6)
}
