//! One member's WebSocket: first a few calls to set it up, then a pump between the socket and the traffic.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow};
use futures_util::StreamExt as _;
use tokio::io::{AsyncRead as _, AsyncWrite as _, AsyncWriteExt as _, ReadBuf};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Error;
use tokio_tungstenite::tungstenite::http::StatusCode;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::{MaybeTlsStream, connect_async_with_config};

use super::frames::{self, Reader, Received};
use super::marker::Marker;
use super::traffic::Traffic;

thread_local! {
    /// All connections read into one buffer, which therefore stays in the processor's cache.
    static CHUNK: RefCell<Vec<u8>> = RefCell::new(vec![0; 1 << 20]);
}

/// What a scanner finds in a server's message.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Event<'a> {
    /// The reader got this post.
    Post(Marker),
    /// The signed bytes that one or more posts came in.
    Evidence(&'a [u8]),
    /// One of this member's posts was accepted.
    Acknowledged,
    /// The server wants this frame in answer.
    Answer(Vec<u8>),
}

/// Reads one system's protocol, as cheaply as it can be read.
pub(crate) trait Scanner {
    /// Reports what is in the next WebSocket message. A refusal is an error.
    fn scan(&mut self, message: &[u8], on: &mut dyn FnMut(Event)) -> Result<()>;
}

pub(crate) struct Link {
    stream: MaybeTlsStream<TcpStream>,
    reader: Reader,
    unread: VecDeque<Vec<u8>>,
}

impl Link {
    /// Connects, and gives the message that the server opens with.
    pub(crate) async fn open(url: &str) -> Result<(Self, Vec<u8>)> {
        let config = WebSocketConfig::default().read_buffer_size(4096);
        let mut socket = loop {
            match connect_async_with_config(url, Some(config), true).await {
                Err(Error::Http(answer)) if answer.status() == StatusCode::TOO_MANY_REQUESTS => {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                }
                connected => break connected.with_context(|| format!("cannot connect to {url}"))?.0,
            }
        };
        let greeting = socket.next().await.context("the server hung up without a greeting")??.into_data();
        // The server now waits for us, so the library's buffer holds nothing that would be lost with it.
        Ok((Self { stream: socket.into_inner(), reader: Reader::default(), unread: VecDeque::new() }, greeting.into()))
    }

    pub(crate) async fn send(&mut self, frame: &[u8]) -> Result<()> {
        self.stream.write_all(frame).await?;
        Ok(self.stream.flush().await?)
    }

    pub(crate) async fn receive(&mut self) -> Result<Vec<u8>> {
        loop {
            if let Some(message) = self.unread.pop_front() {
                return Ok(message);
            }
            let (mut messages, mut pongs) = (VecDeque::new(), Vec::new());
            let mut sort = |received: Received| {
                match received {
                    Received::Message(message) => messages.push_back(message.to_vec()),
                    Received::Ping(payload) => pongs.extend(frames::pong(payload)),
                }
                Ok(())
            };
            poll_fn(|context| self.poll_read(context, &mut sort)).await?;
            self.unread = messages;
            self.send(&pongs).await?;
        }
    }

    /// Reads once.
    pub(crate) fn poll_read(
        &mut self,
        context: &mut Context,
        on: impl FnMut(Received) -> Result<()>,
    ) -> Poll<Result<()>> {
        CHUNK.with_borrow_mut(|chunk| {
            let mut chunk = ReadBuf::new(chunk);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut chunk))?;
            Poll::Ready(match chunk.filled() {
                [] => Err(anyhow!("the server dropped a connection")),
                fresh => self.reader.feed(fresh, on),
            })
        })
    }

    /// Writes as much of `queued` as the socket takes, all in one call.
    pub(crate) fn write_ready(&mut self, context: &mut Context, queued: &mut Vec<u8>) -> Result<()> {
        while !queued.is_empty() {
            let Poll::Ready(written) = Pin::new(&mut self.stream).poll_write(context, queued)? else { break };
            queued.drain(..written);
        }
        // Only TLS holds bytes back. If it cannot pass them on now, it wakes the task when it can.
        let _pending = Pin::new(&mut self.stream).poll_flush(context)?;
        Ok(())
    }

    /// Carries `member`'s share of the traffic. It ends only by failing.
    pub(crate) async fn pump(
        mut self,
        mut scanner: impl Scanner,
        member: usize,
        traffic: Rc<RefCell<Traffic>>,
    ) -> Result<()> {
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let reader = traffic.borrow_mut().seat(member, Some(waker));
        for message in self.unread.drain(..) {
            scanner.scan(&message, &mut |event| traffic.borrow_mut().handle(reader, event, Instant::now()))?;
        }
        poll_fn(|context| {
            let traffic = &mut *traffic.borrow_mut();
            loop {
                self.write_ready(context, traffic.outbox(member))?;
                let mut read_at = None;
                ready!(self.poll_read(context, |received| {
                    let now = *read_at.get_or_insert_with(Instant::now);
                    let mut handle = |event: Event| traffic.handle(reader, event, now);
                    match received {
                        Received::Message(message) => scanner.scan(message, &mut handle)?,
                        Received::Ping(payload) => handle(Event::Answer(frames::pong(payload))),
                    }
                    Ok(())
                }))?;
            }
        })
        .await
    }
}
