//! The main figures of one tenant or of the whole hub. Each node counts for itself, so all are asked.

use std::future::ready;

use actix_web::{HttpResponse, get, web};
use serde::Serialize;
use utoipa::{OpenApi, ToSchema};

use super::call::{Call, Reply};
use crate::clock;
use crate::cluster::{Cluster, Topic};
use crate::telemetry::Scraper;

/// The metrics behind an overview, in the order of its fields.
const METRICS: [&str; 7] = [
    "rooms_awake",
    "connections",
    "posts_total",
    "deliveries_total",
    "refusals_total",
    "lagging_readers",
    "push_backlog",
];

#[derive(OpenApi)]
#[openapi(paths(overview))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service(overview);
}

/// Lets the other nodes count this one in. It must come before the node joins them.
pub(crate) fn share_totals(cluster: &Cluster, scraper: Scraper) {
    cluster.answer(Topic::Totals, move |metrics: Vec<String>| {
        ready(metrics.iter().map(String::as_str).map(scraper.totals()).collect::<Vec<_>>())
    });
}

/// The hub at one moment. For a tenant's token, only its own rooms and members are counted, and the rest is `null`.
#[derive(Serialize, ToSchema)]
struct Overview {
    /// Epoch milliseconds.
    at: u64,
    rooms: u64,
    members: u64,
    /// How many nodes answered. The figures that follow are sums over them.
    nodes: Option<usize>,
    awake_rooms: Option<u64>,
    connections: Option<u64>,
    /// Since each node started, as are the other totals.
    posts_total: Option<u64>,
    deliveries_total: Option<u64>,
    refusals_total: Option<u64>,
    lagging_readers: Option<u64>,
    push_backlog: Option<u64>,
}

/// Show the hub's main figures
#[utoipa::path(responses((status = 200, description = "The figures", body = Overview)))]
#[get("/overview")]
async fn overview(call: Call, scraper: web::Data<Scraper>) -> Reply {
    let (rooms, members) = call.store().census(call.token.tenant.as_ref()).await?;
    let (at, mut by_node) = (clock::now_ms(), Vec::new());
    if call.reaches(None) {
        by_node.push(METRICS.map(scraper.totals()));
        by_node
            .extend(call.supervisor.services.cluster.ask_all::<[u64; METRICS.len()], _>(Topic::Totals, METRICS).await);
    }
    let [awake_rooms, connections, posts_total, deliveries_total, refusals_total, lagging_readers, push_backlog] =
        std::array::from_fn(|metric| by_node.iter().map(|totals| totals[metric]).reduce(u64::saturating_add));
    Ok(HttpResponse::Ok().json(Overview {
        at,
        rooms,
        members,
        nodes: call.reaches(None).then_some(by_node.len()),
        awake_rooms,
        connections,
        posts_total,
        deliveries_total,
        refusals_total,
        lagging_readers,
        push_backlog,
    }))
}
