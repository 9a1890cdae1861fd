//! After a restore from an older backup, each kind of reader says so and has a way to go on.

use std::assert_matches;

use futures_util::{StreamExt as _, TryStreamExt as _};
use roomhub_client::{Breach, Client, Cursor, Error, Update};
use roomhub_protocol::Identity;
use serde_json::json;

use crate::support::*;
use crate::terminal::Workshop;

async fn say(room: &Room, what: &str, count: usize) {
    for number in 1..=count {
        room.owner.post(room, &format!("{what} {number}")).await.unwrap();
    }
}

fn library(room: &Room, member: &Member) -> roomhub_client::Room {
    Client::new(Identity::from_seed(*member.key.seed())).room(room.url.parse().unwrap()).unwrap()
}

#[tokio::test]
async fn the_library_notices_however_far_the_room_has_grown_and_goes_on_from_the_last_shared_entry() {
    let mut hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let reader = library(&room, &room.owner);
    say(&room, "kept", 40).await;
    room.owner.op(&room, "redact", json!({"seq": 24})).await.unwrap();
    let mut early = reader.cursor_at_end().await.unwrap();
    hub.back_up();
    say(&room, "lost", 3).await;
    let late = reader.cursor_at_end().await.unwrap();
    let mut following = reader.follow(Some(late.clone()));
    assert_matches!(following.next().await, Some(Ok(Update::Connected)));
    hub.roll_back().await;

    let ended = within_deadline("the follower to end", following.try_for_each(async |_| Ok(()))).await;
    assert_matches!(ended, Err(Error::Untrusted(Breach::RolledBack(_))));
    // Shorter than the cursor, as long, and longer.
    for length in 45..=47 {
        say(&room, "new", 1).await;
        let mut cursor = late.clone();
        let error = reader.read(&mut cursor, None, None).await.unwrap_err();
        assert_eq!(error.heads().unwrap().prove_fork(), length >= late.seq(), "{error}");
        assert!(reader.resync(&mut cursor).await.unwrap());
        let entries = reader.read(&mut cursor, None, None).await.unwrap();
        assert_eq!((entries[0].seq, cursor.seq()), (early.seq() + 1, length));
        assert!(entries[0].line.as_ref().unwrap().contains(r#""kind":"restored""#));
    }
    let followed = reader.follow(Some(late)).try_for_each(async |_| Ok(())).await;
    assert!(followed.unwrap_err().heads().unwrap().prove_fork());

    assert!(!reader.resync(&mut early).await.unwrap());
    assert_eq!(reader.catch_up(early).try_concat().await.unwrap().len(), 4);
    reader.catch_up(Cursor::default()).try_concat().await.unwrap();
}

#[tokio::test]
async fn the_command_line_stops_until_it_is_told_to_resync() {
    let mut shop = Workshop::open(&[]).await;
    let (owner, guest) = (&shop.owner, shop.guest("coder").await);
    owner.ok(&["send", "workshop", "kept"]).await;
    shop.hub.back_up();
    owner.ok(&["send", "workshop", "lost"]).await;
    let newcomer = shop.guest("newcomer").await;
    guest.ok(&["read", "workshop"]).await;
    shop.hub.roll_back().await;

    for (words, complaint) in [("one", "no longer reaches entry 6"), ("two", "is no longer the one that was read")] {
        let ran = guest.run(&["read", "workshop"]).await;
        assert_eq!((ran.code, ran.stdout.as_str()), (Some(6), ""));
        assert!(ran.stderr.contains(complaint) && ran.stderr.contains("roomhub resync"), "{ran:?}");
        shop.owner.ok(&["send", "workshop", words]).await;
    }
    assert_eq!(guest.run(&["tail", "workshop"]).await.code, Some(6));
    newcomer.exits(3, &["read", "workshop"], "not_a_member").await;

    assert_eq!(guest.json(&["resync", "workshop"]).await, json!({"changed": true, "after": 4}));
    let shown = guest.ok(&["read", "workshop"]).await;
    let endings = ["restored the room from a backup", "planner: one", "planner: two"];
    assert!(shown.lines().count() == 3 && shown.lines().zip(endings).all(|(line, end)| line.ends_with(end)), "{shown}");
    assert_eq!(guest.ok(&["resync", "workshop"]).await, "The log has not changed.");
}

#[tokio::test]
async fn an_endpoint_is_told_unasked_and_an_envelope_subscriber_can_check() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let Agent { member, mut endpoint, .. } = Agent::join(&room).await;
    hub.back_up();
    let mut notices = Vec::new();
    say(&room, "lost", 1).await;
    let lost = endpoint.take(&room, &member).await;
    let seq = number(&lost["metadata"]["group"]["seq"]);
    for _ in 0..2 {
        hub.roll_back().await;
        let notice = endpoint.take(&room, &member).await;
        assert!(text_of(&notice).contains(&format!("from {seq} on")), "{notice}");
        assert_has(&notice["metadata"]["group"]["event"], json!({"kind": "restored", "seq": seq}));
        notices.push(notice["messageId"].clone());
    }
    assert_ne!(notices[0], notices[1]);
    say(&room, "new", 1).await;
    assert_eq!(text_of(&endpoint.take(&room, &member).await), "new 1");

    let mut session = Session::following(&hub, &member, &room, json!({"form": "envelope", "after": seq - 1})).await;
    assert_ne!(session.delivery(&room, &member).await["messageId"], lost["messageId"]);
}

#[tokio::test]
async fn a_store_that_was_set_back_by_other_means_is_marked_and_no_room_is_revived() {
    let mut hub = Hub::start().await;
    let (open, closed) = (hub.room(json!({})).await, hub.room(json!({})).await);
    closed.owner.op(&closed, "close", json!({})).await.unwrap();
    let brief = hub.room(json!({"preset": "temporary"})).await;
    hub.back_up();
    hub.restore_with(&["--complete"]).await;
    hub.store.execute(&format!("UPDATE rooms SET ttl_seconds = 0 WHERE did = '{}'", brief.did)).await;
    assert_eq!(hub.maintain(&["mark-restored"]), "Told 1 room.\n");
    hub.run().await;
    open.owner.post(&open, "afterwards").await.unwrap();
    assert_eq!(open.log().await.kinds(), ["joined", "restored", "post"]);
    assert_eq!(closed.log().await.kinds(), ["joined", "closed"]);
    assert_ne!(brief.owner.post(&brief, "too late").await.reason(), "ok");
}
