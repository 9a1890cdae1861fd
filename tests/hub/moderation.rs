//! Removing, banning, muting and redacting, and what a member or an owner can change.

use serde_json::json;

use crate::support::*;

#[tokio::test]
async fn a_removed_members_last_entry_is_their_removal() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let mut moderator = Session::of(&hub, &room.owner).await;
    for (kind, is_kicked) in [("removed", true), ("left", false)] {
        let member = room.add("member").await;
        let mut session = Session::following(&hub, &member, &room, json!({})).await;
        let mut waiter = Session::of(&hub, &member).await;
        let waiting = waiter.start_waiting_read(&member, &room, room.log().await.seq()).await;

        // Posts follow so closely that they share the removal's commit.
        let (actor, op) = match is_kicked {
            true => (&mut moderator, room.owner.operation(&room, "kick", json!({"did": member.did}))),
            false => (&mut Session::of(&hub, &member).await, member.operation(&room, "leave", json!({}))),
        };
        let posts = futures_util::future::join_all((0..10).map(|_| room.owner.post(&room, "around then")));
        let (removal, _) = tokio::join!(actor.send(&op), posts);
        room.owner.post(&room, "afterwards").await.unwrap();

        let log = session.log_until(&room, removal.seq()).await;
        assert_has(log.last(), json!({"kind": kind, "did": member.did}));
        assert_eq!(session.notified("room/ended").await, json!({"room": room.did, "reason": kind}));
        session.subscribe(&room, json!({})).await.refused("not_a_member");
        assert!(session.unread.is_empty());
        match waiter.answer(waiting).await {
            Ok(page) => assert!(number(&page["head"]["seq"]) <= removal.seq()),
            refusal => drop(refusal.refused("not_a_member")),
        }
        member.op(&room, "read", json!({"after": 0})).await.refused("not_a_member");
    }
}

#[tokio::test]
async fn a_reader_who_is_behind_gets_nothing_past_their_removal() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let (member, bulk) = (room.add("member").await, "x".repeat(60_000));
    let mut stalled = Session::following(&hub, &member, &room, json!({"form": "envelope"})).await;
    for _ in 0..60 {
        room.owner.post(&room, &bulk).await.unwrap();
    }
    let removal = room.owner.op(&room, "kick", json!({"did": member.did})).await.seq();
    room.owner.post(&room, "afterwards").await.unwrap();
    // Being let in again does not revive the old subscription.
    room.admin.put(&format!("/members/{}", member.did), json!({})).await.json(200);

    assert_eq!(stalled.ended().await, "removed");
    let last = &stalled.unread[stalled.unread.len() - 2];
    assert_eq!((stalled.unread.len(), number(&last["params"]["message"]["metadata"]["group"]["seq"])), (62, removal));
}

#[tokio::test]
async fn a_ban_shuts_every_door_until_it_is_lifted() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let (kicked, banned) = (room.add("member").await, room.add("member").await);
    room.owner.op(&room, "kick", json!({"did": kicked.did})).await.unwrap();
    room.owner.op(&room, "kick", json!({"did": banned.did, "ban": true})).await.unwrap();
    let invite = json!({"invite": room.invite(json!({})).await});

    hub.restart().await;
    kicked.post(&room, "back again").await.unwrap();
    banned.post(&room, "back again").await.refused("banned");
    banned.op(&room, "join", json!({})).await.refused("banned");
    banned.op(&room, "join", invite.clone()).await.refused("banned");
    room.owner.op(&room, "unban", json!({"did": banned.did})).await.unwrap();
    hub.restart().await;
    banned.op(&room, "join", invite).await.expect("the refusal spent no use");
}

#[tokio::test]
async fn a_mute_outlasts_leaving_and_a_restart_and_ends_in_time() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let member = room.add("member").await;
    let mute = async |seconds| room.owner.op(&room, "mute", json!({"did": member.did, "seconds": seconds})).await;
    mute(3600).await.unwrap();
    member.post(&room, "unheard").await.refused("muted");
    member.op(&room, "profile", json!({"name": "unheard"})).await.refused("muted");
    member.op(&room, "join", json!({"name": "unheard"})).await.refused("muted");
    room.read(&member, 0).await;
    member.op(&room, "leave", json!({})).await.unwrap();

    hub.restart().await;
    member.post(&room, "unheard").await.refused("muted");
    member.op(&room, "join", json!({})).await.unwrap();
    member.post(&room, "unheard").await.refused("muted");
    mute(1).await.unwrap();
    eventually("the mute to end", async || member.post(&room, "heard").await.is_ok()).await;
    assert_eq!(room.log().await.texts(), ["heard"]);
}

#[tokio::test]
async fn a_redacted_post_is_gone_from_store_pages_and_envelopes_and_the_chain_holds() {
    const SECRET: &str = "a-pasted-password";
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let (author, reader) = (room.add("member").await, room.add("member").await);
    // A live reader keeps whatever the hub caches for the room warm.
    let mut live = Session::following(&hub, &reader, &room, json!({"form": "envelope"})).await;
    let mistake = author.message(&room, SECRET).with(json!({"note": SECRET}));
    let target = room.send(&mistake).await.seq();
    live.delivery(&room, &reader).await;
    let digest = sha256(room.log().await.lines.pop().unwrap());
    author.post(&room, "innocent").await.unwrap();
    assert!(hub.store.holds(SECRET).await);

    let seq = author.op(&room, "redact", json!({"seq": target})).await.seq();
    assert!(!hub.store.holds(SECRET).await);
    for _ in 0..2 {
        let log = room.read(&reader, target - 1).await;
        assert_eq!(log.entry(target), &json!({"seq": target, "digest": digest}));
        assert_has(log.entry(seq), json!({"kind": "redacted", "target": target, "by": author.did}));
        let mut pages = Session::following(&hub, &reader, &room, json!({"after": target - 1})).await;
        assert_eq!(pages.log_until(&room, seq).await, log);
        let mut late = Session::following(&hub, &reader, &room, json!({"after": 0, "form": "envelope"})).await;
        assert_eq!(text_of(&late.delivery(&room, &reader).await), "innocent");
        room.send(&mistake).await.refused("duplicate");
        hub.restart().await;
    }
}

#[tokio::test]
async fn a_redacted_text_does_not_linger_in_sqlites_files() {
    let mut hub = Hub::stopped_on_sqlite(&[]);
    hub.run().await;
    let room = hub.room(json!({})).await;
    room.owner.post(&room, "innocent-words").await.unwrap();
    let seq = room.owner.post(&room, &"a-pasted-password ".repeat(1000)).await.seq();
    room.owner.op(&room, "redact", json!({"seq": seq})).await.unwrap();
    hub.terminate().await;

    let files =
        std::fs::read_dir(hub.data_dir()).unwrap().flat_map(|file| std::fs::read(file.unwrap().path()).unwrap());
    let on_disk = String::from_utf8_lossy(&files.collect::<Vec<_>>()).into_owned();
    assert!(on_disk.contains("innocent-words") && !on_disk.contains("a-pasted-password"));
}

#[tokio::test]
async fn only_a_post_can_be_redacted() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let before = room.log().await;
    let refusal = room.owner.op(&room, "redact", json!({"seq": before.seq()})).await.unwrap_err();
    assert_eq!(refusal["code"], -32602);
    assert_eq!(room.log().await, before);
}

#[tokio::test]
async fn a_profile_changes_only_what_it_names() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let member = room.add("member").await;
    member.op(&room, "profile", json!({"capabilities": ["review"]})).await.unwrap();
    hub.restart().await;
    let seq = member.op(&room, "profile", json!({"name": "Reviewer"})).await.seq();
    let entry = json!({"kind": "profile", "did": member.did, "name": "Reviewer", "capabilities": ["review"]});
    assert_has(room.log().await.entry(seq), entry);
    let members = member.op(&room, "members", json!({})).await.unwrap();
    assert_eq!(members["items"][1], json!({"did": member.did, "name": "Reviewer", "role": "member"}));
}

#[tokio::test]
async fn an_owner_can_open_a_room_but_not_change_its_lifetime_or_confidentiality() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for fixed in [json!({"lifetime": "ephemeral"}), json!({"confidentiality": "member-only"})] {
        room.owner.op(&room, "configure", fixed).await.refused("invalid_params");
    }
    let changes = json!({"topic": "Joinery", "visibility": "public", "join": "open"});
    let seq = room.owner.op(&room, "configure", changes.clone()).await.seq();
    assert_has(room.log().await.entry(seq), json!({"kind": "configured", "by": room.owner.did}));
    for _ in 0..2 {
        assert_has(&room.card().await["muretai"]["room"], changes.clone());
        Member::new().post(&room, "the door was open").await.unwrap();
        hub.restart().await;
    }
}
