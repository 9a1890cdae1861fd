//! Admin tokens, each kept as the hash of its secret.

use roomhub_protocol::json;
use roomhub_protocol::room::Name;
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::room::page::Hash;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::sql::{Row, Sql, sql};
use super::{Store, StoreError, TenantId};

/// What a token may do. None implies another.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Scope {
    /// See everything but what was posted.
    Read,
    /// Change things, but not who may read a room.
    Write,
    /// Let someone into a room, who can then read it.
    Admit,
    /// Read rooms' logs.
    Messages,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct Token {
    pub id: String,
    #[schema(value_type = String)]
    pub name: Name,
    /// The one tenant that it reaches; `null` for the whole hub.
    pub tenant: Option<TenantId>,
    pub scopes: Vec<Scope>,
    /// Epoch milliseconds; `null` for the token in the hub's settings.
    pub created_at: Option<u64>,
    /// Epoch milliseconds; `null` for never.
    pub expires_at: Option<u64>,
    /// The id of the token that made it, and with which it ends; `null` if the one in the hub's settings did.
    pub made_by: Option<String>,
}

impl Store {
    /// The token with this secret, unless it is revoked or has expired.
    pub(crate) async fn token_for(&self, secret: Hash, now: u64) -> Result<Option<Token>, StoreError> {
        let live = sql!(
            "SELECT * FROM tokens WHERE secret_hash = $1 AND (expires_at IS NULL OR expires_at > $2)",
            secret,
            now
        );
        self.read(async |db| db.one(live, token).await).await
    }

    pub(crate) async fn token(&self, id: &str) -> Result<Option<Token>, StoreError> {
        self.read(async |db| db.one(sql!("SELECT * FROM tokens WHERE id = $1", id.to_owned()), token).await).await
    }

    /// Up to `size` tokens in order of id: one tenant's, or all.
    pub(crate) async fn tokens(
        &self,
        tenant: Option<&TenantId>,
        after: Option<String>,
        size: usize,
    ) -> Result<List<Token>, StoreError> {
        let rest = sql!(
            "SELECT * FROM tokens WHERE ($1 IS NULL OR tenant = $1) AND id > COALESCE($2, '') ORDER BY id LIMIT $3",
            tenant,
            after,
            size + 1
        );
        let tokens = self.read(async |db| db.all(rest, token).await).await?;
        Ok(List::take(tokens.into_iter().map(|token| (token.id.clone(), token)), size))
    }
}

fn token(row: Row) -> Result<Token, StoreError> {
    Ok(Token {
        id: row.get("id")?,
        name: row.get("name")?,
        tenant: row.get("tenant")?,
        scopes: row.json("scopes")?,
        created_at: row.get("created_at")?,
        expires_at: row.get("expires_at")?,
        made_by: row.get("made_by")?,
    })
}

pub(super) fn add(token: &Token, secret: Hash) -> Sql {
    sql!(
        "INSERT INTO tokens (id, secret_hash, name, tenant, scopes, created_at, expires_at, made_by)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT DO NOTHING",
        token.id,
        secret,
        token.name,
        token.tenant,
        json::text(&token.scopes),
        token.created_at,
        token.expires_at,
        token.made_by,
    )
}

/// Takes along the tokens that it made, or whoever held a leaked token could keep a way in.
pub(super) fn remove(id: &String) -> Sql {
    sql!(
        "WITH RECURSIVE line (id) AS (
            SELECT id FROM tokens WHERE id = $1 UNION SELECT tokens.id FROM tokens JOIN line ON made_by = line.id)
         DELETE FROM tokens WHERE id IN (SELECT id FROM line)",
        id
    )
}
