//! A backup comes back whole in either store, or not at all.

use std::fs;

use serde_json::json;

use crate::fixture::*;
use crate::support::*;
use crate::terminal::{Ran, spawn};

#[tokio::test]
async fn a_hub_moves_from_each_store_to_each() {
    for mut source in one_of_each_store().await {
        source.run().await;
        for mut target in one_of_each_store().await {
            source.admin.delete("/v1/tenants/acme").await;
            eventually("the tenant to go", async || source.store.count("SELECT count(*) FROM tenants").await == 1)
                .await;
            let mut furnished = Furnished::on(&source).await;
            restore(&mut target, &back_up(&source).await, &key_of(&source)).await;
            target.run().await;
            furnished.assert_served_by(&target).await;
        }
    }
}

#[tokio::test]
async fn every_row_survives_a_stay_in_sqlite() {
    let mut original = Hub::with(&ALLOW_LOOPBACK).await;
    let _furnished = Furnished::on(&original).await;
    original.kill().await;
    let (mut stay, mut copy) = (Hub::stopped_on_sqlite(&[]), Hub::stopped(&[]).await);
    restore(&mut stay, &back_up(&original).await, &key_of(&original)).await;
    restore(&mut copy, &back_up(&stay).await, &key_of(&original)).await;

    for hub in [&original, &copy] {
        // It says when each store was made.
        hub.store.execute("DROP TABLE _sqlx_migrations").await;
    }
    assert!(sorted_rows(&original).await.len() > 20);
    assert_eq!(sorted_rows(&copy).await, sorted_rows(&original).await);
}

#[tokio::test]
async fn a_cut_or_damaged_backup_leaves_the_store_as_it_was() {
    let source = Hub::start().await;
    let room = source.room(json!({})).await;
    // Several frames, so that rows have gone in by the time that the fault is met.
    for _ in 0..40 {
        room.owner.post(&room, &"x".repeat(60_000)).await.unwrap();
    }
    let (file, key) = (back_up(&source).await, key_of(&source));
    let sound = fs::read(&file).unwrap();
    let late = sound.len() * 3 / 4;
    let mut flipped = sound.clone();
    flipped[late] ^= 1;
    let faults = [
        (Vec::new(), "is empty"),
        (b"\x1f\x8b\x08".into(), "unpack it"),
        ([b"roomhub backup 2", &sound[16..]].concat(), "format 2"),
        (sound[..late].into(), "cut short"),
        (sound[..sound.len() - 36].into(), "cut short"),
        (flipped, "is damaged"),
        (sound.repeat(2), "goes on after its end"),
    ];

    for mut target in one_of_each_store().await {
        for (bytes, complaint) in &faults {
            fs::write(target.dir().join("faulty"), bytes).unwrap();
            operator(&target).with(KEY, &key).fails(&["restore", "faulty"], complaint).await;
        }
        assert_eq!(target.store.rows().await.len(), 0);
        // Not even the backup's key has stuck.
        target.run().await;
        target.kill().await;
        restore(&mut target, &file, &key).await;
        assert_eq!(target.store.count("SELECT count(*) FROM entries").await, 42);
    }
}

#[tokio::test]
async fn it_takes_the_backups_own_key_from_a_variable_or_the_key_file() {
    let source = Hub::start().await;
    source.room(json!({})).await;
    let file = back_up(&source).await;
    for target in one_of_each_store().await {
        operator(&target).with(KEY, another_key()).fails(&["restore", &file], "wrong master key").await;
        assert_eq!(target.store.rows().await.len(), 0);
    }

    let mut target = Hub::stopped_on_sqlite(&[]);
    operator(&target).fails(&["restore", &file], "needs the master key").await;
    let key_file = target.data_dir().join("master-key");
    assert!(!key_file.exists());
    fs::write(key_file, format!("{}\r\n", key_of(&source).to_uppercase())).unwrap();
    let mut piped = tokio::process::Command::from(roomhub());
    piped.args(["restore", "-"]).current_dir(target.dir()).stdin(fs::File::open(file).unwrap());
    assert!(Ran::of(spawn(&mut piped)).await.stdout.starts_with("Restored 1 room and 2 entries"));
    target.run().await;
}

#[tokio::test]
async fn a_store_that_is_in_use_or_not_empty_is_refused() {
    let mut hub = Hub::start().await;
    let file = back_up(&hub).await;
    hub.room(json!({})).await;
    let while_serving = if hub.store.url().is_some() { "is not empty" } else { "another hub is using" };
    operator(&hub).fails(&["restore", &file], while_serving).await;

    hub.kill().await;
    let before = sorted_rows(&hub).await;
    operator(&hub).fails(&["restore", &file], "is not empty").await;
    assert_eq!(sorted_rows(&hub).await, before);
}
