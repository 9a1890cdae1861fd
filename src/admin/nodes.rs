//! The processes that serve the hub, and which rooms each of them owns. A tenant is told nothing of them.

use actix_web::{HttpResponse, get, web};
use roomhub_protocol::room::outcome::List;
use serde::Serialize;
use utoipa::{OpenApi, ToSchema};

use super::call::{Call, Reply, RoomCall};
use crate::cluster::{Footing, Listed};
use crate::http::Problem;
use crate::store::NodeState;

#[derive(OpenApi)]
#[openapi(paths(list_nodes))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service(list_nodes);
}

#[derive(Serialize, ToSchema)]
#[schema(as = Node)]
struct NodeView {
    /// Names its lease, and so changes when it restarts; `null` while it has none.
    id: Option<String>,
    name: String,
    version: String,
    /// Epoch milliseconds.
    started_at: u64,
    state: State,
    /// Whether the node that answered exchanges messages with it; `null` if that node has no NATS to try with.
    reachable: Option<bool>,
    /// Whether it is the node that answered.
    answered: bool,
    /// How many it owns: in a cluster those that are awake or have readers, and otherwise all.
    rooms: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = NodeState)]
#[serde(rename_all = "snake_case")]
enum State {
    Serving,
    /// It is stopping, and hands its rooms over.
    Leaving,
    /// It is connected to NATS, and reaches no other node.
    Isolated,
    /// It cannot reach NATS.
    CutOff,
    /// It has not renewed its lease in time, and is about to lose its rooms.
    Lapsed,
    /// It waits for the active node's lease to end.
    Standby,
    /// It is asking for a lease.
    Joining,
}

impl State {
    fn of(Listed { node, footing, .. }: &Listed) -> Self {
        match (footing, node.state) {
            (Footing::Standby, _) => Self::Standby,
            (Footing::Outside, _) => Self::Joining,
            _ if node.is_lapsed => Self::Lapsed,
            (_, NodeState::Serving) => Self::Serving,
            (_, NodeState::Leaving) => Self::Leaving,
            (_, NodeState::Isolated) => Self::Isolated,
            (_, NodeState::CutOff) => Self::CutOff,
        }
    }
}

/// List the nodes, oldest first; only for a token of the whole hub
#[utoipa::path(responses((status = 200, description = "All with a lease, and the one that answers", body = List<NodeView>)))]
#[get("/nodes")]
async fn list_nodes(call: Call) -> Reply {
    let mut items = Vec::new();
    for listed in roster(&call).await? {
        let rooms = match listed.footing {
            Footing::Sole => call.store().census(None).await?.0,
            Footing::Shared => call.store().count_owned(listed.node.id).await?,
            Footing::Standby | Footing::Outside => 0,
        };
        items.push(NodeView {
            id: listed.has_lease().then(|| listed.node.id.to_string()),
            state: State::of(&listed),
            name: listed.node.name,
            version: listed.node.version,
            started_at: listed.node.started_at,
            reachable: listed.is_reachable,
            answered: listed.is_me,
            rooms,
        });
    }
    Ok(HttpResponse::Ok().json(List { items, next: None }))
}

async fn roster(call: &Call) -> Result<Vec<Listed>, Problem> {
    if !call.reaches(None) {
        return Err(Problem::forbidden("only a token of the whole hub may see its nodes"));
    }
    Ok(call.supervisor.services.cluster.roster().await?)
}

/// The node with this id or name. Of several with one name, it is the oldest that has a lease.
pub(super) async fn named(call: &Call, wanted: &str) -> Result<Listed, Problem> {
    let wanted = wanted.trim();
    let fitting = roster(call).await?.into_iter().filter(|Listed { node, .. }| {
        node.id.to_string() == wanted || node.name.trim().to_lowercase() == wanted.to_lowercase()
    });
    let found = fitting.min_by_key(|listed| (listed.node.is_lapsed, listed.node.name != wanted));
    found.ok_or_else(|| Problem::not_found("this hub has no such node; list its nodes to see their names"))
}

/// The name of the node that owns the call's room, if one does.
pub(super) async fn owner(call: &RoomCall) -> Result<Option<String>, Problem> {
    let roster = roster(call).await?;
    let is_shared = roster.iter().any(|listed| listed.footing == Footing::Shared);
    let claimant = if is_shared { call.store().owner_of(call.room.key).await? } else { None };
    let owns = |listed: &Listed| listed.footing == Footing::Sole || Some(listed.node.id) == claimant;
    Ok(roster.into_iter().find(owns).map(|listed| listed.node.name))
}
