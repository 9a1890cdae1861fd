//! A message takes effect once, and an author who lost the reply can learn what became of it.

use futures_util::future::join_all;
use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_repeat_is_told_its_outcome_while_awake_after_sleep_and_after_a_crash() {
    let mut hub = Hub::with(&["--room-idle-seconds", "1"]).await;
    let room = hub.room(json!({})).await;
    let (guest, owner) = (Member::new(), &room.owner);
    let spare = owner.op(&room, "invite", json!({})).await.unwrap();
    let mut accepted = Vec::new();
    for message in [
        guest.operation(&room, "join", json!({"invite": room.invite(json!({})).await})),
        guest.message(&room, "hello").in_context("thread"),
        guest.operation(&room, "leave", json!({})),
        owner.operation(&room, "invite", json!({})),
        owner.operation(&room, "revoke", json!({"id": spare["id"]})),
    ] {
        let mut outcome = room.send(&message).await.unwrap();
        outcome.as_object_mut().unwrap().remove("link");
        accepted.push((message, outcome));
    }
    let log = room.log().await;
    let repeat_all = async || {
        for (message, outcome) in &accepted {
            let signed_again = Message { timestamp: message.timestamp + 1, ..message.clone() };
            assert_eq!(&room.send(message).await.refused("duplicate")["outcome"], outcome);
            assert_eq!(&room.send(&signed_again).await.refused("duplicate")["outcome"], outcome);
        }
        assert_eq!(room.log().await, log);
    };

    repeat_all().await;
    hub.until_rooms_sleep().await;
    repeat_all().await;
    hub.restart().await;
    repeat_all().await;
}

#[tokio::test]
async fn another_message_under_a_used_id_is_told_no_outcome() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let first = room.owner.message(&room, "hello");
    room.send(&first).await.unwrap();
    let others = [
        Message { text: "other words".into(), ..first.clone() },
        Message { author: room.add("member").await, ..first.clone() },
        first.clone().in_context("another thread"),
    ];
    for _ in 0..2 {
        for other in &others {
            assert_has(&room.send(other).await.refused("duplicate"), json!({"outcome": null}));
        }
        hub.restart().await;
    }

    let elsewhere = hub.room(json!({"owner": room.owner.did})).await;
    elsewhere.send(&Message { to: elsewhere.did, ..first }).await.expect("each room has its own ids");
}

#[tokio::test]
async fn a_read_cannot_be_replayed() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for (op, arguments) in [("read", json!({"after": 0})), ("members", json!({}))] {
        let message = room.owner.operation(&room, op, arguments);
        room.send(&message).await.unwrap();
        assert_has(&room.send(&message).await.refused("duplicate"), json!({"outcome": null}));
    }
}

#[tokio::test]
async fn copies_sent_at_once_make_one_entry() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let message = room.owner.message(&room, "once");
    let answers = join_all((0..20).map(|_| room.send(&message))).await;
    let (taken, repeats): (Vec<_>, Vec<_>) = answers.into_iter().partition(Result::is_ok);
    assert_eq!(taken.len(), 1);
    for repeat in repeats {
        assert_eq!(&repeat.refused("duplicate")["outcome"], taken[0].as_ref().unwrap());
    }
    let mut session = Session::of(&hub, &room.owner).await;
    assert_eq!(&session.send(&message).await.refused("duplicate")["outcome"], taken[0].as_ref().unwrap());
    assert_eq!(room.log().await.texts(), ["once"]);
}

#[tokio::test]
async fn a_message_that_the_room_refused_can_be_sent_again() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let early = Member::new().message(&room, "too early");
    room.send(&early).await.refused("not_a_member");
    room.admin.put(&format!("/members/{}", early.author.did), json!({})).await.json(200);
    room.send(&early).await.unwrap();
}
