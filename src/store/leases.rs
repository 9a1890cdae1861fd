//! Nodes' leases, and the rooms that they own under them. Only Postgres has these: a lock on SQLite's file keeps it to
//! one process.
//!
//! Each change is one statement, so a node that freezes halfway holds no lock that another needs.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use roomhub_protocol::{Did, Identity};

use super::sql::{Connection, Pool, Row, Sql, columns, sql};
use super::{RoomKey, Serial, Store, StoreError, TenantId, read_within, rooms};

/// Names one lease of one node.
pub(crate) type NodeId = Serial;
/// Names one spell in which a node owns a room.
pub(crate) type Claim = Serial;

/// A process that serves the hub.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Node {
    pub id: NodeId,
    pub name: String,
    /// Names its data directory.
    pub home: Option<String>,
    /// Whether it can share the hub with other nodes.
    pub is_clustered: bool,
    pub version: String,
    pub state: NodeState,
    pub started_at: u64,
    /// In the database's epoch milliseconds.
    pub expires_at: u64,
    /// By the database's clock, when the row was read.
    pub is_lapsed: bool,
}

/// From the best placed to serve to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum NodeState {
    Serving,
    /// It is connected to NATS, and reaches none of the other nodes.
    Isolated,
    /// It cannot reach NATS.
    CutOff,
    Leaving,
}

columns!(Text(String): NodeState => |state| state.to_string(), |stored| stored.parse().ok());

/// A room's key pair, and who owns the room.
#[derive(Clone)]
pub(crate) struct Ownership {
    pub key: RoomKey,
    pub tenant: TenantId,
    pub identity: Arc<Identity>,
    pub node: NodeId,
    pub claim: Claim,
}

/// What came of a claim.
pub(crate) enum Claimed {
    Owned(Ownership),
    /// Nobody owns the room yet, as when the candidate has just begun to leave.
    Vacant,
    NoSuchRoom,
}

/// The lease that each write must show. Without one, as in maintenance and on SQLite, writes are not checked.
#[derive(Clone, Default)]
pub(super) struct Fence(Arc<Mutex<Option<NodeId>>>);

impl Fence {
    pub(super) fn lease(&self) -> Option<NodeId> {
        *self.0.lock()
    }
}

/// Fails the transaction unless `lease` stands, and keeps it standing until the transaction ends.
pub(super) fn hold(lease: NodeId) -> Sql {
    sql!("SELECT hold_lease($1)", lease)
}

impl Store {
    pub(crate) fn has_leases(&self) -> bool {
        matches!(self.0.readers, Pool::Postgres(_))
    }

    /// From now on, writes commit only while `lease` stands.
    pub(crate) fn fence_with(&self, lease: NodeId) {
        *self.0.fence.0.lock() = Some(lease);
    }

    /// Every lease, oldest first.
    pub(crate) async fn nodes(&self) -> Result<Vec<Node>, StoreError> {
        self.read(nodes).await
    }

    /// Gives whether `node` now holds a lease for `span`. It does not while one of its kind cannot share the hub.
    pub(crate) async fn take_lease(&self, node: &Node, span: Duration) -> Result<bool, StoreError> {
        let take = sql!(
            "SELECT take_lease(ROW($1, $2, $3, $4, $5, $6, $7, clock_timestamp() + $8 * INTERVAL '1 ms')::nodes) AS taken",
            node.id,
            node.name,
            node.home,
            node.is_clustered,
            node.version,
            node.state,
            node.started_at,
            span.as_millis() as u64,
        );
        self.read(async |db| Ok(db.one(take, |row| row.get("taken")).await? == Some(true))).await
    }

    /// Extends a lease by `span`, even one that has lapsed. Gives every lease, or `None` if this one has been ended.
    ///
    /// It has a connection of its own and does not wait for the disk, so a busy hub keeps its lease.
    pub(crate) async fn renew_lease(&self, node: &Node, span: Duration) -> Result<Option<Vec<Node>>, StoreError> {
        let renew = sql!(
            "UPDATE nodes SET state = $2, expires_at = clock_timestamp() + $3 * INTERVAL '1 ms' WHERE node = $1
             RETURNING set_config('synchronous_commit', 'off', TRUE)",
            node.id,
            node.state,
            span.as_millis() as u64,
        );
        read_within(&self.0.heartbeat, span / 2, async |db| match db.one(renew, |_| Ok(())).await? {
            Some(()) => nodes(db).await.map(Some),
            None => Ok(None),
        })
        .await
    }

    /// Frees the rooms of a node that is known to have stopped.
    pub(crate) async fn end_lease(&self, node: NodeId) -> Result<(), StoreError> {
        self.read(async |db| db.execute(sql!("SELECT end_lease($1, FALSE)", node)).await).await
    }

    /// The same for one that seemed to have, unless it has renewed its lease since.
    pub(crate) async fn end_lapsed_lease(&self, node: NodeId) -> Result<(), StoreError> {
        self.read(async |db| db.execute(sql!("SELECT end_lease($1, TRUE)", node)).await).await
    }

    /// Who owns the room `did`. If nobody did, `candidate` now does, unless it is leaving or has left.
    pub(crate) async fn claim(&self, did: Did, candidate: NodeId) -> Result<Claimed, StoreError> {
        let owner = |row: Row| Ok((row.get("node")?, row.get("claim")?));
        self.read(async |db| {
            // Another round is needed only when another node's claim, or an erasure, comes between two statements.
            for _ in 0..3 {
                let find =
                    sql!("SELECT rooms.*, node, claim FROM rooms LEFT JOIN owners USING (room) WHERE did = $1", did);
                let read = |row: Row| {
                    let known = row.get::<Option<NodeId>>("node")?.zip(row.get("claim")?);
                    Ok((rooms::with_identity(&row, &self.0.master_key)?, known))
                };
                let Some(((room, identity), mut known)) = db.one(find, read).await? else {
                    return Ok(Claimed::NoSuchRoom);
                };
                if known.is_none() {
                    let claim = sql!(
                        "INSERT INTO owners (room, node, claim) SELECT room, node, $3 FROM rooms, nodes
                         WHERE room = $1 AND node = $2 AND state <> 'leaving' FOR KEY SHARE ON CONFLICT DO NOTHING RETURNING node, claim",
                        room.key,
                        candidate,
                        Claim::new(crate::clock::now_ms()),
                    );
                    known = db.one(claim, owner).await?;
                }
                if let Some((node, claim)) = known {
                    let (key, tenant, identity) = (room.key, room.tenant, Arc::new(identity));
                    return Ok(Claimed::Owned(Ownership { key, tenant, identity, node, claim }));
                }
            }
            Ok(Claimed::Vacant)
        })
        .await
    }

    /// The node of a cluster that owns `room`.
    pub(crate) async fn owner_of(&self, room: RoomKey) -> Result<Option<NodeId>, StoreError> {
        let owner = sql!("SELECT node FROM owners WHERE room = $1", room);
        self.read(async |db| db.one(owner, |row| row.get("node")).await).await
    }

    /// How many rooms a node of a cluster owns.
    pub(crate) async fn count_owned(&self, node: NodeId) -> Result<u64, StoreError> {
        let count = sql!("SELECT count(*) AS rooms FROM owners WHERE node = $1", node);
        self.read(async |db| Ok(db.one(count, |row| row.get("rooms")).await?.unwrap_or_default())).await
    }

    /// Gives rooms up. A repeat, however late it comes, cannot touch a later claim.
    pub(crate) async fn release(&self, claims: &[(RoomKey, Claim)]) -> Result<(), StoreError> {
        let [rooms, claims] = arrays(claims);
        let release = sql!(
            "DELETE FROM owners WHERE (room, claim) IN (SELECT * FROM unnest($1::BIGINT[], $2::BIGINT[]))",
            rooms,
            claims,
        );
        self.read(async |db| db.execute(release).await).await
    }

    /// Which of these rooms have an entry after the one named.
    pub(crate) async fn grown_past(&self, heads: &[(RoomKey, u64)]) -> Result<HashSet<RoomKey>, StoreError> {
        let mut grown = HashSet::new();
        for [rooms, seqs] in heads.chunks(5000).map(arrays) {
            let query = sql!(
                "SELECT room FROM unnest($1::BIGINT[], $2::BIGINT[]) AS heads (room, seq)
                 WHERE seq < (SELECT max(seq) FROM entries WHERE room = heads.room)",
                rooms,
                seqs,
            );
            grown.extend(self.read(async |db| db.all(query, |row| row.get::<RoomKey>("room")).await).await?);
        }
        Ok(grown)
    }

    /// Gives up all the rooms of `node`, which writes to none of them any more, and lets it be given no other.
    pub(crate) async fn release_all(&self, node: NodeId) -> Result<(), StoreError> {
        // The lock waits for the claims that are under way, so that the next statement sees them.
        let leave = sql!(
            "UPDATE nodes SET state = 'leaving' WHERE node = (SELECT node FROM nodes WHERE node = $1 FOR UPDATE)",
            node
        );
        self.read(async |db| {
            db.execute(leave).await?;
            db.execute(sql!("DELETE FROM owners WHERE node = $1", node)).await
        })
        .await
    }
}

/// Pairs of numbers as two of Postgres's array literals.
fn arrays(pairs: &[(impl ToString, impl ToString)]) -> [String; 2] {
    let (firsts, seconds) = pairs.iter().map(|(first, second)| (first.to_string(), second.to_string())).unzip();
    [firsts, seconds].map(|numbers: Vec<_>| format!("{{{}}}", numbers.join(",")))
}

async fn nodes(db: &mut Connection) -> Result<Vec<Node>, StoreError> {
    let node = |row: Row| {
        Ok(Node {
            id: row.get("node")?,
            name: row.get("name")?,
            home: row.get("home")?,
            is_clustered: row.get("clustered")?,
            version: row.get("version")?,
            state: row.get("state")?,
            started_at: row.get("started_at")?,
            expires_at: row.get("expiry")?,
            is_lapsed: row.get("lapsed")?,
        })
    };
    db.all(sql!("SELECT *, expires_at <= clock_timestamp() AS lapsed, (extract(epoch FROM expires_at) * 1000)::BIGINT AS expiry
         FROM nodes ORDER BY node"), node).await
}
