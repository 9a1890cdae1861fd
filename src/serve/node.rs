//! Makes this process a node of its hub.

use std::fs::File;
use std::sync::Arc;
use std::time::Duration;

use actix::{Arbiter, ArbiterHandle};
use anyhow::ensure;
use tokio::sync::oneshot;

use super::data_dir::DataDir;
use crate::cluster::{Cluster, Link};
use crate::config::Config;
use crate::store::Store;
use crate::supervisor::Supervisor;

/// A node that has yet to [`join`], and the lock on its data directory. NATS's traffic runs on `arbiter`.
pub(super) async fn prepare(
    config: &Config,
    data: &DataDir<'_>,
    store: &Store,
    port: u16,
    arbiter: &ArbiterHandle,
) -> anyhow::Result<(Arc<Cluster>, Option<File>)> {
    let name = match &config.node_name {
        Some(name) => name.to_string(),
        None => format!("{}:{port}", hostname::get()?.to_string_lossy()),
    };
    let mut link = None;
    if config.nats.is_set() {
        ensure!(
            store.has_leases(),
            "a cluster needs Postgres; give every node the same --database-url, or remove --nats-url"
        );
        link = Some(Link::connect(&config.nats, &name, &data.master_key()?, arbiter.clone()).await?);
    }
    let (home, lock) = if store.has_leases() { data.home()?.unzip() } else { (None, None) };
    Ok((Cluster::new(store.clone(), name, home, Duration::from_secs(config.lease_seconds.into()), link), lock))
}

/// Returns once the node has asked for a lease, and goes on keeping one. That has a thread of its own, so that a node
/// is not taken for dead because it is busy.
pub(super) async fn join(supervisor: &Arc<Supervisor>) {
    let (cluster, supervisor) = (supervisor.services.cluster.clone(), supervisor.clone());
    let ((first_try, tried), keeper) = (oneshot::channel(), cluster.clone());
    Arbiter::new().spawn_fn(move || {
        actix::spawn(keeper.keep_lease(first_try, async move || supervisor.drop_rooms().await));
    });
    tried.await.ok();
    cluster.meet_peers().await;
}
