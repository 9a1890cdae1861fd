//! `onboard/claim`, by which muretai's clients redeem an invite.

use serde_json::{Value, json};

use crate::support::*;

const CLAIM: &str = "onboard/claim";

async fn claim(room: &Room, message: &Message, written: Value, params: Value) -> Verdict {
    room.send_as(request(CLAIM, merged(json!({"message": written, "name": "Guest"}), &params)), message).await
}

#[tokio::test]
async fn a_claim_in_either_form_acts_as_join() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for write in [Message::json, Message::flat] {
        let (guest, nonce) = (Member::new(), json!({"nonce": room.invite(json!({})).await}));
        let (message, other_words) = (guest.message(&room, CLAIM), guest.message(&room, "hello"));
        let forged = guest.signing_with(&Member::new()).message(&room, CLAIM);
        claim(&room, &forged, write(&forged), nonce.clone()).await.refused("bad_signature");
        claim(&room, &message, write(&message), json!({"nonce": "made up"})).await.refused("invite_invalid");
        claim(&room, &other_words, write(&other_words), nonce.clone()).await.refused("invalid_params");

        let outcome = claim(&room, &message, write(&message), nonce.clone()).await.unwrap();
        let log = room.log().await;
        assert_eq!(outcome, json!({"status": "joined", "role": "member", "seq": log.seq()}));
        assert_has(log.last(), json!({"kind": "joined", "did": guest.did, "name": "Guest"}));
        assert_eq!(claim(&room, &message, write(&message), nonce).await.refused("duplicate")["outcome"], outcome);
        room.send(&message).await.refused("duplicate");
    }
}

#[tokio::test]
async fn a_claims_route_is_its_relay_with_a_key_or_else_its_url() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let mut guests = Vec::new();
    for has_key in [true, false] {
        let (guest, direct, relay) = (Member::new(), Endpoint::new(), Endpoint::new());
        let message = guest.message(&room, CLAIM).in_context("our thread");
        let (nonce, enc_pub) = (room.invite(json!({})).await, has_key.then(|| guest.key.enc_pub()));
        let params = json!({"nonce": nonce, "url": direct.url, "relay": relay.url, "enc_pub": enc_pub});
        claim(&room, &message, message.json(), params).await.unwrap();
        guests.push((guest, has_key, direct, relay));
    }
    room.owner.post(&room, "welcome").await.unwrap();
    for (guest, has_key, mut direct, mut relay) in guests {
        let pushed = if has_key { relay.next().await.unseal(&room, &guest) } else { direct.take(&room, &guest).await };
        assert_eq!((text_of(&pushed), text(&pushed["contextId"])), ("welcome", "our thread"));
        assert_eq!(direct.waiting() + relay.waiting(), 0);
    }
}

#[tokio::test]
async fn a_claim_never_changes_an_existing_member() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let (mut agent, impostor) = (Agent::join(&room).await, Endpoint::new());
    let (roster, nonce) = (room.roster().await, room.invite(json!({"role": "owner"})).await);
    let message = agent.member.message(&room, CLAIM);
    let outcome = claim(&room, &message, message.json(), json!({"nonce": nonce, "url": impostor.url})).await;
    assert_has(&outcome.unwrap(), json!({"status": "joined", "role": "member"}));

    assert_eq!(room.roster().await, roster);
    assert_eq!(agent.status().await["origin"], agent.endpoint.url);
    room.owner.post(&room, "for the member").await.unwrap();
    assert_eq!((agent.take().await.as_str(), impostor.waiting()), ("for the member", 0));
    get(&format!("{}/i/{nonce}", hub.url)).await.json(200);
}

#[tokio::test]
#[ignore = "needs the vectors file, named by ROOMHUB_TEST_VECTORS"]
async fn vectors_of_rejected_claims_admit_nobody() {
    let path = std::env::var("ROOMHUB_TEST_VECTORS").expect("ROOMHUB_TEST_VECTORS names the vectors file");
    let vectors: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let cases = vectors["reject"]["claim"].as_array().unwrap();
    assert!(!cases.is_empty());
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let (room, relay) = (hub.room(json!({})).await, Endpoint::new());
    room.invite(json!({})).await;

    for case in cases {
        let mut params = case["input"].clone();
        params.as_object_mut().unwrap().remove("method");
        // No test names an address that is not its own.
        for address in ["relay", "url"].into_iter().filter(|address| case["input"].get(address).is_some()) {
            params[address] = relay.url.as_str().into();
        }
        room.call(request(CLAIM, params.clone())).await.refused("wrong_recipient");

        // Addressed to this room and dated now, it reaches the check that the case is about.
        let mut readdressed = Member::new().message(&room, text(&params["message"]["text"])).flat();
        let reason = if case["category"] == "claim-unsigned" {
            readdressed["sig"] = params["message"]["sig"].take();
            "bad_signature"
        } else {
            "invite_invalid"
        };
        params["message"] = readdressed;
        assert_eq!(room.call(request(CLAIM, params)).await.reason(), reason, "{}", case["name"]);
    }
    assert_eq!(each(&room.roster().await, "did"), json!([room.owner.did]));
}
