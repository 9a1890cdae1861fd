//! The ways in and out, on an honest hub.

use std::assert_matches;

use roomhub_client::{Client, Content, Error, NewPost};
use roomhub_protocol::room::mls::{GET_BYTES, PUT_BYTES};
use roomhub_protocol::room::op::Join;
use roomhub_protocol::room::outcome::Joined;
use roomhub_protocol::room::policy::{Admission, Role};
use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::{Identity, Reason};
use serde_json::json;

use crate::people::{Circle, Person};
use crate::support::Hub;

async fn set_door(owner: &Person, join: Admission) {
    owner.room().configure(Changes { join: Some(join), ..Changes::default() }).await.unwrap();
}

#[tokio::test]
async fn guests_join_while_everyone_is_away_and_read_from_then_on() {
    let circle = Circle::new().await;
    let (link, ann, bo) = (circle.owner.link(Role::Member, 2).await, circle.stranger(), circle.stranger());
    circle.owner.say("before").await;
    ann.join(&link).await.unwrap();
    ann.say("first").await;
    bo.join(&link).await.unwrap();
    bo.say("second").await;

    assert_eq!(circle.owner.posts().await, ["before", "first", "second"]);
    assert_eq!(ann.posts().await, ["first", "second"]);
    assert_eq!(bo.posts().await, ["second"]);
    assert_eq!(bo.status().await, circle.owner.status().await);
    assert_eq!(circle.stranger().join(&link).await.unwrap_err().reason(), Some(Reason::InviteInvalid));
    assert_matches!(bo.join(&link).await, Ok(Joined::Joined { .. }), "a repeat spends nothing");
}

#[tokio::test]
async fn someone_who_asked_reads_from_the_moment_of_approval() {
    let circle = Circle::on(Hub::unlimited().await, json!({"policy": {"join": "request"}})).await;
    let (admin, asker) = (circle.guest(Role::Admin).await, circle.stranger());
    assert_eq!(asker.join(&circle.owner.status().await.link).await.unwrap(), Joined::Pending);
    admin.say("before").await;
    admin.room().approve(asker.raw.did).await.unwrap();
    admin.say("welcome").await;
    circle.guest(Role::Member).await.say("from a later epoch").await;

    asker.say("thanks").await;
    assert_eq!(asker.posts().await, ["welcome", "from a later epoch", "thanks"]);
    assert_eq!(circle.owner.posts().await.last().unwrap(), "thanks");
    assert_eq!(circle.hub.store.count("SELECT count(*) FROM mls_files").await, 1, "the welcome is gone once used");
}

#[tokio::test]
async fn the_operators_additions_wait_for_an_admin() {
    let circle = Circle::new().await;
    let [added, unseen, unwanted] =
        [circle.plant("admin").await, circle.plant("member").await, circle.plant("member").await];
    circle.owner.say("before").await;
    added.assert_kept_out().await;
    let owner = circle.owner.room();
    assert_eq!((owner.members().await.unwrap().len(), owner.requests().await.unwrap().len()), (1, 3));

    owner.approve(added.raw.did).await.unwrap();
    owner.approve(unseen.raw.did).await.unwrap();
    owner.deny(unwanted.raw.did).await.unwrap();
    circle.owner.say("after").await;
    assert_eq!(added.posts().await, ["?", "after"]);
    // They had left no key package, so they read from their first command on.
    unseen.say("here").await;
    assert_eq!(unseen.posts().await, ["?", "?", "here"]);
    let roles: Vec<_> = owner.members().await.unwrap().iter().map(|member| member.role).collect();
    assert_eq!((roles, owner.requests().await.unwrap()), (vec![Role::Owner, Role::Member, Role::Member], vec![]));
}

#[tokio::test]
async fn the_door_is_open_only_while_an_owner_has_chosen_so_and_everyone_sees_who_came() {
    let circle = Circle::on(Hub::unlimited().await, json!({"policy": {"join": "open"}})).await;
    let (early, walker, late) = (circle.stranger(), circle.stranger(), circle.stranger());
    assert_eq!(early.join(&circle.room.url).await.unwrap(), Joined::Pending);
    set_door(&circle.owner, Admission::Open).await;
    early.say("in at last").await;
    walker.say("a first post joins").await;

    let entries = circle.owner.try_entries().await.unwrap();
    let added = entries.into_iter().flat_map(|entry| match entry.content {
        Content::Keys { added, .. } => added,
        _ => Vec::new(),
    });
    assert_eq!(added.collect::<Vec<_>>(), [circle.owner.raw.did, early.raw.did, walker.raw.did]);
    set_door(&circle.owner, Admission::Invite).await;
    circle.room.admin.patch("", json!({"join": "open"})).await.json(200);
    assert_eq!(late.join(&circle.room.url).await.unwrap(), Joined::Pending);
}

#[tokio::test]
async fn whoever_has_gone_loses_the_keys_before_the_next_post() {
    let circle = Circle::new().await;
    let (leaver, evicted, kicked) =
        (circle.guest(Role::Admin).await, circle.guest(Role::Member).await, circle.guest(Role::Member).await);
    let (link, orphaned) = (circle.owner.link(Role::Member, 2).await, leaver.link(Role::Member, 1).await);
    circle.owner.room().kick(kicked.raw.did).await.unwrap();
    leaver.room().leave().await.unwrap();
    circle.room.admin.delete(&format!("/members/{}", evicted.raw.did)).await;
    // A newcomer has seen neither departure, and has no rank.
    let newcomer = circle.stranger();
    newcomer.join(&link).await.unwrap();
    newcomer.say("later").await;

    let entries = circle.owner.try_entries().await.unwrap();
    let removals = entries.into_iter().filter_map(|entry| match entry.content {
        Content::Keys { by, removed, .. } if !removed.is_empty() => Some((by, removed)),
        _ => None,
    });
    let expected =
        [(circle.owner.raw.did, vec![kicked.raw.did]), (newcomer.raw.did, vec![leaver.raw.did, evicted.raw.did])];
    assert_eq!(removals.collect::<Vec<_>>(), expected);
    assert_eq!(circle.owner.posts().await, ["later"]);
    assert!(!leaver.keys_file().exists() && circle.stranger().join(&orphaned).await.is_err());

    circle.room.admin.put(&format!("/members/{}", evicted.raw.did), json!({})).await.json(200);
    evicted.assert_kept_out().await;
    kicked.join(&link).await.unwrap();
    kicked.say("back by invite").await;
    assert_eq!(newcomer.posts().await, ["later", "back by invite"]);
}

#[tokio::test]
async fn a_room_outlives_its_founder_and_can_be_founded_anew_once_empty() {
    let circle = Circle::new().await;
    let heir = circle.guest(Role::Member).await;
    circle.owner.room().set_role(heir.raw.did, Role::Owner).await.unwrap();
    circle.owner.room().leave().await.unwrap();
    let guest = circle.stranger();
    guest.join(&heir.link(Role::Member, 1).await).await.unwrap();
    heir.say("still here").await;
    assert_eq!((guest.posts().await, guest.status().await.founder), (vec!["still here".into()], circle.owner.raw.did));

    guest.room().leave().await.unwrap();
    heir.room().leave().await.unwrap();
    let next = circle.plant("owner").await;
    next.say("a new start").await;
    assert_eq!(next.status().await.founder, next.raw.did);
}

#[tokio::test]
async fn a_client_without_a_directory_neither_joins_nor_posts() {
    let circle = Circle::new().await;
    let (client, link) = (Client::new(Identity::generate()), circle.owner.link(Role::Member, 1).await);
    assert_matches!(client.join(&link, Join::default()).await, Err(Error::NowhereForKeys));
    let room = client.room(circle.room.url.parse().unwrap()).unwrap();
    assert_matches!(room.post(&NewPost::new("words")).await, Err(Error::NowhereForKeys));
    assert_matches!(circle.stranger().join(&link).await, Ok(Joined::Joined { .. }), "the invite is unspent");
}

#[tokio::test]
async fn a_group_too_large_for_one_message_is_joined_like_any_other() {
    let circle = Circle::new().await;
    // Each further hand lengthens the guests' passes, so that fewer of them fill the snapshot.
    let mut host = circle.guest(Role::Owner).await;
    for _ in 0..5 {
        let link = host.link(Role::Owner, 1).await;
        host = circle.stranger();
        host.join(&link).await.unwrap();
    }
    let (link, mut guests) = (host.link(Role::Member, 1000).await, Vec::new());
    let size = async || circle.hub.store.count("SELECT size FROM mls_files WHERE name = 'snapshot'").await as usize;
    while size().await < GET_BYTES.max(PUT_BYTES) + 4000 {
        let guest = circle.stranger();
        guest.join(&link).await.unwrap();
        guests.push(guest);
    }
    guests[0].say("to everyone").await;
    assert_eq!(guests.last().unwrap().posts().await, ["to everyone"]);
}
