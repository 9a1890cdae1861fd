//! Pushes one member's deliveries, one at a time.

use std::sync::Arc;
use std::time::Duration;

use roomhub_protocol::json;
use roomhub_protocol::keys::sealed::{Deposit, PairKey};
use roomhub_protocol::message::rpc::Dialect;
use roomhub_protocol::room::group::Broadcast;
use roomhub_protocol::room::route::Route;
use tokio::time::Instant;
use url::Url;

use super::Push;
use super::http::{Post, Silence};
use super::schedule::{Schedule, Step};
use super::slots::Standing;
use super::verdict::{Judgement, Verdict, judge};
use crate::clock;
use crate::delivery::envelopes::{Envelopes, Shared};
use crate::delivery::{Feed, Reader, Seat, Stop};
use crate::store::{Health, Routing};
use crate::telemetry::METRICS;

pub(super) struct Worker {
    push: Arc<Push>,
    feed: Arc<Feed>,
    routing: Arc<Routing>,
    envelopes: Envelopes,
    schedule: Schedule,
    endpoint: Url,
    origin: Arc<str>,
    /// For a relay, agreed on first use.
    pair_key: Option<PairKey>,
    /// A worker that was stopped, replaced or lost in a crash may have delivered the entries up to this one.
    doubtful_through: u64,
    /// The entry that the last attempt was for.
    attempted: Option<u64>,
}

impl Worker {
    pub(super) fn new(push: Arc<Push>, feed: Arc<Feed>, routing: Arc<Routing>) -> Self {
        push.handovers.resume(feed.identity.did(), &routing, feed.head());
        let after = routing.progress.lock().cursor;
        let seat =
            Seat { did: routing.did, joined_seq: routing.joined_seq, context_id: routing.context_id.clone(), after };
        let endpoint = routing.route.endpoint();
        Self {
            envelopes: Envelopes::new(Reader::for_push(feed.clone(), seat)),
            schedule: Schedule::default(),
            origin: endpoint.origin().ascii_serialization().into(),
            endpoint,
            pair_key: None,
            doubtful_through: feed.head(),
            attempted: None,
            push,
            feed,
            routing,
        }
    }

    pub(super) async fn run(mut self) {
        while self.has_work() {
            let Some(shared) = self.next_message().await else {
                self.routing.progress.lock().finished = true;
                return;
            };
            let (message, started) = (&shared.broadcast, Instant::now());
            // Boxed, so that a route with nothing to push stays small.
            match Box::pin(self.attempt(message)).await {
                Step::Advance(gap) => {
                    if self.envelopes.cursor() != message.seq {
                        self.envelopes.seek(message.seq);
                    }
                    self.catch_up_cursor();
                    if !gap.is_zero() {
                        tokio::time::sleep_until(started + gap).await;
                    }
                }
                Step::Retry(wait) => {
                    // Read afresh each time, so that nothing is held for a dead endpoint, nor sent once it is erased.
                    drop(shared);
                    self.envelopes.seek(self.routing.progress.lock().cursor);
                    tokio::time::sleep(wait).await;
                }
                Step::Pause => {}
            }
        }
    }

    fn has_work(&self) -> bool {
        let progress = self.routing.progress.lock();
        !progress.health.paused && !progress.finished
    }

    /// Notes that all which was handed out is dealt with. A cursor at the member's departure must never be seen without
    /// `finished`: a worker that started from it would not meet the departure, and would push for ever.
    fn catch_up_cursor(&self) {
        let mut progress = self.routing.progress.lock();
        (progress.cursor, progress.finished) = (self.envelopes.cursor(), self.envelopes.is_past_departure());
    }

    /// Waits for the next thing to push, or gives `None` when there will be no more.
    async fn next_message(&mut self) -> Option<Arc<Shared>> {
        loop {
            match self.envelopes.fill().await {
                Ok(()) => {}
                // A removal may be among the pruned entries, so only a current member goes on past them.
                Err(Stop::Pruned { first_seq }) if self.envelopes.is_member() => {
                    return Some(Shared::new(Broadcast::gap(self.feed.identity.did(), first_seq)));
                }
                Err(Stop::Pruned { .. } | Stop::Ended(_)) => return None,
            }
            let message = self.envelopes.take();
            if message.is_some() {
                self.routing.progress.lock().cursor = self.envelopes.cursor() - 1;
                return message;
            }
            self.catch_up_cursor();
        }
    }

    async fn attempt(&mut self, message: &Broadcast) -> Step {
        if self.attempted.replace(message.seq) != Some(message.seq) {
            self.schedule.may_have_arrived = message.seq <= self.doubtful_through
                && self.routing.progress.lock().health.refused_seq != Some(message.seq);
        }
        let Some(judgement) = self.send(message).await.unwrap_or_else(|silence| Some(silence.into())) else {
            return Step::Retry(Duration::ZERO);
        };
        let health = &mut self.routing.progress.lock().health;
        let skipped_before = health.skipped;
        let step = self.schedule.after(judgement, message.seq, health, clock::now_ms(), rand::random());
        match step {
            Step::Advance(_) if health.skipped > skipped_before => METRICS.skipped_pushes.increment(1),
            Step::Advance(_) => METRICS.push_deliveries.increment(1),
            Step::Retry(_) | Step::Pause => METRICS.failed_pushes.increment(1),
        }
        step
    }

    /// Gives `None` without sending when the message may have been redacted while it waited for its turn.
    async fn send(&mut self, message: &Broadcast) -> Result<Option<Judgement>, Silence> {
        let Health { proven, speaks_only_v1, failing_since, .. } = self.routing.progress.lock().health;
        let push = self.push.clone();
        let host = if proven { None } else { push.guard.addresses(&self.endpoint).await?.first().copied() };
        let trial = match host {
            Some(host) => Some(push.slots.trial(host).await),
            None => None,
        };
        let standing = match (proven, failing_since) {
            (false, _) => Standing::Unproven,
            (true, Some(_)) => Standing::Failing,
            (true, None) => Standing::Healthy,
        };
        let _slot = push.slots.take(self.feed.identity.did(), &self.origin, standing).await;
        // Without it, another node may be pushing the same room.
        push.cluster.until_lease_is_held().await;
        if message.author != self.feed.identity.did() && self.envelopes.is_outdated() {
            return Ok(None);
        }

        let dialect = if speaks_only_v1 { Dialect::V1 } else { Dialect::V03 };
        let request = self.envelopes.request(message, dialect);
        let (token, body) = match &self.routing.route {
            Route::Direct { token, .. } => (token.as_deref(), request),
            Route::Relay { enc_pub, .. } => {
                let room = &self.feed.identity;
                let key =
                    self.pair_key.get_or_insert_with(|| room.pair_key(*enc_pub).expect("a weak key is never stored"));
                (None, json::text(&Deposit::seal(room, key, self.routing.did, request.as_bytes())))
            }
        };
        let mut span = self.feed.trace_of(message.seq).call("push");
        span.set("roomhub.member", self.routing.did);
        let traceparent = span.trace().traceparent();
        let response = push.http.post(Post { url: &self.endpoint, token, dialect, traceparent, body }).await;
        let judgement = response.map_or_else(Judgement::from, |response| judge(&response, dialect));
        if judgement.verdict != Verdict::Delivered {
            span.fail(&judgement.summary);
        }
        if let Some(trial) = trial.filter(|_| !judgement.is_from_agent) {
            trial.failed();
        }
        Ok(Some(judgement))
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.push.handovers.leave(self.feed.identity.did(), &self.routing);
    }
}
