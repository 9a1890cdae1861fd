//! Sealed deposits: those that the hub makes with a member's relay, and those that it takes at `/send`.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::support::*;

/// `deposit` with `changes`, signed again by `sender`.
fn altered(deposit: &Value, changes: Value, sender: &Member) -> Value {
    let deposit = merged(deposit.clone(), &changes);
    let signed = ["to", "from", "id", "blob"].map(|field| text(&deposit[field])).join("|");
    merged(deposit, &json!({"sig": sender.key.sign(signed.as_bytes())}))
}

#[track_caller]
fn refusal(reply: Reply) -> Verdict {
    assert!((400..500).contains(&reply.status), "{reply:?}");
    let body = reply.json(reply.status);
    assert_ne!(body["queued"], true);
    Err(body["error"].clone())
}

#[tokio::test]
async fn a_relay_is_sent_deposits_that_only_the_member_can_open() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({"name": "Secret society"})).await;
    let (member, other, mut relay) = (room.add("member").await, room.add("member").await, Endpoint::new());
    let route = json!({"relay": format!("{}/mail/", relay.url), "enc_pub": member.key.enc_pub()});
    member.op(&room, "route", json!({"route": route})).await.unwrap();
    let messages = ["first confidence", "second confidence"].map(|text| room.owner.message(&room, text));
    for message in &messages {
        room.send(message).await.unwrap();
    }

    relay.next().await.respond(200, &[], r#"{"queued":false}"#).await;
    for message in &messages {
        let push = relay.next().await;
        let deposit = push.json();
        assert_eq!(push.line, "POST /mail/send");
        let keys: Vec<_> = deposit.as_object().unwrap().keys().map(String::as_str).collect();
        assert_eq!(keys, ["blob", "from", "from_enc", "id", "sig", "to"]);
        assert_eq!(deposit["from_enc"], room.card().await["enc_pub"]);
        assert_eq!(text_of(&push.unseal(&room, &member)), message.text);

        let blob = BASE64_STANDARD.decode(text(&deposit["blob"])).unwrap();
        let view = format!("{:?} {} {}", push.headers, push.body, String::from_utf8_lossy(&blob));
        for hidden in [&message.text, &message.id, room.owner.did.room_id(), other.did.room_id(), "Secret society"] {
            assert!(!view.contains(hidden), "{hidden}");
        }
        push.queue().await;
    }
}

#[tokio::test]
async fn a_deposit_is_queued_once_its_request_has_taken_effect_now_or_before() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let guest = Member::new();
    let join = guest.operation(&room, "join", json!({"invite": room.invite(json!({})).await}));
    let sealed = guest.message(&room, "sealed");
    for _ in 0..2 {
        for message in [&join, &sealed] {
            assert_eq!(hub.deposit(&room.seal(&guest, &message.request()).await).await.json(200)["queued"], true);
        }
        hub.restart().await;
        assert_eq!(room.log().await.texts(), ["sealed"]);
    }

    let same_id = Message { text: "other words".into(), ..sealed };
    refusal(hub.deposit(&room.seal(&guest, &same_id.request()).await).await).refused("duplicate");
}

#[tokio::test]
async fn a_deposit_that_takes_no_effect_is_refused_with_the_error() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (sender, member, stranger) = (&room.owner, room.add("member").await, Member::new());
    let message = sender.message(&room, "sealed");
    let good = room.seal(sender, &message.request()).await;

    for (deposit, reason) in [
        (room.seal(&stranger, &stranger.message(&room, "sealed").request()).await, "not_a_member"),
        (room.seal(sender, &Message { timestamp: 1, ..message.clone() }.request()).await, "stale"),
        (room.seal(sender, &request("no/such", json!({}))).await, "unknown_method"),
        (merged(good.clone(), &json!({"id": "changed"})), "bad_signature"),
        (altered(&good, json!({"to": stranger.did}), sender), "wrong_recipient"),
    ] {
        refusal(hub.deposit(&deposit).await).refused(reason);
    }
    for deposit in [
        room.seal(&member, &message.request()).await,
        room.seal(sender, &json!("not a request")).await,
        altered(&good, json!({"from_enc": member.key.enc_pub()}), sender),
        altered(&good, json!({"from_enc": "00".repeat(32)}), sender),
        altered(&good, json!({"blob": "AAAA"}), sender),
        json!({"to": room.did}),
    ] {
        assert_ne!(refusal(hub.deposit(&deposit).await).reason(), "ok");
    }
    assert_eq!(hub.deposit(&merged(good.clone(), &json!({"blob": "A".repeat(1 << 20)}))).await.status, 413);
    assert!(room.log().await.texts().is_empty());
    hub.deposit(&good).await.json(200);
}
