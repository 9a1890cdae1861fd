//! What a room has too much of to hold, and loads by key when a command needs it: flows, missions and memory.

use std::sync::Arc;

use roomhub_protocol::Did;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::work::flow::{Flow, Namesakes};
use roomhub_protocol::work::memory::Remembered;
use roomhub_protocol::work::mission::Mission;
use serde::{Deserialize, Serialize};

use super::sql::{Sql, sql};
use super::{RoomKey, Store, StoreError, flows, memory, missions};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum RecordKey {
    /// The turns whose `messageId` has this hash.
    Name(Hash),
    Timed(Timed),
    Memory(String),
}

/// A record that may have a deadline, by its number.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Timed {
    Flow(u64),
    Mission(u64),
}

#[derive(Debug, Clone)]
pub(crate) enum Record {
    Name(Namesakes),
    Flow(Arc<Flow>),
    Mission(Arc<Mission>),
    Memory(Remembered),
    Absent,
}

impl Store {
    pub(crate) async fn records(
        &self,
        room: RoomKey,
        keys: Vec<RecordKey>,
    ) -> Result<Vec<(RecordKey, Record)>, StoreError> {
        self.read(async |db| {
            let mut records = Vec::new();
            for key in keys {
                let record = match &key {
                    RecordKey::Name(id) => Some(Record::Name(flows::namesakes(db, room, *id).await?)),
                    RecordKey::Timed(Timed::Flow(number)) => {
                        flows::find(db, room, *number).await?.map(|flow| Record::Flow(flow.into()))
                    }
                    RecordKey::Timed(Timed::Mission(number)) => {
                        missions::find(db, room, *number).await?.map(|mission| Record::Mission(mission.into()))
                    }
                    RecordKey::Memory(name) => Some(Record::Memory(memory::find(db, room, name).await?)),
                };
                records.push((key, record.unwrap_or(Record::Absent)));
            }
            Ok(records)
        })
        .await
    }

    /// Up to `size` flows and as many missions, in any room, whose deadline has come.
    pub(crate) async fn overdue(&self, now: u64, size: usize) -> Result<Vec<(Did, Timed)>, StoreError> {
        let due = |timed: Timed| {
            let (table, column, _) = timed.place();
            let text = format!(
                "SELECT did, {column} AS number FROM {table} JOIN rooms USING (room) WHERE due_at <= $1 ORDER BY due_at"
            );
            Sql::composed(text).bind(&now).then("LIMIT ?", &size)
        };
        self.read(async |db| {
            let mut overdue = Vec::new();
            for kind in [Timed::Flow, Timed::Mission] {
                overdue.extend(db.all(due(kind(0)), |row| Ok((row.get("did")?, kind(row.get("number")?)))).await?);
            }
            Ok(overdue)
        })
        .await
    }
}

impl Timed {
    fn place(self) -> (&'static str, &'static str, u64) {
        match self {
            Self::Flow(number) => ("flows", "flow", number),
            Self::Mission(number) => ("missions", "mission", number),
        }
    }

    pub(super) fn drop_deadline(self, room: RoomKey) -> Sql {
        let (table, column, number) = self.place();
        let text = format!("UPDATE {table} SET due_at = NULL WHERE room = $1 AND {column} = $2");
        sql!(sqlx::AssertSqlSafe(text), room, number)
    }
}
