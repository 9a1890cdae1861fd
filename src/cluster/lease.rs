//! Takes this node's lease, renews it, and ends those of nodes that have stopped renewing theirs.
//!
//! The store fences writes by itself. The time that is kept here only stops a node from answering out of stale memory.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::future::join_all;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, timeout};

use super::{BEAT, Cluster, Standing, Topic};
use crate::clock;
use crate::store::{Node, NodeId, NodeState, StoreError};
use crate::telemetry::METRICS;

/// What the loop remembers from one beat to the next.
struct Tenure {
    cluster: Arc<Cluster>,
    /// Until it has had a lease, one of the same data directory is that of a process which has ended.
    is_first: bool,
    /// When the database last failed to answer. Others may then have been unable to renew too.
    failed_at: Option<Instant>,
    /// Since when another node has been better connected than this one, and when that one's lease was to end then.
    cut_off_since: Option<(Instant, u64)>,
    /// For the task that ends them, which may take longer than a beat.
    lapsed: watch::Sender<Vec<NodeId>>,
}

impl Cluster {
    /// Keeps a lease until the node leaves. `first_try` hears when it has first asked for one. After losing a lease it
    /// waits for `drop_rooms`, which must leave no room in memory and no write under way, before it takes another.
    pub(crate) async fn keep_lease(self: Arc<Self>, first_try: oneshot::Sender<()>, drop_rooms: impl AsyncFn()) {
        if !self.store.has_leases() {
            METRICS.lease_held.set(1);
            return METRICS.nodes.set(1);
        }
        let (lapsed, to_end) = watch::channel(Vec::new());
        actix::spawn(self.clone().end_lapsed(to_end));
        let mut tenure = Tenure { cluster: self.clone(), is_first: true, failed_at: None, cut_off_since: None, lapsed };
        let mut first_try = Some(first_try);
        while !self.has_left.load(Ordering::Relaxed) {
            let is_holding = matches!(*self.standing.read(), Standing::Holding { .. });
            let beat = if is_holding { tenure.renew(&drop_rooms).await } else { tenure.take().await };
            if let Err(error) = beat {
                // Once for each outage.
                if tenure.failed_at.is_none_or(|at| at.elapsed() > 2 * self.lease_span + 10 * BEAT) {
                    tracing::warn!(%error, "cannot reach the database to keep this node's lease");
                }
                tenure.failed_at = Some(Instant::now());
            }
            drop(first_try.take());
            METRICS.lease_held.set(f64::from(self.holds_lease()));
            if !self.reaches_every_peer() || !self.holds_lease() || self.is_left_out() {
                self.doubt();
            }
            // The first pause bounds how often others can make this node look.
            tokio::time::sleep(BEAT / 25).await;
            timeout(BEAT, self.look.notified()).await.ok();
        }
    }

    async fn end_lapsed(self: Arc<Self>, mut lapsed: watch::Receiver<Vec<NodeId>>) {
        while lapsed.changed().await.is_ok() {
            let nodes = lapsed.borrow_and_update().clone();
            for ended in join_all(nodes.iter().map(|node| self.store.end_lapsed_lease(*node))).await {
                match ended {
                    Ok(()) => self.look.notify_one(),
                    Err(error) => tracing::warn!(%error, "cannot yet end a lease that has lapsed"),
                }
            }
        }
    }

    /// Asks the other nodes to give this one no more rooms.
    pub(crate) fn begin_leaving(&self) {
        self.is_leaving.store(true, Ordering::Relaxed);
        self.look.notify_one();
    }

    /// Frees this node's rooms for the others at once. None of them may be awake here, and no answer may be owed.
    pub(crate) async fn hand_over(&self) {
        if self.is_shared() {
            if let Err(error) = self.store.release_all(self.id()).await {
                tracing::warn!(%error, "cannot hand rooms over, so they move when this node's lease lapses");
            }
            self.peers.read().values().for_each(|peer| peer.send(Topic::HandedOver, &()));
            self.say_goodbye().await;
        }
    }

    /// Has `send_on` called when a node has handed its rooms over. What it has not answered by then, it never ran.
    pub(crate) fn on_hand_over(self: &Arc<Self>, send_on: impl Fn(NodeId) + Send + Sync + 'static) {
        let cluster = self.clone();
        self.listen(Topic::HandedOver, move |peer, ()| {
            peer.part_for_good();
            send_on(peer.id);
            cluster.lose(peer);
        });
    }

    /// Ends this node's lease, so that nobody waits for it to lapse.
    pub(crate) async fn leave(&self) {
        self.has_left.store(true, Ordering::Relaxed);
        if self.store.has_leases() {
            self.store.end_lease(self.id()).await.ok();
        }
    }

    /// Counts a lease from when it was asked for, less a margin for clocks that run at different speeds.
    fn hold_from(&self, asked_at: Instant) {
        let was_held = self.holds_lease();
        *self.standing.write() = Standing::Holding { until: Some(asked_at + self.lease_span.mul_f32(0.95)) };
        if !was_held {
            self.doubt();
        }
    }

    fn learn(self: &Arc<Self>, nodes: Vec<Node>) {
        METRICS.nodes.set(nodes.len() as f64);
        let ids: Vec<_> = nodes.iter().map(|node| node.id).collect();
        let presence = |node: &Node| (node.id, node.state == NodeState::Leaving);
        let is_as_before = self.nodes.read().iter().map(presence).eq(nodes.iter().map(presence));
        *self.nodes.write() = nodes;
        if !is_as_before {
            self.keep_peers(&ids);
            self.doubt();
        }
    }
}

impl Tenure {
    async fn take(&mut self) -> Result<(), StoreError> {
        let cluster = self.cluster.clone();
        if cluster.is_leaving.load(Ordering::Relaxed) {
            return Ok(());
        }
        let mut me = cluster.me.read().clone();
        for node in cluster.store.nodes().await? {
            if node.id == me.id || (self.is_first && node.home.is_some() && node.home == me.home) {
                cluster.store.end_lease(node.id).await?;
            } else if node.is_lapsed && self.trusts_lapses() {
                cluster.store.end_lapsed_lease(node.id).await?;
            }
        }

        (me.id, me.state) = (NodeId::new(clock::now_ms()), NodeState::Serving);
        *cluster.me.write() = me.clone();
        cluster.store.fence_with(me.id);
        let asked_at = Instant::now();
        let is_taken = cluster.store.take_lease(&me, cluster.lease_span).await?;
        let nodes = cluster.store.nodes().await?;
        if is_taken {
            tracing::info!(node = me.name, nodes = nodes.len(), "this node holds a lease");
            self.is_first = false;
            cluster.receive_as(me.id);
            cluster.learn(nodes);
            cluster.hold_from(asked_at);
        } else if let Some(active) = nodes.into_iter().next() {
            let standby = Standing::Standby(active.name.clone());
            if std::mem::replace(&mut *cluster.standing.write(), standby.clone()) != standby {
                tracing::warn!(
                    active = active.name,
                    "this node is a standby, and takes over when the active one's lease ends; to serve together, give every node --nats-url"
                );
            }
        }
        Ok(())
    }

    async fn renew(&mut self, drop_rooms: &impl AsyncFn()) -> Result<(), StoreError> {
        let cluster = self.cluster.clone();
        let state = cluster.state();
        let (me, asked_at) = (Node { state, ..cluster.me.read().clone() }, Instant::now());
        let Some(nodes) = cluster.store.renew_lease(&me, cluster.lease_span).await? else {
            if state != NodeState::Leaving {
                tracing::warn!("this node's lease lapsed and its rooms have moved; it asks for a new one");
                METRICS.leases_lost.increment(1);
            }
            self.step_down(drop_rooms).await;
            return Ok(());
        };
        cluster.hold_from(asked_at);

        let lapsed: Vec<_> = nodes.iter().filter(|node| node.is_lapsed).map(|node| node.id).collect();
        if !lapsed.is_empty() && self.trusts_lapses() {
            self.lapsed.send_replace(lapsed);
        }
        let is_left_out = self.is_left_out(state, &nodes);
        cluster.learn(nodes);
        if !cluster.is_left_out.swap(is_left_out, Ordering::Relaxed) && is_left_out {
            tracing::warn!("this node cannot reach the others over NATS, so it gives them its rooms");
            self.step_down(drop_rooms).await;
            cluster.store.end_lease(me.id).await?;
        }
        Ok(())
    }

    /// Whether another node has been better connected than this one for a lease's time. One that has died still seems so,
    /// but does not renew.
    fn is_left_out(&mut self, state: NodeState, nodes: &[Node]) -> bool {
        let better = nodes.iter().filter(|node| node.state < state && !node.is_lapsed);
        let Some(expiry) = better.map(|node| node.expires_at).max().filter(|_| state != NodeState::Leaving) else {
            self.cut_off_since = None;
            return false;
        };
        let (since, first_expiry) = *self.cut_off_since.get_or_insert((Instant::now(), expiry));
        self.cluster.is_left_out() || (since.elapsed() > self.cluster.lease_span && expiry > first_expiry)
    }

    async fn step_down(&self, drop_rooms: &impl AsyncFn()) {
        *self.cluster.standing.write() = Standing::Outside;
        self.cluster.learn(Vec::new());
        drop_rooms().await;
        self.cluster.look.notify_one();
    }

    /// After an outage of the database every lease has lapsed, and each node gets a lease's time to renew its own.
    fn trusts_lapses(&self) -> bool {
        self.failed_at.is_none_or(|at| at.elapsed() > self.cluster.lease_span)
    }
}
