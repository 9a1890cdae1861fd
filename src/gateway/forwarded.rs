//! Finds a request's client behind the operator's proxies.

use std::net::{IpAddr, SocketAddr};

use ipnet::IpNet;

/// The nearest hop that is not one of the `proxies`, given the `peer` and the values of its `X-Forwarded-For` headers.
/// Whatever stands before that hop is its own claim, and is not read.
pub(super) fn client_address<'a>(
    peer: IpAddr,
    headers: impl DoubleEndedIterator<Item = &'a [u8]>,
    proxies: &[IpNet],
) -> IpAddr {
    let mut hops = headers.rev().flat_map(|header| header.rsplit(|byte| *byte == b',')).map_while(parse_hop);
    let mut address = peer;
    while proxies.iter().any(|proxy| proxy.contains(&address.to_canonical()))
        && let Some(hop) = hops.next()
    {
        address = hop;
    }
    address
}

fn parse_hop(hop: &[u8]) -> Option<IpAddr> {
    let hop = str::from_utf8(hop).ok()?.trim();
    hop.parse().ok().or_else(|| Some(hop.parse::<SocketAddr>().ok()?.ip()))
}
