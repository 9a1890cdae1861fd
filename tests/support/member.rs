//! Someone with a key, and the messages that they sign.

use std::sync::Arc;

use roomhub_protocol::keys::random_hex;
use roomhub_protocol::message::Envelope;
use roomhub_protocol::{Did, Identity};
use serde_json::{Value, json};

use super::{Room, Verdict, merged, now};

#[derive(Debug, Clone)]
pub(crate) struct Member {
    pub(crate) did: Did,
    /// The DID's own key, unless they sign with another.
    pub(crate) key: Arc<Identity>,
}

impl Member {
    pub(crate) fn new() -> Self {
        let key = Identity::generate();
        Self { did: key.did(), key: key.into() }
    }

    /// The same DID, signing with the key of `other`.
    pub(crate) fn signing_with(&self, other: &Self) -> Self {
        Self { did: self.did, key: other.key.clone() }
    }

    /// A key that signs for this member, and the record that lets it, with `changes` made before signing.
    pub(crate) fn delegate(&self, epoch: u64, changes: Value) -> (Self, Value) {
        let key = Self::new();
        let record = json!({
            "typ": "muretai/keystate/1", "rootDid": self.did, "epoch": epoch, "rootKey": hex::encode(self.did.public_key()),
            "rootNextHash": null, "opDid": key.did, "opNextHash": null, "encPub": null, "encNextHash": null,
            "guardiansHash": null, "revokedOps": [], "notBefore": now() - 60, "notAfter": null, "ts": now(),
        });
        (self.signing_with(&key), self.key.sign_record(merged(record, &changes)).unwrap())
    }

    /// A post, not yet sent.
    pub(crate) fn message(&self, room: &Room, text: &str) -> Message {
        Message {
            author: self.clone(),
            to: room.did,
            id: random_hex::<8>(),
            context_id: None,
            text: text.into(),
            timestamp: now(),
            metadata: json!({}),
        }
    }

    /// An operation, not yet sent.
    pub(crate) fn operation(&self, room: &Room, op: &str, arguments: Value) -> Message {
        let message = self.message(room, "");
        let text = merged(json!({"typ": "roomhub/op/1", "messageId": message.id, "op": op}), &arguments).to_string();
        Message { text, ..message }
    }

    pub(crate) async fn post(&self, room: &Room, text: &str) -> Verdict {
        room.send(&self.message(room, text)).await
    }

    pub(crate) async fn op(&self, room: &Room, op: &str, arguments: Value) -> Verdict {
        room.send(&self.operation(room, op, arguments)).await
    }
}

/// Signed when it is written out, so any field may be changed until then.
#[derive(Debug, Clone)]
pub(crate) struct Message {
    pub(crate) author: Member,
    pub(crate) to: Did,
    pub(crate) id: String,
    pub(crate) context_id: Option<String>,
    pub(crate) text: String,
    pub(crate) timestamp: i64,
    /// Laid over `from`, `to`, `timestamp` and `sig`.
    pub(crate) metadata: Value,
}

impl Message {
    pub(crate) fn with(self, metadata: Value) -> Self {
        Self { metadata: merged(self.metadata, &metadata), ..self }
    }

    pub(crate) fn in_context(self, context_id: &str) -> Self {
        Self { context_id: Some(context_id.into()), ..self }
    }

    pub(crate) fn envelope(&self) -> Envelope<'_> {
        Envelope {
            context_id: self.context_id.as_deref(),
            from: self.author.did,
            message_id: &self.id,
            text: &self.text,
            timestamp: self.timestamp,
            to: self.to,
        }
    }

    pub(crate) fn sig(&self) -> String {
        self.envelope().sign(&self.author.key)
    }

    /// The six signed fields and `sig` at one level.
    pub(crate) fn flat(&self) -> Value {
        merged(json!(self.envelope()), &json!({"sig": self.sig()}))
    }

    /// The A2A message.
    pub(crate) fn json(&self) -> Value {
        let signed = json!({"from": self.author.did, "to": self.to, "timestamp": self.timestamp, "sig": self.sig()});
        json!({
            "kind": "message",
            "role": "user",
            "messageId": self.id,
            "contextId": self.context_id,
            "parts": [{"kind": "text", "text": self.text}],
            "metadata": merged(signed, &self.metadata),
        })
    }

    /// The whole `message/send` request.
    pub(crate) fn request(&self) -> Value {
        request("message/send", json!({"message": self.json()}))
    }
}

/// A JSON-RPC request with the id 1.
pub(crate) fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
}
