//! Posting: one ciphertext, under an epoch that holds nobody who is known to have gone.

use roomhub_protocol::message::REPLAY_WINDOW_SECONDS;
use roomhub_protocol::room::mls::Sealed;
use roomhub_protocol::room::op::{Join, Op};
use roomhub_protocol::room::outcome::Posted;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::{Reason, Refusal};
use serde::de::IgnoredAny;

use super::commits::{Intent, Rounds, not_allowed};
use super::history::{Meaning, Record, Words};
use super::session::Session;
use crate::client::{decode, now};
use crate::{Error, NewPost};

/// With padding and in base64, this much fits in a message's text and metadata together.
const MAX_PLAINTEXT_BYTES: usize = 80_000;
/// Only posts whose fate is unknown stay in the outbox.
const MAX_OUTBOX: usize = 32;

impl Session {
    pub(super) async fn post(&mut self, NewPost { message_id, text, meta }: NewPost) -> Result<Posted, Error> {
        let words = Words { text, meta };
        let plaintext = words.encode();
        if plaintext.len() > MAX_PLAINTEXT_BYTES {
            let detail = format!("in a member-only room, keep the text and its meta to {MAX_PLAINTEXT_BYTES} bytes");
            return Err(Refusal::new(Reason::TooLarge, detail).into());
        }
        let mut rounds = Rounds::default();
        loop {
            self.prepare_to_post().await?;
            let sealed = self.seal(&words, &plaintext)?;
            let (text, meta) = sealed.to_post(words.meta.is_auto());
            let error = match self.room.send_once(&message_id, &text, &meta).await {
                Ok(outcome) => return decode(&self.room.address.hub, &outcome),
                Err(error) => error,
            };
            if matches!(error, Error::Refused(_) | Error::Unreachable { .. }) {
                self.seat.facts.outbox.pop();
                self.is_unsaved = true;
            }
            match error.reason() {
                _ if self.is_outdated_by(&error) => rounds.lost().await?,
                Some(Reason::Duplicate) => return self.earlier_outcome(&message_id, &plaintext).await?.ok_or(error),
                _ => return Err(error),
            }
        }
    }

    /// As in any open room, a stranger's first post joins them.
    async fn prepare_to_post(&mut self) -> Result<(), Error> {
        match self.achieve(&Intent::Post).await {
            Err(Error::Refused(refusal)) if refusal.reason == Reason::NotAMember => {
                if !self.room.client.look_up_room(&self.room.address).await?.is_open {
                    return Err(refusal.into());
                }
                self.ask_hub::<IgnoredAny>(&Op::Join(Join::default())).await?;
                self.achieve(&Intent::Post).await
            }
            prepared => prepared,
        }
    }

    fn seal(&mut self, words: &Words, plaintext: &[u8]) -> Result<Sealed, Error> {
        let facts = &mut self.seat.facts;
        let (epoch, seen) = self.seat.epoch.as_mut().zip(facts.cursor.head().cloned()).ok_or(Error::NotAdmitted)?;
        let sealed = Sealed { seen, base: facts.base, data: epoch.encrypt(plaintext).map_err(not_allowed)? };
        facts.keys_used += 1;
        facts.outbox.drain(..(facts.outbox.len() + 1).saturating_sub(MAX_OUTBOX));
        facts.outbox.push((Hash::of(&sealed.data), words.clone()));
        self.save()?;
        Ok(sealed)
    }

    /// The hub cannot tell that two ciphertexts are the same post, so the member's own history does.
    async fn earlier_outcome(&mut self, message_id: &str, plaintext: &[u8]) -> Result<Option<Posted>, Error> {
        self.catch_up().await?;
        self.save_if_changed()?;
        // The entries are dated by the hub's clock.
        let since = (now() as u64).saturating_sub(2 * REPLAY_WINDOW_SECONDS) * 1000;
        let earlier = self.files.history().own_post(message_id, self.seat.facts.cursor.seq(), since);
        Ok(match earlier.map_err(|error| self.disk(error))? {
            Some(Record { seq, hash, meaning: Meaning::Post(words), .. }) if words.encode() == plaintext => {
                Some(Posted { seq, hash })
            }
            _ => None,
        })
    }
}
