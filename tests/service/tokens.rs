//! Scopes, expiry and revocation.

use reqwest::Method;
use serde_json::json;

use crate::customer::*;
use crate::document::operations;
use crate::support::*;

#[tokio::test]
async fn every_operation_needs_a_token_with_its_scope_and_no_other() {
    let hub = Hub::start().await;
    let unknown = Admin { token: format!("rht_{}", sha256("made up")), ..hub.admin.clone() };
    for (number, operation) in operations(&hub).await.iter().enumerate() {
        let (name, customer) = (operation.name(), Customer::new(&hub, &format!("customer-{number}")).await);
        let refused = operation.call(&unknown, &customer).await;
        assert_eq!((refused.status, refused.header("www-authenticate")), (401, "Bearer"), "{name}");

        let Some(scope) = operation.scope() else { continue };
        let others: Vec<_> = ALL_SCOPES.into_iter().filter(|other| *other != scope).collect();
        let refused = operation.call(&token(&hub.admin, json!({"scopes": others})).await, &customer).await;
        assert!(refused.problem(403).contains(scope), "{name}");
        let granted = operation.call(&token(&hub.admin, json!({"scopes": [scope]})).await, &customer).await;
        assert!(!matches!(granted.status, 401 | 403 | 500..), "{name}: {}", granted.body);
    }
}

#[tokio::test]
async fn only_the_messages_scope_shows_what_was_posted() {
    let hub = Hub::start().await;
    let (acme, mut showing) = (Customer::new(&hub, "acme").await, Vec::new());
    acme.add_work().await;
    for operation in operations(&hub).await.iter().filter(|operation| operation.method == Method::GET) {
        if operation.call(&acme.admin, &acme).await.body.contains(POSTED) {
            showing.push(operation.scope());
        }
    }
    assert!(showing.len() >= 5 && showing.iter().all(|scope| *scope == Some("messages")), "{showing:?}");
}

#[tokio::test]
async fn the_write_scope_alone_opens_no_way_into_a_room() {
    let hub = Hub::start().await;
    let (room, own) = (hub.room(json!({"policy": {"join": "request"}})).await, Member::new());
    let writer = token(&hub.admin, json!({"scopes": ["read", "write"]})).await.below(&format!("/v1/rooms/{}", room.id));
    own.op(&room, "join", json!({})).await.unwrap();
    for refused in [
        writer.put(&format!("/members/{}", own.did), json!({})).await,
        writer.post("/invites", json!({})).await,
        writer.post(&format!("/requests/{}/approve", own.did), json!(null)).await,
        writer.patch("", json!({"join": "open"})).await,
        writer.patch("", json!({"history": "all"})).await,
    ] {
        assert!(refused.problem(403).contains("admit"));
    }
    writer.patch("", json!({"topic": "still allowed"})).await.json(200);
    own.op(&room, "read", json!({"after": 0})).await.refused("not_a_member");
}

#[tokio::test]
async fn a_token_is_shown_once_and_kept_as_a_hash() {
    let mut hub = Hub::start().await;
    let billing = token(&hub.admin, json!({"name": "billing", "scopes": ["Read"]})).await;
    hub.restart().await;
    let me = billing.get("/v1/me").await.json(200);
    assert_has(&me, json!({"name": "billing", "scopes": ["read"], "tenant": null, "expires_at": null, "token": null}));
    assert_eq!(hub.admin.get("/v1/tokens").await.json(200)["items"], json!([me]));

    let secret = billing.token.strip_prefix("rht_").unwrap();
    assert!(hub.store.holds(hex::decode(sha256(&billing.token)).unwrap()).await);
    assert!(!hub.store.holds(secret).await && !hub.store.holds(hex::decode(secret).unwrap()).await);
}

#[tokio::test]
async fn a_token_expires() {
    let hub = Hub::start().await;
    let made = hub.admin.post("/v1/tokens", json!({"name": "brief", "scopes": ["read"], "ttl_seconds": 1})).await;
    let made = made.json(201);
    assert_eq!(number(&made["expires_at"]), number(&made["created_at"]) + 1000);
    until_after(number(&made["expires_at"]) as i64 / 1000).await;
    Admin { token: text(&made["token"]).into(), ..hub.admin.clone() }.get("/v1/rooms").await.problem(401);
    assert_eq!(listed(&hub.admin, "/v1/tokens", "name").await, json!(["brief"]));
}

#[tokio::test]
async fn a_token_grants_no_more_than_it_has() {
    let hub = Hub::start().await;
    let maker = token(&hub.admin, json!({"scopes": ["write"], "ttl_seconds": 3600})).await;
    let refused = maker.post("/v1/tokens", json!({"name": "reader", "scopes": ["write", "messages"]})).await;
    assert!(refused.problem(403).contains("messages"));
    assert!(maker.post("/v1/tokens", json!({"name": "idle", "scopes": []})).await.problem(400).contains("scopes"));

    let own = maker.get("/v1/me").await.json(200);
    for ttl in [json!(null), json!(7200)] {
        let made = token(&maker, json!({"scopes": ["write"], "ttl_seconds": ttl})).await.get("/v1/me").await.json(200);
        assert_has(&made, json!({"expires_at": own["expires_at"], "made_by": own["id"]}));
    }
}

#[tokio::test]
async fn revoking_a_token_ends_it_and_all_that_descend_from_it() {
    let hub = Hub::start().await;
    let elder = token(&hub.admin, json!({})).await;
    let (leaked, sibling) = (token(&elder, json!({})).await, token(&elder, json!({})).await);
    let child = token(&leaked, json!({})).await;
    let grandchild = token(&child, json!({})).await;

    let path = format!("/v1/tokens/{}", token_id(&leaked).await);
    hub.admin.delete(&path).await.json(204);
    for (admin, status) in [(elder, 200), (sibling, 200), (leaked, 401), (child, 401), (grandchild, 401)] {
        admin.get("/v1/rooms").await.json(status);
    }
    hub.admin.delete(&path).await.problem(404);
    hub.admin.delete("/v1/tokens/admin").await.problem(404);
}

#[tokio::test]
async fn tokens_and_tenants_are_listed_in_parts() {
    let hub = Hub::start().await;
    let mut ids = Vec::new();
    for id in ["a", "b", "c", "e"] {
        ids.push(token_id(&tenant(&hub, id, json!({})).await).await);
    }
    ids.sort();
    let part = async |list, cursor| hub.admin.get(&format!("/v1/{list}?limit=2&cursor={cursor}")).await.json(200);
    assert_eq!(in_twos("id", async |cursor| part("tokens", cursor).await).await, ids);
    assert_eq!(in_twos("id", async |cursor| part("tenants", cursor).await).await, ["a", "b", "c", "default", "e"]);
}
