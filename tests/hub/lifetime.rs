//! What is forgotten: ephemeral rooms, history from before a join, and entries past their retention.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn an_ephemeral_room_is_erased_once_it_is_closed_empty_or_idle() {
    const TEXT: &str = "soon-forgotten";
    let hub = Hub::start().await;
    let mut rooms = Vec::new();
    let in_use = hub.room(json!({"preset": "temporary"})).await;
    for _ in 0..3 {
        let room = hub.room(json!({"preset": "temporary", "policy": {"join": "request"}})).await;
        room.owner.post(&room, TEXT).await.unwrap();
        let link = format!("{}/i/{}", hub.url, room.invite(json!({})).await);
        Member::new().op(&room, "join", json!({"name": TEXT})).await.unwrap();
        let session = Session::following(&hub, &room.owner, &room, json!({})).await;
        rooms.push((room, link, session));
    }
    assert!(hub.store.holds(TEXT).await);
    let endings = [("close", json!({})), ("leave", json!({})), ("configure", json!({"ttl_seconds": 1}))];
    for ((room, ..), (op, arguments)) in rooms.iter().zip(endings) {
        room.owner.op(room, op, arguments).await.unwrap();
    }

    for ((room, link, mut session), reason) in rooms.into_iter().zip(["closed", "left", "closed"]) {
        assert_eq!(session.ended().await, reason);
        let mut log = Log::new(room.did);
        for page in session.unread.iter().filter(|notification| notification["method"] == "room/page") {
            log.absorb(&page["params"]);
        }
        assert_eq!(log.last()["kind"], reason);
        hub.until_erased(&room).await;
        eventually("the room to be unknown", async || get(&room.url).await.status == 404).await;
        assert_eq!((get(&link).await.status, room.admin.get("").await.status), (404, 404));
    }
    eventually("the last entry and request to go", async || !hub.store.holds(TEXT).await).await;
    in_use.owner.post(&in_use, "still here").await.unwrap();
}

#[tokio::test]
async fn time_that_ran_out_while_the_hub_was_down_ends_only_an_ephemeral_room() {
    let mut hub = Hub::start().await;
    let (room, persistent) = (hub.room(json!({"preset": "temporary"})).await, hub.room(json!({})).await);
    room.owner.op(&room, "configure", json!({"ttl_seconds": 2})).await.unwrap();
    hub.kill().await;
    until_after(now() + 2).await;
    hub.run().await;
    hub.until_erased(&room).await;
    persistent.owner.post(&persistent, "still here").await.unwrap();
}

#[tokio::test]
async fn an_ephemeral_rooms_time_runs_from_its_last_entry() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"preset": "temporary"})).await;
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;
    let configured = room.owner.op(&room, "configure", json!({"ttl_seconds": 2})).await.seq();
    until_after(now()).await;
    // On a very slow machine the room is over by now, which proves less but nothing false.
    let posted = session.send(&room.owner.message(&room, "still in use")).await;
    let last_use = posted.map_or(configured, |outcome| number(&outcome["seq"]));

    let log = session.log_until(&room, last_use + 1).await;
    assert_has(log.last(), json!({"kind": "closed", "by": null}));
    assert!(number(&log.last()["at"]) >= number(&log.entry(last_use)["at"]) + 2000);
}

#[tokio::test]
async fn a_member_reads_from_their_latest_join_unless_history_is_open() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"policy": {"join": "open"}})).await;
    let member = Member::new();
    member.post(&room, "first visit").await.unwrap();
    member.op(&room, "leave", json!({})).await.unwrap();
    room.owner.post(&room, "meanwhile").await.unwrap();
    let joined = member.op(&room, "join", json!({})).await.seq();
    let last = room.owner.post(&room, "welcome back").await.seq();

    let log = room.read(&member, 0).await;
    assert_eq!((log.kinds(), log.seq()), (vec!["joined", "post"], last));
    let mut session = Session::of(&hub, &member).await;
    assert_eq!(session.subscribe(&room, json!({"after": 0})).await, Ok(json!({"after": joined - 1})));
    assert_eq!(session.log_until(&room, last).await, log);
    session.subscribe(&room, json!({"after": 0, "form": "envelope"})).await.unwrap();
    assert_eq!(text_of(&session.delivery(&room, &member).await), "welcome back");

    room.owner.op(&room, "configure", json!({"history": "all"})).await.unwrap();
    assert_eq!(room.read(&member, 0).await.texts(), ["first visit", "meanwhile", "welcome back"]);
}

#[tokio::test]
async fn pruning_is_told_never_hidden_and_the_chain_goes_on() {
    const OLD: &str = "past-its-retention";
    let mut hub = Hub::unlimited().await;
    let (room, kept) = (hub.room(json!({"history": "all"})).await, hub.room(json!({})).await);
    kept.owner.post(&kept, "kept for ever").await.unwrap();
    let mut session = Session::following(&hub, &room.owner, &room, json!({"after": 0})).await;
    let asked = session.post_all(&room.owner, &room, &[OLD; 50]).await;
    let last_old = session.answer(asked[49]).await.seq();
    let mut whole = session.log_until(&room, last_old).await;

    let configured = room.owner.op(&room, "configure", json!({"retention_seconds": 1})).await.seq();
    session.follow(&mut whole, configured).await;
    eventually("the old posts to go", async || !hub.store.holds(OLD).await).await;
    room.owner.op(&room, "configure", json!({"retention_seconds": null})).await.unwrap();
    let last = room.owner.post(&room, "new").await.seq();
    session.follow(&mut whole, last).await;

    for _ in 0..2 {
        let read = async |after: u64| room.owner.op(&room, "read", json!({"after": after})).await;
        let first_seq = number(&read(0).await.refused("history_pruned")["first_seq"]);
        assert!((last_old + 1..last).contains(&first_seq), "{first_seq}");
        let subscribed = Session::of(&hub, &room.owner).await.subscribe(&room, json!({"after": first_seq - 2})).await;
        assert_eq!(subscribed.refused("history_pruned")["first_seq"], first_seq);
        let rest = room.read(&room.owner, first_seq - 1).await;
        assert_eq!((rest.texts(), &rest.head), (vec!["new"], &whole.head));
        hub.restart().await;
    }
    assert_eq!(kept.log().await.texts(), ["kept for ever"]);
}
