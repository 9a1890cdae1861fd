//! One connection's loop: it takes calls, gathers answers and deliveries, and writes what it has in one go.
//!
//! Back-pressure is by not polling. While the client does not read, its subscriptions are left alone and fall behind to
//! the store, and then its calls are left unread.

use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use actix_http::ws::Message;
use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt as _, Stream, StreamExt as _};
use roomhub_protocol::message::session::Close;

use tokio::sync::OwnedSemaphorePermit;

use super::rare::Rare;
use super::session::{Handled, Session};
use super::socket::{Ending, Received, Socket};
use super::unfinished::Unfinished;
use super::waiting::WaitingCalls;
use crate::gateway::Gateway;
use crate::gateway::addresses::Client;
use crate::telemetry::METRICS;

/// Deliveries are gathered until this much is unwritten.
const DELIVERY_BACKLOG_BYTES: usize = 64 << 10;
/// Calls are read and answered until this much is. It leaves room above a full page, so deliveries cannot starve them.
const CALL_BACKLOG_BYTES: usize = 512 << 10;
/// The same for a connection that no room has taken for a member's, and that has only short answers to get.
const STRANGER_BACKLOG_BYTES: usize = 16 << 10;
const CALLS_IN_FLIGHT: usize = 256;
/// After this many calls, other connections get a turn.
const CALLS_AT_ONCE: usize = 64;
const REFUSALS_BEFORE_LOGIN: u8 = 10;

enum Signal {
    /// Keeps proxies from closing a quiet connection, and lets TCP find a peer that has vanished. No pong is demanded, as
    /// a reader may be far behind.
    Ping,
    LoginIsDue,
    Close(Close),
}

pub(super) struct Connection {
    socket: Socket,
    session: Rc<Session>,
    /// Until the login, the number of calls that were refused.
    anonymous: Option<u8>,
    /// The call that is on its way to its room.
    handling: Option<LocalBoxFuture<'static, Handled>>,
    handling_bytes: usize,
    waiting: WaitingCalls,
    unfinished: Unfinished,
    answers: FuturesUnordered<LocalBoxFuture<'static, Bytes>>,
    signals: Rare<Signal>,
    is_restarting: bool,
}

impl Connection {
    pub(super) fn new(
        gateway: Arc<Gateway>,
        mut socket: Socket,
        client: Client,
        pending: OwnedSemaphorePermit,
    ) -> Self {
        let sent_away = gateway.sending_away.lock().clone();
        let signals = Rare::from_iter([
            after(gateway.login_timeout, Signal::LoginIsDue),
            after(gateway.ping_every, Signal::Ping),
            sent_away.cancelled_owned().map(|()| Signal::Close(Close::Restarting)).boxed_local(),
        ]);
        let session = Session::new(gateway, client, pending);
        socket.queue(session.greeting());
        let (handling, handling_bytes, waiting, unfinished, answers, is_restarting) = Default::default();
        Self {
            socket,
            session,
            anonymous: Some(0),
            handling,
            handling_bytes,
            waiting,
            unfinished,
            answers,
            signals,
            is_restarting,
        }
    }

    pub(super) async fn run(mut self) {
        METRICS.connections.increment(1);
        let ending = std::future::poll_fn(|context| self.step(context).err().map_or(Poll::Pending, Poll::Ready)).await;
        METRICS.connections.decrement(1);
        if self.anonymous.is_some() {
            self.session.gateway.addresses.charge(self.session.client);
        }
        Box::pin(self.into_socket().close(ending)).await;
    }

    fn into_socket(self) -> Socket {
        self.socket
    }

    /// Does what can be done now, and arranges to be polled again when there is more.
    fn step(&mut self, context: &mut Context) -> Result<(), Ending> {
        self.take_signals(context)?;
        let calls_are_left = self.take_calls(context)?;
        let waits_for_client = !calls_are_left && self.handling.is_none();
        self.unfinished.hold(&self.session, self.socket.unread_bytes() + self.handling_bytes, waits_for_client)?;
        let answers_are_left =
            !self.answers.is_empty() && gather(&mut self.answers, &mut self.socket, CALL_BACKLOG_BYTES, context);
        let deliveries_are_left =
            gather(&mut *self.session.subscriptions.borrow_mut(), &mut self.socket, DELIVERY_BACKLOG_BYTES, context);
        if self.is_restarting && self.handling.is_none() && self.answers.is_empty() {
            return Err(Ending::ByHub(Close::Restarting));
        }

        let is_flushed = self.socket.poll_flush(context)?.is_ready();
        if (calls_are_left && self.can_take_call()) || (is_flushed && (answers_are_left || deliveries_are_left)) {
            context.waker().wake_by_ref();
        }
        Ok(())
    }

    fn take_signals(&mut self, context: &mut Context) -> Result<(), Ending> {
        while let Poll::Ready(Some(signal)) = self.signals.poll_next_unpin(context) {
            match signal {
                Signal::Ping => {
                    let is_reading = self.handling.is_none() && self.can_take_call();
                    if is_reading && self.unfinished.is_older_than(self.session.gateway.stall_patience) {
                        return Err(Ending::ByHub(Close::TryLater));
                    }
                    if self.socket.backlog() == 0 {
                        self.socket.queue_control(Message::Ping(Bytes::new()));
                    }
                    self.signals.push(after(self.session.gateway.ping_every, Signal::Ping));
                }
                Signal::LoginIsDue if self.anonymous.is_some() => return Err(Ending::ByHub(Close::Unauthenticated)),
                Signal::LoginIsDue => {}
                Signal::Close(Close::Restarting) => self.is_restarting = true,
                Signal::Close(why) => return Err(Ending::ByHub(why)),
            }
        }
        Ok(())
    }

    fn can_take_call(&self) -> bool {
        // A replaced subscription lingers until it is polled, so a client that does not read could pile them up.
        let has_room = self.answers.len() < CALLS_IN_FLIGHT
            && self.session.subscriptions.borrow().len() <= self.session.gateway.max_subscriptions;
        let backlog = if self.session.is_proven() { CALL_BACKLOG_BYTES } else { STRANGER_BACKLOG_BYTES };
        has_room && self.socket.backlog() < backlog && !self.is_restarting
    }

    /// Gives whether it stopped with calls possibly unread.
    fn take_calls(&mut self, context: &mut Context) -> Result<bool, Ending> {
        for _ in 0..CALLS_AT_ONCE {
            if self.handling.is_none() {
                if !self.can_take_call() {
                    break;
                }
                match self.waiting.poll_next(&mut self.socket, context)? {
                    Poll::Ready(Received::Text(text)) => {
                        self.unfinished.finish();
                        self.handling_bytes = text.len();
                        self.handling = Some(self.session.clone().handle(text).boxed_local())
                    }
                    Poll::Ready(Received::Nothing) => {}
                    Poll::Pending => return Ok(false),
                }
            }
            // Polled whatever the backlog, since it may hold a database connection.
            if let Some(handling) = &mut self.handling {
                let handled = handling.poll_unpin(context);
                if self.session.joined_line.take() {
                    self.waiting.read_on(&mut self.socket, self.session.gateway.lanes.waiting(), context);
                }
                let Poll::Ready(handled) = handled else { return Ok(false) };
                (self.handling, self.handling_bytes) = (None, 0);
                self.follow_up(handled, context)?;
            }
        }
        Ok(true)
    }

    fn follow_up(&mut self, handled: Handled, context: &mut Context) -> Result<(), Ending> {
        match handled {
            Handled::Later(answer) => self.answers.push(answer),
            Handled::Answered(frame) => {
                self.socket.queue(frame);
                match &mut self.anonymous {
                    Some(REFUSALS_BEFORE_LOGIN) => return Err(Ending::ByHub(Close::Unauthenticated)),
                    Some(refusals) => *refusals += 1,
                    None => {}
                }
            }
            Handled::LoggedIn(frame, delegation) => {
                self.socket.queue(frame);
                self.socket.allow_full_messages();
                self.anonymous = None;
                if let Some(delegation) = delegation {
                    let (gateway, (root, key)) = (self.session.gateway.clone(), *delegation);
                    let revoked = async move { gateway.keys.revoked(root, key).await };
                    self.signals.push(revoked.map(|()| Signal::Close(Close::Unauthenticated)).boxed_local());
                    self.take_signals(context)?;
                }
            }
        }
        Ok(())
    }
}

fn after(wait: Duration, signal: Signal) -> LocalBoxFuture<'static, Signal> {
    tokio::time::sleep(wait).map(|()| signal).boxed_local()
}

/// Queues the frames that `source` has ready. Gives whether it stopped at the `backlog` and not for want of frames.
fn gather(
    source: &mut (impl Stream<Item = Bytes> + Unpin),
    socket: &mut Socket,
    backlog: usize,
    context: &mut Context,
) -> bool {
    while socket.backlog() < backlog {
        let Poll::Ready(Some(frames)) = source.poll_next_unpin(context) else { return false };
        socket.queue(frames);
    }
    true
}
