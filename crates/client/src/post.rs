//! A post before it is signed.

use roomhub_protocol::keys::random_hex;
use roomhub_protocol::message::MAX_TEXT_BYTES;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::op::Op;
use roomhub_protocol::{Did, Reason, Refusal};

use crate::Error;

/// What to post. Sending the same one again within ten minutes posts nothing new, and gives the first outcome.
#[derive(Debug, Clone)]
pub struct NewPost {
    /// Random unless changed. Replies name it.
    pub message_id: String,
    /// The words.
    pub text: String,
    /// What travels with them, signed through the post's `contextId`.
    pub meta: Meta,
}

impl NewPost {
    /// A post of `text` alone.
    pub fn new(text: impl Into<String>) -> Self {
        Self { message_id: new_message_id(), text: text.into(), meta: Meta::default() }
    }

    /// Makes it an answer to the post that has `message_id`.
    #[must_use]
    pub fn reply_to(self, message_id: &str) -> Self {
        Self { meta: self.meta.with("replyTo", message_id), ..self }
    }

    /// Asks for these members' attention, besides those that it mentions already.
    #[must_use]
    pub fn mentioning(self, members: &[Did]) -> Self {
        let mut mentions = self.meta.mentions();
        for member in members.iter().map(Did::to_string) {
            if !mentions.contains(&member) {
                mentions.push(member);
            }
        }
        Self { meta: self.meta.with("mentions", mentions), ..self }
    }

    /// Marks it as sent without a person asking, which is what a room's loop guard counts.
    #[must_use]
    pub fn auto(self) -> Self {
        Self { meta: self.meta.with("auto", true), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        // A caller who picks ids and repeats a stranger's words could otherwise be talked into an operation.
        if Op::from_text(&self.text, &self.message_id).is_some() {
            return Err(Error::TextIsOperation);
        }
        if self.text.len() > MAX_TEXT_BYTES {
            return Err(Refusal::new(Reason::TooLarge, format!("keep the text to {MAX_TEXT_BYTES} bytes")).into());
        }
        Ok(())
    }
}

pub(crate) fn new_message_id() -> String {
    random_hex::<16>()
}
