//! The hub's public address. It sends each request to a random node, and can lose answers and meddle with frames.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::Cursor;
use std::net::SocketAddr;
use std::rc::Rc;

use anyhow::{Context as _, Result, bail};
use bytes::Bytes;
use rand::seq::IndexedRandom as _;
use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;

use crate::faults::wire::{Server, Wire, holds};

/// Its first byte.
const CLOSE_FRAME: u8 = 0x88;

pub(in crate::faults) struct Balancer {
    server: Server,
    pub(in crate::faults) state: Rc<State>,
}

#[derive(Default)]
pub(in crate::faults) struct State {
    nodes: RefCell<Vec<SocketAddr>>,
    /// How many of the next answers that tell of a commit are to be lost, with their connections.
    pub(in crate::faults) answers_to_lose: Cell<usize>,
    /// What to do to a post's frame in envelope form, and to one in log form. Each is taken when it has been done.
    pub(in crate::faults) meddling: [Cell<Option<Meddling>>; 2],
    /// How many connections nodes have broken or closed.
    pub(in crate::faults) broken: Cell<usize>,
}

/// What a faulty hub might do to a frame.
#[derive(Debug, Clone, Copy)]
pub(in crate::faults) enum Meddling {
    Drop,
    Repeat,
    /// Sends it after the next post's.
    Swap,
}

impl Balancer {
    pub(super) async fn start() -> Result<Self> {
        let state = Rc::<State>::default();
        let shared = state.clone();
        Ok(Self { server: Server::start(async move |member| shared.serve(member).await).await?, state })
    }

    pub(in crate::faults) fn origin(&self) -> String {
        format!("http://{}", self.server.address)
    }

    /// Starts or stops sending new requests to `node`. Connections that it has are left alone.
    pub(super) fn route_to(&self, node: SocketAddr, is_live: bool) {
        let mut nodes = self.state.nodes.borrow_mut();
        nodes.retain(|listed| *listed != node);
        nodes.extend(is_live.then_some(node));
    }
}

impl State {
    async fn serve(&self, mut member: Wire) -> Result<()> {
        let mut kept = HashMap::new();
        loop {
            let request = member.next(http_length).await?;
            let address = *self.nodes.borrow().choose(&mut rand::rng()).context("no node is live")?;
            let mut node = match kept.remove(&address) {
                Some(node) => node,
                None => Wire::dial(address).await?,
            };
            node.send(&request).await?;
            let answer = tokio::select! {
                answer = node.next(http_length) => self.count_broken(answer)?,
                _ = member.some() => bail!("the member gave up"),
            };
            // A page has a `seq` too.
            self.maybe_lose(holds(&answer, r#"\"seq\":"#) && !holds(&answer, r#"\"head\":"#))?;
            member.send(&answer).await?;
            if answer.starts_with(b"HTTP/1.1 101") {
                return self.relay_frames(member, node).await;
            }
            kept.insert(address, node);
        }
    }

    async fn relay_frames(&self, mut member: Wire, mut node: Wire) -> Result<()> {
        let mut held = None;
        loop {
            let frame = tokio::select! {
                frame = node.next(frame_length) => self.count_broken(frame)?,
                bytes = member.some() => {
                    node.send(&bytes?).await?;
                    continue;
                }
            };
            if frame[0] == CLOSE_FRAME {
                self.broken.update(|broken| broken + 1);
            }
            self.maybe_lose(holds(&frame, r#""result":{"seq":"#))?;
            let kinds = [r#""author_proof""#, r#"\"kind\":\"post\""#];
            let Some(form) = kinds.iter().position(|mark| holds(&frame, mark)) else {
                member.send(&frame).await?;
                continue;
            };
            let frames = match (held.take(), self.meddling[form].get()) {
                (Some(earlier), _) => vec![frame, earlier],
                (None, None) => vec![frame],
                (None, Some(meddling)) => {
                    self.meddling[form].set(None);
                    match meddling {
                        Meddling::Drop => Vec::new(),
                        Meddling::Repeat => vec![frame.clone(), frame],
                        Meddling::Swap => {
                            held = Some(frame);
                            Vec::new()
                        }
                    }
                }
            };
            member.send(&frames.concat()).await?;
        }
    }

    fn count_broken(&self, read: Result<Bytes>) -> Result<Bytes> {
        read.inspect_err(|_| self.broken.update(|broken| broken + 1))
    }

    fn maybe_lose(&self, tells_of_commit: bool) -> Result<()> {
        if tells_of_commit && self.answers_to_lose.get() > 0 {
            self.answers_to_lose.update(|left| left - 1);
            bail!("the answer is lost");
        }
        Ok(())
    }
}

/// Of a request or an answer. Neither the client library nor the hub sends a body in chunks here.
fn http_length(bytes: &[u8]) -> Option<usize> {
    let start = memchr::memchr(b'\n', bytes)? + 1;
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let httparse::Status::Complete((length, headers)) = httparse::parse_headers(&bytes[start..], &mut headers).ok()?
    else {
        return None;
    };
    let size = headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length"));
    Some(start + length + size.map_or(Some(0), |size| str::from_utf8(size.value).ok()?.parse().ok())?)
}

fn frame_length(bytes: &[u8]) -> Option<usize> {
    let mut cursor = Cursor::new(bytes);
    let (_, length) = FrameHeader::parse(&mut cursor).ok()??;
    Some((cursor.position() + length) as usize)
}
