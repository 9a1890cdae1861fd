//! This node's feeds, and what is done to all of them.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use dashmap::DashMap;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::{Did, Identity};

use super::{Audience, Feed, News};
use crate::delivery::Presence;
use crate::delivery::presence::LastSeen;
use crate::delivery::queue::{Queue, QueuedBytes};
use crate::store::{NodeId, Room, RoomKey, Roster, Store, TenantId, Tip};
use crate::telemetry::METRICS;

/// Fewer stale feeds than this are mended sooner than the store is asked which to begin with.
const STALE_WORTH_SORTING: usize = 16;

/// The feeds of rooms that are awake or have readers.
pub(crate) struct Feeds {
    store: Store,
    feeds: DashMap<Did, Weak<Feed>>,
    queued: QueuedBytes,
    last_seen: Arc<LastSeen>,
    /// Set when a feed may be stale, so that looking for them costs nothing while none is.
    any_stale: Arc<AtomicBool>,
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

    /// The feeds that somebody reads, and that may be missing entries. Those known to be behind come first.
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
