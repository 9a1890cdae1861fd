//! How far each member has been served, for the operator's eyes. Members own their cursors, so this lives only in
//! memory, and only as long as the room's feed.

/// The entries that one reader was handed: those after `start`, up to `cursor`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Served {
    pub start: u64,
    pub cursor: u64,
}

/// What a feed knows of one member's subscriptions and reads.
#[derive(Debug, Clone, Default)]
pub(crate) struct Presence {
    pub served: Vec<Served>,
    /// Whether a subscription or a waiting read is open.
    pub connected: bool,
    /// When the latest one ended, in epoch milliseconds.
    pub last_seen_at: Option<u64>,
}

impl Served {
    pub(crate) fn holds(self, seq: u64) -> bool {
        self.start < seq && seq <= self.cursor
    }

    /// `later`, grown by this stretch if the two touch, as one poll's does the next's.
    pub(super) fn followed_by(self, later: Self) -> Self {
        if later.start > self.cursor || self.start > later.cursor {
            return later;
        }
        Self { start: self.start.min(later.start), cursor: self.cursor.max(later.cursor) }
    }
}
