//! Lets several processes be one hub. Postgres says which nodes there are, through their [leases](lease), and NATS
//! carries their [messages](link). Nothing here elects, votes or gossips.
//!
//! NATS may lose a message and nothing is sent twice, so the promise is smaller: messages from one node to another
//! arrive in order, and both nodes learn of any that may not have. They then fall back on the store.
//!
//! A hub of one node is a cluster without peers, so the rest of the hub need not ask which it is in.

mod lease;
mod link;
mod nats;
mod packet;
mod peer;
mod roster;
mod topics;

use std::collections::BTreeMap;
use std::hash::{BuildHasher as _, BuildHasherDefault, DefaultHasher};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::RwLock;
use roomhub_protocol::Did;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

pub(crate) use self::link::Link;
pub(crate) use self::nats::NatsSettings;
pub(crate) use self::peer::Peer;
pub(crate) use self::roster::{Footing, Listed};
pub(crate) use self::topics::Topic;
use crate::clock;
use crate::store::{Node, NodeId, NodeState, Store};

/// How often a node renews its lease, and tells each peer that it is still there.
const BEAT: Duration = Duration::from_millis(500);

/// This node, and what it knows of the others.
pub(crate) struct Cluster {
    store: Store,
    /// As it would ask for a lease now.
    me: RwLock<Node>,
    lease_span: Duration,
    standing: RwLock<Standing>,
    link: Option<Link>,
    /// The leases as they were last read, oldest first.
    nodes: RwLock<Vec<Node>>,
    peers: RwLock<BTreeMap<NodeId, Arc<Peer>>>,
    listeners: topics::Listeners,
    on_loss: OnceLock<Box<dyn Fn(NodeId) + Send + Sync>>,
    doubts: watch::Sender<()>,
    /// Asks for the leases to be read now.
    look: Notify,
    /// Set while it leaves its rooms to nodes that it cannot reach, and that can reach each other.
    is_left_out: AtomicBool,
    is_leaving: AtomicBool,
    has_left: AtomicBool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Standing {
    /// It has no lease, and is asking for one.
    Outside,
    /// The node of this name has the hub, and one of the two cannot share it.
    Standby(String),
    /// The database will not count the lease as lapsed before `until`. On SQLite it never does.
    Holding { until: Option<Instant> },
}

impl Cluster {
    /// `home` names the data directory, if this process has it to itself. Without a `link` the node is the only one.
    pub(crate) fn new(
        store: Store,
        name: String,
        home: Option<String>,
        lease_span: Duration,
        link: Option<Link>,
    ) -> Arc<Self> {
        let now = clock::now_ms();
        let me = Node {
            id: NodeId::new(now),
            name,
            home,
            is_clustered: link.is_some(),
            version: env!("CARGO_PKG_VERSION").into(),
            state: NodeState::Serving,
            started_at: now,
            expires_at: 0,
            is_lapsed: false,
        };
        let standing = if store.has_leases() {
            store.fence_with(me.id);
            Standing::Outside
        } else {
            Standing::Holding { until: None }
        };
        Arc::new(Self {
            store,
            nodes: vec![me.clone()].into(),
            me: me.into(),
            lease_span,
            standing: standing.into(),
            link,
            peers: RwLock::default(),
            listeners: topics::Listeners::default(),
            on_loss: OnceLock::new(),
            doubts: watch::Sender::new(()),
            look: Notify::new(),
            is_left_out: AtomicBool::new(false),
            is_leaving: AtomicBool::new(false),
            has_left: AtomicBool::new(false),
        })
    }

    /// Whether rooms may live on other nodes.
    pub(crate) fn is_shared(&self) -> bool {
        self.link.is_some()
    }

    /// This node's current or latest lease.
    pub(crate) fn id(&self) -> NodeId {
        self.me.read().id
    }

    /// Whether no other node can have taken this one's rooms. Only then may they answer from memory, or push.
    pub(crate) fn holds_lease(&self) -> bool {
        matches!(*self.standing.read(), Standing::Holding { until } if until.is_none_or(|end| Instant::now() < end))
    }

    pub(crate) async fn until_lease_is_held(&self) {
        while !self.holds_lease() {
            tokio::time::sleep(BEAT).await;
        }
    }

    /// Why this node should be sent no members, if it should not.
    pub(crate) fn unreadiness(&self) -> Option<String> {
        let standing = self.standing.read().clone();
        match standing {
            Standing::Standby(active) => Some(format!("this node is a standby for the node {active:?}")),
            _ if self.is_left_out() => Some("this node cannot reach the others over NATS".into()),
            _ if self.holds_lease() => None,

            _ => Some("this node has yet to renew its lease in the database".into()),
        }
    }

    /// Whether the hub seems to be going on without this node, whose members should then connect to another. While the
    /// database is down for all, they are as well off here.
    pub(crate) fn is_sidelined(&self) -> bool {
        let is_standby = matches!(*self.standing.read(), Standing::Standby(_));

        is_standby || self.is_left_out() || (!self.holds_lease() && self.state() != NodeState::Serving)
    }

    /// Whether this node does the work that time starts. It is the oldest one's. Two may briefly both think so, which
    /// costs nothing: that work goes through the rooms' owners, or can be repeated.
    pub(crate) fn keeps_time(&self) -> bool {
        let oldest = self.nodes.read().iter().find(|node| node.state != NodeState::Leaving).map(|node| node.id);
        self.holds_lease() && !self.is_left_out() && oldest == Some(self.id())
    }

    /// Who should own `room` if nobody does. Rendezvous hashing spreads rooms evenly, and brings a room that has slept
    /// back to the node that remembers its reads.
    pub(crate) fn candidate_for(&self, room: Did) -> Option<NodeId> {
        let (me, nodes) = (self.id(), self.nodes.read());
        let can_take = |node: &&Node| match node.id == me {
            true => !self.is_leaving.load(Ordering::Relaxed) && !self.is_left_out(),
            false => node.state != NodeState::Leaving && !node.is_lapsed && self.peer(node.id).is_some(),
        };
        let weight = |node: &NodeId| BuildHasherDefault::<DefaultHasher>::default().hash_one((room, node));
        nodes.iter().filter(can_take).map(|node| node.id).max_by_key(weight)
    }

    /// The node `id`, if messages pass both ways between it and this one.
    pub(crate) fn peer(&self, id: NodeId) -> Option<Arc<Peer>> {
        self.peers.read().get(&id).filter(|peer| peer.is_reachable()).cloned()
    }

    /// Has `handle` called when messages to or from a node may have been lost, before any later one is delivered.
    pub(crate) fn on_loss(&self, handle: impl Fn(NodeId) + Send + Sync + 'static) {
        self.on_loss.get_or_init(|| Box::new(handle));
    }

    /// Changes whenever nodes come or go, and again and again while news from one of them may not arrive. Whoever keeps
    /// in memory what another node can change must then ask the store.
    pub(crate) fn doubts(&self) -> watch::Receiver<()> {
        self.doubts.subscribe()
    }

    fn doubt(&self) {
        self.doubts.send_replace(());
    }

    fn is_left_out(&self) -> bool {
        self.is_left_out.load(Ordering::Relaxed)
    }

    fn state(&self) -> NodeState {
        let peers = self.peers.read();
        if self.is_leaving.load(Ordering::Relaxed) {
            NodeState::Leaving
        } else if self.link.as_ref().is_some_and(|link| !link.is_connected()) {
            NodeState::CutOff
        } else if !peers.is_empty() && !peers.values().any(|peer| peer.is_reachable()) {
            NodeState::Isolated
        } else {
            NodeState::Serving
        }
    }
}
