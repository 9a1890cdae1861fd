//! Marks entries as read only when the client has them.
//!
//! A cursor is saved once the response that holds the entries has been written. A cancellation can cross that response
//! on the wire, and the client then discards it, so it sets the cursor back. Entries may be shown twice, and are never
//! skipped.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::{JsonRpcMessage, RequestId};
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::AsyncRwTransport;
use roomhub_client::Cursor;
use roomhub_protocol::Did;
use tokio::io::{Stdin, Stdout};
use tokio::sync::{Mutex as TurnLock, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;

use crate::cli::home::Home;
use crate::cli::output;

/// How many answered calls a late cancellation can still undo.
const REMEMBERED: usize = 256;

pub(super) struct Handovers {
    home: Arc<Home>,
    turns: Mutex<HashMap<Did, Arc<TurnLock<()>>>>,
    unwritten: Mutex<HashMap<RequestId, Handover>>,
    /// Each call's room, and where its cursor was before.
    written: Mutex<VecDeque<(RequestId, Did, Cursor)>>,
    /// The client has closed stdin.
    pub(super) client_gone: CancellationToken,
}

/// Unread entries on their way to the client.
pub(super) struct Handover {
    room: Did,
    from: Cursor,
    /// Past the entries that are handed over.
    pub(super) to: Cursor,
    /// Keeps a second call from being given the same entries.
    _turn: OwnedMutexGuard<()>,
}

impl Handovers {
    pub(super) fn new(home: Arc<Home>) -> Self {
        let (turns, unwritten, written) = Default::default();
        Self { home, turns, unwritten, written, client_gone: CancellationToken::new() }
    }

    /// Starts at the room's saved cursor, once no other call is moving it.
    pub(super) async fn begin(&self, room: Did) -> anyhow::Result<Handover> {
        let lock = self.turns.lock().entry(room).or_default().clone();
        let turn = lock.lock_owned().await;
        let from = self.home.cursor(room)?;
        Ok(Handover { room, to: from.clone(), from, _turn: turn })
    }

    /// Has the cursor move when the response to `call` is written.
    pub(super) fn attach(&self, call: RequestId, handover: Handover) {
        if handover.to.seq() != handover.from.seq() {
            self.unwritten.lock().insert(call, handover);
        }
    }

    pub(super) fn cancel(&self, call: &RequestId) {
        self.unwritten.lock().remove(call);
        let mut written = self.written.lock();
        let Some(place) = written.iter().rposition(|(id, ..)| id == call) else { return };
        if let Some((_, room, before)) = written.remove(place)
            && self.home.cursor(room).is_ok_and(|now| now.seq() > before.seq())
        {
            self.save(room, &before);
        }
    }

    fn finish(&self, call: RequestId, was_written: bool) {
        let Some(handover) = self.unwritten.lock().remove(&call).filter(|_| was_written) else { return };
        // An earlier call may have been cancelled meanwhile, and its entries are still owed.
        if self.home.cursor(handover.room).is_ok_and(|now| now.seq() != handover.from.seq()) {
            return;
        }
        self.save(handover.room, &handover.to);
        let mut written = self.written.lock();
        written.push_back((call, handover.room, handover.from));
        if written.len() > REMEMBERED {
            written.pop_front();
        }
    }

    fn save(&self, room: Did, cursor: &Cursor) {
        if let Err(error) = self.home.save_cursor(room, cursor) {
            output::warn(format_args!("{error:#}"));
        }
    }
}

/// rmcp's transport, telling [`Handovers`] what has been written and when the client has gone.
pub(super) struct Stdio {
    inner: AsyncRwTransport<RoleServer, Stdin, Stdout>,
    handovers: Arc<Handovers>,
}

impl Stdio {
    pub(super) fn new(handovers: Arc<Handovers>) -> Self {
        Self { inner: AsyncRwTransport::new_server(tokio::io::stdin(), tokio::io::stdout()), handovers }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: TxJsonRpcMessage<RoleServer>) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let call = match &message {
            JsonRpcMessage::Response(response) => Some(response.id.clone()),
            _ => None,
        };
        let (writing, handovers) = (self.inner.send(message), self.handovers.clone());
        async move {
            let written = writing.await;
            if let Some(call) = call {
                handovers.finish(call, written.is_ok());
            }
            written
        }
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        let message = self.inner.receive().await;
        if message.is_none() {
            self.handovers.client_gone.cancel();
        }
        message
    }

    async fn close(&mut self) -> io::Result<()> {
        self.inner.close().await
    }
}
