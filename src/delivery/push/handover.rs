//! Where stopped workers had come to. A room whose writes fail cannot save its cursors, and is loaded again and again;
//! without this, each time would send its endpoints the same messages once more.

use std::time::{Duration, Instant};

use dashmap::DashMap;
use roomhub_protocol::Did;

use crate::store::{Progress, Routing};

/// After a longer time without a worker, the stored cursor counts.
const KEPT_FOR: Duration = Duration::from_secs(300);

/// By room and member.
#[derive(Default)]
pub(super) struct Handovers(DashMap<(Did, Did), Handover>);

struct Handover {
    joined_seq: u64,
    cursor: u64,
    finished: bool,
    at: Instant,
}

impl Handovers {
    pub(super) fn leave(&self, room: Did, routing: &Routing) {
        let Progress { cursor, finished, .. } = *routing.progress.lock();
        self.0.insert(
            (room, routing.did),
            Handover { joined_seq: routing.joined_seq, cursor, finished, at: Instant::now() },
        );
    }

    /// Moves the route's cursor past what its last worker had dealt with, if the log still reaches that far.
    pub(super) fn resume(&self, room: Did, routing: &Routing, last_seq: u64) {
        if let Some((_, Handover { joined_seq, cursor, finished, .. })) = self.0.remove(&(room, routing.did))
            && joined_seq == routing.joined_seq
            && cursor <= last_seq
        {
            let mut progress = routing.progress.lock();
            (progress.cursor, progress.finished) = (progress.cursor.max(cursor), finished);
        }
    }

    pub(super) fn sweep(&self) {
        self.0.retain(|_, handover| handover.at.elapsed() < KEPT_FOR);
    }
}
