//! Where readers hang on a room. A feed outlives its actor's sleep or reload, and knows only what is committed.
//!
//! Each node with readers of a room has a feed of it. The owner's is told by the room, and tells the others.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use parking_lot::{Mutex, RwLock};
use roomhub_protocol::room::Name;
use roomhub_protocol::room::page::{Hash, Slot};
use roomhub_protocol::{Did, Identity};

use tokio::time::Instant;

use super::news::Seen;
use super::presence::LastSeen;
use super::queue::{Queue, QueuedBytes};
use super::run::Run;
use super::{Follower, News, Presence, Served};

use crate::store::{NodeId, Room, RoomKey, RoomWrite, Roster, Since, Store, StoreError, TenantId, Tip};
use crate::telemetry::{METRICS, Trace};

/// A large room wakes this many readers, then lets other rooms have a turn.
const WAKE_AT_ONCE: usize = 16;
/// A room with more readers keeps a core busy for long, so between turns it also lets the store's threads have that core.
const HUGE_ROOM: usize = 2000;

const STALE_WORTH_SORTING: usize = 16;

/// How many sampled entries a room remembers for its pushes.
const TRACES_KEPT: usize = 256;

/// The feeds of rooms that are awake or have readers.
pub(crate) struct Feeds {
    store: Store,
    feeds: DashMap<Did, Weak<Feed>>,
    queued: QueuedBytes,
    last_seen: Arc<LastSeen>,
    /// Set when a feed may be stale, so that looking for them costs nothing while none is.
    any_stale: Arc<AtomicBool>,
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
    /// Locked while news is applied, so that each gets all news after its first. Each keeps the feed alive.
    followers: Mutex<Vec<(Box<dyn Follower>, Arc<Feed>)>>,
    /// Whether the room may have entries that nobody is going to tell this feed of.
    is_stale: AtomicBool,
    any_stale: Arc<AtomicBool>,
}

/// What the envelope form says about the room.
#[derive(Default)]
pub(super) struct Audience {
    pub name: Name,
    pub roster: Roster,
}

impl Feeds {
    pub(crate) fn new(store: Store) -> Self {
        Self {
            store,
            feeds: DashMap::new(),
            queued: QueuedBytes::default(),
            last_seen: Arc::default(),
            any_stale: Arc::default(),
        }
    }

    pub(crate) fn get(&self, room: Did) -> Option<Arc<Feed>> {
        self.feeds.get(&room)?.upgrade()
    }

    /// A new feed knows nothing until it is told the whole.
    pub(crate) fn find_or_make(&self, identity: &Arc<Identity>, key: RoomKey, tenant: &TenantId) -> Arc<Feed> {
        let mut known = self.feeds.entry(identity.did()).or_default();
        known.upgrade().unwrap_or_else(|| {
            let queue = Queue::new((0, Hash::genesis(identity.did())), self.queued.clone()).into();
            let (audience, redactions, traces, followers, is_stale) = Default::default();
            let feed = Arc::new(Feed {
                identity: identity.clone(),
                tenant: tenant.clone(),
                key,
                store: self.store.clone(),
                queue,
                audience,
                redactions,
                last_seen: self.last_seen.clone(),
                traces,
                followers,
                is_stale,
                any_stale: self.any_stale.clone(),
            });
            *known = Arc::downgrade(&feed);
            feed
        })
    }

    /// The feed of a room that has just been loaded, brought up to date. Only that room's keeper calls this.
    pub(crate) fn open(&self, identity: Arc<Identity>, room: &Room, roster: &Roster, tip: Tip) -> Arc<Feed> {
        let feed = self.find_or_make(&identity, room.key, &room.tenant);
        let followers = feed.followers.lock();
        let audience = Audience { name: room.name.clone(), roster: roster.clone() };
        // A write whose outcome was unknown may have committed. Readers then find its entries in the store.
        if feed.reset(audience, (tip.seq, tip.hash), room.closed_at.is_some()) && !followers.is_empty() {
            let whole = feed.whole();
            followers.iter().for_each(|(follower, _)| follower.tell(&whole));
        }
        feed.is_stale.store(false, Ordering::SeqCst);
        drop(followers);
        feed
    }

    fn all(&self) -> Vec<Arc<Feed>> {
        self.feeds.iter().filter_map(|feed| feed.upgrade()).collect()
    }

    /// The feeds that somebody reads, and that may be missing entries. Those that are known to come first.
    pub(crate) async fn stale(&self) -> Vec<Arc<Feed>> {
        if !self.any_stale.swap(false, Ordering::SeqCst) {
            return Vec::new();
        }
        let mut stale = self.all();
        stale.retain(|feed| feed.is_stale());
        self.any_stale.fetch_or(!stale.is_empty(), Ordering::SeqCst);
        stale.retain(|feed| feed.has_readers());
        if stale.len() > STALE_WORTH_SORTING && self.store.has_leases() {
            let heads: Vec<_> = stale.iter().map(|feed| (feed.key, feed.head())).collect();
            match self.store.grown_past(&heads).await {
                Ok(grown) => stale.sort_by_key(|feed| !grown.contains(&feed.key)),
                Err(error) => tracing::warn!(%error, "the search for readers who are behind failed"),
            }
        }
        stale
    }

    /// Sends `node` empty news of each room that it follows. It answers for those that it has stopped following, word of
    /// which may have been lost.
    pub(crate) fn probe_followers(&self, node: NodeId) {
        let nothing = News::Written { changes: Vec::new(), after: 0, entries: Vec::new(), age: None };
        for feed in self.all() {
            let followers = feed.followers.lock();
            followers
                .iter()
                .filter(|(follower, _)| follower.id().0 == node)
                .for_each(|(follower, _)| follower.tell(&nothing));
        }
    }

    /// This node no longer owns any room.
    pub(crate) fn disown(&self) {
        for feed in self.all() {
            feed.followers.lock().clear();
            feed.mark_stale();
        }
    }

    /// Forgets feeds that nobody holds, runs that only stalled readers do, and nodes that have left.
    pub(crate) fn sweep(&self) {
        let mut lagging = 0;
        let mut sweep = |feed: Arc<Feed>| {
            feed.followers.lock().retain(|(follower, _)| !follower.is_gone());
            lagging += feed.queue.lock().sweep();
        };
        self.feeds.retain(|_, feed| feed.upgrade().map(&mut sweep).is_some());
        METRICS.lagging_readers.set(lagging as f64);
        METRICS.queued_bytes.set(self.queued.get() as f64);
    }

    /// What this node knows of each of `members` of a room, in their order.
    pub(crate) fn presence(&self, room: Did, key: RoomKey, members: &[Did]) -> Vec<Presence> {
        let mut known: HashMap<_, _> = members.iter().map(|did| (*did, Presence::default())).collect();
        if let Some(feed) = self.get(room) {
            for (did, served) in feed.queue.lock().served() {
                if let Some(presence) = known.get_mut(&did) {
                    presence.connected = true;
                    presence.served.push(served);
                }
            }
        }
        let complete = |did: &Did| {
            let mut presence = known.remove(did).unwrap_or_default();
            if let Some((served, at)) = self.last_seen.get(key, *did) {
                presence.served.push(served);
                presence.last_seen_at = Some(at);
            }
            presence
        };
        members.iter().map(complete).collect()
    }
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

    /// Shows readers a write that has committed, whose oldest command the hub had `accepted` then.
    pub(crate) fn publish(self: &Arc<Self>, write: &RoomWrite, accepted: Option<Instant>) {
        if let Some(news) = News::of(write, accepted.map(|accepted| accepted.elapsed())) {
            self.hear(news);
        }
    }

    /// Ends the readers of a room that turns out to be gone.
    pub(crate) fn abandon(self: &Arc<Self>) {
        self.hear(News::Gone);
    }

    /// Applies the owner's `news`.
    pub(crate) fn hear(self: &Arc<Self>, news: News) {
        if !matches!(news, News::Written { .. }) {
            self.is_stale.store(false, Ordering::SeqCst);
        }
        self.apply(news, &mut self.followers.lock());
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.is_stale.load(Ordering::SeqCst)
    }

    pub(crate) fn mark_stale(&self) {
        self.is_stale.store(true, Ordering::SeqCst);
        self.any_stale.store(true, Ordering::SeqCst);
    }

    /// Gives readers what has been committed, when the room's owner cannot be asked.
    pub(crate) async fn look_in_store(self: &Arc<Self>) -> Result<(), StoreError> {
        match self.store.audience_since(self.identity.did(), self.head()).await? {
            Since::Nothing => {}
            Since::Erased => self.abandon(),
            Since::Grown { tip, name, members, is_closed } => {
                let mut followers = self.followers.lock();
                // The owner may have spoken meanwhile, and of something later.
                if self.is_stale() && tip.seq > self.head() {
                    self.apply(
                        News::Whole { name, members, head: (tip.seq, tip.hash), closed: is_closed },
                        &mut followers,
                    );
                }
            }
        }
        Ok(())
    }

    /// Tells `follower` the whole and then all news, in place of any other on its node.
    pub(crate) fn add_follower(self: &Arc<Self>, follower: Box<dyn Follower>) {
        let (mut followers, (node, route)) = (self.followers.lock(), follower.id());
        // Answers may overtake each other, and the later route is the one in use.
        if followers.iter().map(|(known, _)| known.id()).all(|known| known.0 != node || known.1 < route) {
            followers.retain(|(known, _)| known.id().0 != node);
            follower.tell(&self.whole());
            followers.push((follower, self.clone()));
        }
    }

    pub(crate) fn remove_follower(&self, id: (NodeId, u64)) {
        self.followers.lock().retain(|(follower, _)| follower.id() != id);
    }

    fn whole(&self) -> News {
        let Audience { name, roster } = &*self.audience.read();
        let queue = self.queue.lock();
        let (head, closed) = (queue.head, queue.closed);
        drop(queue);
        News::Whole { name: name.clone(), members: roster.members().cloned().collect(), head, closed }
    }

    /// What the store has shown may be ahead of `news`, so the head never moves back for it.
    fn apply(self: &Arc<Self>, news: News, followers: &mut Vec<(Box<dyn Follower>, Arc<Self>)>) {
        followers.iter().for_each(|(follower, _)| follower.tell(&news));
        match news {
            News::Whole { name, members, head, closed } => {
                let known = self.queue.lock().head;
                let head = if known.0 > head.0 { known } else { head };
                self.reset(Audience { name, roster: members.into_iter().collect() }, head, closed);
            }
            News::Written { changes, after, entries, age } => {
                let closed = changes.into_iter().fold(false, |closed, change| self.note(change) || closed);
                self.append(after, entries, closed, age.and_then(|age| Instant::now().checked_sub(age)));
            }
            News::Gone => {
                followers.clear();
                self.queue.lock().closed = true;
                self.wake_readers();
            }
        }
    }

    /// Gives whether the head has moved.
    fn reset(self: &Arc<Self>, audience: Audience, head: (u64, Hash), closed: bool) -> bool {
        *self.audience.write() = audience;
        let mut queue = self.queue.lock();
        let (has_moved, has_closed) = (queue.head.0 != head.0, closed && !queue.closed);
        (queue.head, queue.closed) = (head, closed);
        drop(queue);
        if has_moved {
            self.forget_entries();
        }
        if has_moved || has_closed {
            self.wake_readers();
        }
        has_moved
    }

    /// Gives whether the room is now closed.
    fn note(&self, change: Seen) -> bool {
        match change {
            Seen::Member(member) => self.audience.write().roster.put(member),
            Seen::Departure(did) => {
                self.audience.write().roster.remove(did);
                self.last_seen.forget(self.key, did);
            }
            Seen::Settings { name, closed } => {
                self.audience.write().name = name;
                return closed;
            }
            Seen::Redaction => self.forget_entries(),
        }
        false
    }

    fn append(self: &Arc<Self>, after: u64, entries: Vec<(Arc<str>, Hash)>, closed: bool, accepted: Option<Instant>) {
        let Some((_, hash)) = entries.last() else { return };
        let (mut queue, head) = (self.queue.lock(), (after + entries.len() as u64, *hash));
        let before = queue.head;
        if head.0 > before.0 {
            queue.head = head;
        }
        queue.closed |= closed;
        METRICS.fanout_readers.record(queue.readers() as f64);
        if queue.readers() == 0 {
            return;
        }
        // Otherwise readers find these entries in the store.
        if before.0 == after {
            let links = entries.into_iter().map(|(line, hash)| (Slot::Line(line), hash));
            Run::split(after, before.1, links).for_each(|mut run| {
                run.accepted = accepted;
                queue.push(run);
            });
        }
        drop(queue);
        self.wake_readers();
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
