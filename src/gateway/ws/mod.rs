//! WebSocket sessions at `/ws`.
//!
//! The socket is taken over from the HTTP server, and a [connection](connection) writes frames that were encoded once
//! for all readers. An idle one holds no buffer at all, which the usual WebSocket layers cannot offer.

mod connection;
mod inbound;
mod rare;
mod session;
mod socket;
mod subscriptions;
mod unfinished;
mod waiting;

use std::convert::Infallible;
use std::sync::Arc;

use actix_codec::Framed;
use actix_http::body::BodySize;
use actix_http::header::{HeaderValue, SEC_WEBSOCKET_VERSION};
use actix_http::{ConnectionType, Request, Response, h1, ws};
use actix_web::{HttpResponse, ResponseError as _};
use futures_util::SinkExt as _;

use self::connection::Connection;
use self::socket::Socket;
use super::addresses::Holding;
use super::{Gateway, routes};
use crate::http::HttpStream;
use crate::http::Problem;
use crate::store::unavailable;

/// Answers a request to upgrade. The session runs as a task of its own, so the HTTP server's state for it is freed.
pub(super) async fn upgrade(
    gateway: Arc<Gateway>,
    request: Request,
    mut framed: Framed<HttpStream, h1::Codec>,
) -> Result<(), Infallible> {
    let client = gateway.addresses.client(request.head());
    let accepted = (|| -> Result<_, Problem> {
        if request.path().trim_end_matches('/') != "/ws" {
            return Err(routes::nothing_here());
        }
        if gateway.supervisor.is_draining() || gateway.supervisor.services.cluster.is_sidelined() {
            return Err(unavailable().into());
        }
        let handshake = ws::handshake(request.head()).map_err(Problem::bad_request)?.finish().drop_body();
        gateway.addresses.check(client)?;
        Ok((handshake, gateway.addresses.hold(client, Holding::PendingLogin, 1)?))
    })();

    let (response, pending) = match accepted {
        Ok(accepted) => accepted,
        Err(problem) => {
            gateway.pause_after_rejecting(request.head()).await;
            let mut refusal = Response::from(HttpResponse::drop_body(problem.error_response()));
            refusal.head_mut().set_connection_type(ConnectionType::Close);
            // A client of another version must be told which one there is.
            refusal.headers_mut().insert(SEC_WEBSOCKET_VERSION, HeaderValue::from_static("13"));
            framed.send(h1::Message::Item((refusal, BodySize::Sized(0)))).await.ok();
            return Ok(());
        }
    };
    if framed.send(h1::Message::Item((response, BodySize::None))).await.is_ok() {
        let parts = framed.into_parts();
        let connection =
            Connection::new(gateway.clone(), Socket::new(parts.io.into_inner(), &parts.read_buf), client, pending);
        crate::telemetry::spawn(gateway.busy.track_future(gateway.sockets.track_future(connection.run())));
    }
    Ok(())
}
