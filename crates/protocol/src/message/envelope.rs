//! The six fields that a message's signature covers.

use serde::Serialize;

use crate::{Did, Identity};

/// What the sender of a message signs. The fields are declared in canonical order, so serialising them gives the
/// signed bytes directly.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope<'a> {
    /// The conversation, or the hash that binds a post's meta.
    pub context_id: Option<&'a str>,
    /// The sender.
    pub from: Did,
    /// Chosen by the sender, and the same in every retry.
    pub message_id: &'a str,
    /// The text parts, joined by line feeds.
    pub text: &'a str,
    /// Epoch seconds.
    pub timestamp: i64,
    /// The recipient.
    pub to: Did,
}

impl Envelope<'_> {
    /// The bytes that are signed.
    pub fn payload(&self) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(self.text.len() + 384);
        serde_json::to_writer(&mut bytes, self).expect("writing to memory does not fail");
        bytes
    }

    /// The signature of `signer`, who is `from` or a key that `from` delegates to.
    pub fn sign(&self, signer: &Identity) -> String {
        signer.sign(&self.payload())
    }

    /// Whether `from` itself made `sig`.
    #[must_use]
    pub fn verifies(&self, sig: &str) -> bool {
        self.from.verifies(&self.payload(), sig)
    }
}
