//! What the members' and the operator's HTTP servers have in common.

mod chunked;
mod pipelining;

use std::time::Duration;

use actix_http::Extensions;
use actix_web::dev::ServiceRequest;
use actix_web::http::StatusCode;
use actix_web::http::header::{ALLOW, RETRY_AFTER};
use actix_web::{HttpResponse, HttpResponseBuilder, ResponseError, web};
use bytes::Bytes;
use roomhub_protocol::message::MAX_BODY_BYTES;
use roomhub_protocol::{Reason, Refusal};
use serde::Serialize;

pub(crate) use self::pipelining::HttpStream;
use crate::store::StoreError;

/// How long a request's head may take to arrive.
pub(crate) const HEAD_PATIENCE: Duration = Duration::from_secs(10);
pub(crate) const CLOSE_PATIENCE: Duration = Duration::from_secs(2);
pub(crate) const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// How long a request's body may take to arrive.
const BODY_PATIENCE: Duration = Duration::from_secs(30);

/// Sets up the bounds that the HTTP server lacks. Each of the connection's requests must then pass [`guard_request`].
pub(crate) fn guard_connection(stream: &HttpStream, connection: &mut Extensions) {
    stream.prepare(connection);
    chunked::prepare(connection);
}

pub(crate) fn guard_request(request: &mut ServiceRequest) {
    chunked::hold_body(request);
    pipelining::note_handled(request);
}

/// An RFC 9457 problem document.
#[derive(Debug, Serialize, utoipa::ToSchema, thiserror::Error)]
#[error("{detail}")]
pub(crate) struct Problem {
    /// Always `about:blank`: `reason` tells problems apart.
    r#type: &'static str,
    title: &'static str,
    status: u16,
    /// What to do about it.
    detail: String,
    /// What a program switches on.
    reason: &'static str,
    #[serde(skip)]
    retry_after: Option<Duration>,
}

impl Problem {
    pub(crate) fn new(status: StatusCode, reason: &'static str, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { r#type: "about:blank", title, status: status.as_u16(), detail: detail.into(), reason, retry_after: None }
    }

    pub(crate) fn bad_request(detail: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, Reason::InvalidParams.into(), detail.to_string())
    }

    pub(crate) fn not_found(detail: &str) -> Self {
        Self::new(StatusCode::NOT_FOUND, Reason::NotFound.into(), detail)
    }

    pub(crate) fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, Reason::Forbidden.into(), detail)
    }

    /// The response, with the `methods` that the address does take.
    pub(crate) fn allowing(self, methods: String) -> HttpResponse {
        self.builder().insert_header((ALLOW, methods)).json(&self)
    }

    /// A whole response, for a connection that is closed without being served.
    pub(crate) fn last_words(&self) -> String {
        let (body, wait) = (roomhub_protocol::json::text(self), self.retry_after.unwrap_or_default().as_secs());
        format!(
            "HTTP/1.1 {} {}\r\nconnection: close\r\nretry-after: {wait}\r\naccess-control-allow-origin: *\r\n\
             content-type: application/problem+json\r\ncontent-length: {}\r\n\r\n{body}",
            self.status,
            self.title,
            body.len()
        )
    }

    fn builder(&self) -> HttpResponseBuilder {
        let mut response = response(self.status_code(), self.retry_after);
        response.content_type("application/problem+json");
        response
    }

    pub(crate) fn wrong_method() -> Self {
        Self::new(StatusCode::METHOD_NOT_ALLOWED, "wrong_method", "this address does not take that HTTP method")
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let reason = if refusal.reason == Reason::WrongRecipient { Reason::NotFound } else { refusal.reason };
        Self { retry_after: refusal.retry_after(), ..Self::new(status_of(reason), reason.into(), refusal.detail) }
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        Refusal::from(error).into()
    }
}

impl ResponseError for Problem {
    fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    fn error_response(&self) -> HttpResponse {
        self.builder().json(self)
    }
}

/// The status of a refusal, where the answer is not JSON-RPC's 200.
pub(crate) fn status_of(reason: Reason) -> StatusCode {
    match (reason, reason.code()) {
        (Reason::Unavailable, _) => StatusCode::SERVICE_UNAVAILABLE,
        (Reason::NotFound | Reason::WrongRecipient, _) => StatusCode::NOT_FOUND,
        (Reason::TooLarge, _) => StatusCode::PAYLOAD_TOO_LARGE,
        (Reason::NotAMember, _) | (_, -32001) => StatusCode::FORBIDDEN,
        (Reason::Duplicate, _) | (_, -32070) => StatusCode::CONFLICT,
        (_, -32004) => StatusCode::TOO_MANY_REQUESTS,
        _ => StatusCode::BAD_REQUEST,
    }
}

pub(crate) fn response(status: StatusCode, retry_after: Option<Duration>) -> HttpResponseBuilder {
    let mut response = HttpResponse::build(status);
    if let Some(wait) = retry_after {
        response.insert_header((RETRY_AFTER, wait.as_millis().div_ceil(1000) as u64));
    }
    response
}

/// A request's whole body, bounded in size and in time.
pub(crate) async fn body(payload: web::Payload) -> Result<Bytes, Problem> {
    match tokio::time::timeout(BODY_PATIENCE, payload.to_bytes_limited(MAX_BODY_BYTES)).await {
        Ok(Ok(Ok(body))) => Ok(body),
        Ok(Ok(Err(_))) => Err(Problem::bad_request("the body broke off")),
        Ok(Err(_)) => Err(Refusal::new(Reason::TooLarge, format!("keep the body to {MAX_BODY_BYTES} bytes")).into()),
        Err(_) => Err(Problem::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body came too slowly")),
    }
}

pub(crate) fn json(text: impl Into<Bytes>) -> HttpResponse {
    HttpResponse::Ok().content_type("application/json").body(text.into())
}

/// Reports a query string that does not parse as a problem document.
pub(crate) fn query_errors() -> web::QueryConfig {
    web::QueryConfig::default().error_handler(|error, _| Problem::bad_request(error).into())
}
