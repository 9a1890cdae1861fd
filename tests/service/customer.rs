//! A tenant with one of everything.

use serde_json::{Value, json};

use crate::support::*;

pub(crate) const ALL_SCOPES: [&str; 4] = ["read", "write", "admit", "messages"];
/// What the owner of a customer's room has posted, as entry 3.
pub(crate) const POSTED: &str = "the combination is 31-7-19";

pub(crate) struct Customer {
    pub(crate) id: String,
    /// With a token of every scope.
    pub(crate) admin: Admin,
    pub(crate) token_id: String,
    pub(crate) room: Room,
    pub(crate) invite_id: String,
}

impl Customer {
    pub(crate) async fn new(hub: &Hub, id: &str) -> Self {
        let admin = tenant(hub, id, json!({})).await;
        let room = Room::create(&admin, json!({"policy": {"join": "request"}})).await;
        assert_eq!(room.owner.post(&room, POSTED).await.seq(), 3);
        let invite_id = text(&room.admin.post("/invites", json!({})).await.json(201)["id"]).into();
        Self { id: id.into(), token_id: token_id(&admin).await, admin, room, invite_id }
    }

    /// Puts [`POSTED`] in a flow, in memory under the key `1`, and in a mission, and gives the mission with its package.
    pub(crate) async fn add_work(&self) -> Value {
        let (room, owner) = (&self.room, &self.room.owner);
        let proposal = json!({"coordination": {"type": "propose", "goal": POSTED}});
        room.send(&owner.message(room, "shall we?").with(proposal)).await.unwrap();
        owner.op(room, "memory.put", json!({"key": "1", "value": POSTED})).await.unwrap();
        owner.op(room, "mission.create", json!({"plan": {"objective": POSTED}})).await.unwrap()
    }
}

/// The API as the holder of a new tenant's token sees it.
pub(crate) async fn tenant(hub: &Hub, id: &str, quotas: Value) -> Admin {
    hub.admin.post("/v1/tenants", json!({"id": id, "quotas": quotas})).await.json(201);
    token(&hub.admin, json!({"tenant": id})).await
}

/// The API as the holder of a new token sees it. It has every scope, unless `terms` says otherwise.
pub(crate) async fn token(maker: &Admin, terms: Value) -> Admin {
    let made = maker.post("/v1/tokens", merged(json!({"name": "script", "scopes": ALL_SCOPES}), &terms)).await;
    Admin { url: maker.url.clone(), token: text(&made.json(201)["token"]).into() }
}

pub(crate) async fn token_id(admin: &Admin) -> String {
    text(&admin.get("/v1/me").await.json(200)["id"]).into()
}

/// The field `key` of each item in the first part of a list.
pub(crate) async fn listed(admin: &Admin, path: &str, key: &str) -> Value {
    each(&admin.get(path).await.json(200)["items"], key)
}
