//! Why a request was not accepted, and how that is written in each dialect.

use std::borrow::Cow;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::rpc::Dialect;
use crate::json;

/// The `reason` of a refusal: what a program switches on.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Hash,
    strum::IntoStaticStr,
    strum::EnumString,
    strum::Display,
    Serialize,
    Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    /// A WebSocket message that is not JSON.
    ParseError,
    /// No such method.
    UnknownMethod,
    /// A field of the message is missing or has the wrong type.
    Malformed,
    /// The text or the metadata is over its limit.
    TooLarge,
    /// `from`, `to` or `sig` is missing.
    Unsigned,
    /// The signature is not the sender's.
    BadSignature,
    /// A WebSocket call before a login.
    Unauthenticated,
    /// `to` is not this room, or there is no such room.
    WrongRecipient,
    /// The timestamp is too far from now.
    Stale,
    /// The room has already accepted this `messageId`.
    Duplicate,
    /// The sender is not in the room.
    NotAMember,
    /// The sender's role does not allow it.
    Forbidden,
    /// The sender, or the one to be let in, is banned.
    Banned,
    /// The sender may not post for now.
    Muted,
    /// It would leave the other members without an owner.
    LastOwner,
    /// The room takes no more changes.
    Closed,
    /// The invite is missing, unknown, spent or expired.
    InviteInvalid,
    /// The room holds as many members, requests, invites or bans as it may.
    RoomFull,
    /// A member-only room has had a commit or a departure that the sender has not read; `barrier` is its entry.
    StaleEpoch,
    /// The hub's operator has suspended the room.
    Suspended,
    /// The room's tenant has as many rooms, members or stored bytes as it may.
    QuotaExceeded,
    /// What the operation acts on is not in the state that it needs, such as a value at another version.
    Conflict,
    /// A mission, or the room's memory, has grown as far as it may.
    LimitReached,
    /// A mission's request would wait on its own ancestor.
    Cycle,
    /// An argument is missing or wrong.
    InvalidParams,
    /// The member, request, invite or post that an argument names is not there.
    NotFound,
    /// A part is not text.
    UnsupportedPart,
    /// The room is member-only.
    PlaintextRefused,
    /// The `contextId` binds other meta than was sent.
    MetaMismatch,
    /// The hub will not connect to that address.
    RouteRefused,
    /// The entries after the cursor are gone; `first_seq` is the first that is kept.
    HistoryPruned,
    /// The cursor is past the end of the log.
    CursorAhead,
    /// Too fast; try again after `retry_after_ms`.
    RateLimited,
    /// Programs have been answering each other for too long. Not to be retried.
    LoopGuard,
    /// The hub is at capacity; try again after `retry_after_ms`.
    Overloaded,
    /// The store cannot be reached and the outcome is unknown; send the same message again.
    Unavailable,
    /// A2A: rooms have no tasks.
    TaskNotFound,
    /// A2A: rooms have no task notifications.
    PushNotificationNotSupported,
    /// A2A: rooms do not stream.
    UnsupportedOperation,
    /// A2A: the request is in a version that rooms do not speak.
    VersionNotSupported,
    /// A reason that a newer hub knows and this library does not.
    #[serde(other)]
    Other,
}

impl Reason {
    /// The JSON-RPC error code on `message/send`.
    pub fn code(self) -> i32 {
        use Reason::*;
        match self {
            ParseError => -32700,
            Malformed => -32600,
            UnknownMethod => -32601,
            InvalidParams | NotFound | UnsupportedPart | PlaintextRefused | MetaMismatch | RouteRefused
            | HistoryPruned | CursorAhead => -32602,
            Unavailable => -32603,
            Other => -32000,
            StaleEpoch => -32070,
            Unsigned | BadSignature | Unauthenticated | TaskNotFound => -32001,
            Stale | Duplicate => -32002,
            WrongRecipient | PushNotificationNotSupported => -32003,
            RateLimited | LoopGuard | Overloaded | UnsupportedOperation => -32004,
            TooLarge => -32005,
            VersionNotSupported => -32009,
            NotAMember => -32048,
            Conflict | LimitReached | Cycle => -32070,
            Forbidden | Banned | Muted | LastOwner | Closed | InviteInvalid | RoomFull | Suspended | QuotaExceeded => {
                -32070
            }
        }
    }

    fn is_a2as_own(self) -> bool {
        use Reason::*;
        matches!(self, TaskNotFound | PushNotificationNotSupported | UnsupportedOperation | VersionNotSupported)
    }
}

/// A request was not accepted. It used up nothing, and its `messageId` is still free.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[error("{reason}: {detail}")]
pub struct Refusal {
    /// For programs.
    pub reason: Reason,
    /// Tells a person what to do. It never repeats the caller's text or an internal error.
    pub detail: Cow<'static, str>,
    /// The rest of `error.data`, such as `retry_after_ms`, `outcome` or `first_seq`.
    pub data: Map<String, Value>,
}

impl Refusal {
    /// A refusal without further data.
    pub fn new(reason: Reason, detail: impl Into<Cow<'static, str>>) -> Self {
        Self { reason, detail: detail.into(), data: Map::new() }
    }

    /// Adds a field to `error.data`.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.data.insert(key.into(), json::value(&value));
        self
    }

    /// Says when to try again.
    #[must_use]
    pub fn retry_in(self, wait: Duration) -> Self {
        self.with("retry_after_ms", wait.as_micros().div_ceil(1000).max(1) as u64)
    }

    /// When to try again, if trying again can help.
    pub fn retry_after(&self) -> Option<Duration> {
        self.data.get("retry_after_ms")?.as_u64().map(Duration::from_millis)
    }

    /// What the same message led to when it was first accepted. Only this makes a `duplicate` a success.
    pub fn earlier_outcome(&self) -> Option<&Value> {
        self.data.get("outcome").filter(|_| self.reason == Reason::Duplicate)
    }

    /// The JSON-RPC error object.
    pub fn to_error(&self, dialect: Dialect) -> Value {
        let (code, reason) = (self.reason.code(), self.reason.to_string());
        let mut data = self.data.clone();
        data.insert("detail".into(), self.detail.as_ref().into());
        // A2A's SDKs show only `message` for a code that they do not know, so it says everything.
        let message = self.to_string();
        if dialect == Dialect::V03 {
            data.insert("reason".into(), reason.into());
            return json!({"code": code, "message": message, "data": data});
        }

        for value in data.values_mut().filter(|value| !value.is_string()) {
            *value = value.to_string().into();
        }
        let (code, reason, domain) = match code {
            _ if self.reason.is_a2as_own() => (code, reason.to_uppercase(), "a2a-protocol.org"),
            -32009..=-32001 => (-32000, reason, "roomhub"),
            _ => (code, reason, "roomhub"),
        };
        let info = json!({
            "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason, "domain": domain, "metadata": data,
        });
        json!({"code": code, "message": message, "data": [info]})
    }

    /// Reads a hub's error object from a `message/send` or a WebSocket call.
    pub fn from_error(error: &Value) -> Self {
        let mut data = error["data"].as_object().cloned().unwrap_or_default();
        let reason = data.remove("reason").and_then(|reason| reason.as_str()?.parse().ok());
        let detail = data.remove("detail").unwrap_or_else(|| error["message"].clone());
        let detail = detail.as_str().unwrap_or("no detail was given").to_owned();
        Self { reason: reason.unwrap_or(Reason::Other), detail: detail.into(), data }
    }
}
