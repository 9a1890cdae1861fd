//! What time starts. Everything that is due is found in the store through an index, so it happens after a restart
//! too, and a room with nothing due is never looked at.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use roomhub_protocol::Refusal;
use tokio::sync::watch;

use crate::clock;
use crate::cluster::Cluster;
use crate::room::{Command, Services};
use crate::store::{Chore, Listing, Room, Store, StoreError};
use crate::supervisor::Supervisor;
use crate::telemetry::Trace;

const ROOMS_AT_ONCE: usize = 256;
const TICKS_IN_FLIGHT: usize = 16;

/// Runs until it is dropped.
pub(crate) async fn run(supervisor: Arc<Supervisor>, audit_days: u32) {
    let Services { store, cluster, .. } = &supervisor.services;
    tokio::join!(
        repeat(cluster, "deadlines", 1, async || deadlines(&supervisor).await),
        repeat(cluster, "flows and leases", 1, async || overdue(&supervisor).await),
        repeat(cluster, "erasure", 2, async || erasure(&supervisor).await),
        repeat(cluster, "tenant deletion", 2, async || tenant_deletion(&supervisor).await),
        repeat(cluster, "owed pushes", 10, async || owed_pushes(&supervisor).await.map(|()| false)),
        repeat(cluster, "expiry", 2, async || store.run(Chore::Expire).await.map(|()| false)),
        repeat(cluster, "audit", 10, async || prune_audit(store, audit_days).await.map(|()| false)),
        quotas(&supervisor),
    );
}

/// Runs `job` every so many seconds, again at once while it says that there is more to do, and soon after nodes come or
/// go. One node of a cluster does this for all.
async fn repeat(cluster: &Cluster, name: &str, seconds: u64, job: impl AsyncFn() -> Result<bool, StoreError>) {
    let mut doubts = cluster.doubts();
    loop {
        let has_more = if cluster.keeps_time() { job().await } else { Ok(false) };
        if !matches!(has_more.inspect_err(|error| tracing::warn!(job = name, %error, "a job failed")), Ok(true)) {
            pause(&mut doubts, seconds).await;
        }
    }
}

/// Waits up to that many seconds, or only one if there are `doubts`. The waits differ, so that the jobs do not all ask the
/// store in the same instant, ahead of members' posts.
async fn pause(doubts: &mut watch::Receiver<()>, seconds: u64) {
    tokio::time::sleep(Duration::from_millis(rand::random_range(750..=1000))).await;
    tokio::time::timeout(Duration::from_secs(seconds - 1), doubts.changed()).await.ok();
}

/// Sets this node's accounts right from the store.
async fn quotas(supervisor: &Supervisor) {
    let mut doubts = supervisor.services.cluster.doubts();
    loop {
        pause(&mut doubts, 60).await;
        if let Err(error) = supervisor.services.accounts.reconcile().await {
            tracing::warn!(job = "quotas", %error, "a job failed");
        }
    }
}

async fn prune_audit(store: &Store, days: u32) -> Result<(), StoreError> {
    let before = clock::now_ms().saturating_sub(u64::from(days) * 24 * 3600 * 1000);
    if days == 0 { Ok(()) } else { store.run(Chore::PruneAudit(before)).await }
}

/// Tells rooms that a deadline may have come: to idle out, to be erased, or to prune.
async fn deadlines(supervisor: &Arc<Supervisor>) -> Result<bool, StoreError> {
    let due = supervisor.services.store.due(clock::now_ms(), ROOMS_AT_ONCE).await?;
    let is_full = due.len() == ROOMS_AT_ONCE;
    let ticks: Vec<_> =
        stream::iter(due).map(|room| tick(supervisor, room)).buffer_unordered(TICKS_IN_FLIGHT).collect().await;
    Ok(ticks.contains(&Ok(true)) || (is_full && ticks.iter().any(Result::is_ok)))
}

/// Gives whether the room is behind with its pruning.
async fn tick(supervisor: &Arc<Supervisor>, room: Room) -> Result<bool, Refusal> {
    let (mut oldest, mut is_behind) = (Vec::new(), false);
    if let Some(retention) = room.retention_seconds {
        oldest = supervisor.services.store.oldest(&room).await?;
        // A second's grace lets a busy room's entries gather into batches.
        is_behind = oldest.last().is_some_and(|entry| entry.at + (u64::from(retention) + 1) * 1000 < clock::now_ms());
    }
    supervisor.send(room.did, Command::Tick { oldest }, &Trace::default())?.await?;
    Ok(is_behind)
}

/// Tells rooms of their flows' deadlines and their missions' leases that have passed.
async fn overdue(supervisor: &Arc<Supervisor>) -> Result<bool, StoreError> {
    let overdue = supervisor.services.store.overdue(clock::now_ms(), ROOMS_AT_ONCE).await?;
    let is_full = overdue.len() >= ROOMS_AT_ONCE;
    let tell = async |(room, timed)| supervisor.send(room, Command::Due(timed), &Trace::default())?.await;
    let told: Vec<_> = stream::iter(overdue).map(tell).buffer_unordered(TICKS_IN_FLIGHT).collect().await;
    Ok(is_full && told.iter().any(Result::is_ok))
}

/// Deletes the rows of rooms that are gone.
async fn erasure(supervisor: &Supervisor) -> Result<bool, StoreError> {
    let store = &supervisor.services.store;
    let rooms = store.erasures(ROOMS_AT_ONCE).await?;
    for room in &rooms {
        store.run(Chore::Erase(*room)).await?;
    }
    Ok(!rooms.is_empty())
}

/// Goes on with tenants that had more than one call could delete.
async fn tenant_deletion(supervisor: &Arc<Supervisor>) -> Result<bool, StoreError> {
    let mut has_more = false;
    for tenant in supervisor.services.store.tenants(true, None, 16).await?.items {
        has_more |= supervisor.clear_tenant(&tenant.id).await.is_ok();
    }
    Ok(has_more)
}

/// Wakes the rooms that were pushing when their node, or they themselves, stopped.
async fn owed_pushes(supervisor: &Arc<Supervisor>) -> Result<(), StoreError> {
    let mut cursor = None;
    loop {
        let owing = supervisor.services.store.rooms(Listing::OwingPushes, cursor, ROOMS_AT_ONCE).await?;
        owing.items.iter().for_each(|room| supervisor.rouse(room.did));
        if owing.next.is_none() {
            return Ok(());
        }
        cursor = owing.items.last().map(|room| room.key);
    }
}
