//! What the hub checks of a member-only room without reading anything.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use roomhub_protocol::room::mls::{GET_BYTES, PUT_BYTES};
use serde_json::{Value, json};

use crate::support::*;

/// The arguments of an `mls.commit` that holds all of `upload`, by someone who has read `status`.
pub(crate) fn commit_of(upload: &[u8], commit_bytes: usize, status: &Value) -> Value {
    let last = json!({"after": status["barrier"], "offset": 0, "data": BASE64_STANDARD.encode(upload)});
    let founder = status["founder"].as_str().map_or(Member::new().did.to_string(), String::from);
    json!({"last": last, "digest": sha256(upload), "commit_bytes": commit_bytes, "base": status["commit"], "founder": founder})
}

async fn status(room: &Room) -> Value {
    room.owner.op(room, "mls.status", json!({})).await.unwrap()
}

async fn file(room: &Room, reader: &Member, name: Value, offset: usize) -> Vec<u8> {
    let part = reader.op(room, "mls.get", json!({"file": name, "offset": offset})).await.unwrap();
    BASE64_STANDARD.decode(text(&part["data"])).unwrap()
}

fn sealed(seen: u64) -> String {
    format!(
        r#"{{"typ":"roomhub/mls/1","seen":{{"seq":{seen},"hash":"{}","sig":""}},"base":3,"data":"AAEAAg=="}}"#,
        sha256("")
    )
}

#[tokio::test]
async fn of_two_commits_for_one_epoch_the_hub_takes_one_and_only_its_welcome() {
    let mut hub = Hub::unlimited().await;
    let room = hub.room(json!({"preset": "secret"})).await;
    let (member, newcomer) = (room.add("member").await, room.add("member").await);
    let founding = commit_of(b"cs", 1, &status(&room).await);
    member.op(&room, "mls.commit", founding.clone()).await.refused("forbidden");
    room.owner.op(&room, "mls.commit", founding).await.unwrap();

    let before = status(&room).await;
    let welcoming = |upload: &[u8], status: &Value| {
        merged(commit_of(upload, 1, status), &json!({"welcome": {"did": newcomer.did, "bytes": 1}}))
    };
    member.op(&room, "mls.commit", welcoming(b"cws", &before)).await.refused("forbidden");
    let won = member.op(&room, "mls.commit", commit_of(b"cs", 1, &before)).await.unwrap();
    hub.restart().await;
    let lost = room.owner.op(&room, "mls.commit", welcoming(b"cws", &before)).await.refused("stale_epoch");
    assert_eq!(lost["barrier"], won["seq"]);
    assert_eq!(file(&room, &newcomer, json!("welcome"), 0).await, b"");

    room.owner.op(&room, "mls.commit", welcoming(b"CWS", &status(&room).await)).await.unwrap();
    assert_eq!(file(&room, &newcomer, json!("welcome"), 0).await, b"WS");
    assert_eq!(file(&room, &member, json!("welcome"), 0).await, b"");
    assert_eq!(file(&room, &member, json!("snapshot"), 0).await, b"S");
    Member::new().op(&room, "mls.get", json!({"file": "snapshot", "offset": 0})).await.refused("not_a_member");
    newcomer.op(&room, "leave", json!({})).await.unwrap();
    assert_eq!(hub.store.count("SELECT count(*) FROM mls_files").await, 1);
    assert_eq!(status(&room).await["departed"], json!([newcomer.did]));

    room.admin.delete("").await;
    hub.until_erased(&room).await;
    eventually("the files to go", async || hub.store.count("SELECT count(*) FROM mls_files").await == 0).await;
}

#[tokio::test]
async fn a_member_changes_no_founder_and_the_files_count_as_stored() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({"preset": "secret"})).await;
    let member = room.add("member").await;
    room.owner.op(&room, "mls.commit", commit_of(b"cs", 1, &status(&room).await)).await.unwrap();
    let before = status(&room).await;
    let usurping = merged(commit_of(&[7; 40_000], 1, &before), &json!({"founder": member.did}));
    member.op(&room, "mls.commit", usurping).await.unwrap();
    assert_eq!(status(&room).await["founder"], before["founder"]);
    assert!(number(&hub.admin.get("/v1/tenants/default/usage").await.json(200)["stored_bytes"]) > 40_000);
}

#[tokio::test]
async fn an_upload_comes_in_parts_and_goes_in_parts() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({"preset": "secret"})).await;
    let upload: Vec<u8> = (0..5 * PUT_BYTES + 7).map(|place| (place % 251) as u8).collect();
    let part = |offset: usize| {
        let data = BASE64_STANDARD.encode(&upload[offset..upload.len().min(offset + PUT_BYTES)]);
        json!({"after": 0, "offset": offset, "data": data})
    };
    let commit = merged(commit_of(&upload, 70_000, &status(&room).await), &json!({"last": part(5 * PUT_BYTES)}));
    room.owner.op(&room, "mls.put", part(PUT_BYTES)).await.refused("not_found");
    room.owner.op(&room, "mls.commit", commit.clone()).await.refused("not_found");
    for number in [0, 1, 1, 2, 3, 4] {
        room.owner.op(&room, "mls.put", part(number * PUT_BYTES)).await.unwrap();
    }
    room.owner
        .op(&room, "mls.commit", merged(commit.clone(), &json!({"digest": sha256("")})))
        .await
        .refused("not_found");
    let too_long = merged(commit.clone(), &json!({"commit_bytes": upload.len()}));
    room.owner.op(&room, "mls.commit", too_long).await.refused("invalid_params");
    room.owner.op(&room, "mls.commit", merged(commit, &json!({"commit_bytes": 10}))).await.unwrap();

    let mut snapshot = file(&room, &room.owner, json!("snapshot"), 0).await;
    snapshot.extend(file(&room, &room.owner, json!("snapshot"), GET_BYTES).await);
    assert!(snapshot == upload[10..]);
    assert_eq!(file(&room, &room.owner, json!("snapshot"), u32::MAX as usize).await, b"");
}

#[tokio::test]
async fn a_post_is_a_bare_ciphertext_by_someone_who_knows_who_has_gone() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({"preset": "secret"})).await;
    let leaver = room.add("member").await;
    let founded = room.owner.op(&room, "mls.commit", commit_of(b"cs", 1, &status(&room).await)).await.unwrap();
    let founded = number(&founded["seq"]);
    room.owner.post(&room, "hello").await.refused("plaintext_refused");
    let with_meta = room.owner.message(&room, &sealed(founded)).with(json!({"replyTo": "words"}));
    room.send(&with_meta).await.refused("plaintext_refused");
    room.owner.post(&room, &sealed(founded - 1)).await.refused("stale_epoch");
    room.owner.post(&room, &sealed(founded)).await.unwrap();

    let left = number(&leaver.op(&room, "leave", json!({})).await.unwrap()["seq"]);
    room.owner.post(&room, &sealed(left - 1)).await.refused("stale_epoch");
    room.owner.post(&room, &sealed(left)).await.unwrap();
    let ordinary = hub.room(json!({})).await;
    ordinary.owner.op(&ordinary, "mls.status", json!({})).await.refused("forbidden");
}

#[tokio::test]
async fn the_whole_history_cannot_be_opened() {
    let hub = Hub::start().await;
    let refused = hub.admin.post("/v1/rooms", json!({"name": "x", "preset": "secret", "history": "all"})).await;
    assert!(refused.status >= 400 && refused.body.contains("no key for what came before"), "{}", refused.body);
    let room = hub.room(json!({"preset": "public", "policy": {"confidentiality": "member-only"}})).await;
    assert_eq!(room.admin.get("").await.json(200)["history"], "joined");
    room.owner.op(&room, "configure", json!({"history": "all"})).await.refused("invalid_params");
}

#[tokio::test]
async fn the_page_of_an_invite_has_no_code_to_join_with() {
    let hub = Hub::start().await;
    let room = hub.room(json!({"preset": "secret", "policy": {"join": "open"}})).await;
    for url in [format!("{}/i/{}", hub.url, room.invite(json!({})).await), room.url] {
        let page = fetch(client().get(url).header("accept", "text/html")).await.body;
        assert!(page.contains("cannot be joined from a browser"), "{page}");
        assert!(!page.contains("<script") && !page.contains("<form"), "{page}");
    }
}

#[tokio::test]
async fn a_plaintext_past_its_limit_is_refused_before_it_is_sent() {
    let circle = crate::people::Circle::new().await;
    let post = |size: usize| {
        let mut post = roomhub_client::NewPost::new("x".repeat(60_000));
        post.meta = post.meta.with("k", "x".repeat(size - 60_000 - r#"{"k":""} "#.len()));
        post
    };
    let room = circle.owner.room();
    room.post(&post(80_000)).await.unwrap();
    assert!(room.post(&post(80_001)).await.unwrap_err().to_string().contains("80000 bytes"));
}
