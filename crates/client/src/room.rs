//! Sends a signed message to a room until it has an outcome, and verifies the room's reply.

use std::time::{Duration, Instant};

use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::message::rpc::{self, Dialect, Frame, Wrapped};
use roomhub_protocol::message::{Envelope, MAX_BODY_BYTES, Outgoing, reply};
use roomhub_protocol::room::op::{Op, OpKind, Read};
use roomhub_protocol::room::outcome::Posted;
use roomhub_protocol::{Did, Reason, Refusal, room};
use serde::de::DeserializeOwned;

use crate::client::{decode, now};
use crate::http::Http;
use crate::post::new_message_id;
use crate::retry::{self, Attempts};
use crate::secret::keep_invites_out_of;
use crate::{Breach, Client, Error, NewPost, RoomAddress};

/// One identity's handle on one room. It holds no state of the room's, and is cheap to clone.
#[derive(Debug, Clone)]
pub struct Room {
    pub(crate) client: Client,
    pub(crate) http: Http,
    pub(crate) address: RoomAddress,
}

impl Room {
    /// Where the room is.
    pub fn address(&self) -> &RoomAddress {
        &self.address
    }

    /// Who the handle acts as.
    pub fn me(&self) -> Did {
        self.client.did()
    }

    /// For what is worth one attempt.
    pub(crate) fn without_retries(&self) -> Self {
        let mut room = self.clone();
        room.client.timing.retry_for = Duration::ZERO;
        room
    }

    /// Posts once, however many attempts it takes. Success means that the post is stored.
    pub async fn post(&self, post: &NewPost) -> Result<Posted, Error> {
        post.check()?;
        if self.is_member_only().await? {
            return self.post_sealed(post.clone()).await;
        }
        decode(&self.address.hub, &self.send_once(&post.message_id, &post.text, &post.meta).await?)
    }

    /// Performs any operation and reads its outcome as a `T`. The methods named after operations choose `T` for you,
    /// and [`Room::read`] also verifies its page.
    pub async fn perform<T: DeserializeOwned>(&self, op: &Op) -> Result<T, Error> {
        decode(&self.address.hub, &self.perform_everywhere(op).await?)
    }

    /// The hub's outcome, as JSON.
    pub(crate) async fn perform_at_hub(&self, op: &Op) -> Result<String, Error> {
        if OpKind::from(op).is_read() {
            return self.ask(op).await;
        }
        let message_id = new_message_id();
        self.send_once(&message_id, &op.to_text(&message_id), &Meta::default()).await
    }

    /// For what changes nothing. A room keeps no outcome to repeat for these, so each attempt is a new message.
    pub(crate) async fn ask(&self, op: &Op) -> Result<String, Error> {
        let read = if let Op::Read(read @ Read { wait: Some(_), .. }) = op { Some(*read) } else { None };
        let whole_wait = read.and_then(|read| read.wait).unwrap_or(0);
        // A proxy may cut a wait short, any number of times. The next attempt then waits for what is left of it.
        let (start, mut timing) = (Instant::now(), self.client.timing);
        timing.retry_for = timing.retry_for.saturating_add(Duration::from_secs(whole_wait.into()));
        retry::persist(timing, || async {
            let wait = u64::from(whole_wait).saturating_sub(start.elapsed().as_secs());
            let (rest, message_id) =
                (read.map(|read| Op::Read(Read { wait: Some(wait as u32), ..read })), new_message_id());
            let text = rest.as_ref().unwrap_or(op).to_text(&message_id);
            self.attempt(&message_id, &text, &Meta::default(), Duration::from_secs(wait)).await
        })
        .await
    }

    /// For what must take effect at most once: every attempt has the same id.
    pub(crate) async fn send_once(&self, message_id: &str, text: &str, meta: &Meta) -> Result<String, Error> {
        keep_invites_out_of(text)?;
        let mut attempts = Attempts::start(self.client.timing);
        let mut may_have_arrived = false;
        loop {
            let error = match self.attempt(message_id, text, meta, Duration::ZERO).await {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            may_have_arrived |= error.leaves_doubt();
            match attempts.pause_after(error).await {
                Ok(()) => {}
                Err(last) if may_have_arrived && !last.is_conclusive() => {
                    return Err(Error::Unconfirmed { message_id: message_id.into(), last: last.into() });
                }
                Err(last) => return Err(last),
            }
        }
    }

    /// Signs afresh, so that no attempt is stale, and gives the outcome as JSON.
    async fn attempt(&self, message_id: &str, text: &str, meta: &Meta, wait: Duration) -> Result<String, Error> {
        let RoomAddress { hub, did } = &self.address;
        let binding = meta.binding();
        let (from, context_id) = (self.client.did(), binding.as_deref());
        let envelope = Envelope { context_id, from, message_id, text, timestamp: now(), to: *did };
        let message = Outgoing::sign(&self.client.identity, envelope, meta.to_metadata());
        let body = rpc::request(1, Dialect::V03.send_method(), Wrapped { message: &message });
        if body.len() > MAX_BODY_BYTES {
            // A hub hangs up on such a body, which would pass for a network failure.
            return Err(Refusal::new(Reason::TooLarge, "send a shorter text, or less metadata").into());
        }

        let request = self.http.request(Method::POST, &room::url("", *did)).header(CONTENT_TYPE, "application/json");
        let answer = self.http.fetch(request.body(body).timeout(self.client.timing.answer_within + wait)).await?;
        let answer = answer.ok_or_else(|| Error::NoSuchRoom(hub.clone()))?;
        match decode::<Frame>(hub, &answer)?.verdict() {
            Ok(result) => reply::verify(result, &envelope, &message.sig, now()).map_err(|_| Breach::Reply.into()),
            Err(refusal) if refusal.reason == Reason::Stale => Err(self.client.clock_off(hub).await),
            Err(refusal) => refusal.earlier_outcome().map(ToString::to_string).ok_or_else(|| refusal.into()),
        }
    }
}
