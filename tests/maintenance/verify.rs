//! An export is checked without the hub: honest ones from a real hub, and lies that a hub with the room's key could tell.

use std::fs;

use roomhub_protocol::Identity;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::page::{Hash, Head, Page, Slot};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::*;
use crate::terminal::Terminal;

fn saved(text: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    file
}

async fn passes(export: &str, flags: &[&str]) -> Value {
    Terminal::new().json(&[&["verify", saved(export).path().to_str().unwrap()], flags].concat()).await
}

async fn fails(export: &str, flags: &[&str], complaint: &str) {
    Terminal::new().fails(&[&["verify", saved(export).path().to_str().unwrap()], flags].concat(), complaint).await;
}

/// The export of a room whose log is `slots`, two to a page.
fn signed(room: &Identity, slots: &[Slot]) -> String {
    let (mut seq, mut hash) = (0, Hash::genesis(room.did()));
    let page = |entries: &[Slot]| {
        let prev = hash;
        (seq, hash) = (seq + entries.len() as u64, entries.iter().fold(prev, |hash, slot| hash.link(slot.digest())));
        format!(
            "{}\n",
            json!(Page { room: room.did(), prev, entries: entries.into(), head: Head::sign(room, seq, hash) })
        )
    };
    slots.chunks(2).chain([&[][..]]).map(page).collect()
}

/// Entry `seq`: a post whose author signed its meta.
fn post(room: &Identity, seq: u64) -> Value {
    let meta = json!({"replyTo": "earlier"});
    let message = Message {
        author: Member::new(),
        to: room.did(),
        id: format!("post-{seq}"),
        context_id: serde_json::from_str::<Meta>(&meta.to_string()).unwrap().binding(),
        text: "agreed".into(),
        timestamp: now(),
        metadata: json!({}),
    };
    merged(message.flat(), &json!({"seq": seq, "at": now() * 1000, "kind": "post", "meta": meta}))
}

fn posts(room: &Identity, count: u64) -> Vec<Slot> {
    (1..=count).map(|seq| Slot::Line(post(room, seq).to_string())).collect()
}

#[tokio::test]
async fn a_hubs_export_is_sound_once_the_hub_is_gone() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for _ in 0..10 {
        room.owner.post(&room, &"x".repeat(60_000)).await.unwrap();
    }
    let last = room.send(&room.owner.message(&room, "hello").with(json!({"auto": true}))).await.unwrap();
    room.owner.op(&room, "redact", json!({"seq": 4})).await.unwrap();
    let operator = Terminal::beside(&hub);
    let exported = operator.json(&["admin", "export", &room.id, "room.ndjson"]).await;
    hub.kill().await;

    let seen = format!("{}:{}", last["seq"], text(&last["hash"]));
    let report = operator.json(&["verify", "room.ndjson", "--whole", "--room", &room.url, "--includes", &seen]).await;
    let expected = json!({"first_seq": 1, "entries": 14, "posts": 10, "erased": 1, "unbound_meta": 1});
    assert_eq!(report, merged(expected, &exported));

    let export = fs::read_to_string(hub.dir().join("room.ndjson")).unwrap();
    assert!(export.lines().count() > 3);
    let as_an_editor_saves_it = format!("\u{feff}{}\r\n", export.replace('\n', "\r\n"));
    assert_eq!(passes(&as_an_editor_saves_it, &[]).await, report);
    fails(&export.replace("hello", "jello"), &[], "do not hash to its signed head").await;
}

#[tokio::test]
async fn a_pruned_rooms_export_says_where_it_starts() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"retention_seconds": 1})).await;
    eventually("pruning", async || hub.store.count("SELECT first_seq FROM rooms").await > 1).await;
    room.admin.patch("", json!({"retention_seconds": null})).await.json(200);
    let first_seq = hub.store.count("SELECT first_seq FROM rooms").await;

    let export = Terminal::beside(&hub).ok(&["admin", "export", &room.id]).await;
    assert_eq!(passes(&export, &[]).await["first_seq"], first_seq);
    fails(&export, &["--whole"], &format!("lacks the entries before number {first_seq}")).await;
}

#[tokio::test]
async fn pages_that_are_missing_or_out_of_place_are_noticed() {
    let room = Identity::generate();
    let export = signed(&room, &posts(&room, 6));
    assert_has(&passes(&export, &[]).await, json!({"posts": 6, "unbound_meta": 0}));
    let pages: Vec<_> = export.split_inclusive('\n').collect();
    let only = |kept: &[usize]| kept.iter().map(|page| pages[*page]).collect::<String>();

    fails("", &[], "is empty").await;
    fails("{}\n", &[], "line 1 is not a page").await;
    fails(&export[..export.len() - 20], &[], "cut short in line 4").await;
    fails(&only(&[0, 1, 2]), &[], "cut short after entry 6").await;
    fails(&only(&[0, 1, 3]), &[], "from entry 6 instead of entry 4").await;
    fails(&only(&[0, 2, 1, 3]), &[], "from entry 4 instead of entry 2").await;
    fails(&only(&[0, 1, 2, 3, 0]), &[], "goes on after its end").await;
    fails(&only(&[1, 2, 3]), &["--whole"], "before number 3").await;
}

#[tokio::test]
async fn what_the_hub_changes_or_hides_is_noticed_although_the_room_signed_it() {
    let room = Identity::generate();
    let honest = posts(&room, 3);
    let with_second = |slot| signed(&room, &[honest[0].clone(), slot, honest[2].clone()]);
    let changed = |changes| with_second(Slot::Line(merged(post(&room, 2), &changes).to_string()));

    fails(&changed(json!({"text": "refused"})), &[], "in entry 2, the author's signature").await;
    fails(&changed(json!({"meta": {"replyTo": "another"}})), &[], "in entry 2, the metadata").await;
    fails(&with_second(Slot::Erased { digest: honest[1].digest() }), &[], "entry 2 is hidden").await;
}

#[tokio::test]
async fn what_is_known_from_elsewhere_exposes_another_room_an_old_log_and_a_fork() {
    let (room, impostor) = (Identity::generate(), Identity::generate());
    let honest = posts(&room, 4);
    let head = passes(&signed(&room, &honest), &[]).await["head"].take();
    let seen = ["--includes", &format!("4:{}", text(&head["hash"]))];

    fails(&signed(&room, &honest[..3]), &seen, "lacks entry 4").await;
    fails(&signed(&room, &posts(&room, 4)), &seen, "entry 4 has another hash").await;
    let forged = signed(&impostor, &posts(&impostor, 4));
    fails(&forged, &["--room", room.did().as_str()], "another room").await;
    fails(&forged.replace(impostor.did().as_str(), room.did().as_str()), &[], "not signed by this room").await;
}
