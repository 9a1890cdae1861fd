//! Schemathesis makes requests from the OpenAPI document, and holds each answer against it.

use std::fs;
use std::time::Duration;

use serde_json::json;

use crate::customer::Customer;
use crate::support::*;

const PATIENCE: Duration = Duration::from_secs(900);
/// These take away what the others need.
const LAST: &str = "^DELETE|/bans/|/cancellation|/close|/suspend";

async fn schemathesis(hub: &Hub, arguments: &[&str]) {
    let mut command = tokio::process::Command::new(std::env::var("ROOMHUB_TEST_PYTHON").unwrap_or("python3".into()));
    command.args(["-B", "-m", "schemathesis.cli", "run", &format!("{}/v1/openapi.json", hub.admin.url)]);
    command.args(["--header", &format!("Authorization: Bearer {}", hub.admin.token)]).args(arguments);
    let running = command.env("NO_PROXY", "127.0.0.1").current_dir(hub.dir()).kill_on_drop(true).output();
    let output = tokio::time::timeout(PATIENCE, running).await.expect("schemathesis ends").unwrap();
    println!("{}", String::from_utf8_lossy(&output.stdout));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

/// A hub whose room has something to show on every route, and the settings that aim schemathesis at it.
async fn populated() -> (Hub, Agent) {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let acme = Customer::new(&hub, "acme").await;
    let work = acme.add_work().await;
    let Customer { id, token_id, room, invite_id, .. } = acme;
    let agent = Agent::proven(&room).await;
    let message = room.owner.message(&room, "traced");
    room.send(&message).await.unwrap();
    room.send(&message).await.refused("duplicate");
    Member::new().op(&room, "join", json!({})).await.unwrap();
    room.admin.put(&format!("/bans/{}", Member::new().did), json!(null)).await.json(200);

    let known = json!({
        "path.id": room.id, "path.did": agent.member.did, "path.invite": invite_id, "path.seq": 3,
        "path.tenant": id, "path.token": token_id, "query.message_id": message.id,
        "path.mission": work["mission"], "path.package": work["package"],
    });
    let settings = format!("{}\n[parameters]\n{}", include_str!("schemathesis.toml"), toml::to_string(&known).unwrap());
    fs::write(hub.dir().join("schemathesis.toml"), settings).unwrap();
    (hub, agent)
}

#[tokio::test]
#[ignore = "needs schemathesis in the Python named by ROOMHUB_TEST_PYTHON"]
async fn no_answer_is_a_5xx_or_differs_from_the_document() {
    let (hub, _agent) = populated().await;
    schemathesis(&hub, &["--include-method", "GET"]).await;
    schemathesis(&hub, &["--exclude-method", "GET", "--exclude-name-regex", LAST]).await;
    schemathesis(&hub, &["--include-name-regex", LAST]).await;

    // Now with ids that it makes up, or takes from earlier answers.
    fs::write(hub.dir().join("schemathesis.toml"), include_str!("schemathesis.toml")).unwrap();
    schemathesis(&hub, &["--phases", "fuzzing"]).await;
    assert!(!hub.log().contains("panicked"));
}
