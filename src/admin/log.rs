//! What was posted: reading a room's log, exporting it, and erasing a post.

use std::num::NonZeroU32;

use actix_web::{HttpResponse, delete, get, web};
use bytes::Bytes;
use futures_util::TryStreamExt as _;
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::outcome::Logged;
use roomhub_protocol::room::page::Page;
use serde::Deserialize;
use utoipa::{IntoParams, OpenApi};

use super::call::{MessagesCall, Reply, RoomCall};
use crate::delivery::Archive;
use crate::http::{self, Problem};

#[derive(OpenApi)]
#[openapi(paths(read_log, export_log, redact))]
pub(super) struct Api;

pub(super) fn routes(config: &mut web::ServiceConfig) {
    config.service((read_log, export_log, redact));
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Position {
    /// The last entry already seen. Without it, the page starts at the first entry that is kept.
    after: Option<u64>,
    /// At most this many entries. A page never holds more than 1,000, or 256 KB.
    #[param(value_type = Option<u32>, minimum = 1)]
    limit: Option<NonZeroU32>,
}

/// Read a signed page of the log; needs the scope `messages`
#[utoipa::path(params(Position), responses((status = 200, description = "The page, empty at the log's end", body = Page<String>)))]
#[get("/rooms/{id}/log")]
async fn read_log(call: MessagesCall, position: web::Query<Position>) -> Reply {
    let limit = position.limit.map_or(u64::MAX, |limit| limit.get().into());
    Ok(http::json(Archive::open(call.store, call.room, call.identity).await?.page(position.after, limit).await?))
}

/// Export the whole log for `roomhub verify`; needs the scope `messages`
#[utoipa::path(responses((
    status = 200,
    description = "One signed page a line. The last is empty, so an export without it was cut off.",
    content_type = "application/x-ndjson",
)))]
#[get("/rooms/{id}/export")]
async fn export_log(call: MessagesCall) -> Reply {
    let pages = Archive::open(call.store, call.room, call.identity).await?.export();
    Ok(HttpResponse::Ok().content_type("application/x-ndjson").streaming(pages.map_ok(Bytes::from)))
}

/// Redact a post
#[utoipa::path(responses((status = 200, description = "The `redacted` entry", body = Logged)))]
#[delete("/rooms/{id}/entries/{seq}")]
async fn redact(call: RoomCall) -> Reply {
    let seq =
        call.segment("seq").parse().map_err(|_| Problem::bad_request("`seq`: expected a whole number, 1 or more"))?;
    call.outcome_of(Op::Redact { seq }).await
}
