//! One tenant's token reaches nothing of another's.

use reqwest::Method;
use serde_json::{Value, json};

use crate::customer::*;
use crate::document::operations;
use crate::support::*;

#[tokio::test]
async fn another_tenants_room_is_a_404_on_every_route() {
    let hub = Hub::start().await;
    let (outsider, mut nobody) = (tenant(&hub, "outsider", json!({})).await, Customer::new(&hub, "nobody").await);
    (nobody.room.id, nobody.id, nobody.token_id) = (Member::new().did.room_id().into(), "none".into(), "none".into());

    let mut named = operations(&hub).await;
    named.retain(|operation| operation.route.contains('{'));
    assert!(named.iter().filter(|operation| operation.route.starts_with("/v1/rooms/{id}")).count() >= 25);
    for (number, operation) in named.iter().enumerate() {
        let (name, customer) = (operation.name(), Customer::new(&hub, &format!("customer-{number}")).await);
        let before = customer.room.admin.get("").await.json(200);
        let (refused, absent) = (operation.call(&outsider, &customer).await, operation.call(&outsider, &nobody).await);
        assert_eq!((refused.status, &refused.body), (404, &absent.body), "{name}");
        assert_eq!(customer.room.admin.get("").await.json(200), before, "{name}");
        // The path was a good one, so it was the tenant that made the difference.
        assert_ne!(operation.call(&customer.admin, &customer).await.body, refused.body, "{name}");
    }
}

#[tokio::test]
async fn no_list_or_filter_shows_another_tenants_things() {
    let hub = Hub::start().await;
    let (acme, outsider) = (Customer::new(&hub, "acme").await, Customer::new(&hub, "outsider").await);
    let mut lists = operations(&hub).await;
    lists.retain(|operation| operation.method == Method::GET && !operation.route.contains('{'));
    // Nodes are the hub's own, and no tenant's.
    lists.retain(|operation| operation.route != "/v1/nodes");
    for path in ["/v1/nodes", "/v1/rooms?node=any"] {
        assert!(outsider.admin.get(path).await.problem(403).contains("whole hub"));
    }
    assert_eq!(outsider.admin.get(&format!("/v1/rooms/{}", outsider.room.id)).await.json(200).get("node"), None);
    for list in &lists {
        let path = list.path(&acme);
        let filters = ["q", "room"].into_iter().filter(|filter| list.takes(filter));
        for query in filters.map(|filter| format!("{filter}={}", acme.room.id)).chain([String::new()]) {
            let shown = outsider.admin.get(&format!("{path}{query}")).await.json(200).to_string();
            for theirs in ["\"acme\"", &acme.room.id, &acme.token_id] {
                assert!(!shown.contains(theirs), "{path}{query}: {shown}");
            }
        }
        if list.takes("tenant") {
            outsider.admin.get(&format!("{path}tenant=acme")).await.problem(404);
            assert!(hub.admin.get(&format!("{path}tenant=acme")).await.body.contains(&acme.room.id));
        }
    }
    let overview = outsider.admin.get("/v1/overview").await.json(200);
    assert_has(&overview, json!({"rooms": 1, "members": 1, "posts_total": null, "connections": null, "nodes": null}));
    assert_has(&hub.admin.get("/v1/overview").await.json(200), json!({"rooms": 2, "members": 2, "posts_total": 2}));
}

#[tokio::test]
async fn what_a_tenant_makes_is_its_own() {
    let hub = Hub::start().await;
    let acme = tenant(&hub, "acme", json!({})).await;
    for (path, body) in [("/v1/rooms", json!({"name": "n"})), ("/v1/tokens", json!({"name": "n", "scopes": ["read"]}))]
    {
        acme.post(path, merged(body.clone(), &json!({"tenant": "default"}))).await.problem(404);
        assert_eq!(acme.post(path, merged(body, &json!({"tenant": null}))).await.json(201)["tenant"], "acme");
    }
    assert_eq!(hub.room(json!({})).await.admin.get("").await.json(200)["tenant"], "default");
    let hub_wide = token_id(&token(&hub.admin, json!({})).await).await;
    acme.delete(&format!("/v1/tokens/{hub_wide}")).await.problem(404);
}

#[tokio::test]
async fn a_tenant_cannot_lift_its_quotas_or_the_hubs_limits() {
    let hub = Hub::start().await;
    let acme = tenant(&hub, "acme", json!({"max_rooms": 1})).await;
    acme.patch("/v1/tenants/acme", json!({"quotas": {"max_rooms": null}})).await.problem(403);
    acme.post("/v1/tenants", json!({"id": "second"})).await.problem(403);
    acme.delete("/v1/tenants/acme").await.problem(403);

    let room = Room::create(&acme, json!({})).await;
    let limits = async |admin: &Admin, changes: Value| admin.patch(&format!("/v1/rooms/{}", room.id), changes).await;
    for raised in [json!({"post_rate": 0}), json!({"post_rate": 11}), json!({"max_members": 100_001})] {
        assert!(limits(&acme, raised).await.problem(403).contains("only the hub's operator"));
    }
    assert_eq!(limits(&acme, json!({"post_rate": 5})).await.json(200)["limits"]["post_rate"], 5);
    assert_eq!(limits(&hub.admin, json!({"post_rate": 500})).await.json(200)["limits"]["post_rate"], 500);
}
