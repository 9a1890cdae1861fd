//! Tenants, their quotas and what they use.

use std::fmt;
use std::str::FromStr;

use roomhub_protocol::room::Name;
use roomhub_protocol::room::outcome::List;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::sql::{Connection, Row, Sql, columns, sql};
use super::{Store, StoreError};

/// A tenant's name in paths and tokens: letters, digits, `-` and `_`, in any letter case.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
#[schema(value_type = String, pattern = "^[A-Za-z0-9_-]{1,64}$")]
pub(crate) struct TenantId(String);

columns!(Text(String): TenantId => |id| id.0.clone(), |stored| Some(TenantId(stored)));

impl Default for TenantId {
    /// The tenant that always exists, so that a small hub need not know of any.
    fn default() -> Self {
        Self("default".into())
    }
}

impl FromStr for TenantId {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'));
        let is_valid = is_plain && (1..=64).contains(&text.len());
        is_valid.then(|| Self(text.to_ascii_lowercase())).ok_or("a tenant's id is 1 to 64 letters, digits, - and _")
    }
}

impl TryFrom<String> for TenantId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for TenantId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[derive(Debug, Clone, Default, Serialize, ToSchema)]
pub(crate) struct Tenant {
    pub id: TenantId,
    #[schema(value_type = String)]
    pub name: Name,
    pub quotas: Quotas,
    /// Epoch milliseconds.
    pub created_at: u64,
    /// Its rooms are being erased, and then it goes too.
    #[serde(skip)]
    pub deleting: bool,
}

/// What a tenant's rooms may use together. `null` is no quota.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct Quotas {
    pub max_rooms: Option<u64>,
    /// Memberships, in all its rooms.
    pub max_members: Option<u64>,
    /// Posts a second, with a burst of ten seconds' worth.
    pub post_rate: Option<u32>,
    /// The size of the entries that its rooms keep.
    pub max_bytes: Option<u64>,
}

/// What a tenant uses now, and how much it has ever posted.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, ToSchema)]
pub(crate) struct Usage {
    pub rooms: u64,
    pub members: u64,
    pub stored_bytes: u64,
    /// Never falls, also when posts are pruned or rooms erased. Bill the difference between two readings.
    pub posts: u64,
}

impl Quotas {
    /// Whether any of them limits what the tenant holds.
    pub(crate) fn are_measured(self) -> bool {
        self.max_rooms.or(self.max_members).or(self.max_bytes).is_some()
    }
}

impl Store {
    pub(crate) async fn tenant(&self, id: &TenantId) -> Result<Option<Tenant>, StoreError> {
        self.read(async |db| db.one(sql!("SELECT * FROM tenants WHERE tenant = $1", id), tenant).await).await
    }

    /// Up to `size` tenants in order of id, of those that are or are not being deleted.
    pub(crate) async fn tenants(
        &self,
        deleting: bool,
        after: Option<TenantId>,
        size: usize,
    ) -> Result<List<Tenant>, StoreError> {
        let rest = sql!(
            "SELECT * FROM tenants WHERE deleting = $1 AND tenant > COALESCE($2, '') ORDER BY tenant LIMIT $3",
            deleting,
            after,
            size + 1
        );
        let tenants = self.read(async |db| db.all(rest, tenant).await).await?;
        Ok(List::take(tenants.into_iter().map(|tenant| (tenant.id.clone(), tenant)), size))
    }

    /// Exact, from the running totals in each room's last entry. No post pays for keeping a tenant's row up to date.
    pub(crate) async fn usage(&self, id: &TenantId) -> Result<Usage, StoreError> {
        let query = |db: &Connection| {
            let last =
                |columns| format!("(SELECT {columns} FROM entries WHERE room = rooms.room ORDER BY seq DESC LIMIT 1)");
            // Only Postgres can take both from one look-up, which is nearly all of the query's time.
            let (bytes, posts, join) = match db {
                Connection::Postgres(_) => (
                    "bytes".into(),
                    "posts".into(),
                    format!("LEFT JOIN LATERAL {} AS tip ON TRUE", last("bytes, posts")),
                ),
                Connection::Sqlite(_) => (last("bytes"), last("posts"), String::new()),
            };
            let text = format!(
                "SELECT COUNT(*) AS rooms, CAST(COALESCE(SUM(member_count), 0) AS BIGINT) AS members,
                    CAST(COALESCE(SUM({bytes} - pruned_bytes + memory_bytes + work_bytes), 0)
                        + COALESCE((SELECT SUM(size) FROM mls_files JOIN rooms USING (room) WHERE tenant = $1), 0) AS BIGINT)
                        AS stored_bytes,
                    CAST(COALESCE(SUM({posts}), 0) + COALESCE((SELECT erased_posts FROM tenants WHERE tenant = $1), 0) AS BIGINT)
                        AS posts
                 FROM rooms {join} WHERE tenant = $1"
            );
            Sql::composed(text).bind(id)
        };
        let usage = |row: Row| {
            let (rooms, members) = (row.get("rooms")?, row.get("members")?);
            Ok(Usage { rooms, members, stored_bytes: row.get("stored_bytes")?, posts: row.get("posts")? })
        };
        self.read(async |db| Ok(db.one_without_jit(query(db), usage).await?.unwrap_or_default())).await
    }

    /// How many rooms and memberships a tenant has, or the whole hub.
    pub(crate) async fn census(&self, tenant: Option<&TenantId>) -> Result<(u64, u64), StoreError> {
        let census = sql!(
            "SELECT COUNT(*) AS rooms, CAST(COALESCE(SUM(member_count), 0) AS BIGINT) AS members
             FROM rooms WHERE $1 IS NULL OR tenant = $1",
            tenant
        );
        let counts = |row: Row| Ok((row.get("rooms")?, row.get("members")?));
        self.read(async |db| Ok(db.one(census, counts).await?.unwrap_or_default())).await
    }
}

fn tenant(row: Row) -> Result<Tenant, StoreError> {
    let quotas = Quotas {
        max_rooms: row.get("max_rooms")?,
        max_members: row.get("max_members")?,
        post_rate: row.get("post_rate")?,
        max_bytes: row.get("max_bytes")?,
    };
    let (id, name) = (row.get("tenant")?, row.get("name")?);
    Ok(Tenant { id, name, quotas, created_at: row.get("created_at")?, deleting: row.get("deleting")? })
}

/// Adds the tenant if it is not there.
pub(super) fn add(tenant: &Tenant) -> Sql {
    let text = "INSERT INTO tenants (tenant, name, max_rooms, max_members, post_rate, max_bytes, created_at)
        VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
    with_settings(text, tenant).bind(&tenant.created_at)
}

pub(super) fn update(tenant: &Tenant) -> Sql {
    let text = "UPDATE tenants SET (name, max_rooms, max_members, post_rate, max_bytes) = ($2, $3, $4, $5, $6) WHERE tenant = $1";
    with_settings(text, tenant)
}

fn with_settings(text: &'static str, Tenant { id, name, quotas, .. }: &Tenant) -> Sql {
    sql!(text, id, name, quotas.max_rooms, quotas.max_members, quotas.post_rate, quotas.max_bytes)
}

/// Shuts the tenant's tokens out. Its rooms are erased one by one, and then [`finish_deletion`] has its turn.
pub(super) fn begin_deletion(id: &TenantId) -> Vec<Sql> {
    vec![
        sql!("UPDATE tenants SET deleting = TRUE WHERE tenant = $1", id),
        sql!("DELETE FROM tokens WHERE tenant = $1", id),
    ]
}

/// Deletes a bounded part of what the tenant left, and the tenant once that is nothing.
pub(super) fn finish_deletion(id: &TenantId) -> Vec<Sql> {
    let statements = [
        "DELETE FROM tokens WHERE tenant = $1",
        "DELETE FROM idempotency_keys WHERE tenant = $1",
        "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE tenant = $1 LIMIT 5000)",
        "DELETE FROM tenants WHERE tenant = $1
           AND NOT EXISTS (SELECT 1 FROM rooms WHERE tenant = $1) AND NOT EXISTS (SELECT 1 FROM audit WHERE tenant = $1)",
    ];
    statements.map(|text| sql!(text, id)).into()
}
