//! How far each member has been served, for the operator's eyes. Members own their cursors, so this lives only in
//! memory.

use quick_cache::sync::Cache;
use roomhub_protocol::Did;
use serde::{Deserialize, Serialize};

use crate::clock;
use crate::store::RoomKey;

/// How many members who are no longer reading the whole hub remembers.
const REMEMBERED: usize = 100_000;

/// For members whose subscriptions and reads have ended: what the latest was handed, and when it ended. It outlasts
/// their room's sleep, because the operator is asked about a message long after it.
pub(super) struct LastSeen(Cache<(RoomKey, Did), (Served, u64)>);

/// The entries that one reader was handed: those after `start`, up to `cursor`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Served {
    pub start: u64,
    pub cursor: u64,
}

/// What a feed knows of one member's subscriptions and reads.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Presence {
    pub served: Vec<Served>,
    /// Whether a subscription or a waiting read is open.
    pub connected: bool,
    /// When the latest one ended, in epoch milliseconds.
    pub last_seen_at: Option<u64>,
}

impl Presence {
    /// Takes in what another node knows.
    pub(crate) fn add(&mut self, other: Self) {
        self.served.extend(other.served);
        self.connected |= other.connected;
        self.last_seen_at = self.last_seen_at.max(other.last_seen_at);
    }
}

impl Default for LastSeen {
    fn default() -> Self {
        Self(Cache::new(REMEMBERED))
    }
}

impl LastSeen {
    pub(super) fn get(&self, room: RoomKey, did: Did) -> Option<(Served, u64)> {
        self.0.get(&(room, did))
    }

    pub(super) fn note(&self, room: RoomKey, did: Did, served: Served) {
        let served = self.get(room, did).map_or(served, |(earlier, _)| earlier.followed_by(served));
        self.0.insert((room, did), (served, clock::now_ms()));
    }

    pub(super) fn forget(&self, room: RoomKey, did: Did) {
        self.0.remove(&(room, did));
    }
}

impl Served {
    pub(crate) fn holds(self, seq: u64) -> bool {
        self.start < seq && seq <= self.cursor
    }

    /// `later`, grown by this stretch if the two touch, as one poll's does the next's.
    fn followed_by(self, later: Self) -> Self {
        if later.start > self.cursor || self.start > later.cursor {
            return later;
        }
        Self { start: self.start.min(later.start), cursor: self.cursor.max(later.cursor) }
    }
}
