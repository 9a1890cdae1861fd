//! Reading in each form, hanging up now and then and resuming from the cursor.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Context as _;
use futures_util::TryStreamExt as _;
use rand::RngExt as _;
use rand::rngs::StdRng;
use roomhub_client::{Cursor, Error, Update};
use roomhub_protocol::message::rpc::{self, Frame};
use roomhub_protocol::message::session::{self, Subscribe};
use roomhub_protocol::{Did, Identity, Refusal};
use tokio::time::{sleep, timeout};

use super::TIMING;
use super::visit::Visit;
use crate::faults::check::Promise;
use crate::faults::history::{Form, History, Item};
use crate::generator::{epoch_seconds, frames};

use crate::system::hub::verify;

/// A reader hangs up after at most this many deliveries.
const LONGEST_SITTING: usize = 40;

impl Visit<'_> {
    /// Ends when the hub says that the member has departed. Pushes come by themselves.
    pub(super) async fn read(&self, joined: u64, rng: &mut StdRng) {
        let mut cursor = Cursor::after(joined - 1);
        while !self.stay().was_ended {
            let most = rng.random_range(1..=LONGEST_SITTING);
            let sitting = match self.form {
                Form::Log => self.follow(&mut cursor, most).await,
                Form::Envelope => self.listen(joined, most).await,
                Form::Read => self.poll(&mut cursor, most).await,
                Form::Push | Form::Sealed => return,
            };
            if let Err(error) = sitting {
                return self.give_up("reading", &error);
            }
            self.shared.pause(rng).await;
        }
    }

    async fn follow(&self, cursor: &mut Cursor, most: usize) -> Result<(), Error> {
        let (mut updates, enough) = (self.room.follow(Some(cursor.clone())), self.stay().got.len() + most);
        while self.stay().got.len() < enough
            && let Some(update) = updates.try_next().await?
        {
            match update {
                Update::Entry(entry) => {
                    cursor.advance(&entry);
                    self.stay().got.push(Item::from(&entry));
                }
                Update::Ended(_) => self.stay().was_ended = true,
                Update::Connected | Update::Reconnecting { .. } => {}
            }
        }
        Ok(())
    }

    async fn poll(&self, cursor: &mut Cursor, most: usize) -> Result<(), Error> {
        let entries = self.room.read(cursor, NonZeroU32::new(most as u32), Some(1)).await?;
        self.stay().got.extend(entries.iter().map(Item::from));
        Ok(())
    }

    /// The client library has no envelope form. Unlike it, this never pings, and so waits for a node that is frozen.
    async fn listen(&self, joined: u64, most: usize) -> Result<(), Error> {
        let Err(error) = self.subscribe(joined, most).await else { return Ok(()) };
        match error.downcast::<Refusal>() {
            Ok(refusal) if refusal.retry_after().is_none() => return Err(refusal.into()),
            _ => sleep(Duration::from_millis(100)).await,
        }
        Ok(())
    }

    async fn subscribe(&self, joined: u64, most: usize) -> anyhow::Result<()> {
        let (after, enough) = {
            let stay = self.stay();
            (stay.got.last().map_or(joined, |last| last.seq), stay.got.len() + most)
        };
        let mut link = timeout(TIMING.answer_within, self.log_in()).await??;
        let subscribe =
            Subscribe { room: self.shared.address.did, after: Some(after), form: Some(session::Form::Envelope) };
        link.send(&frames::text(rpc::request(1, session::SUBSCRIBE, subscribe))).await?;
        while self.stay().got.len() < enough && !self.stay().was_ended {
            let message = link.receive().await?;
            let frame: Frame = serde_json::from_slice(&message)?;
            match frame.method.as_deref() {
                None => _ = frame.verdict()?,
                Some(session::ENDED) => self.stay().was_ended = true,
                Some(_) => self.take_envelope(&message),
            }
        }
        Ok(())
    }
}

/// Verifies one delivery in envelope form, and adds it to the stay with this `number`.
pub(super) fn take_envelope(
    history: &mut History,
    number: usize,
    is_sealed: bool,
    room: Did,
    key: &Identity,
    bytes: &[u8],
) {
    let delivered = verify::envelope(is_sealed, room, key, bytes, epoch_seconds());
    match delivered.and_then(|delivered| Item::in_envelope(&delivered)).context("an envelope does not verify") {
        Ok(item) => history.stays[number].got.push(item),
        Err(error) => history.noticed.push(Promise::Stored.broken(format_args!("{error:#}"))),
    }
}
