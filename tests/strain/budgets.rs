//! What a client cannot make the hub do, or keep, without end.

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use serde_json::json;

use crate::lone_hub;
use crate::support::*;

#[tokio::test]
async fn subscribing_counts_as_an_operation() {
    let hub = Hub::with(&["--op-rate", "1"]).await;
    let room = hub.room(json!({})).await;
    let mut session = Session::of(&hub, &room.owner).await;
    let (accepted, refusal) = until_refused(async || session.subscribe(&room, json!({})).await).await;
    refusal.refused("rate_limited");
    assert!(accepted >= 10);
    let seq = room.owner.post(&room, "the last subscription stands").await.seq();
    session.log_until(&room, seq).await;
}

#[tokio::test]
async fn a_hub_that_remembers_all_that_it_may_refuses_busy_rooms_and_forgets_nothing() {
    let mut hub = lone_hub(&["--max-recent-messages", "20"]).await;
    let (busy, quiet) = (hub.room(json!({})).await, hub.room(json!({})).await);
    let first = busy.owner.message(&busy, "first");
    busy.send(&first).await.unwrap();
    let (accepted, refusal) = until_refused(async || busy.owner.post(&busy, "more").await).await;
    assert_eq!((accepted, refusal.reason()), (19, "overloaded"));
    busy.send(&first).await.refused("duplicate");
    quiet.owner.post(&quiet, "a room that remembers little").await.unwrap();

    hub.restart().await;
    busy.owner.post(&busy, "more").await.refused("overloaded");
    quiet.owner.post(&quiet, "more").await.refused("overloaded");
    busy.admin.delete("").await.json(204);
    eventually("the erased room's share", async || quiet.owner.post(&quiet, "more").await.is_ok()).await;
}

#[tokio::test]
async fn a_tenant_that_fills_that_memory_stops_neither_another_tenant_nor_a_removal() {
    let hub = lone_hub(&["--max-recent-messages", "20"]).await;
    hub.admin.post("/v1/tenants", json!({"id": "other"})).await.json(201);
    let (busy, other) = (hub.room(json!({})).await, hub.room(json!({"tenant": "other"})).await);
    let flooder = busy.add("member").await;
    assert_eq!(until_refused(async || flooder.post(&busy, "more").await).await.0, 20);
    busy.owner.op(&busy, "kick", json!({"did": flooder.did})).await.unwrap();
    assert_eq!(until_refused(async || other.owner.post(&other, "mine").await).await.0, 5);
}

#[tokio::test]
async fn an_address_is_told_of_only_a_thousand_refusals_a_second() {
    let hub = lone_hub(&[]).await;
    let room = hub.room(json!({})).await;
    let mut sessions = join_all((0..4).map(|_| Session::following(&hub, &room.owner, &room, json!({})))).await;
    let start = Instant::now();
    let pester = async |session: &mut Session| {
        for _ in 0..10 {
            let mut last = 0;
            for _ in 0..50 {
                last = session.ask("nonsense", json!({})).await;
            }
            session.answer(last).await.refused("unknown_method");
        }
    };
    join_all(sessions.iter_mut().map(pester)).await;
    // 2,000 less the burst. A slow machine only adds to it.
    assert!(start.elapsed() > Duration::from_millis(1700));
    room.owner.post(&room, "unhindered").await.unwrap();
}
