//! A `roomhub serve` process with a directory and a store of its own.
//!
//! When `ROOMHUB_TEST_NATS_URL` is set, a hub on Postgres is three such processes behind a [`Balancer`].

use std::fs::{self, File};
use std::io::{BufRead as _, BufReader};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use std::sync::Arc;

use roomhub_protocol::keys::random_hex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

use super::{Admin, Balancer, HeldPort, Proxy, Reply, Room, Store, eventually, get, post, text, within_deadline};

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
    pub(crate) store: Arc<Store>,
    /// What follows `serve --json` at the next start.
    pub(crate) flags: Vec<String>,
    env: Vec<(String, String)>,
    dir: TempDir,
    processes: Vec<Child>,
    held_ports: Vec<HeldPort>,
    spread: Option<Spread>,
}

/// How a hub is spread over nodes.
struct Spread {
    nats_url: String,
    /// Each node's, for members and for the operator.
    ports: [[HeldPort; 2]; 3],
    balancers: Option<[Balancer; 2]>,
    is_sticky: bool,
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
        let nats_url = store.url().and_then(|_| std::env::var("ROOMHUB_TEST_NATS_URL").ok());
        let mut hub = Self::assemble(dir, store.into(), flags);
        hub.spread = nats_url.map(|nats_url| {
            let ports = [(); 3].map(|()| [(); 2].map(|()| HeldPort::any()));
            Spread { nats_url, ports, balancers: None, is_sticky: false }
        });
        hub
    }

    /// As [`Hub::stopped`], and always one process: for what concerns a process rather than the hub.
    pub(crate) async fn stopped_alone(flags: &[&str]) -> Self {
        let mut hub = Self::stopped(flags).await;
        hub.spread = None;
        hub
    }

    /// As [`Hub::with`], with every request sent to the same node: for the limits that each node keeps by itself.
    pub(crate) async fn sticky(flags: &[&str]) -> Self {
        let mut hub = Self::stopped(flags).await;
        hub.spread.iter_mut().for_each(|spread| spread.is_sticky = true);
        hub.run().await;
        hub
    }

    /// Puts a proxy that can be cut between this hub, which has yet to run, and its Postgres.
    pub(crate) fn store_behind_proxy(&mut self) -> Proxy {
        let mut url = self.store.url().expect("ROOMHUB_TEST_DATABASE_URL is set").clone();
        let proxy = Proxy::to(&format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432)));
        url.set_ip_host(proxy.address.ip()).and(url.set_port(Some(proxy.address.port()))).unwrap();
        self.set_env("ROOMHUB_DATABASE_URL", url);
        proxy
    }

    /// Whether it is three nodes.
    pub(crate) fn is_spread(&self) -> bool {
        self.spread.is_some()
    }

    /// Another process, yet to run, with the same store, flags and secrets and a directory of its own.
    pub(crate) fn sibling(&self) -> Self {
        let mut sibling = Self::assemble(TempDir::new().unwrap(), self.store.clone(), &[]);
        sibling.flags = self.flags.clone();
        let shared = self.env.iter().filter(|(name, _)| !name.ends_with("_LISTEN"));
        shared.for_each(|(name, value)| sibling.set_env(name, value));
        sibling
    }

    /// As [`Hub::stopped`], on SQLite whichever store the other tests use.
    pub(crate) fn stopped_on_sqlite(flags: &[&str]) -> Self {
        let dir = TempDir::new().unwrap();
        let store = Store::sqlite(&dir.path().join("roomhub-data"));
        Self::assemble(dir, store.into(), flags)
    }

    fn assemble(dir: TempDir, store: Arc<Store>, flags: &[&str]) -> Self {
        let mut env =
            vec![("ROOMHUB_LISTEN", "127.0.0.1:0".to_owned()), ("ROOMHUB_ADMIN_LISTEN", "127.0.0.1:0".into())];
        if let Some(url) = store.url() {
            env.extend([("ROOMHUB_DATABASE_URL", url.to_string()), ("ROOMHUB_MASTER_KEY", random_hex::<32>())]);
            // A loaded machine must not look like a node's death.
            env.push(("ROOMHUB_LEASE_SECONDS", "60".into()));
        }
        Self {
            url: String::new(),
            admin: Admin::default(),
            store,
            flags: flags.iter().map(|flag| flag.to_string()).collect(),
            env: env.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            dir,
            processes: Vec::new(),
            held_ports: Vec::new(),
            spread: None,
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
        assert!(self.processes.is_empty(), "the hub is running");
        if !cfg!(target_os = "linux") {
            self.held_ports.clear();
        }
        let addresses = if self.spread.is_some() { self.start_nodes().await? } else { self.start_process(&[]).await? };
        self.url = text(&addresses["url"]).into();
        let token = self.secret("ROOMHUB_ADMIN_TOKEN", "admin-token");
        self.admin = Admin { url: text(&addresses["admin_url"]).into(), token };
        self.held_ports.clear();
        for (variable, address) in self.addresses() {
            self.set_env(variable, address);
        }
        Ok(())
    }

    /// Gives what it announces.
    async fn start_process(&mut self, own_env: &[(&str, String)]) -> Result<Value, Failure> {
        let logged_before = self.log().len();
        let log = File::options().create(true).append(true).open(self.dir().join("stderr")).unwrap();
        let mut command = roomhub();
        command.args(["serve", "--json"]).args(&self.flags).envs(self.env.clone()).envs(own_env.to_vec());
        let mut process = command.current_dir(self.dir()).stdout(Stdio::piped()).stderr(log).spawn().unwrap();
        let stdout = BufReader::new(process.stdout.take().unwrap());
        self.processes.push(process);

        let reading = tokio::task::spawn_blocking(|| stdout.lines().next());
        let Some(line) = within_deadline("the hub's addresses", reading).await.unwrap() else {
            self.processes.iter_mut().rev().skip(1).for_each(|earlier| earlier.kill().unwrap());
            let status = self.exited().await;
            return Err(Failure { status, stderr: self.log()[logged_before..].into() });
        };
        Ok(serde_json::from_str(&line.unwrap()).unwrap())
    }

    /// Gives what one process in their place would announce.
    async fn start_nodes(&mut self) -> Result<Value, Failure> {
        let given = |variable| self.env.iter().find(|(name, _)| name == variable).map(|(_, value)| value.clone());
        let addresses = ["ROOMHUB_LISTEN", "ROOMHUB_ADMIN_LISTEN"].map(|name| given(name).unwrap().parse().unwrap());
        // A process that another test is just starting may still have a copy of the last run's listener.
        eventually("the hub's ports", async || addresses.iter().all(|address| HeldPort::at(*address).is_ok())).await;
        let fronts = addresses.map(|address| HeldPort::at(address).unwrap());
        let [url, admin_url] = fronts.each_ref().map(|port| format!("http://{}", port.address()));
        let public_url = given("ROOMHUB_PUBLIC_URL").unwrap_or(url);
        let spread = self.spread.as_ref().unwrap();
        let (nats_url, ports) =
            (spread.nats_url.clone(), spread.ports.each_ref().map(|ports| ports.each_ref().map(HeldPort::address)));

        let mut announced = Value::Null;
        for (node, [members, operators]) in ports.iter().enumerate() {
            let mut own = vec![
                ("ROOMHUB_NATS_URL", nats_url.clone()),
                ("ROOMHUB_PUBLIC_URL", public_url.clone()),
                ("ROOMHUB_LISTEN", members.to_string()),
                ("ROOMHUB_ADMIN_LISTEN", operators.to_string()),
            ];
            if node > 0 {
                own.push(("ROOMHUB_DATA_DIR", format!("node-{node}")));
                own.push(("ROOMHUB_ADMIN_TOKEN", self.secret("ROOMHUB_ADMIN_TOKEN", "admin-token")));
            }
            announced = self.start_process(&own).await?;
        }
        let spread = self.spread.as_mut().unwrap();
        let nodes = &ports[..if spread.is_sticky { 1 } else { ports.len() }];
        let [for_members, for_operators] = fronts;
        let balance =
            |front, listener: usize| Balancer::start(front, nodes.iter().map(|ports| ports[listener]).collect());
        spread.balancers = Some([balance(for_members, 0), balance(for_operators, 1)]);
        announced["admin_url"] = admin_url.into();

        let is_met = async || {
            self.metrics("roomhub_nodes").await == [3.0; 3] && self.metric("roomhub_nodes_unreachable").await == 0.0
        };
        eventually("the nodes to meet", is_met).await;
        Ok(announced)
    }

    /// Each listener's variable, and the address that was announced for it.
    fn addresses(&self) -> Vec<(&'static str, SocketAddr)> {
        let listeners = [("ROOMHUB_LISTEN", &self.url), ("ROOMHUB_ADMIN_LISTEN", &self.admin.url)];
        let address = |url: &str| url.strip_prefix("http://")?.parse().ok();
        listeners.into_iter().filter_map(|(variable, url)| Some((variable, address(url)?))).collect()
    }

    pub(crate) fn pid(&self) -> u32 {
        self.processes.first().expect("the hub is running").id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        assert!(!self.processes.is_empty(), "the hub is running");
        self.processes.iter().for_each(|process| kill_process(Pid::from_child(process), signal).unwrap());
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

    /// Waits for every process to end, and gives how the worst went.
    pub(crate) async fn exited(&mut self) -> ExitStatus {
        let mut statuses = Vec::new();
        while let Some(process) = self.processes.last_mut() {
            eventually("the hub to exit", async || process.try_wait().unwrap().is_some()).await;
            statuses.push(self.processes.pop().unwrap().wait().unwrap());
        }
        self.spread.iter_mut().for_each(|spread| spread.balancers = None);
        self.held_ports = self.addresses().into_iter().filter_map(|(_, address)| HeldPort::at(address).ok()).collect();
        statuses.into_iter().min_by_key(ExitStatus::success).unwrap()
    }

    /// All that every run has written to stderr.
    pub(crate) fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("stderr")).unwrap_or_default()).into()
    }

    /// The sum of the metric's series on every node, or of the one series that `name` spells with its labels.
    pub(crate) async fn metric(&self, name: &str) -> f64 {
        self.metrics(name).await.iter().sum()
    }

    async fn metrics(&self, name: &str) -> Vec<f64> {
        let urls = match &self.spread {
            Some(spread) => {
                spread.ports.iter().map(|[_, operators]| format!("http://{}", operators.address())).collect()
            }
            None => vec![self.admin.url.clone()],
        };
        let mut sums = Vec::new();
        for url in urls {
            let all = get(&format!("{url}/metrics")).await.body;
            let series =
                all.lines().filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' '])));
            sums.push(series.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum());
        }
        sums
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
        for process in &mut self.processes {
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
