//! A packet from NATS, which anyone who can use that server may have made.

#[allow(dead_code, clippy::useless_conversion, reason = "the link uses the rest, and a `NodeId` of its own")]
#[path = "../../../src/cluster/packet.rs"]
mod packet;

use self::packet::{Header, Key};

const HEADER: Header = Header { parts: 7, gaps: 2, hears_you: true, begins: false, ends: true };

fn key() -> Key {
    Key::new(&[1; 32], 1, 2)
}

/// Only what was sealed opens.
pub(crate) fn check(input: &[u8]) -> bool {
    let opened = packet::sender(input).and_then(|_| key().open(input));
    opened.map(|packet| assert_eq!((packet.header, &packet.part[..]), (HEADER, &b"part"[..]))).is_some()
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    vec![key().seal(HEADER, b"part").into()]
}
