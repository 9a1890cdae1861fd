//! The part of an operation that happens outside its room, for members and the operator alike: looking things up
//! before it, and reading pages or making links after it. The actor thereby waits only for its own write and
//! for the records that it decides on.

use std::sync::Arc;
use std::time::Duration;

use roomhub_protocol::message::session::EndReason;
use roomhub_protocol::room::invite;
use roomhub_protocol::room::op::{Join, Op, Read};
use roomhub_protocol::room::outcome::Invited;
use roomhub_protocol::room::route::Route;
use roomhub_protocol::work::flow::ErasedTurn;
use roomhub_protocol::{Did, Refusal, json};
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::{Supervisor, look_up};
use crate::delivery::{Reader, Seat, Stop, history_pruned};
use crate::room::{Action, Answer, Command, Sender, StoredPost};
use crate::store::{no_such_room, unavailable};
use crate::telemetry::Trace;

/// How long a `read` waits for the store.
const READ_PATIENCE: Duration = Duration::from_secs(10);

/// Who a request is from.
pub(crate) enum Asker {
    Operator,
    /// With the gate of their connection's readers, if they have one.
    Member(Sender, Option<Arc<Semaphore>>),
}

impl Supervisor {
    /// `op` with what its rule needs from outside the room.
    pub(crate) async fn prepare(&self, room: Did, op: Op) -> Result<Action, Refusal> {
        let (mut target, mut route_fault) = (None, None);
        match &op {
            Op::Redact { seq } => target = self.stored_post(room, seq.get()).await?,
            Op::Route { route } | Op::Join(Join { route, .. }) => route_fault = self.route_fault(route).await,
            _ => {}
        }
        Ok(Action::Op { op: Box::new(op), target, route_fault })
    }

    async fn stored_post(&self, room: Did, seq: u64) -> Result<Option<StoredPost>, Refusal> {
        let store = &self.services.store;
        let Some(post) = store.line(room, seq).await?.as_deref().and_then(StoredPost::read) else { return Ok(None) };
        let turn = store.turn_at(room, seq).await?;
        let turn = turn.map(|(flow, turn)| Box::new((ErasedTurn { flow: flow.id, kind: turn.kind }, turn)));
        Ok(Some(StoredPost { turn, ..post }))
    }

    pub(crate) async fn prepare_claim(&self, join: Join) -> Action {
        Action::Claim { route_fault: self.route_fault(&join.route).await, join: Box::new(join) }
    }

    async fn route_fault(&self, route: &Option<Route>) -> Option<Refusal> {
        self.services.push.vet(route.as_ref()?).await.err()
    }

    /// Queues `action` at once. The future gives its outcome as the asker is to see it.
    pub(crate) fn ask(
        self: &Arc<Self>,
        room: Did,
        asker: Asker,
        action: Action,
        trace: &Trace,
    ) -> Result<impl Future<Output = Result<Box<RawValue>, Refusal>> + use<>, Refusal> {
        let read = match &action {
            Action::Op { op, .. } if let Op::Read(read) = **op => read,
            _ => Read::default(),
        };
        let (command, gate) = match asker {
            Asker::Operator => (Command::Operator(action), None),
            Asker::Member(sender, gate) => (Command::Signed(sender, action), gate),
        };
        let (answer, supervisor) = (self.send(room, command, trace)?, self.clone());
        Ok(async move {
            match answer.await? {
                Answer::Outcome(outcome) => Ok(outcome),
                Answer::Standings(..) => Err(unavailable()),
                Answer::MlsPart { room, name, offset } => {
                    Ok(json::raw(&Box::pin(supervisor.services.store.mls_part(room, name, offset)).await?))
                }
                Answer::Invited { id, code } => {
                    Ok(json::raw(&Invited { id, link: Some(invite::link(&supervisor.origin, &code)) }))
                }
                // Boxed, so that a post in flight does not hold room for them.
                Answer::Lookup(lookup) => Box::pin(look_up(&supervisor.services.store, *lookup)).await,
                Answer::Seat(seat) => Box::pin(supervisor.read(supervisor.reader(room, seat, gate)?, read)).await,
            }
        })
    }

    /// A reader for `did` from `after`, or from now, and the entry before its first.
    pub(crate) async fn subscribe(
        self: &Arc<Self>,
        room: Did,
        did: Did,
        after: Option<u64>,
        gate: Arc<Semaphore>,
    ) -> Result<(Reader, u64), Refusal> {
        let Answer::Seat(seat) = self.send(room, Command::Subscribe { did, after }, &Trace::default())?.await? else {
            return Err(unavailable());
        };
        let after = seat.after;
        Ok((self.reader(room, seat, Some(gate))?, after))
    }

    fn reader(&self, room: Did, seat: Seat, gate: Option<Arc<Semaphore>>) -> Result<Reader, Refusal> {
        Ok(Reader::new(self.feeds.get(room).ok_or_else(unavailable)?, seat, gate))
    }

    async fn read(&self, mut reader: Reader, Read { limit, wait, .. }: Read) -> Result<Box<RawValue>, Refusal> {
        let limit = limit.map_or(u64::MAX, |limit| limit.get().into());
        if let Some(wait) = wait.filter(|wait| *wait > 0 && reader.is_at_head()) {
            let next = timeout(Duration::from_secs(wait.into()), reader.next(limit));
            if let Some(Ok(Ok(run))) = self.draining.run_until_cancelled(next).await {
                return Ok(json::raw(&run.page(reader.room())));
            }
        }
        if let Some(page) = reader.empty_page() {
            return Ok(json::raw(&page));
        }
        match timeout(READ_PATIENCE, reader.next(limit)).await.map_err(|_| unavailable())? {
            Ok(run) => Ok(json::raw(&run.page(reader.room()))),
            Err(Stop::Pruned { first_seq }) => Err(history_pruned(first_seq)),
            Err(Stop::Ended(EndReason::Closed)) => Err(no_such_room()),
            Err(Stop::Ended(_)) => Err(unavailable()),
        }
    }
}
