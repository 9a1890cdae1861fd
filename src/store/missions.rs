//! Missions: a row for lists and deadlines, and one for each part, so that a step writes only what it changed.

use std::sync::Arc;

use roomhub_protocol::json;
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::work::mission::{Mission, MissionSummary, Request};
use serde::Serialize;

use super::sql::{Connection, Sql, sql};
use super::{RoomKey, Store, StoreError};

/// Enough for most steps, and few enough that a statement for each number stays prepared.
const PARTS_AT_ONCE: usize = 4;

/// A mission after some steps, and as it was before them.
#[derive(Debug, Clone)]
pub(crate) struct MissionWrite {
    pub number: u64,
    pub before: Option<Arc<Mission>>,
    pub after: Arc<Mission>,
    /// Marks a new mission as made by one call of the operator's.
    pub attempt: Option<Hash>,
}

/// Those of `after` that are new or were replaced, each with its place.
fn changed<'a, T>(before: &'a [Arc<T>], after: &'a [Arc<T>]) -> impl Iterator<Item = (usize, &'a T)> {
    let is_changed = |(place, part): &(usize, &Arc<T>)| before.get(*place).is_none_or(|old| !Arc::ptr_eq(old, part));
    after.iter().enumerate().filter(is_changed).map(|(place, part)| (place, &**part))
}

impl MissionWrite {
    /// The requests that these steps closed. A closed one never changes again.
    pub(crate) fn closed_requests(&self) -> impl Iterator<Item = &Request> {
        self.changed_requests().map(|(_, request)| request).filter(|request| !request.is_open())
    }

    fn changed_requests(&self) -> impl Iterator<Item = (usize, &Request)> {
        changed(self.before.as_ref().map_or(&[], |before| &before.requests), &self.after.requests)
    }

    pub(super) fn statements(&self, room: RoomKey) -> Vec<Sql> {
        let (before, after) = (self.before.as_deref(), &*self.after);
        let mut statements = vec![sql!(
            "INSERT INTO missions (room, mission, status, due_at, ended, summary, attempt)
             VALUES ($1, $2, $3, $4, $5, $6, $7)
             ON CONFLICT (room, mission) DO UPDATE SET status = $3, due_at = $4, ended = $5, summary = $6",
            room,
            self.number,
            after.status().to_string(),
            after.leases().min(),
            after.charter.ended,
            json::text(&after.summary()),
            self.attempt,
        )];
        let charter = changed(
            before.map_or(&[], |before| std::slice::from_ref(&before.charter)),
            std::slice::from_ref(&after.charter),
        );
        let packages = changed(before.map_or(&[], |before| &before.packages), &after.packages);
        let parts = (charter.map(|part| Part::new("charter", part)))
            .chain(packages.map(|part| Part::new("package", part)))
            .chain(self.changed_requests().map(|part| Part::new("request", part)));
        statements.extend(parts.collect::<Vec<_>>().chunks(PARTS_AT_ONCE).map(|parts| self.put(room, parts)));
        statements
    }

    fn put(&self, room: RoomKey, parts: &[Part]) -> Sql {
        let row = |first: usize| format!("($1, $2, ${first}, ${}, ${})", first + 1, first + 2);
        let rows: Vec<_> = (1..=parts.len()).map(|number| row(3 * number)).collect();
        let text = format!(
            "INSERT INTO mission_parts (room, mission, kind, place, record) VALUES {}
             ON CONFLICT (room, mission, kind, place) DO UPDATE SET record = excluded.record",
            rows.join(", ")
        );
        let statement = Sql::composed(text).bind(&room).bind(&self.number);
        parts.iter().fold(statement, |statement, part| statement.bind(&part.kind).bind(&part.place).bind(&part.record))
    }
}

/// A row of `mission_parts`.
struct Part {
    kind: String,
    place: usize,
    record: String,
}

impl Part {
    fn new(kind: &str, (place, part): (usize, &impl Serialize)) -> Self {
        Self { kind: kind.into(), place, record: json::text(part) }
    }
}

/// A mission goes with the entry that ended it.
pub(super) fn prune(room: RoomKey, through: u64) -> [Sql; 2] {
    [
        sql!(
            "DELETE FROM mission_parts
             WHERE room = $1 AND mission IN (SELECT mission FROM missions WHERE room = $1 AND ended <= $2)",
            room,
            through
        ),
        sql!("DELETE FROM missions WHERE room = $1 AND ended <= $2", room, through),
    ]
}

/// In one statement, so that its parts are of one moment.
pub(super) async fn find(db: &mut Connection, room: RoomKey, number: u64) -> Result<Option<Mission>, StoreError> {
    let parts = sql!(
        "SELECT kind, record FROM mission_parts WHERE room = $1 AND mission = $2 ORDER BY kind, place",
        room,
        number
    );
    let (mut charter, mut packages, mut requests) = (None, Vec::new(), Vec::new());
    for row in db.all(parts, Ok).await? {
        match row.get::<String>("kind")?.as_str() {
            "charter" => charter = Some(row.json("record")?),
            "package" => packages.push(row.json("record")?),
            _ => requests.push(row.json("record")?),
        }
    }
    Ok(charter.map(|charter| Mission { charter, packages, requests }))
}

impl Store {
    pub(crate) async fn mission(&self, room: RoomKey, number: u64) -> Result<Option<Mission>, StoreError> {
        let _turn = self.0.catch_ups.acquire().await;
        self.read(async |db| find(db, room, number).await).await
    }

    /// The mission that `attempt` made. It is asked only after a call was cut off, and has no index.
    pub(crate) async fn mission_made_by(&self, room: RoomKey, attempt: Hash) -> Result<Option<Mission>, StoreError> {
        let made = sql!("SELECT mission FROM missions WHERE room = $1 AND attempt = $2", room, attempt);
        match self.read(async |db| db.one(made, |row| row.get("mission")).await).await? {
            Some(number) => self.mission(room, number).await,
            None => Ok(None),
        }
    }

    /// Up to `size` missions from before the one with the number `before`, newest first.
    pub(crate) async fn missions(
        &self,
        room: RoomKey,
        only_active: bool,
        before: u64,
        size: usize,
    ) -> Result<List<MissionSummary>, StoreError> {
        let filter = if only_active { "AND ended IS NULL" } else { "" };
        let text = format!("SELECT mission, summary FROM missions WHERE room = $1 AND mission < $2 {filter}");
        let newest = Sql::composed(text).bind(&room).bind(&before).then("ORDER BY mission DESC LIMIT ?", &(size + 1));
        let summary = |row: super::sql::Row| Ok((row.get::<u64>("mission")?, row.json("summary")?));
        Ok(List::take(self.read(async |db| db.all(newest, summary).await).await?, size))
    }
}
