//! Where rooms live, and what crosses between nodes.

use serde_json::json;

use crate::loss::tapped;
use crate::nats::{Nats, Tap};
use crate::nodes::*;
use crate::support::*;

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn rooms_spread_as_they_wake_and_are_given_up_when_they_sleep_unread() {
    let nats = Nats::start("").await;
    let nodes: [_; 3] = running(&nats, &["--room-idle-seconds", "1"]).await;
    let (mut rooms, mut owned) = (Vec::new(), [0; 3]);
    for _ in 0..90 {
        let room = at(&nodes[0], &nodes[0].room(json!({})).await);
        room.owner.post(&room, "awake").await.unwrap();
        owned.get_mut(owner_of(&nodes[0], &room).await as usize).into_iter().for_each(|count| *count += 1);
        rooms.push(room);
    }
    // With 30 expected, a fair choice gives a node fewer than 8 less than once in ten million runs.
    assert!(owned.iter().all(|count| *count >= 8), "{owned:?}");

    let room = room_on(&nodes, 1).await;
    let mut elsewhere = reader(&nodes[2], &room.owner, &room).await;
    eventually("the rooms to be given up", async || nodes[0].store.count("SELECT count(*) FROM owners").await == 1)
        .await;
    nodes[1].until_rooms_sleep().await;
    let last = say(&at(&nodes[0], &room), "to a reader of a sleeping room").await;
    assert_eq!(elsewhere.log_until(&room, last).await.texts(), ["to a reader of a sleeping room"]);
    for (room, node) in rooms.iter().zip(nodes.iter().cycle()).take(9) {
        assert_eq!(room.owner.post(&at(node, room), "awake again").await.unwrap()["seq"], 4);
    }
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_page_crosses_once_for_each_node_with_readers() {
    let nats = Nats::start("").await;
    let nodes: [_; 3] = running(&nats, &[]).await;
    let room = room_on(&nodes, 0).await;
    let pages_for_ten_posts = async || {
        let before = nodes[0].metric("roomhub_relayed_pages_total").await;
        for _ in 0..10 {
            room.owner.post(&at(&nodes[2], &room), "hello").await.unwrap();
        }
        nodes[0].metric("roomhub_relayed_pages_total").await - before
    };
    let mut readers = vec![reader(&nodes[0], &room.owner, &room).await];
    assert_eq!(pages_for_ten_posts().await, 0.0);
    for (node, pages) in [(1, 10.0), (2, 20.0)] {
        for _ in 0..4 {
            readers.push(reader(&nodes[node], &room.owner, &room).await);
        }
        assert_eq!(pages_for_ten_posts().await, pages);
    }
    for reader in &mut readers {
        assert_eq!(reader.log_until(&room, 32).await.texts().len(), 30);
    }
    // Each reader took only its past from the store.
    assert_eq!(nodes[2].metric("roomhub_catch_ups_total").await, 4.0);
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn what_crosses_is_sealed_and_cut_to_the_servers_size() {
    let nats = Nats::start("max_payload: 4096").await;
    let (nodes, taps) = tapped(&nats).await;
    let room = at(&nodes[1], &room_on(&nodes, 0).await);
    let (mut reader, long) = (reader(&nodes[1], &room.owner, &room).await, "a canary ".repeat(7000));
    let seq = number(&room.owner.post(&room, &long).await.unwrap()["seq"]);
    assert_eq!(reader.log_until(&room, seq).await.texts(), [&long]);

    for published in taps.iter().map(Tap::published) {
        let holds = |needle: &str| published.windows(needle.len()).any(|window| window == needle.as_bytes());
        assert!(published.len() > long.len() && !holds("canary") && !holds(&room.id));
    }
}
