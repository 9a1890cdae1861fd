//! The members' side of the hub: HTTP and WebSocket.
//!
//! It does all that can be done to a message without its room, on whichever thread holds the connection: parsing,
//! verifying and writing the entry out. The room is left with deciding and numbering.

mod addresses;
mod body;
mod cards;

mod deposits;
mod forwarded;
mod intake;
mod keys;
mod lanes;
mod listener;
mod messages;
mod pages;

mod routes;
mod ws;

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::addresses::Addresses;
use self::keys::Keys;
use self::lanes::Lanes;
pub(crate) use self::listener::bound_stalls;
use crate::config::Config;
use crate::supervisor::Supervisor;

pub(crate) struct Gateway {
    supervisor: Arc<Supervisor>,
    addresses: Addresses,
    keys: Arc<Keys>,
    lanes: Lanes,
    body_bytes: Arc<Semaphore>,
    signed_cards: cards::SignedCards,
    pair_keys: deposits::PairKeys,
    /// With no public URL configured, logins may name any loopback host with this port.
    loopback_port: Option<u16>,
    login_timeout: Duration,
    ping_every: Duration,
    /// How long a peer may leave what it is sent untaken, or a WebSocket message unfinished.
    stall_patience: Duration,
    /// The descriptors that the store and the threads need.
    own_files: usize,
    max_subscriptions: usize,
    closing: CancellationToken,
    /// Tells the connections that are open now to reconnect. It is cancelled with `closing`, or by itself.
    sending_away: Mutex<CancellationToken>,
    /// WebSocket connections, and HTTP requests that are being answered.
    busy: TaskTracker,
    /// Members' sockets that are open.
    sockets: TaskTracker,
}

impl Gateway {
    pub(crate) fn new(supervisor: Arc<Supervisor>, config: &Config, port: u16) -> Arc<Self> {
        let closing = CancellationToken::new();
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Arc::new(Self {
            addresses: Addresses::new(config),
            keys: Keys::new(supervisor.services.store.clone(), supervisor.services.cluster.clone()),
            lanes: Lanes::new(threads),
            body_bytes: Arc::new(Semaphore::new(body::HUB_BODY_BYTES)),
            signed_cards: cards::SignedCards::default(),
            pair_keys: deposits::PairKeys::default(),
            loopback_port: config.public_url.is_none().then_some(port),
            login_timeout: Duration::from_secs(config.login_timeout_seconds.into()),
            ping_every: Duration::from_secs(config.ping_seconds.into()),
            stall_patience: Duration::from_secs(config.stall_seconds.into()),
            own_files: 64 + 3 * config.database_pool as usize + 4 * threads,
            max_subscriptions: config.max_subscriptions,
            sending_away: closing.child_token().into(),
            closing,
            busy: TaskTracker::new(),
            sockets: TaskTracker::new(),
            supervisor,
        })
    }

    /// Keeps members from waiting on a node that the hub has left behind. Runs until it is dropped.
    pub(crate) async fn send_away_while_sidelined(&self) {
        let cluster = &self.supervisor.services.cluster;
        let mut doubts = cluster.doubts();
        while doubts.changed().await.is_ok() {
            if cluster.is_sidelined() {
                std::mem::replace(&mut *self.sending_away.lock(), self.closing.child_token()).cancel();
            }
        }
    }

    /// Tells every connection to reconnect, and waits until they and all answers are out.
    pub(crate) async fn close(&self) {
        self.closing.cancel();
        self.busy.close();
        self.busy.wait().await;
    }

    /// Forgets what is kept for clients who have gone.
    pub(crate) fn sweep(&self) {
        self.addresses.sweep();
        self.keys.sweep();
        self.lanes.sweep();
    }
}
