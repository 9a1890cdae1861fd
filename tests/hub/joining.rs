//! The three ways in: by invite, by request and through an open door.

use roomhub_protocol::room::invite::InviteCard;
use serde_json::{Value, json};

use crate::support::*;

async fn redeem(room: &Room, link: &Value) -> Verdict {
    Member::new().op(room, "join", json!({"invite": code_of(link)})).await
}

async fn assert_dead(room: &Room, invite: &Value) {
    assert_eq!(get(text(&invite["link"])).await.status, 404);
    redeem(room, &invite["link"]).await.refused("invite_invalid");
    let listed = room.admin.get("/invites").await.json(200);
    assert!(!listed.to_string().contains(text(&invite["id"])), "{listed}");
}

#[tokio::test]
async fn an_invite_link_gives_a_signed_card_that_lasts_a_week() {
    const WEEK: i64 = 7 * 24 * 3600;
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let made_from = now();
    let invite = room.owner.op(&room, "invite", json!({})).await.unwrap();
    let card = get(text(&invite["link"])).await.json(200);

    let keys: Vec<_> = card.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(keys.join(" "), "did enc_pub exp name nonce relay sig specialty url v");
    assert_has(&card, json!({"did": room.did, "url": room.url, "nonce": code_of(&invite["link"]), "relay": hub.url}));
    assert_eq!(card["enc_pub"], room.card().await["enc_pub"]);
    assert_eq!(text(&card["exp"]).len(), "2026-07-23T09:59:45Z".len());
    InviteCard::verify(&card, made_from + WEEK - 1).unwrap();
    InviteCard::verify(&card, now() + WEEK + 1).unwrap_err();
}

#[tokio::test]
async fn only_a_new_member_spends_a_use() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let invite = room.owner.op(&room, "invite", json!({"uses": 2, "role": "admin"})).await.unwrap();
    let (guest, join) = (Member::new(), json!({"invite": code_of(&invite["link"]), "name": "Guest"}));
    get(text(&invite["link"])).await.json(200);
    let joined = guest.op(&room, "join", join.clone()).await.unwrap();
    assert_eq!(joined, json!({"status": "joined", "role": "admin", "seq": room.log().await.seq()}));
    assert_eq!(guest.op(&room, "join", join).await.unwrap(), joined);

    hub.restart().await;
    let listed = guest.op(&room, "invites", json!({})).await.unwrap();
    assert_has(&listed["items"][0], json!({"id": invite["id"], "uses": 1, "role": "admin", "by": room.owner.did}));
    assert!(!listed.to_string().contains(code_of(&invite["link"])));
    redeem(&room, &invite["link"]).await.unwrap();
    assert_dead(&room, &invite).await;
}

#[tokio::test]
async fn an_invite_that_is_revoked_expired_foreign_or_missing_admits_nobody() {
    let hub = Hub::start().await;
    let (room, other) = (hub.room(json!({})).await, hub.room(json!({})).await);
    let brief = room.owner.op(&room, "invite", json!({"ttl_seconds": 1})).await.unwrap();
    let lapses_by = now() + 1;
    let revoked = room.owner.op(&room, "invite", json!({})).await.unwrap();
    assert_eq!(room.owner.op(&room, "revoke", json!({"id": revoked["id"]})).await, Ok(json!({})));
    assert_dead(&room, &revoked).await;
    for join in [json!({}), json!({"invite": "made\0up"}), json!({"invite": other.invite(json!({})).await})] {
        Member::new().op(&room, "join", join).await.refused("invite_invalid");
    }
    until_after(lapses_by).await;
    assert_dead(&room, &brief).await;
}

#[tokio::test]
async fn an_invite_dies_when_its_maker_loses_the_right_to_make_it() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let make = async |maker: &Member, role| maker.op(&room, "invite", json!({"role": role})).await.unwrap();
    let set_role = async |member: &Member, role| {
        room.owner.op(&room, "role", json!({"did": member.did, "role": role})).await.unwrap();
    };
    let (lowered, demoted) = (room.add("owner").await, room.add("admin").await);
    let (kicked, gone) = (room.add("admin").await, room.add("admin").await);
    let survivor = make(&lowered, "member").await;
    let mut doomed = vec![make(&lowered, "admin").await];
    for maker in [&demoted, &kicked, &gone] {
        doomed.push(make(maker, "member").await);
    }

    set_role(&lowered, "admin").await;
    set_role(&demoted, "member").await;
    room.owner.op(&room, "kick", json!({"did": kicked.did})).await.unwrap();
    gone.op(&room, "leave", json!({})).await.unwrap();
    // Having the right again brings nothing back.
    set_role(&demoted, "admin").await;
    for _ in 0..2 {
        for invite in &doomed {
            assert_dead(&room, invite).await;
        }
        hub.restart().await;
    }
    redeem(&room, &survivor["link"]).await.unwrap();
}

#[tokio::test]
async fn a_request_waits_for_an_admin() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    let (welcome, unwelcome) = (Member::new(), Member::new());
    let requests = async || each(&room.owner.op(&room, "requests", json!({})).await.unwrap()["items"], "did");
    for applicant in [&welcome, &welcome, &unwelcome] {
        assert_eq!(applicant.op(&room, "join", json!({"name": "Guest"})).await, Ok(json!({"status": "pending"})));
    }
    assert_eq!(room.owner.op(&room, "deny", json!({"did": unwelcome.did})).await, Ok(json!({})));
    welcome.post(&room, "too early").await.refused("not_a_member");

    hub.restart().await;
    assert_eq!(requests().await, json!([welcome.did]));
    let seq = room.owner.op(&room, "approve", json!({"did": welcome.did})).await.seq();
    let entry = json!({"kind": "joined", "did": welcome.did, "by": room.owner.did, "name": "Guest"});
    assert_has(room.log().await.entry(seq), entry);
    assert_has(&welcome.op(&room, "join", json!({})).await.unwrap(), json!({"status": "joined", "seq": seq}));
    unwelcome.post(&room, "still outside").await.refused("not_a_member");
    assert_eq!(requests().await, json!([]));
}

#[tokio::test]
async fn a_request_ends_when_its_maker_is_invited_or_banned() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    let (invited, banned) = (Member::new(), Member::new());
    for applicant in [&invited, &banned] {
        applicant.op(&room, "join", json!({})).await.unwrap();
    }
    invited.op(&room, "join", json!({"invite": room.invite(json!({})).await})).await.unwrap();
    room.owner.op(&room, "kick", json!({"did": banned.did, "ban": true})).await.unwrap();
    assert_eq!(room.owner.op(&room, "requests", json!({})).await.unwrap()["items"], json!([]));
}

#[tokio::test]
async fn in_an_open_room_a_first_post_joins_unless_it_is_refused() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let stranger = Member::new();
    room.send(&stranger.message(&room, "refused").in_context("rh1:00")).await.refused("meta_mismatch");
    stranger.op(&room, "read", json!({"after": 0})).await.refused("not_a_member");
    assert_eq!(each(&room.roster().await, "did"), json!([room.owner.did]));

    let first = stranger.message(&room, "hello");
    let outcome = room.send(&first).await.unwrap();
    let log = room.read(&stranger, 0).await;
    assert_eq!(log.kinds(), ["created", "joined", "joined", "post"]);
    assert_eq!(outcome, json!({"seq": 4, "hash": log.head.unwrap().hash}));
    assert_eq!(room.send(&first).await.refused("duplicate")["outcome"], outcome);
}
