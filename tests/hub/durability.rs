//! What was acknowledged stays, and reaches every reader, whatever happens to the hub, its store or the reader.

use std::assert_matches;
use std::cell::Cell;
use std::collections::BTreeMap;

use futures_util::future::join_all;
use futures_util::{StreamExt as _, stream};
use serde_json::json;

use crate::support::*;

/// Posts until the hub is gone. Gives each message with its place, but for the last, whose fate is unknown.
async fn post_until_down(room: &Room, acknowledged: &Cell<usize>) -> Vec<(Message, Option<u64>)> {
    let mut sent = Vec::new();
    loop {
        let message = room.owner.message(room, "under load");
        let seq = room.try_send(&message).await.map(|answer| answer.seq());
        sent.push((message, seq));
        if seq.is_none() {
            return sent;
        }
        acknowledged.update(|count| count + 1);
    }
}

#[tokio::test]
async fn a_crash_under_load_loses_and_repeats_nothing() {
    let mut hub = Hub::unlimited().await;
    let rooms = join_all((0..3).map(|_| hub.room(json!({})))).await;
    let mut logs = join_all(rooms.iter().map(Room::log)).await;
    let mut expected = vec![BTreeMap::new(); rooms.len()];
    for _ in 0..3 {
        let mut readers = Vec::new();
        for (room, log) in rooms.iter().zip(&mut logs) {
            let mut session = Session::following(&hub, &room.owner, room, json!({"after": log.seq()})).await;
            readers.push(async move {
                while let Ok(notification) = session.receive().await {
                    log.absorb(&notification["params"]);
                }
            });
        }
        let acknowledged = Cell::new(0);
        let writers = rooms.iter().map(|room| join_all((0..6).map(|_| post_until_down(room, &acknowledged))));
        let crash = async {
            eventually("some load", async || acknowledged.get() >= 100).await;
            hub.kill().await;
        };
        let (sent, ..) = tokio::join!(join_all(writers), join_all(readers), crash);

        hub.run().await;
        for ((room, expected), sent) in rooms.iter().zip(&mut expected).zip(sent) {
            for (message, seq) in sent.into_iter().flatten() {
                let seq = match seq {
                    Some(seq) => seq,
                    None => room.insist(&message).await,
                };
                assert_eq!(expected.insert(seq, message.id), None, "two posts were given the place {seq}");
            }
        }
    }

    for ((room, mut log), expected) in rooms.iter().zip(logs).zip(expected) {
        let mut session = Session::following(&hub, &room.owner, room, json!({"after": log.seq()})).await;
        session.follow(&mut log, *expected.keys().last().unwrap()).await;
        let posts = log.entries.iter().filter(|entry| entry["kind"] == "post");
        let places = posts.map(|post| (number(&post["seq"]), text(&post["messageId"]).to_owned()));
        assert_eq!(places.collect::<BTreeMap<_, _>>(), expected);
        assert_eq!(room.log().await, log);
    }
}

#[tokio::test]
async fn sigterm_answers_all_that_it_stores_and_tells_connections_to_come_back() {
    let mut hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let mut idle = Session::following(&hub, &room.owner, &room, json!({})).await;
    let quiet = hub.room(json!({})).await;
    let mut waiter = Session::of(&hub, &quiet.owner).await;
    waiter.start_waiting_read(&quiet.owner, &quiet, quiet.log().await.seq()).await;
    let mut busy = Session::of(&hub, &room.owner).await;
    let asked = busy.post_all(&room.owner, &room, &["in flight"; 300]).await;
    busy.answer(asked[0]).await.unwrap();

    let (status, codes) = tokio::join!(hub.terminate(), join_all([busy.closed(), idle.closed(), waiter.closed()]));
    assert_eq!((status.code(), codes), (Some(0), vec![Some(1012); 3]));
    assert_eq!(waiter.unclaimed().count(), 1, "a waiting read is answered");
    hub.run().await;
    let acknowledged = 1 + busy.unclaimed().filter(|(_, answer)| answer.is_ok()).count();
    assert_eq!(room.log().await.texts().len(), acknowledged);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn readers_that_stop_reading_hold_up_nobody_cost_little_and_miss_nothing() {
    const POSTS: usize = 160;
    const STALLED: usize = 12;
    let hub = Hub::unlimited().await;
    let resident_bytes = || {
        let status = std::fs::read_to_string(format!("/proc/{}/status", hub.pid())).unwrap();
        let kilobytes = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap();
        kilobytes.parse::<usize>().unwrap() * 1024
    };
    let room = hub.room(json!({})).await;
    let reader = room.add("member").await;
    let mut keeping_up = Session::following(&hub, &reader, &room, json!({})).await;
    let mut stalled_pages = Session::following(&hub, &reader, &room, json!({})).await;
    let in_envelope_form = || Session::following(&hub, &reader, &room, json!({"form": "envelope"}));
    let mut stalled = join_all((0..STALLED).map(|_| in_envelope_form())).await;

    let (before, bulk) = (resident_bytes(), "x".repeat(60_000));
    let (mut log, mut places) = (Log::new(room.did), Vec::new());
    for _ in 0..POSTS {
        places.push(room.owner.post(&room, &bulk).await.seq());
        keeping_up.follow(&mut log, *places.last().unwrap()).await;
    }
    // Each reader's copy holds the text twice.
    let (owed, grown) = (STALLED * POSTS * 2 * bulk.len(), resident_bytes().saturating_sub(before));
    assert!(grown < owed / 3, "the hub grew by {grown} bytes while it owed {owed}");

    assert!(stalled_pages.log_until(&room, log.seq()).await == log);
    for seq in places {
        assert_eq!(stalled[0].notified("message/send").await["message"]["metadata"]["group"]["seq"], seq);
    }
}

#[tokio::test]
async fn nobody_hears_of_a_post_before_it_is_stored() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;
    let (last, message) = (room.log().await.seq(), room.owner.message(&room, "never stored"));
    let _stalled = hub.store.stall().await;
    let read = room.owner.operation(&room, "read", json!({"after": last}));
    let mut asked = Vec::new();
    for request in [&message, &message, &read] {
        asked.push(session.ask("message/send", json!({"message": request.json()})).await);
    }

    for id in &asked[..2] {
        session.answer(*id).await.refused("unavailable");
    }
    match session.answer(asked[2]).await {
        Ok(page) => assert_eq!(page["entries"], json!([])),
        refusal => drop(refusal.refused("unavailable")),
    }
    assert!(session.unread.is_empty());
}

#[tokio::test]
async fn what_piles_up_behind_a_stalled_store_is_refused_as_overload() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let bulk = "x".repeat(65_000);
    let stalled = hub.store.stall().await;
    let heavy_post = async |_| room.send(&room.owner.message(&room, &bulk).with(json!({"bulk": bulk}))).await;
    let answers = stream::iter(0..2000).map(heavy_post).buffer_unordered(160);
    let refused_early = answers.any(async |answer| {
        assert_matches!(answer.reason(), "overloaded" | "unavailable", "{answer:?}");
        answer.reason() == "overloaded"
    });
    assert!(refused_early.await);

    drop(stalled);
    eventually("room for more", async || room.owner.post(&room, "afterwards").await.is_ok()).await;
}

#[tokio::test]
async fn a_post_is_one_row_and_a_room_is_in_ordinary_tables() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    join_all((0..10).map(|_| room.add("member"))).await;
    let before = hub.store.rows().await.len();
    room.owner.post(&room, "hello").await.unwrap();
    assert_eq!(hub.store.rows().await.len(), before + 1);
    let members =
        "SELECT count(*) FROM members JOIN rooms USING (room) WHERE role = 'member' AND visibility = 'public'";
    assert_eq!(hub.store.count(members).await, 10);
}

#[tokio::test]
async fn a_room_whose_writes_are_rejected_shows_none_of_them_and_fails_no_other() {
    let hub = Hub::unlimited().await;
    let (room, neighbour) = (hub.room(json!({"preset": "public"})).await, hub.room(json!({})).await);
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;
    let key = hub.store.count(&format!("SELECT room FROM rooms WHERE did = '{}'", room.did)).await;
    let last = room.log().await.seq();
    let no_more_entries = format!("CREATE UNIQUE INDEX spanner ON entries (room) WHERE room = {key} AND seq >= {last}");
    hub.store.execute(&no_more_entries).await;

    let pairs = (0..20).map(async |_| {
        let stranger = Member::new();
        tokio::join!(stranger.post(&room, "rejected"), neighbour.owner.post(&neighbour, "unharmed"))
    });
    for (rejected, unharmed) in join_all(pairs).await {
        assert_eq!((rejected.reason(), unharmed.reason()), ("unavailable", "ok"));
    }

    hub.store.execute("DROP INDEX spanner").await;
    assert_eq!(room.insist(&room.owner.message(&room, "mended")).await, last + 1);
    assert_eq!(session.log_until(&room, last + 1).await.texts(), ["mended"]);
    assert_eq!(each(&room.roster().await, "did"), json!([room.owner.did]));
}

#[tokio::test]
#[ignore = "needs Postgres, named by ROOMHUB_TEST_DATABASE_URL"]
async fn a_store_outage_is_told_as_unavailable_and_the_hub_recovers_by_itself() {
    let mut hub = Hub::stopped(&["--post-rate", "0"]).await;
    let proxy = hub.store_behind_proxy();
    hub.run().await;
    let room = hub.room(json!({})).await;
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;
    room.owner.post(&room, "before").await.unwrap();
    let message = room.owner.message(&room, "during");
    let deposit = room.seal(&room.owner, &message.request()).await;

    proxy.cut();
    let (sent, deposited, created, ready, alive) = tokio::join!(
        room.send(&message),
        hub.deposit(&deposit),
        hub.admin.post("/v1/rooms", json!({"name": "Unborn"})),
        hub.admin.get("/readyz"),
        hub.admin.get("/healthz"),
    );
    sent.refused("unavailable");
    Err(deposited.json(503)["error"].take()).refused("unavailable");
    assert_eq!([created.status, ready.status, alive.status], [503, 503, 200]);

    proxy.mend();
    room.insist(&message).await;
    let last = room.insist(&room.owner.message(&room, "after")).await;
    assert_eq!(session.log_until(&room, last).await.texts(), ["before", "during", "after"]);
    eventually("readiness", async || hub.admin.get("/readyz").await.status == 200).await;
}
