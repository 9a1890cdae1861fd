//! The checks that a page passes on its own: the room's signature, the chain, and each author's signature.
//!
//! They are nearly all the cost of reading and need no cursor, so several pages can pass them at once.

use std::sync::Arc;

use roomhub_protocol::Did;
use roomhub_protocol::room::entry::{Body, Entry, Event, Post};
use roomhub_protocol::room::page::{Hash, Head, Page};
use roomhub_protocol::work::mission::Step;

use crate::client::decode;
use crate::{Breach, Error, RoomAddress};

/// A smaller page is verified in less time than it takes to hand it to another thread.
const SMALL_PAGE_BYTES: usize = 8 * 1024;

/// An entry under a head that the room signed, linked to all that its reader saw before.
#[derive(Debug, Clone)]
pub struct Verified {
    /// Its place in the log.
    pub seq: u64,
    /// The chain's hash there.
    pub hash: Hash,
    /// When the room says that it took the entry, in epoch milliseconds; `None` when it is erased.
    pub at: Option<u64>,
    /// Its JSON exactly as it was hashed, or as decrypted in a member-only room; `None` when it is erased.
    pub line: Option<String>,
    /// What it says.
    pub content: Content,
    /// The signed head of the page that it came in.
    pub head: Arc<Head>,
}

/// What an entry says, and on whose word.
#[derive(Debug, Clone)]
pub enum Content {
    /// A post that its author signed for this room.
    Post {
        /// The post.
        post: Post,
        /// Whether the author signed its meta too. If not, the meta is the host's word.
        meta_bound: bool,
    },
    /// A change to the room, on the host's word.
    Event(Event),
    /// A post that was redacted.
    Erased,
    /// In a member-only room, a post that this member's keys do not open.
    Unreadable {
        /// Who sent it.
        from: Did,
    },
    /// In a member-only room, a commit that took effect. Unlike an event, it is the group's own word.
    Keys {
        /// Who made it.
        by: Did,
        /// Who may read from here on.
        added: Vec<Did>,
        /// Who holds no key from here on.
        removed: Vec<Did>,
    },
}

impl Verified {
    /// The post, if this is one.
    pub fn post(&self) -> Option<&Post> {
        match &self.content {
            Content::Post { post, .. } => Some(post),
            _ => None,
        }
    }

    /// Whether this is a post that asks for `member`'s attention.
    pub fn mentions(&self, member: Did) -> bool {
        self.post().is_some_and(|post| post.meta.mentions().iter().any(|did| did == member.as_str()))
    }
}

/// A page that holds together. Whether it follows on from what was read is for a cursor to say.
pub(crate) struct SoundPage {
    pub(crate) room: Did,
    pub(crate) after: u64,
    pub(crate) prev: Hash,
    pub(crate) entries: Vec<Verified>,
    pub(crate) head: Arc<Head>,
}

impl SoundPage {
    pub(crate) fn verify(page: &Page, room: Did) -> Result<Self, Breach> {
        page.verify(room).map_err(Breach::Page)?;
        let (mut hash, head) = (page.prev, Arc::new(page.head.clone()));
        let mut entries = Vec::with_capacity(page.entries.len());
        for (parsed, slot) in page.parse().zip(&page.entries) {
            let (seq, entry) = parsed.map_err(Breach::Page)?;
            let (at, line) = (entry.as_ref().map(|entry| entry.at), slot.line().map(Into::into));
            hash = hash.link(slot.digest());
            entries.push(Verified { seq, hash, at, line, content: content(entry, room)?, head: head.clone() });
        }
        Ok(Self { room, after: page.after(), prev: page.prev, entries, head })
    }

    /// Reads and verifies the page in `json`, a large one on a thread where it holds up no other task.
    pub(crate) async fn read(json: String, address: RoomAddress) -> Result<Self, Error> {
        let (is_small, hub) = (json.len() < SMALL_PAGE_BYTES, address.hub.clone());
        let verify = move || Ok(Self::verify(&decode(&address.hub, &json)?, address.did)?);
        if is_small {
            return verify();
        }
        tokio::task::spawn_blocking(verify).await.map_err(|error| Error::interrupted(&hub, error))?
    }
}

fn content(entry: Option<Entry>, room: Did) -> Result<Content, Breach> {
    match entry {
        None => Ok(Content::Erased),
        Some(Entry { body: Body::Event(event), .. }) => check_receipt(&event, room).map(|()| Content::Event(event)),
        Some(Entry { body: Body::Post(post), seq, at }) => {
            let meta_bound = post.verify(room, at).map_err(|problem| Breach::Post { seq, problem })?;
            Ok(Content::Post { post, meta_bound })
        }
    }
}

/// A work receipt is shown to others without its log, so it has to stand by itself.
fn check_receipt(event: &Event, room: Did) -> Result<(), Breach> {
    let Event::Mission(event) = event else { return Ok(()) };
    let Step::Completed { package, result, artifacts, receipt } = &event.step else { return Ok(()) };
    let is_for_it =
        (&receipt.mission, &receipt.package) == (&event.mission, package) && receipt.covers(result, artifacts);
    (is_for_it && receipt.verify(room).is_ok()).then_some(()).ok_or(Breach::WorkReceipt)
}
