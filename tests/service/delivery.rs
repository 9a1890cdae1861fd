//! "Why did this agent not get its message?": delivery state, and the trace by `messageId`.

use serde_json::{Value, json};

use crate::support::*;

async fn trace(room: &Room, message: &Message) -> Value {
    room.admin.get(&format!("/trace?message_id={}", message.id)).await.json(200)
}

async fn delivery(room: &Room, member: &Member) -> Value {
    let all = room.admin.get("/delivery").await.json(200);
    all["items"].as_array().unwrap().iter().find(|item| item["did"] == member.did.as_str()).unwrap().clone()
}

#[tokio::test]
async fn a_stored_post_is_traced_to_each_member() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let (follower, poller, _silent) = (room.add("member").await, room.add("member").await, room.add("member").await);
    let mut agents = Vec::new();
    for _ in 0..3 {
        agents.push(Agent::join(&room).await);
    }
    let [taker, refuser, broken] = &mut agents[..] else { unreachable!() };
    broken.endpoint.go_down().await;
    room.read(&poller, 0).await;
    let mut session = Session::following(&hub, &follower, &room, json!({})).await;

    let message = room.owner.message(&room, "Ship it.");
    let seq = room.send(&message).await.seq();
    session.log_until(&room, seq).await;
    taker.take().await;
    refuser.endpoint.next().await.refuse(-32005, json!(null)).await;
    for agent in [&*taker, refuser] {
        agent.until_status("lag", json!(0)).await;
    }
    eventually("an error", async || broken.status().await["last_error"].is_string()).await;
    room.add("member").await;

    let traced = trace(&room, &message).await;
    assert_has(&traced, json!({"status": "stored", "seq": seq, "from": room.owner.did, "refusals": []}));
    let states = ["author", "delivered", "pending", "unknown", "delivered", "skipped", "pending", "before_join"];
    assert_eq!(each(&traced["members"]["items"], "state"), json!(states));
    assert!(traced["members"]["items"][6]["last_error"].is_string() && !traced.to_string().contains("Ship it."));
    let path = format!("/trace?message_id={}&limit=2", message.id);
    let part = async |cursor| room.admin.get(&format!("{path}&cursor={cursor}")).await.json(200)["members"].take();
    assert_eq!(in_twos("state", part).await, states);
}

#[tokio::test]
async fn a_members_place_is_shown_while_connected_and_after_the_room_has_slept() {
    let hub = Hub::with(&["--room-idle-seconds", "1"]).await;
    let room = hub.room(json!({})).await;
    let member = room.add("member").await;
    assert_has(&delivery(&room, &member).await, json!({"connected": false, "cursor": null, "lag": null}));

    let mut session = Session::following(&hub, &member, &room, json!({})).await;
    let (seen, missed) = (room.owner.message(&room, "seen"), room.owner.message(&room, "missed"));
    let seq = room.send(&seen).await.seq();
    session.log_until(&room, seq).await;
    let expected = json!({"connected": true, "cursor": seq, "lag": 0, "last_seen_at": null});
    eventually("the cursor", async || delivery(&room, &member).await["cursor"] == seq).await;
    assert_has(&delivery(&room, &member).await, expected);

    drop(session);
    eventually("the member to be gone", async || delivery(&room, &member).await["last_seen_at"].is_u64()).await;
    room.send(&missed).await.unwrap();
    hub.until_rooms_sleep().await;
    assert_has(&delivery(&room, &member).await, json!({"connected": false, "cursor": seq, "lag": 1}));
    for (message, state) in [(&seen, "delivered"), (&missed, "pending")] {
        assert_eq!(trace(&room, message).await["members"]["items"][1]["state"], state);
    }
}

#[tokio::test]
async fn a_refusal_is_remembered_however_the_message_came_and_without_its_text() {
    let hub = Hub::start().await;
    let (room, other, guest) = (hub.room(json!({})).await, hub.room(json!({})).await, Member::new());
    let message = guest.message(&room, "let me in");
    assert_has(&trace(&room, &message).await, json!({"status": "unknown", "refusals": []}));

    room.send(&Message { timestamp: now() - 3600, ..message.clone() }).await.refused("stale");
    let mut session = Session::of(&hub, &guest).await;
    session.send(&message).await.refused("not_a_member");
    let forged = Message { author: guest.signing_with(&Member::new()), ..message.clone() };
    session.send(&forged).await.refused("bad_signature");
    hub.deposit(&room.seal(&guest, &message.request()).await).await.json(403);

    let traced = trace(&room, &message).await;
    assert_has(&traced, json!({"status": "refused", "seq": null}));
    assert_eq!(each(&traced["refusals"], "reason"), json!(["not_a_member", "bad_signature", "not_a_member", "stale"]));
    assert_eq!(each(&traced["refusals"], "from"), json!(vec![guest.did; 4]));
    assert!(!traced.to_string().contains("let me in"));
    assert_eq!(trace(&other, &message).await["status"], "unknown");

    room.admin.put(&format!("/members/{}", guest.did), json!({})).await.json(200);
    room.send(&message).await.unwrap();
    assert_has(&trace(&room, &message).await, json!({"status": "stored", "refusals": traced["refusals"]}));
}

#[tokio::test]
async fn what_was_stored_is_found_after_a_restart() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (post, erased) = (room.owner.message(&room, "kept"), room.owner.message(&room, "regretted"));
    let operation = room.owner.operation(&room, "redact", json!({"seq": 4}));
    for message in [&post, &erased, &operation] {
        room.send(message).await.unwrap();
    }
    hub.restart().await;
    assert_has(&trace(&room, &post).await, json!({"status": "stored", "seq": 3, "from": room.owner.did}));
    assert_has(&trace(&room, &erased).await, json!({"status": "stored", "seq": 4, "from": null}));
    assert_has(&trace(&room, &operation).await, json!({"status": "stored", "seq": null}));
}
