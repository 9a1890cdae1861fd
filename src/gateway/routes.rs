//! The members' HTTP addresses, and the methods that each takes.

use std::sync::Arc;

use actix_web::body::MessageBody;
use actix_web::dev::{RequestHead, Service as _, ServiceFactory, ServiceRequest, ServiceResponse};
use actix_web::http::{Method, StatusCode, header};
use actix_web::middleware::{DefaultHeaders, NormalizePath};
use actix_web::{
    App, FromRequest, Handler, HttpRequest, HttpResponse, Resource, Responder, ResponseError as _, guard, web,
};

use roomhub_protocol::Did;
use roomhub_protocol::room::card::{CARD_PATH, OLDER_CARD_PATH, SIGNED_CARD_PATH};

use super::{Gateway, cards, deposits, messages, pages};
use crate::http::{self, Problem};
use crate::store::no_such_room;

const READ: &str = "GET, HEAD, OPTIONS";

pub(super) fn app(
    gateway: Arc<Gateway>,
) -> App<
    impl ServiceFactory<
        ServiceRequest,
        Config = (),
        Response = ServiceResponse<impl MessageBody>,
        Error = actix_web::Error,
        InitError = (),
    >,
> {
    let shared = gateway.clone();
    // Any origin may ask, because authority is a signature in the body and never a cookie.
    let headers = DefaultHeaders::new()
        .add((header::ACCESS_CONTROL_ALLOW_ORIGIN, "*"))
        .add((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    App::new()
        .app_data(web::Data::from(gateway))
        .app_data(http::query_errors())
        .wrap(headers)
        .wrap(NormalizePath::trim())
        .wrap_fn(move |mut request, service| {
            http::guard_request(&mut request);
            let (gateway, token) = (shared.clone(), shared.busy.token());
            let response = service.call(request);
            async move {
                let (_token, response) = (token, response.await?);
                if response.status().is_client_error() {
                    gateway.pause_after_rejecting(response.request().head()).await;
                }
                Ok(response)
            }
        })
        .service(readable("/rooms/{room}", "GET, HEAD, POST, OPTIONS", cards::room).post(messages::post))
        .service(readable(&format!("/rooms/{{room}}{CARD_PATH}"), READ, cards::card))
        .service(readable(&format!("/rooms/{{room}}{OLDER_CARD_PATH}"), READ, cards::card))
        .service(readable(&format!("/rooms/{{room}}{SIGNED_CARD_PATH}"), READ, cards::signed_card))
        .service(readable("/rooms", READ, cards::directory))
        .service(readable("/i/{code}", READ, cards::invite))
        .service(readable(pages::ASSET_PATH, READ, pages::asset))
        .service(address("/send", "POST, OPTIONS").post(deposits::post))
        .route(
            "/ws",
            web::to(async || {
                Problem::new(StatusCode::UPGRADE_REQUIRED, "upgrade_required", "connect here with a WebSocket")
                    .error_response()
            }),
        )
        .default_service(web::to(async || nothing_here().error_response()))
}

impl Gateway {
    pub(super) async fn pause_after_rejecting(&self, request: &RequestHead) {
        if let Some(pause) = self.addresses.pause_after_refusal(self.addresses.client(request)) {
            tokio::time::sleep(pause).await;
        }
    }
}

pub(super) fn nothing_here() -> Problem {
    Problem::not_found("there is nothing at this address; a room is at /rooms/<id> and an invite at /i/<code>")
}

/// The room that the request's path names.
pub(super) fn room_in(request: &HttpRequest) -> Result<Did, Problem> {
    Did::from_room_id(request.match_info().query("room")).map_err(|_| no_such_room().into())
}

fn readable<F, Args>(path: &str, allow: &'static str, get: F) -> Resource
where
    F: Handler<Args, Output: Responder + 'static>,
    Args: FromRequest + 'static,
{
    address(path, allow).route(web::route().guard(guard::Any(guard::Get()).or(guard::Head())).to(get))
}

/// An address that answers `OPTIONS`, and any method without a route of its own, with what it allows.
fn address(path: &str, allow: &'static str) -> Resource {
    web::resource(path).default_service(web::to(move |request: HttpRequest, gateway: web::Data<Gateway>| async move {
        if request.match_info().get("room").is_some() {
            cards::find(&gateway, &request).await?;
        }
        let response = match *request.method() {
            Method::OPTIONS => HttpResponse::NoContent().finish(),
            _ => Problem::wrong_method().error_response(),
        };
        let response = response.customize().insert_header((header::ALLOW, allow));
        Ok::<_, Problem>(
            response
                .insert_header((header::ACCESS_CONTROL_ALLOW_METHODS, allow))
                .insert_header((header::ACCESS_CONTROL_ALLOW_HEADERS, "Content-Type, A2A-Version, A2A-Extensions"))
                .insert_header((header::ACCESS_CONTROL_MAX_AGE, "86400")),
        )
    }))
}
