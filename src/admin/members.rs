//! A room's members: listing, adding, changing, removing, muting and banning them.

use actix_web::{HttpResponse, delete, get, put, web};
use roomhub_protocol::Did;
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::outcome::{List, Logged, MemberInfo, Routed};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi, ToSchema};

use super::call::{AdmitCall, ListQuery, Reply, RoomCall, body};
use crate::room::{Action, MemberPatch};

#[derive(OpenApi)]
#[openapi(paths(list_members, put_member, remove_member, mute, show_route, list_bans, ban, unban))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((list_members, put_member, remove_member, mute, show_route, list_bans, ban, unban));
}

/// List the members, in order of joining
#[utoipa::path(params(ListQuery), responses((status = 200, description = "Some of the members", body = List<MemberInfo>)))]
#[get("/rooms/{id}/members")]
async fn list_members(call: RoomCall, query: web::Query<ListQuery>) -> Reply {
    call.outcome_of(Op::Members(query.paging())).await
}

/// Add a member, or change one; needs the scope `admit`
#[utoipa::path(request_body = MemberPatch, responses((status = 200, description = "The member", body = MemberInfo)))]
#[put("/rooms/{id}/members/{did}")]
async fn put_member(AdmitCall(call): AdmitCall, payload: web::Payload) -> Reply {
    Ok(HttpResponse::Ok().json(call.act(Action::PutMember(call.did()?, body(payload).await?)).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Removal {
    /// Whether to keep them out.
    ban: Option<bool>,
}

/// Remove a member
#[utoipa::path(params(Removal), responses((status = 200, description = "The `removed` entry", body = Logged)))]
#[delete("/rooms/{id}/members/{did}")]
async fn remove_member(call: RoomCall, query: web::Query<Removal>) -> Reply {
    call.outcome_of(Op::Kick { did: call.did()?, ban: query.ban }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Mute {
    /// For how long; 0 lifts a mute.
    seconds: u32,
}

/// Stop a member from posting for a while
#[utoipa::path(request_body = Mute, responses((status = 200, description = "The `muted` entry", body = Logged)))]
#[put("/rooms/{id}/members/{did}/mute")]
async fn mute(call: RoomCall, payload: web::Payload) -> Reply {
    let Mute { seconds } = body(payload).await?;
    call.outcome_of(Op::Mute { did: call.did()?, seconds }).await
}

/// Show how pushing to a member is going
#[utoipa::path(responses((status = 200, description = "The route's state, lag and last error", body = Routed)))]
#[get("/rooms/{id}/members/{did}/route")]
async fn show_route(call: RoomCall) -> Reply {
    Ok(HttpResponse::Ok().json(call.act(Action::RouteOf(call.did()?)).await?))
}

#[derive(Serialize, ToSchema)]
struct Ban {
    did: Did,
}

/// List who is banned
#[utoipa::path(params(ListQuery), responses((status = 200, description = "Some of the bans", body = List<Ban>)))]
#[get("/rooms/{id}/bans")]
async fn list_bans(call: RoomCall, query: web::Query<ListQuery>) -> Reply {
    let paging = query.paging();
    let banned = call.store().bans(call.room.key, paging.after()?, paging.size() + 1).await?;
    Ok(HttpResponse::Ok().json(List::take(banned.into_iter().map(|did| (did, Ban { did })), paging.size())))
}

/// Ban someone, removing them if they are a member
#[utoipa::path(responses((status = 200, description = "The `removed` or `banned` entry", body = Logged)))]
#[put("/rooms/{id}/bans/{did}")]
async fn ban(call: RoomCall) -> Reply {
    call.outcome_of(Op::Kick { did: call.did()?, ban: Some(true) }).await
}

/// Lift a ban
#[utoipa::path(responses((status = 200, description = "The `unbanned` entry", body = Logged)))]
#[delete("/rooms/{id}/bans/{did}")]
async fn unban(call: RoomCall) -> Reply {
    call.outcome_of(Op::Unban { did: call.did()? }).await
}
