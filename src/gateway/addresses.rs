//! Bounds what one client address can make the hub do without proving that it is a member.

use std::net::{IpAddr, Ipv4Addr};

use std::time::Duration;

use actix_http::RequestHead;
use dashmap::DashMap;
use ipnet::IpNet;
use roomhub_protocol::{Did, Reason, Refusal};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::clock;
use crate::config::Config;
use crate::keyed::Keyed;
use crate::network::network_of;
use crate::pace::{Pace, Rate};

/// How fast an address is told of its refusals. Each costs the hub a little, and a client may ignore them all.
const REFUSAL_RATE: Rate = Rate { per_second: 1000, burst: 256 };
/// No pause for that is longer than a second.
const REFUSAL_DEBT: Rate = Rate { burst: REFUSAL_RATE.burst + REFUSAL_RATE.per_second, ..REFUSAL_RATE };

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

    pub(super) fn is_member(self) -> bool {
        self.member.is_some()
    }

    /// A member who has logged in. Nobody else can spend this budget.
    pub(super) fn proven(member: Did) -> Self {
        Self { address: Ipv4Addr::UNSPECIFIED.into(), member: Some(member) }
    }
}

/// What an address can hold on to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Holding {
    /// A connection that has not logged in.
    PendingLogin,
    /// One that has, but that no room has yet taken for a member's. Identities are free, so a login proves nothing.
    Stranger,
    /// The bytes of requests' bodies, and of WebSocket messages that are still arriving.
    BodyBytes,
    /// A connection that is not a WebSocket, of which the address may have `most`.
    Http { most: usize },
}

pub(super) struct Addresses {
    trusted_proxies: Vec<IpNet>,
    is_limited: bool,
    rate: Rate,
    max_pending_logins: usize,
    paces: DashMap<Client, Pace>,
    refusals: DashMap<IpAddr, Pace>,
    holdings: Keyed<(IpAddr, Holding)>,
}

impl Addresses {
    pub(super) fn new(config: &Config) -> Self {
        let is_limited = config.post_rate > 0;
        Self {
            trusted_proxies: config.trusted_proxy.clone(),
            is_limited,
            rate: Rate::per_second(if is_limited { config.address_rate } else { 0 }),
            max_pending_logins: config.max_pending_logins as usize,
            paces: DashMap::new(),
            refusals: DashMap::new(),
            holdings: Keyed::default(),
        }
    }

    pub(super) fn client(&self, request: &RequestHead) -> Client {
        let peer = request.peer_addr.map_or(Ipv4Addr::UNSPECIFIED.into(), |peer| peer.ip());
        let headers = request.headers.get_all("x-forwarded-for").map(|header| header.as_bytes());
        let address = super::forwarded::client_address(peer, headers, &self.trusted_proxies);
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

    /// Counts a refusal, and gives how long the client's connection should now be left waiting, if at all.
    pub(super) fn pause_after_refusal(&self, client: Client) -> Option<Duration> {
        let (mut pace, now) =
            (self.is_limited.then(|| self.refusals.entry(client.address).or_default())?, clock::now_ms());
        // The bound matters when the clock is set back.
        let pause = pace.spend(REFUSAL_RATE, now).err().map(|pause| pause.min(Duration::from_secs(1)));
        *pace = pace.spend(REFUSAL_DEBT, now).unwrap_or(*pace);
        pause
    }

    /// Takes one of the `most` HTTP connections that `peer` may have. A proxy may have any number.
    pub(super) fn hold_connection(&self, peer: IpAddr, most: usize) -> Result<Option<OwnedSemaphorePermit>, Refusal> {
        let is_proxy = self.trusted_proxies.iter().any(|proxy| proxy.contains(&peer.to_canonical()));
        let client = Client { address: network_of(peer), member: None };
        (!is_proxy).then(|| self.hold(client, Holding::Http { most }, 1)).transpose()
    }

    /// Takes `amount` of what the address may hold at once, until the result is dropped.
    pub(super) fn hold(&self, client: Client, what: Holding, amount: u32) -> Result<OwnedSemaphorePermit, Refusal> {
        let (most, detail) = match what {
            Holding::PendingLogin => {
                (self.max_pending_logins, "too many connections from your address have not logged in")
            }
            Holding::Stranger => {
                (16 * self.max_pending_logins, "too many connections from your address are in no room")
            }
            Holding::BodyBytes => (32 << 20, "too many large requests from your address are under way"),
            Holding::Http { most } => (most, "too many connections from your address are open"),
        };
        let share =
            self.holdings.get((client.address, what), if self.is_limited { most } else { Semaphore::MAX_PERMITS });
        let too_many = |_| Refusal::new(Reason::RateLimited, detail).retry_in(Duration::from_secs(1));
        share.try_acquire_many_owned(amount).map_err(too_many)
    }

    pub(super) fn sweep(&self) {
        let now = clock::now_ms();
        self.paces.retain(|_, pace| !pace.is_rested(now));
        self.refusals.retain(|_, pace| !pace.is_rested(now));
        self.holdings.sweep();
    }
}

fn too_many_requests(wait: Duration) -> Refusal {
    Refusal::new(
        Reason::RateLimited,
        "too many requests from your address were refused or not a member's; wait and retry",
    )
    .retry_in(wait)
}
