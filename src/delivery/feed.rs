//! Where readers hang on a room. A feed outlives its actor's sleep or reload, and knows only what is committed.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use parking_lot::{Mutex, RwLock};
use roomhub_protocol::room::Name;
use roomhub_protocol::room::page::Slot;
use roomhub_protocol::{Did, Identity};

use tokio::time::Instant;

use super::presence::LastSeen;
use super::queue::{Queue, QueuedBytes};
use super::run::Run;
use super::{Presence, Served};

use crate::store::{Change, Room, RoomKey, RoomWrite, Roster, Store, TenantId, Tip};
use crate::telemetry::{METRICS, Trace};

/// A large room wakes this many readers, then lets other rooms have a turn.
const WAKE_AT_ONCE: usize = 16;

/// How many sampled entries a room remembers for its pushes.
const TRACES_KEPT: usize = 256;

/// The feeds of rooms that are awake or have readers.
pub(crate) struct Feeds {
    store: Store,
    feeds: DashMap<Did, Weak<Feed>>,
    queued: QueuedBytes,
    last_seen: Arc<LastSeen>,
}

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
}

/// What the envelope form says about the room.
#[derive(Default)]
pub(super) struct Audience {
    pub name: Name,
    pub roster: Roster,
}

impl Feeds {
    pub(crate) fn new(store: Store) -> Self {
        Self { store, feeds: DashMap::new(), queued: QueuedBytes::default(), last_seen: Arc::default() }
    }

    pub(crate) fn get(&self, room: Did) -> Option<Arc<Feed>> {
        self.feeds.get(&room)?.upgrade()
    }

    /// The feed of a room that has just been loaded, brought up to date. Only that room's keeper calls this.
    pub(crate) fn open(&self, identity: Arc<Identity>, room: &Room, roster: &Roster, tip: Tip) -> Arc<Feed> {
        let feed = self.get(room.did).unwrap_or_else(|| {
            let queue = Queue::new((tip.seq, tip.hash), self.queued.clone()).into();
            let (store, audience) = (self.store.clone(), RwLock::default());
            let ((redactions, traces), last_seen) = (Default::default(), self.last_seen.clone());
            let feed = Arc::new(Feed {
                identity,
                tenant: room.tenant.clone(),
                key: room.key,
                store,
                queue,
                audience,
                redactions,
                last_seen,
                traces,
            });
            self.feeds.insert(room.did, Arc::downgrade(&feed));
            feed
        });
        *feed.audience.write() = Audience { name: room.name.clone(), roster: roster.clone() };

        // A write whose outcome was unknown may have committed. Readers then find its entries in the store.
        let mut queue = feed.queue.lock();
        let news = queue.head.0 != tip.seq;
        (queue.head, queue.closed) = ((tip.seq, tip.hash), room.closed_at.is_some());
        drop(queue);
        if news {
            feed.forget_entries();
            feed.wake_readers();
        }
        feed
    }

    /// Forgets feeds that nobody holds, and runs that only stalled readers do.
    pub(crate) fn sweep(&self) {
        let mut lagging = 0;
        self.feeds.retain(|_, feed| feed.upgrade().map(|feed| lagging += feed.queue.lock().sweep()).is_some());
        METRICS.lagging_readers.set(lagging as f64);
        METRICS.queued_bytes.set(self.queued.get() as f64);
    }
}

impl Feed {
    pub(crate) fn has_readers(&self) -> bool {
        self.queue.lock().readers() > 0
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

    /// What is known of each of `members`, in their order.
    pub(crate) fn presence(&self, members: &[Did]) -> Vec<Presence> {
        let mut known: HashMap<_, _> = members.iter().map(|did| (*did, Presence::default())).collect();
        for (did, served) in self.queue.lock().served() {
            if let Some(presence) = known.get_mut(&did) {
                presence.connected = true;
                presence.served.push(served);
            }
        }
        let complete = |did: &Did| {
            let mut presence = known.remove(did).unwrap_or_default();
            if let Some((served, at)) = self.last_seen.get(self.key, *did) {
                presence.served.push(served);
                presence.last_seen_at = Some(at);
            }
            presence
        };
        members.iter().map(complete).collect()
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

    /// Shows readers a write that has committed, whose oldest command the hub had `accepted` then.
    pub(crate) fn publish(self: &Arc<Self>, write: &RoomWrite, accepted: Option<Instant>) {
        let mut closed = false;
        for change in &write.changes {
            match change {
                Change::PutMember(member) => self.audience.write().roster.put(member.clone()),
                Change::RemoveMember(did) => {
                    self.audience.write().roster.remove(*did);
                    self.last_seen.forget(self.key, *did);
                }
                Change::SaveRoom(room) => {
                    self.audience.write().name = room.name.clone();
                    closed = room.closed_at.is_some();
                }
                Change::Redact { .. } => self.forget_entries(),
                _ => {}
            }
        }
        let Some(last) = write.entries.last() else { return };

        let mut queue = self.queue.lock();
        let (after, prev) = std::mem::replace(&mut queue.head, (last.tip.seq, last.tip.hash));
        queue.closed |= closed;
        METRICS.fanout_readers.record(queue.readers() as f64);
        if queue.readers() > 0 {
            let links = write.entries.iter().map(|row| (Slot::Line(row.line.clone()), row.tip.hash));
            Run::split(after, prev, links).for_each(|mut run| {
                run.accepted = accepted;
                queue.push(run);
            });
            drop(queue);
            self.wake_readers();
        }
    }

    /// Ends the readers of a room that turns out to be gone.
    pub(crate) fn abandon(self: &Arc<Self>) {
        self.queue.lock().closed = true;
        self.wake_readers();
    }

    /// Does a bounded amount of work here, and the rest in a task. Readers whose turn comes late in a lap get all that
    /// was committed meanwhile in one write.
    fn wake_readers(self: &Arc<Self>) {
        if self.queue.lock().begin_lap() || self.wake_some() {
            return;
        }
        let feed = self.clone();
        actix::spawn(async move {
            loop {
                tokio::task::yield_now().await;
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
