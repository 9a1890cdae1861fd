//! The servers that the tool starts: pinned before their first instruction, measured, and always ended.

pub(crate) mod cores;
pub(crate) mod delay;
pub(crate) mod postgres;
pub(crate) mod usage;

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context as _, Error, Result, bail, ensure};
use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, set_parent_process_death_signal};
use rustix::thread::{CpuSet, sched_setaffinity};
use tempfile::TempDir;
use tokio::net::TcpSocket;

const START_TIMEOUT: Duration = Duration::from_secs(120);
const STOP_TIMEOUT: Duration = Duration::from_secs(10);

/// A child that ends when this is dropped, or when the tool is killed.
pub(crate) struct Process {
    child: Child,
    name: String,
    log: PathBuf,
    stop: Signal,
}

impl Process {
    /// Starts `command` on `cores` with its output in the file `log`. `stop` is the signal that ends it.
    pub(crate) fn start(mut command: Command, cores: Option<CpuSet>, log: PathBuf, stop: Signal) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let output = File::create(&log)?;
        // In a group of its own it misses the terminal's Ctrl-C, so servers stop in the order in which we end them.
        command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output).process_group(0);
        let prepare = move || {
            set_parent_process_death_signal(Some(stop))?;
            Ok(cores.map_or(Ok(()), |cores| sched_setaffinity(None, &cores))?)
        };
        #[allow(unsafe_code, reason = "only the child can ask to die with its parent")]
        // SAFETY: between fork and exec, `prepare` makes two system calls, and neither allocates nor takes a lock.
        unsafe {
            command.pre_exec(prepare);
        }
        let child = command.spawn().with_context(|| format!("cannot start {name}"))?;
        Ok(Self { child, name, log, stop })
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Does nothing once it has ended, when its id may be another's.
    pub(crate) fn signal(&mut self, signal: Signal) {
        if self.ended().is_none() {
            kill_process(Pid::from_child(&self.child), signal).ok();
        }
    }

    /// Sends `signal`, and waits for the end while other tasks go on.
    pub(crate) async fn end_with(&mut self, signal: Signal) -> Result<ExitStatus> {
        self.signal(signal);
        self.wait_for(async |process| process.ended()).await
    }

    pub(crate) fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into()
    }

    /// Asks `ready` every millisecond until it gives something. If the process ends first, the error has its last words.
    pub(crate) async fn wait_for<T>(&mut self, mut ready: impl AsyncFnMut(&mut Self) -> Option<T>) -> Result<T> {
        let start = Instant::now();
        loop {
            let ended = self.ended();
            if let Some(value) = ready(self).await {
                return Ok(value);
            }
            if let Some(status) = ended {
                bail!(self.last_words(status));
            }
            ensure!(start.elapsed() < START_TIMEOUT, "{} was not ready after {START_TIMEOUT:?}", self.name);
            // The runtime rounds this up to its next millisecond.
            tokio::time::sleep(Duration::from_micros(1)).await;
        }
    }

    /// Adds to `error` that the process has ended, if it has: a broken connection does not say why.
    pub(crate) fn explain(&mut self, error: Error) -> Error {
        match self.ended() {
            Some(status) => error.context(self.last_words(status)),
            None => error,
        }
    }

    fn last_words(&self, status: ExitStatus) -> String {
        let output = self.output();
        let last_line = output.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
        format!("{} ended ({status}): {last_line}", self.name)
    }

    pub(crate) fn ended(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().ok().flatten()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(self.stop);
        let start = Instant::now();
        while self.ended().is_none() && start.elapsed() < STOP_TIMEOUT {
            thread::sleep(Duration::from_millis(5));
        }
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// A directory for one server's files, removed when it is dropped.
pub(crate) fn scratch_directory() -> Result<TempDir> {
    let made = tempfile::Builder::new().prefix("loadtest-").permissions(PermissionsExt::from_mode(0o700)).tempdir();
    made.context("cannot make a temporary directory; set TMPDIR")
}

/// A loopback port for a server that cannot choose its own.
pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// A loopback address that refuses connections until a server of ours listens on it, and that nobody else is given
/// while that server restarts.
pub(crate) struct HeldPort {
    pub(crate) address: SocketAddr,
    _socket: TcpSocket,
}

impl HeldPort {
    pub(crate) fn any() -> Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
        Ok(Self { address: socket.local_addr()?, _socket: socket })
    }
}

/// The first `program` in PATH or in one of `more` directories.
pub(crate) fn find_program(program: &str, more: impl IntoIterator<Item = PathBuf>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(more).map(|directory| directory.join(program)).find(|path| path.is_file())
}

/// What `program --version` prints.
pub(crate) fn version_of(program: &Path) -> Result<String> {
    let output = Command::new(program).arg("--version").stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("cannot run {}", program.display()))?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

/// Raises the limit on open files as far as it goes, for the servers too, and fails if that is under `needed`.
pub(crate) fn allow_descriptors(needed: usize) -> Result<()> {
    let maximum = getrlimit(Resource::Nofile).maximum;
    rustix::process::setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;
    let allowed = maximum.unwrap_or(u64::MAX);
    ensure!(allowed >= needed as u64, "this needs {needed} open files and {allowed} are allowed; raise `ulimit -Hn`");
    Ok(())
}
