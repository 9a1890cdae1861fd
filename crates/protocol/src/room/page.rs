//! The hash chain over a room's entries, and the signed pages that carry them.
//!
//! One signature on a page's head serves every reader. A reader who keeps the last head notices a dropped, changed or
//! reordered entry, and two signed heads that disagree prove that the hub forked the room.

use std::fmt;

use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

use super::entry::Entry;
use crate::{Did, Identity};

/// The most that a page takes when written out, unless it holds a single entry.
pub const MAX_PAGE_BYTES: usize = 256_000;
/// More than a page's fields take, apart from its entries.
pub const PAGE_OVERHEAD_BYTES: usize = 512;

/// A SHA-256 value, written in hex.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(value_type = String, pattern = "^[0-9a-f]{64}$"))]
#[serde(try_from = "String")]
pub struct Hash(pub [u8; 32]);

impl Hash {
    /// The SHA-256 of `bytes`. Of an entry's line, this is its digest.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    /// The chain's hash before the first entry.
    pub fn genesis(room: Did) -> Self {
        Self::of(room.as_str())
    }

    /// The chain's hash after one more entry.
    #[must_use]
    pub fn link(self, digest: Self) -> Self {
        Self(Sha256::new().chain_update(self.0).chain_update(digest.0).finalize().into())
    }
}

/// An entry's place in a page.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(untagged)]
pub enum Slot<L = String> {
    /// The entry's line.
    Line(L),
    /// A redacted post.
    Erased {
        /// The SHA-256 of the line that was here.
        digest: Hash,
    },
}

impl<L: AsRef<str>> Slot<L> {
    /// What the entry adds to the chain.
    pub fn digest(&self) -> Hash {
        match self {
            Self::Line(line) => Hash::of(line.as_ref()),
            Self::Erased { digest } => *digest,
        }
    }

    /// The entry's line, unless it is erased.
    pub fn line(&self) -> Option<&str> {
        match self {
            Self::Line(line) => Some(line.as_ref()),
            Self::Erased { .. } => None,
        }
    }

    /// How many bytes the slot and its comma take in a page.
    pub fn written_size(&self) -> usize {
        // A line is compact JSON, so it holds no control character.
        // Counting in a byte, for as long as one cannot overflow, lets the compiler count 16 at a time.
        let escapes = |bytes: &[u8]| bytes.iter().fold(0, |sum, byte| sum + u8::from(matches!(byte, b'"' | b'\\')));
        let escaped =
            |line: &str| line.len() + line.as_bytes().chunks(128).map(escapes).map(usize::from).sum::<usize>();
        self.line().map_or(r#"{"digest":""},"#.len() + 64, |line| escaped(line) + r#""","#.len())
    }
}

/// The room's signed word on what its log is up to one entry.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Head {
    /// The entry.
    pub seq: u64,
    /// The chain's hash there.
    pub hash: Hash,
    /// The room's signature.
    pub sig: String,
}

impl Head {
    /// Signs that the chain is `hash` at `seq`.
    pub fn sign(room: &Identity, seq: u64, hash: Hash) -> Self {
        Self { seq, hash, sig: room.sign(Self::payload(room.did(), seq, hash).as_bytes()) }
    }

    /// Whether `room` signed this.
    #[must_use]
    pub fn verifies(&self, room: Did) -> bool {
        room.verifies(Self::payload(room, self.seq, self.hash).as_bytes(), &self.sig)
    }

    /// Canonical as written: the keys are in order, and no value can need an escape.
    fn payload(room: Did, seq: u64, hash: Hash) -> String {
        format!(r#"{{"hash":"{hash}","room":"{room}","seq":{seq},"typ":"roomhub/head/1"}}"#)
    }
}

/// Consecutive entries of a room's log.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Page<L = String> {
    /// The room.
    pub room: Did,
    /// The chain's hash before the first entry.
    pub prev: Hash,
    /// The entries, oldest first.
    pub entries: Vec<Slot<L>>,
    /// The last of them; with none, the reader's own position.
    pub head: Head,
}

/// Why a page is not believed.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum PageError {
    /// It is another room's, or its head is not signed by the room.
    #[error("the page is not signed by this room")]
    BadSignature,
    /// Its entries do not lead from `prev` to the head.
    #[error("the page's entries do not hash to its signed head")]
    BrokenChain,
    /// The entry at this place is unreadable or gives another number.
    #[error("entry {0} is not a valid entry with that number")]
    BadEntry(u64),
}

impl Page {
    /// The page for a reader who is at the end of the log, where the chain is `hash`.
    pub fn empty(room: &Identity, seq: u64, hash: Hash) -> Self {
        Self { room: room.did(), prev: hash, entries: Vec::new(), head: Head::sign(room, seq, hash) }
    }
}

impl<L: AsRef<str>> Page<L> {
    /// The number of the entry before the first.
    pub fn after(&self) -> u64 {
        self.head.seq.saturating_sub(self.entries.len() as u64)
    }

    /// Checks that `room` signed exactly these entries. That `prev` is the last head seen is for the reader to check.
    pub fn verify(&self, room: Did) -> Result<(), PageError> {
        if self.room != room || !self.head.verifies(room) {
            return Err(PageError::BadSignature);
        }
        let starts_wrong = self.after() == 0 && self.prev != Hash::genesis(room);
        let end = self.entries.iter().fold(self.prev, |hash, slot| hash.link(slot.digest()));
        if self.entries.len() as u64 > self.head.seq || starts_wrong || end != self.head.hash {
            return Err(PageError::BrokenChain);
        }
        Ok(())
    }

    /// Each entry with its number; `None` where it is erased. Authors are checked by `Post::verify`.
    pub fn parse(&self) -> impl Iterator<Item = Result<(u64, Option<Entry>), PageError>> {
        self.entries.iter().zip(self.after().saturating_add(1)..=u64::MAX).map(|(slot, seq)| {
            let parse = |line| Entry::parse(line).ok().filter(|entry| entry.seq == seq).ok_or(PageError::BadEntry(seq));
            Ok((seq, slot.line().map(parse).transpose()?))
        })
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(hex::Buffer::<32>::new().format(&self.0))
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Serialize for Hash {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl TryFrom<String> for Hash {
    type Error = hex::FromHexError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::decode_to_array(text).map(Self)
    }
}
