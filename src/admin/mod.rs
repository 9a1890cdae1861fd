//! The operator's side of the hub: REST, health checks and metrics, on a listener and a thread of their own.
//!
//! A call that changes a room becomes the same command as a member's operation, so no rule is written here.

mod access;
mod call;
mod health;
mod members;
mod openapi;
mod rooms;

use std::net::TcpListener;
use std::sync::Arc;

use actix_web::body::MessageBody;
use actix_web::dev::{Server, ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderValue};
use actix_web::middleware::{Next, NormalizePath, from_fn};
use actix_web::{App, HttpRequest, HttpServer, ResponseError as _, web};
use metrics_exporter_prometheus::PrometheusHandle;
use roomhub_protocol::room::page::Hash;

use crate::http::{self, Problem};
use crate::supervisor::Supervisor;

/// The token is kept, and compared, only as its hash.
#[derive(Clone, Copy)]
struct TokenHash(Hash);

/// The server, which runs once it is polled.
pub(crate) fn serve(
    listener: TcpListener,
    supervisor: Arc<Supervisor>,
    token: &str,
    metrics: PrometheusHandle,
) -> std::io::Result<Server> {
    let token = TokenHash(Hash::of(token));
    let app = move || {
        let rooms = web::scope("/v1").wrap(from_fn(require_token));
        App::new()
            .app_data(web::Data::from(supervisor.clone()))
            .app_data(web::Data::new(metrics.clone()))
            .app_data(token)
            .app_data(http::query_errors())
            .wrap(NormalizePath::trim())
            .service((health::live, health::ready, health::metrics, openapi::document))
            .service(rooms.configure(rooms::routes).configure(members::routes).configure(access::routes))
            .default_service(web::to(async |request: HttpRequest| match request.match_pattern() {
                Some(_) => Problem::wrong_method().error_response(),
                None => Problem::not_found("there is nothing at this address; see /v1/openapi.json").error_response(),
            }))
    };
    Ok(HttpServer::new(app).workers(1).disable_signals().shutdown_timeout(2).listen(listener)?.run())
}

async fn require_token(
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let credentials =
        request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let given = credentials
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| Hash::of(token.trim()));
    if given.is_some() && given == request.app_data::<TokenHash>().map(|token| token.0) {
        return Ok(next.call(request).await?.map_into_boxed_body());
    }
    let detail =
        "send the admin token as `Authorization: Bearer <token>`; it is ROOMHUB_ADMIN_TOKEN, or in the data directory";
    let mut response = Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", detail).error_response();
    response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    Ok(request.into_response(response))
}
