//! Where a member-only room's group stands, and the files that let someone enter it while every member is away.

use std::sync::Arc;

use roomhub_protocol::room::mls::{Base64, GET_BYTES, Part, Status};
use roomhub_protocol::room::policy::Confidentiality;
use roomhub_protocol::{Did, json};
use serde::{Deserialize, Serialize};

use super::sql::{Connection, Row, Sql, sql};
use super::{Room, RoomKey, Store, StoreError};

/// Which of a room's files.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum FileName {
    Snapshot,
    Welcome(Did),
    Offer(Did),
}

/// Bytes that the hub keeps without reading them.
#[derive(Debug, Clone)]
pub(crate) struct MlsFile {
    pub name: FileName,
    /// The entry that it came with.
    pub commit: u64,
    pub data: Arc<Base64>,
}

impl FileName {
    fn column(self) -> String {
        match self {
            Self::Snapshot => "snapshot".into(),
            Self::Welcome(did) => format!("welcome {did}"),
            Self::Offer(did) => format!("offer {did}"),
        }
    }
}

impl Store {
    /// The part of a file that starts at `offset`.
    pub(crate) async fn mls_part(&self, room: RoomKey, name: FileName, offset: u32) -> Result<Part, StoreError> {
        let query = sql!(
            "SELECT commit_seq, size, substr(data, CAST($3 AS INTEGER), CAST($4 AS INTEGER)) AS part
             FROM mls_files WHERE room = $1 AND name = $2",
            room,
            name.column(),
            (u64::from(offset) + 1).min(i32::MAX as u64 / 2),
            GET_BYTES,
        );
        let part = |row: Row| {
            let data = Base64(row.get::<Option<_>>("part")?.unwrap_or_default());
            Ok(Part { commit: row.get("commit_seq")?, size: row.get("size")?, data })
        };
        Ok(self.read(async |db| db.one(query, part).await).await?.unwrap_or_default())
    }
}

pub(super) async fn status(db: &mut Connection, room: &Room) -> Result<Status, StoreError> {
    if room.policy.confidentiality != Confidentiality::MemberOnly {
        return Ok(Status::default());
    }
    let status = |row: Row| {
        let (founder, commit) = (row.get("founder")?, row.get("commit_seq")?);
        Ok(Status { founder, commit, barrier: row.get("barrier")?, departed: row.json("departed")? })
    };
    Ok(db.one(sql!("SELECT * FROM mls_groups WHERE room = $1", room.key), status).await?.unwrap_or_default())
}

pub(super) fn save_status(room: RoomKey, status: &Status) -> Sql {
    sql!(
        "INSERT INTO mls_groups (room, founder, commit_seq, barrier, departed) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (room) DO UPDATE SET founder = $2, commit_seq = $3, barrier = $4, departed = $5",
        room,
        status.founder,
        status.commit,
        status.barrier,
        json::text(&status.departed),
    )
}

pub(super) fn put(room: RoomKey, MlsFile { name, commit, data }: &MlsFile) -> Sql {
    sql!(
        "INSERT INTO mls_files (room, name, commit_seq, size, data) VALUES ($1, $2, $3, $4, $5)
         ON CONFLICT (room, name) DO UPDATE SET commit_seq = $3, size = $4, data = excluded.data",
        room,
        name.column(),
        commit,
        data.0.len(),
        data.0,
    )
}

pub(super) fn remove_files_of(room: RoomKey, did: Did) -> Sql {
    let [welcome, offer] = [FileName::Welcome(did), FileName::Offer(did)].map(FileName::column);
    sql!("DELETE FROM mls_files WHERE room = $1 AND name IN ($2, $3)", room, welcome, offer)
}
