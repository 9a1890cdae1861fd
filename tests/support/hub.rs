//! A `roomhub serve` process with a directory and a store of its own.

use std::fs::{self, File};
use std::io::{BufRead as _, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use roomhub_protocol::keys::random_hex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Admin, HeldPort, Reply, Room, Store, eventually, post, text, within_deadline};

/// The flags that let a hub push to an [`Endpoint`](super::Endpoint).
pub(crate) const ALLOW_LOOPBACK: [&str; 2] = ["--allow-route-net", "127.0.0.1/32"];

/// The binary, untouched by any `ROOMHUB_` setting of whoever runs the tests.
pub(crate) fn roomhub() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_roomhub"));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("ROOMHUB_")) {
        command.env_remove(name);
    }
    command.env_remove("RUST_LOG").stdin(Stdio::null());
    command
}

/// How a hub that did not start ended.
#[derive(Debug)]
pub(crate) struct Failure {
    pub(crate) status: ExitStatus,
    pub(crate) stderr: String,
}

/// Dropping it ends the process, and shows its log if the test is failing.
pub(crate) struct Hub {
    /// The members' origin, once started.
    pub(crate) url: String,
    pub(crate) admin: Admin,
    pub(crate) store: Store,
    /// What follows `serve --json` at the next start.
    pub(crate) flags: Vec<String>,
    env: Vec<(String, String)>,
    dir: TempDir,
    process: Option<Child>,
    held_ports: Vec<HeldPort>,
}

impl Hub {
    /// A running hub with the default settings.
    pub(crate) async fn start() -> Self {
        Self::with(&[]).await
    }

    /// A running hub without rate limits.
    pub(crate) async fn unlimited() -> Self {
        Self::with(&["--post-rate", "0"]).await
    }

    /// A running hub with these flags.
    pub(crate) async fn with(flags: &[&str]) -> Self {
        let mut hub = Self::stopped(flags).await;
        hub.run().await;
        hub
    }

    /// A hub that has yet to run.
    pub(crate) async fn stopped(flags: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::create(&dir.path().join("roomhub-data")).await;
        Self::assemble(dir, store, flags)
    }

    /// As [`Hub::stopped`], on SQLite whichever store the other tests use.
    pub(crate) fn stopped_on_sqlite(flags: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::sqlite(&dir.path().join("roomhub-data"));
        Self::assemble(dir, store, flags)
    }

    fn assemble(dir: TempDir, store: Store, flags: &[&str]) -> Self {
        let mut env =
            vec![("ROOMHUB_LISTEN", "127.0.0.1:0".to_owned()), ("ROOMHUB_ADMIN_LISTEN", "127.0.0.1:0".into())];
        if let Some(url) = store.url() {
            env.extend([("ROOMHUB_DATABASE_URL", url.to_string()), ("ROOMHUB_MASTER_KEY", random_hex::<32>())]);
        }
        Self {
            url: String::new(),
            admin: Admin::default(),
            store,
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            env: env.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            dir,
            process: None,
            held_ports: Vec::new(),
        }
    }

    /// Sets a variable for the next start.
    pub(crate) fn set_env(&mut self, name: &str, value: impl ToString) {
        self.unset_env(name);
        self.env.push((name.into(), value.to_string()));
    }

    pub(crate) fn unset_env(&mut self, name: &str) {
        self.env.retain(|(other, _)| other != name);
    }

    /// The hub's working directory, which holds its data directory under the default name.
    pub(crate) fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn data_dir(&self) -> PathBuf {
        self.dir().join("roomhub-data")
    }

    /// A secret as it was given in `variable`, or else generated into `file`.
    pub(crate) fn secret(&self, variable: &str, file: &str) -> String {
        let given = self.env.iter().find(|(name, _)| name == variable).map(|(_, value)| value.clone());
        given.unwrap_or_else(|| fs::read_to_string(self.data_dir().join(file)).unwrap().trim().into())
    }

    /// Starts the process, on the same ports if it has run before.
    pub(crate) async fn run(&mut self) {
        self.try_run().await.expect("the hub starts");
    }

    pub(crate) async fn try_run(&mut self) -> Result<(), Failure> {
        assert!(self.process.is_none(), "the hub is running");
        if !cfg!(target_os = "linux") {
            self.held_ports.clear();
        }
        let logged_before = self.log().len();
        let log = File::options().create(true).append(true).open(self.dir().join("stderr")).unwrap();
        let mut command = roomhub();
        command.args(["serve", "--json"]).args(&self.flags).envs(self.env.clone()).current_dir(self.dir());
        let process = self.process.insert(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());

        let stdout = BufReader::new(process.stdout.take().unwrap());
        let reading = tokio::task::spawn_blocking(|| stdout.lines().next());
        let Some(line) = within_deadline("the hub's addresses", reading).await.unwrap() else {
            let status = self.exited().await;
            return Err(Failure { status, stderr: self.log()[logged_before..].into() });
        };
        let addresses: Value = serde_json::from_str(&line.unwrap()).unwrap();
        self.url = text(&addresses["url"]).into();
        let token = self.secret("ROOMHUB_ADMIN_TOKEN", "admin-token");
        self.admin = Admin { url: text(&addresses["admin_url"]).into(), token };
        self.held_ports.clear();
        for (variable, address) in self.addresses() {
            self.set_env(variable, address);
        }
        Ok(())
    }

    /// Each listener's variable, and the address that was announced for it.
    fn addresses(&self) -> Vec<(&'static str, SocketAddr)> {
        let listeners = [("ROOMHUB_LISTEN", &self.url), ("ROOMHUB_ADMIN_LISTEN", &self.admin.url)];
        let address = |url: &str| url.strip_prefix("http://")?.parse().ok();
        listeners.into_iter().filter_map(|(variable, url)| Some((variable, address(url)?))).collect()
    }

    pub(crate) fn pid(&self) -> u32 {
        self.process.as_ref().expect("the hub is running").id()
    }

    fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().expect("the hub is running")), signal).unwrap();
    }

    /// Ends the process with SIGKILL.
    pub(crate) async fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.exited().await;
    }

    /// Ends the process with SIGTERM, and gives how it went.
    pub(crate) async fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.exited().await
    }

    /// A crash and a new start.
    pub(crate) async fn restart(&mut self) {
        self.kill().await;
        self.run().await;
    }

    async fn exited(&mut self) -> ExitStatus {
        let process = self.process.as_mut().unwrap();
        eventually("the hub to exit", async || process.try_wait().unwrap().is_some()).await;
        let status = self.process.take().unwrap().wait().unwrap();
        self.held_ports = self.addresses().into_iter().filter_map(|(_, address)| HeldPort::at(address).ok()).collect();
        status
    }

    /// All that every run has written to stderr.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("stderr")).unwrap_or_default()).into()
    }

    /// The sum of the metric's series.
    pub(crate) async fn metric(&self, name: &str) -> f64 {
        let all = self.admin.get("/metrics").await.body;
        let series = all.lines().filter(|line| line.split(['{', ' ']).next() == Some(name));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub(crate) async fn rooms_awake(&self) -> usize {
        self.metric("roomhub_rooms_awake").await as usize
    }

    pub(crate) async fn until_rooms_sleep(&self) {
        assert!(self.admin.get("/metrics").await.body.contains("roomhub_rooms_awake"));
        eventually("every room to sleep", async || self.rooms_awake().await == 0).await;
    }

    /// Returns once no table but the audit log names the room or its owner. The room itself is not asked, which would
    /// wake it.
    pub(crate) async fn until_erased(&self, room: &Room) {
        self.store.execute(&format!("DELETE FROM audit WHERE room = '{}'", room.did)).await;
        for did in [room.did, room.owner.did] {
            eventually("the room's rows to go", async || !self.store.holds(did.room_id()).await).await;
        }
    }

    /// Hands the hub a sealed deposit, as one would a relay.
    pub(crate) async fn deposit(&self, deposit: &Value) -> Reply {
        post(&format!("{}/send", self.url), deposit.to_string()).await
    }

    /// A new room with `settings` beside a name, and an owner.
    pub(crate) async fn room(&self, settings: Value) -> Room {
        Room::create(&self.admin, settings).await
    }
}

impl Drop for Hub {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = process.kill();
            let _ = process.wait();
        }
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("The end of the hub's log:\n{}", lines[lines.len().saturating_sub(60)..].join("\n"));
        }
    }
}
