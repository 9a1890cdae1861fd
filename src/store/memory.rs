//! Rooms' memory. A value lives only here, so one that is overwritten is gone.

use roomhub_protocol::json;
use roomhub_protocol::work::Key;
use roomhub_protocol::work::memory::Remembered;

use super::sql::{Connection, Sql, sql};
use super::{RoomKey, Store, StoreError};

pub(super) fn put(room: RoomKey, key: &Key, remembered: &Remembered) -> Sql {
    sql!(
        "INSERT INTO memory (room, name, record) VALUES ($1, $2, $3) ON CONFLICT (room, name) DO UPDATE SET record = $3",
        room,
        key,
        json::text(remembered),
    )
}

pub(super) async fn find(db: &mut Connection, room: RoomKey, key: &str) -> Result<Remembered, StoreError> {
    let by_key = sql!("SELECT record FROM memory WHERE room = $1 AND name = $2", room, key.to_owned());
    Ok(db.one(by_key, |row| row.json("record")).await?.unwrap_or_default())
}

impl Store {
    pub(crate) async fn remembered(&self, room: RoomKey, key: &str) -> Result<Remembered, StoreError> {
        self.read(async |db| find(db, room, key).await).await
    }
}
