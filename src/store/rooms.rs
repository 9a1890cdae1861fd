//! Rooms, their policy and settings, and the lists of them.

use roomhub_protocol::room::outcome::List;
use roomhub_protocol::room::policy::{History, Policy};
use roomhub_protocol::room::{Name, Topic};
use roomhub_protocol::work::flow::Unfinished;
use roomhub_protocol::{Did, Identity, json};
use serde::{Deserialize, Serialize};

use super::sql::{Connection, Row, Sql, sql};
use super::vault::Owner;
use super::{MasterKey, NodeId, Serial, Store, StoreError, TenantId};

/// A room's number in the store. It makes the log's index a quarter the size that the DID would.
pub(crate) type RoomKey = Serial;

/// A room's row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Room {
    pub key: RoomKey,
    pub did: Did,
    pub tenant: TenantId,
    pub created_at: u64,
    pub name: Name,
    pub topic: Option<Topic>,
    pub policy: Policy,
    pub history: History,
    /// Set exactly when the room is ephemeral.
    pub ttl_seconds: Option<u32>,
    pub retention_seconds: Option<u32>,
    pub limits: RoomLimits,
    pub member_count: usize,
    /// The first entry that is not pruned.
    pub first_seq: u64,
    /// The size of the entries before that one.
    pub pruned_bytes: u64,
    pub suspended: bool,
    pub closed_at: Option<u64>,
    /// No deadline of the room is earlier. It may be too early, which spares each post from moving it.
    pub wake_at: Option<u64>,
    /// Whether a restart must wake the room to go on pushing.
    pub owes_pushes: bool,
    pub unfinished_flows: Unfinished,
    /// How many of its missions' leases are running. Only an ephemeral room counts them.
    pub leases: usize,
    /// What its memory holds.
    pub memory_bytes: u64,
    /// What its unfinished flows and missions count as. Pruning does not take them.
    pub work_bytes: u64,
}

/// The limits that a room sets for itself. Where one is `null`, the hub's applies.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(default)]
pub(crate) struct RoomLimits {
    pub loop_limit: Option<u32>,
    pub post_rate: Option<u32>,
    pub post_burst: Option<u32>,
    pub open_post_rate: Option<u32>,
    pub join_rate: Option<u32>,
    pub max_members: Option<u32>,
    pub max_requests: Option<u32>,
}

/// Which rooms to list.
#[derive(Clone, Copy)]
pub(crate) enum Listing<'a> {
    /// One tenant's rooms or all, whose name or topic holds the text in any letter case, or whose id it is.
    Admin(Option<&'a TenantId>, &'a str),
    /// Those of them that a node of a cluster owns.
    Owned(NodeId, Option<&'a TenantId>, &'a str),
    /// Public rooms that can be used, and whose name or topic holds the text.
    Public(&'a str),
    OwingPushes,
}

impl Store {
    /// The room `did` with its key, without waking it.
    pub(crate) async fn room(&self, did: Did) -> Result<Option<(Room, Identity)>, StoreError> {
        self.read(async |db| find(db, &self.0.master_key, did).await).await
    }

    /// Up to `size` rooms, newest first, starting below `cursor`.
    pub(crate) async fn rooms(
        &self,
        listing: Listing<'_>,
        cursor: Option<RoomKey>,
        size: usize,
    ) -> Result<List<Room>, StoreError> {
        let (filter, tenant, words) = match listing {
            Listing::Admin(tenant, words) | Listing::Owned(_, tenant, words) => ("TRUE", tenant, words.trim()),
            Listing::Public(words) => {
                ("visibility = 'public' AND closed_at IS NULL AND NOT suspended", None, words.trim())
            }
            Listing::OwingPushes => ("owes_pushes", None, ""),
        };
        let owner = if let Listing::Owned(node, ..) = listing { Some(node) } else { None };
        let id = words.parse().or_else(|_| Did::from_room_id(words)).ok();
        let words = Some(words.to_lowercase()).filter(|words| !words.is_empty() && id.is_none());
        let query = Sql::composed(format!("SELECT * FROM rooms WHERE {filter}"))
            .then("AND room < ?", &cursor.unwrap_or(Serial::MAX))
            .and("tenant = ?", tenant)
            .and("did = ?", id.as_ref())
            .and("room IN (SELECT room FROM owners WHERE node = ?)", owner.as_ref())
            // Unlike LIKE, this gives no character of the query a meaning.
            .and("replace(search, ?, '') <> search", words.as_ref())
            .then("ORDER BY room DESC LIMIT ?", &(size + 1));
        let _turn = match listing {
            Listing::Public(_) if words.is_some() => self.0.searches.acquire().await.ok(),
            _ => None,
        };
        let rooms = self.read(async |db| db.all(query, |row| room(&row)).await).await?;
        Ok(List::take(rooms.into_iter().map(|room| (room.key, room)), size))
    }

    /// Up to `size` rooms whose deadline may have come, the longest overdue first.
    pub(crate) async fn due(&self, now: u64, size: usize) -> Result<Vec<Room>, StoreError> {
        let due = sql!("SELECT * FROM rooms WHERE wake_at <= $1 ORDER BY wake_at LIMIT $2", now, size);
        self.read(async |db| db.all(due, |row| room(&row)).await).await
    }
}

pub(super) async fn find(
    db: &mut Connection,
    key: &MasterKey,
    did: Did,
) -> Result<Option<(Room, Identity)>, StoreError> {
    db.one(sql!("SELECT * FROM rooms WHERE did = $1", did), |row| with_identity(&row, key)).await
}

pub(super) fn with_identity(row: &Row, key: &MasterKey) -> Result<(Room, Identity), StoreError> {
    let room = room(row)?;
    let seed = key.open(Owner(room.key, room.did), &row.get::<Vec<u8>>("sealed_seed")?)?;
    Ok((room, Identity::from_seed(seed.try_into().map_err(|_| StoreError::Corrupt("sealed_seed"))?)))
}

fn room(row: &Row) -> Result<Room, StoreError> {
    Ok(Room {
        key: row.get("room")?,
        did: row.get("did")?,
        tenant: row.get("tenant")?,
        created_at: row.get("created_at")?,
        name: row.get("name")?,
        topic: row.get("topic")?,
        policy: Policy {
            visibility: row.get("visibility")?,
            lifetime: row.get("lifetime")?,
            join: row.get("join_policy")?,
            confidentiality: row.get("confidentiality")?,
        },
        history: row.get("history")?,
        ttl_seconds: row.get("ttl_seconds")?,
        retention_seconds: row.get("retention_seconds")?,
        limits: row.json("limits")?,
        member_count: row.get("member_count")?,
        first_seq: row.get("first_seq")?,
        pruned_bytes: row.get("pruned_bytes")?,
        suspended: row.get("suspended")?,
        closed_at: row.get("closed_at")?,
        wake_at: row.get("wake_at")?,
        owes_pushes: row.get("owes_pushes")?,
        unfinished_flows: row.json("unfinished_flows")?,
        leases: row.get("leases")?,
        memory_bytes: row.get("memory_bytes")?,
        work_bytes: row.get("work_bytes")?,
    })
}

/// The columns that can change, which are `$2` to `$21` in both statements below.
const CHANGING: &str = "visibility, join_policy, history, name, topic, search, ttl_seconds, retention_seconds, limits,
    member_count, first_seq, closed_at, wake_at, owes_pushes, pruned_bytes, suspended, unfinished_flows, leases,
    memory_bytes, work_bytes";
const CHANGING_VALUES: &str =
    "$2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18, $19, $20, $21";

fn with_changing(text: String, room: &Room) -> Sql {
    let search = format!("{}\n{}", room.name, room.topic.as_deref().unwrap_or_default()).to_lowercase();
    sql!(
        sqlx::AssertSqlSafe(text),
        room.key,
        room.policy.visibility,
        room.policy.join,
        room.history,
        room.name,
        room.topic,
        search,
        room.ttl_seconds,
        room.retention_seconds,
        json::text(&room.limits),
        room.member_count,
        room.first_seq,
        room.closed_at,
        room.wake_at,
        room.owes_pushes,
        room.pruned_bytes,
        room.suspended,
        json::text(&room.unfinished_flows),
        room.leases,
        room.memory_bytes,
        room.work_bytes,
    )
}

pub(super) fn insert(key: &MasterKey, room: &Room, identity: &Identity) -> Sql {
    let text = format!(
        "INSERT INTO rooms (room, {CHANGING}, did, tenant, created_at, lifetime, confidentiality, key_id, sealed_seed)
         VALUES ($1, {CHANGING_VALUES}, $22, $23, $24, $25, $26, $27, $28)"
    );
    with_changing(text, room)
        .bind(&room.did)
        .bind(&room.tenant)
        .bind(&room.created_at)
        .bind(&room.policy.lifetime)
        .bind(&room.policy.confidentiality)
        .bind(key.id())
        .bind(&key.seal(Owner(room.key, room.did), identity.seed()))
}

pub(super) fn update(room: &Room) -> Sql {
    with_changing(format!("UPDATE rooms SET ({CHANGING}) = ({CHANGING_VALUES}) WHERE room = $1"), room)
}
