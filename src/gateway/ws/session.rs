//! What each JSON-RPC call on a WebSocket does.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::FutureExt as _;
use futures_util::future::LocalBoxFuture;
use roomhub_protocol::keys::random_hex;
use roomhub_protocol::message::rpc::{self, Dialect, Request};
use roomhub_protocol::message::session::{self, Challenge, Login, Subscribe, Subscribed, Unsubscribe};
use roomhub_protocol::{Did, Reason, Refusal, json};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};
use url::{Host, Url};

use super::subscriptions::Subscriptions;
use crate::clock;
use crate::delivery::{subscription, text_frame};
use crate::gateway::Gateway;
use crate::gateway::addresses::{Client, Holding};
use crate::gateway::intake::{Message, subject_of};
use crate::gateway::lanes::{Lane, Turn};
use crate::store::{Receipt, no_such_room};
use crate::telemetry::{Span, Subject};

/// How many of a connection's readers may take a page from the store at once.
const CATCH_UPS_AT_ONCE: usize = 2;
/// How many more turns a connection that has waited for one may take. Posts that reach a room together share a page.
const TURNS_IN_A_ROW: u8 = 31;

pub(super) struct Session {
    pub gateway: Arc<Gateway>,
    pub client: Client,
    challenge: String,
    did: Cell<Option<Did>>,
    /// The connection's share of what its address may hold, until a room takes it for a member's.
    unproven: RefCell<Option<OwnedSemaphorePermit>>,
    pub subscriptions: RefCell<Subscriptions>,
    gate: Arc<Semaphore>,
    turns_in_a_row: Cell<u8>,
    /// Set when a call has begun to wait for its turn.
    pub joined_line: Cell<bool>,
    /// After refusals, the next call waits until then.
    paused_until: Cell<Option<Instant>>,
}

/// What a call leaves for the connection to do. Each has the frame that answers it, now or later.
pub(super) enum Handled {
    Answered(Bytes),
    Later(LocalBoxFuture<'static, Bytes>),
    /// With the root DID and the key that signed, if that was a delegate.
    LoggedIn(Bytes, Option<Box<(Did, Did)>>),
}

fn answer(id: Option<&RawValue>, result: impl Serialize) -> Bytes {
    response(id, Dialect::V03, Ok(result))
}

/// JSON-RPC forbids answering a notification, even to refuse it.
fn response(id: Option<&RawValue>, dialect: Dialect, verdict: Result<impl Serialize, Refusal>) -> Bytes {
    if id.is_some() { text_frame(&rpc::response(id, dialect, verdict)) } else { Bytes::new() }
}

impl Session {
    pub(super) fn new(gateway: Arc<Gateway>, client: Client, pending: OwnedSemaphorePermit) -> Rc<Self> {
        let (did, subscriptions, turns_in_a_row, joined_line, paused_until) = Default::default();
        let gate = Arc::new(Semaphore::new(CATCH_UPS_AT_ONCE));
        Rc::new(Self {
            gateway,
            client,
            challenge: random_hex::<16>(),
            did,
            unproven: Some(pending).into(),
            subscriptions,
            gate,
            turns_in_a_row,
            joined_line,
            paused_until,
        })
    }

    pub(super) fn greeting(&self) -> Bytes {
        text_frame(&rpc::notification(session::CHALLENGE, Challenge { challenge: self.challenge.clone() }))
    }

    /// The connection finishes one of these before it starts the next, which is what keeps its calls in order.
    pub(super) async fn handle(self: Rc<Self>, text: Bytes) -> Handled {
        if let Some(end) = self.paused_until.take() {
            Box::pin(sleep_until(end)).await;
        }
        let call = match Request::parse(&text) {
            Ok(call) => call,
            Err(error) => {
                return Handled::Answered(self.refuse(Some(RawValue::NULL), Dialect::V03, None, error.into()));
            }
        };
        // All but posting are boxed, so that the common call's future stays small.
        let handled = match (self.did.get(), call.method.as_ref()) {
            (None, session::AUTH) => Box::pin(self.log_in(&call)).await,
            (None, _) => Err(Refusal::new(Reason::Unauthenticated, "log in with `session/auth` first")),
            (Some(_), session::AUTH) => Err(Refusal::new(Reason::Forbidden, "this connection is already logged in")),
            (Some(did), session::SUBSCRIBE) => Box::pin(self.subscribe(did, &call)).await,
            (Some(_), session::UNSUBSCRIBE) => self.unsubscribe(&call),
            (Some(did), _) => self.send(did, &call).await,
        };
        handled.unwrap_or_else(|refusal| {
            Handled::Answered(self.refuse(call.id, call.dialect(), subject_of(&call, None), refusal))
        })
    }

    fn refuse(&self, id: Option<&RawValue>, dialect: Dialect, subject: Option<Subject>, refusal: Refusal) -> Bytes {
        let payer = subject.map_or(self.client, |subject| self.payer(subject.room));
        self.gateway.note_refusal(payer, subject, &refusal);
        if let Some(pause) = self.gateway.pause_after(self.client, &refusal) {
            self.paused_until.set(Some(Instant::now() + pause));
        }
        response(id, dialect, Err::<(), _>(refusal))
    }

    async fn log_in(&self, call: &Request<'_>) -> Result<Handled, Refusal> {
        self.gateway.addresses.check(self.client)?;
        let login: Login = params(call).map_err(|refusal| Refusal::new(Reason::Unauthenticated, refusal.detail))?;
        if !self.is_our_origin(&login.origin) {
            let detail = format!("sign the hub's public origin, which is {}", self.gateway.supervisor.origin);
            return Err(Refusal::new(Reason::Unauthenticated, detail));
        }
        let (offered, signed) = (login.keystate.as_ref().map(json::raw), login.signed_text(&self.challenge));
        let delegation =
            self.gateway.verify(self.client, login.did, offered.as_deref(), signed.as_bytes(), &login.sig).await?;
        let expired = || Refusal::new(Reason::BadSignature, "the signing key's `keystate` has run out; renew it");
        let key = delegation.map(|state| state.delegate(clock::now_seconds()).ok_or_else(expired)).transpose()?;
        self.unproven.replace(Some(self.gateway.addresses.hold(self.client, Holding::Stranger, 1)?));
        self.did.set(Some(login.did));
        Ok(Handled::LoggedIn(answer(call.id, json!({})), key.map(|key| Box::new((login.did, key)))))
    }

    fn is_our_origin(&self, origin: &str) -> bool {
        let is_loopback_with = |port| {
            Url::parse(origin).is_ok_and(|url| {
                let is_loopback = match url.host() {
                    Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
                    Some(Host::Ipv4(address)) => address.is_loopback(),
                    Some(Host::Ipv6(address)) => address.is_loopback(),
                    None => false,
                };
                let is_as_dialled = url.scheme() == "http" && url.origin().ascii_serialization() == origin;
                is_loopback && is_as_dialled && url.port_or_known_default() == Some(port)
            })
        };
        origin == self.gateway.supervisor.origin || self.gateway.loopback_port.is_some_and(is_loopback_with)
    }

    async fn subscribe(&self, did: Did, call: &Request<'_>) -> Result<Handled, Refusal> {
        let Subscribe { room, after, form } = params(call)?;
        self.check_room_for(room)?;
        self.gateway.addresses.check(self.payer(room))?;
        let (reader, after) = self.gateway.supervisor.subscribe(room, did, after, self.gate.clone()).await?;

        self.unproven.take();
        // The connection queues this answer before it next looks for deliveries.
        self.subscriptions.borrow_mut().insert(room, subscription(reader, form.unwrap_or_default()));
        Ok(Handled::Answered(answer(call.id, Subscribed { after })))
    }

    /// Logging in proves nothing, as identities are free. Being a member of `room` does.
    fn payer(&self, room: Did) -> Client {
        self.did.get().filter(|did| self.gateway.is_member(room, *did)).map_or(self.client, Client::proven)
    }

    /// Whether a room has taken this connection for a member's.
    pub(super) fn is_proven(&self) -> bool {
        self.unproven.borrow().is_none()
    }

    async fn turn(&self, lane: Arc<Lane>) -> Result<Turn, Refusal> {
        let in_a_row = self.turns_in_a_row.get();
        self.turns_in_a_row.set(in_a_row.saturating_sub(1));
        if let Some(turn) = if in_a_row > 0 { lane.take() } else { lane.try_turn() } {
            return Ok(turn);
        }
        self.joined_line.set(true);
        Box::pin(lane.wait()).await.inspect(|_| self.turns_in_a_row.set(TURNS_IN_A_ROW))
    }

    fn check_room_for(&self, room: Did) -> Result<(), Refusal> {
        let most = self.gateway.max_subscriptions;
        if !self.subscriptions.borrow_mut().has_place_for(room, most) {
            let detail = format!("a connection may have {most} subscriptions; end one, or open another connection");
            return Err(Refusal::new(Reason::Overloaded, detail).retry_in(std::time::Duration::from_secs(60)));
        }
        Ok(())
    }

    fn unsubscribe(&self, call: &Request) -> Result<Handled, Refusal> {
        let Unsubscribe { room } = params(call)?;
        self.subscriptions.borrow_mut().remove(room);
        Ok(Handled::Answered(answer(call.id, json!({}))))
    }

    async fn send(self: &Rc<Self>, did: Did, call: &Request<'_>) -> Result<Handled, Refusal> {
        let message = Message::parse(call)?;
        let room = message.incoming.to.ok_or_else(no_such_room)?;
        if message.incoming.claimed_sender() != Some(did) {
            return Err(Refusal::new(Reason::Forbidden, "`from` must be the DID that this connection logged in as"));
        }
        let payer = self.payer(room);
        self.gateway.addresses.check(payer)?;
        let mut span = Span::request("message", None);
        let turn = self.turn(self.gateway.lane(payer, room)).await?;
        let (subject, outcome) =
            match self.gateway.admit(payer, turn, room, &message, Some(self.gate.clone()), &span.trace()).await {
                Ok((sent, outcome)) => {
                    (Subject { room, id: Receipt::id_of(sent.message_id), from: Some(did) }, outcome)
                }
                // A missing room is told before these, but only they pay for looking it up.
                Err(refusal) if matches!(refusal.reason, Reason::Stale | Reason::BadSignature) => {
                    return Err(Box::pin(self.gateway.supervisor.identity(room))
                        .await?
                        .map_or_else(no_such_room, |_| refusal));
                }
                Err(refusal) => return Err(refusal),
            };

        let (session, id, dialect) = (self.clone(), call.id.map(RawValue::to_owned), call.dialect());
        let answered = outcome.map(move |verdict| match verdict {
            Ok(outcome) => {
                session.unproven.take();
                answer(id.as_deref(), outcome)
            }
            Err(refusal) => {
                span.fail(refusal.reason);
                session.refuse(id.as_deref(), dialect, Some(subject), refusal)
            }
        });
        Ok(Handled::Later(answered.boxed_local()))
    }
}

fn params<T: DeserializeOwned>(call: &Request) -> Result<T, Refusal> {
    let params = call.params.and_then(|params| serde_json::from_str::<Value>(params.get()).ok());
    json::decode(&params.unwrap_or_default()).map_err(|error| Refusal::new(Reason::InvalidParams, error.to_string()))
}
