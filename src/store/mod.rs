//! All SQL, for Postgres and SQLite alike.
//!
//! Reads go through a pool. Every write goes through one [group commit](commit), so that a slow disk costs latency and
//! not throughput; the price is that one connection's speed bounds a node's writes.

mod audit;
pub(crate) mod backup;
mod commit;
mod entries;
mod erasure;
mod failure;
mod flows;
mod fold;
mod idempotency;
mod invites;
mod keystates;
mod leases;
mod members;
mod memory;
mod missions;
mod mls;
mod open;
mod pooler;
mod receipts;
mod records;
mod rooms;
mod routes;
mod serial;
mod settings;
mod sql;
mod tenants;
mod tokens;
mod value;
mod vault;
mod write;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use audit::AuditEntry;
pub(crate) use entries::{EntryRow, LoopCount, Stretch, Tip};
pub(crate) use idempotency::{Attempt, AttemptKey};
pub(crate) use invites::Invite;
pub(crate) use leases::{Claim, Claimed, Node, NodeId, NodeState, Ownership};
pub(crate) use members::{Member, Request, Roster, Sanction};
pub(crate) use missions::MissionWrite;
pub(crate) use mls::{FileName, MlsFile};
pub(crate) use open::{Address, Location, SqliteFile};
pub(crate) use receipts::{Accepted, Outcome, Receipt};
pub(crate) use records::{Record, RecordKey, Timed};
use roomhub_protocol::room::Name;
use roomhub_protocol::room::mls::Status;
use roomhub_protocol::{Did, Identity, Reason, Refusal};
pub(crate) use rooms::{Listing, Room, RoomKey, RoomLimits};
pub(crate) use routes::{Health, Progress, Routing};
pub(crate) use serial::Serial;
pub(crate) use tenants::{Quotas, Tenant, TenantId, Usage};
pub(crate) use tokens::{Scope, Token};
use tokio::sync::{Semaphore, mpsc};
pub(crate) use vault::MasterKey;
pub(crate) use write::{Change, Chore, RoomWrite};

use self::sql::{Connection, Pool, sql};

/// After this a silent database counts as unreachable.
const PATIENCE: Duration = Duration::from_secs(10);

/// A handle on the database.
#[derive(Clone)]
pub(crate) struct Store(Arc<Inner>);

struct Inner {
    readers: Pool,
    writer: Pool,
    /// For renewing the lease, which must not wait behind other work.
    heartbeat: Pool,
    fence: leases::Fence,
    commits: mpsc::UnboundedSender<commit::Job>,
    /// Keeps readers who are catching up from taking every connection.
    catch_ups: Semaphore,
    /// The same for strangers' searches, each of which may look at every public room.
    searches: Semaphore,
    master_key: MasterKey,
}

/// Why the store did not do something. After a failed write, it may or may not have happened.
#[derive(Debug, thiserror::Error)]
pub(crate) enum StoreError {
    #[error(transparent)]
    Database(#[from] sqlx::Error),
    #[error("the database did not answer in time")]
    TimedOut,
    #[error("the group commit failed")]
    NotCommitted,
    #[error("a stored value of `{0}` cannot be read")]
    Corrupt(&'static str),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        tracing::warn!(%error, "the store failed a request");
        unavailable()
    }
}

/// The refusal for a request whose outcome the hub cannot tell.
pub(crate) fn unavailable() -> Refusal {
    Refusal::new(Reason::Unavailable, "the hub cannot serve this room just now; send the same message again")
        .retry_in(Duration::from_millis(500))
}

pub(crate) fn no_such_room() -> Refusal {
    Refusal::new(Reason::WrongRecipient, "this hub has no such room; check its id, or it may have been erased")
}

/// All that a room needs to wake. It holds nothing of the log but its tip and the last minutes' receipts.
pub(crate) struct Snapshot {
    pub identity: Arc<Identity>,
    pub room: Room,
    pub tip: Tip,
    pub members: Vec<Arc<Member>>,
    pub requests: Vec<Request>,
    pub invites: Vec<Invite>,
    pub sanctions: Vec<(Did, Sanction)>,
    pub routes: Vec<Arc<Routing>>,
    pub mls: Status,
    pub accepted: Vec<Accepted>,
}

/// What has become of a room since one of its entries.
pub(crate) enum Since {
    Nothing,
    Grown { tip: Tip, name: Name, members: Vec<Arc<Member>>, is_closed: bool },
    Erased,
}

impl Store {
    /// The room `did`, if there is one.
    pub(crate) async fn load(&self, did: Did, now: u64) -> Result<Option<Snapshot>, StoreError> {
        let master_key = &self.0.master_key;
        self.read(async |db| {
            // The tip comes first. If a write whose outcome was unknown lands during the other reads, the room then
            // holds an old tip, and its next entry is fenced off. Most rooms have none of the last four, and asking here
            // is cheaper than four queries that find nothing.
            let found = sql!(
                "SELECT rooms.*, seq, at, hash, bytes, posts, loop_guard,
                    EXISTS (SELECT 1 FROM requests WHERE room = rooms.room) AS requests,
                    EXISTS (SELECT 1 FROM invites WHERE room = rooms.room) AS invites,
                    EXISTS (SELECT 1 FROM sanctions WHERE room = rooms.room) AS sanctions,
                    EXISTS (SELECT 1 FROM routes WHERE room = rooms.room) AS routes
                 FROM rooms, (SELECT seq, at, hash, bytes, posts, loop_guard FROM entries
                    WHERE room = (SELECT room FROM rooms WHERE did = $1) ORDER BY seq DESC LIMIT 1) AS tip
                 WHERE did = $1",
                did
            );
            let Some(which) = db.one(found, Ok).await? else { return Ok(None) };
            let ((room, identity), tip) = (rooms::with_identity(&which, master_key)?, entries::tip_in(&which)?);
            let key = room.key;
            Ok(Some(Snapshot {
                identity: Arc::new(identity),
                mls: mls::status(db, &room).await?,
                room,
                tip,
                members: members::members(db, key).await?,
                requests: if which.get("requests")? {
                    members::requests(db, master_key, key).await?
                } else {
                    Vec::new()
                },
                invites: if which.get("invites")? { invites::live(db, key, now).await? } else { Vec::new() },
                sanctions: if which.get("sanctions")? { members::sanctions(db, key, now).await? } else { Vec::new() },
                routes: if which.get("routes")? { routes::all(db, master_key, key).await? } else { Vec::new() },
                accepted: receipts::recent(db, key, now).await?,
            }))
        })
        .await
    }

    /// What a feed knows of the room `did` apart from its entries, if the log has grown past `seq`.
    pub(crate) async fn audience_since(&self, did: Did, seq: u64) -> Result<Since, StoreError> {
        self.read(async |db| {
            let Some((key, tip)) = entries::tip(db, did).await? else { return Ok(Since::Erased) };
            if tip.seq <= seq {
                return Ok(Since::Nothing);
            }
            let Some((room, _)) = rooms::find(db, &self.0.master_key, did).await? else { return Ok(Since::Erased) };
            let members = members::members(db, key).await?;
            // A room that closed after `tip` has entries that its readers must still get.
            let is_closed = room.closed_at.is_some() && entries::tip(db, did).await? == Some((key, tip));
            Ok(Since::Grown { tip, name: room.name, members, is_closed })
        })
        .await
    }

    /// Whether the database answers.
    pub(crate) async fn ping(&self) -> Result<(), StoreError> {
        self.read(async |db| db.execute(sql!("SELECT 1 FROM hub")).await).await
    }

    /// Whether the store's secrets have moved to another master key since it was opened.
    pub(crate) async fn key_is_retired(&self) -> Result<bool, StoreError> {
        let other = sql!("SELECT 1 FROM hub WHERE master_key_id <> $1", self.0.master_key.id());
        self.read(async |db| Ok(db.one(other, |_| Ok(())).await?.is_some())).await
    }

    /// How many connections are in use, how many are idle, and how many there may be.
    pub(crate) fn connections(&self) -> [u32; 3] {
        let (readers, writer) = (self.0.readers.connections(), self.0.writer.connections());
        std::array::from_fn(|place| readers[place] + writer[place])
    }

    /// Closes the connections, once nothing more will be written.
    pub(crate) async fn close(&self) {
        tokio::join!(self.0.readers.close(), self.0.writer.close(), self.0.heartbeat.close());
    }

    async fn read<T>(
        &self,
        query: impl AsyncFnOnce(&mut Connection) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        read_within(&self.0.readers, PATIENCE, query).await
    }
}

async fn read_within<T>(
    pool: &Pool,
    patience: Duration,
    query: impl AsyncFnOnce(&mut Connection) -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    let mut db = tokio::time::timeout(patience, pool.acquire()).await.map_err(|_| StoreError::TimedOut)??;
    let Ok(result) = tokio::time::timeout(patience, query(&mut db)).await else {
        db.discard();
        return Err(StoreError::TimedOut);
    };
    result
}
