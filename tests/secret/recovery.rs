//! Races, bad commits, crashes and lost state.

use std::assert_matches;
use std::fs;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use rand::rngs::StdRng;
use rand::{RngExt as _, SeedableRng as _};
use roomhub_client::{Cursor, Error, NewPost};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::room::settings::Changes;
use serde_json::json;

use crate::commands::{SECRET, posts};
use crate::people::{Circle, words_of};
use crate::support::{Hub, each, eventually};
use crate::terminal::{Ran, Workshop};

#[tokio::test]
async fn guests_who_race_for_one_epoch_all_get_in() {
    let circle = Circle::new().await;
    let (link, guests) = (circle.owner.link(Role::Member, 6).await, [(); 6].map(|()| circle.stranger()));
    join_all(guests.iter().map(async |guest| {
        guest.join(&link).await.unwrap();
        guest.say("here").await
    }))
    .await;
    assert_eq!(circle.owner.posts().await, ["here"; 6]);
    for guest in &guests {
        assert_eq!(guest.status().await, circle.owner.status().await);
    }
}

#[tokio::test]
async fn members_get_past_commits_that_do_not_process() {
    let circle = Circle::new().await;
    let (ann, vandal) = (circle.guest(Role::Member).await, circle.guest(Role::Member).await);
    let (link, guest) = (circle.owner.link(Role::Member, 1).await, circle.stranger());
    circle.force_commit(&vandal.raw, b"rubbish").await;
    circle.force_commit(&circle.plant("member").await.raw, b"more rubbish").await;
    ann.say("one").await;
    guest.join(&link).await.unwrap();
    // Two members can make a bad commit look followed, and it still leads nowhere.
    circle.force_commit(&vandal.raw, b"rubbish").await;
    circle.force_commit(&ann.raw, b"built on rubbish").await;
    circle.owner.say("two").await;
    guest.say("three").await;
    assert_eq!(circle.owner.posts().await, ["one", "two", "three"]);
    assert_eq!(ann.status().await, guest.status().await);
}

#[tokio::test]
async fn a_member_who_lost_their_keys_comes_back_with_their_role() {
    let circle = Circle::new().await;
    let admin = circle.guest(Role::Admin).await;
    circle.owner.say("read in time").await;
    admin.posts().await;
    circle.owner.say("missed").await;
    fs::write(admin.keys_file(), b"not the keys, but long enough for a stamp").unwrap();
    assert!(admin.try_entries().await.unwrap_err().to_string().contains("delete it"));
    fs::remove_file(admin.keys_file()).unwrap();
    admin.say("back").await;
    assert_eq!(admin.posts().await, ["read in time", "?", "back"]);
    circle.stranger().join(&admin.link(Role::Member, 1).await).await.unwrap();

    let moved = circle.owner.elsewhere();
    moved.say("from a new machine").await;
    assert_eq!(admin.posts().await.last().unwrap(), "from a new machine");
    assert_matches!(circle.owner.try_entries().await, Err(Error::Displaced));
    circle.owner.join(&circle.room.url).await.unwrap();
    assert_eq!(circle.owner.status().await, admin.status().await);
}

#[tokio::test]
async fn keys_from_a_backup_are_not_used_again() {
    let circle = Circle::new().await;
    let ann = circle.guest(Role::Admin).await;
    for commits_meanwhile in [false, true] {
        let backup = fs::read(ann.keys_file()).unwrap();
        ann.say("after the backup").await;
        if commits_meanwhile {
            ann.link(Role::Member, 1).await;
        }
        fs::write(ann.keys_file(), backup).unwrap();
        ann.say("after the restore").await;
    }
    assert_eq!(circle.owner.posts().await, ["after the backup", "after the restore"].repeat(2));
}

#[tokio::test]
async fn a_member_whose_commits_were_pruned_comes_back() {
    let circle = Circle::new().await;
    let sleeper = circle.guest(Role::Member).await;
    let newcomer = circle.guest(Role::Member).await;
    let retain = async |seconds| {
        let changes = Changes { retention_seconds: Some(NonZeroU32::new(seconds)), ..Changes::default() };
        circle.room.admin.patch("", json!(changes)).await.json(200);
    };
    let last = newcomer.say("soon gone").await;
    retain(1).await;
    let first_seq = async || circle.hub.store.count("SELECT first_seq FROM rooms").await as u64;
    eventually("the log to be pruned", async || first_seq().await > last).await;
    retain(0).await;

    let back = sleeper.say("back").await;
    newcomer.say("welcome back").await;
    let entries = sleeper.room().read(&mut Cursor::after(back - 1), None, None).await.unwrap();
    assert_eq!(entries.iter().filter_map(words_of).collect::<Vec<_>>(), ["back", "welcome back"]);
}

#[tokio::test]
async fn commands_that_are_killed_at_any_point_reuse_no_key_and_lose_no_post() {
    let room = Workshop::on(Hub::unlimited().await, &SECRET).await;
    let (guest, mut random, mut confirmed) = (room.guest("coder").await, StdRng::seed_from_u64(8), Vec::new());
    let start = Instant::now();
    room.owner.ok(&["invite", "workshop"]).await;
    let lifetime = start.elapsed().max(Duration::from_millis(20));
    for round in 0..60 {
        let words = format!("post {round}");
        let commands = [&["send", "workshop", &words][..], &["invite", "workshop"], &["read", "workshop"]];
        let mut child = room.owner.start(commands[round % 3]);
        tokio::time::sleep(lifetime.mul_f64(random.random_range(0.0..1.2))).await;
        child.start_kill().unwrap();
        if Ran::of(child).await.code == Some(0) && round % 3 == 0 {
            confirmed.push(words);
        }
        if round % 5 == 0 {
            guest.ok(&["send", "workshop", "meanwhile"]).await;
        }
    }
    room.owner.ok(&["send", "workshop", "last"]).await;

    let heard = posts(&guest).await;
    assert_eq!(each(&posts(&room.owner).await, "text"), each(&heard, "text"));
    let heard = heard.as_array().unwrap();
    assert!(heard.iter().all(|post| post["kind"] == "post"), "{heard:?}");
    assert!(confirmed.iter().all(|words| heard.iter().any(|post| post["text"] == *words)));
}

#[tokio::test]
async fn after_a_restore_members_enter_anew_and_whoever_had_been_removed_reads_nothing() {
    let mut circle = Circle::new().await;
    let (member, removed) = (circle.guest(Role::Member).await, circle.guest(Role::Member).await);
    circle.owner.say("kept").await;
    assert_eq!(member.posts().await, ["kept"]);
    let mut early = member.room().cursor_at_end().await.unwrap();
    circle.hub.back_up();
    circle.owner.room().perform::<serde_json::Value>(&Op::Kick { did: removed.raw.did, ban: None }).await.unwrap();
    circle.owner.say("lost").await;
    assert_eq!(member.posts().await, ["kept", "lost"]);
    circle.hub.roll_back().await;

    let (post, owner) = (NewPost::new("too soon"), &circle.owner);
    assert!(member.room().read(&mut early, None, None).await.unwrap_err().heads().is_some());
    assert!(owner.room().post(&post).await.unwrap_err().heads().is_some());
    assert!(member.room().resync(&mut early).await.unwrap());
    let refused = member.room().post(&post).await.unwrap_err().to_string();
    assert!(refused.contains(&format!("{} had gone", removed.raw.did)), "{refused}");

    assert!(owner.room().resync(&mut Cursor::default()).await.unwrap());
    owner.say("from the owner").await;
    member.say("from the member").await;
    for person in [owner, &member] {
        assert_eq!(person.posts().await, ["kept", "from the owner", "from the member"]);
    }
    assert_eq!(owner.status().await.members, 2);
    let seen = removed.try_entries().await.unwrap_or_default();
    assert!(seen.iter().filter_map(|entry| entry.post()).all(|post| post.text == "kept"));
}
