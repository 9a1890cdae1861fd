//! The room's signed answer to a message sent over HTTP.

use serde::Serialize;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use super::rpc::{Dialect, Wrapped};
use super::{Envelope, Incoming, Limits, Outgoing, RESERVED_ID_PREFIX, Speaker};
use crate::json::{self, Object};
use crate::{Identity, Reason, Refusal};

/// The `messageId` of the reply to the request that was signed with `sig`. No post can have it, so nothing else that
/// the room signs can pass for a reply.
pub fn reply_id(sig: &str) -> String {
    format!("{RESERVED_ID_PREFIX}re:{}", hex::encode(Sha256::digest(sig)))
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ReplyTo<'a> {
    reply_to: &'a str,
}

/// The JSON-RPC result that gives `outcome` to the sender of `request`.
pub fn sign(
    room: &Identity,
    request: &Envelope,
    request_sig: &str,
    outcome: &str,
    dialect: Dialect,
    now: i64,
) -> Box<RawValue> {
    let message_id = &reply_id(request_sig);
    let envelope =
        Envelope { from: room.did(), to: request.from, message_id, text: outcome, timestamp: now, ..*request };
    let signed = Outgoing::sign(room, envelope, ReplyTo { reply_to: request.message_id });
    let message = Outgoing { speaker: Speaker::Agent, dialect, ..signed };
    match dialect {
        Dialect::V03 => json::raw(&message),
        Dialect::V1 => json::raw(&Wrapped { message }),
    }
}

/// The outcome in the `result` of a `message/send`, if the room signed it as its reply to exactly this request.
pub fn verify(result: &RawValue, request: &Envelope, request_sig: &str, now: i64) -> Result<String, Refusal> {
    let message = Object::parse(result.get()).unwrap_or_default();
    let incoming = Incoming::parse(&message, Dialect::V03, Limits::Room)?;
    let reply = incoming.envelope(request.from, now)?;
    if reply.from != request.to || reply.message_id != reply_id(request_sig) || !reply.verifies(&incoming.sig) {
        return Err(Refusal::new(Reason::BadSignature, "the answer is not the room's signed reply to this request"));
    }
    Ok(reply.text.into())
}
