//! Bounds the requests that a client may send ahead of their answers.
//!
//! The HTTP server parses all that one read holds, so 128 KB of short requests become 19 MB, and with 16 waiting it
//! polls the connection without a pause. It has no setting for either. So requests are counted as their bytes arrive, by
//! the end of their first line, which cannot occur in JSON.

use std::cell::Cell;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use actix_http::Extensions;
use actix_web::dev::ServiceRequest;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

const MOST_WAITING: usize = 15;

/// A connection, for as long as it speaks HTTP.
pub(crate) struct HttpStream {
    stream: TcpStream,
    /// The last eight bytes that were read.
    tail: u64,
    waiting: Waiting,
}

/// How many of a connection's requests have not reached a handler.
#[derive(Clone, Default)]
struct Waiting(Rc<Cell<usize>>);

/// Whether `tail` spells `HTTP/1.1` or `HTTP/1.0`.
fn is_version(tail: u64) -> bool {
    tail | 1 == u64::from_be_bytes(*b"HTTP/1.1")
}

impl HttpStream {
    pub(crate) fn new(stream: TcpStream) -> Self {
        Self { stream, tail: 0, waiting: Waiting::default() }
    }

    pub(super) fn prepare(&self, connection: &mut Extensions) {
        connection.insert(self.waiting.clone());
    }

    pub(crate) fn into_inner(self) -> TcpStream {
        self.stream
    }
}

/// Stops counting `request`, and those of its header lines that end as a first line does.
pub(super) fn note_handled(request: &ServiceRequest) {
    let tails = request.headers().iter().filter_map(|(_, value)| value.as_bytes().last_chunk());
    let lines = 1 + tails.filter(|tail| is_version(u64::from_be_bytes(**tail))).count();
    if let Some(Waiting(waiting)) = request.conn_data() {
        waiting.set(waiting.get().saturating_sub(lines));
    }
}

impl AsyncRead for HttpStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let (Self { stream, tail, waiting: Waiting(waiting) }, start) = (&mut *self, buffer.filled().len());
        ready!(Pin::new(stream).poll_read(context, buffer))?;
        for &byte in &buffer.filled()[start..] {
            if is_version(*tail) && matches!(byte, b'\r' | b'\n') {
                waiting.set(waiting.get() + 1);
            }
            *tail = *tail << 8 | u64::from(byte);
        }
        if waiting.get() > MOST_WAITING {
            return Poll::Ready(Err(io::Error::other("too many requests are pipelined")));
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for HttpStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
