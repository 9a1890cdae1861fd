//! What a feed is told of its room. The owner's feed passes it on to the nodes that have readers, whose feeds apply it
//! the same way.

use std::sync::Arc;
use std::time::Duration;

use roomhub_protocol::Did;
use roomhub_protocol::room::Name;
use roomhub_protocol::room::page::Hash;
use serde::{Deserialize, Serialize};

use crate::store::{Change, Member, NodeId, RoomWrite};

#[derive(Serialize, Deserialize)]
pub(crate) enum News {
    /// All that a feed knows, but for the entries, which its readers find in the store.
    Whole { name: Name, members: Vec<Arc<Member>>, head: (u64, Hash), closed: bool },
    /// One write that has committed.
    Written {
        changes: Vec<Seen>,
        /// The entry before the first of these.
        after: u64,
        /// Each with the chain's hash after it.
        entries: Vec<(Arc<str>, Hash)>,
        /// How long ago the hub took the oldest of them.
        age: Option<Duration>,
    },
    /// The room has been erased.
    Gone,
}

/// A change that matters to readers.
#[derive(Serialize, Deserialize)]
pub(crate) enum Seen {
    Member(Arc<Member>),
    Departure(Did),
    Settings { name: Name, closed: bool },
    Redaction,
}

/// Another node, which has readers of a room that this one owns.
pub(crate) trait Follower: Send {
    /// Names one spell of following, which begins with [`News::Whole`].
    fn id(&self) -> (NodeId, u64);

    fn tell(&self, news: &News);

    fn is_gone(&self) -> bool;
}

impl News {
    /// What readers need of `write`, if anything.
    pub(super) fn of(write: &RoomWrite, age: Option<Duration>) -> Option<Self> {
        let seen = |change: &Change| match change {
            Change::PutMember(member) => Some(Seen::Member(member.clone())),
            Change::RemoveMember(did) => Some(Seen::Departure(*did)),
            Change::SaveRoom(room) => {
                Some(Seen::Settings { name: room.name.clone(), closed: room.closed_at.is_some() })
            }
            Change::Redact { .. } => Some(Seen::Redaction),
            _ => None,
        };
        let changes: Vec<_> = write.changes.iter().filter_map(seen).collect();
        let entries: Vec<_> = write.entries.iter().map(|row| (row.line.clone(), row.tip.hash)).collect();
        let after = write.entries.first().map_or(0, |first| first.tip.seq - 1);
        (!changes.is_empty() || !entries.is_empty()).then_some(Self::Written { changes, after, entries, age })
    }
}
