//! What every handler takes from a request: who calls, about which room, and with what body.
//!
//! No handler reaches the hub but through these extractors, so none can forget a scope, a tenant or the audit log.

use std::num::NonZeroU32;
use std::ops::Deref;
use std::sync::Arc;

use actix_web::dev::Payload;
use actix_web::http::Method;
use actix_web::{FromRequest, HttpMessage as _, HttpRequest, HttpResponse, web};
use futures_util::future::LocalBoxFuture;
use roomhub_protocol::room::Bounded;
use roomhub_protocol::room::op::{Op, Paging};
use roomhub_protocol::{Did, Identity, json};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::audit;
use crate::http::{self, Problem};
use crate::room::Action;
use crate::spelling;
use crate::store::{Room, Scope, Store, Tenant, TenantId, Token, no_such_room};
use crate::supervisor::{Asker, Supervisor};
use crate::telemetry::Trace;

pub(super) type Reply = Result<HttpResponse, Problem>;

/// A call whose token has the scope that it needs: `read` for a `GET`, else `write`.
pub(super) struct Call {
    pub supervisor: Arc<Supervisor>,
    pub token: Token,
    pub request: HttpRequest,
}

/// The same, about the room `{id}`, which is in the token's reach.
pub(super) struct RoomCall {
    call: Call,
    pub room: Room,
}

/// A call that lets someone into the room `{id}`. That could be the caller, who would then read it as a member.
pub(super) struct AdmitCall(pub RoomCall);

/// A call that reads the messages of the room `{id}`.
pub(super) struct MessagesCall {
    pub store: Store,
    pub room: Room,
    pub identity: Identity,
}

fn scope_of(request: &HttpRequest) -> Scope {
    if request.method() == Method::GET { Scope::Read } else { Scope::Write }
}

/// Implements `FromRequest` as an async function of the request.
macro_rules! extractor {
    ($type:ty, |$request:ident| $body:expr) => {
        impl FromRequest for $type {
            type Error = Problem;
            type Future = LocalBoxFuture<'static, Result<Self, Problem>>;

            fn from_request(request: &HttpRequest, _: &mut Payload) -> Self::Future {
                let $request = request.clone();
                Box::pin(async move { $body })
            }
        }
    };
}

extractor!(Call, |request| {
    let call = Call::with(scope_of(&request), request)?;
    if scope_of(&call.request) == Scope::Write {
        audit::begin(&call, None).await?;
    }
    Ok(call)
});

extractor!(RoomCall, |request| {
    let (call, room, _) = Call::about_room(scope_of(&request), request).await?;
    Ok(Self { call, room })
});

extractor!(AdmitCall, |request| {
    let (call, room, _) = Call::about_room(Scope::Admit, request).await?;
    Ok(Self(RoomCall { call, room }))
});

extractor!(MessagesCall, |request| {
    let (call, room, identity) = Call::about_room(Scope::Messages, request).await?;
    Ok(Self { store: call.store().clone(), room, identity })
});

impl Call {
    fn with(scope: Scope, request: HttpRequest) -> Result<Self, Problem> {
        let supervisor = request.app_data::<web::Data<Supervisor>>().expect("the app has one").clone().into_inner();
        let token = request.extensions().get::<Token>().expect("/v1 is behind authentication").clone();
        let call = Self { supervisor, token, request };
        call.require(scope).map(|()| call)
    }

    pub(super) fn require(&self, scope: Scope) -> Result<(), Problem> {
        let lacking = || Problem::forbidden(format!("this call needs a token with the scope `{scope}`"));
        self.token.scopes.contains(&scope).then_some(()).ok_or_else(lacking)
    }

    async fn about_room(scope: Scope, request: HttpRequest) -> Result<(Self, Room, Identity), Problem> {
        let call = Self::with(scope, request)?;
        let did = room_named(call.segment("id")).ok_or_else(no_such_room)?;
        let found = call.store().room(did).await?.filter(|(room, _)| call.reaches(Some(&room.tenant)));
        let (room, identity) = found.ok_or_else(no_such_room)?;
        if scope != Scope::Read {
            audit::begin(&call, Some(&room)).await?;
        }
        Ok((call, room, identity))
    }

    pub(super) fn store(&self) -> &Store {
        &self.supervisor.services.store
    }

    pub(super) fn segment(&self, name: &str) -> &str {
        self.request.match_info().query(name)
    }

    /// Whether the token may see what belongs to `tenant`, or to no tenant.
    pub(super) fn reaches(&self, tenant: Option<&TenantId>) -> bool {
        self.token.tenant.is_none() || self.token.tenant.as_ref() == tenant
    }

    /// The tenant `id`. One that is out of reach is as absent as one that does not exist.
    pub(super) async fn tenant(&self, id: Option<TenantId>) -> Result<Tenant, Problem> {
        let missing = || Problem::not_found("this hub has no such tenant");
        let id = id.filter(|id| self.reaches(Some(id))).ok_or_else(missing)?;
        self.store().tenant(&id).await?.filter(|tenant| !tenant.deleting).ok_or_else(missing)
    }

    /// The tenant that a call is confined to: the one that it asks for, else its token's, else none.
    pub(super) async fn confined_to(&self, asked: Option<TenantId>) -> Result<Option<TenantId>, Problem> {
        match asked {
            Some(_) => Ok(Some(self.tenant(asked).await?.id)),
            None => Ok(self.token.tenant.clone()),
        }
    }
}

/// The room that an id or a DID names.
pub(super) fn room_named(id: &str) -> Option<Did> {
    id.parse().or_else(|_| Did::from_room_id(id)).ok()
}

impl Deref for RoomCall {
    type Target = Call;

    fn deref(&self) -> &Call {
        &self.call
    }
}

impl RoomCall {
    /// The path's `{did}`.
    pub(super) fn did(&self) -> Result<Did, Problem> {
        self.segment("did").parse().map_err(Problem::bad_request)
    }

    pub(super) async fn act(&self, action: Action) -> Result<Box<RawValue>, Problem> {
        let trace = self.request.extensions().get::<Trace>().cloned().unwrap_or_default();
        Ok(self.supervisor.ask(self.room.did, Asker::Operator, action, &trace)?.await?)
    }

    pub(super) async fn perform(&self, op: Op) -> Result<Box<RawValue>, Problem> {
        self.act(self.supervisor.prepare(self.room.did, op).await?).await
    }

    /// Performs `op` and answers with its outcome.
    pub(super) async fn outcome_of(&self, op: Op) -> Reply {
        Ok(HttpResponse::Ok().json(self.perform(op).await?))
    }
}

#[derive(Deserialize, utoipa::IntoParams)]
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

pub(super) async fn body<T: DeserializeOwned>(payload: web::Payload) -> Result<T, Problem> {
    decode(&json_body(payload).await?)
}

/// Reads a JSON body, whatever its content type says. No body is an empty object.
pub(super) async fn json_body(payload: web::Payload) -> Result<Value, Problem> {
    let bytes = http::body(payload).await?;
    // Windows' editors save one, and nothing here is signed.
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes).trim_ascii();
    serde_json::from_slice(if text.is_empty() { b"{}" } else { text })
        .map_err(|error| Problem::bad_request(format_args!("the body is not JSON in UTF-8: {error}")))
}

pub(super) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    json::decode(value).map_err(|error| match &error.unknown {
        Some((unknown, known)) => Problem::bad_request(format_args!("{} ({error})", spelling::unknown(unknown, known))),
        None => Problem::bad_request(error),
    })
}
