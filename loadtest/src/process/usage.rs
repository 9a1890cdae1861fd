//! The CPU time and memory of other processes, as Linux accounts for them.

use std::fs;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};

/// The processes that make up a server.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Processes {
    pub(crate) server: u32,
    /// The parent of all the database's processes, when the tool started it.
    pub(crate) database: Option<u32>,
}

/// CPU time, user and system, since the processes started.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Cpu {
    /// The database's included.
    pub(crate) total: Duration,
    pub(crate) database: Option<Duration>,
    /// Of the nats-server between a cluster's nodes, which the total also includes.
    pub(crate) bus: Option<Duration>,
}

impl Cpu {
    pub(crate) fn since(self, earlier: Self) -> Self {
        let part = |now: Option<Duration>, before| Some(now?.saturating_sub(before?));
        let (database, bus) = (part(self.database, earlier.database), part(self.bus, earlier.bus));
        Self { total: self.total.saturating_sub(earlier.total), database, bus }
    }
}

impl Processes {
    pub(crate) fn cpu(&self) -> Result<Cpu> {
        let database = self.database.map(family_cpu).transpose()?;
        Ok(Cpu { total: cpu_clock(self.server)? + database.unwrap_or_default(), database, bus: None })
    }

    /// The server's resident bytes, without its database.
    pub(crate) fn memory(&self) -> Result<f64> {
        mapped_bytes(self.server, "Rss:")
    }

    /// The database's resident bytes, counting once what its processes share.
    pub(crate) fn database_memory(&self) -> Option<f64> {
        Some(family(self.database?).filter_map(|process| mapped_bytes(process, "Pss:").ok()).sum())
    }
}

/// The time that all threads of a process have run, ended ones included, to the nanosecond.
pub(crate) fn cpu_clock(process: u32) -> Result<Duration> {
    read_clock(Some(process))
}

/// The time that the calling thread has run.
pub(crate) fn thread_cpu() -> Result<Duration> {
    read_clock(None)
}

fn read_clock(process: Option<u32>) -> Result<Duration> {
    let (mut clock, mut time) = (libc::CLOCK_THREAD_CPUTIME_ID, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    #[allow(unsafe_code, reason = "the files in /proc either round to 10 ms or forget the threads that ended")]
    // SAFETY: each call writes only to the local that it is given.
    let failed = unsafe {
        process.is_some_and(|process| libc::clock_getcpuclockid(process as libc::pid_t, &mut clock) != 0)
            || libc::clock_gettime(clock, &mut time) != 0
    };
    ensure!(!failed, "the server's process is gone");
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// The CPU time of a process and its children, living or ended.
pub(crate) fn family_cpu(parent: u32) -> Result<Duration> {
    const ENDED_CHILDREN_USER: usize = 16;
    const ENDED_CHILDREN_SYSTEM: usize = 17;
    let living: Duration = family(parent).filter_map(|process| cpu_clock(process).ok()).sum();
    let ticks = |field| stat_field(parent, field).context("the database's process is gone");
    let ended = ticks(ENDED_CHILDREN_USER)? + ticks(ENDED_CHILDREN_SYSTEM)?;
    Ok(living + from_ticks(ended))
}

pub(super) fn from_ticks(ticks: u64) -> Duration {
    Duration::from_secs_f64(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}

fn family(parent: u32) -> impl Iterator<Item = u32> {
    const PARENT: usize = 4;
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    let processes = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    processes.filter(move |process| *process == parent || stat_field(*process, PARENT) == Some(parent.into()))
}

/// A field of `/proc/<pid>/stat`, by its number in proc(5). The second, a name in brackets, may hold spaces.
fn stat_field(process: u32, number: usize) -> Option<u64> {
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    stat.rsplit_once(')')?.1.split_whitespace().nth(number - 3)?.parse().ok()
}

fn mapped_bytes(process: u32, label: &str) -> Result<f64> {
    let totals = fs::read_to_string(format!("/proc/{process}/smaps_rollup")).context("the server's process is gone")?;
    let kibibytes = totals.lines().find_map(|line| line.strip_prefix(label)?.split_whitespace().next());
    Ok(kibibytes.context("the server's process is gone")?.parse::<f64>()? * 1024.0)
}

/// How long the calling thread has been ready to run while another had its core.
pub(crate) fn time_kept_waiting() -> Duration {
    let times = fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    Duration::from_nanos(times.split_whitespace().nth(1).and_then(|waited| waited.parse().ok()).unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use std::io::Read as _;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn the_time_of_a_child_that_ended_still_counts() {
        // The inner shell spins until the kernel has charged it 10 ticks, and the outer one only waits.
        let spin =
            r#"until read -r _ _ _ _ _ _ _ _ _ _ _ _ _ u s _ </proc/$$/stat && [ $((u + s)) -ge 10 ]; do :; done"#;
        let mut shell = Command::new("sh");
        shell.args(["-c", r#"sh -c "$0"; echo; read -r _"#, spin]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        shell.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let of_children = family_cpu(shell.id()).unwrap().saturating_sub(cpu_clock(shell.id()).unwrap());
        shell.wait().unwrap();
        assert!(of_children >= from_ticks(8));
    }
}
