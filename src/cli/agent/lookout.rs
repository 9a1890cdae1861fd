//! Looks ahead in the log for what has become of a post: whether it has its answer, or was withdrawn.
//!
//! A room remembers a `messageId` for ten minutes only, and a saved cursor may lag. The log does neither, so it is the
//! judge of what has been answered.

use std::collections::{BTreeSet, HashMap};

use roomhub_client::{Content, Cursor, Error, Room};
use roomhub_protocol::Did;
use roomhub_protocol::room::entry::Event;

/// What the log holds after the post at hand. Each entry is read once, however many posts are waiting.
#[derive(Default)]
pub(super) struct Lookout {
    cursor: Cursor,
    /// The agent's own posts, and where they are.
    own: HashMap<String, u64>,
    redacted: BTreeSet<u64>,
    last_own_redacted: u64,
    is_closed: bool,
}

impl Lookout {
    /// Reads from after entry `seq` to the end of the log.
    pub(super) async fn look(&mut self, room: &Room, me: Did, seq: u64) -> Result<(), Error> {
        self.own.retain(|_, own| *own > seq);
        self.redacted = self.redacted.split_off(&seq);
        if self.cursor.seq() < seq {
            self.cursor = Cursor::after(seq);
        }
        let end = room.end().await?;
        while self.cursor.seq() < end {
            let entries = match room.read(&mut self.cursor, None, None).await {
                Ok(entries) if entries.is_empty() => break,
                Ok(entries) => entries,
                Err(error) if self.cursor.pass_pruned(&error).is_some() => continue,
                Err(error) => return Err(error),
            };
            for entry in entries {
                match entry.content {
                    Content::Post { post, .. } if post.from == me => _ = self.own.insert(post.message_id, entry.seq),
                    Content::Event(Event::Redacted { did, target, .. }) => self.note_redaction(target, did == me),
                    Content::Event(Event::Closed { .. }) => self.is_closed = true,
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn note_redaction(&mut self, target: u64, is_own: bool) {
        self.redacted.insert(target);
        if is_own {
            self.last_own_redacted = self.last_own_redacted.max(target);
        }
    }

    /// The last entry read.
    pub(super) fn end(&self) -> u64 {
        self.cursor.seq()
    }

    /// Where the agent's post with this id is.
    pub(super) fn own_post(&self, message_id: &str) -> Option<u64> {
        self.own.get(message_id).copied()
    }

    /// The agent's last redacted post, if that comes after entry `seq`. It has no id left to know it by.
    pub(super) fn own_redacted_after(&self, seq: u64) -> Option<u64> {
        Some(self.last_own_redacted).filter(|own| *own > seq)
    }

    /// Why the post at `seq` is past answering, if it is.
    pub(super) fn obstacle(&self, seq: u64) -> Option<&'static str> {
        let withdrawn = self.redacted.contains(&seq).then_some("it was redacted");
        withdrawn.or(self.is_closed.then_some("the room is closed"))
    }
}
