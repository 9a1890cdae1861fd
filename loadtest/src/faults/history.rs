//! What one room's members were told, and what its store holds: all that the checker needs, as plain data.

use anyhow::Result;
use roomhub_client::{Content, Verified};
use roomhub_protocol::Did;
use roomhub_protocol::room::entry::{Body, Entry, Event, Post};
use roomhub_protocol::room::group::Delivered;
use roomhub_protocol::room::page::Hash;

use super::check::Finding;

/// How a member gets entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Form {
    Log,
    Envelope,
    /// Long polls over HTTP.
    Read,
    Push,
    Sealed,
}

impl Form {
    pub(super) fn is_pushed(self) -> bool {
        matches!(self, Self::Push | Self::Sealed)
    }
}

/// What an entry says, as far as the promises go.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Fact {
    Post { from: Did, id: String, text: String },
    Joined(Did),
    Left(Did),
    Removed(Did),
    Other,
}

/// An entry as it was stored, delivered or acknowledged.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Item {
    pub(super) seq: u64,
    /// The chain's hash there, where the room signed it.
    pub(super) hash: Option<Hash>,
    pub(super) fact: Fact,
}

/// One member's time in the room, from a join to the next departure.
#[derive(Debug, Clone)]
pub(super) struct Stay {
    pub(super) member: Did,
    pub(super) form: Form,
    /// Unknown until the join is answered.
    pub(super) joined: Option<u64>,
    /// In the order of arrival, over all its connections.
    pub(super) got: Vec<Item>,
    /// Whether a subscription said that nothing more would come.
    pub(super) was_ended: bool,
    /// Whether the room said that the member is none.
    pub(super) was_turned_away: bool,
}

#[derive(Debug, Clone, Default)]
pub(super) struct History {
    /// Posts, joins, leaves and kicks, once for each time that they were answered with success.
    pub(super) acknowledged: Vec<Item>,
    /// The id of each post that was refused because its author had departed, and the join that began their stay.
    pub(super) refused: Vec<(String, u64)>,
    /// For each connection that posts were pipelined on, their numbers in the order of sending.
    pub(super) pipelines: Vec<Vec<u64>>,
    pub(super) stays: Vec<Stay>,
    /// What members could tell was wrong without seeing the store.
    pub(super) noticed: Vec<Finding>,
}

impl From<&Post> for Fact {
    fn from(post: &Post) -> Self {
        Self::Post { from: post.from, id: post.message_id.clone(), text: post.text.clone() }
    }
}

impl From<&Event> for Fact {
    fn from(event: &Event) -> Self {
        match *event {
            Event::Joined { did, .. } => Self::Joined(did),
            Event::Left { did, .. } => Self::Left(did),
            Event::Removed { did, .. } => Self::Removed(did),
            _ => Self::Other,
        }
    }
}

impl From<&Verified> for Item {
    fn from(entry: &Verified) -> Self {
        let fact = match &entry.content {
            Content::Post { post, .. } => post.into(),
            Content::Event(event) => event.into(),
            _ => Fact::Other,
        };
        Self { seq: entry.seq, hash: Some(entry.hash), fact }
    }
}

impl Item {
    pub(super) fn in_envelope(delivered: &Delivered) -> Result<Self> {
        let (seq, fact) = match delivered {
            Delivered::Post { seq, post, .. } => (*seq, post.into()),
            Delivered::Notice { seq, event, .. } => match Entry::parse(event.get())?.body {
                Body::Event(event) => (*seq, Fact::from(&event)),
                Body::Post(_) => (*seq, Fact::Other),
            },
        };
        Ok(Self { seq, hash: None, fact })
    }
}

impl Stay {
    pub(super) fn new(member: Did, form: Form) -> Self {
        Self { member, form, joined: None, got: Vec::new(), was_ended: false, was_turned_away: false }
    }
}
