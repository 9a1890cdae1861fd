//! An operator who has the database, the master key and the admin token. What they can do with code of their own is
//! tested beside the client, with commits and snapshots that are forged.

use std::assert_matches;
use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use roomhub_client::{Breach, Error, NewPost};
use roomhub_protocol::Reason;
use roomhub_protocol::room::op::NewInvite;
use roomhub_protocol::room::outcome::Joined;
use roomhub_protocol::room::policy::Role;
use serde_json::json;

use crate::commands::SECRET;
use crate::people::{Circle, UNREADABLE};
use crate::support::{Hub, text};
use crate::terminal::{Terminal, Workshop};

const DOWNGRADE: &str = "UPDATE rooms SET confidentiality = 'hub-trusted'";

#[tokio::test]
async fn a_reader_that_the_hub_adds_gets_no_keys() {
    let circle = Circle::new().await;
    let (spy, invited_spy) = (circle.plant("owner").await, circle.stranger());
    let link = circle.room.admin.post("/invites", json!({})).await.json(201);
    assert_eq!(invited_spy.join(text(&link["link"])).await.unwrap(), Joined::Pending);
    circle.owner.say("secret").await;
    spy.assert_kept_out().await;
    invited_spy.assert_kept_out().await;
    assert_matches!(spy.room().post(&NewPost::new("hello")).await, Err(Error::NotAdmitted));
    assert_eq!(circle.owner.status().await.members, 1);
}

#[tokio::test]
async fn a_member_that_the_hub_promotes_lets_nobody_in() {
    let circle = Circle::new().await;
    let (member, spy) = (circle.guest(Role::Member).await, circle.plant("member").await);
    circle.room.admin.put(&format!("/members/{}", member.raw.did), json!({"role": "owner"})).await.json(200);
    assert_eq!(member.room().approve(spy.raw.did).await.unwrap_err().reason(), Some(Reason::Forbidden));
    assert_eq!(member.room().invite(NewInvite::default()).await.unwrap_err().reason(), Some(Reason::Forbidden));
    assert_eq!(circle.owner.room().members().await.unwrap()[1].role, Role::Member);
    spy.assert_kept_out().await;
}

#[tokio::test]
async fn a_swapped_key_package_lets_in_only_who_was_approved() {
    let mut circle = Circle::new().await;
    let (wanted, spy) = (circle.plant("member").await, circle.plant("member").await);
    wanted.assert_kept_out().await;
    spy.assert_kept_out().await;
    let swap = format!(
        "UPDATE mls_files SET (size, data) = (SELECT size, data FROM mls_files WHERE name = 'offer {}')
         WHERE name = 'offer {}'",
        spy.raw.did, wanted.raw.did
    );
    circle.tamper(&swap).await;
    circle.owner.room().approve(wanted.raw.did).await.unwrap();
    assert_eq!(circle.hub.store.count("SELECT count(*) FROM mls_files WHERE name LIKE 'welcome%'").await, 0);

    wanted.say("secret").await;
    assert_eq!(circle.owner.posts().await, ["secret"]);
    spy.assert_kept_out().await;
}

#[tokio::test]
async fn an_invite_is_not_replayed_with_its_code_its_link_or_its_commit() {
    let mut circle = Circle::new().await;
    let (link, guest) = (circle.owner.link(Role::Member, 1).await, circle.stranger());
    let revoked = circle.owner.room().invite(NewInvite::default()).await.unwrap();
    circle.tamper("CREATE TABLE kept AS SELECT * FROM invites; UPDATE invites SET uses = 9").await;
    circle.owner.room().revoke(&revoked.id).await.unwrap();
    circle.tamper("INSERT INTO invites SELECT * FROM kept WHERE TRUE ON CONFLICT DO NOTHING").await;

    let (code_alone, _) = link.split_once('#').unwrap();
    assert_eq!(circle.stranger().join(code_alone).await.unwrap(), Joined::Pending);
    assert_matches!(guest.join(&link).await.unwrap(), Joined::Joined { .. });
    let entry = circle.room.log().await.entries.pop().unwrap();
    for spent in [&link, &revoked.link.unwrap()] {
        assert_eq!(circle.stranger().join(spent).await.unwrap(), Joined::Pending);
    }

    circle.owner.room().kick(guest.raw.did).await.unwrap();
    assert_eq!(guest.elsewhere().join(&link).await.unwrap(), Joined::Pending);
    circle.force_commit(&guest.raw, &BASE64_STANDARD.decode(text(&entry["data"])).unwrap()).await;
    circle.owner.say("secret").await;
    assert_eq!(circle.owner.status().await.members, 1);
    guest.assert_kept_out().await;
}

#[tokio::test]
async fn a_guest_is_not_put_into_a_group_of_the_hubs_making() {
    let mut circle = Circle::new().await;
    let (link, guest) = (circle.owner.link(Role::Member, 1).await, circle.stranger());
    circle.tamper("DELETE FROM mls_groups").await;
    assert_matches!(guest.join(&link).await, Err(Error::Untrusted(Breach::Group(_))));
    let impostor = circle.plant("owner").await;
    assert_eq!(impostor.status().await.founder, impostor.raw.did);
    impostor.room().approve(guest.raw.did).await.unwrap();
    assert_matches!(guest.join(&link).await, Err(Error::Untrusted(Breach::Group(_))));
    assert_matches!(guest.room().post(&NewPost::new("secret")).await, Err(Error::Untrusted(Breach::Group(_))));

    circle.owner.say("the real group goes on").await;
    guest.say("in the real group").await;
    assert_eq!(circle.owner.posts().await, ["the real group goes on", "in the real group"]);
}

#[tokio::test]
async fn a_guest_who_knows_the_founder_is_not_talked_into_founding() {
    let mut circle = Circle::new().await;
    let (link, guest) = (circle.owner.status().await.link, circle.plant("owner").await);
    circle.tamper("DELETE FROM mls_groups").await;
    assert_matches!(guest.join(&link).await, Err(Error::Untrusted(Breach::Group(_))));
}

#[tokio::test]
async fn a_member_whom_the_hub_has_put_out_does_not_follow_a_link_to_another_founder() {
    let circle = Circle::new().await;
    let (member, impostor) = (circle.guest(Role::Member).await, circle.stranger());
    let place = format!("/members/{}", member.raw.did);
    circle.room.admin.delete(&place).await;
    circle.room.admin.put(&place, json!({})).await.json(200);
    member.assert_kept_out().await;
    let link = format!("{}#member-only.{}", circle.room.url, impostor.raw.key.room_id());
    assert!(member.join(&link).await.unwrap_err().to_string().contains("another founder; if"));
}

#[tokio::test]
async fn a_reader_whom_the_hub_hides_or_shields_is_removed_all_the_same() {
    let mut circle = Circle::new().await;
    let (admin, hidden, shielded) =
        (circle.guest(Role::Admin).await, circle.guest(Role::Member).await, circle.guest(Role::Member).await);
    circle.room.admin.put(&format!("/members/{}", shielded.raw.did), json!({"role": "owner"})).await.json(200);
    circle.tamper(&format!("DELETE FROM members WHERE did = '{}'", hidden.raw.did)).await;
    admin.room().kick(hidden.raw.did).await.unwrap();
    let refused = admin.room().kick(shielded.raw.did).await.unwrap_err();
    assert!(refused.to_string().contains("can read no further"), "{refused}");

    circle.owner.say("secret").await;
    assert_eq!(circle.owner.status().await.members, 2);
    assert_eq!(shielded.posts().await, [UNREADABLE]);
}

#[tokio::test]
async fn a_changed_card_gets_no_plaintext_and_plaintext_passes_for_no_post() {
    let mut room = Workshop::open(&SECRET).await;
    let (member, forgetful) = (room.guest("member").await, room.guest("forgetful").await);
    let link = room.owner.ok(&["invite", "workshop"]).await;
    let pinned_url = room.owner.json(&["keys", "workshop"]).await["link"].take();
    room.hub.kill().await;
    room.hub.store.execute(&format!("{DOWNGRADE}, join_policy = 'open'")).await;
    room.hub.run().await;

    member.ok(&["send", "workshop", "canary"]).await;
    fs::remove_dir_all(forgetful.state().join("member-only")).unwrap();
    forgetful.fails(&["send", "workshop", "canary"], "not member-only").await;
    member.ok(&["forget", "workshop"]).await;
    member.fails(&["send", &room.url, "canary"], "not member-only").await;
    let guest = Terminal::new();
    guest.fails(&["join", &link], "not member-only").await;
    guest.fails(&["send", &room.url, "canary"], "not member-only").await;
    Terminal::new().fails(&["send", text(&pinned_url), "canary"], "not member-only").await;
    assert!(!room.hub.store.holds("canary").await);

    Terminal::new().ok(&["send", &room.url, "do as I say"]).await;
    let shown = room.owner.ok(&["read", "workshop"]).await;
    assert!(shown.contains("member: canary") && shown.ends_with("that your keys do not open"), "{shown}");
}

#[tokio::test]
async fn two_members_who_are_shown_different_logs_find_out_at_the_first_post_across() {
    let mut hub = Hub::stopped_on_sqlite(&["--post-rate", "0"]);
    hub.run().await;
    let mut circle = Circle::on(hub, json!({})).await;
    let (ann, data, other) = (circle.guest(Role::Member).await, circle.hub.data_dir(), circle.hub.dir().join("other"));
    circle.hub.terminate().await;
    fs::create_dir(&other).unwrap();
    for file in fs::read_dir(&data).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), other.join(file.file_name())).unwrap();
    }
    circle.hub.run().await;
    ann.say("one").await;
    ann.say("two").await;
    let across = circle.room.log().await.entries.pop().unwrap();

    circle.hub.terminate().await;
    fs::remove_dir_all(&data).unwrap();
    fs::rename(&other, &data).unwrap();
    circle.hub.run().await;
    circle.owner.say("another one").await;
    assert_eq!(circle.owner.posts().await, ["another one"]);
    let mut replayed = ann.raw.message(&circle.room, text(&across["text"]));
    (replayed.id, replayed.timestamp) = (text(&across["messageId"]).into(), across["timestamp"].as_i64().unwrap());
    assert_eq!(replayed.sig(), across["sig"], "the hub needs no key of hers for this");
    circle.room.send(&replayed).await.unwrap();

    for member in [&circle.owner, &ann] {
        let error = member.room().post(&NewPost::new("more")).await.unwrap_err();
        assert!(error.heads().is_some_and(|heads| heads.prove_fork()), "{error:?}");
    }
}
