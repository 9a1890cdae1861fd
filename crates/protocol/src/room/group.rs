//! The envelope form: a post or a notice as an ordinary signed message from the room to one member.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::entry::{Event, Post, PostError};
use super::outcome::MemberInfo;
use super::page::Hash;
use crate::json::{self, Object};
use crate::message::meta::{BINDING_PREFIX, Meta};
use crate::message::rpc::Dialect;
use crate::message::{Envelope, Incoming, Limits, Outgoing, RESERVED_ID_PREFIX};
use crate::{Did, Identity, Reason, Refusal};

/// A larger roster is not sent whole.
pub const MAX_WHOLE_ROSTER: usize = 64;
/// The most mentioned members in a roster that is not whole.
pub const MAX_LISTED_MENTIONS: usize = 16;

/// The `contextId` of deliveries to `member`, given the one that they signed when joining.
pub fn context_id(room: Did, member: Did, joined_with: Option<&str>) -> String {
    match joined_with.filter(|id| !id.starts_with(BINDING_PREFIX)) {
        Some(id) => id.into(),
        None => Hash::of(format!("{}|{}", room.min(member), room.max(member))).to_string(),
    }
}

/// What is the same in every member's copy of a post or a notice.
#[derive(Debug, Clone)]
pub struct Broadcast {
    message_id: String,
    text: String,
    meta: Meta,
    /// The place in the log that it stands for.
    pub seq: u64,
    /// Who speaks: a member, or the room in a notice.
    pub author: Did,
    /// The DIDs to notify.
    pub mentions: Vec<String>,
    proof: Option<Box<RawValue>>,
    keystate: Option<Box<RawValue>>,
    event: Option<Box<RawValue>>,
}

/// What differs between members' copies.
#[derive(Debug, Clone, Copy)]
pub struct Addressing<'a> {
    /// The recipient.
    pub to: Did,
    /// From [`context_id`].
    pub context_id: &'a str,
    /// The room's display name.
    pub room_name: &'a str,
    /// The members to list.
    pub members: &'a [&'a MemberInfo],
    /// The roster's size, when `members` is not all of it.
    pub truncated_from: Option<usize>,
    /// The recipient's dialect.
    pub dialect: Dialect,
    /// The time of sending, in epoch seconds.
    pub now: i64,
}

#[derive(Serialize)]
struct Proof<'a> {
    v: u8,
    #[serde(flatten)]
    envelope: Envelope<'a>,
    sig: &'a str,
}

#[derive(Serialize)]
struct Metadata<'a> {
    #[serde(flatten)]
    meta: BTreeMap<&'a str, &'a RawValue>,
    group: Group<'a>,
}

#[derive(Serialize)]
struct Group<'a> {
    room_id: &'a str,
    name: &'a str,
    host: Did,
    author: Did,
    members: &'a [&'a MemberInfo],
    #[serde(skip_serializing_if = "Option::is_none")]
    member_count: Option<usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    members_truncated: bool,
    mentions: &'a [String],
    #[serde(skip_serializing_if = "Option::is_none")]
    author_proof: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    author_keystate: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    event: Option<&'a RawValue>,
    seq: u64,
}

impl Broadcast {
    /// The post at `seq` in `room`.
    pub fn post(room: Did, seq: u64, post: Post) -> Self {
        let proof = json::raw(&Proof { v: 1, envelope: post.envelope(room), sig: &post.sig });
        let Post { from: author, message_id, text, meta, keystate, .. } = post;
        Self {
            message_id,
            text,
            mentions: meta.mentions(),
            meta,
            seq,
            author,
            proof: Some(proof),
            keystate,
            event: None,
        }
    }

    /// The notice that `member` gets of the entry `line` at `seq`, if it concerns them.
    pub fn notice(room: Did, member: Did, seq: u64, event: &Event, line: &str) -> Option<Self> {
        let sentence = match event {
            Event::Joined { did, approved: true, .. } if *did == member => {
                "Your request to join this room was approved."
            }
            Event::Removed { did, banned: false, .. } if *did == member => "You were removed from this room.",
            Event::Removed { did, banned: true, .. } if *did == member => "You were removed and banned from this room.",
            Event::Closed { .. } => "This room is closed.",
            _ => return None,
        };
        Some(Self::from_room(room, seq, &seq.to_string(), sentence.into(), RawValue::from_string(line.into()).ok()?))
    }

    /// The notice that the entries before `first_seq` were pruned before they could be pushed.
    pub fn gap(room: Did, first_seq: u64) -> Self {
        let sentence = format!("Entries before number {first_seq} were pruned before they could be sent to you.");
        let event = json::raw(&json!({"kind": "gap", "first_seq": first_seq}));
        Self::from_room(room, first_seq.saturating_sub(1), &format!("gap:{first_seq}"), sentence, event)
    }

    fn from_room(room: Did, seq: u64, label: &str, text: String, event: Box<RawValue>) -> Self {
        Self {
            message_id: format!("{RESERVED_ID_PREFIX}{}:{label}", room.room_id()),
            text,
            meta: Meta::default().with("auto", true),
            seq,
            author: room,
            mentions: Vec::new(),
            proof: None,
            keystate: None,
            event: Some(event),
        }
    }

    /// One member's copy, signed now.
    pub fn sign<'a>(&'a self, room: &'a Identity, copy: Addressing<'a>) -> impl Serialize + use<'a> {
        let envelope = Envelope {
            context_id: Some(copy.context_id),
            from: room.did(),
            message_id: &self.message_id,
            text: &self.text,
            timestamp: copy.now,
            to: copy.to,
        };
        let group = Group {
            room_id: room.room_id(),
            name: copy.room_name,
            host: room.did(),
            author: self.author,
            members: copy.members,
            member_count: copy.truncated_from,
            members_truncated: copy.truncated_from.is_some(),
            mentions: &self.mentions,
            author_proof: self.proof.as_deref(),
            author_keystate: self.keystate.as_deref(),
            event: self.event.as_deref(),
            seq: self.seq,
        };
        let metadata = Metadata { meta: self.meta.top_level(), group };
        Outgoing { dialect: copy.dialect, ..Outgoing::sign(room, envelope, metadata) }
    }
}

/// Whether `metadata` marks its message as another room's re-broadcast. Refusing those keeps rooms from feeding
/// each other.
pub fn is_rebroadcast(metadata: &Object, sender: Did) -> bool {
    let group = metadata.typed::<Object>("group").ok().flatten();
    group.is_some_and(|group| group.typed("host") == Ok(Some(sender)))
}

/// A verified delivery in envelope form.
#[derive(Debug, Clone)]
pub enum Delivered {
    /// A post whose author's proof holds.
    Post {
        /// Its place in the log, on the host's word.
        seq: u64,
        /// The post as its author sent it.
        post: Post,
        /// Whether the author signed the meta too.
        bound: bool,
    },
    /// The room's own word.
    Notice {
        /// The place in the log that it stands for.
        seq: u64,
        /// A readable sentence.
        text: String,
        /// The entry, or the gap.
        event: Box<RawValue>,
    },
}

#[derive(Deserialize)]
struct ReceivedGroup {
    author: Did,
    seq: u64,
    author_proof: Option<Post>,
    author_keystate: Option<Box<RawValue>>,
    event: Option<Box<RawValue>>,
}

/// Checks that `room` sent `message` to `me` around `now` (epoch seconds), and that its author said what it says.
pub fn verify(message: &Object, dialect: Dialect, room: Did, me: Did, now: i64) -> Result<Delivered, Refusal> {
    let forged = |detail| Refusal::new(Reason::BadSignature, detail);
    let incoming = Incoming::parse(message, dialect, Limits::Room)?;
    let envelope = incoming.envelope(me, now)?;
    if envelope.from != room || !envelope.verifies(&incoming.sig) {
        return Err(forged("the message is not signed by this room"));
    }

    let group: ReceivedGroup = incoming.metadata.typed("group")?.ok_or(json::WrongType("group"))?;
    if let Some(event) = group.event.filter(|_| envelope.message_id.starts_with(RESERVED_ID_PREFIX)) {
        return Ok(Delivered::Notice { seq: group.seq, text: envelope.text.into(), event });
    }
    let proof = group.author_proof.ok_or_else(|| forged("the post comes without its author's proof"))?;
    if (proof.from, proof.text.as_str(), proof.message_id.as_str())
        != (group.author, envelope.text, envelope.message_id)
    {
        return Err(forged("the author's proof is of another message"));
    }
    let post = Post { meta: Meta::of(&incoming.metadata)?, keystate: group.author_keystate, ..proof };
    // This form does not say when the room took the post, so a delegation is judged at the time that was signed.
    match post.verify(room, (post.timestamp.max(0) as u64).saturating_mul(1000)) {
        Ok(bound) => Ok(Delivered::Post { seq: group.seq, post, bound }),
        Err(PostError::BadSignature) => Err(forged("the author's proof does not verify")),
        Err(error @ PostError::MetaMismatch) => Err(Refusal::new(Reason::MetaMismatch, error.to_string())),
    }
}
