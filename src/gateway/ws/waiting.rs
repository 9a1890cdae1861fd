//! A connection's calls behind one that waits for its turn.
//!
//! While few connections wait, those calls stay in the socket and the client's writes slow down. When many do, a call
//! could sit there for minutes. So each connection is read on: it keeps its share, and the rest is refused at once.

use std::collections::VecDeque;
use std::task::{Context, Poll};

use bytes::{Bytes, BytesMut};
use roomhub_protocol::message::rpc::{Dialect, Request};
use roomhub_protocol::{Reason, Refusal, json};
use serde::Serialize;
use serde_json::value::RawValue;

use super::socket::{Ending, Received, Socket};
use crate::delivery::append_frame;
use crate::gateway::lanes::overloaded;
use crate::telemetry;

/// What all waiting connections may keep together: about half a second's work for one core.
const HUB_BYTES: usize = 4 << 20;
/// With no more than this many waiting, nothing is refused.
const FEW: usize = 16;
/// How many calls are refused for each that was handled, so that refusing never takes the time that serving needs.
const REFUSALS_A_CALL: usize = 6;
/// The fewest and the most, each time that a connection joins the line.
const REFUSALS_AT_ONCE: (usize, usize) = (16, 256);

#[derive(Default)]
pub(super) struct WaitingCalls {
    calls: VecDeque<Bytes>,
    bytes: usize,
    /// Since the connection last joined the line.
    handled: usize,
    /// What came after them.
    ending: Option<Ending>,
}

impl WaitingCalls {
    /// The next of these, or else of the socket's.
    pub(super) fn poll_next(&mut self, socket: &mut Socket, context: &mut Context) -> Poll<Result<Received, Ending>> {
        let Some(call) = self.calls.pop_front() else {
            let next = self.ending.map_or_else(|| socket.poll_receive(context), |ending| Poll::Ready(Err(ending)));
            self.handled += usize::from(next.is_ready());
            return next;
        };
        self.handled += 1;
        self.bytes -= cost(&call);
        if self.calls.is_empty() {
            self.calls = VecDeque::new();
        }
        Poll::Ready(Ok(Received::Text(call)))
    }

    /// Takes in what has arrived, now that this is one of `waiting` connections.
    pub(super) fn read_on(&mut self, socket: &mut Socket, waiting: usize, context: &mut Context) {
        let earned = std::mem::take(&mut self.handled).saturating_mul(REFUSALS_A_CALL);
        if waiting <= FEW {
            return;
        }
        let (mut refusal, mut refusals_left) = (None, earned.clamp(REFUSALS_AT_ONCE.0, REFUSALS_AT_ONCE.1));
        while refusals_left > 0 && self.ending.is_none() {
            match socket.poll_receive(context) {
                Poll::Ready(Ok(Received::Text(call))) if self.bytes + cost(&call) <= HUB_BYTES / waiting => {
                    self.bytes += cost(&call);
                    // A copy, as a slice would keep the whole buffer that it was read into.
                    self.calls.push_back(Bytes::copy_from_slice(&call));
                }
                Poll::Ready(Ok(Received::Text(call))) => {
                    refusal.get_or_insert_with(Overloaded::new).refuse(&call);
                    refusals_left -= 1;
                }
                Poll::Ready(Ok(Received::Nothing)) => refusals_left -= 1,
                Poll::Ready(Err(ending)) => self.ending = Some(ending),
                Poll::Pending => break,
            }
        }
        refusal.into_iter().for_each(|refusal| socket.queue(refusal.finish()));
    }
}

/// A short call takes the hub no less time than an ordinary post.
fn cost(call: &Bytes) -> usize {
    call.len().max(1 << 10)
}

/// One refusal for many calls, written out once.
struct Overloaded {
    refusal: Refusal,
    errors: [Option<Box<RawValue>>; 2],
    count: u64,
    answer: Vec<u8>,
    frames: BytesMut,
}

impl Overloaded {
    fn new() -> Self {
        Self { refusal: overloaded(), errors: [None, None], count: 0, answer: Vec::new(), frames: BytesMut::new() }
    }

    fn refuse(&mut self, call: &[u8]) {
        #[derive(Serialize)]
        struct Refused<'a> {
            jsonrpc: &'a str,
            id: &'a RawValue,
            error: &'a RawValue,
        }

        self.count += 1;
        let (id, dialect) =
            Request::skim(call).map_or((Some(RawValue::NULL), Dialect::V03), |call| (call.id, call.dialect()));
        // A notification gets no answer.
        let Some(id) = id else { return };
        let error = &mut self.errors[usize::from(dialect == Dialect::V1)];
        let error = error.get_or_insert_with(|| json::raw(&self.refusal.to_error(dialect)));
        self.answer.clear();
        serde_json::to_writer(&mut self.answer, &Refused { jsonrpc: "2.0", id, error }).expect("it is only text");
        append_frame(&mut self.frames, &self.answer);
    }

    /// The frames of all the answers.
    fn finish(self) -> Bytes {
        telemetry::count_refusals(Reason::Overloaded, self.count);
        self.frames.freeze()
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use actix_http::ws::{OpCode, Parser};
    use serde_json::{Value, json};
    use tokio::io::AsyncReadExt as _;
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    /// The ids of the calls that a connection with 100 goes on to handle, and its refusals, when `waiting` wait.
    async fn sort_calls(waiting: usize) -> (Vec<u64>, Vec<Value>) {
        let mut frames = BytesMut::new();
        for id in 0..100 {
            let call = json!({"id": id, "method": if id == 11 { "SendMessage" } else { "message/send" }});
            Parser::write_message(&mut frames, call.to_string(), OpCode::Text, true, true);
        }
        Parser::write_close(&mut frames, None, true);
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (mut socket, mut calls) =
            (Socket::new(listener.accept().await.unwrap().0, &frames), WaitingCalls::default());

        calls.read_on(&mut socket, waiting, &mut Context::from_waker(std::task::Waker::noop()));
        let mut handled = Vec::new();
        while let Ok(Received::Text(call)) = poll_fn(|context| calls.poll_next(&mut socket, context)).await {
            handled.push(serde_json::from_slice::<Value>(&call).unwrap()["id"].as_u64().unwrap());
        }
        poll_fn(|context| socket.poll_flush(context)).await.unwrap();
        drop(socket);
        let mut written = Vec::new();
        client.read_to_end(&mut written).await.unwrap();
        let mut written = BytesMut::from(&written[..]);
        let answers = std::iter::from_fn(|| Parser::parse(&mut written, false, 1 << 10).unwrap()?.2);
        (handled, answers.map(|answer| serde_json::from_slice(&answer).unwrap()).collect())
    }

    #[tokio::test]
    async fn calls_within_a_connections_share_are_handled_in_order_before_its_goodbye() {
        for waiting in [FEW, 2 * FEW] {
            assert_eq!(sort_calls(waiting).await, ((0..100).collect(), Vec::new()));
        }
    }

    #[tokio::test]
    async fn calls_beyond_it_are_told_when_to_retry() {
        let (handled, refusals) = sort_calls(400).await;
        assert!(handled.into_iter().eq((0..10).chain(26..100)));
        assert!(refusals.iter().map(|refusal| refusal["id"].as_u64().unwrap()).eq(10..26));
        let refusal = Refusal::from_error(&refusals[0]["error"]);
        assert!(refusal.reason == Reason::Overloaded && refusal.retry_after().is_some());
        assert_eq!(refusals[1]["error"]["data"][0]["reason"], "overloaded");
    }
}
