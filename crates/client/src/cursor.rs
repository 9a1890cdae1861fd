//! A reader's place in a room's log, and what a page must agree with to move it.

use std::collections::BTreeSet;

use roomhub_protocol::Did;
use roomhub_protocol::room::entry::Event;
use roomhub_protocol::room::page::{Hash, Head, Page};
use serde::{Deserialize, Serialize};

use crate::verified::SoundPage;
use crate::{Breach, Content, Error, Heads, Verified};

/// How far a reader has come, and the last head that the room signed for them. Store it, and a later read notices if
/// the log has changed behind it. The default is the start of what the member may see.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cursor {
    seq: u64,
    /// `None` until an entry has been read.
    seen: Option<Seen>,
    /// When the room took the last entry seen, by its own clock. What it takes after a restore is later.
    #[serde(default)]
    at: u64,
    /// Erased entries whose `redacted` entry is still to come.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    unexplained: BTreeSet<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Seen {
    /// The chain's hash at the cursor.
    hash: Hash,
    /// Later than the cursor when the reader stopped inside a page.
    head: Head,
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

    /// The latest head that the room has signed for this reader.
    pub fn head(&self) -> Option<&Head> {
        self.seen.as_ref().map(|seen| &seen.head)
    }

    /// Whether `entry`, of a log that has changed since, is from before the change and has been seen.
    pub(crate) fn has_passed(&self, entry: &Verified) -> bool {
        entry.seq <= self.seq && entry.at.is_some_and(|at| at <= self.at)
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
        let kept = self.seen.take().map(|seen| seen.head).filter(|head| head.seq >= entry.head.seq);
        self.seen = Some(Seen { hash: entry.hash, head: kept.unwrap_or_else(|| Head::clone(&entry.head)) });
        (self.seq, self.at) = (entry.seq, entry.at.unwrap_or(self.at));
    }

    /// If `error` says that the next entries have been pruned, moves past them and gives the first that is kept.
    pub fn pass_pruned(&mut self, error: &Error) -> Option<u64> {
        let Error::Pruned { first_seq } = *error else { return None };
        let last_pruned = first_seq.checked_sub(1).filter(|last| *last > self.seq)?;
        *self = Self::after(last_pruned);
        Some(first_seq)
    }

    /// The entries of `page`, if `room` signed it, each author signed their post, and it follows on from here. For a
    /// `reader` who is a member, it may skip ahead to their own join.
    pub fn verify(&self, page: &Page, room: Did, reader: Option<Did>) -> Result<Vec<Verified>, Breach> {
        self.accept(SoundPage::verify(page, room)?, reader)
    }

    pub(crate) fn accept(&self, page: SoundPage, reader: Option<Did>) -> Result<Vec<Verified>, Breach> {
        // A member may be shown nothing from before their latest join. No other jump has an innocent cause.
        let opens_with_own_join = page.entries.first().is_some_and(
            |first| matches!(first.content, Content::Event(Event::Joined { did, .. }) if Some(did) == reader),
        );
        if page.after > self.seq && opens_with_own_join {
            return Ok(page.entries);
        }
        if page.after != self.seq {
            return Err(Breach::OutOfSequence { expected: self.seq, got: page.after });
        }

        let Some(Seen { hash, head }) = &self.seen else { return Ok(page.entries) };
        let heads = || Box::new(Heads { room: page.room, earlier: head.clone(), later: Some(Head::clone(&page.head)) });
        if *hash != page.prev || page.entries.iter().any(|entry| entry.seq == head.seq && entry.hash != head.hash) {
            return Err(Breach::Forked(heads()));
        }
        if page.entries.is_empty() && head.seq > self.seq {
            return Err(Breach::RolledBack(heads()));
        }
        Ok(page.entries)
    }

    /// Checks that the log may end here.
    pub fn verify_end(&self) -> Result<(), Breach> {
        self.unexplained.first().map_or(Ok(()), |seq| Err(Breach::Hidden(*seq)))
    }
}
