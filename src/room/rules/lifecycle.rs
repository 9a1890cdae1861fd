//! A room's beginning and end, and what time does to it: idling out, pruning and erasure.

use std::sync::Arc;

use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::room::op::NewInvite;
use roomhub_protocol::room::outcome::Logged;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::{History, Lifetime, Policy, Role};
use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::{Did, Identity, Refusal};

use super::{Ask, Asker, Decision, invites, roster, settings};
use crate::room::state::Effects;
use crate::room::{Answer, Limits, MemberPatch, State};
use crate::store::{Change, Room, RoomKey, RoomWrite, Snapshot, Tip};

const DAY_SECONDS: u32 = 24 * 3600;
/// How long a closed ephemeral room stays, so that its members can be told.
const FAREWELL_MS: u64 = 5_000;
/// How long it stays while pushes are owed. With the time that erasing takes, that is within the hour.
const LAST_PUSH_MS: u64 = 55 * 60 * 1000;

/// What the operator asks for.
#[derive(Debug)]
pub(crate) struct NewRoom {
    pub policy: Policy,
    pub history: History,
    /// The name, and whatever else differs from the defaults.
    pub settings: Changes,
    pub owner: Option<Did>,
}

/// The write that makes a room, the room as it then is, and an invite's code for its owner when none is named.
pub(crate) fn create(new: NewRoom, limits: Limits, now: u64) -> Result<(RoomWrite, Room, Option<String>), Refusal> {
    let identity = Arc::new(Identity::generate());
    let blank = Room {
        key: RoomKey::new(now),
        did: identity.did(),
        created_at: now,
        name: Default::default(),
        topic: None,
        policy: new.policy,
        history: new.history,
        ttl_seconds: (new.policy.lifetime == Lifetime::Ephemeral).then_some(DAY_SECONDS),
        retention_seconds: None,
        limits: Default::default(),
        member_count: 0,
        first_seq: 1,
        closed_at: None,
        wake_at: None,
        owes_pushes: false,
    };
    let mut room = settings::changed(blank, new.settings)?;
    room.wake_at = room.ttl_seconds.map(|ttl| now + u64::from(ttl) * 1000);

    let created =
        Event::Created { by: By::Operator, name: room.name.clone(), policy: room.policy, history: room.history };
    let changes = vec![Change::CreateRoom(Box::new(room.clone()), identity)];
    let tip = Tip { seq: 0, at: now, hash: Hash::genesis(room.did), bytes: 0, loop_count: None };
    let (members, requests, invites, sanctions, routes, accepted) = Default::default();
    let mut state = State::new(Snapshot { room, tip, members, requests, invites, sanctions, routes, accepted }, limits);
    state.apply(Effects { events: vec![created], changes }, now);

    let (ask, role) = (Ask { state: &state, asker: Asker::Operator, context_id: None, now }, Some(Role::Owner));
    let Decision { effects, answer, .. } = match new.owner {
        Some(owner) => roster::put(&ask, owner, MemberPatch { role, ..MemberPatch::default() })?,
        None => invites::make(&ask, NewInvite { role, ..NewInvite::default() })?,
    };
    state.apply(effects, now);
    let code = if let Answer::Invited { code, .. } = answer { Some(code) } else { None };
    Ok((state.take_write(), state.room, code))
}

pub(super) fn close(ask: &Ask) -> Decision {
    Decision::outcome(Logged { seq: ask.state.next_seq() }).and(closing(ask.state, Some(ask.by()), ask.now))
}

pub(super) fn closing(state: &State, by: Option<By>, now: u64) -> Effects {
    let mut room = Room { closed_at: Some(now), ..state.room.clone() };
    if room.policy.lifetime == Lifetime::Ephemeral {
        room.wake_at = Some(now + FAREWELL_MS);
    }
    Effects { events: vec![Event::Closed { by }], changes: vec![Change::SaveRoom(Box::new(room))] }
}

/// Readers who are keeping up see the room close. Nothing waits for anyone else.
pub(super) fn erase(ask: &Ask) -> Decision {
    let is_open = ask.state.room.closed_at.is_none();
    let closed = if is_open { closing(ask.state, Some(ask.by()), ask.now) } else { Effects::default() };
    Decision::done().and(closed).changes([Change::EraseRoom])
}

impl State {
    /// When an ephemeral room that is still open ends, unless it gets another entry.
    fn idle_deadline(&self) -> Option<u64> {
        let ttl = self.room.ttl_seconds.filter(|_| self.room.closed_at.is_none())?;
        Some(self.tip.at + u64::from(ttl) * 1000)
    }

    /// Runs before every command, so that a request which beats the tick after a restart does not revive the room.
    pub(super) fn close_if_idle(&mut self, now: u64) {
        if self.idle_deadline().is_some_and(|deadline| deadline <= now) {
            self.apply(closing(self, None, now), now);
        }
    }

    /// Does what is due, and says when to come back.
    pub(super) fn tick(&mut self, oldest: &[(u64, u64)], now: u64) {
        let mut erase_at = None;
        if let Some(closed_at) = self.room.closed_at.filter(|_| self.room.policy.lifetime == Lifetime::Ephemeral) {
            if now >= closed_at + if self.room.owes_pushes { LAST_PUSH_MS } else { FAREWELL_MS } {
                return self.apply(Effects { events: Vec::new(), changes: vec![Change::EraseRoom] }, now);
            }
            erase_at = Some(now + FAREWELL_MS);
        }
        let wake_at = [self.prune(oldest, now), self.idle_deadline(), erase_at].into_iter().flatten().min();
        self.edit_room(|room| room.wake_at = wake_at);
    }

    /// Prunes those of `oldest` whose time is up, and gives when the next entry's is.
    fn prune(&mut self, oldest: &[(u64, u64)], now: u64) -> Option<u64> {
        let (retention, first_seq) = (u64::from(self.room.retention_seconds?) * 1000, self.room.first_seq);
        let oldest = &oldest[oldest.partition_point(|(seq, _)| *seq < first_seq)..];
        let (expired, kept) = oldest.split_at(oldest.partition_point(|(_, at)| at + retention <= now));
        if let Some(&(through, _)) = expired.last() {
            self.apply(Effects { events: Vec::new(), changes: vec![Change::Prune { first_seq, through }] }, now);
        }
        match kept.first() {
            Some((_, at)) => Some(at + retention),
            None => (self.room.first_seq <= self.tip.seq).then_some(now),
        }
    }
}
