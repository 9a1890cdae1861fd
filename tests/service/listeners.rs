//! What is served on which port, and what is logged.

use serde_json::{Value, json};

use crate::support::*;

#[tokio::test]
async fn metrics_listen_moves_probes_and_metrics_and_serves_nothing_else() {
    let mut port = Some(HeldPort::any());
    let address = port.as_ref().unwrap().address().to_string();
    port.take_if(|_| !cfg!(target_os = "linux"));
    let mut hub = Hub::stopped_alone(&["--metrics-listen", &address]).await;
    hub.run().await;
    let monitors = Admin { url: format!("http://{address}"), ..hub.admin.clone() };
    for path in ["/healthz", "/readyz", "/metrics", "/metrics/", "/%6detrics"] {
        assert_eq!(get(&format!("{}{path}", monitors.url)).await.status, 200, "{path}");
        hub.admin.get(path).await.problem(404);
    }
    for path in ["/v1/rooms", "/v1/openapi.json", "/console", "/docs/index.html"] {
        assert_eq!(hub.admin.get(path).await.status, 200, "{path}");
        monitors.get(path).await.problem(404);
    }
}

#[tokio::test]
async fn the_viewer_is_in_the_binary_and_shows_the_hubs_own_document() {
    let hub = Hub::start().await;
    let docs = async |path: &str| get(&format!("{}/docs{path}", hub.admin.url)).await;
    assert_eq!(docs("").await.header("location"), "/docs/index.html");
    assert!(docs("/index.html").await.header("content-security-policy").starts_with("default-src 'self'"));
    assert!(docs("/swagger-initializer.js").await.body.contains("/v1/openapi.json"));
    assert!(docs("/swagger-ui-bundle.js").await.body.len() > 100_000);
}

/// The lines that a hub logs while a write fails, and until it has stopped.
async fn logged(flags: &[&str]) -> Vec<String> {
    let mut hub = Hub::with(flags).await;
    let room = hub.room(json!({})).await;
    room.owner.post(&room, "between us").await.unwrap();
    hub.store.execute("ALTER TABLE entries RENAME TO elsewhere").await;
    room.owner.post(&room, "between us").await.refused("unavailable");
    assert!(hub.terminate().await.success());
    let log = hub.log();
    assert!(!log.contains("between us") && !log.contains(&hub.admin.token), "{log}");
    log.lines().map(String::from).collect()
}

#[tokio::test]
async fn logs_are_plain_text_unless_json_is_asked_for() {
    let lines = logged(&[]).await;
    assert!(lines.iter().any(|line| line.contains("WARN") && line.contains("a commit failed")), "{lines:?}");
    assert!(!lines.iter().any(|line| line.starts_with('{') || line.contains('\u{1b}')), "{lines:?}");

    let lines = logged(&["--log-format", "JSON"]).await;
    let events: Vec<Value> = lines.iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    let failure = events.iter().find(|event| event["message"] == "a commit failed").unwrap();
    assert_has(failure, json!({"level": "WARN", "target": "roomhub::store::commit"}));
    assert!(text(&failure["error"]).contains("entries") && failure["writes"].is_u64());
    text(&failure["timestamp"]).parse::<jiff::Timestamp>().unwrap();
}
