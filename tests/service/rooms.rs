//! What only the operator can do with rooms: search them, suspend them, and read their logs.

use serde_json::{Value, json};

use crate::customer::*;
use crate::support::*;

#[tokio::test]
async fn search_finds_words_as_typed_and_ids() {
    let hub = Hub::start().await;
    let first = hub.room(json!({"name": "Überblick", "topic": "100% of a_b"})).await;
    for name in ["Parser", r"parse\d 'it'", "100 of axb"] {
        hub.room(json!({"name": name})).await;
    }
    let found = async |words: &str| {
        let query: String = url::form_urlencoded::byte_serialize(words.as_bytes()).collect();
        listed(&hub.admin, &format!("/v1/rooms?q={query}"), "name").await
    };
    assert_eq!(found(" PARSE ").await, json!([r"parse\d 'it'", "Parser"]));
    assert_eq!(found(r"\d 'i").await, json!([r"parse\d 'it'"]));
    for words in ["üBER", "100%", "a_b", &first.id, first.did.as_str()] {
        assert_eq!(found(words).await, json!(["Überblick"]), "{words}");
    }
    first.admin.patch("", json!({"name": "Parsley"})).await.json(200);
    assert_eq!(found("über").await, json!([]));
    let part = async |cursor| hub.admin.get(&format!("/v1/rooms?q=pars&limit=2&cursor={cursor}")).await.json(200);
    assert_eq!(in_twos("name", part).await, [r"parse\d 'it'", "Parser", "Parsley"]);
}

#[tokio::test]
async fn a_suspended_room_serves_no_member_until_it_is_resumed() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({"preset": "public"})).await;
    let directory = format!("{}/rooms", hub.url);
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;
    let seq = number(&room.admin.post("/suspend", Value::Null).await.json(200)["seq"]);
    assert_has(session.log_until(&room, seq).await.last(), json!({"kind": "suspended", "by": "operator"}));

    hub.restart().await;
    let message = room.owner.message(&room, "is anyone there?");
    room.send(&message).await.refused("suspended");
    room.owner.op(&room, "read", json!({"after": 0})).await.refused("suspended");
    Member::new().op(&room, "join", json!({})).await.refused("suspended");
    Session::of(&hub, &room.owner).await.subscribe(&room, json!({})).await.refused("suspended");
    assert_eq!(get(&directory).await.json(200)["items"], json!([]));
    assert_eq!(room.admin.get("").await.json(200)["suspended"], true);
    room.add("member").await;

    room.admin.post("/resume", Value::Null).await.json(200);
    room.send(&message).await.unwrap();
    assert_eq!(room.read(&room.owner, seq).await.kinds(), ["joined", "resumed", "post"]);
    assert_eq!(each(&get(&directory).await.json(200)["items"], "id"), json!([room.id]));
}

#[tokio::test]
async fn the_log_and_its_export_are_what_a_member_reads() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({"history": "all"})).await;
    // Too much for one page.
    for letter in ["a", "b", "c", "d", "e", "f"] {
        room.owner.post(&room, &letter.repeat(60_000)).await.unwrap();
    }
    room.admin.delete("/entries/4").await.json(200);
    let expected = room.log().await;
    hub.restart().await;

    let mut paged = Log::new(room.did);
    assert_eq!(paged.absorb(&room.admin.get("/log?limit=2").await.json(200)), 2);
    while paged.absorb(&room.admin.get(&format!("/log?after={}", paged.seq())).await.json(200)) > 0 {}
    assert!(paged == expected);
    assert_eq!(room.admin.get("/log?after=99").await.json(400)["reason"], "cursor_ahead");

    let (export, mut exported) = (room.admin.get("/export").await, Log::new(room.did));
    let sizes: Vec<_> = export.body.lines().map(|line| exported.absorb(&serde_json::from_str(line).unwrap())).collect();
    assert!(exported == expected && sizes.len() > 2 && sizes.ends_with(&[0]), "{sizes:?}");
    assert_eq!((export.header("content-type"), hub.rooms_awake().await), ("application/x-ndjson", 0));
}
