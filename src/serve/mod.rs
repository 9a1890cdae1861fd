//! `roomhub serve`: puts the hub together, runs it, and takes it down in order.

pub(crate) mod data_dir;
mod memory;
mod node;

use std::io::Write as _;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use actix::{Arbiter, System};
use anyhow::Context as _;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use self::data_dir::DataDir;
use crate::config::{Config, DEFAULT_DATA_DIR, ServeArgs};
use crate::delivery::push::Push;
use crate::gateway::{Gateway, bound_stalls};
use crate::room::Services;
use crate::store::Store;
use crate::supervisor::Supervisor;
use crate::telemetry::{LogFormat, Scraper};
use crate::tenants::Accounts;
use crate::{admin, jobs, telemetry};

/// How long each step of stopping may take.
const STOP_PATIENCE: Duration = Duration::from_secs(5);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
/// Each delivery leaves a sample, and sorting a few seconds' worth into buckets would hold a core for milliseconds.
const TALLY_EVERY: Duration = Duration::from_millis(500);

/// Serves until SIGTERM or SIGINT.
pub(crate) fn run(args: ServeArgs, json: bool) -> anyhow::Result<()> {
    let config = Config::load(args)?;
    telemetry::install_logging(config.log_format);
    let exporter = telemetry::install_traces()?;
    // Each member has a connection, and the usual soft limit is 1,024.
    let files = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: files, maximum: files }).ok();
    let served = System::new().block_on(serve(config, json));
    exporter.into_iter().for_each(|exporter| exporter.stop());
    served
}

async fn serve(config: Config, json: bool) -> anyhow::Result<()> {
    let metrics = telemetry::install_metrics()?;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let data = DataDir::open(&config)?;
    crate::maintenance::settle_key(&config, &data).await?;
    let stall_patience = Duration::from_secs(config.stall_seconds.into());
    let members = listen(config.listen, "--listen", |socket| bound_stalls(socket, stall_patience))?;
    let operators = listen(config.admin_listen, "--admin-listen", |_| ())?;
    let monitors = config.metrics_listen.map(|address| listen(address, "--metrics-listen", |_| ())).transpose()?;
    let (store, committer) = Store::open(data.location(), config.database_pool, data.master_key()?).await?;
    let origin = config.public_url.clone().unwrap_or(local_url(&members)?);
    let admin_url = local_url(&operators)?;
    let metrics_url = monitors.as_ref().map(local_url).transpose()?;
    let admin_token = data.admin_token(&admin_url)?;

    // Connections, rooms and the group commit share these threads, so that on one core nothing crosses a thread.
    let arbiters: Vec<_> = (0..std::thread::available_parallelism()?.get()).map(|_| Arbiter::new().handle()).collect();
    arbiters[0].spawn_fn(|| drop(actix::spawn(committer)));
    let port = members.local_addr()?.port();
    let (cluster, _home) = node::prepare(&config, &data, &store, port, &arbiters[arbiters.len() - 1]).await?;
    let push = Arc::new(Push::new(config.allow_route_net.clone(), config.push_proxy.clone(), cluster.clone()));
    let accounts = Accounts::new(store.clone(), cluster.clone());
    let idle = Duration::from_secs(config.room_idle_seconds.into());
    let services = Services { store: store.clone(), cluster: cluster.clone(), push: push.clone(), accounts, idle };
    let supervisor = Supervisor::new(services, config.limits(), origin.clone(), arbiters.clone());
    let gateway = Gateway::new(supervisor.clone(), &config, port);
    let scraper = Scraper { prometheus: metrics.clone(), store: store.clone() };
    admin::share_totals(&cluster, scraper.clone());
    node::join(&supervisor).await;
    let monitors = monitors.map(TcpListener::into_std).transpose()?;
    let (operators, admin_stops) = (operators.into_std()?, CancellationToken::new());
    let admin = admin::serve(operators, monitors, supervisor.clone(), &admin_token, scraper, admin_stops.clone())?;
    let admin_handle = admin.handle();
    actix::spawn(admin);
    announce(&config, &origin, &admin_url, metrics_url.as_deref(), json);

    let sweep = async {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            supervisor.sweep();
            gateway.sweep();
            push.sweep();

            arbiters.iter().for_each(|arbiter| _ = arbiter.spawn_fn(memory::give_back));
        }
    };
    let tally = async {
        loop {
            tokio::time::sleep(TALLY_EVERY).await;
            metrics.run_upkeep();
        }
    };
    let mut outcome = Ok(());
    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
        () = gateway.accept(members, &arbiters) => {}
        () = jobs::run(supervisor.clone(), config.audit_retention_days) => {}
        () = supervisor.keep_up() => {}
        () = gateway.send_away_while_sidelined() => {}
        () = sweep => {}
        () = tally => {}
        error = key_retired(&store) => outcome = Err(error),
    }

    tracing::info!("stopping: finishing what was accepted");
    cluster.begin_leaving();
    if finish("rooms' writes", supervisor.drain()).await & finish("rooms", supervisor.stop()).await {
        finish("the other nodes", cluster.hand_over()).await;
    }
    finish("connections", gateway.close()).await;
    admin_stops.cancel();
    finish("admin calls", admin_handle.stop(true)).await;
    finish("the lease", cluster.leave()).await;
    finish("the store", store.close()).await;
    outcome
}

/// Ends once the master key is rotated from under this hub, which can then wake no room. Only Postgres allows that.
async fn key_retired(store: &Store) -> anyhow::Error {
    while !store.key_is_retired().await.unwrap_or(false) {
        tokio::time::sleep(SWEEP_EVERY).await;
    }
    anyhow::anyhow!("the master key has been rotated; start the hub with ROOMHUB_MASTER_KEY set to the new one")
}

/// Gives whether `step` ended in time.
async fn finish(what: &str, step: impl Future<Output = ()>) -> bool {
    timeout(STOP_PATIENCE, step)
        .await
        .inspect_err(|_| tracing::warn!("stopping without waiting longer for {what}"))
        .is_ok()
}

fn listen(address: SocketAddr, flag: &str, prepare: impl FnOnce(&TcpSocket)) -> anyhow::Result<TcpListener> {
    let listen = || {
        let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
        socket.set_reuseaddr(true)?;
        prepare(&socket);
        socket.bind(address)?;
        // Deep, because every member reconnects at once after a restart.
        socket.listen(8192)
    };
    listen().with_context(|| format!("cannot listen on {address}; stop what is using it, or choose another {flag}"))
}

/// How a program on this machine reaches `listener`.
fn local_url(listener: &TcpListener) -> std::io::Result<String> {
    let mut address = listener.local_addr()?;
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    Ok(format!("http://{address}").trim_end_matches(":80").into())
}

fn announce(config: &Config, url: &str, admin_url: &str, metrics_url: Option<&str>, json: bool) {
    if config.public_url.is_none() && config.listen.ip().is_unspecified() {
        tracing::warn!("links and logins work only from this machine until --public-url names the hub's address");
    }
    let text = if json || matches!(config.log_format, LogFormat::Json) {
        serde_json::json!({"url": url, "admin_url": admin_url, "metrics_url": metrics_url.unwrap_or(admin_url)})
            .to_string()
    } else {
        let quoted = config.data_dir.to_string_lossy().replace('\'', r"'\''");
        let data_dir = if quoted == DEFAULT_DATA_DIR { String::new() } else { format!(" --data-dir '{quoted}'") };
        let program = std::env::args().next().unwrap_or_else(|| "roomhub".into());
        format!(
            "Members: {url}\nAdmin:   {admin_url}\nConsole: {admin_url}/console\n\nNext, in another terminal, make a room:\n  {program} admin{data_dir} rooms create standup"
        )
    };
    // A hub whose output is closed should serve all the same.
    writeln!(std::io::stdout(), "{text}").ok();
}
