//! All that an awake room knows, and the one way in which it changes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use roomhub_protocol::room::entry::{By, Draft, Event};
use roomhub_protocol::room::mls::Status;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::work::flow::{Flow, Turn};
use roomhub_protocol::work::mission::{Mission, Step};
use roomhub_protocol::{Did, Identity, json};

use super::Limits;
use super::desk::Desk;
use super::limits::Paces;
use super::replay::Replay;
use super::uploads::Uploads;
use crate::store::*;
use crate::tenants::{Account, Holdings};

/// What the record of a turn counts as against a quota.
const TURN_BYTES: u64 = 512;

/// The store's view of the room, plus whatever has been decided and not yet committed.
#[derive(Debug)]
pub(crate) struct State {
    pub(super) identity: Arc<Identity>,
    pub(crate) room: Room,
    pub(crate) tip: Tip,
    pub(crate) roster: Roster,
    pub(super) requests: BTreeMap<Did, Request>,
    pub(super) invites: BTreeMap<String, Invite>,
    pub(super) sanctions: HashMap<Did, Sanction>,
    /// Each with its progress as last saved.
    pub(super) routes: HashMap<Did, (Arc<Routing>, Progress)>,
    /// Redacted since the room woke. A command may have read such a post from the store just before.
    pub(super) redacted: HashSet<u64>,
    pub(super) mls: Status,
    pub(super) uploads: Uploads,
    pub(super) replay: Replay,
    pub(super) desk: Desk,
    pub(super) paces: Paces,
    pub(super) hub_limits: Limits,
    pub(super) erased: bool,
    pub(super) account: Arc<Account>,
    /// What the account has on its books for this room.
    pub(super) booked: Holdings,
    staged: RoomWrite,
    room_changed: bool,
}

/// What a rule has decided: entries to append, and changes that commit with them.
#[derive(Debug, Default)]
pub(super) struct Effects {
    pub events: Vec<Event>,
    pub changes: Vec<Change>,
}

impl State {
    pub(crate) fn new(snapshot: Snapshot, hub_limits: Limits, account: Arc<Account>) -> Self {
        let Snapshot { identity, room, tip, members, requests, invites, sanctions, routes, mls, mut accepted } =
            snapshot;
        let mut replay = Replay::new(account.clone());
        accepted.sort_by_key(|accepted| accepted.at);
        accepted.into_iter().for_each(|accepted| replay.remember(accepted));
        let mut state = Self {
            identity,
            desk: Desk::default(),
            account,
            booked: Holdings::default(),
            staged: RoomWrite { room: room.key, entries: Vec::new(), changes: Vec::new() },
            room,
            tip,
            roster: members.into_iter().collect(),
            requests: requests.into_iter().map(|request| (request.info.did, request)).collect(),
            invites: invites.into_iter().map(|invite| (invite.info.id.clone(), invite)).collect(),
            sanctions: sanctions.into_iter().collect(),
            routes: routes.into_iter().map(|routing| (routing.did, tracked(routing))).collect(),
            redacted: HashSet::new(),
            mls,
            uploads: Uploads::default(),
            replay,
            paces: Paces::default(),
            hub_limits,
            erased: false,
            room_changed: false,
        };
        state.booked = state.holdings();
        state
    }

    /// A room that has no entry yet is still to be made.
    fn holdings(&self) -> Holdings {
        if self.erased || self.tip.seq == 0 {
            return Holdings::default();
        }
        let Room { pruned_bytes, memory_bytes, work_bytes, .. } = self.room;
        Holdings::of(1, self.roster.len() as u64, self.tip.bytes - pruned_bytes + memory_bytes + work_bytes)
    }

    pub(super) fn limits(&self) -> Limits {
        self.hub_limits.for_room(&self.room.limits)
    }

    pub(super) fn sanction(&self, did: Did) -> Sanction {
        self.sanctions.get(&did).copied().unwrap_or_default()
    }

    /// The number that the next entry gets.
    pub(super) fn next_seq(&self) -> u64 {
        self.tip.seq + 1
    }

    pub(super) fn apply(&mut self, effects: Effects, now: u64) {
        let through = self.tip.seq + effects.events.len() as u64;
        effects.changes.into_iter().for_each(|change| self.change(change, through, now));
        effects.events.iter().for_each(|event| self.append(&event.into(), None, now));
    }

    /// `through` is the last of the entries that go with `change`, but for a post, which follows its effects.
    fn change(&mut self, change: Change, through: u64, now: u64) {
        match &change {
            // The room's row is written once for each commit, however often it changed.
            Change::SaveRoom(room) => return self.edit_room(|old| *old = (**room).clone()),
            Change::EraseRoom => self.erased = true,
            Change::PutMember(member) => self.roster.put(member.clone()),
            Change::RemoveMember(did) => self.roster.remove(*did),
            Change::PutRequest(request) => drop(self.requests.insert(request.info.did, (**request).clone())),
            Change::RemoveRequest(did) => drop(self.requests.remove(did)),
            Change::PutInvite(invite) => drop(self.invites.insert(invite.info.id.clone(), invite.clone())),
            Change::RemoveInvite(id) => drop(self.invites.remove(id)),
            Change::WithdrawInvites(maker, role) => {
                self.invites.retain(|_, invite| (invite.info.by, invite.info.role) != (By::Member(*maker), *role))
            }
            Change::PutSanction(did, sanction) => drop(self.sanctions.insert(*did, *sanction)),
            Change::RemoveSanction(did) => drop(self.sanctions.remove(did)),
            Change::PutRoute(routing) => {
                self.routes.insert(routing.did, tracked(routing.clone()));
                self.owe_pushes();
            }
            Change::RemoveRoute(did) => drop(self.routes.remove(did)),
            Change::Redact { seq, .. } => drop(self.redacted.insert(*seq)),
            Change::SaveMlsStatus(status) => self.mls = status.clone(),
            Change::PutMlsFile(_) | Change::RemoveMlsFiles(_) => {}
            Change::Prune { through, bytes, .. } => {
                self.edit_room(|room| (room.first_seq, room.pruned_bytes) = (through + 1, *bytes))
            }
            Change::PutFlow(flow, turn) => {
                let through = turn.as_ref().map_or(through, |turn| turn.seq);
                self.desk.put(RecordKey::Timed(Timed::Flow(flow.seq)), Record::Flow(flow.clone()), through);
                if let Some(turn) = turn {
                    self.note_turn(flow, turn);
                }
            }
            Change::PutMission(write) => {
                let key = RecordKey::Timed(Timed::Mission(write.number));
                self.desk.put(key, Record::Mission(write.after.clone()), through);
                self.count_leases(write, now);
                self.count_work(write.before.as_deref().map_or(0, unfinished_bytes), unfinished_bytes(&write.after));
            }
            Change::PutMemory(key, remembered) => {
                self.desk.put(RecordKey::Memory(key.to_string()), Record::Memory((**remembered).clone()), through);
            }
            Change::DropDeadline(_)
            | Change::CreateRoom(..)
            | Change::SaveHealth(..)
            | Change::SaveCursors(_)
            | Change::Remember(_) => {}
        }
        if self.room.member_count != self.roster.len() {
            let count = self.roster.len();
            self.edit_room(|room| room.member_count = count);
        }
        self.staged.changes.push(change);
    }

    fn note_turn(&mut self, flow: &Flow, turn: &Turn) {
        let (mut namesakes, mut unfinished) = (self.desk.namesakes(turn.id_hash), self.room.unfinished_flows);
        namesakes.add(flow.seq, turn);
        self.desk.put(RecordKey::Name(turn.id_hash), Record::Name(namesakes), turn.seq);
        unfinished.add(flow, turn);
        if unfinished != self.room.unfinished_flows {
            self.edit_room(|room| room.unfinished_flows = unfinished);
        }
        match flow.ended {
            None => self.count_work(0, TURN_BYTES),
            Some(ended) if ended == turn.seq => self.count_work((flow.turns - 1) * TURN_BYTES, 0),
            Some(_) => {}
        }
    }

    fn count_work(&mut self, before: u64, after: u64) {
        if before != after {
            self.edit_room(|room| room.work_bytes = room.work_bytes + after - before);
        }
    }

    /// An ephemeral room does not idle out while work is leased.
    fn count_leases(&mut self, write: &MissionWrite, now: u64) {
        let Some(ttl) = self.room.ttl_seconds else { return };
        let before = write.before.as_ref().map_or(0, |mission| mission.leases().count());
        self.edit_room(|room| room.leases = room.leases + write.after.leases().count() - before);
        self.wake_by(now + u64::from(ttl) * 1000);
    }

    /// Numbers an entry and links it into the chain.
    pub(super) fn append(&mut self, draft: &Draft, receipt: Option<Receipt>, now: u64) {
        let line: Arc<str> = draft.line(self.next_seq(), now).into();
        self.tip = Tip {
            seq: self.next_seq(),
            at: now,
            hash: self.tip.hash.link(Hash::of(&*line)),
            bytes: self.tip.bytes + line.len() as u64,
            posts: self.tip.posts + u64::from(receipt.is_some()),
            ..self.tip
        };
        self.staged.entries.push(EntryRow { tip: self.tip, line, receipt });
        if let Some(retention) = self.room.retention_seconds {
            self.wake_by(now + u64::from(retention) * 1000);
        }
        if !self.routes.is_empty() {
            self.owe_pushes();
        }
    }

    pub(super) fn edit_room(&mut self, edit: impl FnOnce(&mut Room)) {
        edit(&mut self.room);
        self.room_changed = true;
    }

    fn wake_by(&mut self, deadline: u64) {
        if self.room.wake_at.is_none_or(|wake_at| deadline < wake_at) {
            self.edit_room(|room| room.wake_at = Some(deadline));
        }
    }

    fn owe_pushes(&mut self) {
        if !self.room.owes_pushes {
            self.edit_room(|room| room.owes_pushes = true);
        }
    }

    /// Whether anything has been decided since the last [`State::take_write`].
    pub(super) fn has_staged(&self) -> bool {
        self.room_changed || !self.staged.entries.is_empty() || !self.staged.changes.is_empty()
    }

    pub(super) fn take_write(&mut self) -> RoomWrite {
        let holdings = self.holdings();
        self.account.adjust(holdings - std::mem::replace(&mut self.booked, holdings));
        if std::mem::take(&mut self.room_changed) {
            self.staged.changes.push(Change::SaveRoom(Box::new(self.room.clone())));
        }
        let (entries, changes) = (std::mem::take(&mut self.staged.entries), std::mem::take(&mut self.staged.changes));
        RoomWrite { room: self.room.key, entries, changes }
    }

    /// Lets go of what has run out.
    pub(super) fn forget_old(&mut self, now: u64) {
        self.replay.forget_old(now);
        self.paces.forget_rested(now);
        self.uploads.forget_old(now);
        self.invites.retain(|_, invite| invite.info.expires_at > now / 1000);
        self.sanctions.retain(|_, sanction| sanction.is_in_force(now));
    }
}

/// A mission that has ended goes with its entries, which count in its place.
fn unfinished_bytes(mission: &Mission) -> u64 {
    if mission.charter.ended.is_none() { (mission.size() + json::text(&mission.charter).len()) as u64 } else { 0 }
}

fn tracked(routing: Arc<Routing>) -> (Arc<Routing>, Progress) {
    let progress = routing.progress.lock().clone();
    (routing, progress)
}

impl Effects {
    /// What these effects ask of the tenant's quotas. A full store still lets members leave or free memory, and
    /// admins keep order.
    pub(super) fn wanted(&self) -> Holdings {
        let forgets =
            |change: &Change| matches!(change, Change::PutMemory(_, now) if now.value.is_null() && now.version > 1);
        if self.changes.iter().any(forgets) {
            return Holdings::default();
        }
        let remembered = self.changes.iter().map(|change| match change {
            Change::PutMemory(_, remembered) => remembered.value.as_str().len(),
            _ => 0,
        });
        let is_counted = |event: &&Event| has_words(event) || matches!(event, Event::Commit { .. });
        let words = self.events.iter().filter(is_counted).map(|event| Draft::from(event).size());
        let joins = self.events.iter().filter(|event| matches!(event, Event::Joined { .. })).count();
        Holdings::of(0, joins as u64, remembered.chain(words).sum::<usize>() as u64)
    }

    /// Whether they put a member's own words before the others, as a post does.
    pub(super) fn are_heard(&self) -> bool {
        self.events.iter().any(has_words)
    }
}

fn has_words(event: &Event) -> bool {
    match event {
        Event::Mission(event) => {
            use Step::*;
            matches!(event.step, Created { .. } | Requested { .. } | Claimed { .. } | Resumed { .. } | Completed { .. })
        }
        event => matches!(event, Event::Profile { .. } | Event::Memory { .. }),
    }
}
