//! Bounds what one client address can make the hub do without proving that it is a member.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use actix_http::RequestHead;
use dashmap::DashMap;
use ipnet::IpNet;
use roomhub_protocol::{Did, Reason, Refusal};

use crate::clock;
use crate::config::Config;
use crate::network::network_of;
use crate::pace::{Pace, Rate};

/// Whose budget a request is held against.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Client {
    address: IpAddr,
    /// The member whom the request claims to be from. Each has a budget apart, so that a stranger who shares their
    /// address cannot lock them out.
    member: Option<Did>,
}

impl Client {
    pub(super) fn claiming(self, member: Option<Did>) -> Self {
        Self { member, ..self }
    }
}

pub(super) struct Addresses {
    trusted_proxies: Vec<IpNet>,
    rate: Rate,
    max_pending_logins: usize,
    paces: DashMap<Client, Pace>,
    /// Counted by the [`PendingLogin`]s that share each value.
    pending_logins: DashMap<IpAddr, Arc<()>>,
}

/// Held by a WebSocket connection until it logs in.
pub(super) struct PendingLogin(#[expect(dead_code, reason = "it counts by being held")] Arc<()>);

impl Addresses {
    pub(super) fn new(config: &Config) -> Self {
        let is_limited = config.post_rate > 0;
        Self {
            trusted_proxies: config.trusted_proxy.clone(),
            rate: Rate::per_second(if is_limited { config.address_rate } else { 0 }),
            max_pending_logins: if is_limited { config.max_pending_logins as usize } else { usize::MAX },
            paces: DashMap::new(),
            pending_logins: DashMap::new(),
        }
    }

    /// The nearest hop that is not one of our proxies. Whatever stands before it in the header is that hop's own claim.
    pub(super) fn client(&self, request: &RequestHead) -> Client {
        let mut address = request.peer_addr.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip());
        let headers = request.headers.get_all("x-forwarded-for").rev();
        let mut hops = headers.flat_map(|header| header.as_bytes().rsplit(|byte| *byte == b',')).map_while(parse_hop);
        while self.trusted_proxies.iter().any(|proxy| proxy.contains(&address.to_canonical()))
            && let Some(hop) = hops.next()
        {
            address = hop;
        }
        Client { address: network_of(address), member: None }
    }

    /// Refuses a client whose budget is spent, without spending any.
    pub(super) fn check(&self, client: Client) -> Result<(), Refusal> {
        if self.rate.per_second == 0 {
            return Ok(());
        }
        let pace = self.paces.get(&client).map(|pace| *pace).unwrap_or_default();
        pace.spend(self.rate, clock::now_ms()).map(drop).map_err(too_many_requests)
    }

    pub(super) fn spend(&self, client: Client) -> Result<(), Refusal> {
        if self.rate.per_second > 0 {
            let mut pace = self.paces.entry(client).or_default();
            *pace = pace.spend(self.rate, clock::now_ms()).map_err(too_many_requests)?;
        }
        Ok(())
    }

    /// Holds a request that is already answered against the budget.
    pub(super) fn charge(&self, client: Client) {
        self.spend(client).ok();
    }

    pub(super) fn begin_login(&self, client: Client) -> Result<PendingLogin, Refusal> {
        self.check(client)?;
        let pending = self.pending_logins.entry(client.address).or_default();
        if Arc::strong_count(&pending) > self.max_pending_logins {
            let refusal =
                Refusal::new(Reason::RateLimited, "too many connections from your address have not logged in");
            return Err(refusal.retry_in(Duration::from_secs(1)));
        }
        Ok(PendingLogin(pending.clone()))
    }

    pub(super) fn sweep(&self) {
        let now = clock::now_ms();
        self.paces.retain(|_, pace| !pace.is_rested(now));
        self.pending_logins.retain(|_, pending| Arc::strong_count(pending) > 1);
    }
}

fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().ok().or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()))
}

fn too_many_requests(wait: Duration) -> Refusal {
    Refusal::new(Reason::RateLimited, "too many requests from your address were not a member's; wait and retry")
        .retry_in(wait)
}
