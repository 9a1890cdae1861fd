//! Rotated keys: a root DID lets another key sign for it, and takes that back.

use serde_json::{Value, json};

use crate::support::*;

async fn post_with(room: &Room, author: &Member, record: &Value) -> Verdict {
    room.send(&author.message(room, "hello").with(json!({"keystate": record}))).await
}

async fn log_in(hub: &Hub, member: &Member, record: &Value) -> Result<Session, Value> {
    let mut session = Session::connect(&hub.url).await;
    let login = merged(session.login(member, &hub.url), &json!({"keystate": record}));
    session.call("session/auth", login).await.map(|_| session).map_err(|error| error["code"].clone())
}

#[tokio::test]
async fn a_delegates_post_carries_the_record_that_proves_it() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (reader, (key, record)) = (room.add("member").await, room.owner.delegate(1, json!({})));
    let mut session = Session::following(&hub, &reader, &room, json!({"form": "envelope"})).await;
    key.post(&room, "hello").await.refused("bad_signature");

    for (author, attached, carried) in
        [(&key, &record, &record), (&key, &Value::Null, &record), (&room.owner, &record, &Value::Null)]
    {
        post_with(&room, author, attached).await.unwrap();
        assert_has(room.log().await.last(), json!({"from": room.owner.did, "keystate": carried, "meta": null}));
        let metadata = session.delivery(&room, &reader).await["metadata"].take();
        assert_eq!((&metadata["group"]["author_keystate"], &metadata["keystate"]), (carried, &Value::Null));
    }
}

#[tokio::test]
async fn a_record_holds_hub_wide_for_operations_and_logins_beyond_membership_and_a_crash() {
    let mut hub = Hub::start().await;
    let (first, second) = (hub.room(json!({})).await, hub.room(json!({"preset": "public"})).await);
    let (key, record) = Member::new().delegate(1, json!({}));
    let join = key.operation(&first, "join", json!({"invite": first.invite(json!({})).await}));
    first.send(&join.with(json!({"keystate": record}))).await.unwrap();
    key.op(&first, "leave", json!({})).await.unwrap();

    hub.restart().await;
    Session::of(&hub, &key).await.send(&key.message(&second, "hello")).await.unwrap();
    assert_has(second.log().await.last(), json!({"from": key.did, "keystate": record}));
}

#[tokio::test]
async fn only_a_strictly_higher_epoch_replaces_the_record() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let [old, rival, new] = [1, 1, 2].map(|epoch| room.owner.delegate(epoch, json!({})));
    post_with(&room, &old.0, &old.1).await.unwrap();
    post_with(&room, &rival.0, &rival.1).await.refused("bad_signature");
    post_with(&room, &new.0, &new.1).await.unwrap();
    for _ in 0..2 {
        post_with(&room, &old.0, &old.1).await.refused("bad_signature");
        post_with(&room, &new.0, &old.1).await.unwrap();
        hub.restart().await;
    }
    assert_eq!(room.log().await.texts().len(), 4, "the old key's post still verifies");
}

#[tokio::test]
async fn a_record_that_does_not_count_is_ignored() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (root, other) = (&room.owner, Member::new());
    let (key, mut raised) = root.delegate(1, json!({}));
    raised["epoch"] = 9.into();
    let (others_key, others_record) = other.delegate(9, json!({}));
    for (key, record) in [
        root.delegate(9, json!({"notBefore": now() + 3600})),
        root.delegate(9, json!({"notAfter": now() - 10})),
        root.delegate(9, json!({"rootKey": hex::encode(other.did.public_key())})),
        root.signing_with(&other).delegate(9, json!({})),
        (root.signing_with(&others_key), others_record),
        (key.clone(), raised),
        (key, json!("not a record")),
    ] {
        assert_eq!(post_with(&room, &key, &record).await.reason(), "bad_signature", "{record}");
        assert_eq!(log_in(&hub, &key, &record).await.err(), Some(json!(-32001)), "{record}");
        post_with(&room, root, &record).await.unwrap();
    }
    let (key, record) = root.delegate(1, json!({}));
    post_with(&room, &key, &record).await.expect("none of them was kept");
}

#[tokio::test]
async fn a_stored_records_times_are_checked_at_each_use() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let not_after = now() + 2;
    let (key, record) = room.owner.delegate(1, json!({"notAfter": not_after}));
    let session = log_in(&hub, &key, &record).await;
    assert!(session.is_ok() || now() > not_after);
    until_after(not_after).await;
    key.post(&room, "too late").await.refused("bad_signature");
    if let Ok(mut session) = session {
        assert_eq!(session.closed().await, Some(1008));
    }
}

#[tokio::test]
async fn a_revoked_or_replaced_keys_connections_end_and_the_roots_stay() {
    let hub = Hub::start().await;
    for is_revoked in [true, false] {
        let room = hub.room(json!({})).await;
        let (key, record) = room.owner.delegate(1, json!({}));
        let mut delegated = log_in(&hub, &key, &record).await.unwrap();
        delegated.subscribe(&room, json!({})).await.unwrap();
        let mut own = Session::following(&hub, &room.owner, &room, json!({})).await;
        let renewed = room.owner.delegate(2, json!({"opDid": record["opDid"]})).1;
        post_with(&room, &room.owner, &renewed).await.unwrap();
        delegated.send(&key.message(&room, "renewed")).await.expect("a record that keeps the key ends nothing");

        let revocation = json!({"opDid": record["opDid"], "revokedOps": [record["opDid"]]});
        let (_, newer) = room.owner.delegate(3, if is_revoked { revocation } else { json!({}) });
        post_with(&room, &room.owner, &newer).await.unwrap();
        assert_eq!(delegated.closed().await, Some(1008));
        post_with(&room, &key, &record).await.refused("bad_signature");
        assert!(log_in(&hub, &key, &record).await.is_err());
        own.send(&room.owner.message(&room, "still here")).await.unwrap();
    }
}

#[tokio::test]
async fn what_is_not_supported_is_named_in_the_detail() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let p256 = json!({"from": format!("did:key:zDn{}", "a".repeat(46))});
    let refusal = room.send(&room.owner.message(&room, "hello").with(p256)).await.refused("bad_signature");
    assert!(text(&refusal["detail"]).contains("P-256"), "{refusal}");

    let new_root = Member::new();
    let rotated = json!({"rootKey": hex::encode(new_root.did.public_key())});
    let (key, record) = room.owner.signing_with(&new_root).delegate(1, rotated);
    let refusal = post_with(&room, &key, &record).await.refused("bad_signature");
    assert!(text(&refusal["detail"]).contains("rotation"), "{refusal}");
}
