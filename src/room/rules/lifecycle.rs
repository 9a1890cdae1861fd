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
use crate::room::{Limits, MemberPatch, State};
use crate::store::{Change, Room, RoomKey, RoomWrite, Snapshot, TenantId, Tip};
use crate::tenants::{Account, Holdings};

const DAY_SECONDS: u32 = 24 * 3600;
/// How long a closed ephemeral room stays, so that its members can be told.
const FAREWELL_MS: u64 = 5_000;
/// How long it stays while pushes are owed. With the time that erasing takes, that is within the hour.
const LAST_PUSH_MS: u64 = 55 * 60 * 1000;

/// What the operator asks for.
#[derive(Debug)]
pub(crate) struct NewRoom {
    /// Random. The room's key and its owner's invite both come from it.
    pub seed: Hash,
    pub tenant: TenantId,
    pub policy: Policy,
    pub history: History,
    /// The name, and whatever else differs from the defaults.
    pub settings: Changes,
    pub owner: Option<Did>,
}

impl NewRoom {
    pub(crate) fn identity(&self) -> Identity {
        Identity::from_seed(self.seed.link(Hash::of("room")).0)
    }

    /// The code of the invite that makes an owner, when none is named.
    pub(crate) fn owner_invite(&self) -> Option<String> {
        self.owner.is_none().then(|| invites::code(self.seed))
    }
}

/// The write that makes a room, and the room as it then is.
pub(crate) fn create(
    new: NewRoom,
    limits: Limits,
    account: Arc<Account>,
    now: u64,
) -> Result<(RoomWrite, Room), Refusal> {
    let identity = Arc::new(new.identity());
    let blank = Room {
        key: RoomKey::new(now),
        did: identity.did(),
        tenant: new.tenant,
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
        pruned_bytes: 0,
        suspended: false,
        closed_at: None,
        wake_at: None,
        owes_pushes: false,
        unfinished_flows: Default::default(),
        leases: 0,
        memory_bytes: 0,
        work_bytes: 0,
    };
    let mut room = settings::changed(blank, new.settings)?;
    room.wake_at = room.ttl_seconds.map(|ttl| now + u64::from(ttl) * 1000);

    let created =
        Event::Created { by: By::Operator, name: room.name.clone(), policy: room.policy, history: room.history };
    let changes = vec![Change::CreateRoom(Box::new(room.clone()), identity.clone())];
    let tip = Tip { seq: 0, at: now, hash: Hash::genesis(room.did), bytes: 0, posts: 0, loop_count: None };
    let (members, requests, invites, sanctions, routes, mls, accepted) = Default::default();
    let snapshot = Snapshot { identity, room, tip, members, requests, invites, sanctions, routes, mls, accepted };
    let mut state = State::new(snapshot, limits, account);
    state.apply(Effects { events: vec![created], changes }, now);

    let (ask, role) = (Ask { state: &state, asker: Asker::Operator, context_id: None, now }, Some(Role::Owner));
    let Decision { effects, .. } = match new.owner {
        Some(owner) => roster::put(&ask, owner, MemberPatch { role, ..MemberPatch::default() })?,
        None => invites::make(&ask, NewInvite { role, ..NewInvite::default() }, invites::code(new.seed))?,
    };
    state.charge(None, effects.wanted() + Holdings::of(1, 0, state.tip.bytes), now)?;
    state.apply(effects, now);

    Ok((state.take_write(), state.room))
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

/// An ephemeral room's idle time starts anew when it resumes.
pub(super) fn suspend(ask: &Ask, suspended: bool) -> Decision {
    let event = if suspended { Event::Suspended { by: ask.by() } } else { Event::Resumed { by: ask.by() } };
    let room = Room { suspended, wake_at: Some(ask.now), ..ask.state.room.clone() };
    ask.logged(event).changes([Change::SaveRoom(Box::new(room))])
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
        let is_idling = self.room.closed_at.is_none() && !self.room.suspended && self.room.leases == 0;
        let ttl = self.room.ttl_seconds.filter(|_| is_idling)?;
        Some(self.tip.at + u64::from(ttl) * 1000)
    }

    /// Runs before every command, so that a request which beats the tick after a restart does not revive the room.
    pub(super) fn close_if_idle(&mut self, now: u64) {
        if self.idle_deadline().is_some_and(|deadline| deadline <= now) {
            self.apply(closing(self, None, now), now);
        }
    }

    /// Does what is due, and says when to come back.
    pub(super) fn tick(&mut self, oldest: &[Tip], now: u64) {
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
    fn prune(&mut self, oldest: &[Tip], now: u64) -> Option<u64> {
        let (retention, first_seq) = (u64::from(self.room.retention_seconds?) * 1000, self.room.first_seq);
        let oldest = &oldest[oldest.partition_point(|entry| entry.seq < first_seq)..];
        let (expired, kept) = oldest.split_at(oldest.partition_point(|entry| entry.at + retention <= now));
        if let Some(&Tip { seq: through, bytes, .. }) = expired.last() {
            self.apply(Effects { events: Vec::new(), changes: vec![Change::Prune { first_seq, through, bytes }] }, now);
        }
        match kept.first() {
            Some(entry) => Some(entry.at + retention),
            None => (self.room.first_seq <= self.tip.seq).then_some(now),
        }
    }
}
