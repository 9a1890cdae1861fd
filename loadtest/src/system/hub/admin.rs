//! The calls to a hub's admin API that set a run up, and that take its rooms away again.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context as _, Result, bail};
use reqwest::{Client, Method, StatusCode};
use roomhub_protocol::Did;
use serde::Deserialize as _;
use serde_json::{Value, json};
use tokio::sync::RwLock;

use crate::progress::Progress;

/// An HTTP client that goes straight to the hub: a proxy would be measured with it.
pub(super) fn http_client(origin: &str) -> Result<Client> {
    let client = Client::builder().no_proxy().tcp_nodelay(true).timeout(Duration::from_secs(60));
    // Reading the system's certificates takes longer than starting a hub.
    Ok(if origin.starts_with("http:") { client.tls_certs_only([]) } else { client }.build()?)
}

pub(crate) struct Admin {
    http: Client,
    origin: String,
    token: String,
    made: RefCell<HashSet<Did>>,
    /// Shared by the calls that are making a room, so that deleting can wait for them.
    making: RwLock<()>,
}

impl Admin {
    pub(crate) fn new(origin: &str, token: &str) -> Result<Rc<Self>> {
        let (http, origin, token) = (http_client(origin)?, origin.into(), token.trim().into());
        Ok(Rc::new(Self { http, origin, token, made: RefCell::default(), making: RwLock::default() }))
    }

    async fn call(&self, method: Method, path: &str, body: Option<Value>) -> Result<Value> {
        let mut request = self.http.request(method.clone(), format!("{}{path}", self.origin)).bearer_auth(&self.token);
        if let Some(body) = body {
            request = request.json(&body);
        }
        let answer = request.send().await.with_context(|| format!("cannot reach the admin API at {}", self.origin))?;
        let status = answer.status();
        let body: Value = serde_json::from_slice(&answer.bytes().await?).unwrap_or_default();
        let was_deleted_before = method == Method::DELETE && status == StatusCode::NOT_FOUND;
        if !status.is_success() && !was_deleted_before {
            let detail = body["detail"].as_str().unwrap_or("is this the hub's admin address?");
            bail!("the admin API answered {method} {path} with {status}: {detail}");
        }
        Ok(body)
    }

    /// What `GET path` gives.
    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        self.call(Method::GET, path, None).await
    }

    /// Each series of `/metrics`, labels included, with its value.
    pub(crate) async fn metrics(&self) -> Result<HashMap<String, f64>> {
        let text = self.http.get(format!("{}/metrics", self.origin)).send().await?.error_for_status()?.text().await?;
        let series = text.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.rsplit_once(' '));
        series.map(|(name, value)| Ok((name.into(), value.parse()?))).collect()
    }

    pub(crate) async fn delete_room(&self, room: Did) -> Result<()> {
        self.call(Method::DELETE, &path_of(room), None).await?;
        self.made.borrow_mut().remove(&room);
        Ok(())
    }

    pub(crate) async fn is_ready(&self) -> bool {
        self.call(Method::GET, "/readyz", None).await.is_ok()
    }

    pub(crate) async fn make_room(self: &Rc<Self>, owner: Did) -> Result<Did> {
        self.make_room_of("default", owner).await
    }

    pub(crate) async fn make_room_of(self: &Rc<Self>, preset: &'static str, owner: Did) -> Result<Did> {
        self.make(json!({"name": "loadtest", "preset": preset, "owner": owner})).await
    }

    pub(crate) async fn make_room_in(self: &Rc<Self>, tenant: &str, owner: Did) -> Result<Did> {
        self.make(json!({"name": "loadtest", "tenant": tenant, "owner": owner})).await
    }

    pub(crate) async fn make_tenant(&self, id: &str) -> Result<()> {
        self.call(Method::POST, "/v1/tenants", Some(json!({"id": id}))).await.map(drop)
    }

    async fn make(self: &Rc<Self>, room: Value) -> Result<Did> {
        let admin = self.clone();
        // A task of its own goes on after Ctrl-C, so that a room which the hub makes is always one that we know of.
        let making = tokio::task::spawn_local(async move {
            let _making = admin.making.read().await;
            let room = admin.call(Method::POST, "/v1/rooms", Some(room)).await?;
            let did = Did::deserialize(&room["did"]).context("the admin API gave a room without a DID")?;
            admin.made.borrow_mut().insert(did);
            Ok(did)
        });
        making.await?
    }

    /// Takes the rate limits off one room, and leaves the rest of the hub as it is.
    pub(crate) async fn lift_limits(&self, room: Did) -> Result<()> {
        self.call(Method::PATCH, &path_of(room), Some(json!({"post_rate": 0, "join_rate": 0}))).await.map(drop)
    }

    /// Lets members read what was posted before they joined.
    pub(crate) async fn open_history(&self, room: Did) -> Result<()> {
        self.call(Method::PATCH, &path_of(room), Some(json!({"history": "all"}))).await.map(drop)
    }

    pub(crate) async fn add_member(&self, room: Did, member: Did) -> Result<()> {
        let path = format!("{}/members/{member}", path_of(room));
        self.call(Method::PUT, &path, Some(json!({"name": "member"}))).await.map(drop)
    }

    /// The code of a new invite.
    pub(crate) async fn invite(&self, room: Did, uses: usize) -> Result<String> {
        let path = format!("{}/invites", path_of(room));
        let invite = self.call(Method::POST, &path, Some(json!({"uses": uses}))).await?;
        let code = invite["link"].as_str().and_then(|link| link.rsplit('/').next());
        Ok(code.context("the admin API gave an invite without a link")?.into())
    }

    /// Deletes every room that was made through this client.
    pub(crate) async fn delete_rooms(&self, progress: &Progress) -> Result<()> {
        let _none_in_the_making = self.making.write().await;
        let rooms: Vec<_> = self.made.borrow().iter().copied().collect();
        let delete = async |number: usize| self.delete_room(rooms[number]).await;
        let deleted = progress.each("deleting rooms", rooms.len(), delete).await;
        deleted.map(drop).with_context(|| format!("{} rooms named loadtest are left", self.made.borrow().len()))
    }
}

pub(crate) fn path_of(room: Did) -> String {
    format!("/v1/rooms/{}", room.room_id())
}
