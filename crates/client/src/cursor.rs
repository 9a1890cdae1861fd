//! A reader's place in a room's log, and the checks that a page must pass to move it.

use std::collections::BTreeSet;

use roomhub_protocol::room::entry::{Body, Entry, Event, Post};
use roomhub_protocol::room::page::{Hash, Page};
use roomhub_protocol::{Did, Reason};
use serde::{Deserialize, Serialize};

use crate::{Breach, Error};

/// How far a reader has come. Store it, and a later read notices if the log has changed behind it. The default is the
/// start of what the member may see.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    seq: u64,
    /// The chain's hash at `seq`, once an entry has been read.
    hash: Option<Hash>,
    /// Erased entries whose `redacted` entry is still to come.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    unexplained: BTreeSet<u64>,
}

/// An entry under a head that the room signed, linked to all that its reader saw before.
#[derive(Debug, Clone)]
pub struct Verified {
    /// Its place in the log.
    pub seq: u64,
    /// The chain's hash there.
    pub hash: Hash,
    /// When the room says that it took the entry, in epoch milliseconds; `None` when it is erased.
    pub at: Option<u64>,
    /// Its JSON exactly as it was hashed; `None` when it is erased.
    pub line: Option<String>,
    /// What it says.
    pub content: Content,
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

impl Cursor {
    /// The place after entry `seq`, taking the chain up to there on trust.
    pub fn after(seq: u64) -> Self {
        Self { seq, ..Self::default() }
    }

    /// The last entry seen.
    pub fn seq(&self) -> u64 {
        self.seq
    }

    /// Moves past `entry`. Call it for each entry of a followed room, once the entry is dealt with.
    pub fn advance(&mut self, entry: &Verified) {
        if entry.seq.saturating_sub(self.seq) != 1 {
            // What explained them may be among the entries that this member was not there for.
            self.unexplained.clear();
        }
        match entry.content {
            Content::Erased => _ = self.unexplained.insert(entry.seq),
            Content::Event(Event::Redacted { target, .. }) => _ = self.unexplained.remove(&target),
            _ => {}
        }
        (self.seq, self.hash) = (entry.seq, Some(entry.hash));
    }

    /// If `error` says that the next entries have been pruned, moves past them and gives the first that is kept.
    pub fn pass_pruned(&mut self, error: &Error) -> Option<u64> {
        let Error::Pruned { first_seq } = *error else { return None };
        let last_pruned = first_seq.checked_sub(1).filter(|last| *last > self.seq)?;
        *self = Self::after(last_pruned);
        Some(first_seq)
    }

    /// The entries of `page`, if `room` signed it, each author signed their post, and it follows on from here. Only a
    /// `reader` who is a member may be skipped ahead, to their own join.
    pub fn verify(&self, page: &Page, room: Did, reader: Option<Did>) -> Result<Vec<Verified>, Breach> {
        page.verify(room).map_err(Breach::Page)?;
        let mut hash = page.prev;
        let mut entries = Vec::with_capacity(page.entries.len());
        for (parsed, slot) in page.parse().zip(&page.entries) {
            let (seq, entry) = parsed.map_err(Breach::Page)?;
            let at = entry.as_ref().map(|entry| entry.at);
            hash = hash.link(slot.digest());
            entries.push(Verified { seq, hash, at, line: slot.line().map(Into::into), content: content(entry, room)? });
        }

        // A member may be shown nothing from before their latest join. No other jump has an innocent cause.
        let opens_with_own_join = entries.first().is_some_and(
            |first| matches!(first.content, Content::Event(Event::Joined { did, .. }) if Some(did) == reader),
        );
        if page.after() > self.seq && opens_with_own_join {
            return Ok(entries);
        }
        if page.after() != self.seq {
            return Err(Breach::OutOfSequence { expected: self.seq, got: page.after() });
        }
        if self.hash.is_some_and(|known| known != page.prev) {
            return Err(Breach::Forked(self.seq));
        }
        Ok(entries)
    }

    /// Checks that the log may end here.
    pub fn verify_end(&self) -> Result<(), Breach> {
        self.unexplained.first().map_or(Ok(()), |seq| Err(Breach::Hidden(*seq)))
    }

    /// "Ahead of the log" is a mistake for a number that somebody typed, but not for an entry that the room signed.
    pub(crate) fn interpret(&self, error: Error) -> Error {
        if self.hash.is_some() && error.reason() == Some(Reason::CursorAhead) {
            return Breach::RolledBack(self.seq).into();
        }
        error
    }
}

fn content(entry: Option<Entry>, room: Did) -> Result<Content, Breach> {
    match entry {
        None => Ok(Content::Erased),
        Some(Entry { body: Body::Event(event), .. }) => Ok(Content::Event(event)),
        Some(Entry { body: Body::Post(post), seq, at }) => {
            let meta_bound = post.verify(room, at).map_err(|problem| Breach::Post { seq, problem })?;
            Ok(Content::Post { post, meta_bound })
        }
    }
}
