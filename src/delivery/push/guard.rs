//! Keeps pushes away from addresses that are not public, so that a route cannot reach into the hub's own network.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::Semaphore;
use url::{Host, Url};

const RESOLVE_PATIENCE: Duration = Duration::from_secs(5);
/// The system's resolver blocks a thread for each lookup, and a stranger chooses how long that takes.
static LOOKUPS: Semaphore = Semaphore::const_new(128);

/// From IANA's special-purpose registries: what is not globally reachable, or hides an IPv4 address that may not be.
static RESERVED: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
        192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
        ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    // Azure serves each machine's own configuration at an address that is public on paper.
    ranges.split_whitespace().chain(["168.63.129.16/32"]).map(|range| range.parse().expect("a range")).collect()
});

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum GuardError {
    #[error("the address is not public")]
    NotPublic,
    #[error("the host name does not resolve")]
    Unresolved,
}

/// As the HTTP client's resolver, it hands over only the addresses that it has checked. So the address that is
/// connected to is the one that was checked, however the name's answers change.
#[derive(Clone)]
pub(super) struct Guard {
    allowed: Arc<[IpNet]>,
}

impl Guard {
    pub(super) fn new(allowed: Vec<IpNet>) -> Self {
        Self { allowed: allowed.into() }
    }

    fn permits(&self, address: IpAddr) -> bool {
        let address = carried_ipv4(address).map_or(address, IpAddr::V4);
        let is_in = |ranges: &[IpNet]| ranges.iter().any(|range| range.contains(&address));
        is_in(&self.allowed) || !is_in(&RESERVED)
    }

    /// Checks a URL that spells its address out, which the HTTP client connects to without asking its resolver.
    pub(super) fn literal(&self, url: &Url) -> Result<Option<IpAddr>, GuardError> {
        let address: IpAddr = match url.host() {
            Some(Host::Ipv4(address)) => address.into(),
            Some(Host::Ipv6(address)) => address.into(),
            _ => return Ok(None),
        };
        self.permits(address).then_some(Some(address)).ok_or(GuardError::NotPublic)
    }

    /// The addresses of `url` that may be connected to; at least one.
    pub(super) async fn addresses(&self, url: &Url) -> Result<Vec<IpAddr>, GuardError> {
        match self.literal(url)? {
            Some(address) => Ok(vec![address]),
            None => self.lookup(url.host_str().unwrap_or_default().to_owned()).await,
        }
    }

    async fn lookup(&self, host: String) -> Result<Vec<IpAddr>, GuardError> {
        let lookup = async {
            let permit = LOOKUPS.acquire().await.ok();
            let blocking = move || (std::net::ToSocketAddrs::to_socket_addrs(&(host, 0)), drop(permit)).0;
            tokio::task::spawn_blocking(blocking).await.ok()?.ok()
        };
        let found =
            tokio::time::timeout(RESOLVE_PATIENCE, lookup).await.ok().flatten().ok_or(GuardError::Unresolved)?;
        let permitted: Vec<_> = found.map(|address| address.ip()).filter(|address| self.permits(*address)).collect();
        if permitted.is_empty() { Err(GuardError::NotPublic) } else { Ok(permitted) }
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move {
            let addresses = guard.lookup(name.as_str().to_owned()).await?;
            Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0))) as Addrs)
        })
    }
}

/// The IPv4 address that packets to an IPv4-mapped or NAT64 address end up at.
fn carried_ipv4(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    let is_nat64 = address.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0];
    address.to_ipv4_mapped().or(is_nat64.then(|| Ipv4Addr::from_bits(address.to_bits() as u32)))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nothing here opens a connection or looks a name up.
    fn is_permitted(host: &str, allowed: &[&str]) -> bool {
        let guard = Guard::new(allowed.iter().map(|range| range.parse().unwrap()).collect());
        guard.literal(&format!("http://{host}/").parse().unwrap()).map(|address| address.unwrap()).is_ok()
    }

    #[test]
    fn what_is_not_public_is_refused_in_every_spelling() {
        let hosts = "0.0.0.0 10.1.2.3 100.64.0.1 100.127.255.255 127.0.0.1 169.254.169.254 172.16.0.1 172.31.255.255
            192.0.0.8 192.168.1.1 198.19.0.1 224.0.0.1 255.255.255.255 168.63.129.16 2130706433 0x7f.1 017700000001 127.1
            [::] [::1] [::ffff:127.0.0.1] [::10.0.0.1] [64:ff9b::a00:1] [64:ff9b:1::1] [100::1] [2001::1] [2001:db8::1]
            [2002:7f00:1::] [fc00::1] [fd00:ec2::254] [fe80::1] [ff02::1]";
        for host in hosts.split_whitespace() {
            assert!(!is_permitted(host, &[]), "{host}");
        }
    }

    #[test]
    fn the_neighbours_of_reserved_ranges_are_public() {
        let hosts =
            "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 223.255.255.255
            [2001:200::1] [2a00::1] [::ffff:11.0.0.0] [64:ff9b::b00:0]";
        for host in hosts.split_whitespace() {
            assert!(is_permitted(host, &[]), "{host}");
        }
    }

    #[test]
    fn an_allowed_range_opens_only_itself() {
        assert!(is_permitted("10.1.2.3", &["10.1.0.0/16"]) && is_permitted("[::ffff:10.1.2.3]", &["10.1.0.0/16"]));
        assert!(!is_permitted("10.2.0.0", &["10.1.0.0/16"]) && !is_permitted("[::1]", &["127.0.0.0/8"]));
    }
}
