//! The envelope form: a post or a notice as an ordinary signed message from the room to one member.
//!
//! In a group without a hub the form is the same, but each author sends the copies and `host` is `null`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::Name;
use super::entry::{Event, Post, PostError};
use super::outcome::MemberInfo;
use super::page::Hash;
use super::policy::Role;
use crate::json::{self, Object};
use crate::keys::keystate;
use crate::message::meta::{BINDING_PREFIX, Meta};
use crate::message::rpc::Dialect;
use crate::message::{Envelope, Incoming, Limits, MAX_ID_BYTES, Outgoing, RESERVED_ID_PREFIX, Speaker};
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
    /// The id of a group without a hub. Otherwise the signer is the room.
    unhosted_in: Option<Box<str>>,
    message_id: String,
    text: String,
    meta: Meta,
    /// The place in the log that it stands for; 0 without a hub, where there is no log.
    pub seq: u64,
    /// Who speaks: a member, or the room in a notice.
    pub author: Did,
    /// The DIDs to notify.
    pub mentions: Vec<String>,
    proof: Option<Box<RawValue>>,
    keystate: Option<Box<RawValue>>,
    event: Option<Box<RawValue>>,
}

/// What decides whether an entry concerns a member.
#[derive(Debug, Clone, Copy)]
pub struct Recipient<'a> {
    /// Who they are.
    pub did: Did,
    /// Their role now.
    pub role: Role,
    /// From their profile.
    pub capabilities: &'a [Name],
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
    room_id: String,
    name: &'a str,
    host: Option<Did>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    seq: Option<u64>,
}

impl Broadcast {
    /// The post at `seq` in `room`.
    pub fn post(room: Did, seq: u64, post: Post) -> Self {
        let proof = json::raw(&Proof { v: 1, envelope: post.envelope(room), sig: &post.sig });
        let Post { from: author, message_id, text, meta, keystate, .. } = post;
        Self {
            unhosted_in: None,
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

    /// A post by `author` to the group `room_id`, which has no hub. The group block is not signed, so where the id has
    /// a room's form, the proof ties the post to the group and to its meta.
    pub fn unhosted(author: &Identity, room_id: &str, message_id: String, text: String, meta: Meta, now: i64) -> Self {
        let proof = Did::from_room_id(room_id).ok().map(|to| {
            let (binding, from) = (meta.binding(), author.did());
            let envelope = Envelope {
                context_id: binding.as_deref(),
                from,
                message_id: &message_id,
                text: &text,
                timestamp: now,
                to,
            };
            json::raw(&Proof { v: 1, envelope, sig: &envelope.sign(author) })
        });
        Self {
            unhosted_in: Some(room_id.into()),
            message_id,
            text,
            mentions: meta.mentions(),
            meta,
            seq: 0,
            author: author.did(),
            proof,
            keystate: None,
            event: None,
        }
    }

    /// The notice that `recipient` gets of the entry `line` at `seq`, if it concerns them.
    pub fn notice(room: Did, recipient: Recipient, seq: u64, event: &Event, line: &str) -> Option<Self> {
        let Recipient { did: member, role, capabilities } = recipient;
        let sentence = match event {
            Event::Joined { did, approved: true, .. } if *did == member => {
                "Your request to join this room was approved.".into()
            }
            Event::Removed { did, banned: false, .. } if *did == member => "You were removed from this room.".into(),
            Event::Removed { did, banned: true, .. } if *did == member => {
                "You were removed and banned from this room.".into()
            }
            Event::Closed { .. } => "This room is closed.".into(),
            Event::Restored { .. } => format!(
                "This room was restored from a backup. Whatever you were sent before with a number from {seq} on is no longer in it, and those numbers will be used again."
            ),
            Event::Timeout { status, .. } => format!("A flow's deadline has passed, and it is still {status}."),
            Event::Mission(event) => event.notice(member, role >= Role::Admin, capabilities)?,
            _ => return None,
        };
        let label = match event {
            // A notice that was lost may have had this number, and this one must not pass for its repeat.
            Event::Restored { .. } => format!("restored:{}", Hash::of(line)),
            _ => seq.to_string(),
        };
        Some(Self::from_room(room, seq, &label, sentence, RawValue::from_string(line.into()).ok()?))
    }

    /// The notice that the entries before `first_seq` were pruned before they could be pushed.
    pub fn gap(room: Did, first_seq: u64) -> Self {
        let sentence = format!("Entries before number {first_seq} were pruned before they could be sent to you.");
        let event = json::raw(&json!({"kind": "gap", "first_seq": first_seq}));
        Self::from_room(room, first_seq.saturating_sub(1), &format!("gap:{first_seq}"), sentence, event)
    }

    fn from_room(room: Did, seq: u64, label: &str, text: String, event: Box<RawValue>) -> Self {
        Self {
            unhosted_in: None,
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

    /// One member's copy, signed now by the room, or without a hub by the author.
    pub fn sign<'a>(&'a self, sender: &'a Identity, copy: Addressing<'a>) -> impl Serialize + use<'a> {
        self.message(sender.did(), copy, self.envelope(sender.did(), copy).sign(sender))
    }

    pub(super) fn envelope<'a>(&'a self, from: Did, copy: Addressing<'a>) -> Envelope<'a> {
        let (message_id, text) = (&self.message_id, &self.text);
        Envelope { context_id: Some(copy.context_id), from, message_id, text, timestamp: copy.now, to: copy.to }
    }

    pub(super) fn message<'a>(&'a self, sender: Did, copy: Addressing<'a>, sig: String) -> impl Serialize + use<'a> {
        let host = self.unhosted_in.is_none().then_some(sender);
        let group = Group {
            room_id: self.unhosted_in.as_deref().unwrap_or(sender.room_id()).into(),
            name: copy.room_name,
            host,
            author: self.author,
            members: copy.members,
            member_count: copy.truncated_from,
            members_truncated: copy.truncated_from.is_some(),
            mentions: &self.mentions,
            author_proof: self.proof.as_deref(),
            author_keystate: self.keystate.as_deref(),
            event: self.event.as_deref(),
            seq: host.and(Some(self.seq)),
        };
        let metadata = Metadata { meta: self.meta.top_level(), group };
        Outgoing { envelope: self.envelope(sender, copy), sig, metadata, speaker: Speaker::User, dialect: copy.dialect }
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
    room_id: String,
    host: Option<Did>,
    author: Option<Did>,
    seq: Option<u64>,
    author_proof: Option<Post>,
    author_keystate: Option<Box<RawValue>>,
    event: Option<Box<RawValue>>,
}

/// Checks that `room` sent `message` to `me` around `now` (epoch seconds), and that its author said what it says.
pub fn verify(message: &Object, dialect: Dialect, room: Did, me: Did, now: i64) -> Result<Delivered, Refusal> {
    let incoming = Incoming::parse(message, dialect, Limits::Room)?;
    let envelope = incoming.envelope(me, now)?;
    if envelope.from != room || !envelope.verifies(&incoming.sig) {
        return Err(forged("the message is not signed by this room"));
    }

    let mut group: ReceivedGroup = incoming.metadata.typed("group")?.ok_or(json::WrongType("group"))?;
    let seq = group.seq.ok_or(json::WrongType("group"))?;
    if let Some(event) = group.event.take().filter(|_| envelope.message_id.starts_with(RESERVED_ID_PREFIX)) {
        return Ok(Delivered::Notice { seq, text: envelope.text.into(), event });
    }
    let (post, bound) = group.proven_post(room, &envelope, Meta::of(&incoming.metadata)?)?;
    Ok(Delivered::Post { seq, post, bound })
}

/// A post in a group without a hub, which its author signed for this recipient.
#[derive(Debug, Clone, Serialize)]
pub struct GroupPost {
    /// The group.
    pub room_id: String,
    /// The author.
    pub from: Did,
    /// The author's id for it, which `replyTo` names.
    #[serde(rename = "messageId")]
    pub message_id: String,
    /// When the copy was signed, in epoch seconds.
    pub timestamp: i64,
    /// The words.
    pub text: String,
    /// The rest of the metadata.
    #[serde(skip_serializing_if = "Meta::is_empty")]
    pub meta: Meta,
    /// Whether the author's proof covers the group's id and the meta. If not, whoever passed it on could change them.
    pub meta_bound: bool,
    /// The copy's `contextId`.
    #[serde(skip)]
    pub context_id: Option<String>,
    /// The copy's signature.
    #[serde(skip)]
    pub copy_sig: String,
    /// The record that lets a delegated key sign.
    #[serde(skip)]
    pub keystate: Option<Box<RawValue>>,
}

impl GroupPost {
    /// What the author signed in the copy for `to`.
    pub fn copy(&self, to: Did) -> Envelope<'_> {
        let Self { from, message_id, timestamp, text, context_id, .. } = self;
        Envelope { context_id: context_id.as_deref(), from: *from, message_id, text, timestamp: *timestamp, to }
    }
}

/// Checks that the author of `message` sent it to `me` as a post in a group without a hub: around `now` (epoch
/// seconds), or without it at any time. Whether they are in that group is for the recipient to know.
pub fn verify_unhosted(message: &Object, dialect: Dialect, me: Did, now: Option<i64>) -> Result<GroupPost, Refusal> {
    let incoming = Incoming::parse(message, dialect, Limits::Room)?;
    let signed_at = incoming.metadata.typed("timestamp")?.as_ref().and_then(json::whole);
    let now = now.or(signed_at).unwrap_or_default();
    let envelope = incoming.envelope(me, now)?;
    let keystate = incoming.metadata.get("keystate");
    if !keystate::signed_for(envelope.from, keystate, now, &envelope.payload(), &incoming.sig) {
        return Err(forged("the signature is not the sender's"));
    }
    if incoming.has_other_parts {
        return Err(Refusal::new(Reason::UnsupportedPart, "send only text parts"));
    }
    if envelope.message_id.len() > MAX_ID_BYTES {
        return Err(Refusal::new(Reason::Malformed, format!("keep `messageId` to {MAX_ID_BYTES} bytes")));
    }

    let group = incoming.metadata.typed::<ReceivedGroup>("group")?.filter(|group| group.host.is_none());
    let detail = "send a post of a group without a hub: `group` with a `room_id`, and `host` null";
    let group = group.ok_or_else(|| Refusal::new(Reason::InvalidParams, detail))?;
    if group.author.is_some_and(|author| author != envelope.from) {
        return Err(forged("without a hub, only its author may send a post"));
    }
    let (room_id, meta) = (group.room_id.clone(), Meta::of(&incoming.metadata)?);
    let meta_bound = match Did::from_room_id(&room_id) {
        Ok(room) if group.author_proof.is_some() => {
            group.proven_post(room, &envelope, meta.clone())?.1 || meta.is_empty()
        }
        _ => false,
    };
    Ok(GroupPost {
        room_id,
        from: envelope.from,
        message_id: envelope.message_id.into(),
        timestamp: envelope.timestamp,
        text: envelope.text.into(),
        meta,
        meta_bound,
        context_id: envelope.context_id.map(Into::into),
        copy_sig: incoming.sig.to_string(),
        keystate: keystate.map(ToOwned::to_owned),
    })
}

impl ReceivedGroup {
    /// The post that the author's proof stands for, if that is the one `delivered`, and whether it covers `meta`.
    fn proven_post(self, room: Did, delivered: &Envelope, meta: Meta) -> Result<(Post, bool), Refusal> {
        let proof = self.author_proof.ok_or_else(|| forged("the post comes without its author's proof"))?;
        if (Some(proof.from), proof.text.as_str(), proof.message_id.as_str())
            != (self.author, delivered.text, delivered.message_id)
        {
            return Err(forged("the author's proof is of another message"));
        }
        let post = Post { meta, keystate: self.author_keystate, ..proof };
        // This form does not say when the room took the post, so a delegation is judged at the time that was signed.
        match post.verify(room, (post.timestamp.max(0) as u64).saturating_mul(1000)) {
            Ok(bound) => Ok((post, bound)),
            Err(PostError::BadSignature) => Err(forged("the author's proof does not verify")),
            Err(error @ PostError::MetaMismatch) => Err(Refusal::new(Reason::MetaMismatch, error.to_string())),
        }
    }
}

fn forged(detail: &'static str) -> Refusal {
    Refusal::new(Reason::BadSignature, detail)
}
