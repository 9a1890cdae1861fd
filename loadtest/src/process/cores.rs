//! Keeps the server and the generator on different cores, so that neither takes time from the other.

use anyhow::{Result, ensure};
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

/// Pins the calling thread, and those that it starts, to all but `count` of its cores, and gives those to the server.
pub(crate) fn set_aside(count: usize) -> Result<CpuSet> {
    let mut ours = sched_getaffinity(None)?;
    let allowed: Vec<_> = (0..CpuSet::MAX_CPU).filter(|core| ours.is_set(*core)).collect();
    ensure!(
        count < allowed.len(),
        "pinning the server to {count} of {} cores leaves the generator none; lower --server-cores (0 pins nothing)",
        allowed.len()
    );
    let mut servers = CpuSet::new();
    for core in allowed.into_iter().rev().take(count) {
        ours.unset(core);
        servers.set(core);
    }
    sched_setaffinity(None, &ours)?;
    Ok(servers)
}
