//! The calls and notifications of a WebSocket session at `/ws`.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Did, Identity};

/// From the hub on connecting, with a [`Challenge`].
pub const CHALLENGE: &str = "session/challenge";
/// To the hub, with a [`Login`].
pub const AUTH: &str = "session/auth";
/// To the hub, with a [`Subscribe`]; answered with [`Subscribed`].
pub const SUBSCRIBE: &str = "room/subscribe";
/// To the hub, with an [`Unsubscribe`].
pub const UNSUBSCRIBE: &str = "room/unsubscribe";
/// From the hub, with a [`Page`](crate::room::page::Page).
pub const PAGE: &str = "room/page";
/// From the hub, with an [`Ended`].
pub const ENDED: &str = "room/ended";

/// Why the hub closes a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::FromRepr)]
#[repr(u16)]
pub enum Close {
    /// The frames broke RFC 6455.
    ProtocolError = 1002,
    /// A binary message.
    NotText = 1003,
    /// A text message that is not UTF-8.
    NotUtf8 = 1007,
    /// No login in time, too many failed ones, or the key that logged in no longer speaks for its DID.
    Unauthenticated = 1008,
    /// A message over the size limit.
    TooLarge = 1009,
    /// The hub is stopping: reconnect and resume from the cursor.
    Restarting = 1012,
    /// A message came too slowly, or the hub could not hold it: reconnect after a pause, and resume from the cursor.
    TryLater = 1013,
}

/// What a login must sign, different for each connection.
#[derive(Debug, Serialize, Deserialize)]
pub struct Challenge {
    /// Random text.
    pub challenge: String,
}

/// Proof that the connection belongs to `did`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Login {
    /// Who is logging in.
    pub did: Did,
    /// The hub's HTTP origin as dialled. Signing it stops another hub from passing the login on.
    pub origin: String,
    /// Over [`Login::signed_text`].
    pub sig: String,
    /// The record that lets a delegated key sign.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keystate: Option<Value>,
}

impl Login {
    /// Answers `challenge` from the hub at `origin`.
    pub fn sign(identity: &Identity, challenge: &str, origin: &str) -> Self {
        let mut login = Self { did: identity.did(), origin: origin.into(), sig: String::new(), keystate: None };
        login.sig = identity.sign(login.signed_text(challenge).as_bytes());
        login
    }

    /// What `sig` signs.
    pub fn signed_text(&self, challenge: &str) -> String {
        format!("roomhub-listen:{}:{challenge}:{}", self.did, self.origin)
    }
}

/// How a subscription's entries are delivered.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::EnumString, strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Form {
    /// Pages of the log, the reader's own posts included.
    #[default]
    Log,
    /// One message from the room for each post by someone else.
    Envelope,
}

/// Starts delivery from a room, in place of any earlier subscription to it on this connection.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscribe {
    /// The room.
    pub room: Did,
    /// The last entry already seen. Without it, delivery starts now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<u64>,
    /// Log form unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub form: Option<Form>,
}

/// Where delivery starts.
#[derive(Debug, Serialize, Deserialize)]
pub struct Subscribed {
    /// The entry before the first that will be delivered.
    pub after: u64,
}

/// Stops delivery from a room.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unsubscribe {
    /// The room.
    pub room: Did,
}

/// Why nothing more comes from a room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EndReason {
    /// Someone removed the reader.
    Removed,
    /// The reader left.
    Left,
    /// The room is closed and the reader has had all of it.
    Closed,
    /// The reader fell so far behind that its next entries were pruned.
    HistoryPruned,
}

/// A subscription is over.
#[derive(Debug, Serialize, Deserialize)]
pub struct Ended {
    /// The room.
    pub room: Did,
    /// Why.
    pub reason: EndReason,
    /// After pruning, the first entry that is still kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_seq: Option<u64>,
}
