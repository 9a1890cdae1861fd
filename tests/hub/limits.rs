//! The bounds on members, rooms, addresses and connections.
//!
//! A slow machine only lets more through, so these tests ask for the whole burst and then for some refusal.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

/// Asserts that `attempt` is accepted `burst` times, and limited well before ten times that.
async fn assert_burst(burst: usize, attempt: impl AsyncFnMut() -> Verdict) -> Value {
    let (accepted, refusal) = until_refused(attempt).await;
    assert!((burst..burst * 10).contains(&accepted), "{accepted} were accepted");
    refusal.refused("rate_limited")
}

/// Whether a client that says it forwards for `forwarded_for` is ever told to slow down in 60 requests.
async fn is_limited(room: &Room, forwarded_for: impl Fn(usize) -> String) -> bool {
    for attempt in 0..60 {
        let reply = fetch(client().get(&room.url).header("x-forwarded-for", forwarded_for(attempt))).await;
        if reply.status != 200 {
            assert_eq!(reply.status, 429);
            assert!(reply.header("retry-after").parse::<u32>().is_ok());
            return true;
        }
    }
    false
}

#[tokio::test]
async fn by_default_a_member_has_a_burst_of_100_posts_and_rate_zero_lifts_it() {
    for (hub, is_limited) in [(Hub::start().await, true), (Hub::unlimited().await, false)] {
        let room = hub.room(json!({})).await;
        let mut session = Session::of(&hub, &room.owner).await;
        let mut reasons = Vec::new();
        for id in session.post_all(&room.owner, &room, &["flood"; 500]).await {
            reasons.push(session.answer(id).await.reason().to_owned());
        }
        assert!(reasons[..100].iter().all(|reason| reason == "ok"));
        assert_eq!(reasons.iter().any(|reason| reason == "rate_limited"), is_limited);
    }
}

#[tokio::test]
async fn a_limited_member_is_told_when_to_retry_and_limits_nobody_else() {
    let hub = Hub::with(&["--post-rate", "1", "--post-burst", "5"]).await;
    let room = hub.room(json!({})).await;
    let mut last = room.owner.message(&room, "flood");
    let refusal = assert_burst(5, async || {
        last = room.owner.message(&room, "flood");
        room.send(&last).await
    })
    .await;
    room.add("member").await.post(&room, "unhindered").await.unwrap();
    room.owner.op(&room, "members", json!({})).await.unwrap();

    let wait = number(&refusal["retry_after_ms"]);
    assert!(wait <= 1000, "{wait}");
    tokio::time::sleep(Duration::from_millis(wait)).await;
    room.send(&last).await.expect("the wait that it named is enough, and the id is free");
}

#[tokio::test]
async fn operations_have_a_rate_of_their_own() {
    let hub = Hub::with(&["--op-rate", "1"]).await;
    let room = hub.room(json!({})).await;
    assert_burst(10, async || room.owner.op(&room, "members", json!({})).await).await;
    room.owner.post(&room, "unhindered").await.unwrap();
}

#[tokio::test]
async fn an_open_room_limits_joins_but_not_the_invited() {
    let hub = Hub::with(&["--join-rate", "1"]).await;
    for (join, by_posting) in [("open", false), ("open", true), ("request", false)] {
        let room = hub.room(json!({"policy": {"join": join}})).await;
        assert_burst(10, async || match by_posting {
            true => Member::new().post(&room, "hello").await,
            false => Member::new().op(&room, "join", json!({})).await,
        })
        .await;
        Member::new().op(&room, "join", json!({"invite": room.invite(json!({})).await})).await.unwrap();
    }
}

#[tokio::test]
async fn only_an_open_room_limits_all_its_posts_together() {
    let hub = Hub::with(&["--open-post-rate", "1"]).await;
    let open = hub.room(json!({"preset": "public"})).await;
    assert_burst(10, async || open.add("member").await.post(&open, "hello").await).await;
    let invited = hub.room(json!({})).await;
    for _ in 0..30 {
        invited.owner.post(&invited, "hello").await.unwrap();
    }
}

#[tokio::test]
async fn a_full_room_takes_nobody_by_any_door_until_someone_leaves() {
    let hub = Hub::with(&["--max-members", "2", "--max-requests", "1"]).await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    let (applicant, guest) = (Member::new(), Member::new());
    applicant.op(&room, "join", json!({})).await.unwrap();
    Member::new().op(&room, "join", json!({})).await.refused("room_full");
    applicant.op(&room, "join", json!({})).await.expect("asking again takes no more room");

    let member = room.add("member").await;
    let invite = json!({"invite": room.invite(json!({})).await});
    room.owner.op(&room, "approve", json!({"did": applicant.did})).await.refused("room_full");
    guest.op(&room, "join", invite.clone()).await.refused("room_full");
    room.owner.op(&room, "configure", json!({"join": "open"})).await.unwrap();
    guest.post(&room, "hello").await.refused("room_full");
    member.op(&room, "leave", json!({})).await.unwrap();
    guest.op(&room, "join", invite).await.unwrap();
}

#[tokio::test]
async fn an_owner_may_tighten_a_rooms_limits_and_only_the_operator_loosen_them() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let configure = async |changes| room.owner.op(&room, "configure", changes).await;
    for (limit, default) in [
        ("post_rate", 10),
        ("post_burst", 100),
        ("open_post_rate", 200),
        ("join_rate", 10),
        ("max_members", 100_000),
        ("max_requests", 1000),
    ] {
        assert_eq!(configure(json!({limit: default + 1})).await.reason(), "forbidden", "{limit}");
        assert_eq!(configure(json!({limit: default})).await.reason(), "ok", "{limit}");
    }
    configure(json!({"post_rate": 0})).await.refused("forbidden");
    configure(json!({"post_rate": 1, "post_burst": 5, "max_members": 1})).await.unwrap();

    hub.restart().await;
    Member::new().post(&room, "hello").await.refused("room_full");
    assert_burst(5, async || room.owner.post(&room, "flood").await).await;
    room.admin.patch("", json!({"post_rate": 0, "max_members": null})).await.json(200);
    let newcomer = Member::new();
    for _ in 0..30 {
        newcomer.post(&room, "flood").await.unwrap();
    }
}

#[tokio::test]
async fn an_address_is_limited_only_for_what_proves_no_membership() {
    let hub = Hub::sticky(&["--address-rate", "1"]).await;
    let room = hub.room(json!({})).await;
    for _ in 0..40 {
        room.owner.post(&room, "a member's").await.unwrap();
    }
    let knock = async || match Member::new().post(&room, "a stranger's").await {
        answer if answer.reason() == "not_a_member" => Ok(Value::Null),
        answer => answer,
    };
    assert_burst(9, knock).await;
    assert!(is_limited(&room, |_| String::new()).await);
}

#[tokio::test]
async fn a_forwarded_address_counts_only_from_a_trusted_proxy() {
    let each_its_own = |attempt| format!("192.0.2.{attempt}");
    let direct = Hub::sticky(&["--address-rate", "1"]).await;
    assert!(is_limited(&direct.room(json!({})).await, each_its_own).await);

    let proxied = Hub::sticky(&["--address-rate", "1", "--trusted-proxy", "127.0.0.1/32"]).await;
    let room = proxied.room(json!({})).await;
    assert!(!is_limited(&room, each_its_own).await);
    // What stands before the proxy's own addition is the client's invention.
    assert!(is_limited(&room, |attempt| format!("192.0.2.{attempt}, 198.51.100.1")).await);
}

#[tokio::test]
async fn an_address_has_only_so_many_connections_that_have_not_logged_in() {
    let hub = Hub::sticky(&["--max-pending-logins", "2", "--login-timeout-seconds", "600"]).await;
    let _members = [Session::of(&hub, &Member::new()).await, Session::of(&hub, &Member::new()).await];
    let mut pending = join_all((0..2).map(|_| Session::connect(&hub.url))).await;
    assert!(Session::try_connect(&hub.url).await.is_none());
    pending.pop();
    eventually("room for another", async || Session::try_connect(&hub.url).await.is_some()).await;
}

#[tokio::test]
async fn a_connection_that_never_logs_in_is_closed() {
    let hub = Hub::with(&["--login-timeout-seconds", "2"]).await;
    let room = hub.room(json!({})).await;
    let mut member = Session::of(&hub, &room.owner).await;
    assert_eq!(Session::connect(&hub.url).await.closed().await, Some(1008));
    member.send(&room.owner.message(&room, "still connected")).await.unwrap();
}

#[tokio::test]
async fn a_connection_has_only_so_many_subscriptions() {
    let hub = Hub::with(&["--max-subscriptions", "2"]).await;
    let member = Member::new();
    let rooms = join_all((0..3).map(|_| hub.room(json!({"owner": member.did})))).await;
    let mut session = Session::of(&hub, &member).await;
    for room in [&rooms[0], &rooms[1], &rooms[1]] {
        session.subscribe(room, json!({})).await.unwrap();
    }
    assert_ne!(session.subscribe(&rooms[2], json!({})).await.reason(), "ok");
    session.call("room/unsubscribe", json!({"room": rooms[0].did})).await.unwrap();
    session.subscribe(&rooms[2], json!({})).await.unwrap();

    member.op(&rooms[1], "leave", json!({})).await.unwrap();
    session.ended().await;
    session.subscribe(&rooms[0], json!({})).await.expect("one that has ended takes no place");
}
