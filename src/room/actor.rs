//! The actor around a room's state: it batches decisions into writes, and answers only once they are durable.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix::prelude::*;
use roomhub_protocol::{Did, Refusal};
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Answer, Command, State};
use crate::clock;
use crate::cluster::Cluster;
use crate::delivery::Feed;
use crate::delivery::push::Push;
use crate::store::{Accepted, Change, RecordKey, RoomWrite, Store, StoreError, no_such_room};
use crate::telemetry::{self, METRICS, Span};
use crate::tenants::Accounts;

/// How often push cursors are saved while pushes are owed.
const SAVE_PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// What every room on the hub shares.
#[derive(Clone)]
pub(crate) struct Services {
    pub store: Store,
    pub cluster: Arc<Cluster>,
    pub push: Arc<Push>,
    pub accounts: Arc<Accounts>,
    /// How long a room waits for a command before it sleeps.
    pub idle: Duration,
}

/// A command on its way to a room. If it is dropped unanswered, its outcome is unknown.
pub(crate) struct Job {
    pub command: Command,
    pub reply: Reply,
    /// Its share of the room's and the hub's capacity, held until it is answered.
    pub permits: [OwnedSemaphorePermit; 2],
    /// Covers its wait in the mailbox too.
    pub span: Span,
    pub accepted: Instant,
}

/// The way back to whoever asked.
pub(crate) struct Reply {
    pub to: Option<oneshot::Sender<Result<Answer, Refusal>>>,
    /// Set when the room turns out not to exist, and its mailbox is dropped unread.
    pub is_missing: Arc<OnceLock<()>>,
}

/// The node has lost its lease: stop at once.
pub(crate) struct Abandon;

/// The hub is stopping: save what there is to save.
pub(crate) struct Shutdown;

/// Why an actor stopped, short of a panic.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Exit {
    Asleep,
    Erased,
    ReadFailed,
    WriteFailed,
    HubStopping,
    LeaseLost,
}

/// Asks the supervisor to send the room nothing more, and to keep its recent reads until it wakes. It refuses while a
/// command is on its way.
pub(crate) type Retire = Box<dyn Fn(Vec<Accepted>) -> bool>;

struct Held {
    verdict: Result<Answer, Refusal>,
    reply: Reply,
    _permits: [OwnedSemaphorePermit; 2],
    span: Span,
    accepted: Instant,
    /// The last entry that the command made.
    seq: Option<u64>,
}

pub(crate) struct RoomActor {
    state: State,
    feed: Arc<Feed>,
    services: Services,
    retire: Retire,
    exit: Option<oneshot::Sender<Exit>>,
    /// The last entry that is durable.
    committed: u64,
    /// Answers that rest on the write in flight, if there is one.
    writing: Option<Vec<Held>>,
    /// Answers that rest on what is staged for the next write.
    waiting: Vec<Held>,
    flush_is_queued: bool,
    save_is_queued: bool,
    is_shutting_down: bool,
    last_command: Instant,
    pushers: HashMap<Did, AbortOnDropHandle<()>>,
    /// This room's share of the hub's gauge.
    push_backlog: u64,
}

impl RoomActor {
    pub(crate) fn new(
        state: State,
        feed: Arc<Feed>,
        services: Services,
        retire: Retire,
        exit: oneshot::Sender<Exit>,
    ) -> Self {
        let routes = state.routes.iter();
        let pushers = routes.map(|(did, (routing, _))| (*did, services.push.spawn(&feed, routing))).collect();
        Self {
            feed,
            services,
            retire,
            exit: Some(exit),
            writing: None,
            committed: state.tip.seq,
            waiting: Vec::new(),
            flush_is_queued: false,
            save_is_queued: false,
            is_shutting_down: false,
            last_command: Instant::now(),
            pushers,
            push_backlog: 0,
            state,
        }
    }

    /// Decides `job`, once the records that it needs are at hand. Later commands wait for that, and so keep their order.
    fn serve(&mut self, job: Job, has_fetched: bool, context: &mut Context<Self>) {
        let now = clock::now_ms();
        let ready = match self.state.missing(&job.command, now) {
            Ok(keys) if !keys.is_empty() => return self.fetch(keys, job, context),
            ready => ready,
        };
        let Job { command, reply, permits, span, accepted } = job;
        let before = self.state.tip.seq;
        let handle = if has_fetched { State::handle_after_load } else { State::handle };
        let verdict = ready.and_then(|_| handle(&mut self.state, command, now));
        let seq = Some(self.state.tip.seq).filter(|seq| *seq > before);
        let held = Held { verdict, reply, _permits: permits, span, accepted, seq };
        // Even a refusal was decided on state that may not be durable yet.
        match &mut self.writing {
            _ if self.state.has_staged() => self.waiting.push(held),
            Some(writing) => writing.push(held),
            None => held.release(),
        }
        self.flush_soon(context);
    }

    fn fetch(&mut self, keys: Vec<RecordKey>, job: Job, context: &mut Context<Self>) {
        let (store, room) = (self.services.store.clone(), self.state.room.key);
        let records = async move { store.records(room, keys).await }.into_actor(self);
        context.wait(records.map(|records, room, context| match records {
            Ok(records) => {
                room.state.receive(records);
                room.serve(job, true, context);
            }
            Err(error) => {
                tracing::warn!(%error, "a room cannot load a record");
                room.exit(Exit::ReadFailed, context);
            }
        }));
    }

    /// Writes what is staged, after the rest of the mailbox has had its chance to join it.
    fn flush_soon(&mut self, context: &mut Context<Self>) {
        if self.state.has_staged() && self.writing.is_none() && !self.flush_is_queued {
            self.flush_is_queued = true;
            context.spawn(fut::ready(()).map(|(), room: &mut Self, context| room.flush(context)));
        }
    }

    fn flush(&mut self, context: &mut Context<Self>) {
        self.flush_is_queued = false;
        let traces = self.waiting.iter().map(|held| held.span.trace()).filter(|trace| trace.is_sampled());
        let mut spans: Vec<_> = traces.map(|trace| trace.span("commit")).collect();
        self.writing = Some(std::mem::take(&mut self.waiting));
        let write = Arc::new(self.state.take_write());
        let commit = self.services.accounts.shared_with(
            &self.state.room.tenant,
            &self.state.account,
            self.services.store.commit(write.clone()),
        );
        context.spawn(commit.into_actor(self).map(move |result, room, context| {
            if let Err(error) = &result {
                spans.iter_mut().for_each(|span| span.fail(error));
            }
            drop(spans);
            room.written(&write, result, context);
        }));
    }

    fn written(&mut self, write: &RoomWrite, result: Result<(), StoreError>, context: &mut Context<Self>) {
        if result.is_err() {
            return self.exit(Exit::WriteFailed, context);
        }
        let answers = self.writing.take().unwrap_or_default();
        if !self.pushers.is_empty() {
            answers.iter().for_each(|held| self.feed.trace_entry(held.seq, held.span.trace()));
        }
        self.feed.publish(write, answers.first().map(|held| held.accepted));
        METRICS.posts.increment(write.entries.iter().filter(|row| row.receipt.is_some()).count() as u64);
        METRICS.entries.increment(write.entries.len() as u64);
        self.committed = write.entries.last().map_or(self.committed, |last| last.tip.seq);
        for change in &write.changes {
            match change {
                Change::PutRoute(routing) => {
                    self.pushers.insert(routing.did, self.services.push.spawn(&self.feed, routing));
                }
                Change::RemoveRoute(did) => drop(self.pushers.remove(did)),
                Change::Prune { through, .. } => self.state.desk.forget_pruned(*through, self.committed),
                Change::PutMission(write) => write.closed_requests().for_each(telemetry::count_mission_request),
                _ => {}
            }
        }
        answers.into_iter().for_each(Held::release);
        self.carry_on(context);
    }

    /// Starts whatever the state now calls for.
    fn carry_on(&mut self, context: &mut Context<Self>) {
        self.flush_soon(context);
        if self.is_settled() && self.state.erased {
            return self.exit(Exit::Erased, context);
        }
        if self.is_settled() && self.is_shutting_down {
            return self.exit(Exit::HubStopping, context);
        }
        if self.state.room.owes_pushes && !self.save_is_queued {
            self.save_is_queued = true;
            context.run_later(SAVE_PROGRESS_EVERY, |room, context| {
                room.save_is_queued = false;
                let backlog = room.state.save_progress(clock::now_ms());
                METRICS
                    .push_backlog
                    .increment(backlog as f64 - std::mem::replace(&mut room.push_backlog, backlog) as f64);
                room.carry_on(context);
            });
        }
    }

    fn is_settled(&self) -> bool {
        self.writing.is_none() && !self.state.has_staged()
    }

    fn sleep_if_idle(&mut self, context: &mut Context<Self>) {
        let now = clock::now_ms();
        self.state.forget_old(now);
        let is_idle = self.last_command.elapsed() >= self.services.idle && self.is_settled();
        let has_duties = self.state.room.owes_pushes || !self.state.paces.are_rested(now);
        if is_idle && !has_duties && (self.retire)(self.state.replay.reads()) {
            self.exit(Exit::Asleep, context);
        }
    }

    fn exit(&mut self, why: Exit, context: &mut Context<Self>) {
        if let Some(exit) = self.exit.take() {
            exit.send(why).ok();
        }
        context.terminate();
    }
}

impl Drop for RoomActor {
    fn drop(&mut self) {
        METRICS.push_backlog.decrement(self.push_backlog as f64);
    }
}

impl Reply {
    fn send(&mut self, verdict: Result<Answer, Refusal>) {
        // The asker may have hung up.
        self.to.take().map(|asker| asker.send(verdict));
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if self.is_missing.get().is_some() {
            self.send(Err(no_such_room()));
        }
    }
}

impl Held {
    fn release(mut self) {
        self.reply.send(self.verdict);
    }
}

impl Actor for RoomActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_interval(self.services.idle / 2, Self::sleep_if_idle);
        self.carry_on(context);
    }
}

impl Message for Job {
    type Result = ();
}

impl Handler<Job> for RoomActor {
    type Result = ();

    fn handle(&mut self, job: Job, context: &mut Context<Self>) {
        if self.exit.is_some() {
            self.last_command = job.accepted;
            self.state.desk.tidy(self.committed);
            self.serve(job, false, context);
        }
    }
}

impl Message for Shutdown {
    type Result = ();
}

impl Handler<Shutdown> for RoomActor {
    type Result = ();

    fn handle(&mut self, _: Shutdown, context: &mut Context<Self>) {
        self.is_shutting_down = true;
        self.pushers.clear();
        self.state.save_progress(clock::now_ms());
        self.carry_on(context);
    }
}

impl Message for Abandon {
    type Result = ();
}

impl Handler<Abandon> for RoomActor {
    type Result = ();

    fn handle(&mut self, _: Abandon, context: &mut Context<Self>) {
        self.exit(Exit::LeaseLost, context);
    }
}
