//! What must not show in the hub's log, its metrics or its database.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use roomhub_protocol::Identity;
use serde_json::json;

use crate::support::*;

/// Whether `row` holds the seed of `room`, as it is, in hex or in base64.
fn holds_seed(row: &[u8], room: &Room) -> bool {
    let in_hex = row.windows(64).filter_map(|digits| hex::decode(digits).ok());
    let in_base64 = row.windows(44).filter_map(|digits| BASE64_STANDARD.decode(digits).ok());
    let candidates = row.windows(32).map(<[u8]>::to_vec).chain(in_hex).chain(in_base64);
    candidates.filter_map(|bytes| bytes.try_into().ok()).any(|seed| Identity::from_seed(seed).did() == room.did)
}

#[tokio::test]
async fn secrets_and_texts_reach_no_log_or_metric_and_secrets_no_table() {
    const TEXT: &str = "words-for-members-only";
    const ROUTE_TOKEN: &str = "token-of-the-members-endpoint";
    let mut hub = Hub::stopped(&ALLOW_LOOPBACK).await;
    hub.set_env("RUST_LOG", "trace");
    hub.run().await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    let (mut endpoint, guest) = (Endpoint::new(), Member::new());
    let code = room.invite(json!({"uses": 2})).await;
    get(&format!("{}/i/{code}", hub.url)).await.json(200);
    let route = json!({"url": endpoint.url, "token": ROUTE_TOKEN});
    guest.op(&room, "join", json!({"invite": code, "route": route})).await.unwrap();
    Member::new().op(&room, "join", json!({"route": route})).await.unwrap();

    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;
    session.send(&room.owner.message(&room, TEXT)).await.unwrap();
    Member::new().post(&room, TEXT).await.refused("not_a_member");
    room.call(request(TEXT, json!({}))).await.refused("unknown_method");
    assert_eq!(post(&room.url, TEXT).await.status, 400);
    let push = endpoint.next().await;
    push.respond(500, &[], &format!("{TEXT} {ROUTE_TOKEN}")).await;
    endpoint.take(&room, &guest).await;

    let metrics = hub.admin.get("/metrics").await.body;
    hub.terminate().await;
    let (log, master_key) = (hub.log(), hub.secret("ROOMHUB_MASTER_KEY", "master-key"));
    let secrets = [&code, ROUTE_TOKEN, &hub.admin.token, &master_key];
    for hidden in secrets.into_iter().chain([TEXT]) {
        assert_eq!(log.lines().chain(metrics.lines()).find(|line| line.contains(hidden)), None);
    }
    assert!(hub.store.holds(TEXT).await, "the search finds what is there");
    for secret in secrets {
        assert!(!hub.store.holds(secret).await, "{secret}");
    }
    assert!(!hub.store.rows().await.iter().any(|row| holds_seed(row, &room)));
}
