//! What anyone may fetch: rooms' cards, invites' cards and the list of public rooms. None of it wakes a room.

use std::num::NonZeroU32;
use std::sync::Arc;

use actix_web::http::header::{self, HeaderValue};
use actix_web::{HttpRequest, HttpResponse, web};
use bytes::Bytes;
use quick_cache::sync::Cache;
use roomhub_protocol::room::card::{self, Facts};
use roomhub_protocol::room::invite::InviteCard;
use roomhub_protocol::room::op::Paging;
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::room::{self, Bounded, Topic};
use roomhub_protocol::{Did, Identity};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Gateway, pages, routes};
use crate::clock;
use crate::http::{self, Problem};
use crate::store::no_such_room;
use crate::store::{Listing, Room};

const SIGN_AGAIN_AFTER_SECONDS: u64 = 3600;

/// The envelopes that were last served.
pub(super) struct SignedCards(Cache<Did, Arc<SignedCard>>);

struct SignedCard {
    card: String,
    signed_at: i64,
    envelope: Bytes,
}

impl Default for SignedCards {
    fn default() -> Self {
        Self(Cache::new(4096))
    }
}

/// The room that the request's path names.
pub(super) async fn find(gateway: &Gateway, request: &HttpRequest) -> Result<(Room, Identity), Problem> {
    gateway.addresses.spend(gateway.addresses.client(request.head()))?;
    let found = gateway.supervisor.services.store.room(routes::room_in(request)?).await?;
    Ok(found.ok_or_else(no_such_room)?)
}

fn card_of(gateway: &Gateway, room: &Room, identity: &Identity) -> Value {
    let facts = Facts {
        origin: &gateway.supervisor.origin,
        name: &room.name,
        topic: room.topic.as_deref(),
        policy: room.policy,
        members: room.member_count as u64,
        closed: room.closed_at.is_some(),
    };
    card::card(identity, facts)
}

pub(super) async fn card(gateway: web::Data<Gateway>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let (room, identity) = find(&gateway, &request).await?;
    Ok(http::json(card_of(&gateway, &room, &identity).to_string()))
}

pub(super) async fn signed_card(gateway: web::Data<Gateway>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let (room, identity) = find(&gateway, &request).await?;
    let (card, now) = (card_of(&gateway, &room, &identity), clock::now_seconds());
    let text = card.to_string();
    let is_current =
        |signed: &Arc<SignedCard>| signed.card == text && signed.signed_at.abs_diff(now) < SIGN_AGAIN_AFTER_SECONDS;
    if let Some(signed) = gateway.signed_cards.0.get(&room.did).filter(is_current) {
        return Ok(http::json(signed.envelope.clone()));
    }
    let envelope =
        Bytes::from(card::sign(&identity, &card, now).expect("a card's numbers are small integers").to_string());
    gateway
        .signed_cards
        .0
        .insert(room.did, Arc::new(SignedCard { card: text, signed_at: now, envelope: envelope.clone() }));
    Ok(http::json(envelope))
}

/// A room's own URL.
pub(super) async fn room(gateway: web::Data<Gateway>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    let found = find(&gateway, &request).await;
    let origin = &gateway.supervisor.origin;
    negotiate(
        &request,
        found,
        |(room, _)| pages::room(room, origin),
        |(room, identity)| card_of(&gateway, room, identity),
    )
}

pub(super) async fn invite(gateway: web::Data<Gateway>, request: HttpRequest) -> Result<HttpResponse, Problem> {
    gateway.addresses.spend(gateway.addresses.client(request.head()))?;
    // Codes are hex, and links get retyped.
    let (code, origin) = (request.match_info().query("code").to_ascii_lowercase(), &gateway.supervisor.origin);
    let found = gateway.supervisor.services.store.invited_to(&code, clock::now_ms()).await?;
    let found = found.ok_or_else(|| Problem::not_found("this invite is unknown, spent or expired; ask for a new one"));
    let mut response = negotiate(
        &request,
        found,
        |(room, ..)| pages::invite(room, origin, &code),
        |(room, identity, expires_at)| {
            InviteCard::sign(identity, origin, &room.name, &code, *expires_at, room.policy.confidentiality)
        },
    )?;
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    Ok(response)
}

/// A page for a browser, and JSON for anything else.
fn negotiate<T>(
    request: &HttpRequest,
    found: Result<T, Problem>,
    page: impl FnOnce(&T) -> HttpResponse,
    card: impl FnOnce(&T) -> Value,
) -> Result<HttpResponse, Problem> {
    let accept = request.headers().get(header::ACCEPT).and_then(|accept| accept.to_str().ok());
    // Browsers put HTML first; a program that also takes it lists it later.
    let is_browser = accept.is_some_and(|accept| accept.trim_start().to_ascii_lowercase().starts_with("text/html"));
    let mut response = match found {
        Ok(found) if is_browser => page(&found),
        Err(problem) if is_browser => pages::problem(&problem),
        found => http::json(card(&found?).to_string()),
    };
    response.headers_mut().insert(header::VARY, HeaderValue::from_static("accept"));
    Ok(response)
}

#[derive(Deserialize)]
pub(super) struct Search {
    q: Option<Topic>,
    cursor: Option<Bounded<128>>,
    limit: Option<NonZeroU32>,
}

pub(super) async fn directory(
    gateway: web::Data<Gateway>,
    request: HttpRequest,
    web::Query(Search { q, cursor, limit }): web::Query<Search>,
) -> Result<HttpResponse, Problem> {
    gateway.addresses.spend(gateway.addresses.client(request.head()))?;
    let (listing, paging) = (Listing::Public(q.as_deref().unwrap_or_default()), Paging { cursor, limit });
    let store = &gateway.supervisor.services.store;
    let List { items, next } = store.rooms(listing, paging.after()?, paging.size()).await?;
    let item = |room: Room| {
        json!({
            "id": room.did.room_id(),
            "did": room.did,
            "url": room::url(&gateway.supervisor.origin, room.did),
            "name": room.name,
            "topic": room.topic,
            "policy": room.policy,
            "members": room.member_count,
            "created_at": room.created_at,
        })
    };
    Ok(HttpResponse::Ok().json(List { items: items.into_iter().map(item).collect(), next }))
}
