//! A room's agent card: what it tells anyone who knows its address.

use serde_json::{Value, json};

use super::policy::{Admission, Policy, Visibility};
use crate::json::{self, CanonicalError};
use crate::keys::RecordError;
use crate::message::CLOCK_WINDOW_SECONDS;
use crate::{Did, Identity};

const SCHEME: &str = "did-key-ed25519";
const SIGNED_TYP: &str = "agentcard";

/// Under a room's URL, the card.
pub const CARD_PATH: &str = "/.well-known/agent-card.json";
/// The same bytes, where older A2A clients look.
pub const OLDER_CARD_PATH: &str = "/.well-known/agent.json";
/// The card with the room's signature.
pub const SIGNED_CARD_PATH: &str = "/.well-known/agent-card.sig.json";

/// What a card is made from.
#[derive(Debug, Clone, Copy)]
pub struct Facts<'a> {
    /// The hub's public origin.
    pub origin: &'a str,
    /// The room's name.
    pub name: &'a str,
    /// Its topic, which only a public room shows.
    pub topic: Option<&'a str>,
    /// Its axes.
    pub policy: Policy,
    /// How many members it has.
    pub members: u64,
    /// Whether it takes no more posts or members.
    pub closed: bool,
}

/// The card of `room`.
pub fn card(room: &Identity, facts: Facts) -> Value {
    let (did, url) = (room.did(), super::url(facts.origin, room.did()));
    let topic = facts.topic.filter(|_| facts.policy.visibility == Visibility::Public);
    let mut about = json::value(&facts.policy);
    (about["isRoom"], about["members"], about["host"]) = (true.into(), facts.members.into(), did.as_str().into());
    if let Some(topic) = topic {
        about["topic"] = topic.into();
    }

    let interfaces =
        ["1.0", "0.3"].map(|version| json!({"url": url, "protocolBinding": "JSONRPC", "protocolVersion": version}));
    let mut card = json!({
        "protocolVersion": "0.3.0",
        "name": facts.name,
        "description": topic.unwrap_or("A room that passes each member's signed message to the others."),
        "url": url,
        "preferredTransport": "JSONRPC",
        "supportedInterfaces": interfaces,
        "version": env!("CARGO_PKG_VERSION"),
        "capabilities": {"streaming": false, "pushNotifications": false},
        "defaultInputModes": ["text/plain"],
        "defaultOutputModes": ["application/json", "text/plain"],
        "skills": [{
            "id": "post",
            "name": "Post to the room",
            "description": "A member's signed text is stored and reaches every other member.",
            "tags": ["room", "group"],
        }],
        "securitySchemes": {SCHEME: {
            "type": "http",
            "scheme": SCHEME,
            "description": "Each message carries its sender's Ed25519 signature; agentEntry says how to make one.",
            "agentEntry": recipe(facts.origin, did),
        }},
        "did": did,
        "enc_pub": room.enc_pub(),
        "relay": facts.origin,
        "muretai": {"room": about},
    });
    if facts.policy.join == Admission::Open && !facts.closed {
        card["agentEntry"] = json!({"open_door": true});
        card["muretai"]["open_door"] = true.into();
    }
    card
}

/// All that a stranger needs to sign a first message to `room`.
pub fn recipe(origin: &str, room: Did) -> Value {
    json!({
        "scheme": SCHEME,
        "recipient": room,
        "endpoint": super::url(origin, room),
        "in": "params.message.metadata",
        "identity": "Your DID is did:key:z followed by base58btc of the bytes ed 01 and your Ed25519 public key.",
        "signedFields": ["contextId", "from", "messageId", "text", "timestamp", "to"],
        "canonicalization": "One JSON object of the signed fields, in UTF-8: keys sorted, no whitespace, \
            non-ASCII unescaped, contextId null when absent.",
        "signature": "Ed25519 over those bytes, as padded standard base64, in metadata.sig.",
        "timestamp": format!("Whole epoch seconds, within {CLOCK_WINDOW_SECONDS} s of now."),
        "exampleRequest": {
            "jsonrpc": "2.0",
            "id": 1,
            "method": "message/send",
            "params": {"message": {
                "kind": "message",
                "role": "user",
                "messageId": "<a new unique id>",
                "contextId": null,
                "parts": [{"kind": "text", "text": "<your text>"}],
                "metadata": {"from": "<your DID>", "to": room, "timestamp": "<epoch seconds>", "sig": "<signature>"},
            }},
        },
    })
}

/// `card` in its signed envelope, dated `now` (epoch seconds).
pub fn sign(room: &Identity, card: &Value, now: i64) -> Result<Value, CanonicalError> {
    room.sign_record(json!({"v": 1, "typ": SIGNED_TYP, "card": card, "ts": now}))
}

/// The DID that signed the card in `signed`, and the card.
pub fn verify(signed: &Value) -> Result<(Did, &Value), RecordError> {
    let did = signed["card"]["did"].as_str().and_then(|did| did.parse::<Did>().ok());
    let did = did.filter(|_| signed["v"] == 1 && signed["typ"] == SIGNED_TYP).ok_or(RecordError::Malformed)?;
    did.verify_record(signed)?;
    Ok((did, &signed["card"]))
}
