//! What every handler needs from a request: its room, the other parts of its path, and its body.

use std::future::{Ready, ready};
use std::num::NonZeroU32;
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::{FromRequest, HttpRequest, HttpResponse, web};
use roomhub_protocol::room::Bounded;
use roomhub_protocol::room::op::{Op, Paging};
use roomhub_protocol::{Did, json};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::http::{self, Problem};
use crate::room::{Action, no_such_room};
use crate::spelling;
use crate::supervisor::{Asker, Supervisor};

pub(super) type Reply = Result<HttpResponse, Problem>;

/// A call about the room `{id}`.
pub(super) struct RoomCall {
    pub supervisor: Arc<Supervisor>,
    pub room: Did,
    request: HttpRequest,
}

impl FromRequest for RoomCall {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
        let supervisor =
            request.app_data::<web::Data<Supervisor>>().expect("the app has a supervisor").clone().into_inner();
        let id = request.match_info().query("id");
        let room = id.parse().or_else(|_| Did::from_room_id(id)).map_err(|_| no_such_room().into());
        ready(room.map(|room| Self { supervisor, room, request: request.clone() }))
    }
}

impl RoomCall {
    pub(super) fn segment(&self, name: &str) -> &str {
        self.request.match_info().query(name)
    }

    /// The path's `{did}`.
    pub(super) fn did(&self) -> Result<Did, Problem> {
        self.segment("did").parse().map_err(Problem::bad_request)
    }

    pub(super) async fn act(&self, action: Action) -> Result<Box<RawValue>, Problem> {
        Ok(self.supervisor.ask(self.room, Asker::Operator, action)?.await?)
    }

    pub(super) async fn perform(&self, op: Op) -> Result<Box<RawValue>, Problem> {
        self.act(self.supervisor.prepare(self.room, op).await?).await
    }

    /// Performs `op` and answers with its outcome.
    pub(super) async fn outcome_of(&self, op: Op) -> Reply {
        Ok(HttpResponse::Ok().json(self.perform(op).await?))
    }
}

#[derive(Deserialize, utoipa::IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct ListQuery {
    /// The `next` of the answer before.
    #[param(value_type = Option<String>)]
    cursor: Option<Bounded<128>>,
    /// How many items to give: 100 unless set, and at most 1,000.
    #[param(value_type = Option<u32>, minimum = 1)]
    limit: Option<NonZeroU32>,
}

impl ListQuery {
    pub(super) fn paging(&self) -> Paging {
        Paging { cursor: self.cursor.clone(), limit: self.limit }
    }
}

/// Reads a JSON body, whatever its content type says. No body is an empty object.
pub(super) async fn body<T: DeserializeOwned>(payload: web::Payload) -> Result<T, Problem> {
    let bytes = http::body(payload).await?;
    // Windows' editors save one, and nothing here is signed.
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    let value = serde_json::from_slice(if text.is_empty() { b"{}" } else { text })
        .map_err(|error| Problem::bad_request(format_args!("the body is not JSON in UTF-8: {error}")))?;
    json::decode(&value).map_err(|error| match &error.unknown {
        Some((unknown, known)) => Problem::bad_request(format_args!("{} ({error})", spelling::unknown(unknown, known))),
        None => Problem::bad_request(error),
    })
}
