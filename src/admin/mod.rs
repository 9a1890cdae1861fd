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

use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

use actix_http::HttpService;
use actix_service::{ServiceFactoryExt as _, fn_service, map_config};
use actix_web::dev::{AppConfig, Server, Service as _, ServiceRequest};
use actix_web::middleware::{NormalizePath, from_fn};
use actix_web::{App, HttpRequest, HttpResponse, ResponseError as _, web};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

pub(crate) use self::overview::share_totals;
use crate::http::{self, HttpStream, Problem};
use crate::supervisor::Supervisor;
use crate::telemetry::Scraper;

/// The server, which runs once it is polled. With `monitors`, health checks and metrics are served there and only there.
/// Once `stopping` is cancelled, it closes each connection that has no call under way.
pub(crate) fn serve(
    operators: TcpListener,
    monitors: Option<TcpListener>,
    supervisor: Arc<Supervisor>,
    token: &str,
    scraper: Scraper,
    stopping: CancellationToken,
) -> std::io::Result<Server> {
    let (token, locks) = (auth::ConfiguredToken::new(token), web::Data::new(idempotency::Locks::default()));
    let for_operators = operators.local_addr()?;
    let for_monitors = monitors.as_ref().unwrap_or(&operators).local_addr()?;
    let app = move |address: SocketAddr| {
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
                let served = (address == listener).then(|| service.call(request));
                async { served.ok_or_else(nothing_here)?.await }
            })
            .wrap(NormalizePath::trim())
            .wrap_fn(|mut request, service| {
                http::guard_request(&mut request);
                service.call(request)
            })
            .service((health::live, health::ready, health::metrics))
            .configure(openapi::routes)
            .configure(console::routes)
            .service(api)
            .default_service(web::to(no_route))
    };
    // actix-web's own server would take the socket as it is, without a bound on pipelining.
    let mut server = Server::build().workers(1).disable_signals().shutdown_timeout(2);
    for listener in [operators].into_iter().chain(monitors) {
        let (address, app, stopping) = (listener.local_addr()?, app.clone(), stopping.clone());
        server = server.listen(address.to_string(), listener, move || {
            let stopping = stopping.clone();
            let http = HttpService::build()
                .client_request_timeout(http::HEAD_PATIENCE)
                .client_disconnect_timeout(http::CLOSE_PATIENCE)
                .keep_alive(http::KEEP_ALIVE)
                .graceful_shutdown_signal(move || stopping.clone().cancelled_owned())
                .on_connect_ext(http::guard_connection)
                .h1(map_config(app(address), |()| AppConfig::default()));
            fn_service(async |stream: TcpStream| {
                stream.set_nodelay(true)?;
                Ok((HttpStream::new(stream), None))
            })
            .and_then(http)
        })?;
    }
    Ok(server.run())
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
