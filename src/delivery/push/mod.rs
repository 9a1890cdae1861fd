//! Pushes the envelope form to members' own endpoints and relays: in order, at least once, from a stored cursor.
//!
//! Each route has a [worker](worker) that lives as long as its room is awake, and a room stays awake while it owes a
//! push. Routes are strangers' URLs, so every request passes the [guard](guard) and waits for a [slot](slots).

mod guard;
mod handover;
mod http;
mod schedule;
mod slots;
mod verdict;
mod worker;

use std::sync::Arc;

use ipnet::IpNet;
use roomhub_protocol::room::route::Route;
use roomhub_protocol::{Reason, Refusal};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use self::guard::{Guard, GuardError};
use self::handover::Handovers;
use self::http::Http;
use self::slots::Slots;
use super::Feed;
use crate::cluster::Cluster;
use crate::store::Routing;

/// What all push workers share.
pub(crate) struct Push {
    guard: Guard,
    http: Http,
    slots: Slots,
    handovers: Handovers,
    /// Anyone can ask for a route to be vetted, so those lookups must not crowd out the ones for pushes.
    vettings: Semaphore,
    cluster: Arc<Cluster>,
}

impl Push {
    /// `allowed` opens address ranges that are not public.
    pub(crate) fn new(allowed: Vec<IpNet>, proxy: Option<Url>, cluster: Arc<Cluster>) -> Self {
        let guard = Guard::new(allowed);
        Self {
            http: Http::new(guard.clone(), proxy),
            guard,
            slots: Slots::default(),
            handovers: Handovers::default(),
            vettings: Semaphore::new(16),
            cluster,
        }
    }

    /// Refuses a route that could never be served. A name that does not resolve just now is given the benefit of the
    /// doubt, since every connection is checked again.
    pub(crate) async fn vet(&self, route: &Route) -> Result<(), Refusal> {
        if let Route::Relay { enc_pub, .. } = route
            && enc_pub.is_weak()
        {
            return Err(Refusal::new(Reason::InvalidParams, "`enc_pub` is of low order, so it would hide nothing"));
        }
        let endpoint = route.endpoint();
        let checked = match self.vettings.try_acquire() {
            Ok(_turn) => self.guard.addresses(&endpoint).await.map(drop),
            Err(_) => self.guard.literal(&endpoint).map(drop),
        };
        match checked {
            Err(GuardError::NotPublic) => Err(Refusal::new(
                Reason::RouteRefused,
                "the hub pushes only to public addresses; use one, or ask its operator for --allow-route-net",
            )),
            Ok(()) | Err(GuardError::Unresolved) => Ok(()),
        }
    }

    /// Starts pushing to a route, until the handle is dropped.
    pub(crate) fn spawn(self: &Arc<Self>, feed: &Arc<Feed>, routing: &Arc<Routing>) -> AbortOnDropHandle<()> {
        AbortOnDropHandle::new(crate::telemetry::spawn(
            worker::Worker::new(self.clone(), feed.clone(), routing.clone()).run(),
        ))
    }

    /// Forgets hosts that nothing is being pushed to, and workers that have long stopped.
    pub(crate) fn sweep(&self) {
        self.slots.sweep();
        self.handovers.sweep();
    }
}
