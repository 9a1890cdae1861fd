//! The entries of a room's log: one line of JSON each, whose bytes never change.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Name;
use super::mls::Base64;
use super::policy::{History, Policy, Role};
use super::settings::Changes;
use crate::keys::{DidError, keystate};
use crate::message::Envelope;
use crate::message::meta::Meta;
use crate::work::Key;
use crate::work::coordination::OnTimeout;
use crate::work::flow::{ErasedTurn, FlowStatus, Turn};
use crate::work::mission::MissionEvent;
use crate::{Did, json};

/// Something that happened in a room.
#[derive(Debug, Clone)]
pub struct Entry {
    /// Its place in the log, from 1 and without gaps.
    pub seq: u64,
    /// When the room took it, in epoch milliseconds.
    pub at: u64,
    /// What happened.
    pub body: Body,
}

/// The two sorts of entry.
#[derive(Debug, Clone)]
pub enum Body {
    /// A member's signed word.
    Post(Post),
    /// The host's word.
    Event(Event),
}

/// A member's message, with all that a reader needs to verify it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Post {
    /// The author.
    pub from: Did,
    /// The author's id for it, which `replyTo` names.
    pub message_id: String,
    /// As signed.
    pub context_id: Option<String>,
    /// As signed, in epoch seconds.
    pub timestamp: i64,
    /// As signed.
    pub text: String,
    /// The author's signature.
    pub sig: String,
    /// The rest of the author's metadata.
    #[serde(default, skip_serializing_if = "Meta::is_empty")]
    pub meta: Meta,
    /// The record in force when a delegated key signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keystate: Option<Box<RawValue>>,
}

/// A change to the room. `did` is the member concerned, and `by` who acted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described once, above")]
pub enum Event {
    /// Always the first entry.
    Created { by: By, name: Name, policy: Policy, history: History },
    /// Someone became a member; `approved` when they had asked to.
    Joined {
        did: Did,
        by: By,
        name: Name,
        role: Role,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        approved: bool,
    },
    /// A member left.
    Left { did: Did, by: By },
    /// A member was removed.
    Removed { did: Did, by: By, banned: bool },
    /// Someone who was not a member was banned.
    Banned { did: Did, by: By },
    /// A ban was lifted.
    Unbanned { did: Did, by: By },
    /// A member may not post before `until`, in epoch seconds.
    Muted { did: Did, by: By, until: u64 },
    /// A member has a new role.
    Role { did: Did, by: By, role: Role },
    /// A member's name or capabilities changed; both are given as they now are.
    Profile { did: Did, by: By, name: Name, capabilities: Vec<Name> },
    /// The post at `target`, whose author was `did`, is erased. If it was a turn of a flow, what it did stays.
    Redacted {
        did: Did,
        by: By,
        target: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        turn: Option<ErasedTurn>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        turn_record: Option<Box<Turn>>,
    },
    /// A flow still had `status` at `due`, in epoch seconds. The room does nothing about it.
    Timeout {
        flow: String,
        status: FlowStatus,
        due: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        on_timeout: Option<OnTimeout>,
    },
    /// A key in the room's memory has a new value, which the log does not hold.
    Memory { by: By, key: Key, version: u64 },
    /// A mission took a step.
    Mission(Box<MissionEvent>),
    /// Settings changed.
    Configured { by: By, changes: Changes },
    /// In a member-only room, an MLS commit that follows the one at `base`. `welcome` is whom it adds.
    Commit {
        by: Did,
        base: u64,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        welcome: Option<Did>,
        data: Base64,
    },
    /// The operator has stopped the room from serving its members.
    Suspended { by: By },
    /// It serves them again.
    Resumed { by: By },
    /// The store went back to a backup, so whatever once followed the entry before this one is lost.
    Restored { by: By },
    /// The room takes no more posts. There is no `by` when its time ran out.
    Closed {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<By>,
    },
    /// A kind that a newer hub knows and this library does not.
    #[serde(other)]
    Unknown,
}

/// Who acted.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub enum By {
    /// Someone with a key.
    Member(Did),
    /// The hub's operator, through the admin API.
    Operator,
}

/// Why a post is not believed.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum PostError {
    /// Neither the author nor their delegate signed it for this room.
    #[error("the author's signature does not verify")]
    BadSignature,
    /// The meta is not what the author signed.
    #[error("the metadata is not what the author signed")]
    MetaMismatch,
}

/// An entry without its number and time. Writing it out is the costly part, and can be done before the room numbers it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Draft(String);

impl Draft {
    /// The entry's line.
    pub fn line(&self, seq: u64, at: u64) -> String {
        use fmt::Write as _;
        let mut line = String::with_capacity(self.0.len() + 48);
        write!(line, "{{\"seq\":{seq},\"at\":{at},{}", &self.0[1..]).expect("writing to memory does not fail");
        line
    }

    /// About how many bytes the line will take.
    pub fn size(&self) -> usize {
        self.0.len()
    }
}

impl From<&Event> for Draft {
    fn from(event: &Event) -> Self {
        Self(json::text(event))
    }
}

impl From<&Post> for Draft {
    fn from(post: &Post) -> Self {
        #[derive(Serialize)]
        struct Tagged<'a> {
            kind: &'a str,
            #[serde(flatten)]
            post: &'a Post,
        }

        let mut text = Vec::with_capacity(post.text.len() + 384);
        serde_json::to_writer(&mut text, &Tagged { kind: "post", post }).expect("writing to memory does not fail");
        Self(String::from_utf8(text).expect("JSON is UTF-8"))
    }
}

/// Whether a line that [`Draft::line`] wrote is a post, without parsing it.
pub fn is_post_line(line: &str) -> bool {
    line.splitn(3, ',').nth(2).is_some_and(|rest| rest.starts_with("\"kind\":\"post\""))
}

impl Entry {
    /// Reads an entry's line.
    pub fn parse(line: &str) -> Result<Self, serde_json::Error> {
        #[derive(Deserialize)]
        struct Header<'a> {
            seq: u64,
            at: u64,
            #[serde(borrow)]
            kind: Cow<'a, str>,
        }

        let Header { seq, at, kind } = serde_json::from_str(line)?;
        let body = match kind.as_ref() {
            "post" => Body::Post(serde_json::from_str(line)?),
            _ => Body::Event(serde_json::from_str(line)?),
        };
        Ok(Self { seq, at, body })
    }
}

impl Post {
    /// What the author signed, given the room that it was posted to.
    pub fn envelope(&self, room: Did) -> Envelope<'_> {
        Envelope {
            context_id: self.context_id.as_deref(),
            from: self.from,
            message_id: &self.message_id,
            text: &self.text,
            timestamp: self.timestamp,
            to: room,
        }
    }

    /// Checks that the author posted this to `room`, which took it at `at` (epoch milliseconds). Gives whether they
    /// signed the meta too.
    pub fn verify(&self, room: Did, at: u64) -> Result<bool, PostError> {
        let payload = self.envelope(room).payload();
        if !keystate::signed_for(self.from, self.keystate.as_deref(), (at / 1000) as i64, &payload, &self.sig) {
            return Err(PostError::BadSignature);
        }
        self.meta.is_bound_by(self.context_id.as_deref()).map_err(|_| PostError::MetaMismatch)
    }
}

impl fmt::Display for By {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Member(did) => did.fmt(formatter),
            Self::Operator => formatter.pad("operator"),
        }
    }
}

impl FromStr for By {
    type Err = DidError;

    fn from_str(text: &str) -> Result<Self, DidError> {
        if text == "operator" { Ok(Self::Operator) } else { text.parse().map(Self::Member) }
    }
}

impl From<By> for String {
    fn from(by: By) -> Self {
        by.to_string()
    }
}

impl TryFrom<String> for By {
    type Error = DidError;

    fn try_from(text: String) -> Result<Self, DidError> {
        text.parse()
    }
}
