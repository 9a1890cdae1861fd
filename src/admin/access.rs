//! The ways into a room: invites, and requests to join.

use actix_web::{HttpResponse, delete, get, post, web};
use roomhub_protocol::room::op::{NewInvite, Op};
use roomhub_protocol::room::outcome::{InviteInfo, Invited, List, Logged, RequestInfo};
use utoipa::OpenApi;

use super::call::{AdmitCall, ListQuery, Reply, RoomCall, decode, json_body};
use super::idempotency;
use crate::room::{Action, invite_code};

#[derive(OpenApi)]
#[openapi(paths(list_invites, create_invite, revoke_invite, list_requests, approve, deny))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((list_invites, create_invite, revoke_invite, list_requests, approve, deny));
}

/// List the invites that can still be used, without their links
#[utoipa::path(params(ListQuery), responses((status = 200, description = "Some of the invites", body = List<InviteInfo>)))]
#[get("/rooms/{id}/invites")]
async fn list_invites(call: RoomCall, query: web::Query<ListQuery>) -> Reply {
    call.outcome_of(Op::Invites(query.paging())).await
}

/// Make an invite; needs the scope `admit`
#[utoipa::path(request_body = NewInvite, responses((status = 201, description = "The invite", body = Invited)))]
#[post("/rooms/{id}/invites")]
async fn create_invite(AdmitCall(call): AdmitCall, payload: web::Payload) -> Reply {
    let sent = json_body(payload).await?;
    let terms = decode(&sent)?;
    let invite = async |seed, _| call.act(Action::InviteWith(terms, invite_code(seed))).await;
    idempotency::create(&call, &sent, Some(call.room.tenant.clone()), invite).await
}

/// Withdraw an invite
#[utoipa::path(responses((status = 204, description = "Its link no longer works")))]
#[delete("/rooms/{id}/invites/{invite}")]
async fn revoke_invite(call: RoomCall) -> Reply {
    call.perform(Op::Revoke { id: call.segment("invite").into() }).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// List who is waiting to be let in
#[utoipa::path(params(ListQuery), responses((status = 200, description = "Some of the requests", body = List<RequestInfo>)))]
#[get("/rooms/{id}/requests")]
async fn list_requests(call: RoomCall, query: web::Query<ListQuery>) -> Reply {
    call.outcome_of(Op::Requests(query.paging())).await
}

/// Let someone in who asked; needs the scope `admit`
#[utoipa::path(responses((status = 200, description = "The `joined` entry", body = Logged)))]
#[post("/rooms/{id}/requests/{did}/approve")]
async fn approve(AdmitCall(call): AdmitCall) -> Reply {
    call.outcome_of(Op::Approve { did: call.did()? }).await
}

/// Turn someone away who asked
#[utoipa::path(responses((status = 204, description = "The request is gone")))]
#[post("/rooms/{id}/requests/{did}/deny")]
async fn deny(call: RoomCall) -> Reply {
    call.perform(Op::Deny { did: call.did()? }).await?;
    Ok(HttpResponse::NoContent().finish())
}
