//! A room on another node: commands go to its owner, and answers and committed pages come back.
//!
//! Both come back in the order in which the owner made them. So when a member is given leave to read, the feed on their
//! node already has everything that the room had then.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use roomhub_protocol::message::CLOCK_WINDOW_SECONDS;
use roomhub_protocol::room::op::{Op, OpKind};
use roomhub_protocol::{Did, Reason, Refusal, json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tokio::time::Instant;

use super::places::{Place, Whereabouts};
use super::{Request, Supervisor};
use crate::clock;
use crate::cluster::{Peer, Topic};
use crate::delivery::{Feed, Follower, News};
use crate::room::{Action, Answer, Command};
use crate::store::{Claim, NodeId, Ownership, unavailable};
use crate::telemetry::{METRICS, Trace};

/// How long a node goes on taking a room's pages after its last reader came, so that polling does not start afresh.
const FOLLOW_ON: Duration = Duration::from_secs(10);

/// Departures are not heard of, so a room with many would otherwise fill the memory.
const MEMBERS_REMEMBERED: usize = 100_000;

#[derive(Serialize, Deserialize)]
pub(super) enum ToOwner<C = Box<RawValue>> {
    Command { number: u64, claim: Claim, route: u64, sent_at: i64, traceparent: Option<String>, command: C },
    Unfollow { route: u64 },
}

#[derive(Serialize, Deserialize)]
enum FromOwner<N = News> {
    Answer {
        number: u64,
        verdict: Result<Answer, Refusal>,
    },
    /// The command was not run, nor will any later one under its claim be.
    TurnedAway {
        number: u64,
        claim: Claim,
    },
    News {
        route: u64,
        news: N,
    },
}

/// This node's way to a room's owner.
pub(super) struct Route {
    pub owner: Arc<Peer>,
    pub ownership: Ownership,
    pub used_at: Instant,
    /// Goes with the room's news, so that news meant for an earlier route is known as such.
    number: u64,
    /// While the owner sends the room's news.
    feed: Option<Arc<Feed>>,
    read_at: Instant,
}

/// The node that a command came from.
#[derive(Clone)]
pub(super) struct Caller {
    peer: Arc<Peer>,
    number: u64,
    pub claim: Claim,
}

struct Following {
    peer: Arc<Peer>,
    room: Did,
    route: u64,
}

fn next_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Whether `command`, if it succeeds, leaves its node with a reader.
fn needs_news(command: &Command) -> bool {
    match command {
        Command::Signed(_, Action::Op { op, .. }) => matches!(**op, Op::Read(_)),
        command => matches!(command, Command::Subscribe { .. } | Command::Follow),
    }
}

/// Whom `command` shows to be a member if it succeeds.
fn member_behind(command: &Command) -> Option<Did> {
    match command {
        Command::Signed(_, action)
            if matches!(action.kind(), Some(OpKind::Join | OpKind::Leave | OpKind::MlsOffer | OpKind::MlsStatus)) =>
        {
            None
        }
        Command::Signed(sender, _) => Some(sender.did),
        _ => None,
    }
}

impl Route {
    pub(super) fn new(owner: Arc<Peer>, ownership: Ownership) -> Self {
        let now = Instant::now();
        Self { owner, ownership, used_at: now, number: next_number(), feed: None, read_at: now }
    }

    /// Gives the number that the answer will bear.
    pub(super) fn forward(&mut self, room: Did, request: &Request) -> u64 {
        let (number, command) = (next_number(), &request.command);
        self.used_at = request.accepted;
        if needs_news(command) {
            self.read_at = Instant::now();
        }
        let (claim, route, traceparent) = (self.ownership.claim, self.number, request.trace.traceparent());
        let message = ToOwner::Command { number, claim, route, sent_at: clock::now_seconds(), traceparent, command };
        self.owner.send(Topic::ToOwner, &(room, message));
        METRICS.forwarded_commands.increment(1);
        number
    }

    pub(super) fn is_following(&self) -> bool {
        self.feed.is_some()
    }

    /// Gives the number under which it followed, if it stops.
    pub(super) fn stop_following_if_unread(&mut self) -> Option<u64> {
        let feed = self.feed.take_if(|feed| Arc::strong_count(feed) == 1 && self.read_at.elapsed() > FOLLOW_ON)?;
        feed.mark_stale();
        Some(std::mem::replace(&mut self.number, next_number()))
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.feed.iter().for_each(|feed| feed.mark_stale());
    }
}

impl Caller {
    fn answer(&self, room: Did, verdict: Result<Answer, Refusal>) {
        self.peer.send(Topic::FromOwner, &(room, FromOwner::<()>::Answer { number: self.number, verdict }));
    }

    pub(super) fn turn_away(&self, room: Did) {
        let turned_away = FromOwner::<()>::TurnedAway { number: self.number, claim: self.claim };
        self.peer.send(Topic::FromOwner, &(room, turned_away));
    }
}

impl Follower for Following {
    fn id(&self) -> (NodeId, u64) {
        (self.peer.id, self.route)
    }

    fn tell(&self, news: &News) {
        METRICS.relayed_pages.increment(matches!(news, News::Written { entries, .. } if !entries.is_empty()).into());
        self.peer.send(Topic::FromOwner, &(self.room, FromOwner::News { route: self.route, news }));
    }

    fn is_gone(&self) -> bool {
        self.peer.is_gone()
    }
}

impl Supervisor {
    /// Takes the other nodes' messages about rooms from now on.
    pub(super) fn listen_for_rooms(self: &Arc<Self>) {
        let (cluster, [owner, edge, loser, heir]) = (&self.services.cluster, [(); 4].map(|()| self.clone()));
        cluster.listen(Topic::ToOwner, move |peer, (room, message)| owner.hear_caller(peer, room, message));
        cluster.listen(Topic::FromOwner, move |peer, (room, message)| edge.hear_owner(peer, room, message));
        cluster.on_loss(move |node| loser.forget_node(node));
        cluster.on_hand_over(move |node| heir.send_on_from(node));
    }

    fn hear_caller(self: &Arc<Self>, peer: &Arc<Peer>, room: Did, message: ToOwner) {
        let (number, claim, route, sent_at, traceparent, command) = match message {
            ToOwner::Command { number, claim, route, sent_at, traceparent, command } => {
                (number, claim, route, sent_at, traceparent, command)
            }
            ToOwner::Unfollow { route } => {
                return self.feeds.get(room).iter().for_each(|feed| feed.remove_follower((peer.id, route)));
            }
        };
        let (caller, duty) = (Caller { peer: peer.clone(), number, claim }, self.duties.token());
        if self.is_draining() {
            return caller.turn_away(room);
        }
        // NATS's client can hold a packet through an outage, after which the room may have forgotten its repeat.
        if sent_at.abs_diff(clock::now_seconds()) > CLOCK_WINDOW_SECONDS {
            tracing::warn!(%room, "a command from another node is minutes old or early; do their clocks agree?");
            return caller.answer(room, Err(unavailable()));
        }
        // Read apart from its message, so that one which this version does not know fails alone.
        let Ok(command) = serde_json::from_str::<Command>(command.get()) else {
            tracing::warn!(%room, "a command from another node cannot be read; do they run the same version?");
            return caller.answer(room, Err(unavailable()));
        };
        if let (Command::Follow, Some(feed)) = (&command, self.current_feed(room, claim)) {
            feed.add_follower(Box::new(Following { peer: peer.clone(), room, route }));
            return caller.answer(room, Ok(Answer::Outcome(json::raw(&()))));
        }
        let following = needs_news(&command).then(|| Following { peer: peer.clone(), room, route });
        let trace = traceparent.as_deref().map(Trace::continuing).unwrap_or_default();
        let (answer, supervisor) = (self.submit(room, command, trace, Some(caller.clone())), self.clone());
        crate::telemetry::spawn(async move {
            let verdict = async { answer?.await }.await;
            if let Some((following, feed)) = following.filter(|_| verdict.is_ok()).zip(supervisor.feeds.get(room)) {
                feed.add_follower(Box::new(following));
            }
            caller.answer(room, verdict);
            drop(duty);
        });
    }

    /// The feed of a room that is here under `claim`, if it is known to be whole without waking the room.
    fn current_feed(&self, room: Did, claim: Claim) -> Option<Arc<Feed>> {
        let place = self.places.0.get(&room)?;
        let is_here = matches!(place.whereabouts, Whereabouts::Here { claim: ours, .. } if ours == claim);
        self.feeds.get(room).filter(|feed| is_here && !feed.is_stale() && self.services.cluster.holds_lease())
    }

    fn hear_owner(self: &Arc<Self>, peer: &Arc<Peer>, room: Did, message: FromOwner) {
        let mut place = self.places.0.get_mut(&room);
        match (message, place.as_deref_mut()) {
            (FromOwner::News { route: number, news }, Some(Place { whereabouts: Whereabouts::There(route), .. }))
                if route.number == number =>
            {
                let Ownership { key, tenant, identity, .. } = &route.ownership;
                route.feed.get_or_insert_with(|| self.feeds.find_or_make(identity, *key, tenant)).hear(news);
            }
            (FromOwner::News { route, .. }, _) => {
                peer.send(Topic::ToOwner, &(room, ToOwner::<()>::Unfollow { route }));
            }
            (FromOwner::Answer { number, verdict }, Some(place)) => place.answer(number, verdict),
            (FromOwner::TurnedAway { number, claim }, Some(place)) if place.in_flight.contains_key(&number) => {
                match &place.whereabouts {
                    Whereabouts::There(route) if route.ownership.claim == claim && !self.is_draining() => {
                        let again = place.in_flight.split_off(&number).into_values().map(|(_, request)| request);
                        place.whereabouts = Whereabouts::sought(again.collect());
                        self.start_seeking(room, Some(claim));
                    }
                    // Later commands have gone ahead of it, or this node is stopping, so its sender must decide.
                    _ => drop(place.in_flight.remove(&number)),
                }
            }
            _ => {}
        }
    }
}

impl Place {
    fn answer(&mut self, number: u64, verdict: Result<Answer, Refusal>) {
        let Some((_, request)) = self.in_flight.remove(&number) else { return };
        match (member_behind(&request.command), &verdict) {
            (Some(_), Ok(_)) if self.members.len() == MEMBERS_REMEMBERED => self.members.clear(),
            (Some(did), Ok(_)) => _ = self.members.insert(did),
            (Some(did), Err(refusal)) if refusal.reason == Reason::NotAMember => _ = self.members.remove(&did),
            _ => {}
        }
        request.reply.send(verdict).ok();
    }
}
