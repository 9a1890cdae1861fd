//! A hub with something in it, and its operator.

use roomhub_protocol::keys::random_hex;
use serde_json::json;

use crate::support::*;
use crate::terminal::Terminal;

pub(crate) const KEY: &str = "ROOMHUB_MASTER_KEY";
/// All that is awkward in a text column.
pub(crate) const AWKWARD: &str = "naïve \\0 \0 'quoted'";
pub(crate) const ROUTE_TOKEN: &str = "token-of-the-members-endpoint";

/// Someone in the hub's directory, with the hub's settings.
pub(crate) fn operator(hub: &Hub) -> Terminal {
    match hub.store.url() {
        Some(url) => Terminal::beside(hub).with("ROOMHUB_DATABASE_URL", url).with(KEY, key_of(hub)),
        None => Terminal::beside(hub),
    }
}

pub(crate) fn key_of(hub: &Hub) -> String {
    hub.secret(KEY, "master-key")
}

pub(crate) fn another_key() -> String {
    random_hex::<32>()
}

/// A hub that has yet to run on SQLite, and one on Postgres too if the tests have it.
pub(crate) async fn one_of_each_store() -> Vec<Hub> {
    let usual = Hub::stopped(&ALLOW_LOOPBACK).await;
    let other = usual.store.url().map(|_| Hub::stopped_on_sqlite(&ALLOW_LOOPBACK));
    other.into_iter().chain([usual]).collect()
}

/// The path of a new backup of `hub`.
pub(crate) async fn back_up(hub: &Hub) -> String {
    let file = hub.dir().join(format!("{}.backup", random_hex::<4>())).display().to_string();
    operator(hub).ok(&["backup", &file]).await;
    file
}

/// Restores `file`, and gives `hub` its key.
pub(crate) async fn restore(hub: &mut Hub, file: &str, key: &str) {
    hub.set_env(KEY, key);
    operator(hub).with(KEY, key).ok(&["restore", file, "--complete"]).await;
}

pub(crate) async fn sorted_rows(hub: &Hub) -> Vec<Vec<u8>> {
    let mut rows = hub.store.rows().await;
    rows.sort();
    rows
}

/// A room with each kind of secret: its own key, a member's route, and the route of someone who asks to join.
pub(crate) struct Furnished {
    room: Room,
    log: Log,
    invite: String,
    token: String,
    endpoint: Endpoint,
    pushed: Member,
    applicant: Member,
    banned: Member,
    post: Message,
}

impl Furnished {
    pub(crate) async fn on(hub: &Hub) -> Self {
        hub.admin.post("/v1/tenants", json!({"id": "acme", "quotas": {"max_rooms": 5}})).await.json(201);
        let token = hub.admin.post("/v1/tokens", json!({"name": "billing", "tenant": "acme", "scopes": ["read"]}));
        let token = text(&token.await.json(201)["token"]).to_owned();
        let room = hub.room(json!({"tenant": "acme", "topic": AWKWARD, "policy": {"join": "request"}})).await;
        let post = room.owner.message(&room, AWKWARD);
        room.send(&post).await.unwrap();
        let regretted = room.owner.post(&room, "regretted").await.seq();
        room.owner.op(&room, "redact", json!({"seq": regretted})).await.unwrap();
        let (pushed, applicant, banned) = (room.add("member").await, Member::new(), Member::new());
        room.admin.put(&format!("/bans/{}", banned.did), json!(null)).await.json(200);

        let endpoint = Endpoint::new();
        let route = json!({"route": {"url": endpoint.url, "token": ROUTE_TOKEN}});
        pushed.op(&room, "route", route.clone()).await.unwrap();
        applicant.op(&room, "join", route).await.unwrap();
        Member::new().op(&room, "join", json!({"name": "without a route"})).await.unwrap();
        let invite = room.invite(json!({})).await;
        Self { log: room.log().await, room, invite, token, endpoint, pushed, applicant, banned, post }
    }

    /// Checks that `hub` has the room as it was, and that each secret opens.
    pub(crate) async fn assert_served_by(&mut self, hub: &Hub) {
        let described = hub.admin.get(&format!("/v1/rooms/{}", self.room.id)).await.json(200);
        assert_has(&described, json!({"topic": AWKWARD, "tenant": "acme"}));
        let room = Room::described_by(&described, &hub.admin, self.room.owner.clone());
        assert_eq!(room.log().await, self.log);
        room.send(&self.post).await.refused("duplicate");
        self.banned.op(&room, "join", json!({})).await.refused("banned");
        Member::new().op(&room, "join", json!({"invite": self.invite})).await.unwrap();
        let billing = Admin { token: self.token.clone(), ..hub.admin.clone() };
        assert_eq!(billing.get("/v1/me").await.json(200)["tenant"], "acme");

        room.owner.post(&room, "afterwards").await.unwrap();
        assert_eq!(text_of(&self.next_push(&self.pushed.clone()).await), "afterwards");
        room.admin.post(&format!("/requests/{}/approve", self.applicant.did), json!(null)).await.json(200);
        self.next_push(&self.applicant.clone()).await;
    }

    async fn next_push(&mut self, member: &Member) -> serde_json::Value {
        let push = self.endpoint.next().await;
        assert_eq!(push.headers["authorization"], format!("Bearer {ROUTE_TOKEN}"));
        let message = push.message(&self.room, member);
        push.accept().await;
        message
    }
}
