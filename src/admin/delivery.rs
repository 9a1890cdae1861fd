//! Answers "why did this agent not get its message?": where each member stands, and what became of one message.

use actix_web::{HttpResponse, get, web};
use roomhub_protocol::Did;
use roomhub_protocol::room::Bounded;
use roomhub_protocol::room::outcome::{List, MemberInfo};
use roomhub_protocol::room::route::RouteStatus;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, OpenApi, ToSchema};

use super::call::{ListQuery, Reply, RoomCall};
use crate::clock;
use crate::delivery::{Presence, Served};
use crate::room::{Standing, StoredPost};
use crate::store::Receipt;
use crate::telemetry::Refused;

#[derive(OpenApi)]
#[openapi(paths(list_delivery, trace_message))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((list_delivery, trace_message));
}

/// How delivery to one member stands.
#[derive(Serialize, ToSchema)]
struct Delivery {
    #[serde(flatten)]
    member: MemberInfo,
    /// Whether a subscription or a waiting read is open.
    connected: bool,
    /// The last entry that was handed to them in any way; `null` when the hub does not know.
    cursor: Option<u64>,
    /// How many entries follow the cursor.
    lag: Option<u64>,
    /// When their latest subscription or read ended, in epoch milliseconds. A restart forgets it.
    last_seen_at: Option<u64>,
    /// While they are muted, until when, in epoch seconds.
    muted_until: Option<u64>,
    /// Of their route.
    last_error: Option<String>,
    route: Option<RouteStatus>,
}

impl Delivery {
    fn new(standing: Standing, presence: &Presence, last_seq: u64) -> Self {
        let route = standing.route.map(|(route, _)| route);
        let cursor =
            presence.served.iter().map(|served| served.cursor).chain(route.iter().map(|route| route.cursor)).max();
        Self {
            member: standing.info,
            connected: presence.connected,
            cursor,
            lag: cursor.map(|cursor| last_seq.saturating_sub(cursor)),
            last_seen_at: presence.last_seen_at,
            muted_until: (standing.muted_until > clock::now_ms()).then(|| standing.muted_until.div_ceil(1000)),
            last_error: route.as_ref().and_then(|route| route.last_error.clone()),
            route,
        }
    }
}

/// Show each member's delivery state, in order of joining
#[utoipa::path(params(ListQuery), responses((status = 200, description = "Some of the members", body = List<Delivery>)))]
#[get("/rooms/{id}/delivery")]
async fn list_delivery(call: RoomCall, query: web::Query<ListQuery>) -> Reply {
    let (List { items, next }, last_seq) = call.supervisor.standings(&call.room, query.paging()).await?;
    let items = items.into_iter().map(|(standing, presence)| Delivery::new(standing, &presence, last_seq)).collect();
    Ok(HttpResponse::Ok().json(List { items, next }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Wanted {
    /// The `messageId` that its sender gave it.
    #[param(value_type = String)]
    message_id: Bounded<256>,
}

/// What became of a message.
#[derive(Serialize, ToSchema)]
struct MessageTrace {
    status: Fate,
    /// A stored post's place in the log. An operation has none.
    seq: Option<u64>,
    /// When it was stored, in epoch milliseconds.
    at: Option<u64>,
    /// A stored post's author, unless it is erased.
    from: Option<Did>,
    /// The latest times that it was refused, newest first, as far as the hub still remembers.
    refusals: Vec<Refused>,
    /// Where a stored post stands for each current member.
    members: List<Reception>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum Fate {
    Stored,
    Refused,
    /// It never arrived, or the hub no longer remembers it.
    Unknown,
}

#[derive(Serialize, ToSchema)]
struct Reception {
    #[serde(flatten)]
    delivery: Delivery,
    state: ReceptionState,
}

/// Where a post stands for one member.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ReceptionState {
    /// They posted it.
    Author,
    /// It was handed to their connection, or their endpoint took it.
    Delivered,
    /// Their cursor has not reached it.
    Pending,
    /// Their endpoint refused it as unfit.
    Skipped,
    /// It is older than their membership.
    BeforeJoin,
    /// They have not been reading, or began reading after it.
    Unknown,
}

fn state_of(seq: u64, author: Option<Did>, standing: &Standing, presence: &Presence) -> ReceptionState {
    let route = standing.route.as_ref();
    // Only the latest skip is remembered, so with several, nothing before it is known to have been taken.
    let pushed = route.map(|(route, started_after)| Served {
        start: route.last_skipped.filter(|_| route.skipped > 1).unwrap_or(*started_after),
        cursor: route.cursor,
    });
    if author == Some(standing.info.did) {
        ReceptionState::Author
    } else if presence.served.iter().any(|served| served.holds(seq)) {
        ReceptionState::Delivered
    } else if route.is_some_and(|(route, _)| route.last_skipped == Some(seq)) {
        ReceptionState::Skipped
    } else if pushed.is_some_and(|pushed| pushed.holds(seq)) {
        ReceptionState::Delivered
    } else if seq < standing.joined_seq {
        ReceptionState::BeforeJoin
    } else if presence.served.iter().chain(&pushed).any(|served| served.cursor < seq) {
        ReceptionState::Pending
    } else {
        ReceptionState::Unknown
    }
}

/// Say whether a message was refused or stored, and where it stands for each member
#[utoipa::path(params(Wanted, ListQuery), responses((status = 200, description = "Without its text", body = MessageTrace)))]
#[get("/rooms/{id}/trace")]
async fn trace_message(call: RoomCall, wanted: web::Query<Wanted>, query: web::Query<ListQuery>) -> Reply {
    let (room, id) = (&call.room, Receipt::id_of(&wanted.message_id));
    let (List { items, next }, last_seq) = call.supervisor.standings(room, query.paging()).await?;
    let accepted = call.store().acceptance(room.key, id, room.first_seq..=last_seq).await?;
    let refusals = call.supervisor.refusals_of(room.did, id).await;

    let (seq, mut from, mut members) =
        (accepted.and_then(|(_, seq)| seq), None, List { items: Vec::new(), next: None });
    if let Some(seq) = seq {
        from = call.store().line(room.did, seq).await?.as_deref().and_then(StoredPost::read).map(|post| post.author);
        let reception = |(standing, presence)| Reception {
            state: state_of(seq, from, &standing, &presence),
            delivery: Delivery::new(standing, &presence, last_seq),
        };
        members = List { items: items.into_iter().map(reception).collect(), next };
    }
    let status = match accepted {
        Some(_) => Fate::Stored,
        None if refusals.is_empty() => Fate::Unknown,
        None => Fate::Refused,
    };
    Ok(HttpResponse::Ok().json(MessageTrace { status, seq, at: accepted.map(|(at, _)| at), from, refusals, members }))
}
