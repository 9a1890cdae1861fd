//! Routes each command to its room: it wakes a room that sleeps, reloads one that died, passes on what is for another
//! node, and refuses work that there is no capacity for.
//!
//! A room's mailbox exists from the moment it is asked for, before the room has loaded. So sending never waits, and
//! commands from one caller keep their order.

mod inspection;
mod keeper;
mod lookup;
mod places;
mod remote;
mod request;
#[cfg(test)]
mod tests;
mod upkeep;

use std::hash::BuildHasher as _;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use actix::{Addr, ArbiterHandle};
use dashmap::DashMap;
use dashmap::mapref::one::Ref;
use roomhub_protocol::{Did, Identity, Reason, Refusal};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(crate) use self::lookup::look_up;
use self::places::Places;
use self::remote::Caller;
pub(crate) use self::request::Asker;
use crate::clock;
use crate::delivery::Feeds;
use crate::room::{self, Action, Answer, Command, Job, Limits, NewRoom, Reply, RoomActor, Services, Shutdown};
use crate::store::{Accepted, Chore, Listing, Room, TenantId, no_such_room, unavailable};
use crate::telemetry::{METRICS, Refusals, Trace};

/// What unanswered commands may hold in one room, and in the whole hub. actix's own mailbox capacity binds nobody.
const ROOM_BYTES: usize = 16 << 20;
const HUB_BYTES: usize = 256 << 20;

pub(crate) struct Supervisor {
    rooms: DashMap<Did, Arc<Live>>,
    /// Empty unless the hub is a cluster.
    places: Places,
    /// The recent pure reads of sleeping rooms, which are remembered nowhere else.
    reads: DashMap<Did, Vec<Accepted>>,
    pub feeds: Feeds,
    pub refusals: Refusals,
    pub services: Services,
    pub limits: Limits,
    /// The hub's public origin, for links.
    pub origin: String,
    arbiters: Vec<ArbiterHandle>,
    capacity: Arc<Semaphore>,
    /// The rooms' keepers, and the tasks that owe another node an answer.
    duties: TaskTracker,
    draining: CancellationToken,
}

/// A command that has not yet reached its room's mailbox.
struct Request {
    command: Command,
    reply: oneshot::Sender<Result<Answer, Refusal>>,
    /// Its share of this node's capacity.
    permit: OwnedSemaphorePermit,
    trace: Trace,
    accepted: Instant,
    /// If it comes from another node.
    caller: Option<Caller>,
}

impl Request {
    fn refuse(self, refusal: Refusal) {
        self.reply.send(Err(refusal)).ok();
    }
}

/// A room that is awake or waking.
struct Live {
    mailbox: Addr<RoomActor>,
    capacity: Arc<Semaphore>,
    /// Set when the room turns out not to exist.
    is_missing: Arc<OnceLock<()>>,
}

impl Supervisor {
    pub(crate) fn new(services: Services, limits: Limits, origin: String, arbiters: Vec<ArbiterHandle>) -> Arc<Self> {
        let (feeds, capacity) = (Feeds::new(services.store.clone()), Arc::new(Semaphore::new(HUB_BYTES)));
        let (rooms, places, reads, refusals, duties, draining) = Default::default();
        let supervisor = Arc::new(Self {
            rooms,
            places,
            reads,
            feeds,
            refusals,
            services,
            limits,
            origin,
            arbiters,
            capacity,
            duties,
            draining,
        });
        supervisor.listen_for_rooms();
        supervisor.answer_operators_questions();
        supervisor
    }

    /// Stores a new room, which sleeps until it is needed.
    pub(crate) async fn create(&self, new: NewRoom) -> Result<Room, Refusal> {
        let _permit = self.capacity.try_acquire_many(8 << 10).map_err(|_| overloaded())?;
        let account = self.services.accounts.get(&new.tenant).await?;
        let (write, room) = room::create(new, self.limits, account.clone(), clock::now_ms())?;
        self.services.accounts.shared_with(&room.tenant, &account, self.services.store.commit(Arc::new(write))).await?;
        Ok(room)
    }

    /// Erases some of the rooms of a tenant that is being deleted, and the tenant once it has none.
    pub(crate) async fn clear_tenant(self: &Arc<Self>, tenant: &TenantId) -> Result<(), Refusal> {
        let store = &self.services.store;
        let rooms = store.rooms(Listing::Admin(Some(tenant), ""), None, 256).await?;
        let erase = async |room: &Room| self.send(room.did, Command::Operator(Action::Erase), &Trace::default())?.await;
        for erased in futures_util::future::join_all(rooms.items.iter().map(erase)).await {
            erased.map(drop).or_else(|refusal| if refusal == no_such_room() { Ok(()) } else { Err(refusal) })?;
        }
        if rooms.next.is_none() {
            store.run(Chore::FinishTenantDeletion(tenant.clone())).await?;
        }
        Ok(())
    }

    /// The key of the room `did`, without waking it.
    pub(crate) async fn identity(&self, did: Did) -> Result<Option<Arc<Identity>>, Refusal> {
        if let Some(feed) = self.feeds.get(did).filter(|_| self.rooms.contains_key(&did)) {
            return Ok(Some(feed.identity.clone()));
        }
        if let Some(identity) = self.places.elsewhere(did, |room| room.identity.clone()) {
            return Ok(Some(identity));
        }
        Ok(self.services.store.room(did).await?.map(|(_, identity)| Arc::new(identity)))
    }

    /// Whose `room` is, if that is known without asking the store.
    pub(crate) fn tenant_of(&self, room: Did) -> Option<TenantId> {
        let here = self.feeds.get(room).map(|feed| feed.tenant.clone());
        here.or_else(|| self.places.elsewhere(room, |room| room.tenant.clone()))
    }

    /// As far as is known without asking the room.
    pub(crate) fn is_member(&self, room: Did, did: Did) -> bool {
        self.feeds.get(room).is_some_and(|feed| feed.has_member(did)) || self.places.has_member(room, did)
    }

    /// Queues `command` at once. The future gives the room's answer, once what that rests on is durable.
    pub(crate) fn send(
        self: &Arc<Self>,
        room: Did,
        command: Command,
        trace: &Trace,
    ) -> Result<impl Future<Output = Result<Answer, Refusal>> + Send + use<>, Refusal> {
        self.submit(room, command, trace.clone(), None)
    }

    fn submit(
        self: &Arc<Self>,
        room: Did,
        command: Command,
        trace: Trace,
        caller: Option<Caller>,
    ) -> Result<impl Future<Output = Result<Answer, Refusal>> + Send + use<>, Refusal> {
        // Taken first, so that a drain either waits for this command or is seen by it.
        let permit = take(&self.capacity, &command);
        if self.is_draining() {
            caller.inspect(|caller| caller.turn_away(room));
            return Err(unavailable());
        }
        let (permit, (reply, answer)) = (permit?, oneshot::channel());
        let request = Request { command, reply, permit, trace, accepted: Instant::now(), caller };
        if self.services.cluster.is_shared() {
            self.route(room, request);
        } else {
            self.deliver(room, request);
        }
        Ok(async move { answer.await.unwrap_or_else(|_| Err(unavailable())) })
    }

    /// Puts `request` in the mailbox of a room that is this node's for as long as it holds its lease.
    fn deliver(self: &Arc<Self>, room: Did, request: Request) {
        if !self.services.cluster.holds_lease() {
            return request.refuse(unavailable());
        }
        // The permit is taken under the map's lock, which is how a room that is falling asleep sees this command coming.
        let live = self.wake(room);
        let room_permit = match take(&live.capacity, &request.command) {
            Ok(permit) => permit,
            Err(refusal) => return request.refuse(refusal),
        };
        let Request { command, reply, permit, trace, accepted, .. } = request;
        let mut span = trace.span("room");
        span.set("roomhub.room", room);
        let reply = Reply { to: Some(reply), is_missing: live.is_missing.clone() };
        live.mailbox.do_send(Job { command, reply, permits: [permit, room_permit], span, accepted });
    }

    /// Makes sure that `room` is awake or waking, on whichever node.
    pub(crate) fn rouse(self: &Arc<Self>, room: Did) {
        drop(self.send(room, Command::Wake, &Trace::default()));
    }

    fn wake(self: &Arc<Self>, room: Did) -> Ref<'_, Did, Arc<Live>> {
        self.rooms.get(&room).unwrap_or_else(|| {
            self.rooms.entry(room).or_insert_with(|| keeper::start(self, self.arbiter_of(room), room)).downgrade()
        })
    }

    /// An actor never leaves its arbiter, so rooms are spread as they wake.
    fn arbiter_of(&self, room: Did) -> &ArbiterHandle {
        &self.arbiters[self.rooms.hasher().hash_one(room) as usize % self.arbiters.len()]
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// Takes no more commands, and waits until those that it took are answered.
    pub(crate) async fn drain(&self) {
        self.draining.cancel();
        self.stop_seeking();
        drop(self.capacity.acquire_many(HUB_BYTES as u32).await);
    }

    /// Stops every room, after [`Supervisor::drain`].
    pub(crate) async fn stop(&self) {
        self.rooms.iter().for_each(|live| live.mailbox.do_send(Shutdown));
        self.duties.close();
        self.duties.wait().await;
    }

    /// Lets go of what sleeping rooms no longer need.
    pub(crate) fn sweep(&self) {
        let now = clock::now_ms();
        self.reads.retain(|_, reads| reads.last().is_some_and(|latest| latest.is_remembered(now)));
        self.feeds.sweep();
        METRICS.pending_bytes.set((HUB_BYTES - self.capacity.available_permits()) as f64);
    }
}

fn take(capacity: &Arc<Semaphore>, command: &Command) -> Result<OwnedSemaphorePermit, Refusal> {
    capacity.clone().try_acquire_many_owned(command.size() as u32).map_err(|_| overloaded())
}

fn overloaded() -> Refusal {
    Refusal::new(Reason::Overloaded, "more is waiting than the hub can hold; wait and send it again")
        .retry_in(Duration::from_millis(250))
}
