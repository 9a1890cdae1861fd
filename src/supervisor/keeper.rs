//! One task for each awake room, which loads it, runs its actor and clears up after it.
//!
//! actix's own supervisor would keep a failed actor's state and not notice a panic. A room must start afresh from the
//! store after either.

use std::sync::Arc;

use actix::dev::channel::{self, AddressReceiver};
use actix::{Addr, ArbiterHandle, Context};
use roomhub_protocol::Did;
use tokio::sync::{Semaphore, oneshot};

use super::{Live, ROOM_BYTES, Supervisor};
use crate::clock;
use crate::room::{Exit, Retire, RoomActor, State};
use crate::store::StoreError;
use crate::telemetry::METRICS;

/// Starts loading `room` on `arbiter`. Commands can be sent to it at once.
pub(super) fn start(supervisor: &Arc<Supervisor>, arbiter: &ArbiterHandle, room: Did) -> Arc<Live> {
    let (sender, mailbox) = channel::channel(0);
    let capacity = Arc::new(Semaphore::new(ROOM_BYTES));
    let live = Arc::new(Live { mailbox: Addr::new(sender), capacity, is_missing: Arc::default() });
    let (keeper, running) =
        (Keeper { supervisor: supervisor.clone(), room, live: live.clone() }, supervisor.duties.token());
    arbiter.spawn_fn(move || {
        crate::telemetry::spawn(async move {
            keeper.keep(mailbox).await;
            drop(running);
        });
    });
    live
}

#[derive(Clone)]
struct Keeper {
    supervisor: Arc<Supervisor>,
    room: Did,
    live: Arc<Live>,
}

/// How a room's time awake ended.
enum End {
    Exited(Exit),
    Missing,
    LoadFailed,
    Panicked,
}

impl Keeper {
    async fn keep(self, mailbox: AddressReceiver<RoomActor>) {
        METRICS.awake_rooms.increment(1);
        let end = actix::spawn(self.clone().run(mailbox)).await.unwrap_or(End::Panicked);
        METRICS.awake_rooms.decrement(1);
        let Self { supervisor, room, live } = self;

        if let End::Panicked | End::Exited(Exit::ReadFailed) = end {
            // Its last write may still be queued, and the next actor must load what comes of it.
            supervisor.services.store.settle().await;
        }
        if let End::Panicked | End::LoadFailed | End::Exited(Exit::ReadFailed | Exit::WriteFailed) = end {
            // A failed write may have committed after all, and readers would not hear of it before the next command.
            supervisor.feeds.get(room).inspect(|feed| feed.mark_stale());
        }
        supervisor.rooms.remove_if(&room, |_, current| Arc::ptr_eq(current, &live));
        drop(live);
        match end {
            End::Exited(Exit::Asleep | Exit::HubStopping | Exit::LeaseLost) => {}
            End::Exited(Exit::Erased) | End::Missing => {
                supervisor.feeds.get(room).inspect(|feed| feed.abandon());
            }
            End::Exited(Exit::ReadFailed | Exit::WriteFailed) | End::Panicked => {
                tracing::warn!(%room, "a room stopped, and will be loaded again");
                METRICS.room_restarts.increment(1);
            }
            End::LoadFailed => {}
        }
    }

    async fn run(self, mailbox: AddressReceiver<RoomActor>) -> End {
        let Self { supervisor, room, live } = &self;
        if !supervisor.services.cluster.holds_lease() {
            return End::LoadFailed;
        }
        let load = async {
            let Some(snapshot) = supervisor.services.store.load(*room, clock::now_ms()).await? else {
                return Ok(None);
            };
            let account = supervisor.services.accounts.get(&snapshot.room.tenant).await?;
            Ok::<_, StoreError>(Some((snapshot, account)))
        };
        let (mut snapshot, account) = match load.await {
            Ok(Some(loaded)) => loaded,
            Ok(None) => {
                live.is_missing.get_or_init(|| ());
                return End::Missing;
            }
            Err(error) => {
                tracing::warn!(%room, %error, "a room cannot be loaded");
                return End::LoadFailed;
            }
        };
        snapshot.accepted.extend(supervisor.reads.remove(room).into_iter().flat_map(|(_, reads)| reads));
        let identity = snapshot.identity.clone();
        let state = State::new(snapshot, supervisor.limits, account);
        let feed = supervisor.feeds.open(identity, &state.room, &state.roster, state.tip);

        let (exit, exited) = oneshot::channel();
        let actor = RoomActor::new(state, feed, supervisor.services.clone(), self.clone().retire(), exit);
        Context::with_receiver(mailbox).into_future(actor).await;
        exited.await.map_or(End::Panicked, End::Exited)
    }

    fn retire(self) -> Retire {
        Box::new(move |reads| {
            let is_unasked = |_: &Did, live: &Arc<Live>| {
                let is_unasked = live.capacity.available_permits() == ROOM_BYTES;
                if is_unasked && !reads.is_empty() {
                    self.supervisor.reads.insert(self.room, reads);
                }
                is_unasked
            };
            self.supervisor.rooms.remove_if(&self.room, is_unasked).is_some()
        })
    }
}
