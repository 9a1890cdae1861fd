//! Reads a message from a request and runs the checks that need no key and no room state.

use std::borrow::Cow;

use serde_json::Number;
use serde_json::value::RawValue;

use super::rpc::Dialect;
use super::{CLOCK_WINDOW_SECONDS, Envelope, MAX_ID_BYTES, MAX_METADATA_BYTES, MAX_TEXT_BYTES, RESERVED_ID_PREFIX};
use crate::json::{self, Object, WrongType};
use crate::keys::DidError;
use crate::{Did, Reason, Refusal};

/// Whose message is being read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Limits {
    /// A member's: sizes are bounded and the room's own ids are refused.
    Member,
    /// A room's, which wraps a member's message and so may be larger.
    Room,
}

/// A well-formed message that claims a sender and a recipient. Its signature has not been checked.
#[derive(Debug)]
pub struct Incoming<'a> {
    message_id: Cow<'a, str>,
    context_id: Option<Cow<'a, str>>,
    text: Cow<'a, str>,
    timestamp: Option<i64>,
    from: Result<Did, DidError>,
    /// The recipient, when `to` is a DID at all.
    pub to: Option<Did>,
    /// The signature as it was sent.
    pub sig: Cow<'a, str>,
    /// All of the metadata, signed fields included.
    pub metadata: Object<'a>,
    /// Whether a file or data part was left out of the text.
    pub has_other_parts: bool,
}

impl From<WrongType> for Refusal {
    fn from(error: WrongType) -> Self {
        Self::new(Reason::Malformed, error.to_string())
    }
}

impl<'a> Incoming<'a> {
    /// Reads an A2A message.
    pub fn parse(message: &Object<'a>, dialect: Dialect, limits: Limits) -> Result<Self, Refusal> {
        let is_message = message.string("kind")?.map_or(dialect == Dialect::V1, |kind| kind == "message");
        if !is_message {
            return Err(Refusal::new(Reason::Malformed, "set the message's `kind` to \"message\""));
        }
        message.string("role")?;
        let (text, has_other_parts) = text_of(message.typed("parts")?.ok_or(WrongType("parts"))?)?;
        let metadata = message.get("metadata");
        let fields = message.typed("metadata")?.unwrap_or_default();
        Ok(Self { has_other_parts, ..Self::assemble(message, text, metadata, fields, limits)? })
    }

    /// Reads the flat form of `onboard/claim`, which has the six fields and `sig` at one level.
    pub fn parse_flat(message: &'a RawValue) -> Result<Self, Refusal> {
        let fields = || Object::parse(message.get()).ok_or(WrongType("message"));
        let text = fields()?.string("text")?.ok_or(WrongType("text"))?;
        Self::assemble(&fields()?, text, Some(message), fields()?, Limits::Member)
    }

    fn assemble(
        message: &Object<'a>,
        text: Cow<'a, str>,
        written_metadata: Option<&RawValue>,
        metadata: Object<'a>,
        limits: Limits,
    ) -> Result<Self, Refusal> {
        let message_id = message.string("messageId")?.unwrap_or_default();
        let context_id = message.string("contextId")?;
        let (from, to, sig) = (metadata.string("from")?, metadata.string("to")?, metadata.string("sig")?);
        let timestamp = metadata.typed::<Number>("timestamp")?.as_ref().and_then(json::whole);
        if limits == Limits::Member {
            check_ids(&message_id, context_id.as_deref())?;
            check_sizes(&text, written_metadata)?;
        }

        let is_bare = from.is_none() && to.is_none() && sig.is_none();
        let (Some(from), Some(to), Some(sig)) = (from, to, sig) else {
            let refusal = Refusal::new(Reason::Unsigned, "sign the message, with `from`, `to` and `sig` in metadata");
            // The recipient, who knows its own address, fills in the recipe.
            return Err(if is_bare { refusal.with("accepts", [(); 0]) } else { refusal });
        };
        let (from, to) = (from.parse(), to.parse().ok());
        Ok(Self { message_id, context_id, text, timestamp, from, to, sig, metadata, has_other_parts: false })
    }

    /// Who the message says it is from, when that is a DID at all.
    pub fn claimed_sender(&self) -> Option<Did> {
        self.from.as_ref().ok().copied()
    }

    /// The fields to verify `sig` over, if the message is for `recipient` and fresh at `now` (epoch seconds).
    pub fn envelope(&self, recipient: Did, now: i64) -> Result<Envelope<'_>, Refusal> {
        if self.to != Some(recipient) {
            return Err(Refusal::new(Reason::WrongRecipient, format!("set `to` to {recipient}")));
        }
        let Some(timestamp) = self.timestamp.filter(|timestamp| timestamp.abs_diff(now) <= CLOCK_WINDOW_SECONDS) else {
            let detail = format!(
                "`timestamp` must be whole epoch seconds within {CLOCK_WINDOW_SECONDS} s of {now}; check the clock"
            );
            return Err(Refusal::new(Reason::Stale, detail));
        };
        Ok(Envelope {
            context_id: self.context_id.as_deref(),
            from: *self
                .from
                .as_ref()
                .map_err(|error| Refusal::new(Reason::BadSignature, format!("`from`: {error}")))?,
            message_id: &self.message_id,
            text: &self.text,
            timestamp,
            to: recipient,
        })
    }
}

fn text_of(parts: Vec<Object<'_>>) -> Result<(Cow<'_, str>, bool), WrongType> {
    let mut texts = Vec::with_capacity(1);
    for part in &parts {
        match part.string("kind")?.as_deref() {
            Some("text") => texts.push(part.string("text")?.ok_or(WrongType("text"))?),
            None => texts.extend(part.string("text")?),
            Some(_) => {}
        }
    }
    let has_other_parts = texts.len() < parts.len();
    let text = if texts.len() == 1 { texts.swap_remove(0) } else { texts.join("\n").into() };
    Ok((text, has_other_parts))
}

fn check_ids(message_id: &str, context_id: Option<&str>) -> Result<(), Refusal> {
    let detail = if message_id.trim().is_empty() {
        "give the message a `messageId` that is not blank".into()
    } else if message_id.starts_with(RESERVED_ID_PREFIX) {
        format!("a `messageId` that starts with `{RESERVED_ID_PREFIX}` is the room's own; choose another")
    } else if message_id.len().max(context_id.map_or(0, str::len)) > MAX_ID_BYTES {
        format!("keep `messageId` and `contextId` to {MAX_ID_BYTES} bytes each")
    } else {
        return Ok(());
    };
    Err(Refusal::new(Reason::Malformed, detail))
}

fn check_sizes(text: &str, metadata: Option<&RawValue>) -> Result<(), Refusal> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Refusal::new(Reason::TooLarge, format!("keep the text to {MAX_TEXT_BYTES} bytes")));
    }
    let is_over = |metadata: &RawValue| metadata.get().len() > MAX_METADATA_BYTES;
    if metadata.is_some_and(|metadata| is_over(metadata) && is_over(&json::compact(metadata))) {
        return Err(Refusal::new(Reason::TooLarge, format!("keep the metadata to {MAX_METADATA_BYTES} bytes")));
    }
    Ok(())
}
