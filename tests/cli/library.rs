//! The client library against a real hub.

use std::assert_matches;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{StreamExt as _, TryStreamExt as _};
use roomhub_client::{Client, Content, Cursor, NewPost, Room, Update};
use roomhub_protocol::Identity;
use roomhub_protocol::message::session::EndReason;
use roomhub_protocol::room::op::{Join, NewInvite, Profile};
use roomhub_protocol::room::outcome::Joined;
use roomhub_protocol::room::policy::{Admission, Role};
use roomhub_protocol::room::settings::Changes;
use serde_json::json;

use crate::mock::PATIENT;
use crate::support::{Hub, text, within_deadline};

fn client() -> Client {
    Client::with_timing(Identity::generate(), PATIENT)
}

async fn own_room(hub: &Hub) -> Room {
    let created = hub.admin.post("/v1/rooms", json!({"name": "workshop"})).await.json(201);
    client().join(text(&created["owner_invite"]), Join::default()).await.unwrap().0
}

#[tokio::test]
async fn each_operation_has_its_typed_outcome() {
    let hub = Hub::start().await;
    let (room, guest) = (own_room(&hub).await, client());
    let (did, url) = (guest.did(), room.address().to_string());

    let invited = room.invite(NewInvite::default()).await.unwrap();
    assert_eq!(room.invites().await.unwrap()[0].id, invited.id);
    room.revoke(&invited.id).await.unwrap();
    assert_eq!(room.configure(Changes { join: Some(Admission::Request), ..Changes::default() }).await.unwrap().seq, 3);
    let (theirs, joined) = guest.join(&url, Join::default()).await.unwrap();
    assert_eq!((joined, room.requests().await.unwrap()[0].did), (Joined::Pending, did));
    room.deny(did).await.unwrap();
    theirs.join(Join::default()).await.unwrap();
    room.approve(did).await.unwrap();
    theirs.set_profile(Profile { name: "coder".parse().ok(), capabilities: None }).await.unwrap();
    room.set_role(did, Role::Admin).await.unwrap();
    let member = room.members().await.unwrap().remove(1);
    assert_eq!((member.did, &*member.name, member.role), (did, "coder", Role::Admin));

    let posted = theirs.post(&NewPost::new("regretted")).await.unwrap();
    room.redact(posted.seq.try_into().unwrap()).await.unwrap();
    room.mute(did, 60).await.unwrap();
    room.kick(did).await.unwrap();
    room.ban(did).await.unwrap();
    room.unban(did).await.unwrap();
    room.close().await.unwrap();
    let entries = room.read(&mut Cursor::after(posted.seq - 1), None, None).await.unwrap();
    assert!(matches!(entries[0].content, Content::Erased) && entries[0].hash == posted.hash);
    let lines: Vec<_> = entries[1..].iter().map(|entry| entry.line.as_deref().unwrap()).collect();
    let kinds: Vec<_> =
        lines.iter().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["kind"].take()).collect();
    assert_eq!(kinds, ["redacted", "muted", "removed", "banned", "unbanned", "closed"]);
}

#[tokio::test]
async fn the_same_post_is_stored_once_even_across_a_restart() {
    let mut hub = Hub::start().await;
    let (room, post) = (own_room(&hub).await, NewPost::new("once").auto());
    let first = room.post(&post).await.unwrap();
    hub.restart().await;
    assert_eq!(room.post(&post).await.unwrap(), first);
    assert!(room.read(&mut Cursor::after(first.seq), None, None).await.unwrap().is_empty());
}

#[tokio::test]
async fn a_follower_from_now_gets_each_later_post_once_though_the_sender_is_rate_limited() {
    let hub = Hub::with(&["--post-rate", "20", "--post-burst", "1"]).await;
    let room = own_room(&hub).await;
    room.post(&NewPost::new("earlier")).await.unwrap();
    let mut updates = room.follow(None);
    assert_matches!(updates.next().await, Some(Ok(Update::Connected)));
    let following = tokio::spawn(updates.try_collect::<Vec<_>>());

    let texts = ["one", "two", "three", "four"];
    // On a task of their own, which also shows that the calls are `Send`.
    let posting = tokio::spawn(async move {
        for text in texts {
            room.post(&NewPost::new(text)).await.unwrap();
        }
        room.close().await.unwrap();
    });
    posting.await.unwrap();
    let updates = within_deadline("the room's end", following).await.unwrap().unwrap();
    let heard = updates.iter().filter_map(|update| match update {
        Update::Entry(entry) => Some(entry.post()?.text.as_str()),
        _ => None,
    });
    assert_eq!(heard.collect::<Vec<_>>(), texts);
    assert_matches!(updates.last(), Some(Update::Ended(EndReason::Closed)));
}

#[tokio::test]
async fn a_follower_sees_each_post_once_through_ten_restarts() {
    let mut hub = Hub::with(&["--post-rate", "0"]).await;
    let room = own_room(&hub).await;
    let mut updates = room.follow(Some(Cursor::default()));
    // Posts are on their way whenever the hub goes down.
    let (writer, is_done) = (room.clone(), Arc::new(AtomicBool::new(false)));
    let must_stop = is_done.clone();
    let posting = tokio::spawn(async move {
        let mut sent = Vec::new();
        while !must_stop.load(Ordering::Relaxed) {
            let text = format!("post {}", sent.len());
            sent.push((writer.post(&NewPost::new(&text)).await.unwrap().seq, text));
        }
        writer.close().await.unwrap();
        sent
    });

    let (mut heard, mut connections, mut restarts) = (Vec::new(), 0, 0);
    while let Some(update) = within_deadline("an update", updates.try_next()).await.unwrap() {
        match update {
            Update::Connected => connections += 1,
            Update::Entry(entry) => heard.extend(entry.post().map(|post| (entry.seq, post.text.clone()))),
            _ => continue,
        }
        let has_heard_this_hub = connections > restarts && heard.len() > 3 * restarts;
        if has_heard_this_hub && restarts == 10 {
            is_done.store(true, Ordering::Relaxed);
        } else if has_heard_this_hub {
            if restarts % 2 == 0 {
                hub.kill().await;
            } else {
                hub.terminate().await;
            }
            hub.run().await;
            restarts += 1;
        }
    }
    assert!(restarts == 10 && connections >= 11);
    assert_eq!(heard, posting.await.unwrap());
}

#[tokio::test]
async fn a_log_of_many_pages_is_read_whole_and_in_order() {
    let hub = Hub::with(&["--post-rate", "0"]).await;
    let room = own_room(&hub).await;
    let texts: Vec<_> = (0..48).map(|number| format!("{number} {}", "x".repeat(60_000))).collect();
    for text in &texts {
        room.post(&NewPost::new(text)).await.unwrap();
    }
    let entries = room.catch_up(Cursor::default()).try_concat().await.unwrap();
    assert!(entries.iter().filter_map(|entry| Some(&entry.post()?.text)).eq(&texts));
    assert_eq!(entries.last().unwrap().seq, room.end().await.unwrap());
}
