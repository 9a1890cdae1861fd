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
mod listener;
mod messages;
mod pages;
mod routes;
mod ws;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::addresses::Addresses;
use self::keys::Keys;
use crate::config::Config;
use crate::supervisor::Supervisor;

pub(crate) struct Gateway {
    supervisor: Arc<Supervisor>,
    addresses: Addresses,
    keys: Keys,
    body_bytes: Arc<Semaphore>,
    signed_cards: cards::SignedCards,
    pair_keys: deposits::PairKeys,
    /// With no public URL configured, logins may name any loopback host with this port.
    loopback_port: Option<u16>,
    login_timeout: Duration,
    max_subscriptions: usize,
    closing: CancellationToken,
    /// WebSocket connections, and HTTP requests that are being answered.
    busy: TaskTracker,
}

impl Gateway {
    pub(crate) fn new(supervisor: Arc<Supervisor>, config: &Config, port: u16) -> Arc<Self> {
        Arc::new(Self {
            addresses: Addresses::new(config),
            keys: Keys::new(supervisor.services.store.clone()),
            body_bytes: Arc::new(Semaphore::new(body::HUB_BODY_BYTES)),
            signed_cards: cards::SignedCards::default(),
            pair_keys: deposits::PairKeys::default(),
            loopback_port: config.public_url.is_none().then_some(port),
            login_timeout: Duration::from_secs(config.login_timeout_seconds.into()),
            max_subscriptions: config.max_subscriptions,
            closing: CancellationToken::new(),
            busy: TaskTracker::new(),
            supervisor,
        })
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
    }
}
