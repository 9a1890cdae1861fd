//! Calls to the admin API. None is retried: whether to repeat one is the operator's choice.

use std::fmt;
use std::num::NonZeroUsize;
use std::str::FromStr;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use reqwest::header::HeaderValue;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use roomhub_client::http::Http;
use roomhub_client::{Error, Origin, Timing, start_of_list};
use roomhub_protocol::Did;
use roomhub_protocol::room::op::{Op, OpKind, Paging};

use roomhub_protocol::work::mission::op::Show;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::time::timeout;

use crate::cli::args::RoomRef;
use crate::cli::moderation::Moderated;
use crate::cli::work::Worksite;

pub(super) const ROOMS: &str = "/v1/rooms";
pub(super) const DOCUMENT: &str = "/v1/openapi.json";

pub(super) struct Api {
    http: Http,
    token: Option<String>,
    pub(super) idempotency_key: Option<HeaderValue>,
}

/// A room as the API describes it.
#[derive(Serialize, Deserialize)]
pub(super) struct RoomInfo {
    pub(super) did: Did,
    pub(super) name: String,
    pub(super) url: String,
    #[serde(flatten)]
    pub(super) details: Map<String, Value>,
}

/// The calls below one room's path.
pub(super) struct AdminRoom<'a> {
    api: &'a Api,
    pub(super) did: Did,
}

#[derive(Deserialize)]
struct Problem {
    detail: String,
    reason: Option<String>,
}

/// An id that stays in its place in a path. Anything else could leave it, and `..` would delete what is above.
#[derive(Debug, Clone, Serialize)]
pub(super) struct Id(String);

impl FromStr for Id {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'));
        let is_id = is_plain && text.bytes().any(|byte| byte != b'.');
        is_id.then(|| Self(text.into())).ok_or("expected an id: letters, digits, `-` and `_`")
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}

impl Api {
    pub(super) fn new(origin: Origin, token: Option<&str>) -> Result<Self> {
        ensure!(!token.unwrap_or_default().contains(char::is_control), "the admin token must be a single line");
        Ok(Self { http: Http::new(origin)?, token: token.map(Into::into), idempotency_key: None })
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.untimed(method, path).timeout(Timing::default().answer_within)
    }

    /// A `POST` that makes something, and that the hub recognises by its key when it is repeated.
    pub(super) fn creation(&self, path: &str) -> RequestBuilder {
        let request = self.request(Method::POST, path);
        match &self.idempotency_key {
            Some(key) => request.header("Idempotency-Key", key),
            None => request,
        }
    }

    fn untimed(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, path);
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }

    /// The answer as a `T`, an empty one being `null`.
    pub(super) async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let response = self.send(request).await?;
        let status = response.status();
        let body = self.http.body(response).await?;
        serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|_| self.not_the_api(status))
    }

    pub(super) async fn text(&self, path: &str) -> Result<String> {
        let response = self.send(self.request(Method::GET, path)).await?;
        Ok(String::from_utf8_lossy(&self.http.body(response).await?).into())
    }

    /// Hands an answer of any length to `take` as it comes. Only a silence is limited in time.
    pub(super) async fn stream(&self, path: &str, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let patience = Timing::default().answer_within;
        let broken = |cause: &str| Error::Interrupted { hub: self.http.origin().clone(), cause: cause.into() };
        let sent = timeout(patience, self.send(self.untimed(Method::GET, path))).await;
        let mut response = sent.map_err(|_| broken("no answer"))??;
        loop {
            let chunk = timeout(patience, response.chunk()).await.map_err(|_| broken("the answer stalled"))?;
            let Some(chunk) = chunk.map_err(|_| broken("the answer was broken off"))? else { return Ok(()) };
            take(&chunk)?;
        }
    }

    /// The items of the list at `path` that `filter` selects: all of them, or the first `limit`.
    pub(super) async fn list<T: DeserializeOwned>(
        &self,
        path: &str,
        filter: &Value,
        limit: Option<NonZeroUsize>,
    ) -> Result<Vec<T>> {
        let part = |paging: Paging| self.call(self.request(Method::GET, path).query(filter).query(&paging));
        start_of_list(self.http.origin(), limit, part).await
    }

    /// The room that a command names.
    pub(super) async fn room(&self, room: &RoomRef) -> Result<AdminRoom<'_>> {
        let did = match room {
            RoomRef::Url(address, _) => address.did,
            RoomRef::Id(did) => *did,
            RoomRef::Name(name) => {
                let candidates: Vec<RoomInfo> = self.list(ROOMS, &json!({"q": room.to_string()}), None).await?;
                let found = name.pick(candidates, |room| (&room.name, room.did))?;
                found.with_context(|| format!("the hub has no room `{room}`; see `roomhub admin rooms list`"))?.did
            }
        };
        Ok(AdminRoom { api: self, did })
    }

    /// The answer, if it is a success.
    async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = self.http.send(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let origin = self.http.origin();
        if status == StatusCode::UNAUTHORIZED && self.token.is_some() {
            bail!("{origin} refused the admin token; set ROOMHUB_ADMIN_TOKEN to one that is not revoked or expired");
        }
        // The members' port is the likely mistake, and its 404s look like the admin API's.
        if status == StatusCode::NOT_FOUND && !self.has_document().await? {
            return Err(self.not_the_api(status));
        }
        if matches!(status, StatusCode::NOT_FOUND | StatusCode::UNAUTHORIZED) && self.token.is_none() {
            bail!("{origin} does not serve this; if the hub has a --metrics-listen, give that address as --admin-url");
        }
        let body = self.http.body(response).await?;
        let Problem { detail, reason } = serde_json::from_slice(&body).map_err(|_| self.not_the_api(status))?;
        bail!("the hub refused: {detail} ({})", reason.unwrap_or_else(|| status.to_string()))
    }

    async fn has_document(&self) -> Result<bool> {
        Ok(self.http.send(self.request(Method::GET, DOCUMENT)).await?.status() != StatusCode::NOT_FOUND)
    }

    fn not_the_api(&self, status: StatusCode) -> anyhow::Error {
        anyhow!("{} is not a hub's admin API (HTTP {status}); check ROOMHUB_ADMIN_URL", self.http.origin())
    }
}

impl AdminRoom<'_> {
    pub(super) fn path(&self, below: &str) -> String {
        format!("{ROOMS}/{}{below}", self.did.room_id())
    }

    pub(super) fn request(&self, method: Method, below: &str) -> RequestBuilder {
        self.api.request(method, &self.path(below))
    }
}

impl AdminRoom<'_> {
    /// The call for an operation on flows, memory or missions.
    fn work_request(&self, op: &Op) -> Result<RequestBuilder> {
        let id = |text: &str| text.parse::<Id>().map_err(|_| anyhow!("expected an id as `mission show` gives it"));
        let part = |mission, parts, part| anyhow::Ok(format!("/missions/{}/{parts}/{}", id(mission)?, id(part)?));
        let (get, post) =
            (|path: &str| self.request(Method::GET, path), |path: String| self.request(Method::POST, &path));
        Ok(match op {
            Op::Flows(query) => get("/flows").query(&query.paging()).query(&[("flow", &query.id)]),
            Op::MemoryGet { key } => get("/memory").query(&[("key", key)]),
            Op::MemoryPut(put) => self.request(Method::PUT, "/memory").json(put),
            Op::MissionList(list) => get("/missions").query(list),
            Op::MissionCreate(create) => {
                self.api.creation(&self.path("/missions")).json(&json!({"plan": create.plan, "state": create.state}))
            }
            Op::MissionShow(Show { mission, package: Some(package), .. }) => get(&part(mission, "packages", package)?),
            Op::MissionShow(Show { mission, request: Some(request), .. }) => get(&part(mission, "requests", request)?),
            Op::MissionShow(show) => get(&format!("/missions/{}", id(&show.mission)?)),
            Op::MissionReview(it) => post(part(&it.mission, "requests", &it.request)? + "/review")
                .json(&json!({"approve": it.approve, "note": it.note})),
            Op::MissionIntervene(it) => post(part(&it.mission, "packages", &it.package)? + "/intervention")
                .json(&json!({"action": it.action, "note": it.note})),
            Op::MissionCancel(it) => {
                post(part(&it.mission, "packages", it.package.as_deref().unwrap_or("p1"))? + "/cancellation")
                    .json(&json!({"note": it.note}))
            }
            other => bail!("`{}` is for members only", OpKind::from(other)),
        })
    }
}

impl Worksite for AdminRoom<'_> {}

impl Moderated for AdminRoom<'_> {
    fn origin(&self) -> &Origin {
        self.api.http.origin()
    }

    async fn perform<T: DeserializeOwned>(&self, op: &Op) -> Result<T> {
        let request = match op {
            Op::Members(paging) => self.request(Method::GET, "/members").query(paging),
            Op::Invite(invite) => self.api.creation(&self.path("/invites")).json(invite),
            Op::Invites(paging) => self.request(Method::GET, "/invites").query(paging),
            Op::Revoke { id } => {
                let id: Id = id.parse().map_err(|_| anyhow!("expected an invite's id, as `invites` shows it"))?;
                self.request(Method::DELETE, &format!("/invites/{id}"))
            }
            Op::Requests(paging) => self.request(Method::GET, "/requests").query(paging),
            Op::Approve { did } => self.request(Method::POST, &format!("/requests/{did}/approve")),
            Op::Deny { did } => self.request(Method::POST, &format!("/requests/{did}/deny")),
            Op::Kick { did, ban: Some(true) } => self.request(Method::PUT, &format!("/bans/{did}")),
            Op::Kick { did, .. } => self.request(Method::DELETE, &format!("/members/{did}")),
            Op::Unban { did } => self.request(Method::DELETE, &format!("/bans/{did}")),
            Op::Mute { did, seconds } => {
                self.request(Method::PUT, &format!("/members/{did}/mute")).json(&json!({"seconds": seconds}))
            }
            Op::Redact { seq } => self.request(Method::DELETE, &format!("/entries/{seq}")),
            Op::Configure(changes) => self.request(Method::PATCH, "").json(changes),
            Op::Close {} => self.request(Method::POST, "/close"),
            other => self.work_request(other)?,
        };
        self.api.call(request).await
    }
}
