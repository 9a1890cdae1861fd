//! Calls to the admin API. They carry no id by which a repeat could be recognised, so none is retried.

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use reqwest::{Method, RequestBuilder, StatusCode};
use roomhub_client::http::Http;
use roomhub_client::{Origin, Timing, whole_list};
use roomhub_protocol::Did;
use roomhub_protocol::room::op::{Op, OpKind};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::cli::args::RoomRef;
use crate::cli::moderation::Moderated;

pub(super) const ROOMS: &str = "/v1/rooms";

pub(super) struct Api {
    http: Http,
    token: String,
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
    did: Did,
}

#[derive(Deserialize)]
struct Problem {
    detail: String,
    reason: Option<String>,
}

impl Api {
    pub(super) fn new(origin: Origin, token: &str) -> Result<Self> {
        ensure!(!token.contains(char::is_control), "the admin token must be a single line");
        Ok(Self { http: Http::new(origin)?, token: token.into() })
    }

    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, path).bearer_auth(&self.token).timeout(Timing::default().answer_within)
    }

    /// The answer as a `T`, an empty one being `null`.
    pub(super) async fn call<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let origin = self.http.origin();
        let response = self.http.send(request).await?;
        let status = response.status();
        let body = self.http.body(response).await?;
        let not_the_api = || anyhow!("{origin} is not a hub's admin API (HTTP {status}); check ROOMHUB_ADMIN_URL");
        if status.is_success() {
            return serde_json::from_slice(if body.is_empty() { b"null" } else { &body }).map_err(|_| not_the_api());
        }
        if status == StatusCode::UNAUTHORIZED {
            bail!("{origin} refused the admin token; set ROOMHUB_ADMIN_TOKEN to the one that the hub runs with");
        }
        // The members' port is the likely mistake, and its 404s look like the admin API's.
        if status == StatusCode::NOT_FOUND && !self.has_health_check().await? {
            return Err(not_the_api());
        }
        let Problem { detail, reason } = serde_json::from_slice(&body).map_err(|_| not_the_api())?;
        bail!("the hub refused: {detail} ({})", reason.unwrap_or_else(|| status.to_string()))
    }

    async fn has_health_check(&self) -> Result<bool> {
        Ok(self.http.send(self.request(Method::GET, "/healthz")).await?.status() != StatusCode::NOT_FOUND)
    }

    pub(super) async fn rooms(&self) -> Result<Vec<RoomInfo>> {
        whole_list(self.http.origin(), |paging| self.call(self.request(Method::GET, ROOMS).query(&paging))).await
    }

    /// The room that a command names. A name is looked for among all of the hub's rooms.
    pub(super) async fn room(&self, room: &RoomRef) -> Result<AdminRoom<'_>> {
        let did = match room {
            RoomRef::Url(address) => address.did,
            RoomRef::Id(did) => *did,
            RoomRef::Name(name) => {
                let found = name.pick(self.rooms().await?, |room| (&room.name, room.did))?;
                found.with_context(|| format!("the hub has no room `{room}`; see `roomhub admin rooms list`"))?.did
            }
        };
        Ok(AdminRoom { api: self, did })
    }
}

impl AdminRoom<'_> {
    pub(super) fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.api.request(method, &format!("{ROOMS}/{}{path}", self.did.room_id()))
    }
}

impl Moderated for AdminRoom<'_> {
    fn origin(&self) -> &Origin {
        self.api.http.origin()
    }

    async fn perform<T: DeserializeOwned>(&self, op: &Op) -> Result<T> {
        let request = match op {
            Op::Members(paging) => self.request(Method::GET, "/members").query(paging),
            Op::Invite(invite) => self.request(Method::POST, "/invites").json(invite),
            Op::Invites(paging) => self.request(Method::GET, "/invites").query(paging),
            Op::Revoke { id } => {
                // Anything else could leave its place in the path, and `..` would delete the room.
                let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
                ensure!(!id.is_empty() && id.bytes().all(is_plain), "expected an invite's id, as `invites` shows it");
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
            other => bail!("`{}` is for members only", OpKind::from(other)),
        };
        self.api.call(request).await
    }
}
