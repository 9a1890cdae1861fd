//! The audit log: who changed what through the admin API, and who read messages.

use roomhub_protocol::Did;
use roomhub_protocol::room::Name;
use roomhub_protocol::room::outcome::List;
use serde::Serialize;
use utoipa::ToSchema;

use super::sql::{Row, Sql, sql};
use super::{Serial, Store, StoreError, TenantId};

/// One call. It holds no body, so no secret and no message.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub(crate) struct AuditEntry {
    #[serde(serialize_with = "as_text")]
    #[schema(value_type = String)]
    pub id: Serial,
    /// Epoch milliseconds.
    pub at: u64,
    /// The id of the token that made the call.
    pub token: String,
    #[schema(value_type = String)]
    pub token_name: Name,
    /// Whose things it concerned.
    pub tenant: Option<TenantId>,
    /// The room's id.
    #[serde(serialize_with = "as_room_id")]
    #[schema(value_type = Option<String>)]
    pub room: Option<Did>,
    /// The method and the route, such as `POST /v1/rooms/{id}/close`.
    pub action: String,
    /// The path and query.
    pub path: String,
    /// The answer's status; `null` while the call runs, and if the hub or the caller went away before its end.
    pub status: Option<u32>,
}

fn as_text<S: serde::Serializer>(id: &Serial, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(id)
}

fn as_room_id<S: serde::Serializer>(room: &Option<Did>, serializer: S) -> Result<S::Ok, S::Error> {
    room.as_ref().map(Did::room_id).serialize(serializer)
}

impl Store {
    /// Up to `size` entries, newest first, starting below `cursor`.
    pub(crate) async fn audit(
        &self,
        tenant: Option<&TenantId>,
        room: Option<Did>,
        cursor: Option<Serial>,
        size: usize,
    ) -> Result<List<AuditEntry>, StoreError> {
        let query = sql!("SELECT * FROM audit WHERE id < $1", cursor.unwrap_or(Serial::MAX))
            .and("tenant = ?", tenant)
            .and("room = ?", room.as_ref())
            .then("ORDER BY id DESC LIMIT ?", &(size + 1));
        let entry = |row: Row| {
            Ok(AuditEntry {
                id: row.get("id")?,
                at: row.get("at")?,
                token: row.get("token")?,
                token_name: row.get("token_name")?,
                tenant: row.get("tenant")?,
                room: row.get("room")?,
                action: row.get("action")?,
                path: row.get("path")?,
                status: row.get("status")?,
            })
        };
        let entries = self.read(async |db| db.all(query, entry).await).await?;
        Ok(List::take(entries.into_iter().map(|entry| (entry.id, entry)), size))
    }
}

/// Written before the call, and again with what came of it.
pub(super) fn put(entry: &AuditEntry) -> Sql {
    sql!(
        "INSERT INTO audit (id, at, token, token_name, tenant, room, action, path, status)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (id) DO UPDATE SET tenant = $5, room = $6, status = $9",
        entry.id,
        entry.at,
        entry.token,
        entry.token_name,
        entry.tenant,
        entry.room,
        entry.action,
        entry.path,
        entry.status,
    )
}

pub(super) fn prune(before: u64) -> Sql {
    sql!(
        "DELETE FROM audit WHERE id IN (SELECT id FROM audit WHERE id < $1 ORDER BY id LIMIT 10000)",
        Serial::first_at(before)
    )
}
