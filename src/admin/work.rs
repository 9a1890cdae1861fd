//! Flows, missions and memory. They hold members' words, so reading them needs the scope `messages`.

use std::collections::BTreeMap;

use actix_web::{HttpRequest, HttpResponse, get, post, put, web};
use roomhub_protocol::json;
use roomhub_protocol::room::op::{Op, Paging};
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::work::flow::{FlowQuery, FlowView};
use roomhub_protocol::work::memory::{Put, Remembered, Stored};
use roomhub_protocol::work::mission::op::{self, Created, Intervention, Note, Requested, Standing};
use roomhub_protocol::work::mission::{Capsule, MissionSummary, MissionView, Plan, Request};
use roomhub_protocol::work::{Key, Payload};
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi, ToSchema};

use super::call::{ListQuery, MessagesCall, Reply, RoomCall, body, decode, json_body};
use super::idempotency;
use crate::room::{Action, Lookup};
use crate::supervisor::look_up;

#[derive(OpenApi)]
#[openapi(paths(
    list_flows,
    get_memory,
    put_memory,
    list_missions,
    create_mission,
    show_mission,
    show_package,
    show_request,
    review_request,
    intervene,
    cancel_package
))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((list_flows, get_memory, put_memory, list_missions, create_mission, show_mission));
    config.service((show_package, show_request, review_request, intervene, cancel_package));
}

async fn read(call: MessagesCall, op: Op) -> Reply {
    Ok(HttpResponse::Ok().json(look_up(&call.store, Lookup { room: call.room.key, visible_after: 0, op }).await?))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct OneFlow {
    /// Gives the flow with this id alone; the cursor then goes through its turns.
    #[param(value_type = Option<String>, max_length = 256)]
    flow: Option<Key>,
}

/// List flows, newest first; needs the scope `messages`
#[utoipa::path(params(OneFlow, ListQuery), responses((status = 200, description = "At most 100 flows", body = List<FlowView>)))]
#[get("/rooms/{id}/flows")]
async fn list_flows(call: MessagesCall, one: web::Query<OneFlow>, query: web::Query<ListQuery>) -> Reply {
    let Paging { cursor, limit } = query.paging();
    read(call, Op::Flows(FlowQuery { id: one.into_inner().flow, cursor, limit })).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct MemoryKey {
    /// What the value goes by.
    #[param(value_type = String, max_length = 256)]
    key: Key,
}

/// Read a value in the room's memory; needs the scope `messages`
#[utoipa::path(params(MemoryKey), responses((status = 200, description = "`null` and 0 when it is unset", body = Remembered)))]
#[get("/rooms/{id}/memory")]
async fn get_memory(call: MessagesCall, query: web::Query<MemoryKey>) -> Reply {
    read(call, Op::MemoryGet { key: query.into_inner().key }).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewValue {
    #[schema(value_type = String, max_length = 256)]
    key: Key,
    /// `null` forgets it.
    #[serde(deserialize_with = "Payload::deserialize")]
    value: Payload,
    /// The version that it must have now.
    version: Option<u64>,
}

/// Set a value in the room's memory
#[utoipa::path(request_body = NewValue, responses((status = 200, description = "Its new version", body = Stored)))]
#[put("/rooms/{id}/memory")]
async fn put_memory(call: RoomCall, payload: web::Payload) -> Reply {
    let NewValue { key, value, version } = body(payload).await?;
    call.outcome_of(Op::MemoryPut(Put { key, value, version })).await
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Activity {
    /// Only those that are under way.
    active: Option<bool>,
}

/// List missions, newest first; needs the scope `messages`
#[utoipa::path(params(Activity, ListQuery), responses((status = 200, description = "Some of the missions", body = List<MissionSummary>)))]
#[get("/rooms/{id}/missions")]
async fn list_missions(call: MessagesCall, activity: web::Query<Activity>, query: web::Query<ListQuery>) -> Reply {
    let Paging { cursor, limit } = query.paging();
    read(call, Op::MissionList(op::ListMissions { active: activity.active, cursor, limit })).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewMission {
    plan: Plan,
    /// Known facts, by key.
    state: Option<BTreeMap<String, Payload>>,
}

/// Start a mission, whose root package any member may claim
#[utoipa::path(request_body = NewMission, responses((status = 201, description = "The mission and its root", body = Created)))]
#[post("/rooms/{id}/missions")]
async fn create_mission(call: RoomCall, payload: web::Payload) -> Reply {
    let sent = json_body(payload).await?;
    let NewMission { plan, state } = decode(&sent)?;
    let create = async |seed, is_retry| {
        if is_retry && let Some(made) = call.store().mission_made_by(call.room.key, seed).await? {
            return Ok(json::raw(&Created { mission: made.charter.id.clone(), package: made.packages[0].id.clone() }));
        }
        call.act(Action::MissionWith(Box::new(op::Create { plan, state, workspace: None }), seed)).await
    };
    idempotency::create(&call, &sent, Some(call.room.tenant.clone()), create).await
}

/// The mission, and the package or request, that the path names.
fn named_in(request: &HttpRequest) -> op::Show {
    let segment = |name| request.match_info().get(name).map(String::from);
    op::Show {
        mission: segment("mission").unwrap_or_default(),
        package: segment("package"),
        request: segment("request"),
    }
}

/// Show a mission's tree, and what waits for a person; needs the scope `messages`
#[utoipa::path(responses((status = 200, description = "The mission", body = MissionView)))]
#[get("/rooms/{id}/missions/{mission}")]
async fn show_mission(call: MessagesCall, request: HttpRequest) -> Reply {
    read(call, Op::MissionShow(named_in(&request))).await
}

/// Show a package with its result and its requests' answers; needs the scope `messages`
#[utoipa::path(responses((status = 200, description = "Its capsule", body = Capsule)))]
#[get("/rooms/{id}/missions/{mission}/packages/{package}")]
async fn show_package(call: MessagesCall, request: HttpRequest) -> Reply {
    read(call, Op::MissionShow(named_in(&request))).await
}

/// Show a request with its detail and answer; needs the scope `messages`
#[utoipa::path(responses((status = 200, description = "The request", body = Request)))]
#[get("/rooms/{id}/missions/{mission}/requests/{request}")]
async fn show_request(call: MessagesCall, request: HttpRequest) -> Reply {
    read(call, Op::MissionShow(named_in(&request))).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PlanReview {
    approve: bool,
    #[schema(value_type = Option<String>, max_length = 1024)]
    note: Option<Note>,
}

/// Approve or reject a request's change of plan
#[utoipa::path(request_body = PlanReview, responses((status = 200, description = "How it stands, without its answer", body = Requested)))]
#[post("/rooms/{id}/missions/{mission}/requests/{request}/review")]
async fn review_request(call: RoomCall, payload: web::Payload) -> Reply {
    let PlanReview { approve, note } = body(payload).await?;
    let (mission, request) = (call.segment("mission").into(), call.segment("request").into());
    let outcome = call.perform(Op::MissionReview(op::Review { mission, request, approve, note })).await?;
    // The scope `write` does not read members' words.
    let requested: Requested = serde_json::from_str(outcome.get()).expect("a review's outcome");
    Ok(HttpResponse::Ok().json(Requested { answer: None, ..requested }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct PackageIntervention {
    action: Intervention,
    #[schema(value_type = Option<String>, max_length = 1024)]
    note: Option<Note>,
}

/// Let a package's holder go on, or take it from them
#[utoipa::path(request_body = PackageIntervention, responses((status = 200, description = "How it stands", body = Standing)))]
#[post("/rooms/{id}/missions/{mission}/packages/{package}/intervention")]
async fn intervene(call: RoomCall, payload: web::Payload) -> Reply {
    let PackageIntervention { action, note } = body(payload).await?;
    let (mission, package) = (call.segment("mission").into(), call.segment("package").into());
    call.outcome_of(Op::MissionIntervene(op::Intervene { mission, package, action, note })).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Cancellation {
    #[schema(value_type = Option<String>, max_length = 1024)]
    note: Option<Note>,
}

/// Cancel a package with all that it asked for; `p1` is the whole mission
#[utoipa::path(request_body = Cancellation, responses((status = 200, description = "How it stands", body = Standing)))]
#[post("/rooms/{id}/missions/{mission}/packages/{package}/cancellation")]
async fn cancel_package(call: RoomCall, payload: web::Payload) -> Reply {
    let Cancellation { note } = body(payload).await?;
    let (mission, package) = (call.segment("mission").into(), Some(call.segment("package").into()));
    call.outcome_of(Op::MissionCancel(op::Cancel { mission, package, note })).await
}
