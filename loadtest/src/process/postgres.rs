//! A throw-away Postgres cluster with default settings. Starting it ourselves lets us pin it and count its CPU.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt as _;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context as _, Result};
use roomhub_protocol::keys::random_hex;
use rustix::process::{Signal, geteuid};
use rustix::thread::CpuSet;
use sqlx::{Connection as _, PgConnection};
use tempfile::TempDir;

use super::{HeldPort, Process, find_program, scratch_directory};

/// Postgres refuses to run as root, so root runs it as this user and group.
const NOBODY: u32 = 65534;

pub(crate) struct Postgres {
    pub(crate) process: Process,
    pub(crate) url: String,
    home: Home,
}

/// What outlives a restart.
struct Home {
    directory: TempDir,
    binaries: PathBuf,
    user: Option<u32>,
    cores: Option<CpuSet>,
    port: HeldPort,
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
        let (directory, password) = (scratch_directory()?, random_hex::<16>());
        let user = geteuid().is_root().then_some(NOBODY);
        fs::write(directory.path().join("password"), &password)?;
        chown(directory.path(), user, user)?;
        chown(directory.path().join("password"), user, user)?;
        let home = Home { directory, binaries: std::path::absolute(binaries)?, user, cores, port: HeldPort::any()? };

        // Not SCRAM, which costs a debug build a tenth of a second for each connection.
        let settings = "-D data -U postgres -A password --pwfile password -E UTF8 --no-locale --no-sync";
        let mut initdb = home.run("initdb", settings, Signal::TERM)?;
        initdb.wait_for(async |initdb| initdb.ended().filter(|status| status.success())).await?;
        let url = format!("postgres://postgres:{password}@{}/postgres", home.port.address);
        Ok(Self { process: home.serve().await?, url, home })
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.home.port.address
    }

    /// Leaves it `segments` files of its write-ahead log to use again, as one that has been running has. A new one
    /// fills each with zeros first, in the middle of a commit.
    pub(crate) async fn run_in(&self, segments: usize) -> Result<()> {
        let mut db = PgConnection::connect(&self.url).await?;
        for _ in 0..segments {
            sqlx::raw_sql("SELECT pg_logical_emit_message(TRUE, '', ''); SELECT pg_switch_wal()")
                .execute(&mut db)
                .await?;
        }
        Ok(sqlx::raw_sql("CHECKPOINT").execute(&mut db).await.map(drop)?)
    }

    /// Stops it with `signal`, and starts it again. After SIGQUIT it recovers as from a crash.
    pub(crate) async fn restart(&mut self, signal: Signal) -> Result<()> {
        self.process.end_with(signal).await?;
        self.process = self.home.serve().await?;
        Ok(())
    }
}

impl Home {
    fn run(&self, program: &str, arguments: &str, stop: Signal) -> Result<Process> {
        let mut command = Command::new(self.binaries.join(program));
        command.args(arguments.split(' ')).current_dir(&self.directory);
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        Process::start(command, self.cores, self.directory.path().join(program).with_extension("log"), stop)
    }

    async fn serve(&self) -> Result<Process> {
        let settings = format!("-D data -h 127.0.0.1 -p {} -c unix_socket_directories=", self.port.address.port());
        // SIGQUIT is Postgres's immediate shutdown, which takes its children and its shared memory with it.
        let mut process = self.run("postgres", &settings, Signal::QUIT)?;
        let is_ready = |status: String| status.lines().any(|line| line.trim() == "ready");
        let status = self.directory.path().join("data/postmaster.pid");
        process.wait_for(async |_| fs::read_to_string(&status).is_ok_and(is_ready).then_some(())).await?;
        Ok(process)
    }
}
