//! `POST /send`: the hub as the relay of its own rooms, for agents who only ever send sealed deposits.

use std::sync::Arc;

use actix_web::{HttpRequest, HttpResponse, web};
use quick_cache::sync::Cache;
use roomhub_protocol::json::{self, JsonError, Object};
use roomhub_protocol::keys::sealed::{Deposit, EncPub, PairKey, SealError};
use roomhub_protocol::message::rpc::{Dialect, Request};
use roomhub_protocol::{Did, Reason, Refusal};
use serde_json::{Value, json};

use super::Gateway;
use super::addresses::Client;
use super::intake::{Message, subject_of};
use crate::http::{self, Problem};
use crate::store::no_such_room;
use crate::telemetry::{Span, Subject, Trace};

/// The keys that rooms share with those who lately sent them a deposit.
pub(super) struct PairKeys(Cache<(Did, EncPub), Arc<PairKey>>);

impl Default for PairKeys {
    fn default() -> Self {
        Self(Cache::new(10_000))
    }
}

pub(super) async fn post(
    gateway: web::Data<Gateway>,
    request: HttpRequest,
    payload: web::Payload,
) -> Result<HttpResponse, Problem> {
    let mut payer = gateway.addresses.client(request.head());
    let body = gateway.body(payer, &request, payload).await?;
    let (mut span, mut subject) = (Span::request("deposit", Some(request.headers())), None);
    Ok(match take(&gateway, &mut payer, &mut subject, &body.bytes, &span.trace()).await {
        Err(refusal) if refusal.earlier_outcome().is_none() => {
            span.fail(refusal.reason);
            gateway.note_refusal(payer, subject, &refusal);
            let answer = json!({"queued": false, "error": refusal.to_error(Dialect::V03)});
            http::response(http::status_of(refusal.reason), refusal.retry_after()).json(answer)
        }
        // The outcome stays out of the answer, which is not sealed.
        _ => HttpResponse::Ok().json(json!({"queued": true})),
    })
}

/// Succeeds once the request in the deposit has taken effect. It fills in `payer` and `subject` as it learns them.
async fn take(
    gateway: &Gateway,
    payer: &mut Client,
    subject: &mut Option<Subject>,
    body: &[u8],
    trace: &Trace,
) -> Result<(), Refusal> {
    let deposit = parse(body)?;
    *payer = gateway.payer(*payer, deposit.to, Some(deposit.from));
    gateway.addresses.check(*payer)?;
    let room = gateway.supervisor.identity(deposit.to).await?.ok_or_else(no_such_room)?;
    let turn = gateway.lane(*payer, deposit.to).turn().await?;
    let unsealable = |error: SealError| malformed(format!("{error}; seal it to the `enc_pub` in the room's card"));
    let agree = || room.pair_key(deposit.from_enc).map(Arc::new);
    let key = gateway.pair_keys.0.get_or_insert_with(&(deposit.to, deposit.from_enc), agree).map_err(unsealable)?;
    let sealed = key.open(&deposit.blob).map_err(unsealable)?;

    let call = Request::parse(&sealed).map_err(|error| malformed(format!("inside the blob, {error}")))?;
    *subject = subject_of(&call, Some(deposit.to));
    let message = Message::parse(&call)?;
    // The outer signature is checked only now, because the record that lets a delegate make it travels inside.
    gateway.verify(*payer, deposit.from, message.keystate(), deposit.signed_text().as_bytes(), &deposit.sig).await?;
    if message.incoming.claimed_sender() != Some(deposit.from) {
        return Err(Refusal::new(Reason::BadSignature, "the sealed message's `from` must be the deposit's"));
    }
    let (_, outcome) = gateway.admit(*payer, turn, deposit.to, &message, None, trace).await?;
    outcome.await.map(drop)
}

fn parse(body: &[u8]) -> Result<Deposit, Refusal> {
    Object::strict(body).map_err(malformed)?;
    let fields: Value = serde_json::from_slice(body).map_err(|_| malformed(JsonError::NotAnObject))?;
    json::decode(&fields).map_err(malformed)
}

fn malformed(detail: impl ToString) -> Refusal {
    Refusal::new(Reason::Malformed, detail.to_string())
}
