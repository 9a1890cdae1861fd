//! `Idempotency-Key`: however a creation is repeated, it makes one thing.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::customer::*;
use crate::support::*;

async fn create(admin: &Admin, path: &str, key: &str, body: &Value) -> Reply {
    let request = client().post(format!("{}{path}", admin.url)).bearer_auth(&admin.token);
    fetch(request.header("Idempotency-Key", key).json(body)).await
}

#[tokio::test]
async fn repeats_at_once_and_after_a_restart_get_the_first_answer() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let [invites, missions] = ["invites", "missions"].map(|list| format!("/v1/rooms/{}/{list}", room.id));
    for (path, body, secret) in [
        ("/v1/rooms", json!({"name": "Standup"}), Some("owner_invite")),
        (&invites, json!({"uses": 2}), Some("link")),
        ("/v1/tokens", json!({"name": "billing", "scopes": ["read"]}), Some("token")),
        ("/v1/tenants", json!({"id": "acme"}), None),
        (&missions, json!({"plan": {"objective": "Ship it"}}), None),
    ] {
        let before = listed(&hub.admin, path, "id").await.as_array().unwrap().len();
        let mut replies = join_all((0..5).map(|_| create(&hub.admin, path, path, &body))).await;
        hub.restart().await;
        replies.push(create(&hub.admin, path, path, &body).await);

        let made = replies[0].json(201);
        assert!(replies.iter().all(|reply| reply.json(201) == made), "{path}");
        assert_eq!(replies.iter().filter(|reply| reply.header("idempotent-replayed") == "true").count(), 5, "{path}");
        assert_eq!(listed(&hub.admin, path, "id").await.as_array().unwrap().len(), before + 1, "{path}");
        if let Some(secret) = secret.map(|field| text(&made[field])) {
            assert!(!hub.store.holds(&secret[secret.len() - 32..]).await, "{path}");
        }
    }
}

#[tokio::test]
async fn a_key_belongs_to_one_call_by_one_token() {
    let hub = Hub::start().await;
    let (body, other) = (json!({"name": "Standup"}), token(&hub.admin, json!({})).await);
    create(&hub.admin, "/v1/rooms", "key", &json!({"name": " "})).await.problem(400);
    let made = create(&hub.admin, "/v1/rooms", "key", &body).await.json(201);

    let reused = create(&hub.admin, "/v1/rooms", "key", &json!({"name": "Retro"})).await.json(422);
    assert_eq!(reused["reason"], "idempotency_key_reused");
    create(&hub.admin, "/v1/tenants", "key", &json!({"id": "acme"})).await.problem(422);
    assert_ne!(create(&other, "/v1/rooms", "key", &body).await.json(201)["id"], made["id"]);
    for unfit in [String::new(), "k".repeat(256)] {
        assert!(create(&hub.admin, "/v1/rooms", &unfit, &body).await.problem(400).contains("Idempotency-Key"));
    }
}

#[tokio::test]
async fn a_creation_that_was_cut_off_before_or_after_its_effect_is_finished() {
    let hub = Hub::start().await;
    let attempt = async || create(&hub.admin, "/v1/rooms", "key", &json!({"name": "Standup"})).await;
    hub.store.execute("ALTER TABLE entries RENAME TO elsewhere").await;
    attempt().await.problem(503);
    hub.store.execute("ALTER TABLE elsewhere RENAME TO entries").await;
    hub.store.execute("CREATE TABLE unanswered AS SELECT attempt FROM idempotency_keys").await;
    let made = attempt().await.json(201);

    // As a crash between making the room and recording the answer leaves it.
    assert_eq!(hub.store.execute("UPDATE idempotency_keys SET attempt = (SELECT attempt FROM unanswered)").await, 1);
    let finished = attempt().await;
    assert_eq!((finished.json(201), finished.header("idempotent-replayed")), (made.clone(), ""));
    assert_eq!(listed(&hub.admin, "/v1/rooms", "id").await, json!([made["id"]]));
}

#[tokio::test]
async fn a_key_is_forgotten_after_a_day() {
    let hub = Hub::start().await;
    let attempt = async || create(&hub.admin, "/v1/rooms", "key", &json!({"name": "Standup"})).await.json(201);
    let first = attempt().await;
    hub.store.execute("UPDATE idempotency_keys SET at = at - 86400000").await;
    eventually("the key to go", async || hub.store.count("SELECT COUNT(*) FROM idempotency_keys").await == 0).await;
    assert_ne!(attempt().await["id"], first["id"]);
}
