//! What can be written, as plain data, and the statements that each write stands for.

use std::sync::Arc;

use roomhub_protocol::keys::keystate::KeyState;
use roomhub_protocol::room::mls::Status;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::work::Key;
use roomhub_protocol::work::flow::{Flow, Turn};
use roomhub_protocol::work::memory::Remembered;
use roomhub_protocol::{Did, Identity};

use super::sql::Sql;
use super::*;

/// One room's new entries and the changes that go with them. All of it commits, or none.
#[derive(Debug)]
pub(crate) struct RoomWrite {
    pub room: RoomKey,
    pub entries: Vec<EntryRow>,
    pub changes: Vec<Change>,
}

/// A change to a room other than a new entry.
#[derive(Debug, Clone)]
pub(crate) enum Change {
    CreateRoom(Box<Room>, Arc<Identity>),
    SaveRoom(Box<Room>),
    /// Deletes the room's row and key at once, and leaves its other rows to [`Chore::Erase`].
    EraseRoom,
    PutMember(Arc<Member>),
    RemoveMember(Did),
    PutRequest(Box<Request>),
    RemoveRequest(Did),
    PutInvite(Invite),
    RemoveInvite(String),
    /// Removes the invites that a member made for a role, in one statement however many they are.
    WithdrawInvites(Did, Role),
    PutSanction(Did, Sanction),
    RemoveSanction(Did),
    PutRoute(Arc<Routing>),
    RemoveRoute(Did),
    SaveHealth(Did, Health),
    SaveCursors(Vec<(Did, u64)>),
    SaveMlsStatus(Status),
    PutMlsFile(MlsFile),
    /// Removes a member's key package and welcome.
    RemoveMlsFiles(Did),
    Remember(Accepted),
    /// With the turn that it has just had, unless time changed it.
    PutFlow(Arc<Flow>, Option<Box<Turn>>),
    PutMission(MissionWrite),
    PutMemory(Key, Box<Remembered>),
    /// A closed room keeps no deadlines.
    DropDeadline(Timed),
    Redact {
        seq: u64,
        digest: Hash,
    },
    /// Drops the entries from `first_seq` through `through`, where the log had come to `bytes`.
    Prune {
        first_seq: u64,
        through: u64,
        bytes: u64,
    },
}

/// A write that belongs to no live room.
#[derive(Debug)]
pub(crate) enum Chore {
    PutKeyState(Did, Arc<KeyState>),
    /// Deletes a bounded number of an erased room's rows.
    Erase(RoomKey),
    AddTenant(Tenant),
    UpdateTenant(Tenant),
    BeginTenantDeletion(TenantId),
    FinishTenantDeletion(TenantId),
    /// With the hash of its secret.
    AddToken(Token, Hash),
    RemoveToken(String),
    Audit(Box<AuditEntry>),
    /// Deletes a bounded number of the audit entries from before this time.
    PruneAudit(u64),
    /// Unless there is one already.
    BeginAttempt(AttemptKey, Option<TenantId>, Attempt),
    FinishAttempt(AttemptKey, Attempt),
    RemoveAttempt(AttemptKey),
    /// Deletes receipts, invites and idempotency keys whose time has passed.
    Expire,
}

impl RoomWrite {
    pub(super) fn statements(&self, key: &MasterKey, now: u64) -> impl Iterator<Item = Sql> {
        let room = self.room;
        self.changes.iter().flat_map(move |change| match change {
            Change::CreateRoom(record, identity) => vec![rooms::insert(key, record, identity)],
            Change::SaveRoom(record) => vec![rooms::update(record)],
            Change::EraseRoom => erasure::begin(room),
            Change::PutMember(member) => vec![members::put(room, member)],
            Change::RemoveMember(did) => vec![members::remove(room, *did)],
            Change::PutRequest(request) => vec![members::put_request(key, room, request)],
            Change::RemoveRequest(did) => vec![members::remove_request(room, *did)],
            Change::PutInvite(invite) => vec![invites::put(room, invite)],
            Change::RemoveInvite(id) => vec![invites::remove(room, id)],
            Change::WithdrawInvites(maker, role) => vec![invites::withdraw(room, *maker, *role)],
            Change::PutSanction(did, sanction) => vec![members::put_sanction(room, *did, *sanction)],
            Change::RemoveSanction(did) => vec![members::remove_sanction(room, *did)],
            Change::PutRoute(routing) => vec![routes::put(key, room, routing)],
            Change::RemoveRoute(did) => vec![routes::remove(room, *did)],
            Change::SaveHealth(did, health) => vec![routes::save_health(room, *did, health)],
            Change::SaveCursors(cursors) => routes::save_cursors(room, cursors),
            Change::SaveMlsStatus(status) => vec![mls::save_status(room, status)],
            Change::PutMlsFile(file) => vec![mls::put(room, file)],
            Change::RemoveMlsFiles(did) => vec![mls::remove_files_of(room, *did)],
            Change::Remember(accepted) => vec![receipts::put(room, accepted)],
            Change::PutFlow(flow, turn) => {
                let turn = turn.as_ref().map(|turn| flows::add_turn(room, flow, turn));
                [flows::put(room, flow)].into_iter().chain(turn).collect()
            }
            Change::PutMission(write) => write.statements(room),
            Change::PutMemory(key, remembered) => vec![memory::put(room, key, remembered)],
            Change::DropDeadline(timed) => vec![timed.drop_deadline(room)],
            Change::Redact { seq, digest } => {
                vec![receipts::rescue(room, *seq..=*seq, now), entries::redact(room, *seq, *digest)]
            }
            Change::Prune { first_seq, through, .. } => {
                let deletions = [
                    entries::prune(room, *first_seq, *through),
                    flows::prune(room, *through),
                    missions::prune(room, *through),
                ];
                [receipts::rescue(room, *first_seq..=*through, now)]
                    .into_iter()
                    .chain(deletions.into_iter().flatten())
                    .collect()
            }
        })
    }

    /// Whether it removes something that must not linger in a journal.
    pub(super) fn erases(&self) -> bool {
        self.changes.iter().any(|change| matches!(change, Change::Redact { .. } | Change::EraseRoom))
    }
}

impl Chore {
    pub(super) fn statements(&self, now: u64) -> Vec<Sql> {
        match self {
            Self::PutKeyState(root, state) => vec![keystates::put(*root, state)],
            Self::Erase(room) => erasure::step(*room),
            Self::AddTenant(tenant) => vec![tenants::add(tenant)],
            Self::UpdateTenant(tenant) => vec![tenants::update(tenant)],
            Self::BeginTenantDeletion(id) => tenants::begin_deletion(id),
            Self::FinishTenantDeletion(id) => tenants::finish_deletion(id),
            Self::AddToken(token, secret) => vec![tokens::add(token, *secret)],
            Self::RemoveToken(id) => vec![tokens::remove(id)],
            Self::Audit(entry) => vec![audit::put(entry)],
            Self::PruneAudit(before) => vec![audit::prune(*before)],
            Self::BeginAttempt(key, tenant, attempt) => vec![idempotency::begin(*key, tenant.as_ref(), attempt, now)],
            Self::FinishAttempt(key, attempt) => vec![idempotency::finish(*key, attempt)],
            Self::RemoveAttempt(key) => vec![idempotency::remove(*key)],
            Self::Expire => vec![receipts::expire(now), invites::expire(now), idempotency::expire(now)],
        }
    }
}
