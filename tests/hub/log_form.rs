//! The log: its entries, its pages, and following it from a cursor by subscription or by `read`.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn the_chain_runs_from_the_first_entry_to_each_outcome() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"history": "all"})).await;
    let (guest, code) = (Member::new(), room.invite(json!({})).await);
    let joined = guest.op(&room, "join", json!({"invite": code, "name": "Guest"})).await.seq();
    let left = guest.op(&room, "leave", json!({})).await.seq();
    let message = room.owner.message(&room, "hello").in_context("thread");
    let outcome = room.send(&message).await.unwrap();

    let log = room.log().await;
    assert_eq!(log.kinds(), ["created", "joined", "joined", "left", "post"]);
    assert_has(log.entry(1), json!({"by": "operator"}));
    assert_has(log.entry(joined), json!({"kind": "joined", "did": guest.did}));
    assert_has(log.entry(left), json!({"kind": "left", "did": guest.did, "by": guest.did}));
    let mut post = merged(message.flat(), &json!({"seq": 5, "kind": "post", "at": log.last()["at"]}));
    post.as_object_mut().unwrap().remove("to");
    assert_eq!(log.last(), &post);
    assert!((message.timestamp..=now()).contains(&(number(&post["at"]) as i64 / 1000)));
    assert_eq!(outcome, json!({"seq": 5, "hash": log.head.as_ref().unwrap().hash}));
    assert!(!log.lines.concat().contains(&code));
}

#[tokio::test]
async fn a_subscription_starts_now_or_at_its_cursor_and_has_the_readers_own_posts() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let first = room.owner.post(&room, "first").await.seq();
    let second = room.owner.post(&room, "second").await.seq();
    let (mut fresh, mut resumed) = (Session::of(&hub, &room.owner).await, Session::of(&hub, &room.owner).await);
    assert_eq!(fresh.subscribe(&room, json!({})).await, Ok(json!({"after": second})));
    assert_eq!(resumed.subscribe(&room, json!({"after": first as f64})).await, Ok(json!({"after": first})));

    let third = fresh.send(&room.owner.message(&room, "third")).await.seq();
    assert_eq!(fresh.log_until(&room, third).await.texts(), ["third"]);
    assert_eq!(resumed.log_until(&room, third).await.texts(), ["second", "third"]);
}

#[tokio::test]
async fn a_cursor_ahead_of_the_log_is_an_error() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let last = room.owner.post(&room, "hello").await.seq();
    let mut session = Session::of(&hub, &room.owner).await;
    for after in [last + 1, (1 << 53) - 1] {
        session.subscribe(&room, json!({"after": after})).await.refused("cursor_ahead");
        room.owner.op(&room, "read", json!({"after": after})).await.refused("cursor_ahead");
    }
}

#[tokio::test]
async fn one_connection_follows_many_rooms_until_it_unsubscribes() {
    let hub = Hub::start().await;
    let kept = hub.room(json!({})).await;
    let (owner, dropped) = (&kept.owner, hub.room(json!({"owner": kept.owner.did})).await);
    let mut session = Session::following(&hub, owner, &kept, json!({})).await;
    // The second replaces the first, so nothing comes twice.
    for _ in 0..2 {
        session.subscribe(&dropped, json!({})).await.unwrap();
    }
    for room in [&dropped, &kept] {
        let seq = owner.post(room, "heard").await.seq();
        assert_eq!(session.log_until(room, seq).await.texts(), ["heard"]);
    }

    assert_eq!(session.call("room/unsubscribe", json!({"room": dropped.did})).await, Ok(json!({})));
    owner.post(&dropped, "unheard").await.unwrap();
    let seq = owner.post(&kept, "last").await.seq();
    assert_eq!(session.log_until(&kept, seq).await.texts(), ["last"]);
}

#[tokio::test]
async fn readers_who_start_in_the_middle_of_a_burst_miss_and_repeat_nothing() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let mut writer = Session::of(&hub, &room.owner).await;
    let mut readers = Vec::new();
    let mut last_id = 0;
    for _ in 0..8 {
        last_id = writer.post_all(&room.owner, &room, &["burst"; 40]).await[39];
        readers.push(Session::following(&hub, &room.owner, &room, json!({"after": 0})).await);
    }
    let last = writer.answer(last_id).await.seq();
    let log = room.log().await;
    assert_eq!(log.texts().len(), 320);
    for mut reader in readers {
        assert_eq!(reader.log_until(&room, last).await, log);
    }
}

#[tokio::test]
async fn a_subscription_outlives_the_rooms_sleep() {
    let hub = Hub::with(&["--room-idle-seconds", "1"]).await;
    let room = hub.room(json!({})).await;
    let reader = room.add("member").await;
    let mut pages = Session::following(&hub, &reader, &room, json!({})).await;
    let mut envelopes = Session::following(&hub, &reader, &room, json!({"form": "envelope"})).await;
    room.owner.post(&room, "before").await.unwrap();
    hub.until_rooms_sleep().await;
    let last = room.owner.post(&room, "after").await.seq();
    assert_eq!(pages.log_until(&room, last).await.texts(), ["before", "after"]);
    for text in ["before", "after"] {
        assert_eq!(text_of(&envelopes.delivery(&room, &reader).await), text);
    }
}

#[tokio::test]
async fn read_gives_up_to_its_limit_and_then_the_readers_own_position() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let start = room.log().await.seq();
    for text in ["one", "two", "three"] {
        room.owner.post(&room, text).await.unwrap();
    }
    let mut log = Log::new(room.did);
    for (arguments, expected) in [
        (json!({"after": start, "limit": 2}), 2),
        (json!({"after": start + 2, "limit": 2.0, "wait": 60}), 1),
        (json!({"after": start + 3}), 0),
        (json!({"after": start + 3, "wait": 1}), 0),
    ] {
        assert_eq!(log.absorb(&room.owner.op(&room, "read", arguments).await.unwrap()), expected);
    }
    assert_eq!(log.texts(), ["one", "two", "three"]);
}

#[tokio::test]
async fn a_waiting_read_is_answered_by_the_next_entry_and_holds_up_nothing() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let mut log = room.log().await;
    let mut session = Session::of(&hub, &room.owner).await;
    let waiting = session.start_waiting_read(&room.owner, &room, log.seq()).await;
    session.send(&room.owner.message(&room, "awaited")).await.unwrap();
    log.absorb(&session.answer(waiting).await.unwrap());
    assert_eq!(log.texts(), ["awaited"]);
}

#[tokio::test]
async fn a_page_holds_at_most_256_kb_or_one_entry() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let start = room.log().await.seq();
    // A quote takes four bytes in a page and a control character seven, so the middle post alone is too large.
    let quotes = "\"".repeat(25_000);
    let texts = [&quotes, &quotes, &quotes, &"\u{1}".repeat(65_536), &quotes];
    for text in texts {
        room.owner.post(&room, text).await.unwrap();
    }
    let mut session = Session::following(&hub, &room.owner, &room, json!({"after": start})).await;
    for is_subscribed in [true, false] {
        let mut log = Log::new(room.did);
        while log.entries.len() < texts.len() {
            let page = match is_subscribed {
                true => session.notified("room/page").await,
                false => room.owner.op(&room, "read", json!({"after": log.seq().max(start)})).await.unwrap(),
            };
            let count = log.absorb(&page);
            assert!(count == 1 || (count > 1 && page.to_string().len() <= 256 * 1024), "{count} entries");
        }
        assert!(log.texts() == texts);
    }
}
