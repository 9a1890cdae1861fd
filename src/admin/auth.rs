//! Finds out whose token a call carries, and closes the call's audit entry and span when it is answered.

use actix_web::body::MessageBody;
use actix_web::dev::{ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::{self, HeaderMap, HeaderValue};
use actix_web::middleware::Next;
use actix_web::{HttpMessage as _, ResponseError as _, web};

use roomhub_protocol::room::page::Hash;

use super::{audit, openapi};
use crate::clock;
use crate::http::Problem;
use crate::store::{Scope, Token};
use crate::supervisor::Supervisor;
use crate::telemetry::{self, Span};

/// The token in the hub's settings, which may do everything. It is kept, and compared, only as its hash.
#[derive(Clone, Copy)]
pub(super) struct ConfiguredToken(Hash);

impl ConfiguredToken {
    pub(super) const ID: &str = "admin";

    pub(super) fn new(secret: &str) -> Self {
        Self(Hash::of(secret))
    }
}

pub(super) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| secret.trim())
}

pub(super) async fn authenticate(
    supervisor: web::Data<Supervisor>,
    request: ServiceRequest,
    next: Next<impl MessageBody + 'static>,
) -> actix_web::Result<ServiceResponse> {
    let mut span = Span::request("admin", Some(request.headers()));
    span.set("http.request.method", request.method());
    span.set("http.route", request.match_pattern().unwrap_or_default());
    let mut response =
        match caller(&supervisor, &request).await.and_then(|token| openapi::check_query(&request).map(|()| token)) {
            Ok(token) => {
                request.extensions_mut().insert(token);
                request.extensions_mut().insert(span.trace());
                next.call(request).await?.map_into_boxed_body()
            }
            Err(problem) => request.into_response(problem.error_response()),
        };
    let status = response.status();
    audit::finish(&supervisor, response.request(), status).await;
    telemetry::count_admin_request(status.as_u16());
    span.set_status_code(status);

    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if status == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    Ok(response)
}

async fn caller(supervisor: &Supervisor, request: &ServiceRequest) -> Result<Token, Problem> {
    // No browser attaches a token by itself, but a proxy in front of the hub might.
    if request.headers().get("sec-fetch-site").is_some_and(|site| site == "cross-site" || site == "same-site") {
        return Err(Problem::forbidden("another site's page may not call the admin API"));
    }
    let unknown = || {
        let detail = "send a valid admin token as `Authorization: Bearer <token>`; it may have expired or been revoked";
        Problem::new(StatusCode::UNAUTHORIZED, "unauthenticated", detail)
    };
    let secret = Hash::of(bearer(request.headers()).ok_or_else(unknown)?);
    if request.app_data::<ConfiguredToken>().is_some_and(|configured| configured.0 == secret) {
        let (name, scopes) =
            ("admin token".parse().unwrap_or_default(), vec![Scope::Read, Scope::Write, Scope::Admit, Scope::Messages]);
        let id = ConfiguredToken::ID.into();
        return Ok(Token { id, name, tenant: None, scopes, created_at: None, expires_at: None, made_by: None });
    }
    // Asked every time, so that a revoked token stops working at once.
    supervisor.services.store.token_for(secret, clock::now_ms()).await?.ok_or_else(unknown)
}
