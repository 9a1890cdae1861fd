//! Migrating without serving.

use serde_json::json;

use crate::fixture::*;
use crate::support::*;

#[tokio::test]
async fn it_makes_the_tables_once_and_a_hub_then_starts_on_them() {
    let mut hub = Hub::stopped(&[]).await;
    let first = operator(&hub).json(&["migrate"]).await;
    let recorded = hub.store.count("SELECT count(*) FROM _sqlx_migrations").await;
    assert_eq!(first["applied"].as_array().unwrap().len() as i64, recorded);
    assert_eq!(hub.store.count("SELECT count(*) FROM rooms").await, 0);
    assert_eq!(operator(&hub).json(&["migrate"]).await, json!({"schema": first["schema"], "applied": []}));

    hub.run().await;
    let room = hub.room(json!({})).await;
    room.owner.post(&room, "hello").await.unwrap();
}

#[tokio::test]
async fn a_store_that_a_newer_version_has_migrated_is_left_alone() {
    let mut hub = Hub::start().await;
    hub.kill().await;
    hub.store.execute("UPDATE _sqlx_migrations SET version = 9999 WHERE version = 1").await;
    let operator = operator(&hub).with("ROOMHUB_NEW_MASTER_KEY", another_key());
    for command in [&["migrate"][..], &["backup", "hub.backup"], &["rotate-key"]] {
        operator.fails(command, "migration 9999").await;
    }
}
