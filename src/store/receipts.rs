//! What a room accepted in the last ten minutes, so that a repeat is recognised across restarts.
//!
//! A post's receipt rides in its entry's row. Only operations, and posts that are erased early, need a row here.

use std::ops::RangeInclusive;

use roomhub_protocol::json;
use roomhub_protocol::message::{Envelope, REPLAY_WINDOW_SECONDS};
use roomhub_protocol::room::outcome::Posted;
use roomhub_protocol::room::page::Hash;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha256};

use super::sql::{Connection, Row, Sql, columns, sql};
use super::{RoomKey, Store, StoreError};

const WINDOW_MS: u64 = REPLAY_WINDOW_SECONDS * 1000;

/// Identifies a message without holding any of it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "Hash", from = "Hash")]
pub(crate) struct Receipt {
    /// From its `messageId`.
    pub id: [u8; 16],
    /// From all that makes a repeat the same message: author, id, `contextId` and text.
    content: [u8; 16],
}

columns!(Bytes(Vec<u8>): Receipt => |receipt| Hash::from(*receipt).0.to_vec(), |stored| Some(Hash(stored.try_into().ok()?).into()));

impl From<Receipt> for Hash {
    fn from(Receipt { id, content }: Receipt) -> Self {
        Self(std::array::from_fn(|place| [id, content].as_flattened()[place]))
    }
}

impl From<Hash> for Receipt {
    fn from(Hash(both): Hash) -> Self {
        Self { id: half(&both), content: half(&both[16..]) }
    }
}

impl Receipt {
    /// The `id` of the receipt of any message with this `messageId`.
    pub(crate) fn id_of(message_id: &str) -> [u8; 16] {
        half(&Hash::of(message_id).0)
    }

    pub(crate) fn of(message: &Envelope) -> Self {
        let id = Hash::of(message.message_id);
        let content = Sha256::new()
            .chain_update(id.0)
            .chain_update(message.from.as_str())
            .chain_update(message.context_id.map_or([0; 32], |context| Hash::of(context).0))
            .chain_update(message.text)
            .finalize();

        Self { id: half(&id.0), content: half(&content) }
    }
}

fn half(hash: &[u8]) -> [u8; 16] {
    std::array::from_fn(|place| hash[place])
}

/// What a message led to.
#[derive(Debug, Clone)]
pub(crate) enum Outcome {
    /// Kept apart because a busy room remembers millions.
    Posted(Posted),
    Json(Box<RawValue>),
}

impl Outcome {
    pub(crate) fn into_json(self) -> Box<RawValue> {
        match self {
            Self::Posted(posted) => json::raw(&posted),
            Self::Json(outcome) => outcome,
        }
    }
}

/// A message that a room accepted.
#[derive(Debug, Clone)]
pub(crate) struct Accepted {
    pub at: u64,
    pub receipt: Receipt,
    /// `None` for a pure read, which is remembered only in memory.
    pub outcome: Option<Outcome>,
}

impl Accepted {
    /// A timestamp is good for 300 whole seconds either way, so the window ends with a whole second too.
    pub(crate) fn is_remembered(&self, now: u64) -> bool {
        self.at >= window_start(now)
    }
}

fn window_start(now: u64) -> u64 {
    now.saturating_sub(WINDOW_MS) / 1000 * 1000
}

impl Store {
    /// When the room last accepted a message with the receipt `id`, and its entry if it was a post.
    ///
    /// An index on ids would slow every post for the sake of a rare question, so this walks back along the log.
    pub(crate) async fn acceptance(
        &self,
        room: RoomKey,
        id: [u8; 16],
        seqs: RangeInclusive<u64>,
    ) -> Result<Option<(u64, Option<u64>)>, StoreError> {
        const ROWS_AT_ONCE: usize = 100_000;
        let same_id = |table| {
            let text = format!("SELECT at, seq FROM {table} WHERE room = $1 AND substr(receipt, 1, 16) = $2");
            Sql::composed(text).bind(&room).bind(&id[..])
        };
        let stretches = seqs.rev().step_by(ROWS_AT_ONCE).map(|last| {
            let stretch = same_id("entries").then("AND seq >= ?", &last.saturating_sub(ROWS_AT_ONCE as u64));
            stretch.then("AND seq <= ? ORDER BY seq DESC LIMIT 1", &last)
        });
        for query in [same_id("receipts").then("ORDER BY at DESC LIMIT ?", &1u32)].into_iter().chain(stretches) {
            let found = self.read(async |db| db.one(query, |row| Ok((row.get("at")?, row.get("seq")?))).await).await?;
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

pub(super) async fn recent(db: &mut Connection, room: RoomKey, now: u64) -> Result<Vec<Accepted>, StoreError> {
    // Times never fall along a log, so the search for the window's start stops at the first old entry.
    let recent = sql!(
        "SELECT at, receipt, outcome, seq, hash FROM receipts WHERE room = $1 AND at >= $2
         UNION ALL
         SELECT at, receipt, NULL, seq, hash FROM entries WHERE room = $1 AND receipt IS NOT NULL
           AND seq > COALESCE((SELECT seq FROM entries WHERE room = $1 AND at < $2 ORDER BY seq DESC LIMIT 1), 0)",
        room,
        window_start(now)
    );
    let read = |row: Row| {
        let outcome = match row.get("seq")? {
            Some(seq) => Outcome::Posted(Posted { seq, hash: row.get("hash")? }),
            None => Outcome::Json(row.json("outcome")?),
        };
        Ok(Accepted { at: row.get("at")?, receipt: row.get("receipt")?, outcome: Some(outcome) })
    };
    db.all(recent, read).await
}

pub(super) fn put(room: RoomKey, accepted: &Accepted) -> Sql {
    let outcome = accepted.outcome.clone().map(|outcome| outcome.into_json().to_string());
    sql!(
        "INSERT INTO receipts (room, at, receipt, outcome) VALUES ($1, $2, $3, $4)",
        room,
        accepted.at,
        accepted.receipt,
        outcome
    )
}

/// Keeps the receipts of entries that are about to be erased. Without them, a replay would post the text again.
pub(super) fn rescue(room: RoomKey, seqs: RangeInclusive<u64>, now: u64) -> Sql {
    sql!(
        "INSERT INTO receipts (room, at, receipt, seq, hash) SELECT room, at, receipt, seq, hash FROM entries
         WHERE room = $1 AND seq BETWEEN $2 AND $3 AND receipt IS NOT NULL AND at >= $4",
        room,
        seqs.start(),
        seqs.end(),
        window_start(now)
    )
}

pub(super) fn expire(now: u64) -> Sql {
    sql!(
        "DELETE FROM receipts
         WHERE (room, receipt, at) IN (SELECT room, receipt, at FROM receipts WHERE at < $1 ORDER BY at LIMIT 20000)",
        window_start(now)
    )
}
