//! The operator's side of the hub: REST, the console, health checks and metrics, on a thread of their own.
//!
//! A call that changes a room becomes the same command as a member's operation, so no rule is written here. Every
//! handler under `/v1` takes one of the extractors in [`call`], which is where scopes, tenants and the audit log are
//! enforced.

mod access;
mod audit;
mod auth;
mod call;
mod console;
mod delivery;
mod health;
mod idempotency;
mod log;
mod members;
mod nodes;
mod openapi;
mod overview;
mod rooms;
mod tenants;
mod tokens;
mod work;

use std::net::TcpListener;
use std::sync::Arc;

use actix_web::dev::{Server, Service as _, ServiceRequest};

use actix_web::middleware::{NormalizePath, from_fn};
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, ResponseError as _, web};

pub(crate) use self::overview::share_totals;
use crate::http::{self, Problem};
use crate::supervisor::Supervisor;
use crate::telemetry::Scraper;

/// The server, which runs once it is polled. With `monitors`, health checks and metrics are served there and only there.
pub(crate) fn serve(
    operators: TcpListener,
    monitors: Option<TcpListener>,
    supervisor: Arc<Supervisor>,
    token: &str,
    scraper: Scraper,
) -> std::io::Result<Server> {
    let (token, locks) = (auth::ConfiguredToken::new(token), web::Data::new(idempotency::Locks::default()));
    let for_operators = operators.local_addr()?;
    let for_monitors = monitors.as_ref().unwrap_or(&operators).local_addr()?;
    let app = move || {
        let api = web::scope("/v1")
            .wrap(from_fn(auth::authenticate))
            .configure(rooms::routes)
            .configure(members::routes)
            .configure(access::routes)
            .configure(log::routes)
            .configure(delivery::routes)
            .configure(work::routes)
            .configure(tenants::routes)
            .configure(tokens::routes)
            .configure(audit::routes)
            .configure(overview::routes)
            .configure(nodes::routes)
            .default_service(web::to(no_route));
        App::new()
            .app_data(web::Data::from(supervisor.clone()))
            .app_data(web::Data::new(scraper.clone()))
            .app_data(locks.clone())
            .app_data(token)
            .app_data(http::query_errors())
            .wrap_fn(move |request: ServiceRequest, service| {
                let is_for_monitors = health::PATHS.contains(&request.match_info().as_str());
                let listener = if is_for_monitors { for_monitors } else { for_operators };
                let served = (request.app_config().local_addr() == listener).then(|| service.call(request));
                async { served.ok_or_else(nothing_here)?.await }
            })
            .wrap(NormalizePath::trim())
            .service((health::live, health::ready, health::metrics))
            .configure(openapi::routes)
            .configure(console::routes)
            .service(api)
            .default_service(web::to(no_route))
    };
    let server = HttpServer::new(app).workers(1).disable_signals().shutdown_timeout(2).listen(operators)?;
    Ok(monitors.into_iter().try_fold(server, HttpServer::listen)?.run())
}

fn nothing_here() -> Problem {
    Problem::not_found("there is nothing at this address; see /docs")
}

async fn no_route(request: HttpRequest) -> HttpResponse {
    match request.match_pattern().and_then(|pattern| openapi::methods(&pattern)) {
        Some(methods) => Problem::wrong_method().allowing(methods),
        None => nothing_here().error_response(),
    }
}
