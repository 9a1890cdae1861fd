//! Members' routes, sealed, and how far each has been pushed.

use std::sync::Arc;

use parking_lot::Mutex;
use roomhub_protocol::room::route::Route;
use roomhub_protocol::{Did, json};
use serde::{Deserialize, Serialize};

use super::sql::{Connection, Row, Sql, sql};
use super::vault::Owner;
use super::{MasterKey, RoomKey, StoreError};

/// How many cursors one statement moves.
const CURSORS_AT_ONCE: usize = 64;

/// One member's route. Its push worker advances `progress`, and the room saves that now and then.
#[derive(Debug)]
pub(crate) struct Routing {
    pub did: Did,
    pub route: Route,
    /// Of the membership that the route belongs to.
    pub joined_seq: u64,
    pub context_id: Option<String>,
    pub progress: Mutex<Progress>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    /// The last entry that was dealt with.
    pub cursor: u64,
    pub health: Health,
    /// Nothing more will be pushed: the member is out, and has been told or cannot be.
    pub finished: bool,
}

/// What is known of the endpoint.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Health {
    /// It has answered as an agent or a relay does.
    pub proven: bool,
    /// It takes `SendMessage` and not `message/send`.
    pub speaks_only_v1: bool,
    pub paused: bool,
    pub failing_since: Option<u64>,
    pub last_error: Option<String>,
    pub skipped: u64,
    pub last_skipped: Option<u64>,
    /// The latest entry that the agent itself refused. A later "duplicate" for it is no proof of delivery.
    pub refused_seq: Option<u64>,
    /// The last entry from before the member had a route.
    pub started_after: u64,
}

pub(super) fn seal(key: &MasterKey, owner: Owner, route: &Route) -> Vec<u8> {
    key.seal(owner, json::text(route).as_bytes())
}

pub(super) fn open(key: &MasterKey, owner: Owner, sealed: &[u8]) -> Result<Route, StoreError> {
    serde_json::from_slice(&key.open(owner, sealed)?).map_err(|_| StoreError::Corrupt("sealed_route"))
}

pub(super) async fn all(db: &mut Connection, key: &MasterKey, room: RoomKey) -> Result<Vec<Arc<Routing>>, StoreError> {
    let routing = |row: Row| {
        let did = row.get("did")?;
        Ok(Arc::new(Routing {
            did,
            route: open(key, Owner(room, did), &row.get::<Vec<u8>>("sealed_route")?)?,
            joined_seq: row.get("joined_seq")?,
            context_id: row.get("context_id")?,
            progress: Progress { cursor: row.get("pushed_seq")?, health: row.json("health")?, finished: false }.into(),
        }))
    };
    db.all(sql!("SELECT * FROM routes WHERE room = $1", room), routing).await
}

pub(super) fn put(key: &MasterKey, room: RoomKey, routing: &Routing) -> Sql {
    let progress = routing.progress.lock();
    sql!(
        "INSERT INTO routes (room, did, key_id, sealed_route, joined_seq, context_id, pushed_seq, health)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (room, did)
         DO UPDATE SET key_id = $3, sealed_route = $4, joined_seq = $5, context_id = $6, pushed_seq = $7, health = $8",
        room,
        routing.did,
        key.id(),
        seal(key, Owner(room, routing.did), &routing.route),
        routing.joined_seq,
        routing.context_id,
        progress.cursor,
        json::text(&progress.health),
    )
}

pub(super) fn remove(room: RoomKey, did: Did) -> Sql {
    sql!("DELETE FROM routes WHERE room = $1 AND did = $2", room, did)
}

pub(super) fn save_health(room: RoomKey, did: Did, health: &Health) -> Sql {
    sql!("UPDATE routes SET health = $3 WHERE room = $1 AND did = $2", room, did, json::text(health))
}

/// One post moves every route's cursor, and a round trip for each would hold up the group commit.
pub(super) fn save_cursors(room: RoomKey, cursors: &[(Did, u64)]) -> Vec<Sql> {
    let statement = |chunk: &[(Did, u64)]| {
        // Repeating rows up to a power of two keeps the number of prepared statements small.
        let rows = chunk.len().next_power_of_two();
        let values: Vec<_> = (1..=rows).map(|row| format!("(${}, ${})", 2 * row, 2 * row + 1)).collect();
        let text = format!(
            "WITH moved (did, seq) AS (VALUES {})
             UPDATE routes SET pushed_seq = moved.seq FROM moved WHERE routes.room = $1 AND routes.did = moved.did",
            values.join(", ")
        );
        chunk.iter().cycle().take(rows).fold(Sql::composed(text).bind(&room), |sql, (did, seq)| sql.bind(did).bind(seq))
    };
    cursors.chunks(CURSORS_AT_ONCE).map(statement).collect()
}
