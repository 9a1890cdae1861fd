//! One node's way to Postgres. It follows the protocol just far enough to know when entries are being committed.

use std::cell::Cell;
use std::collections::HashSet;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use tokio::sync::watch;
use tokio::time::sleep;

use crate::faults::wire::{Server, Wire, holds};

pub(in crate::faults) struct StoreLink {
    server: Server,
    pub(in crate::faults) state: Rc<State>,
}

pub(in crate::faults) struct State {
    postgres: SocketAddr,
    pub(in crate::faults) condition: watch::Sender<Condition>,
    /// For the next commit of entries. It is taken when it springs.
    pub(in crate::faults) trap: Cell<Option<Trap>>,
    /// How many connections Postgres has broken.
    pub(in crate::faults) broken: Cell<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::faults) enum Condition {
    Open,
    /// Nothing passes, and neither side is told.
    Silent,
    /// Connections are closed as they come.
    Cut,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::faults) enum Trap {
    /// The commit succeeds, and the node's connection breaks before the answer.
    LoseAnswer,
    /// The node's connection breaks, and the commit reaches Postgres this much later.
    Delay(Duration),
    /// The link falls silent just before the commit, with any transaction and its locks left open.
    FallSilent,
}

/// What is known of one connection.
#[derive(Default)]
struct Session {
    /// The names under which `COMMIT` is prepared.
    commits: HashSet<Vec<u8>>,
    is_in_transaction: bool,
    has_entries: bool,
}

impl StoreLink {
    pub(super) async fn start(postgres: SocketAddr) -> Result<Self> {
        let condition = watch::Sender::new(Condition::Open);
        let state = Rc::new(State { postgres, condition, trap: Cell::default(), broken: Cell::default() });
        let shared = state.clone();
        Ok(Self { server: Server::start(async move |node| shared.serve(node).await).await?, state })
    }

    pub(super) fn address(&self) -> SocketAddr {
        self.server.address
    }
}

impl State {
    async fn serve(&self, node: Wire) -> Result<()> {
        let mut condition = self.condition.subscribe();
        tokio::select! {
            biased;
            _ = condition.wait_for(|condition| *condition == Condition::Cut) => Ok(()),
            relayed = self.relay(node) => relayed,
        }
    }

    async fn until_open(&self) -> Result<()> {
        Ok(self.condition.subscribe().wait_for(|condition| *condition == Condition::Open).await.map(drop)?)
    }

    async fn relay(&self, mut node: Wire) -> Result<()> {
        let mut postgres = Wire::dial(self.postgres).await?;
        // Only the first message has no tag.
        postgres.send(&node.next(stated_length).await?).await?;
        let (mut session, mut loses_answer) = (Session::default(), false);
        loop {
            tokio::select! {
                request = node.next(|bytes| turn_length(bytes, b"SQHpX")) => {
                    // A silent link does not tell either side that the other has hung up.
                    self.until_open().await?;
                    let request = request?;
                    match if session.commits_entries(&request) { self.trap.get() } else { None } {
                        Some(Trap::LoseAnswer) => loses_answer = true,
                        Some(Trap::Delay(delay)) => {
                            self.trap.set(None);
                            drop(node);
                            sleep(delay).await;
                            postgres.send(&request).await?;
                            return postgres.next(|bytes| turn_length(bytes, b"Z")).await.map(drop);
                        }
                        Some(Trap::FallSilent) => {
                            self.trap.set(None);
                            self.condition.send_replace(Condition::Silent);
                            self.until_open().await?;
                        }
                        None => {}
                    }
                    postgres.send(&request).await?;
                    ensure!(!request.starts_with(b"X"), "the node said goodbye");
                }
                answer = postgres.next(|bytes| turn_length(bytes, b"ZRE")) => {
                    self.until_open().await?;
                    let answer = answer.inspect_err(|_| self.broken.update(|broken| broken + 1))?;
                    if session.has_committed(&answer) && loses_answer {
                        self.trap.set(None);
                        bail!("the answer is lost");
                    }
                    loses_answer &= session.has_entries;
                    node.send(&answer).await?;
                }
            }
        }
    }
}

impl Session {
    /// Whether `request` ends a transaction that holds entries.
    fn commits_entries(&mut self, request: &[u8]) -> bool {
        let mut is_commit = false;
        for (tag, body) in messages(request) {
            let mut strings = body.split(|byte| *byte == 0);
            let (first, second) = (strings.next().unwrap_or_default(), strings.next().unwrap_or_default());
            match tag {
                b'P' if second == b"COMMIT" => _ = self.commits.insert(first.into()),
                b'P' => _ = self.commits.remove(first),
                b'Q' => is_commit |= first == b"COMMIT",
                b'B' => {
                    is_commit |= self.commits.contains(second);
                    self.has_entries |= holds(body, r#"{"seq":"#) && holds(body, r#","at":"#);
                }
                _ => {}
            }
        }
        self.has_entries && (is_commit || !self.is_in_transaction)
    }

    /// Whether `answer` says that entries are committed.
    fn has_committed(&mut self, answer: &[u8]) -> bool {
        match messages(answer).last() {
            Some((b'E', _)) => self.has_entries = false,
            Some((b'Z', status)) => {
                self.is_in_transaction = status != b"I";
                return !self.is_in_transaction && std::mem::take(&mut self.has_entries);
            }
            _ => {}
        }
        false
    }
}

fn stated_length(bytes: &[u8]) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.first_chunk()?) as usize)
}

/// The whole messages that `bytes` start with, each as its tag and its body.
fn messages(mut bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (tag, rest) = bytes.split_first()?;
        let (message, rest) = rest.split_at_checked(stated_length(rest)?)?;
        bytes = rest;
        Some((*tag, message.get(4..)?))
    })
}

/// The length of the messages up to the first with one of the tags `last`, after which their sender waits.
fn turn_length(bytes: &[u8], last: &[u8]) -> Option<usize> {
    let mut length = 0;
    messages(bytes).find_map(|(tag, body)| {
        length += 5 + body.len();
        last.contains(&tag).then_some(length)
    })
}
