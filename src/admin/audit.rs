//! The audit log. An entry is stored before its call does anything, so no change and no read of messages goes unrecorded,
//! even across a crash.

use actix_web::http::StatusCode;
use actix_web::{HttpMessage as _, HttpRequest, HttpResponse, get, web};
use roomhub_protocol::Did;
use roomhub_protocol::room::outcome::List;
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi};

use super::call::{Call, ListQuery, Reply, room_named};
use crate::clock;
use crate::http::Problem;
use crate::store::{AuditEntry, Chore, Room, Serial, TenantId};
use crate::supervisor::Supervisor;

const MAX_PATH_CHARACTERS: usize = 512;
/// The length of a token's or an invite's id.
const ID_BYTES: usize = 16;

#[derive(OpenApi)]
#[openapi(paths(list_audit))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service(list_audit);
}

pub(super) async fn begin(call: &Call, room: Option<&Room>) -> Result<(), Problem> {
    let (request, at) = (&call.request, clock::now_ms());
    let entry = AuditEntry {
        id: Serial::new(at),
        at,
        token: call.token.id.clone(),
        token_name: call.token.name.clone(),
        tenant: room.map(|room| room.tenant.clone()).or(call.token.tenant.clone()),
        room: room.map(|room| room.did),
        action: format!("{} {}", request.method(), request.match_pattern().unwrap_or_default()),
        path: recorded_path(request),
        status: None,
    };
    call.store().run(Chore::Audit(Box::new(entry.clone()))).await?;
    request.extensions_mut().insert(entry);
    Ok(())
}

/// Whoever revokes a token or an invite may paste its secret in place of its id, so no more than an id's length is kept.
fn recorded_path(request: &HttpRequest) -> String {
    let mut path = request.uri().path_and_query().map_or("", |path| path.as_str());
    if ["token", "invite"].iter().any(|name| request.match_info().get(name).is_some()) {
        let id_start = request.path().rfind('/').map_or(0, |slash| slash + 1);
        path = &path[..path.floor_char_boundary(id_start + ID_BYTES)];
    }
    path.chars().take(MAX_PATH_CHARACTERS).collect()
}

/// Says whose things the call turned out to be about.
pub(super) fn concerns(call: &Call, tenant: Option<&TenantId>, room: Option<Did>) {
    if let Some(entry) = call.request.extensions_mut().get_mut::<AuditEntry>() {
        (entry.tenant, entry.room) = (tenant.cloned(), room);
    }
}

pub(super) async fn finish(supervisor: &Supervisor, request: &HttpRequest, status: StatusCode) {
    let Some(entry) = request.extensions_mut().remove::<AuditEntry>() else { return };
    let finished = AuditEntry { status: Some(status.as_u16().into()), ..entry };
    // The call has had its effect and is on record, so its answer goes out whatever comes of this.
    supervisor.services.store.run(Chore::Audit(Box::new(finished))).await.ok();
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Filter {
    /// Only what concerned this tenant.
    tenant: Option<TenantId>,
    /// Only what concerned this room, by its id or DID.
    room: Option<String>,
}

/// List changes and reads of messages, newest first
#[utoipa::path(params(Filter, ListQuery), responses((status = 200, description = "Some of the entries", body = List<AuditEntry>)))]
#[get("/audit")]
async fn list_audit(call: Call, web::Query(filter): web::Query<Filter>, query: web::Query<ListQuery>) -> Reply {
    let (paging, tenant) = (query.paging(), call.confined_to(filter.tenant).await?);
    let room =
        filter.room.map(|id| room_named(id.trim()).ok_or_else(|| Problem::bad_request("`room`: expected a room's id")));
    Ok(HttpResponse::Ok()
        .json(call.store().audit(tenant.as_ref(), room.transpose()?, paging.after()?, paging.size()).await?))
}
