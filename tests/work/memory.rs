//! The room's memory.

use futures_util::future::join_all;
use serde_json::json;

use crate::crew::{Crew, plan};
use crate::support::*;

#[tokio::test]
async fn a_value_has_a_version_that_only_one_of_many_writers_can_replace() {
    let mut hub = Hub::start().await;
    let Crew { room, lead, coder, .. } = Crew::gather(&hub, json!({"history": "joined"})).await;
    let key = "a key\0\\ with 'all' sorts";
    assert_eq!(coder.op(&room, "memory.get", json!({"key": key})).await, Ok(json!({"value": null, "version": 0})));
    let put = async |value: u32| coder.op(&room, "memory.put", json!({"key": key, "value": value, "version": 0})).await;
    let answers = join_all((0..8).map(put)).await;
    let winner = answers.iter().position(|answer| *answer == Ok(json!({"version": 1}))).unwrap();
    assert_eq!(answers.iter().filter(|answer| answer.reason() == "conflict").count(), 7);

    hub.restart().await;
    let newcomer = room.add("member").await;
    let got = newcomer.op(&room, "memory.get", json!({"key": key})).await.unwrap();
    assert_eq!(got, json!({"value": winner, "version": 1, "by": coder.did}));
    lead.op(&room, "memory.put", json!({"key": key, "value": {"pin": "a-pasted-password"}})).await.unwrap();
    assert_eq!(lead.op(&room, "memory.put", json!({"key": key, "value": null})).await, Ok(json!({"version": 3})));
    assert!(!hub.store.holds("a-pasted-password").await);
    assert_has(room.log().await.last(), json!({"kind": "memory", "key": key, "version": 3, "by": lead.did}));
}

#[tokio::test]
async fn what_cannot_be_kept_is_refused() {
    let hub = Hub::start().await;
    let Crew { room, lead, coder, .. } = Crew::gather(&hub, json!({})).await;
    let put = async |arguments| coder.op(&room, "memory.put", arguments).await;
    put(json!({"key": "k", "value": "x".repeat(16_382)})).await.unwrap();
    put(json!({"key": "k", "value": "x".repeat(16_383)})).await.refused("too_large");
    for arguments in [json!({"key": " ", "value": 1}), json!({"key": "k"}), json!({"key": "k", "value": [u64::MAX]})] {
        put(arguments).await.refused("invalid_params");
    }
    lead.op(&room, "mute", json!({"did": coder.did, "seconds": 60})).await.unwrap();
    put(json!({"key": "k", "value": 1})).await.refused("muted");

    let secret = hub.room(json!({"preset": "secret"})).await;
    for (op, arguments) in
        [("memory.put", json!({"key": "k", "value": 1})), ("mission.create", json!({"plan": plan(false)}))]
    {
        secret.owner.op(&secret, op, arguments).await.refused("plaintext_refused");
    }
}

#[tokio::test]
async fn it_counts_against_the_tenants_bytes() {
    let hub = Hub::start().await;
    hub.admin.post("/v1/tenants", json!({"id": "acme", "quotas": {"max_bytes": 25_000}})).await.json(201);
    let Crew { room, coder, .. } = Crew::gather(&hub, json!({"tenant": "acme"})).await;
    let put = async |key, size| coder.op(&room, "memory.put", json!({"key": key, "value": "x".repeat(size)})).await;
    put("one", 15_000).await.unwrap();
    assert!(number(&hub.admin.get("/v1/tenants/acme/usage").await.json(200)["stored_bytes"]) > 15_000);
    put("two", 15_000).await.refused("quota_exceeded");
    put("one", 0).await.unwrap();
    put("two", 15_000).await.unwrap();
    hub.admin.patch("/v1/tenants/acme", json!({"quotas": {"max_bytes": 10_000}})).await.json(200);
    put("three", 0).await.refused("quota_exceeded");
    coder.op(&room, "memory.put", json!({"key": "two", "value": null})).await.unwrap();
    put("three", 0).await.unwrap();
}
