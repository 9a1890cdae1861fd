//! Invites, each kept as the hash of its code.

use roomhub_protocol::room::outcome::InviteInfo;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::{Did, Identity};

use super::sql::{Connection, Row, Sql, sql};
use super::{Room, RoomKey, Store, StoreError, rooms};

/// An invite that still admits someone.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Invite {
    pub info: InviteInfo,
    pub code_hash: Hash,
}

impl Store {
    /// The open room that `code` leads to, with its key, and when the invite lapses (epoch seconds).
    pub(crate) async fn invited_to(&self, code: &str, now: u64) -> Result<Option<(Room, Identity, u64)>, StoreError> {
        let invite = sql!(
            "SELECT rooms.*, expires_at FROM invites JOIN rooms USING (room)
             WHERE code_hash = $1 AND expires_at > $2 AND closed_at IS NULL",
            Hash::of(code),
            now / 1000
        );
        let read = |row: Row| {
            let (room, identity) = rooms::with_identity(&row, &self.0.master_key)?;
            Ok((room, identity, row.get("expires_at")?))
        };
        self.read(async |db| db.one(invite, read).await).await
    }
}

pub(super) async fn live(db: &mut Connection, room: RoomKey, now: u64) -> Result<Vec<Invite>, StoreError> {
    let invite = |row: Row| {
        let (id, role, uses) = (row.get("id")?, row.get("role")?, row.get("uses")?);
        let info = InviteInfo { id, role, uses, expires_at: row.get("expires_at")?, by: row.get("made_by")? };
        Ok(Invite { info, code_hash: row.get("code_hash")? })
    };
    db.all(sql!("SELECT * FROM invites WHERE room = $1 AND expires_at > $2", room, now / 1000), invite).await
}

pub(super) fn put(room: RoomKey, Invite { info, code_hash }: &Invite) -> Sql {
    sql!(
        "INSERT INTO invites (room, id, code_hash, role, uses, expires_at, made_by) VALUES ($1, $2, $3, $4, $5, $6, $7)
         ON CONFLICT (room, id) DO UPDATE SET uses = $5",
        room,
        info.id,
        code_hash,
        info.role,
        info.uses,
        info.expires_at,
        info.by,
    )
}

pub(super) fn remove(room: RoomKey, id: &String) -> Sql {
    sql!("DELETE FROM invites WHERE room = $1 AND id = $2", room, id)
}

pub(super) fn withdraw(room: RoomKey, maker: Did, role: Role) -> Sql {
    sql!("DELETE FROM invites WHERE room = $1 AND made_by = $2 AND role = $3", room, maker, role)
}

pub(super) fn expire(now: u64) -> Sql {
    sql!(
        "DELETE FROM invites WHERE code_hash IN (SELECT code_hash FROM invites WHERE expires_at <= $1 LIMIT 10000)",
        now / 1000
    )
}
