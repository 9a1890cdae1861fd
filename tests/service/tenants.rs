//! A tenant's life: its settings, its usage and its deletion.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::customer::*;
use crate::support::*;

#[tokio::test]
async fn a_tenant_is_made_once_and_changed_field_by_field() {
    let hub = Hub::start().await;
    let made = hub.admin.post("/v1/tenants", json!({"id": "Acme", "quotas": {"max_rooms": 5, "post_rate": 9}})).await;
    assert_has(&made.json(201), json!({"id": "acme", "name": "acme"}));
    hub.admin.post("/v1/tenants", json!({"id": "ACME"})).await.problem(409);
    assert!(hub.admin.post("/v1/tenants", json!({"id": "a/b"})).await.problem(400).contains("`id`"));

    let changes = json!({"name": "Anvils", "quotas": {"max_rooms": null, "max_bytes": 1u64 << 40}});
    let changed = hub.admin.patch("/v1/tenants/ACME", changes).await.json(200);
    let quotas = json!({"max_rooms": null, "max_members": null, "post_rate": 9, "max_bytes": 1u64 << 40});
    assert_has(&changed, json!({"name": "Anvils", "quotas": quotas}));
    assert_eq!(hub.admin.get("/v1/tenants/acme").await.json(200), changed);
    hub.admin.delete("/v1/tenants/default").await.problem(409);
}

#[tokio::test]
async fn usage_is_exact_and_its_count_of_posts_never_falls() {
    let mut hub = Hub::start().await;
    let (acme, _neighbour) = (Customer::new(&hub, "acme").await, Customer::new(&hub, "neighbour").await);
    let usage = async || acme.admin.get("/v1/tenants/acme/usage").await.json(200);
    let second = Room::create(&acme.admin, json!({})).await;
    let member = second.add("member").await;
    for text in ["één", "two"] {
        member.post(&second, text).await.unwrap();
    }
    Member::new().post(&second, "not counted").await.refused("not_a_member");
    let mut bytes = 0;
    for room in [&acme.room, &second] {
        let page = room.admin.get("/log").await.json(200);
        bytes += page["entries"].as_array().unwrap().iter().map(|line| text(line).len()).sum::<usize>();
    }
    assert_eq!(usage().await, json!({"rooms": 2, "members": 3, "stored_bytes": bytes, "posts": 3}));

    second.admin.delete("").await.json(204);
    acme.room.admin.patch("", json!({"retention_seconds": 1})).await.json(200);
    eventually("the log to be pruned", async || usage().await["stored_bytes"] == 0).await;
    hub.restart().await;
    assert_eq!(usage().await, json!({"rooms": 1, "members": 1, "stored_bytes": 0, "posts": 3}));
}

/// Every row but those of the audit log, which each name a method and a route.
async fn lasting_rows(hub: &Hub) -> Vec<Vec<u8>> {
    let mut rows = hub.store.rows().await;
    rows.retain(|row| !row.windows(5).any(|window| window == b" /v1/"));
    rows.sort();
    rows
}

#[tokio::test]
async fn a_deleted_tenant_leaves_no_row_and_its_id_can_be_used_again() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let neighbour = Customer::new(&hub, "neighbour").await;
    let (rows_before, audit_before) = (lasting_rows(&hub).await, listed(&hub.admin, "/v1/audit", "path").await);

    let acme = Customer::new(&hub, "acme").await;
    acme.add_work().await;
    let Customer { admin, room, .. } = acme;
    let _agent = Agent::proven(&room).await;
    Member::new().op(&room, "join", json!({})).await.unwrap();
    room.owner.op(&room, "kick", json!({"did": Member::new().did, "ban": true})).await.unwrap();
    let keyed =
        client().post(format!("{}/v1/rooms", admin.url)).bearer_auth(&admin.token).header("Idempotency-Key", "k");
    fetch(keyed.json(&json!({"name": "Keyed"}))).await.json(201);
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;

    hub.admin.delete("/v1/tenants/acme").await.json(204);
    admin.get("/v1/rooms").await.problem(401);
    assert_eq!((session.ended().await, get(&room.url).await.status), (json!("closed"), 404));
    eventually("its rows to go", async || lasting_rows(&hub).await == rows_before).await;
    let audit = listed(&hub.admin, "/v1/audit", "path").await;
    let (deletion, rest) = audit.as_array().unwrap().split_first().unwrap();
    assert_eq!((deletion, json!(rest)), (&json!("/v1/tenants/acme"), audit_before));

    let again = tenant(&hub, "acme", json!({"max_rooms": 1})).await;
    assert_has(&again.get("/v1/tenants/acme/usage").await.json(200), json!({"rooms": 0, "posts": 0}));
    let room = Room::create(&again, json!({})).await;
    for room in [&room, &neighbour.room] {
        room.owner.post(room, "open for business").await.unwrap();
    }
}

#[tokio::test]
async fn a_large_tenants_deletion_is_finished_after_a_crash() {
    const MORE_THAN_ONE_STEP: usize = 300;
    let mut hub = Hub::start().await;
    let acme = tenant(&hub, "acme", json!({})).await;
    for _ in 0..MORE_THAN_ONE_STEP / 20 {
        let made = join_all((0..20).map(|_| acme.post("/v1/rooms", json!({"name": "Job"})))).await;
        assert!(made.iter().all(|reply| reply.status == 201));
    }
    hub.admin.delete("/v1/tenants/acme").await.json(204);
    hub.restart().await;
    assert_eq!(listed(&hub.admin, "/v1/tenants", "id").await, Value::from(["default"]));
    for table in ["tenants WHERE tenant = 'acme'", "rooms", "entries", "invites", "erasures"] {
        eventually(table, async || hub.store.count(&format!("SELECT COUNT(*) FROM {table}")).await == 0).await;
    }
}
