//! Starts a hub of the tool's own, on a store that is thrown away afterwards.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use roomhub_protocol::keys::random_hex;
use roomhub_protocol::room::page::Hash;
use rustix::process::Signal;
use rustix::thread::CpuSet;
use serde::Deserialize;
use tempfile::TempDir;

use super::admin::Admin;
use super::{Hub, Started};
use crate::process::postgres::Postgres;
use crate::process::{Process, scratch_directory};

/// Where a started hub keeps its rooms.
#[derive(Debug, Clone)]
pub(crate) enum Database {
    Sqlite,
    /// A new cluster, from the binaries in this directory.
    Postgres(PathBuf),
    /// The operator's own.
    Url(String),
}

/// How to start hubs.
#[derive(Debug, Clone)]
pub(crate) struct Launcher {
    pub(crate) binary: PathBuf,
    pub(crate) database: Database,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) cores: Option<CpuSet>,
}

/// What outlives a hub's restart.
pub(crate) struct Store {
    pub(crate) postgres: Option<Postgres>,
    /// Absent for SQLite.
    pub(crate) url: Option<String>,
    token: String,
    directory: TempDir,
}

impl Store {
    /// That of a hub which is alone on it.
    pub(crate) fn data_directory(&self) -> PathBuf {
        self.directory.path().join("hub")
    }

    /// Whether its rooms would stay behind after the run.
    pub(super) fn is_borrowed(&self) -> bool {
        self.url.is_some() && self.postgres.is_none()
    }
}

#[derive(Deserialize)]
struct Addresses {
    url: String,
    admin_url: String,
}

impl Launcher {
    /// The directory of Postgres's programs, if each store is a new Postgres cluster.
    pub(crate) fn postgres(&self) -> Option<&Path> {
        if let Database::Postgres(binaries) = &self.database { Some(binaries) } else { None }
    }

    pub(crate) async fn new_store(&self) -> Result<Rc<Store>> {
        let (postgres, url) = match &self.database {
            Database::Sqlite => (None, None),
            Database::Url(url) => (None, Some(url.clone())),
            Database::Postgres(binaries) => {
                let postgres = Postgres::start(binaries, self.cores).await?;
                let url = postgres.url.clone();
                (Some(postgres), Some(url))
            }
        };
        Ok(Rc::new(Store { postgres, url, token: random_hex::<32>(), directory: scratch_directory()? }))
    }

    /// Starts a hub on `store` with these `ROOMHUB_*` settings. Gives how long it took to be ready, too.
    pub(crate) async fn start(&self, store: Rc<Store>, settings: &[(&str, &str)]) -> Result<(Hub, Duration)> {
        self.start_named("hub", store, settings).await
    }

    /// The same for one of several on a store. `name` is that of its data directory and its log.
    pub(super) async fn start_named(
        &self,
        name: &str,
        store: Rc<Store>,
        settings: &[(&str, &str)],
    ) -> Result<(Hub, Duration)> {
        let (token, data) = (store.token.clone(), store.directory.path().join(name));
        let mut command = Command::new(&self.binary);
        command.args(["serve", "--json", "--allow-route-net", "127.0.0.0/8"]);
        command.arg("--data-dir").arg(&data).args(&self.arguments);
        // The operator's shell may hold the settings of a hub that is in service.
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ROOMHUB_")) {
            command.env_remove(name);
        }
        // With one key for all runs a scratch database can be used again, and a real hub's database refuses to start.
        command.env("ROOMHUB_MASTER_KEY", Hash::of("loadtest").to_string()).env("ROOMHUB_ADMIN_TOKEN", &token);
        command.env("ROOMHUB_POST_RATE", "0");
        command.env("ROOMHUB_LISTEN", "127.0.0.1:0").env("ROOMHUB_ADMIN_LISTEN", "127.0.0.1:0");
        command.envs(store.url.iter().map(|url| ("ROOMHUB_DATABASE_URL", url))).envs(settings.iter().copied());

        let mut process = Process::start(command, self.cores, data.with_extension("log"), Signal::TERM)?;
        let start = Instant::now();
        let addresses = |output: String| output.lines().find_map(|line| serde_json::from_str(line).ok());
        let Addresses { url, admin_url } = process.wait_for(async |hub| addresses(hub.output())).await?;
        let announced_after = start.elapsed();
        // Making a client is no part of the hub's start.
        let admin = Admin::new(&admin_url, &token)?;
        let asked_at = Instant::now();
        process.wait_for(async |_| admin.is_ready().await.then_some(())).await?;
        let ready_after = announced_after + asked_at.elapsed();
        Ok((Hub::new(url, admin, Some(Started { process, store }))?, ready_after))
    }
}
