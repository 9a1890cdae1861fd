//! Erases a room: its row and key at once, and the rest in steps small enough to share a commit with live rooms.

use super::entries::BYTES_DELETED_AT_ONCE;
use super::sql::{Sql, sql};
use super::{RoomKey, Store, StoreError};

/// Every table that holds a room's rows, with the column that follows `room` in its primary key.
const TABLES: [(&str, &str); 14] = [
    ("entries", "seq"),
    ("members", "did"),
    ("mls_groups", "commit_seq"),
    ("mls_files", "name"),
    ("requests", "did"),
    ("invites", "id"),
    ("sanctions", "did"),
    ("routes", "did"),
    ("receipts", "receipt"),
    ("flows", "flow"),
    ("turns", "seq"),
    ("missions", "mission"),
    ("mission_parts", "mission"),
    ("memory", "name"),
];

impl Store {
    /// Up to `size` rooms that still have rows to delete.
    pub(crate) async fn erasures(&self, size: usize) -> Result<Vec<RoomKey>, StoreError> {
        self.read(async |db| db.all(sql!("SELECT room FROM erasures LIMIT $1", size), |row| row.get("room")).await)
            .await
    }
}

pub(super) fn begin(room: RoomKey) -> Vec<Sql> {
    vec![
        sql!(
            "UPDATE tenants SET erased_posts = erased_posts + (SELECT posts FROM entries WHERE room = $1 ORDER BY seq DESC LIMIT 1)
             WHERE tenant = (SELECT tenant FROM rooms WHERE room = $1)",
            room
        ),
        sql!("DELETE FROM rooms WHERE room = $1", room),
        sql!("INSERT INTO erasures (room) VALUES ($1) ON CONFLICT DO NOTHING", room),
    ]
}

pub(super) fn step(room: RoomKey) -> Vec<Sql> {
    let deletions = TABLES.map(|(table, key)| {
        let first = format!("SELECT {key} FROM {table} WHERE room = $1 ORDER BY {key} LIMIT 1000");
        let delete = format!("DELETE FROM {table} WHERE room = $1 AND {key} IN ({first})");
        if table != "entries" {
            return delete;
        }
        let start = "SELECT bytes FROM entries WHERE room = $1 ORDER BY seq LIMIT 1";
        format!("{delete} AND bytes <= ({start}) + {BYTES_DELETED_AT_ONCE}")
    });
    let all_empty =
        TABLES.map(|(table, _)| format!("NOT EXISTS (SELECT 1 FROM {table} WHERE room = $1)")).join(" AND ");
    let finish = format!("DELETE FROM erasures WHERE room = $1 AND {all_empty}");
    deletions.into_iter().chain([finish]).map(|text| Sql::composed(text).bind(&room)).collect()
}
