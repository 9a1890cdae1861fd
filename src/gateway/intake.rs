//! Takes a JSON-RPC request to its room. Every way in comes through here, so the wire's checks exist once.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt as _;
use roomhub_protocol::json::{self, Object};
use roomhub_protocol::keys::keystate::KeyState;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::message::rpc::{self, CLAIM, Request};
use roomhub_protocol::message::{Envelope, Incoming, Limits};
use roomhub_protocol::room::entry::{Draft, Post};
use roomhub_protocol::room::group;
use roomhub_protocol::room::mls::Sealed;
use roomhub_protocol::room::op::{InvalidOp, Join, Op, OpKind, Read};
use roomhub_protocol::work::deal::Deal;
use roomhub_protocol::work::flow::NewTurn;
use roomhub_protocol::{Did, Reason, Refusal};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::Gateway;
use super::addresses::Client;
use super::lanes::{Lane, Turn};
use crate::clock;
use crate::room::{Action, NewPost, Sender};
use crate::store::Receipt;
use crate::supervisor::Asker;
use crate::telemetry::{self, Subject, Trace};

const REQUESTS_A_KEY_RECORD_COSTS: usize = 5;

/// A request that is a well-formed message.
pub(super) struct Message<'a> {
    pub incoming: Incoming<'a>,
    /// The params around it, when it is an `onboard/claim`.
    claim: Option<Object<'a>>,
}

impl<'a> Message<'a> {
    /// Runs the checks on method, shape and size.
    pub(super) fn parse(request: &Request<'a>) -> Result<Self, Refusal> {
        let is_claim = request.method == CLAIM;
        if !is_claim && !request.is_send() {
            return Err(request.unsupported());
        }
        let params = request.params()?;
        let message = rpc::message_in(&params)?;
        let incoming = match params.get("message") {
            Some(flat) if is_claim && message.get("parts").is_none() => Incoming::parse_flat(flat)?,
            _ => Incoming::parse(&message, request.dialect(), Limits::Member)?,
        };
        Ok(Self { incoming, claim: is_claim.then_some(params) })
    }

    pub(super) fn keystate(&self) -> Option<&'a RawValue> {
        self.incoming.metadata.get("keystate")
    }
}

impl Gateway {
    /// Whose budget a message to `room` that says it is from `sender` is held against.
    pub(super) fn payer(&self, client: Client, room: Did, sender: Option<Did>) -> Client {
        client.claiming(sender.filter(|sender| self.is_member(room, *sender)))
    }

    /// As far as is known without waking the room.
    pub(super) fn is_member(&self, room: Did, did: Did) -> bool {
        self.supervisor.is_member(room, did)
    }

    /// Where a message to `room` waits for its turn.
    pub(super) fn lane(&self, payer: Client, room: Did) -> Arc<Lane> {
        self.lanes.of(self.supervisor.tenant_of(room).filter(|_| payer.is_member()).as_ref())
    }

    /// Checks that `sig` speaks for `root`. A DID's first key record stays for ever, so `payer` pays for it.
    pub(super) async fn verify(
        &self,
        payer: Client,
        root: Did,
        offered: Option<&RawValue>,
        payload: &[u8],
        sig: &str,
    ) -> Result<Option<Arc<KeyState>>, Refusal> {
        let pay = || (0..REQUESTS_A_KEY_RECORD_COSTS).try_for_each(|_| self.addresses.spend(payer));
        self.keys.verify(root, offered, payload, sig, pay).await
    }

    /// Verifies `message` and queues it for `room`. Gives what was signed, and a future for the outcome; messages that
    /// are admitted one after another reach their room in that order.
    pub(super) async fn admit<'m>(
        &self,
        payer: Client,
        turn: Turn,
        room: Did,
        message: &'m Message<'_>,
        gate: Option<Arc<Semaphore>>,
        trace: &Trace,
    ) -> Result<(Envelope<'m>, impl Future<Output = Result<Box<RawValue>, Refusal>> + use<>), Refusal> {
        let incoming = &message.incoming;
        let envelope = incoming.envelope(room, clock::now_seconds())?;
        let delegation =
            self.verify(payer, envelope.from, message.keystate(), &envelope.payload(), &incoming.sig).await?;

        let invalid = |kind, refusal| Action::InvalidOp(InvalidOp { kind, refusal });
        let action = match (&message.claim, Op::from_text(envelope.text, envelope.message_id)) {
            (Some(params), _) => match all_text(incoming).and_then(|()| claimed_join(params, envelope.text)) {
                Ok(join) => Box::pin(self.supervisor.prepare_claim(join)).await,
                Err(refusal) => invalid(Some(OpKind::Join), refusal),
            },
            (None, Some(Ok(op))) => match all_text(incoming) {
                Ok(()) => Box::pin(self.supervisor.prepare(room, op)).await?,
                Err(refusal) => invalid(Some(OpKind::from(&op)), refusal),
            },
            (None, Some(Err(invalid))) => Action::InvalidOp(invalid),
            (None, None) => Action::Post(new_post(incoming, &envelope, delegation.as_deref())),
        };
        let context_id = envelope.context_id.map(String::from);
        let sender = Sender { did: envelope.from, receipt: Receipt::of(&envelope), context_id };
        // A read may wait a minute for an entry, and is no load meanwhile.
        let is_long =
            matches!(&action, Action::Op { op, .. } if matches!(**op, Op::Read(Read { wait: Some(1..), .. })));
        let turn = (!is_long).then_some(turn);
        let outcome = self.supervisor.ask(room, Asker::Member(sender, gate), action, trace)?;
        Ok((envelope, outcome.inspect(move |_| drop(turn))))
    }

    /// How long to leave a connection waiting after `refusal`. What is the hub's own fault costs it nothing.
    pub(super) fn pause_after(&self, client: Client, refusal: &Refusal) -> Option<Duration> {
        let is_ours = matches!(refusal.reason, Reason::Overloaded | Reason::Unavailable);
        (!is_ours).then(|| self.addresses.pause_after_refusal(client))?
    }

    /// Counts and remembers a refusal, and holds it against `payer` unless it only tells them to wait.
    pub(super) fn note_refusal(&self, payer: Client, subject: Option<Subject>, refusal: &Refusal) {
        telemetry::count_refusals(refusal.reason, 1);
        if let Some(subject) = subject {
            self.supervisor.refusals.remember(subject, refusal);
        }
        if refusal.retry_after().is_none() {
            self.addresses.charge(payer);
        }
    }
}

/// Which message `call` sends to `room`, or else to the room that it names, however malformed the rest of it is.
pub(super) fn subject_of(call: &Request, room: Option<Did>) -> Option<Subject> {
    let message = rpc::message_in(&call.params().ok()?).ok()?;
    let id = Receipt::id_of(&message.string("messageId").ok()??);
    let signed = message.typed::<Object>("metadata").ok().flatten().unwrap_or(message);
    let did = |field| signed.typed::<Did>(field).ok().flatten();
    Some(Subject { room: room.or(did("to"))?, id, from: did("from") })
}

fn all_text(incoming: &Incoming) -> Result<(), Refusal> {
    if incoming.has_other_parts {
        return Err(Refusal::new(
            Reason::UnsupportedPart,
            "only text is signed, so send text parts only; link to files",
        ));
    }
    Ok(())
}

fn new_post(incoming: &Incoming, envelope: &Envelope, delegation: Option<&KeyState>) -> Result<NewPost, Refusal> {
    if group::is_rebroadcast(&incoming.metadata, envelope.from) {
        return Err(Refusal::new(
            Reason::Forbidden,
            "this is another room's re-broadcast; rooms do not feed each other",
        ));
    }
    all_text(incoming)?;
    let meta = Meta::of(&incoming.metadata)?;
    let bound = meta.is_bound_by(envelope.context_id)?;
    let turn = NewTurn::of(envelope.from, envelope.message_id, &meta, bound)?.map(Box::new);
    Deal::of(&meta)?;
    let post = Post {
        from: envelope.from,
        message_id: envelope.message_id.into(),
        context_id: envelope.context_id.map(String::from),
        timestamp: envelope.timestamp,
        text: envelope.text.into(),
        sig: incoming.sig.as_ref().into(),
        meta,
        keystate: delegation.map(|state| state.record().to_owned()),
    };
    let delegated_until = delegation.and_then(KeyState::not_after);
    let sealed_after = Sealed::of_post(&post.text, &post.meta).map(|sealed| sealed.seen.seq);
    Ok(NewPost { draft: Draft::from(&post), auto: post.meta.is_auto(), turn, delegated_until, sealed_after })
}

/// The `join` that a claim's params stand for. muretai's clients send an empty string for what they do not have.
fn claimed_join(params: &Object, text: &str) -> Result<Join, Refusal> {
    if text != CLAIM {
        return Err(Refusal::new(Reason::InvalidParams, format!("a claim's message has the text `{CLAIM}`")));
    }
    let field = |name| params.typed::<Value>(name).ok().flatten().filter(|value| value != "");
    let route = match (field("relay"), field("enc_pub"), field("url")) {
        (Some(relay), Some(enc_pub), _) => json!({"relay": relay, "enc_pub": enc_pub}),
        (_, _, Some(url)) => json!({"url": url}),
        _ => Value::Null,
    };
    json::decode(&json!({"invite": field("nonce"), "name": field("name"), "route": route}))
        .map_err(|error| Refusal::new(Reason::InvalidParams, error.to_string()))
}
