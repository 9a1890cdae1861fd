//! How a feed learns what has been committed: from its room, from the owner's feed, or failing both from the store.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use roomhub_protocol::room::page::{Hash, Slot};
use tokio::time::Instant;

use super::news::Seen;
use super::{Audience, Feed, Follower, Followers, News};
use crate::delivery::run::Run;
use crate::store::{NodeId, RoomWrite, Since, StoreError};
use crate::telemetry::METRICS;

impl Feed {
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

    pub(super) fn whole(&self) -> News {
        let Audience { name, roster } = &*self.audience.read();
        let queue = self.queue.lock();
        let (head, closed) = (queue.head, queue.closed);
        drop(queue);
        News::Whole { name: name.clone(), members: roster.members().cloned().collect(), head, closed }
    }

    /// What the store has shown may be ahead of `news`, so the head never moves back for it.
    fn apply(self: &Arc<Self>, news: News, followers: &mut Followers) {
        followers.iter().for_each(|(follower, _)| follower.tell(&news));
        match news {
            News::Whole { name, members, head, closed } => {
                let known = self.queue.lock().head;
                let head = if known.0 > head.0 { known } else { head };
                self.reset(Audience { name, roster: members.into_iter().collect() }, head, closed);
            }
            News::Written { changes, after, entries, age } => {
                let closed = changes.iter().any(|change| matches!(change, Seen::Settings { closed: true, .. }));
                changes.into_iter().for_each(|change| self.note(change));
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
    pub(super) fn reset(self: &Arc<Self>, audience: Audience, head: (u64, Hash), closed: bool) -> bool {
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

    fn note(&self, change: Seen) {
        match change {
            Seen::Member(member) => self.audience.write().roster.put(member),
            Seen::Departure(did) => {
                self.audience.write().roster.remove(did);
                self.last_seen.forget(self.key, did);
            }
            Seen::Settings { name, .. } => self.audience.write().name = name,
            Seen::Redaction => self.forget_entries(),
        }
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
}
