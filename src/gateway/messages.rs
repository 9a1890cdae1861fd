//! `POST` to a room's URL: one JSON-RPC request, answered with the room's signed reply.

use actix_web::{HttpRequest, HttpResponse, web};
use roomhub_protocol::message::reply;
use roomhub_protocol::message::rpc::{self, Dialect, Request};
use roomhub_protocol::room::card;
use roomhub_protocol::{Did, Identity, Refusal};
use serde_json::value::RawValue;

use super::addresses::Client;
use super::intake::{Message, subject_of};
use super::{Gateway, routes};
use crate::clock;
use crate::http::{self, Problem};
use crate::store::no_such_room;
use crate::telemetry::{Span, Trace};

pub(super) async fn post(
    gateway: web::Data<Gateway>,
    request: HttpRequest,
    payload: web::Payload,
) -> Result<HttpResponse, Problem> {
    let (room, client) = (routes::room_in(&request)?, gateway.addresses.client(request.head()));
    let span = Span::request("message", Some(request.headers()));
    let body = gateway.body(client, &request, payload).await?;
    match Request::parse(&body.bytes) {
        Ok(call) => {
            let version =
                request.headers().get("a2a-version").map_or(Ok(()), |asked| rpc::check_version(asked.as_bytes()));
            answer(&gateway, client, room, &call, version.and_then(|()| Message::parse(&call)), span).await
        }
        Err(not_json) => {
            gateway.addresses.spend(client)?;
            gateway.supervisor.identity(room).await?.ok_or_else(no_such_room)?;
            Err(Problem::bad_request(not_json))
        }
    }
}

async fn answer(
    gateway: &Gateway,
    client: Client,
    room: Did,
    call: &Request<'_>,
    message: Result<Message<'_>, Refusal>,
    mut span: Span,
) -> Result<HttpResponse, Problem> {
    let payer =
        gateway.payer(client, room, message.as_ref().ok().and_then(|message| message.incoming.claimed_sender()));
    let identity = async { gateway.addresses.check(payer).map(|()| gateway.supervisor.identity(room))?.await };
    let verdict = match (identity.await, message) {
        (Ok(None), _) => Err(no_such_room()),
        (Ok(Some(identity)), Ok(message)) => {
            signed_reply(gateway, payer, &identity, &message, call.dialect(), &span.trace()).await
        }
        (Err(refusal), _) | (_, Err(refusal)) => Err(refusal),
    };
    // The node may have known the room's key for longer than the room has been there.
    if verdict.as_ref().is_err_and(|refusal| *refusal == no_such_room()) {
        gateway.addresses.charge(payer);
        return Err(no_such_room().into());
    }
    let verdict = verdict.map_err(|refusal| {
        span.fail(refusal.reason);
        gateway.note_refusal(payer, subject_of(call, Some(room)), &refusal);
        match refusal.data.contains_key("accepts") {
            true => refusal.with("accepts", [card::recipe(&gateway.supervisor.origin, room)]),
            false => refusal,
        }
    });
    if let Some(pause) = verdict.as_ref().err().and_then(|refusal| gateway.pause_after(client, refusal)) {
        tokio::time::sleep(pause).await;
    }
    Ok(http::json(rpc::response(call.id, call.dialect(), verdict)))
}

async fn signed_reply(
    gateway: &Gateway,
    payer: Client,
    room: &Identity,
    message: &Message<'_>,
    dialect: Dialect,
    trace: &Trace,
) -> Result<Box<RawValue>, Refusal> {
    let turn = gateway.lane(payer, room.did()).turn().await?;
    let (envelope, outcome) = gateway.admit(payer, turn, room.did(), message, None, trace).await?;
    Ok(reply::sign(room, &envelope, &message.incoming.sig, outcome.await?.get(), dialect, clock::now_seconds()))
}
