//! What a load balancer and Prometheus ask. None of it needs the token.

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::{HttpResponse, get, web};

use super::call::Reply;
use crate::http::Problem;
use crate::supervisor::Supervisor;
use crate::telemetry::Scraper;

pub(super) const PATHS: [&str; 3] = ["/healthz", "/readyz", "/metrics"];
const STORE_PATIENCE: Duration = Duration::from_secs(2);

/// Whether the process is alive
#[utoipa::path(responses((status = 200, description = "It is", body = String)))]
#[get("/healthz")]
pub(super) async fn live() -> &'static str {
    "ok\n"
}

/// Whether the node should be sent members: it reaches its store, holds a lease and is not stopping
#[utoipa::path(responses((status = 200, description = "It should", body = String)))]
#[get("/readyz")]
pub(super) async fn ready(supervisor: web::Data<Supervisor>) -> Reply {
    let not_ready = |detail: &str| Problem::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail);
    if supervisor.is_draining() {
        return Err(not_ready("the hub is stopping"));
    }
    if !matches!(tokio::time::timeout(STORE_PATIENCE, supervisor.services.store.ping()).await, Ok(Ok(()))) {
        return Err(not_ready("the hub cannot reach its database"));
    }
    match supervisor.services.cluster.unreadiness() {
        Some(why) => Err(not_ready(&why)),
        None => Ok(HttpResponse::Ok().content_type("text/plain").body("ok\n")),
    }
}

/// Metrics in Prometheus's text format
#[utoipa::path(responses((status = 200, description = "The metrics", body = String)))]
#[get("/metrics")]
pub(super) async fn metrics(scraper: web::Data<Scraper>) -> HttpResponse {
    HttpResponse::Ok().content_type("text/plain; version=0.0.4; charset=utf-8").body(scraper.text())
}
