//! One member's cursor in a room's log.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use roomhub_protocol::message::session::EndReason;
use roomhub_protocol::room::page::Page;
use roomhub_protocol::{Did, Identity, Reason, Refusal};
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::queue::{Next, Place};
use super::run::Run;
use super::{Feed, Served};
use crate::store::Stretch;
use crate::telemetry::METRICS;

/// A room's word that a member may read, and from where.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Seat {
    pub did: Did,
    pub joined_seq: u64,
    /// What the member signed when joining.
    pub context_id: Option<String>,
    /// The entry before the first to deliver.
    pub after: u64,
}

/// Why a reader has nothing more.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stop {
    Ended(EndReason),
    Pruned { first_seq: u64 },
}

pub(crate) fn history_pruned(first_seq: u64) -> Refusal {
    Refusal::new(Reason::HistoryPruned, "the entries before `first_seq` are pruned; read after `first_seq` − 1")
        .with("first_seq", first_seq)
}

pub(crate) fn cursor_ahead(last_seq: u64) -> Refusal {
    Refusal::new(Reason::CursorAhead, "`after` is past the end of the log, which is at `last_seq`")
        .with("last_seq", last_seq)
}

/// Gives every committed entry after its seat's cursor, once and in order, up to and including the member's own
/// departure. It takes them from the feed's queue while it keeps up and from the store when it does not, so a slow
/// reader loses nothing and nothing grows for it.
pub(crate) struct Reader {
    pub(super) feed: Arc<Feed>,
    pub(super) seat: Seat,
    place: Place,
    departed: Option<EndReason>,
    /// The feed's count from just before the last run was taken.
    redactions: u64,
    /// Shared by the readers of one connection, to bound the pages that they hold while it is stalled.
    gate: Option<Arc<Semaphore>>,
}

impl Reader {
    pub(crate) fn new(feed: Arc<Feed>, seat: Seat, gate: Option<Arc<Semaphore>>) -> Self {
        Self::attach(feed, Some(seat.did), seat, gate)
    }

    /// A reader that does not show its member as connected.
    pub(super) fn for_push(feed: Arc<Feed>, seat: Seat) -> Self {
        Self::attach(feed, None, seat, None)
    }

    fn attach(feed: Arc<Feed>, shown_as: Option<Did>, seat: Seat, gate: Option<Arc<Semaphore>>) -> Self {
        let place = feed.queue.lock().attach(shown_as, seat.after);
        METRICS.readers.increment(1);
        Self { feed, seat, place, departed: None, redactions: 0, gate }
    }

    pub(crate) fn room(&self) -> &Identity {
        &self.feed.identity
    }

    /// Whether a post in the last run may have been redacted since it was taken.
    pub(super) fn is_outdated(&self) -> bool {
        self.redactions != self.feed.redactions()
    }

    /// Makes `after` the reader's position, which is never past the member's departure.
    pub(super) fn seek(&mut self, after: u64) {
        (self.seat.after, self.departed) = (after, None);
    }

    pub(super) fn has_met_departure(&self) -> bool {
        self.departed.is_some()
    }

    /// Whether there is no entry after the reader's position.
    pub(crate) fn is_at_head(&self) -> bool {
        self.seat.after == self.feed.head()
    }

    /// The page that shows the reader's own position, if there is nothing after it.
    pub(crate) fn empty_page(&self) -> Option<Page> {
        let (seq, hash) = self.feed.queue.lock().head;

        (seq == self.seat.after).then(|| Page::empty(&self.feed.identity, seq, hash))
    }

    /// Waits for the next entries, at most `limit` of them. Dropping the future loses nothing.
    pub(crate) async fn next(&mut self, limit: u64) -> Result<Arc<Run>, Stop> {
        if let Some(reason) = self.departed {
            return Err(Stop::Ended(reason));
        }
        let cursor = self.seat.after;
        let next = poll_fn(|context| {
            self.redactions = self.feed.redactions();
            self.feed.queue.lock().next(&mut self.place, cursor, context.waker()).map_or(Poll::Pending, Poll::Ready)
        });
        let mut last = cursor.saturating_add(limit);
        let run = match next.await {
            Next::Run(run) => run,
            // Boxed, so that an idle connection does not hold room for it.
            Next::Stored { through } => Box::pin(self.catch_up(through.min(last))).await?,
            Next::Closed => return Err(Stop::Ended(EndReason::Closed)),
        };
        if let Some((seq, reason)) = run.departure(self.seat.did, self.seat.joined_seq).filter(|(seq, _)| *seq <= last)
        {
            (last, self.departed) = (seq, Some(reason));
        }
        if let Some(accepted) = run.accepted {
            METRICS.delivery_seconds.record(accepted.elapsed());
        }
        let run = run.through(last);
        self.seat.after = run.last();
        Ok(run)
    }

    /// Reads from the store, and waits out one that is down.
    async fn catch_up(&mut self, through: u64) -> Result<Arc<Run>, Stop> {
        let _turn = match &self.gate {
            Some(gate) => gate.acquire().await.ok(),
            None => None,
        };
        METRICS.catch_ups.increment(1);
        let after = self.seat.after;
        loop {
            // A task of its own, because a stalled connection stops polling us and must not keep a database connection.
            let feed = self.feed.clone();
            self.redactions = feed.redactions();
            let read = async move { feed.store.stretch(feed.key, feed.identity.did(), after, through).await };
            match AbortOnDropHandle::new(crate::telemetry::spawn(read)).await {
                _ if self.is_outdated() => continue,
                Ok(Ok(Stretch::Entries { prev, entries })) => {
                    return Ok(Arc::new(Run::split(after, prev, entries).next().expect("a stretch has an entry")));
                }
                Ok(Ok(Stretch::Pruned { first_seq })) => return Err(Stop::Pruned { first_seq }),
                Ok(Ok(Stretch::Gone)) => return Err(Stop::Ended(EndReason::Closed)),
                Ok(Err(error)) => tracing::warn!(%error, "a reader cannot catch up"),
                Err(error) => tracing::error!(%error, "a reader's task failed"),
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        let start = self.feed.queue.lock().detach(&mut self.place);
        if let Some(start) = start {
            self.feed.note_seen(self.seat.did, Served { start, cursor: self.seat.after });
        }
        METRICS.readers.decrement(1);
    }
}
