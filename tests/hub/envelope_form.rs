//! Posts and notices as ordinary messages from the room to each member.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::*;

async fn listen(hub: &Hub, member: &Member, room: &Room) -> Session {
    Session::following(hub, member, room, json!({"form": "envelope"})).await
}

fn listed(group: &Value) -> BTreeSet<String> {
    serde_json::from_value(each(&group["members"], "did")).unwrap()
}

#[tokio::test]
async fn every_other_member_gets_the_post_with_its_authors_proof() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (mentioned, other) = (room.add("admin").await, room.add("member").await);
    let mut sessions = [listen(&hub, &mentioned, &room).await, listen(&hub, &other, &room).await];
    let message = room.owner.message(&room, "hello").with(json!({"group": {"mentions": [mentioned.did]}}));
    let seq = room.send(&message).await.seq();

    for (session, member) in sessions.iter_mut().zip([&mentioned, &other]) {
        let delivered = session.delivery(&room, member).await;
        assert_eq!((text_of(&delivered), text(&delivered["messageId"])), ("hello", message.id.as_str()));
        let group = json!({
            "room_id": room.id, "name": "Workshop", "host": room.did, "author": room.owner.did, "seq": seq,
            "members": room.roster().await, "mentions": [mentioned.did],
            "author_proof": merged(message.flat(), &json!({"v": 1})),
        });
        assert_eq!(delivered["metadata"]["group"], group);
    }
}

#[tokio::test]
async fn ones_own_posts_and_others_comings_and_goings_are_not_sent() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let mut session = listen(&hub, &room.owner, &room).await;
    room.owner.post(&room, "mine").await.unwrap();
    room.add("member").await.op(&room, "leave", json!({})).await.unwrap();
    room.owner.op(&room, "kick", json!({"did": room.add("member").await.did})).await.unwrap();
    room.add("member").await.post(&room, "theirs").await.unwrap();
    assert_eq!(text_of(&session.delivery(&room, &room.owner).await), "theirs");
}

#[tokio::test]
async fn deliveries_come_in_the_context_that_the_member_joined_with() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let binding = format!("rh1:{}", sha256(r#"{"auto":true}"#));
    let (threaded, bound, plain) = (Member::new(), Member::new(), Member::new());
    room.send(&threaded.operation(&room, "join", json!({})).in_context("my thread")).await.unwrap();
    room.send(&bound.message(&room, "hello").with(json!({"auto": true})).in_context(&binding)).await.unwrap();
    let after = plain.op(&room, "join", json!({})).await.seq();
    room.send(&room.owner.message(&room, "welcome").in_context("the author's thread")).await.unwrap();

    let of_pair = |member: &Member| sha256(format!("{}|{}", room.did.min(member.did), room.did.max(member.did)));
    for (member, context) in [(&threaded, "my thread".into()), (&bound, of_pair(&bound)), (&plain, of_pair(&plain))] {
        let mut session = Session::following(&hub, member, &room, json!({"form": "envelope", "after": after})).await;
        assert_eq!(session.delivery(&room, member).await["contextId"], context);
    }
}

#[tokio::test]
async fn a_late_delivery_is_signed_when_it_is_sent() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let reader = room.add("member").await;
    room.owner.post(&room, "hello").await.unwrap();
    let posted_by = now();
    hub.restart().await;
    until_after(posted_by).await;
    let mut session = Session::following(&hub, &reader, &room, json!({"form": "envelope", "after": 0})).await;
    assert!(number(&session.delivery(&room, &reader).await["metadata"]["timestamp"]) as i64 > posted_by);
}

#[tokio::test]
async fn a_roster_of_more_than_64_is_cut_to_those_concerned() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let reader = room.add("member").await;
    let mut others = Vec::new();
    for _ in 0..62 {
        others.push(room.add("member").await.did);
    }
    let mut session = listen(&hub, &reader, &room).await;
    let mut group_of_post = async |mentions: Value| {
        room.send(&room.owner.message(&room, "hello").with(json!({"group": {"mentions": mentions}}))).await.unwrap();
        let group = session.delivery(&room, &reader).await["metadata"]["group"].take();
        assert_eq!(group["mentions"], mentions);
        assert_eq!(listed(&group).len(), group["members"].as_array().unwrap().len(), "nobody is listed twice");
        group
    };

    let whole = group_of_post(json!([])).await;
    assert_has(&whole, json!({"members": room.roster().await, "member_count": null, "members_truncated": null}));
    room.add("member").await;
    let few = group_of_post(json!([others[5], others[5], reader.did, Member::new().did, "not a DID"])).await;
    assert_has(&few, json!({"member_count": 65, "members_truncated": true}));
    assert_eq!(listed(&few), [room.owner.did, reader.did, others[5]].map(|did| did.to_string()).into());
    let many = listed(&group_of_post(json!(others[..30])).await);
    assert!(many.len() == 18 && many.contains(room.owner.did.as_str()) && many.contains(reader.did.as_str()));
}

#[tokio::test]
async fn what_concerns_a_member_comes_as_a_notice() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    let (member, witness) = (Member::new(), room.add("member").await);
    member.op(&room, "join", json!({})).await.unwrap();
    let approved = room.owner.op(&room, "approve", json!({"did": member.did})).await.seq();
    let mut own = Session::following(&hub, &member, &room, json!({"form": "envelope", "after": 0})).await;
    let mut witnessed = listen(&hub, &witness, &room).await;
    let approval = own.delivery(&room, &member).await;
    let removed = room.owner.op(&room, "kick", json!({"did": member.did})).await.seq();
    let closed = room.owner.op(&room, "close", json!({})).await.seq();

    let log = room.log().await;
    for (notice, seq) in [
        (approval, approved),
        (own.delivery(&room, &member).await, removed),
        (witnessed.delivery(&room, &witness).await, closed),
    ] {
        assert_eq!(notice["messageId"], format!("roomhub:{}:{seq}", room.id));
        assert_eq!(notice["metadata"]["auto"], true);
        assert_has(&notice["metadata"]["group"], json!({"author": room.did, "event": log.entry(seq)}));
    }
    assert_eq!(own.notified("room/ended").await, json!({"room": room.did, "reason": "removed"}));
    assert_eq!(witnessed.notified("room/ended").await, json!({"room": room.did, "reason": "closed"}));
}

#[tokio::test]
async fn a_client_that_fans_out_by_itself_may_post() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for host in [json!(null), json!(room.did)] {
        room.send(&room.owner.message(&room, "hello").with(json!({"group": {"host": host}}))).await.unwrap();
    }
}
