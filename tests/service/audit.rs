//! The audit log.

use serde_json::{Value, json};

use crate::customer::*;
use crate::document::operations;
use crate::support::*;

async fn newest(admin: &Admin) -> Value {
    admin.get("/v1/audit?limit=1").await.json(200)["items"][0].take()
}

#[tokio::test]
async fn every_change_and_every_read_of_messages_is_recorded_and_nothing_else() {
    let hub = Hub::start().await;
    let operator = token(&hub.admin, json!({"name": "night shift"})).await;
    let id = token_id(&operator).await;
    for (number, operation) in operations(&hub).await.iter().enumerate() {
        let customer = Customer::new(&hub, &format!("customer-{number}")).await;
        let before = newest(&hub.admin).await;
        let status = operation.call(&operator, &customer).await.status;
        let entry = newest(&hub.admin).await;
        if matches!(operation.scope(), None | Some("read")) {
            assert_eq!(entry, before, "{}", operation.name());
            continue;
        }
        assert_has(
            &entry,
            json!({"action": operation.name(), "token": id, "token_name": "night shift", "status": status}),
        );
        assert_eq!(text(&entry["path"]).trim_end_matches('?'), operation.path(&customer).trim_end_matches('?'));
        if operation.route.starts_with("/v1/rooms/{id}") {
            assert_has(&entry, json!({"room": customer.room.id, "tenant": customer.id}));
            assert_eq!(newest(&customer.admin).await, entry, "a tenant sees what the operator did to its room");
        }
    }
}

#[tokio::test]
async fn what_cannot_be_recorded_is_not_done() {
    let hub = Hub::start().await;
    let acme = Customer::new(&hub, "acme").await;
    hub.store.execute("ALTER TABLE audit RENAME TO elsewhere").await;
    for reply in
        [acme.room.admin.get("/log").await, acme.room.admin.get("/export").await, acme.room.admin.delete("").await]
    {
        reply.problem(503);
    }
    acme.room.owner.post(&acme.room, "members go on").await.unwrap();
}

#[tokio::test]
async fn it_is_filtered_paged_and_outlives_a_room() {
    let mut hub = Hub::start().await;
    let acme = Customer::new(&hub, "acme").await;
    hub.room(json!({"tenant": "acme"})).await;
    hub.room(json!({})).await;
    acme.room.admin.delete("").await.json(204);
    hub.restart().await;

    let of_room = ["DELETE /v1/rooms/{id}", "POST /v1/rooms/{id}/invites", "POST /v1/rooms"];
    assert_eq!(listed(&hub.admin, &format!("/v1/audit?room={}", acme.room.did), "action").await, json!(of_room));
    let part = async |cursor| hub.admin.get(&format!("/v1/audit?tenant=acme&limit=2&cursor={cursor}")).await.json(200);
    let of_tenant = [of_room[0], "POST /v1/rooms", of_room[1], of_room[2], "POST /v1/tokens", "POST /v1/tenants"];
    assert_eq!(in_twos("action", part).await, of_tenant);
}

#[tokio::test]
async fn it_holds_no_secret_even_one_given_in_place_of_an_id() {
    let hub = Hub::start().await;
    let acme = Customer::new(&hub, "acme").await;
    let code = acme.room.invite(json!({})).await;
    hub.admin.delete(&format!("/v1/tokens/{}", acme.admin.token)).await.problem(404);
    acme.room.admin.delete(&format!("/invites/{code}")).await.problem(404);
    acme.room.admin.get("/log").await.json(200);

    let all = hub.admin.get("/v1/audit").await.body;
    assert_eq!(all.matches("\"status\":404").count(), 2);
    for secret in [&acme.admin.token[16..], &code[16..], &hub.admin.token, POSTED] {
        assert!(!all.contains(secret), "{all}");
    }
}

#[tokio::test]
async fn an_entry_is_kept_for_400_days_unless_the_operator_says_otherwise() {
    let mut hub = Hub::with(&["--audit-retention-days", "0"]).await;
    for (path, days) in [("/older", 401), ("/younger", 399)] {
        let at = (now() - days * 86_400) * 1000;
        let values = format!("{}, {at}, 'admin', 'admin token', 'POST', '{path}'", at << 20);
        hub.store
            .execute(&format!("INSERT INTO audit (id, at, token, token_name, action, path) VALUES ({values})"))
            .await;
    }
    hub.restart().await;
    hub.room(json!({})).await;
    assert_eq!(listed(&hub.admin, "/v1/audit", "path").await, json!(["/v1/rooms", "/younger", "/older"]));
    hub.flags.clear();
    hub.restart().await;
    let kept = json!(["/v1/rooms", "/younger"]);
    eventually("the older entry to go", async || listed(&hub.admin, "/v1/audit", "path").await == kept).await;
}
