//! The flags that say which servers to measure, and what they come to.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::Args;
use rustix::thread::{CpuSet, sched_getaffinity};

use super::values;
use crate::process::{cores, find_program, postgres, version_of};
use crate::system::hub::Source;
use crate::system::hub::admin::Admin;
use crate::system::hub::launch::{Database, Launcher};

#[derive(Debug, Args)]
#[command(next_help_heading = "A hub that the tool starts")]
pub(super) struct StartFlags {
    /// The hub's program [default: roomhub beside this one]
    #[arg(long, value_name = "FILE")]
    hub_binary: Option<PathBuf>,
    /// Store in a throw-away Postgres cluster, pinned and measured with the hub, rather than in SQLite
    #[arg(long)]
    pub(super) postgres: bool,
    /// The directory of initdb and postgres; implies --postgres [default: found in PATH or /usr/lib/postgresql]
    #[arg(long, value_name = "DIR")]
    postgres_bin: Option<PathBuf>,
    /// Store in this scratch database, which is neither pinned nor measured
    #[arg(long, value_name = "URL", conflicts_with_all = ["postgres", "postgres_bin"])]
    pub(super) database_url: Option<String>,
    /// One more argument for `roomhub serve`, such as --hub-arg=--database-pool=2; may be repeated
    #[arg(long, value_name = "ARG", allow_hyphen_values = true)]
    hub_arg: Vec<OsString>,
    /// Pin each server, with its database, to this many cores and the generator to the rest; 0 pins nothing [default: 1]
    #[arg(long, value_name = "N", value_parser = values::number)]
    pub(super) server_cores: Option<usize>,
}

impl StartFlags {
    /// The directory of Postgres's programs, if a throw-away cluster is asked for.
    pub(super) fn postgres_binaries(&self) -> Result<Option<PathBuf>> {
        self.postgres_bin.clone().map(Ok).or_else(|| self.postgres.then(postgres::find_binaries)).transpose()
    }
}

#[derive(Debug, Args)]
#[command(next_help_heading = "A hub that is running")]
pub(super) struct RunningFlags {
    /// The address that its members use
    #[arg(long, value_parser = values::origin, requires_all = ["admin_url", "admin_token"])]
    #[arg(conflicts_with_all = ["hub_binary", "postgres", "postgres_bin", "database_url", "hub_arg"])]
    pub(super) url: Option<String>,
    /// The address of its admin API
    #[arg(long, value_name = "URL", value_parser = values::origin, requires = "url")]
    admin_url: Option<String>,
    /// Its admin token
    #[arg(long, value_name = "TOKEN", env = "ROOMHUB_ADMIN_TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
}

/// Works out the servers, and writes down what a reader of the figures must know about them.
#[derive(Default)]
pub(super) struct Setup {
    pub(super) notes: Vec<String>,
    pub(super) cores: Option<CpuSet>,
}

impl Setup {
    /// Divides the cores. On a machine with one, nothing is pinned unless that is asked for.
    pub(super) fn pin(flags: &StartFlags) -> Result<Self> {
        let count = flags.server_cores.unwrap_or(usize::from(sched_getaffinity(None)?.count() > 1));
        if count == 0 {
            return Ok(Self { notes: vec!["nothing is pinned".into()], cores: None });
        }
        let note = format!("cores for each server that the tool starts, with its database: {count}");
        Ok(Self { notes: vec![note], cores: Some(cores::set_aside(count)?) })
    }

    pub(super) fn source(&mut self, start: StartFlags, running: RunningFlags) -> Result<Source> {
        let RunningFlags { url: Some(origin), admin_url: Some(admin_url), admin_token: Some(token) } = running else {
            return self.launcher(start).map(Source::Started);
        };
        self.notes.push(format!("the hub at {origin}, whose CPU and memory are not known here"));
        Ok(Source::Named { origin, admin: Admin::new(&admin_url, &token)? })
    }

    pub(super) fn launcher(&mut self, flags: StartFlags) -> Result<Launcher> {
        let binary = flags.hub_binary.clone().unwrap_or(env::current_exe()?.with_file_name("roomhub"));
        ensure!(
            binary.is_file(),
            "there is no hub at {}; build it with `cargo build --release --workspace`, or give --hub-binary",
            binary.display()
        );
        let binary = std::path::absolute(binary)?;
        let database = match &flags.database_url {
            Some(url) => Database::Url(url.trim().into()),
            None => flags.postgres_binaries()?.map_or(Database::Sqlite, Database::Postgres),
        };
        let store = match &database {
            Database::Sqlite => "SQLite".into(),
            Database::Postgres(binaries) => version_of(&binaries.join("postgres"))?,
            Database::Url(_) => "the given database, whose CPU is not counted".into(),
        };
        self.notes.push(format!("{} on {store}", version_of(&binary)?));
        Ok(Launcher { binary, database, arguments: flags.hub_arg, cores: self.cores })
    }

    pub(super) fn nats_server(&mut self, given: Option<PathBuf>) -> Result<PathBuf> {
        let binary = given.or_else(|| find_program("nats-server", ["/usr/sbin".into()]));
        let binary = binary.context("cannot find nats-server; install it or give --nats-server")?;
        let version = version_of(&binary)?;
        if !self.notes.contains(&version) {
            self.notes.push(version);
        }
        Ok(binary)
    }
}
