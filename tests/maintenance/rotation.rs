//! A new master key takes over all at once.

use std::fs;

use serde_json::json;

use crate::fixture::*;
use crate::support::*;

const NEW_KEY: &str = "ROOMHUB_NEW_MASTER_KEY";

#[tokio::test]
async fn every_secret_opens_with_the_new_key_and_the_old_one_is_refused() {
    const MORE_THAN_ONE_BATCH: usize = 510;
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let mut furnished = Furnished::on(&hub).await;
    let mut rooms = Vec::new();
    for _ in 0..MORE_THAN_ONE_BATCH {
        rooms.push(hub.room(json!({})).await);
    }
    hub.kill().await;
    let (old, new) = (key_of(&hub), another_key());
    let rotating = operator(&hub).with(KEY, &old).with(NEW_KEY, &new);
    assert_eq!(rotating.json(&["rotate-key"]).await["resealed"], MORE_THAN_ONE_BATCH + 3);
    assert!(rotating.ok(&["rotate-key"]).await.contains("already under the new master key"));

    hub.set_env(KEY, old);
    assert!(hub.try_run().await.unwrap_err().stderr.contains("wrong master key"));
    hub.set_env(KEY, new);
    hub.run().await;
    furnished.assert_served_by(&hub).await;
    for room in rooms.iter().rev().step_by(100) {
        room.owner.post(room, "hello").await.unwrap();
    }
}

#[tokio::test]
async fn a_mistake_or_a_damaged_secret_changes_nothing() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let _furnished = Furnished::on(&hub).await;
    hub.kill().await;
    // Routes come last, so the other secrets have been moved by the time that this one fails.
    hub.store.execute("UPDATE routes SET sealed_route = (SELECT sealed_seed FROM rooms)").await;
    let (key, before) = (key_of(&hub), sorted_rows(&hub).await);

    let mistakes = [
        (&key, "", "set ROOMHUB_NEW_MASTER_KEY"),
        (&key, "hunter2", "64 hex digits"),
        (&key, &key, "the same as the old one"),
        (&another_key(), &another_key(), "wrong master key"),
        (&key, &another_key(), "in `routes` is damaged"),
    ];
    for (old, new, complaint) in mistakes {
        let said = operator(&hub).with(KEY, old).with(NEW_KEY, new).fails(&["rotate-key"], complaint).await;
        assert!(!said.contains(old) && (new.is_empty() || !said.contains(new)), "{said}");
    }
    assert_eq!((key_of(&hub), sorted_rows(&hub).await), (key, before));
    assert!(!hub.data_dir().join("master-key.next").exists());
}

#[tokio::test]
async fn a_generated_key_is_replaced_in_its_file_and_kept_for_older_backups() {
    let mut hub = Hub::stopped_on_sqlite(&ALLOW_LOOPBACK);
    operator(&hub).fails(&["rotate-key"], "no hub has run").await;
    hub.run().await;
    let mut furnished = Furnished::on(&hub).await;
    operator(&hub).fails(&["rotate-key"], "another hub is using").await;
    hub.kill().await;

    let (old, backup) = (key_of(&hub), back_up(&hub).await);
    let rotated = operator(&hub).json(&["rotate-key"]).await;
    assert_ne!(key_of(&hub), old);
    hub.run().await;
    furnished.assert_served_by(&hub).await;

    let retired = fs::read_to_string(hub.data_dir().join(text(&rotated["retired_key_file"]))).unwrap();
    restore(&mut Hub::stopped(&[]).await, &backup, &retired).await;
}

#[tokio::test]
async fn a_hub_starts_whichever_step_a_crash_came_after() {
    let mut hub = Hub::stopped_on_sqlite(&[]);
    hub.run().await;
    let room = hub.room(json!({})).await;
    let [key_file, next_file] = ["master-key", "master-key.next"].map(|name| hub.data_dir().join(name));

    for (has_committed, has_replaced_file) in [(false, false), (true, false), (true, true)] {
        hub.kill().await;
        let (old, new) = (key_of(&hub), another_key());
        if has_committed {
            operator(&hub).with(NEW_KEY, &new).ok(&["rotate-key"]).await;
        }
        fs::write(&key_file, if has_replaced_file { &new } else { &old }).unwrap();
        fs::write(&next_file, &new).unwrap();

        hub.run().await;
        room.owner.post(&room, "hello").await.unwrap();
        assert_eq!(key_of(&hub), if has_committed { new } else { old });
        assert!(!next_file.exists());
    }
}

#[tokio::test]
#[ignore = "needs Postgres: only there can a key be rotated while a hub runs"]
async fn a_hub_that_still_runs_with_the_old_key_stores_no_secret_and_stops() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let new = another_key();
    operator(&hub).with(NEW_KEY, &new).ok(&["rotate-key"]).await;

    let create = client().post(format!("{}/v1/rooms", hub.admin.url)).bearer_auth(&hub.admin.token);
    let answer = create.json(&json!({"name": "sealed under the old key"})).send().await;
    assert!(!answer.is_ok_and(|answer| answer.status().is_success()));
    assert_eq!(hub.store.count("SELECT count(*) FROM rooms").await, 1);
    eventually("the hub to say why it stops", async || hub.log().contains("rotated")).await;

    hub.set_env(KEY, new);
    hub.restart().await;
    room.owner.post(&room, "hello").await.unwrap();
}
