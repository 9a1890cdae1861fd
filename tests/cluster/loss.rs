//! NATS loses messages, or is gone.

use serde_json::json;

use crate::nats::{Nats, Tap};
use crate::nodes::*;
use crate::support::*;

/// Two nodes, each with a tap on what it publishes.
pub(crate) async fn tapped(nats: &Nats) -> ([Hub; 2], [Tap; 2]) {
    let (mut nodes, taps) = (stopped(nats, &[]).await, [Tap::before(nats), Tap::before(nats)]);
    nodes.iter_mut().zip(&taps).for_each(|(node, tap)| node.set_env("ROOMHUB_NATS_URL", &tap.url));
    start_all(&mut nodes).await;
    (nodes, taps)
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_lost_page_is_read_from_the_store_even_if_it_was_the_last() {
    let nats = Nats::start("").await;
    let (nodes, [from_owner, _]) = tapped(&nats).await;
    let room = room_on(&nodes, 0).await;
    let guest = room.add("member").await;
    let (mut reader, mut log) = (reader(&nodes[1], &guest, &room).await, Log::new(room.did));

    from_owner.losing(1, say(&room, "lost")).await;
    reader.follow(&mut log, say(&room, "after a gap").await).await;
    reader.follow(&mut log, from_owner.losing(1, say(&room, "lost, and the last")).await).await;
    assert_eq!(log.texts(), ["lost", "after a gap", "lost, and the last"]);

    from_owner.losing(1, room.owner.op(&room, "kick", json!({"did": guest.did}))).await.unwrap();
    say(&room, "not for the guest").await;
    let removal = log.seq() + 1;
    reader.follow(&mut log, removal).await;
    assert_eq!((&log.last()["kind"], &reader.ended().await), (&json!("removed"), &json!("removed")));
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_lost_command_or_answer_is_told_as_unavailable_and_the_repeat_is_stored_once() {
    let nats = Nats::start("").await;
    let (nodes, taps) = tapped(&nats).await;
    let room = at(&nodes[1], &room_on(&nodes, 0).await);
    let mut author = session(&nodes[1], &room.owner).await;

    for (tap, text) in taps.iter().zip(["its answer is lost", "it is lost"]) {
        let message = room.owner.message(&room, text);
        let call = tap.losing(1, author.ask("message/send", message.request()["params"].take())).await;
        author.answer(call).await.refused("unavailable");
        room.insist(&message).await;
    }
    assert_eq!(room.log().await.texts(), ["its answer is lost", "it is lost"]);
}

#[tokio::test]
#[ignore = "needs Postgres, nats-server and libfaketime"]
async fn a_forwarded_command_that_is_too_old_to_be_known_as_a_repeat_is_refused() {
    let nats = Nats::start("").await;
    let mut nodes: [_; 2] = stopped(&nats, &[]).await;
    // To the owner, whatever this node forwards has been a quarter of an hour on its way.
    for (variable, value) in clock_ahead(-900) {
        nodes[1].set_env(variable, value);
    }
    start_all(&mut nodes).await;
    let room = room_on(&nodes, 0).await;

    let late = Message { timestamp: now() - 900, ..room.owner.message(&room, "late") };
    at(&nodes[1], &room).call(late.request()).await.refused("unavailable");
    assert!(nodes[0].log().contains("do their clocks agree?"));
    say(&room, "on time").await;
    assert_eq!(room.log().await.texts(), ["on time"]);
    nodes[1].terminate().await;
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn without_nats_each_node_serves_its_own_rooms_and_readers_follow_the_store() {
    let mut nats = Nats::start("").await;
    let nodes: [_; 2] = running(&nats, &["--lease-seconds", "8"]).await;
    let room = room_on(&nodes, 0).await;
    let (mut reader, mut log) = (reader(&nodes[1], &room.owner, &room).await, Log::new(room.did));

    nats.kill();
    reader.follow(&mut log, say(&room, "without NATS").await).await;
    room.owner.post(&at(&nodes[1], &room), "cannot reach its owner").await.refused("unavailable");
    let woken = at(&nodes[1], &nodes[1].room(json!({})).await);
    say(&woken, "on the node that was asked").await;
    assert_eq!([unreadiness(&nodes[0]).await, unreadiness(&nodes[1]).await], [None, None]);

    nats.run().await;
    reader.follow(&mut log, say(&at(&nodes[1], &room), "with it again").await).await;
    assert_eq!(log.texts(), ["without NATS", "with it again"]);
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_node_says_why_it_cannot_connect_to_nats_again() {
    let mut nats = Nats::start("").await;
    let [node] = running(&nats, &[]).await;
    nats.kill();
    eventually("the cause", async || node.log().contains("cannot connect to NATS again")).await;
    nats.add_config("authorization { token: changed }");
    nats.run().await;
    eventually("the new cause", async || node.log().to_lowercase().contains("authorization violation")).await;
}

#[tokio::test]
#[ignore = "needs Postgres and nats-server"]
async fn a_post_that_has_not_reached_a_node_when_it_leaves_goes_to_the_next_owner() {
    let nats = Nats::start("").await;
    let (nodes, [_, from_second]) = tapped(&nats).await;
    let room = at(&nodes[1], &room_on(&nodes, 0).await);
    let before = say(&room, "before").await;
    let forwarded = async || nodes[1].metric("roomhub_forwarded_commands_total").await;
    let so_far = forwarded().await;

    let leave = async {
        eventually("the post to be on its way", async || forwarded().await > so_far).await;
        nodes[0].signal(rustix::process::Signal::TERM);
    };
    let (verdict, ()) = from_second.losing(1, async { tokio::join!(room.owner.post(&room, "crossing"), leave) }).await;
    assert_eq!(verdict.seq(), before + 1);
}
