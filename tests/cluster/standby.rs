//! Two processes on one database without NATS.

use rustix::process::Signal;
use serde_json::json;

use crate::nats::Nats;
use crate::nodes::*;
use crate::support::*;

async fn active_and_standby(flags: &[&str]) -> (Hub, Hub) {
    let mut active = Hub::stopped_alone(flags).await;
    assert!(active.store.url().is_some(), "set ROOMHUB_TEST_DATABASE_URL");
    let mut standby = active.sibling();
    active.set_env("ROOMHUB_NODE_NAME", "first");
    active.run().await;
    standby.run().await;
    (active, standby)
}

async fn until_ready(node: &Hub) {
    eventually("readiness", async || unreadiness(node).await.is_none()).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_standby_says_so_serves_nobody_and_takes_over_from_a_node_that_stops() {
    let (mut active, standby) = active_and_standby(&[]).await;
    let room = active.room(json!({})).await;
    let (seq, waiting) = (say(&room, "first").await, at(&standby, &room));
    assert_eq!(unreadiness(&standby).await.unwrap(), r#"this node is a standby for the node "first""#);
    assert!(standby.log().contains("standby") && Session::try_connect(&standby.url).await.is_none());
    room.owner.post(&waiting, "too soon").await.refused("unavailable");
    standby.admin.post("/v1/rooms", json!({"name": "Too soon"})).await.problem(503);

    active.terminate().await;
    assert_eq!(say(&waiting, "second").await, seq + 1);
    until_ready(&standby).await;
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_node_that_wakes_after_its_lease_has_lapsed_becomes_the_standby() {
    let (active, mut standby) = active_and_standby(&["--lease-seconds", "5"]).await;
    let room = active.room(json!({})).await;
    let mut stranded = Session::following(&active, &room.owner, &room, json!({})).await;

    active.signal(Signal::STOP);
    let seq = say(&at(&standby, &room), "meanwhile").await;
    active.signal(Signal::CONT);
    room.owner.op(&room, "read", json!({"after": seq})).await.refused("unavailable");
    assert_eq!(stranded.closed().await, Some(1012));
    assert!(unreadiness(&active).await.is_some());

    standby.kill().await;
    assert_eq!(say(&room, "back").await, seq + 1);
}

#[tokio::test]
#[ignore = "needs Postgres"]
async fn a_node_restarted_on_its_own_data_directory_does_not_wait_and_another_does() {
    let (mut active, mut standby) = active_and_standby(&[]).await;
    standby.kill().await;
    active.restart().await;
    assert_eq!(unreadiness(&active).await, None);

    // The same directory proves nothing while its process runs.
    standby.set_env("ROOMHUB_DATA_DIR", active.data_dir().display());
    standby.set_env("ROOMHUB_ADMIN_TOKEN", &active.admin.token);
    standby.run().await;
    assert_eq!([unreadiness(&active).await.is_some(), unreadiness(&standby).await.is_some()], [false, true]);
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_node_joins_only_with_the_same_master_key_and_with_nats_on_both_sides() {
    let nats = Nats::start("").await;
    let [mut first, mut second] = stopped(&nats, &[]).await;
    start(&mut first).await;

    second.set_env("ROOMHUB_MASTER_KEY", "ab".repeat(32));
    let failure = second.try_run().await.unwrap_err();
    assert!(!failure.status.success() && failure.stderr.contains("wrong master key"), "{failure:?}");

    second.set_env("ROOMHUB_MASTER_KEY", first.secret("ROOMHUB_MASTER_KEY", ""));
    second.unset_env("ROOMHUB_NATS_URL");
    start(&mut second).await;
    assert!(unreadiness(&second).await.is_some_and(|why| why.contains("standby")));

    first.terminate().await;
    until_ready(&second).await;
    start(&mut first).await;
    assert!(unreadiness(&first).await.is_some_and(|why| why.contains("standby")));
}
