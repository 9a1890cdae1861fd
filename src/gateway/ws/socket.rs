//! Frames in and out of one socket, with memory only for what is under way.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use actix_codec::Encoder as _;
use actix_http::ws::{CloseCode, Codec, Message};
use bytes::{Buf as _, Bytes, BytesMut};
use roomhub_protocol::message::MAX_BODY_BYTES;
use roomhub_protocol::message::session::Close;
use tokio::io::{AsyncWrite as _, AsyncWriteExt as _};
use tokio::net::TcpStream;

use super::inbound::{Event, Inbound};
use crate::gateway::body::SMALL_BYTES;

const READ_BYTES: usize = 32 << 10;
/// The largest message before a login, which itself is far smaller.
const MAX_EARLY_BYTES: usize = 128 << 10;
const SLICES_AT_ONCE: usize = 64;
/// How long a closing connection may take to read what is left.
const CLOSE_PATIENCE: Duration = Duration::from_secs(3);

/// Why a connection is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    /// The socket is gone.
    Lost,
    /// The client said goodbye.
    ByClient,
    ByHub(Close),
}

/// What a client sent.
pub(super) enum Received {
    Text(Bytes),
    /// A control frame or a fragment, which has been dealt with.
    Nothing,
}

pub(super) struct Socket {
    stream: TcpStream,
    messages: Inbound,
    inbound: BytesMut,
    outbound: VecDeque<Bytes>,
    queued_bytes: usize,
}

impl Socket {
    /// `early` is what arrived behind the handshake.
    pub(super) fn new(stream: TcpStream, early: &[u8]) -> Self {
        let (outbound, queued_bytes) = Default::default();
        Self { stream, messages: Inbound::new(MAX_EARLY_BYTES), inbound: early.into(), outbound, queued_bytes }
    }

    pub(super) fn allow_full_messages(&mut self) {
        self.messages.allow(MAX_BODY_BYTES);
    }

    pub(super) fn poll_receive(&mut self, context: &mut Context) -> Poll<Result<Received, Ending>> {
        loop {
            if let Some(event) = self.messages.next(&mut self.inbound).map_err(Ending::ByHub)? {
                return Poll::Ready(self.take(event));
            }
            match self.poll_read(context) {
                Poll::Ready(Ok(1..)) => {}
                Poll::Ready(_) => return Poll::Ready(Err(Ending::Lost)),
                Poll::Pending => {
                    if self.inbound.len() <= SMALL_BYTES {
                        self.inbound = BytesMut::from(&self.inbound[..]);
                    }
                    return Poll::Pending;
                }
            }
        }
    }

    /// What has arrived and is not yet part of a whole message that was handed on.
    pub(super) fn unread_bytes(&self) -> usize {
        self.inbound.len() + self.messages.fragment_bytes()
    }

    fn poll_read(&mut self, context: &mut Context) -> Poll<io::Result<usize>> {
        // Asked first, because most polls are for writing and should allocate nothing.
        ready!(self.stream.poll_read_ready(context))?;
        self.inbound.reserve(READ_BYTES);
        tokio_util::io::poll_read_buf(Pin::new(&mut self.stream), context, &mut self.inbound)
    }

    fn take(&mut self, event: Event) -> Result<Received, Ending> {
        match event {
            Event::Text(text) => return Ok(Received::Text(text)),
            Event::Goodbye => return Err(Ending::ByClient),
            Event::Ping(payload) => self.queue_control(Message::Pong(payload)),
            Event::Nothing => {}
        }
        Ok(Received::Nothing)
    }

    /// Queues whole frames.
    pub(super) fn queue(&mut self, frames: Bytes) {
        if !frames.is_empty() {
            self.queued_bytes += frames.len();
            self.outbound.push_back(frames);
        }
    }

    pub(super) fn queue_control(&mut self, message: Message) {
        let mut frame = BytesMut::new();
        if Codec::new().encode(message, &mut frame).is_ok() {
            self.queue(frame.freeze());
        }
    }

    /// About how much memory the queued frames hold.
    pub(super) fn backlog(&self) -> usize {
        self.queued_bytes + self.outbound.len() * 64
    }

    /// Writes all that is queued, in as few system calls as the socket allows.
    pub(super) fn poll_flush(&mut self, context: &mut Context) -> Poll<Result<(), Ending>> {
        while let Some(first) = self.outbound.front() {
            let stream = Pin::new(&mut self.stream);
            let written = if self.outbound.len() == 1 {
                ready!(stream.poll_write(context, first))
            } else {
                let mut slices = [IoSlice::new(&[]); SLICES_AT_ONCE];
                let count =
                    slices.iter_mut().zip(&self.outbound).map(|(slice, frames)| *slice = IoSlice::new(frames)).count();
                ready!(stream.poll_write_vectored(context, &slices[..count]))
            };
            let Ok(mut written @ 1..) = written else { return Poll::Ready(Err(Ending::Lost)) };
            self.queued_bytes -= written;
            while let Some(sent) = self.outbound.pop_front_if(|frames| frames.len() <= written) {
                written -= sent.len();
            }
            self.outbound.iter_mut().take(1).for_each(|frames| frames.advance(written));
        }
        self.outbound.shrink_to(4);
        Poll::Ready(Ok(()))
    }

    /// Says goodbye, and never waits long for a client that does not read.
    pub(super) async fn close(mut self, ending: Ending) {
        let code = match ending {
            Ending::Lost => return,
            Ending::ByClient => CloseCode::Normal,
            Ending::ByHub(why) => CloseCode::from(why as u16),
        };
        self.queue_control(Message::Close(Some(code.into())));
        let farewell = async {
            std::future::poll_fn(|context| self.poll_flush(context)).await.ok()?;
            self.stream.shutdown().await.ok()?;
            // Closing with unread input would reset the connection, and the client could lose its last answers.
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await.ok()
        };
        tokio::time::timeout(CLOSE_PATIENCE, farewell).await.ok();
    }
}
