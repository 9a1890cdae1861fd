//! Quotas, which bound what a tenant's rooms use together.

use futures_util::future::join_all;
use futures_util::{StreamExt as _, stream};
use serde_json::{Value, json};

use crate::customer::*;
use crate::support::*;

async fn set(hub: &Hub, quotas: Value) {
    hub.admin.patch("/v1/tenants/acme", json!({"quotas": quotas})).await.json(200);
}

#[track_caller]
fn over_quota(reply: &Reply, what: &str) {
    assert!(reply.problem(409).contains(what), "{}", reply.body);
    assert_eq!(reply.json(409)["reason"], "quota_exceeded");
}

#[tokio::test]
async fn rooms_are_counted_exactly_under_a_rush_and_across_a_restart() {
    // Several nodes may each take the last one in the same instant.
    let mut hub = Hub::sticky(&[]).await;
    let acme = tenant(&hub, "acme", json!({"max_rooms": 3})).await;
    let create = async || acme.post("/v1/rooms", json!({"name": "Standup"})).await;
    let (made, refused): (Vec<_>, Vec<_>) =
        join_all((0..12).map(|_| create())).await.into_iter().partition(|reply| reply.status == 201);
    assert_eq!(made.len(), 3);
    refused.iter().for_each(|reply| over_quota(reply, "rooms"));
    hub.room(json!({})).await;

    hub.restart().await;
    over_quota(&create().await, "rooms");
    acme.delete(&format!("/v1/rooms/{}", text(&made[0].json(201)["id"]))).await.json(204);
    create().await.json(201);
    over_quota(&create().await, "rooms");
    set(&hub, json!({"max_rooms": null})).await;
    create().await.json(201);
}

#[tokio::test]
async fn members_are_counted_over_all_rooms_and_every_way_in() {
    let hub = Hub::start().await;
    let acme = tenant(&hub, "acme", json!({})).await;
    let open = Room::create(&acme, json!({"preset": "public"})).await;
    let gated = Room::create(&acme, json!({"policy": {"join": "request"}})).await;
    let (leaver, guest, invite) = (open.add("member").await, Member::new(), gated.invite(json!({})).await);
    set(&hub, json!({"max_members": 3})).await;

    guest.post(&open, "may I?").await.refused("quota_exceeded");
    guest.op(&gated, "join", json!({"invite": invite})).await.refused("quota_exceeded");
    guest.op(&gated, "join", json!({})).await.unwrap();
    gated.owner.op(&gated, "approve", json!({"did": guest.did})).await.refused("quota_exceeded");
    over_quota(&open.admin.put(&format!("/members/{}", guest.did), json!({})).await, "members");
    over_quota(&acme.post("/v1/rooms", json!({"name": "Third", "owner": guest.did})).await, "members");

    leaver.op(&open, "leave", json!({})).await.unwrap();
    assert_eq!(guest.op(&gated, "join", json!({"invite": invite})).await.unwrap()["status"], "joined");
    leaver.op(&open, "join", json!({})).await.refused("quota_exceeded");
}

#[tokio::test]
async fn a_full_tenant_reads_and_keeps_order_and_pruning_frees_it() {
    let hub = Hub::start().await;
    let acme = tenant(&hub, "acme", json!({"max_bytes": 20_000})).await;
    let (room, other) = (Room::create(&acme, json!({})).await, Room::create(&acme, json!({})).await);
    let (member, long) = (room.add("member").await, "x".repeat(5000));
    let (accepted, refusal) = until_refused(async || member.post(&room, &long).await).await;
    assert!(text(&refusal.refused("quota_exceeded")["detail"]).contains("stored bytes"));
    assert_eq!(accepted, 3);
    other.owner.post(&other, &long).await.refused("quota_exceeded");

    set(&hub, json!({"max_bytes": acme.get("/v1/tenants/acme/usage").await.json(200)["stored_bytes"]})).await;
    member.op(&room, "profile", json!({"name": "Talker"})).await.refused("quota_exceeded");
    assert_eq!(room.log().await.texts().len(), 3);
    room.owner.op(&room, "redact", json!({"seq": 4})).await.unwrap();
    room.owner.op(&room, "kick", json!({"did": member.did})).await.unwrap();
    other.owner.post(&other, "redacting frees nothing").await.refused("quota_exceeded");

    room.admin.patch("", json!({"retention_seconds": 1})).await.json(200);
    eventually("pruning to make space", async || other.owner.post(&other, &long).await.is_ok()).await;
}

#[tokio::test]
async fn the_post_rate_is_shared_by_a_tenants_rooms_unless_the_hub_has_no_rates() {
    let mut hub = Hub::start().await;
    let acme = tenant(&hub, "acme", json!({"post_rate": 1})).await;
    let neighbour = hub.room(json!({})).await;
    let mut rooms = Vec::new();
    for _ in 0..3 {
        rooms.push(Room::create(&acme, json!({})).await);
    }
    let is_spread = hub.is_spread();
    // Each room gets fewer than the burst of ten, and all together well over it.
    let rush = async || {
        let posts = rooms.iter().cycle().take(27).map(|room| room.owner.post(room, "busy"));
        // Nodes hear of each other's spending a moment later, so only one process is exact in a single instant.
        stream::iter(posts).buffered(if is_spread { 1 } else { 27 }).collect::<Vec<_>>().await
    };
    let verdicts = rush().await;
    assert!(verdicts.iter().filter(|verdict| verdict.is_ok()).count() >= 10);
    let refusal = verdicts.iter().find(|verdict| verdict.is_err()).expect("a post is refused").refused("rate_limited");
    assert!(text(&refusal["detail"]).contains("tenant"));
    neighbour.owner.post(&neighbour, "calm").await.unwrap();

    hub.flags.push("--post-rate=0".into());
    hub.restart().await;
    assert!(rush().await.iter().all(Result::is_ok));
}

#[tokio::test]
async fn unfinished_work_counts_after_its_entries_are_pruned_and_until_it_ends() {
    let hub = Hub::start().await;
    let admin = tenant(&hub, "acme", json!({})).await;
    let room = Room::create(&admin, json!({"retention_seconds": 1})).await;
    let turn =
        async |kind| room.send(&room.owner.message(&room, kind).with(json!({"coordination": {"type": kind}}))).await;
    let stored = async || number(&admin.get("/v1/tenants/acme/usage").await.json(200)["stored_bytes"]);
    for kind in ["propose", "counter"] {
        turn(kind).await.unwrap();
    }
    let plan = json!({"plan": {"objective": "x"}, "state": {"notes": "x".repeat(10_000)}});
    let mission = room.owner.op(&room, "mission.create", plan).await.unwrap()["mission"].take();
    eventually("the entries to be pruned", async || hub.store.count("SELECT count(line) FROM entries").await == 0)
        .await;
    assert!((12_000..13_000).contains(&stored().await), "{}", stored().await);

    hub.admin.patch("/v1/tenants/acme", json!({"quotas": {"max_bytes": 11_000}})).await.json(200);
    room.owner.post(&room, "more").await.refused("quota_exceeded");
    room.owner.op(&room, "mission.cancel", json!({"mission": mission})).await.unwrap();
    turn("cancel").await.unwrap();
    eventually("the bytes to be freed", async || stored().await == 0).await;
}
