//! Writes a signed envelope as an A2A message.

use serde::{Serialize, Serializer};

use super::Envelope;
use super::rpc::Dialect;
use crate::{Did, Identity};

/// A2A's two roles: who asks and who answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Speaker {
    /// The message is a request.
    User,
    /// The message is a reply.
    Agent,
}

/// A message ready to send. It serialises as the value of `params.message`.
#[derive(Debug)]
pub struct Outgoing<'a, M> {
    /// The signed fields.
    pub envelope: Envelope<'a>,
    /// The signature over them.
    pub sig: String,
    /// Further metadata: anything that serialises as an object, or `()`.
    pub metadata: M,
    /// A request unless changed.
    pub speaker: Speaker,
    /// `message/send`'s spelling unless changed.
    pub dialect: Dialect,
}

impl<'a, M> Outgoing<'a, M> {
    /// Signs `envelope` as a request.
    pub fn sign(signer: &Identity, envelope: Envelope<'a>, metadata: M) -> Self {
        Self { sig: envelope.sign(signer), envelope, metadata, speaker: Speaker::User, dialect: Dialect::V03 }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Message<'a, M> {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    role: &'a str,
    message_id: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    context_id: Option<Option<&'a str>>,
    parts: [Part<'a>; 1],
    metadata: Metadata<'a, M>,
}

#[derive(Serialize)]
struct Part<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<&'a str>,
    text: &'a str,
}

#[derive(Serialize)]
struct Metadata<'a, M> {
    from: Did,
    to: Did,
    timestamp: i64,
    sig: &'a str,
    #[serde(flatten)]
    further: &'a M,
}

impl<M: Serialize> Serialize for Outgoing<'_, M> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Envelope { context_id, from, message_id, text, timestamp, to } = self.envelope;
        let tagged = self.dialect == Dialect::V03;
        Message {
            kind: tagged.then_some("message"),
            role: match (self.dialect, self.speaker) {
                (Dialect::V03, Speaker::User) => "user",
                (Dialect::V03, Speaker::Agent) => "agent",
                (Dialect::V1, Speaker::User) => "ROLE_USER",
                (Dialect::V1, Speaker::Agent) => "ROLE_AGENT",
            },
            message_id,
            context_id: (tagged || context_id.is_some()).then_some(context_id),
            parts: [Part { kind: tagged.then_some("text"), text }],
            metadata: Metadata { from, to, timestamp, sig: &self.sig, further: &self.metadata },
        }
        .serialize(serializer)
    }
}
