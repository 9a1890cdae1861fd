//! Rooms as a whole: making, listing, changing, closing and deleting them, and erasing a post.

use std::num::NonZeroU32;

use actix_web::{HttpResponse, delete, get, patch, post, web};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::outcome::{List, Logged};
use roomhub_protocol::room::policy::{Admission, Confidentiality, History, Lifetime, Policy, Preset, Visibility};
use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::room::{self, Name, Topic, invite};
use roomhub_protocol::{Did, Refusal};
use serde::{Deserialize, Serialize};
use utoipa::{OpenApi, ToSchema};

use super::call::{ListQuery, Reply, RoomCall, body};
use crate::http::Problem;
use crate::room::{Action, NewRoom, no_such_room};
use crate::store::{Listing, Room, RoomLimits};
use crate::supervisor::Supervisor;

#[derive(OpenApi)]
#[openapi(paths(create_room, list_rooms, show_room, configure_room, delete_room, close_room, redact))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((create_room, list_rooms, show_room, configure_room, delete_room, close_room, redact));
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CreateRoom {
    /// At most 128 bytes.
    #[schema(value_type = String)]
    name: Name,
    preset: Option<Preset>,
    policy: Option<Axes>,
    /// At most 1,024 bytes.
    #[schema(value_type = Option<String>)]
    topic: Option<Topic>,
    /// The first member. Without one, the answer has a one-use `owner_invite`.
    owner: Option<Did>,
    /// How long an ephemeral room may be idle; a day unless set.
    #[schema(value_type = Option<u32>, minimum = 1)]
    ttl_seconds: Option<NonZeroU32>,
    /// How long entries are kept; for ever unless set.
    #[schema(value_type = Option<u32>, minimum = 1)]
    retention_seconds: Option<NonZeroU32>,
    history: Option<History>,
}

/// Single axes that override the preset's.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Axes {
    visibility: Option<Visibility>,
    lifetime: Option<Lifetime>,
    join: Option<Admission>,
    confidentiality: Option<Confidentiality>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Room)]
struct RoomView {
    id: String,
    did: Did,
    url: String,
    name: String,
    topic: Option<String>,
    policy: Policy,
    history: History,
    /// How many there are.
    members: usize,
    closed: bool,
    /// Epoch milliseconds.
    created_at: u64,
    ttl_seconds: Option<u32>,
    retention_seconds: Option<u32>,
    limits: RoomLimits,
    /// Only when the room is made without an owner. The hub does not keep it.
    #[serde(skip_serializing_if = "Option::is_none")]
    owner_invite: Option<String>,
}

impl RoomView {
    fn new(room: Room, origin: &str) -> Self {
        Self {
            id: room.did.room_id().into(),
            did: room.did,
            url: room::url(origin, room.did),
            name: room.name.to_string(),
            topic: room.topic.as_deref().map(String::from),
            policy: room.policy,
            history: room.history,
            members: room.member_count,
            closed: room.closed_at.is_some(),
            created_at: room.created_at,
            ttl_seconds: room.ttl_seconds,
            retention_seconds: room.retention_seconds,
            limits: room.limits,
            owner_invite: None,
        }
    }
}

/// Make a room
#[utoipa::path(request_body = CreateRoom, responses((status = 201, description = "The new room", body = RoomView)))]
#[post("/rooms")]
async fn create_room(supervisor: web::Data<Supervisor>, payload: web::Payload) -> Reply {
    let asked: CreateRoom = body(payload).await?;
    let (preset, axes) = (asked.preset.unwrap_or(Preset::Default), asked.policy.unwrap_or_default());
    let usual = preset.policy();
    let policy = Policy {
        visibility: axes.visibility.unwrap_or(usual.visibility),
        lifetime: axes.lifetime.unwrap_or(usual.lifetime),
        join: axes.join.unwrap_or(usual.join),
        confidentiality: axes.confidentiality.unwrap_or(usual.confidentiality),
    };
    let settings = Changes {
        name: Some(asked.name),
        topic: Some(asked.topic),
        ttl_seconds: asked.ttl_seconds,
        retention_seconds: Some(asked.retention_seconds),
        ..Changes::default()
    };
    let history = asked.history.unwrap_or(preset.history());
    let (room, code) = supervisor.create(NewRoom { policy, history, settings, owner: asked.owner }).await?;
    let owner_invite = code.map(|code| invite::link(&supervisor.origin, &code));
    Ok(HttpResponse::Created().json(RoomView { owner_invite, ..RoomView::new(room, &supervisor.origin) }))
}

/// List all rooms, newest first
#[utoipa::path(params(ListQuery), responses((status = 200, description = "Some of the rooms", body = List<RoomView>)))]
#[get("/rooms")]
async fn list_rooms(supervisor: web::Data<Supervisor>, query: web::Query<ListQuery>) -> Reply {
    let paging = query.paging();
    let rooms =
        supervisor.services.store.rooms(Listing::All, paging.after()?, paging.size()).await.map_err(Refusal::from)?;
    let items = rooms.items.into_iter().map(|room| RoomView::new(room, &supervisor.origin)).collect();
    Ok(HttpResponse::Ok().json(List { items, next: rooms.next }))
}

/// Show a room
#[utoipa::path(responses((status = 200, description = "The room", body = RoomView)))]
#[get("/rooms/{id}")]
async fn show_room(call: RoomCall) -> Reply {
    stored(&call).await
}

async fn stored(call: &RoomCall) -> Reply {
    let found = call.supervisor.services.store.room(call.room).await.map_err(Refusal::from)?;
    let (room, _) = found.ok_or_else(no_such_room)?;
    Ok(HttpResponse::Ok().json(RoomView::new(room, &call.supervisor.origin)))
}

/// Change a room's settings
#[utoipa::path(request_body = Changes, responses((status = 200, description = "The room as it now is", body = RoomView)))]
#[patch("/rooms/{id}")]
async fn configure_room(call: RoomCall, payload: web::Payload) -> Reply {
    call.perform(Op::Configure(body(payload).await?)).await?;
    stored(&call).await
}

/// Erase a room with all that it stored
#[utoipa::path(responses((status = 204, description = "The room is gone")))]
#[delete("/rooms/{id}")]
async fn delete_room(call: RoomCall) -> Reply {
    call.act(Action::Erase).await?;
    Ok(HttpResponse::NoContent().finish())
}

/// Close a room: a persistent one stays readable, and an ephemeral one is erased
#[utoipa::path(responses((status = 200, description = "The `closed` entry", body = Logged)))]
#[post("/rooms/{id}/close")]
async fn close_room(call: RoomCall) -> Reply {
    call.outcome_of(Op::Close {}).await
}

/// Redact a post
#[utoipa::path(responses((status = 200, description = "The `redacted` entry", body = Logged)))]
#[delete("/rooms/{id}/entries/{seq}")]
async fn redact(call: RoomCall) -> Reply {
    let seq =
        call.segment("seq").parse().map_err(|_| Problem::bad_request("`seq`: expected a whole number, 1 or more"))?;
    call.outcome_of(Op::Redact { seq }).await
}
