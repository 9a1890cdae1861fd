//! What one NATS message holds: a part of one node's messages to another, and the counts that show when one is lost.
//!
//! Nodes act on each other's word, and pass on members' texts and tokens. So a packet is sealed under a key that comes
//! from the master key, and whoever else can use the NATS server can only drop it.

use std::sync::atomic::{AtomicU64, Ordering};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, Nonce, UnboundKey};
use aws_lc_rs::hkdf::{HKDF_SHA256, Salt};
use bytes::{Buf as _, BufMut as _, Bytes};

use crate::store::NodeId;

/// The sender and the packet's number, which travel in the clear.
const ADDRESS_BYTES: usize = 16;
/// What a packet takes beside its part.
pub(super) const OVERHEAD_BYTES: usize = ADDRESS_BYTES + 17 + 16;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Header {
    /// How many parts the sender has made for the receiver, this one included if there is one.
    pub parts: u64,
    /// How often the sender has missed one of the receiver's.
    pub gaps: u64,
    pub hears_you: bool,
    /// Whether the part is the first, and whether the last, of a batch of whole messages.
    pub begins: bool,
    pub ends: bool,
}

pub(super) struct Packet {
    /// Grows with each packet that its sender makes.
    pub number: u64,
    pub header: Header,
    pub part: Bytes,
}

/// Seals what one lease's node sends to another's.
pub(super) struct Key {
    from: NodeId,
    cipher: LessSafeKey,
}

/// Who a packet says that it is from.
pub(super) fn sender(mut packet: &[u8]) -> Option<NodeId> {
    packet.try_get_i64().ok().map(NodeId::from)
}

impl Key {
    pub(super) fn new(secret: &[u8; 32], from: NodeId, to: NodeId) -> Self {
        let direction = format!("{from} to {to}");
        let (material, info) = (Salt::new(HKDF_SHA256, b"roomhub packet 1").extract(secret), [direction.as_bytes()]);
        let key = material.expand(&info, &AES_256_GCM).expect("a key is short enough for HKDF");
        Self { from, cipher: LessSafeKey::new(UnboundKey::from(key)) }
    }

    pub(super) fn seal(&self, header: Header, part: &[u8]) -> Bytes {
        // One count for the whole process, and a lease is one process's, so no nonce comes twice under a key.
        static MADE: AtomicU64 = AtomicU64::new(1);
        let number = MADE.fetch_add(1, Ordering::Relaxed);
        let mut packet = Vec::with_capacity(OVERHEAD_BYTES + part.len());
        packet.put_i64(self.from.into());
        packet.put_u64(number);
        packet.put_u64(header.parts);
        packet.put_u64(header.gaps);
        packet.put_u8(u8::from(header.hears_you) | u8::from(header.begins) << 1 | u8::from(header.ends) << 2);
        packet.put_slice(part);
        let tag = self.cipher.seal_in_place_separate_tag(nonce(number), Aad::empty(), &mut packet[ADDRESS_BYTES..]);
        packet.put_slice(tag.expect("a packet is short enough for GCM").as_ref());
        packet.into()
    }

    pub(super) fn open(&self, packet: &[u8]) -> Option<Packet> {
        let mut rest = packet.get(8..)?;
        let number = rest.try_get_u64().ok()?;
        let mut opened = rest.to_vec();
        let length = self.cipher.open_in_place(nonce(number), Aad::empty(), &mut opened).ok()?.len();
        let mut part = Bytes::from(opened).slice(..length);
        let (parts, gaps, flags) = (part.try_get_u64().ok()?, part.try_get_u64().ok()?, part.try_get_u8().ok()?);
        let header = Header { parts, gaps, hears_you: flags & 1 > 0, begins: flags & 2 > 0, ends: flags & 4 > 0 };
        Some(Packet { number, header, part })
    }
}

fn nonce(number: u64) -> Nonce {
    let mut bytes = [0; 12];
    bytes[4..].copy_from_slice(&number.to_be_bytes());
    Nonce::assume_unique_for_key(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packet_opens_only_unchanged_and_only_where_it_was_sent() {
        let (a, b, c) = (NodeId::from(1), NodeId::from(2), NodeId::from(3));
        let header = Header { parts: 7, gaps: 2, hears_you: true, begins: false, ends: true };
        let key = Key::new(&[1; 32], a, b);
        let packet = key.seal(header, b"a member's words");
        assert_eq!((sender(&packet), packet.len()), (Some(a), OVERHEAD_BYTES + 16));
        assert!(!packet.windows(5).any(|window| window == b"words"));
        let opened = key.open(&packet).unwrap();
        assert_eq!((opened.header, &opened.part[..]), (header, &b"a member's words"[..]));

        for other in [Key::new(&[2; 32], a, b), Key::new(&[1; 32], b, a), Key::new(&[1; 32], a, c)] {
            assert!(other.open(&packet).is_none());
        }
        for place in 8..packet.len() {
            let mut changed = packet.to_vec();
            changed[place] ^= 1;
            assert!(key.open(&changed).is_none() && key.open(&packet[..place]).is_none());
        }
    }
}
