//! Settings and bodies as people mistype and save them.

use std::fs;

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_mistyped_field_keyword_or_parameter_is_named_with_the_nearest_valid_one() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let post = async |path, body| hub.admin.post(path, body).await;
    for (reply, typed, nearest) in [
        (post("/v1/rooms", json!({"name": "n", "topik": "t"})).await, "topik", "topic"),
        (post("/v1/rooms", json!({"name": "n", "ttlSeconds": 1})).await, "ttlSeconds", "ttl_seconds"),
        (post("/v1/rooms", json!({"name": "n", "preset": "temporery"})).await, "temporery", "temporary"),
        (post("/v1/rooms", json!({"name": "n", "policy": {"visiblity": "public"}})).await, "visiblity", "visibility"),
        (post("/v1/tenants", json!({"id": "a", "quotas": {"max_room": 1}})).await, "max_room", "max_rooms"),
        (post("/v1/tokens", json!({"name": "n", "scopes": ["mesages"]})).await, "mesages", "messages"),
        (room.admin.patch("", json!({"retention": 60})).await, "retention", "retention_seconds"),
        (room.admin.put(&format!("/members/{}", room.owner.did), json!({"rol": "admin"})).await, "rol", "role"),
        (hub.admin.get("/v1/rooms?tennant=acme").await, "tennant", "tenant"),
        (room.admin.get("/trace?messageId=1").await, "messageId", "message_id"),
    ] {
        let detail = reply.problem(400);
        assert!(
            detail.contains(&format!("\"{typed}\" is not known; the nearest valid name is `{nearest}`")),
            "{detail}"
        );
    }
    assert_eq!(hub.admin.get("/v1/rooms?limit=ten").await.problem(400), "`limit`: expected a whole number, 1 or more");
}

#[tokio::test]
async fn a_mistyped_key_variable_or_flag_is_named_with_the_nearest_valid_one() {
    let mut hub = Hub::stopped_on_sqlite(&["--config", "hub.toml"]);
    let file = hub.dir().join("hub.toml");
    let refused = async |hub: &mut Hub, clues: [&str; 2]| {
        let Failure { stderr, .. } = hub.try_run().await.unwrap_err();
        assert!(clues.iter().all(|clue| stderr.contains(clue)), "{stderr}");
    };
    fs::write(&file, "metrics_lisen = '127.0.0.1:0'").unwrap();
    refused(&mut hub, ["metrics_lisen", "`metrics_listen`"]).await;

    fs::write(&file, "").unwrap();
    hub.set_env("ROOMHUB_DATABASE_URI", "sqlite:elsewhere.db");
    refused(&mut hub, ["ROOMHUB_DATABASE_URI", "`ROOMHUB_DATABASE_URL`"]).await;
    hub.unset_env("ROOMHUB_DATABASE_URI");

    hub.flags.push("--log-fromat=json".into());
    refused(&mut hub, ["--log-fromat", "'--log-format'"]).await;
    hub.flags.pop();

    // Those of other commands, and those that Kubernetes sets for a service of this name.
    for name in ["HOME", "ADMIN_URL", "NEW_MASTER_KEY", "PORT", "ADMIN_PORT", "SERVICE_HOST"] {
        hub.set_env(&format!("ROOMHUB_{name}"), "not the hub's");
    }
    hub.run().await;
}

#[tokio::test]
async fn a_file_and_a_body_from_windows_work_like_clean_ones() {
    let mut hub = Hub::stopped(&["--config", "hub.toml"]).await;
    let settings = "\u{feff}# Ours\r\n\r\n  Max-Members = \"2\"  \r\n\tLOG_FORMAT = 'JSON' # for the collector\r\n\r\n";
    fs::write(hub.dir().join("hub.toml"), settings).unwrap();
    hub.run().await;

    let body = "\u{feff}\r\n{\r\n\t\"name\": \"Café\",\r\n\t\"preset\": \"Public\",\r\n\t\"retention_seconds\": 3600.0\r\n}\r\n";
    let request = client().post(format!("{}/v1/rooms/", hub.admin.url)).body(body);
    let request = request.header("content-type", "application/x-www-form-urlencoded");
    let made = fetch(request.header("authorization", format!("bearer  {}", hub.admin.token))).await.json(201);
    assert_has(&made, json!({"name": "Café", "retention_seconds": 3600}));

    let room = Room::described_by(&made, &hub.admin, Member::new());
    assert_eq!(until_refused(async || Member::new().op(&room, "join", json!({})).await).await.0, 2);
}
