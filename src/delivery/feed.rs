//! Where readers hang on a room. A feed outlives its actor's sleep or reload, and knows only what is committed.
//!
//! Each node with readers of a room has a feed of it. The owner's is told by the room, and tells the others.

mod hearing;
mod news;
mod registry;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};
use roomhub_protocol::room::Name;
use roomhub_protocol::{Did, Identity};

pub(crate) use self::news::{Follower, News};
pub(crate) use self::registry::Feeds;
use super::Served;
use super::presence::LastSeen;
use super::queue::Queue;
use crate::store::{RoomKey, Roster, Store, TenantId};
use crate::telemetry::Trace;

/// A large room wakes this many readers, then lets other rooms have a turn.
const WAKE_AT_ONCE: usize = 16;
/// A room with more readers keeps a core busy for long, so between turns it also lets the store's threads have that core.
const HUGE_ROOM: usize = 2000;

/// How many sampled entries a room remembers for its pushes.
const TRACES_KEPT: usize = 256;

pub(crate) struct Feed {
    pub identity: Arc<Identity>,
    pub tenant: TenantId,
    pub(super) key: RoomKey,
    pub(super) store: Store,
    pub(super) queue: Mutex<Queue>,
    pub(super) audience: RwLock<Audience>,
    /// Grows whenever a post may have been redacted, so that whoever holds entries knows to read them again.
    redactions: AtomicU64,
    last_seen: Arc<LastSeen>,
    traces: Mutex<VecDeque<(u64, Trace)>>,
    /// Locked while news is applied, so that each gets all news after its first.
    followers: Mutex<Followers>,
    /// Whether the room may have entries that nobody is going to tell this feed of.
    is_stale: AtomicBool,
    any_stale: Arc<AtomicBool>,
}

/// Each keeps the feed alive.
type Followers = Vec<(Box<dyn Follower>, Arc<Feed>)>;

/// What the envelope form says about the room.
#[derive(Default)]
pub(super) struct Audience {
    pub name: Name,
    pub roster: Roster,
}

impl Feed {
    /// On this node or, through it, on another.
    fn has_readers(&self) -> bool {
        let has_followers = !self.followers.lock().is_empty();
        has_followers || self.queue.lock().readers() > 0
    }

    pub(crate) fn has_member(&self, did: Did) -> bool {
        self.audience.read().roster.get(did).is_some()
    }

    pub(super) fn head(&self) -> u64 {
        self.queue.lock().head.0
    }

    pub(super) fn redactions(&self) -> u64 {
        self.redactions.load(Ordering::SeqCst)
    }

    fn forget_entries(&self) {
        self.queue.lock().clear();
        self.redactions.fetch_add(1, Ordering::SeqCst);
    }

    pub(super) fn note_seen(&self, did: Did, served: Served) {
        if self.has_member(did) {
            self.last_seen.note(self.key, did, served);
        }
    }

    /// Lets the pushes of entry `seq` continue the trace of the request that made it.
    pub(crate) fn trace_entry(&self, seq: Option<u64>, trace: Trace) {
        if let Some(seq) = seq.filter(|_| trace.is_sampled()) {
            let mut traces = self.traces.lock();
            traces.truncate(TRACES_KEPT - 1);
            traces.push_front((seq, trace));
        }
    }

    pub(super) fn trace_of(&self, seq: u64) -> Trace {
        let traces = self.traces.lock();
        let found = traces.binary_search_by(|(traced, _)| seq.cmp(traced));
        found.map(|place| traces[place].1.clone()).unwrap_or_default()
    }

    /// Does a bounded amount of work here, and the rest in a task. Readers whose turn comes late in a lap get all that
    /// was committed meanwhile in one write.
    fn wake_readers(self: &Arc<Self>) {
        if self.queue.lock().begin_lap() || self.wake_some() {
            return;
        }
        let (feed, is_huge) = (self.clone(), self.queue.lock().readers() > HUGE_ROOM);
        crate::telemetry::spawn(async move {
            loop {
                tokio::task::yield_now().await;
                if is_huge {
                    std::thread::yield_now();
                }
                if feed.wake_some() {
                    return;
                }
            }
        });
    }

    /// Gives whether every reader has now been woken.
    fn wake_some(&self) -> bool {
        let mut wakers = Vec::with_capacity(WAKE_AT_ONCE);
        let complete = self.queue.lock().continue_lap(WAKE_AT_ONCE, &mut wakers);
        wakers.into_iter().for_each(std::task::Waker::wake);
        complete
    }
}
