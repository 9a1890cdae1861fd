//! A throw-away Postgres cluster with default settings. Starting it ourselves lets us pin it and count its CPU.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use roomhub_protocol::keys::random_hex;
use rustix::process::{Signal, geteuid};
use rustix::thread::CpuSet;
use tempfile::TempDir;

use super::{Process, find_program, free_port, scratch_directory};

/// Postgres refuses to run as root, so root runs it as this user and group.
const NOBODY: u32 = 65534;

pub(crate) struct Postgres {
    pub(crate) process: Process,
    pub(crate) url: String,
    _directory: TempDir,
}

/// The directory of `initdb` and `postgres`: in PATH, or else the newest where Debian keeps them.
pub(crate) fn find_binaries() -> Result<PathBuf> {
    let installed = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let newest = installed.max_by_key(|entry| entry.file_name().to_str().and_then(|name| name.parse::<u32>().ok()));
    let initdb = find_program("initdb", newest.map(|entry| entry.path().join("bin")));
    let initdb = initdb.context("cannot find Postgres's initdb; install Postgres or give --postgres-bin")?;
    Ok(initdb.canonicalize()?.with_file_name(""))
}

impl Postgres {
    pub(crate) async fn start(binaries: &Path, cores: Option<CpuSet>) -> Result<Self> {
        let directory = scratch_directory()?;
        let (home, password) = (directory.path(), random_hex::<16>());
        fs::write(home.join("password"), &password)?;
        let user = geteuid().is_root().then_some(NOBODY);
        chown(home, user, user)?;
        chown(home.join("password"), user, user)?;
        let binaries = std::path::absolute(binaries)?;
        let run = |program: &str, arguments: &str, stop| {
            let mut command = Command::new(binaries.join(program));
            command.args(arguments.split(' ')).current_dir(home);
            if let Some(user) = user {
                command.uid(user).gid(user);
            }
            Process::start(command, cores, home.join(program).with_extension("log"), stop)
        };

        let settings = "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync";
        let mut initdb = run("initdb", settings, Signal::TERM)?;
        initdb.wait_for(async |initdb| initdb.ended().filter(|status| status.success())).await?;

        let port = free_port()?;
        // SIGQUIT is Postgres's immediate shutdown, which takes its children and its shared memory with it.
        let settings = format!("-D data -h 127.0.0.1 -p {port} -c unix_socket_directories=");
        let mut process = run("postgres", &settings, Signal::QUIT)?;
        let is_ready = |status: String| status.lines().any(|line| line.trim() == "ready");
        let status = home.join("data/postmaster.pid");
        process.wait_for(async |_| fs::read_to_string(&status).is_ok_and(is_ready).then_some(())).await?;
        Ok(Self {
            process,
            url: format!("postgres://postgres:{password}@127.0.0.1:{port}/postgres"),
            _directory: directory,
        })
    }
}
