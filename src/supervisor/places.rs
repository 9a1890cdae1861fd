//! In a cluster, where each room that this node is dealing with lives, and the way of a command to it.
//!
//! The store says who owns a room; this remembers it. A command names the claim that it was sent under, and an owner
//! turns it away only once that claim is over for it, which is for good. So it turns away all that follow too, and they
//! can be sent on in their order.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use roomhub_protocol::{Did, Refusal};
use tokio::time::{Instant, timeout_at};

use super::remote::{Route, ToOwner};
use super::{ROOM_BYTES, Request, Supervisor, overloaded};
use crate::cluster::Topic;
use crate::room::Command;
use crate::store::{Claim, Claimed, NodeId, Ownership, RoomKey, no_such_room, unavailable};
use crate::telemetry::METRICS;

/// How long commands wait for a room's owner to be reachable or replaced. It outlasts the usual lease.
const SEEK_PATIENCE: Duration = Duration::from_secs(5);
const TRY_AGAIN_AFTER: Duration = Duration::from_millis(250);
/// How many rooms are given up in one statement.
const RELEASED_AT_ONCE: usize = 1000;

#[derive(Default)]
pub(super) struct Places(pub DashMap<Did, Place>);

pub(super) struct Place {
    pub whereabouts: Whereabouts,
    /// Commands that an owner has been sent and has not answered, by their number.
    pub in_flight: BTreeMap<u64, (NodeId, Request)>,
    /// Those whom the owner has lately treated as members. A node without readers has no roster.
    pub members: HashSet<Did>,
}

pub(super) enum Whereabouts {
    /// One task is asking the store, and takes these commands on when it knows.
    Sought {
        waiting: Vec<Request>,
        bytes: usize,
    },
    Here {
        key: RoomKey,
        claim: Claim,
    },
    There(Box<Route>),
}

impl Whereabouts {
    pub(super) fn sought(waiting: Vec<Request>) -> Self {
        Self::Sought { bytes: waiting.iter().map(|request| request.command.size()).sum(), waiting }
    }
}

impl Place {
    /// When the oldest command that waits here should fail. Nobody waits for a `Follow`, whose sender has other rooms
    /// to see to.
    fn wanted_until(&self) -> Option<Instant> {
        let Whereabouts::Sought { waiting, .. } = &self.whereabouts else { return None };
        let unanswered = self.in_flight.values().map(|(_, request)| request).chain(waiting);
        let wanted = unanswered.filter(|request| !matches!(request.command, Command::Follow));
        wanted.map(|request| request.accepted + SEEK_PATIENCE).min()
    }
}

impl Places {
    /// Something of a room that another node is serving.
    pub(super) fn elsewhere<T>(&self, room: Did, take: impl FnOnce(&Ownership) -> T) -> Option<T> {
        match &self.0.get(&room)?.whereabouts {
            Whereabouts::There(route) => Some(take(&route.ownership)),
            _ => None,
        }
    }

    pub(super) fn has_member(&self, room: Did, did: Did) -> bool {
        self.0.get(&room).is_some_and(|place| place.members.contains(&did))
    }
}

impl Supervisor {
    /// Takes `request` towards `room`, behind all that came before it.
    pub(super) fn route(self: &Arc<Self>, room: Did, request: Request) {
        let mut place = self.places.0.entry(room).or_insert_with(|| {
            self.start_seeking(room, None);
            Place { whereabouts: Whereabouts::sought(Vec::new()), in_flight: BTreeMap::new(), members: HashSet::new() }
        });
        self.dispatch(room, &mut place, request, false);
    }

    /// `is_fresh` when the whereabouts have just been read from the store.
    fn dispatch(self: &Arc<Self>, room: Did, place: &mut Place, request: Request, is_fresh: bool) {
        match (&mut place.whereabouts, &request.caller) {
            (Whereabouts::Sought { bytes, .. }, _) if *bytes > ROOM_BYTES => request.refuse(overloaded()),
            (Whereabouts::Sought { waiting, bytes }, _) => {
                *bytes += request.command.size();
                waiting.push(request);
            }
            (Whereabouts::Here { claim, .. }, Some(caller)) if caller.claim != *claim => caller.turn_away(room),
            (Whereabouts::Here { .. }, _) => self.deliver(room, request),
            // The caller may have read the store later than this node did.
            (Whereabouts::There(route), Some(caller)) if caller.claim != route.ownership.claim && !is_fresh => {
                place.whereabouts = Whereabouts::sought(vec![request]);
                self.start_seeking(room, None);
            }
            (Whereabouts::There(_), Some(caller)) => caller.turn_away(room),
            (Whereabouts::There(route), None) => {
                let number = route.forward(room, &request);
                place.in_flight.insert(number, (route.owner.id, request));
            }
        }
    }

    /// Finds the owner of a room that has just become sought, and was last `turned_away` under that claim.
    pub(super) fn start_seeking(self: &Arc<Self>, room: Did, turned_away: Option<Claim>) {
        let supervisor = self.clone();
        self.arbiter_of(room).spawn_fn(move || drop(crate::telemetry::spawn(supervisor.seek(room, turned_away))));
    }

    async fn seek(self: Arc<Self>, room: Did, mut turned_away: Option<Claim>) {
        let mut doubts = self.services.cluster.doubts();
        let refusal = loop {
            doubts.mark_unchanged();
            match self.locate(room).await {
                Ok(Some(ownership)) if Some(ownership.claim) != turned_away && self.settle(room, &ownership) => return,
                Ok(_) => {}
                Err(refusal) => break refusal,
            }
            // Under the place's lock, so that a command which comes just now is not failed with the older ones.
            let mut deadline = None;
            let is_unwanted = |_: &Did, place: &Place| {
                deadline = place.wanted_until().filter(|deadline| *deadline > Instant::now());
                deadline.is_none()
            };
            self.places.0.remove_if(&room, is_unwanted);
            let Some(deadline) = deadline else { return };
            // The store may show the claim for a moment longer. If it still does then, the owner turns these away again.
            let pause = turned_away.take().map_or(deadline, |_| Instant::now() + TRY_AGAIN_AFTER);
            if self.draining.run_until_cancelled(timeout_at(pause, doubts.changed())).await.is_none() {
                break unavailable();
            }
        };
        self.give_up(room, &refusal);
    }

    /// Gives `None` while this node has no lease, or no node can take the room.
    async fn locate(&self, room: Did) -> Result<Option<Ownership>, Refusal> {
        let cluster = &self.services.cluster;
        let Some(candidate) = cluster.candidate_for(room).filter(|_| cluster.holds_lease()) else { return Ok(None) };
        match self.services.store.claim(room, candidate).await? {
            Claimed::Owned(ownership) => Ok(Some(ownership)),
            Claimed::Vacant => Ok(None),
            Claimed::NoSuchRoom => Err(no_such_room()),
        }
    }

    /// Sends on what was waiting, unless the owner cannot be reached. That is checked under the place's lock, so a loss
    /// that comes later finds the place settled.
    fn settle(self: &Arc<Self>, room: Did, ownership: &Ownership) -> bool {
        let cluster = &self.services.cluster;
        let Some(mut place) = self.places.0.get_mut(&room) else { return true };
        let found = match cluster.peer(ownership.node) {
            Some(owner) => Whereabouts::There(Box::new(Route::new(owner, ownership.clone()))),
            None if cluster.holds_lease() && ownership.node == cluster.id() => {
                METRICS.owned_rooms.increment(1);
                Whereabouts::Here { key: ownership.key, claim: ownership.claim }
            }
            None => return false,
        };
        if let Whereabouts::Sought { waiting, .. } = std::mem::replace(&mut place.whereabouts, found) {
            waiting.into_iter().for_each(|request| self.dispatch(room, &mut place, request, true));
        }
        true
    }

    fn give_up(&self, room: Did, refusal: &Refusal) {
        if let Some((_, Place { whereabouts: Whereabouts::Sought { waiting, .. }, .. })) = self.places.0.remove(&room) {
            waiting.into_iter().for_each(|request| request.refuse(refusal.clone()));
        }
        if *refusal == no_such_room() {
            self.feeds.get(room).inspect(|feed| feed.abandon());
        }
    }

    /// Fails what `node` has not answered, and forgets that it owns anything. Feeds that it fed are then stale.
    pub(super) fn forget_node(&self, node: NodeId) {
        self.places.0.retain(|_, place| {
            place.in_flight.retain(|_, (owner, _)| *owner != node);
            !matches!(&place.whereabouts, Whereabouts::There(route) if route.owner.id == node)
        });
        self.feeds.probe_followers(node);
    }

    /// Seeks new owners for the commands that `node`, which has handed its rooms over, never ran.
    pub(super) fn send_on_from(self: &Arc<Self>, node: NodeId) {
        self.places.0.retain(|room, place| {
            if !matches!(&place.whereabouts, Whereabouts::There(route) if route.owner.id == node) {
                return true;
            }
            if place.in_flight.is_empty() || self.is_draining() {
                return false;
            }
            let unrun = place.in_flight.extract_if(.., |_, (owner, _)| *owner == node);
            place.whereabouts = Whereabouts::sought(unrun.map(|(_, (_, request))| request).collect());
            self.start_seeking(*room, None);
            true
        });
    }

    /// Forgets the rooms that this node owned under a lease that is over.
    pub(super) fn forget_owned(&self) {
        self.places.0.retain(|_, place| !matches!(place.whereabouts, Whereabouts::Here { .. }));
        METRICS.owned_rooms.set(0);
    }

    /// Gives up the rooms that sleep without readers, and forgets others' that are no longer asked for.
    pub(super) async fn tidy_places(self: &Arc<Self>) {
        let (mut unused, idle) = (Vec::new(), self.services.idle);
        self.places.0.retain(|room, place| match &mut place.whereabouts {
            Whereabouts::Here { key, claim } if !self.rooms.contains_key(room) && self.feeds.get(*room).is_none() => {
                unused.push((*room, (*key, *claim)));
                // Commands wait for the release, or they would find the claim that is about to go.
                place.whereabouts = Whereabouts::sought(Vec::new());
                METRICS.owned_rooms.decrement(1);
                true
            }
            Whereabouts::There(route) => {
                if let Some(number) = route.stop_following_if_unread() {
                    route.owner.send(Topic::ToOwner, &(room, ToOwner::<()>::Unfollow { route: number }));
                }
                route.is_following() || route.used_at.elapsed() < idle || !place.in_flight.is_empty()
            }
            _ => true,
        });
        for rooms in unused.chunks(RELEASED_AT_ONCE) {
            let claims: Vec<_> = rooms.iter().map(|(_, claim)| *claim).collect();
            while self.services.store.release(&claims).await.is_err() {
                rooms.iter().for_each(|(room, _)| self.fail_waiting(*room));
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
            for (room, _) in rooms {
                let is_unasked =
                    |_: &Did, place: &Place| matches!(place.whereabouts, Whereabouts::Sought { bytes: 0, .. });
                if self.places.0.remove_if(room, is_unasked).is_none() {
                    self.start_seeking(*room, None);
                }
            }
        }
    }

    /// Lets a node that is stopping wait for no other.
    pub(super) fn stop_seeking(&self) {
        self.places.0.retain(|room, place| {
            let Whereabouts::Sought { waiting, .. } = &place.whereabouts else { return true };
            waiting.iter().filter_map(|request| request.caller.as_ref()).for_each(|caller| caller.turn_away(*room));
            false
        });
    }

    fn fail_waiting(&self, room: Did) {
        if let Some(mut place) = self.places.0.get_mut(&room) {
            place.whereabouts = Whereabouts::sought(Vec::new());
        }
    }
}
