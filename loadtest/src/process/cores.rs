//! Keeps the server and the generator on different cores, so that neither takes time from the other.

use std::fs;
use std::time::Duration;

use anyhow::{Result, ensure};
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::usage::from_ticks;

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

/// The `servers`' cores and the generator's together.
pub(crate) fn with_ours(mut servers: CpuSet) -> Result<CpuSet> {
    let ours = sched_getaffinity(None)?;
    (0..CpuSet::MAX_CPU).filter(|core| ours.is_set(*core)).for_each(|core| servers.set(core));
    Ok(servers)
}

/// How many cores are set aside for `server`, and how long they have been idle in all. Nothing if it is not pinned.
pub(crate) fn idle_time(server: u32) -> Option<(u32, Duration)> {
    let cores = sched_getaffinity(Some(Pid::from_raw(server as i32)?)).ok()?;
    if cores == sched_getaffinity(None).ok()? {
        return None;
    }
    let idle_ticks = |line: &str| {
        let mut fields = line.strip_prefix("cpu")?.split(' ').map(str::parse::<u64>);
        fields.next()?.ok().filter(|core| cores.is_set(*core as usize))?;
        // After user, nice and system time come idle time and time spent waiting for a disk.
        Some(fields.skip(3).take(2).flatten().sum::<u64>())
    };
    let ticks = fs::read_to_string("/proc/stat").ok()?.lines().filter_map(idle_ticks).sum();
    Some((cores.count(), from_ticks(ticks)))
}
