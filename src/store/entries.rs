//! The log: one row an entry, whatever the room's size.

use std::sync::Arc;

use roomhub_protocol::Did;
use roomhub_protocol::room::page::{Hash, MAX_PAGE_BYTES, Slot};
use serde::{Deserialize, Serialize};

use super::fold::Fold;
use super::sql::{Connection, Row, Sql, columns, sql};
use super::{NodeId, Receipt, Room, RoomKey, Store, StoreError};

/// The most rows that one read looks at.
const ROWS_AT_ONCE: u64 = 1000;
/// About the most that one step of pruning or erasing deletes, since every room's commit waits for it.
pub(super) const BYTES_DELETED_AT_ONCE: u64 = 2 << 20;
/// The most rows in one of SQLite's inserts.
const SQLITE_ROWS_AT_ONCE: usize = 64;

/// Where a log stands after one of its entries.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tip {
    pub seq: u64,
    pub at: u64,
    pub hash: Hash,
    /// The size of all lines so far, which lets a read ask for a page's worth.
    pub bytes: u64,
    /// How many of the entries so far are posts.
    pub posts: u64,
    /// Rides on each entry so that it survives sleep and crashes without a write of its own.
    pub loop_count: Option<LoopCount>,
}

/// How long programs have been answering each other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LoopCount {
    pub turns: u32,
    /// When the latest turn was taken.
    pub at: u64,
    /// The end of the latest speaker's DID, which is enough to tell speakers apart.
    pub speaker: [u8; 12],
}

columns!(Bytes(Vec<u8>): LoopCount =>
|count| [&count.turns.to_be_bytes()[..], &count.at.to_be_bytes(), &count.speaker].concat(),
|stored| {
    let (turns, rest) = stored.split_first_chunk()?;
    let (at, speaker) = rest.split_first_chunk()?;
    Some(LoopCount { turns: u32::from_be_bytes(*turns), at: u64::from_be_bytes(*at), speaker: speaker.try_into().ok()? })
});

/// An entry on its way into the store.
#[derive(Debug)]
pub(crate) struct EntryRow {
    pub tip: Tip,
    pub line: Arc<str>,
    pub receipt: Option<Receipt>,
}

/// What the store has after a reader's cursor.
pub(crate) enum Stretch {
    /// At least one entry, each with the chain's hash after it.
    Entries {
        prev: Hash,
        entries: Vec<(Slot<Arc<str>>, Hash)>,
    },
    Pruned {
        first_seq: u64,
    },
    /// The room has been erased.
    Gone,
}

pub(super) async fn tip(db: &mut Connection, did: Did) -> Result<Option<(RoomKey, Tip)>, StoreError> {
    let last = sql!(
        "SELECT room, seq, at, hash, bytes, posts, loop_guard FROM entries
         WHERE room = (SELECT room FROM rooms WHERE did = $1) ORDER BY seq DESC LIMIT 1",
        did
    );
    db.one(last, |row| Ok((row.get("room")?, tip_in(&row)?))).await
}

pub(super) fn tip_in(row: &Row) -> Result<Tip, StoreError> {
    let (seq, at, hash, bytes) = (row.get("seq")?, row.get("at")?, row.get("hash")?, row.get("bytes")?);
    Ok(Tip { seq, at, hash, bytes, posts: row.get("posts")?, loop_count: row.get("loop_guard")? })
}

impl Store {
    /// About a page of the entries after `after`, and none past `through`, which is committed.
    pub(crate) async fn stretch(
        &self,
        room: RoomKey,
        did: Did,
        after: u64,
        through: u64,
    ) -> Result<Stretch, StoreError> {
        let _turn = self.0.catch_ups.acquire().await;
        let rows = sql!(
            "SELECT seq, hash, digest, CASE WHEN seq > $2 THEN line END AS line FROM entries
             WHERE room = $1 AND seq BETWEEN $2 AND $3
               AND (seq <= $2 + 1 OR bytes <= $4 + COALESCE((SELECT bytes FROM entries WHERE room = $1 AND seq = $2), 0))
             ORDER BY seq",
            room,
            after,
            through.min(after + ROWS_AT_ONCE),
            MAX_PAGE_BYTES
        );
        self.read(async |db| {
            let rows = db.all(rows, |row| Ok((row.get::<u64>("seq")?, slot(&row)?, row.get::<Hash>("hash")?))).await?;
            let mut rows = rows.into_iter().peekable();
            let anchor = rows.next_if(|(seq, ..)| *seq == after).map(|(.., hash)| hash);
            let prev = anchor.or((after == 0).then(|| Hash::genesis(did)));
            let unbroken = rows
                .zip(after + 1..)
                .map_while(|((seq, slot, hash), next)| Some((slot.filter(|_| seq == next)?, hash)));
            let entries: Vec<_> = unbroken.collect();
            if let Some(prev) = prev.filter(|_| !entries.is_empty()) {
                return Ok(Stretch::Entries { prev, entries });
            }
            match db.one(sql!("SELECT first_seq FROM rooms WHERE room = $1", room), |row| row.get("first_seq")).await? {
                Some(first_seq) if first_seq > after + 1 => Ok(Stretch::Pruned { first_seq }),
                Some(_) => Err(StoreError::Corrupt("entries")),
                None => Ok(Stretch::Gone),
            }
        })
        .await
    }

    pub(crate) async fn tip(&self, did: Did) -> Result<Option<Tip>, StoreError> {
        self.read(async |db| Ok(tip(db, did).await?.map(|(_, tip)| tip))).await
    }

    /// The line of one entry, unless it is erased, pruned or yet to come.
    pub(crate) async fn line(&self, did: Did, seq: u64) -> Result<Option<Arc<str>>, StoreError> {
        let entry = sql!(
            "SELECT line FROM entries WHERE room = (SELECT room FROM rooms WHERE did = $1) AND seq = $2",
            did,
            seq
        );
        self.read(async |db| Ok(db.one(entry, |row| line(&row)).await?.flatten())).await
    }

    /// Where the log stood after each of the oldest entries that a room keeps: one batch of pruning.
    pub(crate) async fn oldest(
        &self,
        &Room { key: room, first_seq, pruned_bytes, .. }: &Room,
    ) -> Result<Vec<Tip>, StoreError> {
        let oldest = sql!(
            "SELECT seq, at, hash, bytes, posts, loop_guard FROM entries WHERE room = $1 AND seq BETWEEN $2 AND $3
               AND (seq = $2 OR bytes <= $4) ORDER BY seq",
            room,
            first_seq,
            first_seq + ROWS_AT_ONCE - 1,
            pruned_bytes + BYTES_DELETED_AT_ONCE
        );
        self.read(async |db| db.all(oldest, |row| tip_in(&row)).await).await
    }
}

pub(super) fn line(row: &Row) -> Result<Option<Arc<str>>, StoreError> {
    let text = |bytes| str::from_utf8(bytes).map(Arc::from).map_err(|_| StoreError::Corrupt("line"));
    row.bytes("line")?.map(text).transpose()
}

fn slot(row: &Row) -> Result<Option<Slot<Arc<str>>>, StoreError> {
    Ok(match line(row)? {
        Some(line) => Some(Slot::Line(line)),
        None => row.get::<Option<Hash>>("digest")?.map(|digest| Slot::Erased { digest }),
    })
}

/// Whether [`insert`] takes this many rows in a single statement.
pub(super) fn inserts_at_once(db: &Connection, rows: usize) -> bool {
    matches!(db, Connection::Postgres(_)) || sqlite_chunk(rows) == rows
}

/// Powers of two keep the number of prepared statements small.
fn sqlite_chunk(rows: usize) -> usize {
    1 << rows.clamp(1, SQLITE_ROWS_AT_ONCE).ilog2()
}

/// The bulk insert, which is the one statement that differs between the stores. On Postgres it also holds `lease` and
/// runs `rider`, which saves their round trips.
pub(super) async fn insert(
    db: &mut Connection,
    mut rows: &[(RoomKey, &EntryRow)],
    lease: Option<NodeId>,
    rider: Fold,
) -> Result<(), StoreError> {
    use super::sql::ToColumn as _;
    const INTO: &str = "INSERT INTO entries (room, seq, at, bytes, posts, hash, receipt, loop_guard, line)";

    if let Connection::Postgres(db) = db
        && !rows.is_empty()
    {
        let integers = |field: fn(&Tip) -> u64| rows.iter().map(|(_, row)| field(&row.tip) as i64).collect::<Vec<_>>();
        let held = "WHERE (SELECT $10::BIGINT IS NULL OR hold_lease($10))";
        rider
            .with(Sql::composed(format!("{INTO} SELECT * FROM unnest($1, $2, $3, $4, $5, $6, $7, $8, $9) {held}")))
            .into_postgres()
            .bind(rows.iter().map(|(room, _)| room.0).collect::<Vec<_>>())
            .bind(integers(|tip| tip.seq))
            .bind(integers(|tip| tip.at))
            .bind(integers(|tip| tip.bytes))
            .bind(integers(|tip| tip.posts))
            .bind(rows.iter().map(|(_, row)| &row.tip.hash.0[..]).collect::<Vec<_>>())
            .bind(rows.iter().map(|(_, row)| row.receipt.to_column().into_bytes()).collect::<Vec<_>>())
            .bind(rows.iter().map(|(_, row)| row.tip.loop_count.to_column().into_bytes()).collect::<Vec<_>>())
            .bind(rows.iter().map(|(_, row)| row.line.as_bytes()).collect::<Vec<_>>())
            .bind(lease.map(i64::from))
            .execute(&mut **db)
            .await?;
        return Ok(());
    }

    while let Some(chunk) = rows.split_off(..sqlite_chunk(rows.len())) {
        let values = vec!["(?, ?, ?, ?, ?, ?, ?, ?, ?)"; chunk.len()].join(", ");
        let statement = chunk.iter().fold(Sql::composed(format!("{INTO} VALUES {values}")), |sql, (room, row)| {
            let Tip { seq, at, hash, bytes, posts, loop_count } = &row.tip;
            let sql = sql.bind(room).bind(seq).bind(at).bind(bytes).bind(posts).bind(hash);
            sql.bind(&row.receipt).bind(loop_count).bind(row.line.as_bytes())
        });
        db.execute(statement).await?;
    }
    Ok(())
}

pub(super) fn redact(room: RoomKey, seq: u64, digest: Hash) -> Sql {
    sql!(
        "UPDATE entries SET line = NULL, receipt = NULL, digest = $3 WHERE room = $1 AND seq = $2 AND line IS NOT NULL",
        room,
        seq,
        digest
    )
}

/// Deletes the old anchor and the pruned rows but the last, which is emptied and becomes the anchor.
pub(super) fn prune(room: RoomKey, first_seq: u64, through: u64) -> [Sql; 2] {
    [
        sql!("DELETE FROM entries WHERE room = $1 AND seq >= $2 AND seq < $3", room, first_seq - 1, through),
        sql!(
            "UPDATE entries SET line = NULL, receipt = NULL, digest = NULL WHERE room = $1 AND seq = $2",
            room,
            through
        ),
    ]
}
