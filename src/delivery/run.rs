//! A page's worth of committed entries, shared by every reader. Whichever reader first needs its signature, its frame
//! or its envelopes makes them for all.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use roomhub_protocol::message::rpc;
use roomhub_protocol::message::session::{self, EndReason};
use roomhub_protocol::room::entry::{Body, Entry, Event, is_post_line};
use roomhub_protocol::room::group::{Broadcast, Recipient};
use roomhub_protocol::room::page::{Hash, Head, MAX_PAGE_BYTES, PAGE_OVERHEAD_BYTES, Page, Slot};
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::{Did, Identity};

use tokio::time::Instant;

use super::envelopes::Shared;
use super::{Feed, text_frame};

/// An entry and the chain's hash after it.
pub(super) type Link = (Slot<Arc<str>>, Hash);

/// At least one entry, and no more than fit in a page.
pub(crate) struct Run {
    after: u64,
    prev: Hash,
    links: Vec<Link>,
    /// When the hub took the oldest of them, unless they come from the store.
    pub(super) accepted: Option<Instant>,
    events: OnceLock<Vec<(u64, Event)>>,
    head: OnceLock<Head>,
    frame: OnceLock<Bytes>,
    posts: OnceLock<Vec<Option<Arc<Shared>>>>,
}

impl Run {
    /// Cuts the entries that follow `after`, where the chain is `prev`, into runs.
    pub(super) fn split(
        mut after: u64,
        mut prev: Hash,
        links: impl IntoIterator<Item = Link>,
    ) -> impl Iterator<Item = Self> {
        let mut links = links.into_iter().map(|link| (link.0.written_size(), link)).peekable();
        std::iter::from_fn(move || {
            let (size, first) = links.next()?;
            let (mut total, mut taken) = (PAGE_OVERHEAD_BYTES + size, vec![first]);
            while let Some((size, link)) = links.next_if(|(size, _)| total + size <= MAX_PAGE_BYTES) {
                total += size;
                taken.push(link);
            }
            let run = Self::new(after, prev, taken);
            (after, prev) = (run.last(), run.hash());
            Some(run)
        })
    }

    fn new(after: u64, prev: Hash, links: Vec<Link>) -> Self {
        let (events, head, frame, posts) = Default::default();
        Self { after, prev, links, accepted: None, events, head, frame, posts }
    }

    /// The entry before the first.
    pub(super) fn after(&self) -> u64 {
        self.after
    }

    pub(super) fn last(&self) -> u64 {
        self.after + self.links.len() as u64
    }

    fn hash(&self) -> Hash {
        self.links.last().map_or(self.prev, |(_, hash)| *hash)
    }

    /// The size of the entries' lines.
    pub(super) fn size(&self) -> usize {
        self.links.iter().filter_map(|(slot, _)| slot.line()).map(str::len).sum()
    }

    pub(super) fn len(&self) -> usize {
        self.links.len()
    }

    /// The run up to and including entry `seq`, which is in it or after it.
    pub(super) fn through(self: Arc<Self>, seq: u64) -> Arc<Self> {
        if seq >= self.last() {
            return self;
        }
        Arc::new(Self::new(self.after, self.prev, self.links[..(seq - self.after) as usize].to_vec()))
    }

    /// The entry that ends the membership which `did` began at `joined_seq`, if it is in this run.
    pub(super) fn departure(&self, did: Did, joined_seq: u64) -> Option<(u64, EndReason)> {
        self.events().iter().filter(|(seq, _)| *seq > joined_seq).find_map(|(seq, event)| match event {
            Event::Left { did: who, .. } if *who == did => Some((*seq, EndReason::Left)),
            Event::Removed { did: who, .. } if *who == did => Some((*seq, EndReason::Removed)),
            _ => None,
        })
    }

    pub(crate) fn page(&self, room: &Identity) -> Page<&str> {
        let entries = self.links.iter().map(|(slot, _)| match slot {
            Slot::Line(line) => Slot::Line(&**line),
            Slot::Erased { digest } => Slot::Erased { digest: *digest },
        });
        let head = self.head.get_or_init(|| Head::sign(room, self.last(), self.hash()));
        Page { room: room.did(), prev: self.prev, entries: entries.collect(), head: head.clone() }
    }

    /// The `room/page` notification as a WebSocket frame.
    pub(super) fn frame(&self, room: &Identity) -> Bytes {
        self.frame.get_or_init(|| text_frame(&rpc::notification(session::PAGE, self.page(room)))).clone()
    }

    /// What `member` gets of entry `seq` in envelope form, if anything.
    pub(super) fn broadcast(&self, feed: &Feed, member: Did, seq: u64) -> Option<Arc<Shared>> {
        let room = feed.identity.did();
        let place = (seq - self.after - 1) as usize;
        let posts = self.posts.get_or_init(|| self.links.iter().map(|(slot, _)| post(room, slot)).collect());
        if let Some(post) = &posts[place] {
            return (post.broadcast.author != member).then(|| post.clone());
        }
        let events = self.events();
        let (_, event) = &events[events.binary_search_by_key(&seq, |(seq, _)| *seq).ok()?];
        let profile = feed.audience.read().roster.get(member).cloned();
        let (role, capabilities) =
            profile.as_deref().map_or((Role::Member, &[][..]), |profile| (profile.info.role, &profile.capabilities));
        Broadcast::notice(room, Recipient { did: member, role, capabilities }, seq, event, self.links[place].0.line()?)
            .map(Shared::new)
    }

    fn events(&self) -> &[(u64, Event)] {
        self.events.get_or_init(|| {
            let lines = self.links.iter().filter_map(|(slot, _)| slot.line()).filter(|line| !is_post_line(line));
            let event = |line| match parse(line) {
                Entry { seq, body: Body::Event(event), .. } => Some((seq, event)),
                _ => None,
            };
            lines.filter_map(event).collect()
        })
    }
}

fn post(room: Did, slot: &Slot<Arc<str>>) -> Option<Arc<Shared>> {
    match parse(slot.line().filter(|line| is_post_line(line))?) {
        Entry { seq, body: Body::Post(post), .. } => Some(Shared::new(Broadcast::post(room, seq, post))),
        _ => None,
    }
}

/// Passing over a damaged entry could pass over a removal, so it ends the reader instead.
fn parse(line: &str) -> Entry {
    Entry::parse(line).unwrap_or_else(|_| panic!("the store holds an entry that the hub did not write"))
}
