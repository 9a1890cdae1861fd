//! What came of creations that had an `Idempotency-Key`, for a day.
//!
//! An answer may hold an invite's link or a token, which the hub must not be able to give away. So each record is sealed
//! under a key made from the caller's own bearer token, of which the hub keeps only a hash.

use roomhub_protocol::json;
use roomhub_protocol::room::page::Hash;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::sql::{Row, Sql, sql};
use super::vault::Cipher;
use super::{Store, StoreError, TenantId};

const KEPT_MS: u64 = 24 * 3600 * 1000;

/// A bearer token and an `Idempotency-Key`, hashed.
#[derive(Clone, Copy)]
pub(crate) struct AttemptKey(Hash);

/// One creation, from before it is tried.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Attempt {
    /// Of the path and the body.
    pub request: Hash,
    /// All that is random in the creation comes from this, so trying again after a crash makes the same thing.
    pub seed: Hash,
    pub answer: Option<Value>,
}

impl AttemptKey {
    pub(crate) fn new(bearer: &str, key: &[u8]) -> Self {
        Self(Hash::of([b"roomhub idempotency:", bearer.as_bytes(), b"\n", key].concat()))
    }

    /// Names the record without opening it.
    pub(crate) fn id(self) -> Hash {
        Hash::of(self.0.0)
    }
}

impl std::fmt::Debug for AttemptKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.id().fmt(formatter)
    }
}

impl Store {
    pub(crate) async fn attempt(&self, key: AttemptKey) -> Result<Option<Attempt>, StoreError> {
        let open = |row: Row| {
            let opened = Cipher::new(key.0.0).open(b"", &row.get::<Vec<u8>>("attempt")?)?;
            serde_json::from_slice(&opened).map_err(|_| StoreError::Corrupt("attempt"))
        };
        self.read(async |db| db.one(sql!("SELECT attempt FROM idempotency_keys WHERE id = $1", key.id()), open).await)
            .await
    }
}

pub(super) fn begin(key: AttemptKey, tenant: Option<&TenantId>, attempt: &Attempt, now: u64) -> Sql {
    sql!(
        "INSERT INTO idempotency_keys (id, at, tenant, attempt) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
        key.id(),
        now,
        tenant,
        seal(key, attempt),
    )
}

pub(super) fn finish(key: AttemptKey, attempt: &Attempt) -> Sql {
    sql!("UPDATE idempotency_keys SET attempt = $2 WHERE id = $1", key.id(), seal(key, attempt))
}

fn seal(key: AttemptKey, attempt: &Attempt) -> Vec<u8> {
    Cipher::new(key.0.0).seal(b"", json::text(attempt).as_bytes())
}

pub(super) fn remove(key: AttemptKey) -> Sql {
    sql!("DELETE FROM idempotency_keys WHERE id = $1", key.id())
}

pub(super) fn expire(now: u64) -> Sql {
    sql!(
        "DELETE FROM idempotency_keys WHERE id IN (SELECT id FROM idempotency_keys WHERE at < $1 LIMIT 10000)",
        now - KEPT_MS
    )
}
