//! What counts as one machine when limits are kept by address.

use std::net::{IpAddr, Ipv6Addr};

/// An IPv4 address as it is, and an IPv6 address as its /64, all of which one machine can usually use.
pub(crate) fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !u128::from(u64::MAX)).into(),
        address => address,
    }
}
