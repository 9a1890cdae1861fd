//! Rooms as a whole: making, listing, changing, suspending, closing and deleting them.

use std::num::NonZeroU32;

use actix_web::{HttpResponse, delete, get, patch, post, web};
use roomhub_protocol::Did;
use roomhub_protocol::room::mls;
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::outcome::{List, Logged};
use roomhub_protocol::room::policy::{Admission, Confidentiality, History, Lifetime, Policy, Preset, Visibility};
use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::room::{self, Name, Topic, invite};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi, ToSchema};

use super::call::{Call, ListQuery, Reply, RoomCall, body, decode, json_body};
use super::{audit, idempotency, nodes};
use crate::cluster::Footing;
use crate::http::Problem;
use crate::room::{Action, NewRoom};
use crate::store::{Listing, Room, RoomLimits, Scope, TenantId, no_such_room};

#[derive(OpenApi)]
#[openapi(paths(create_room, list_rooms, show_room, configure_room, delete_room, close_room, suspend, resume))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((create_room, list_rooms, show_room, configure_room, delete_room, close_room, suspend, resume));
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct CreateRoom {
    /// At most 128 bytes.
    #[schema(value_type = String)]
    name: Name,
    /// The token's own unless set, or else `default`.
    tenant: Option<TenantId>,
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
    tenant: TenantId,
    name: String,
    topic: Option<String>,
    policy: Policy,
    history: History,
    /// How many there are.
    members: usize,
    closed: bool,
    suspended: bool,
    /// Epoch milliseconds.
    created_at: u64,
    ttl_seconds: Option<u32>,
    retention_seconds: Option<u32>,
    limits: RoomLimits,
    /// The first entry that is not pruned.
    first_seq: u64,
    /// The last entry; only when one room is shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    last_seq: Option<u64>,
    /// The name of the node that owns it, or `null` if none does; only when one room is shown to a token of the whole hub.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    node: Option<Option<String>>,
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
            tenant: room.tenant,
            suspended: room.suspended,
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
            first_seq: room.first_seq,
            last_seq: None,
            node: None,
            owner_invite: None,
        }
    }
}

/// Make a room
#[utoipa::path(request_body = CreateRoom, responses((status = 201, description = "The new room", body = RoomView)))]
#[post("/rooms")]
async fn create_room(call: Call, payload: web::Payload) -> Reply {
    let sent = json_body(payload).await?;
    let asked: CreateRoom = decode(&sent)?;
    let tenant = call.confined_to(asked.tenant).await?.unwrap_or_default();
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
    let (usual_history, fragment) = match policy.confidentiality {
        Confidentiality::HubTrusted => (preset.history(), String::new()),
        // The link itself then holds the hub to it.
        Confidentiality::MemberOnly => (History::Joined, format!("#{}", mls::FRAGMENT)),
    };
    let history = asked.history.unwrap_or(usual_history);
    let origin = &call.supervisor.origin;
    idempotency::create(&call, &sent, Some(tenant.clone()), async |seed, is_retry| {
        let new = NewRoom { seed, tenant, policy, history, settings, owner: asked.owner };
        let owner_invite = new.owner_invite().map(|code| invite::link(origin, &code) + &fragment);
        let earlier = if is_retry { call.store().room(new.identity().did()).await? } else { None };
        let room = match earlier {
            Some((room, _)) => room,
            None => call.supervisor.create(new).await?,
        };
        audit::concerns(&call, Some(&room.tenant), Some(room.did));
        Ok(RoomView { owner_invite, ..RoomView::new(room, origin) })
    })
    .await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Search {
    /// Part of the name or topic, in any letter case; or the room's id.
    #[param(value_type = Option<String>, max_length = 1024)]
    q: Option<Topic>,
    /// Only this tenant's rooms.
    tenant: Option<TenantId>,
    /// Only those that the node with this name or id owns. It takes a token of the whole hub.
    node: Option<String>,
}

/// List or search rooms, newest first
#[utoipa::path(params(Search, ListQuery), responses((status = 200, description = "Some of the rooms", body = List<RoomView>)))]
#[get("/rooms")]
async fn list_rooms(call: Call, web::Query(search): web::Query<Search>, query: web::Query<ListQuery>) -> Reply {
    let (paging, tenant) = (query.paging(), call.confined_to(search.tenant).await?);
    let (tenant, words) = (tenant.as_ref(), search.q.as_deref().unwrap_or_default());
    let mut listing = Listing::Admin(tenant, words);
    if let Some(node) = &search.node {
        let listed = nodes::named(&call, node).await?;
        // A node without a lease has no claims, so its list is empty.
        if listed.footing != Footing::Sole {
            listing = Listing::Owned(listed.node.id, tenant, words);
        }
    }
    let rooms = call.store().rooms(listing, paging.after()?, paging.size()).await?;
    let items = rooms.items.into_iter().map(|room| RoomView::new(room, &call.supervisor.origin)).collect();
    Ok(HttpResponse::Ok().json(List { items, next: rooms.next }))
}

/// Show a room
#[utoipa::path(responses((status = 200, description = "The room", body = RoomView)))]
#[get("/rooms/{id}")]
async fn show_room(call: RoomCall) -> Reply {
    let last_seq = call.store().tip(call.room.did).await?.map(|tip| tip.seq);
    let node = if call.reaches(None) { Some(nodes::owner(&call).await?) } else { None };
    Ok(HttpResponse::Ok().json(RoomView {
        last_seq,
        node,
        ..RoomView::new(call.room.clone(), &call.supervisor.origin)
    }))
}

/// Change a room's settings; `join` and `history` also take the scope `admit`
#[utoipa::path(request_body = Changes, responses((status = 200, description = "The room as it now is", body = RoomView)))]
#[patch("/rooms/{id}")]
async fn configure_room(call: RoomCall, payload: web::Payload) -> Reply {
    let changes: Changes = body(payload).await?;
    if changes.join.is_some() || changes.history.is_some() {
        call.require(Scope::Admit)?;
    }
    if !call.reaches(None) {
        let within_hub = call.supervisor.limits.check_not_raised(&call.room.limits, &changes);
        within_hub.map_err(|refusal| Problem::forbidden(refusal.detail))?;
    }
    call.perform(Op::Configure(changes)).await?;
    let (room, _) = call.store().room(call.room.did).await?.ok_or_else(no_such_room)?;
    Ok(HttpResponse::Ok().json(RoomView::new(room, &call.supervisor.origin)))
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

/// Stop a room from serving its members, and keep all that it has
#[utoipa::path(responses((status = 200, description = "The `suspended` entry", body = Logged)))]
#[post("/rooms/{id}/suspend")]
async fn suspend(call: RoomCall) -> Reply {
    Ok(HttpResponse::Ok().json(call.act(Action::Suspend(true)).await?))
}

/// Let a suspended room serve its members again
#[utoipa::path(responses((status = 200, description = "The `resumed` entry", body = Logged)))]
#[post("/rooms/{id}/resume")]
async fn resume(call: RoomCall) -> Reply {
    Ok(HttpResponse::Ok().json(call.act(Action::Suspend(false)).await?))
}
