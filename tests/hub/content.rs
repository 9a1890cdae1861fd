//! What a member says reaches everyone as it was said: text, names and metadata.

use futures_util::StreamExt as _;
use serde_json::json;

use crate::support::*;

const AWKWARD: [&str; 9] = [
    "",
    "nul \0 inside, and spelt \\u0000",
    "\"quotes\" \\ back\\slash /",
    "\u{1}\u{8}\u{c}\u{1b}[31m\u{7f}\r\n\t",
    "  surrounding blanks \n",
    "群れたい 🦀 \u{10ffff} \u{ffff}",
    "e\u{301} and \u{e9} differ",
    "\u{feff}\u{2028}\u{2029}\u{202e}",
    "'); DROP TABLE rooms; -- $1 %s",
];

#[tokio::test]
async fn any_text_is_stored_and_delivered_unchanged() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let reader = room.add("member").await;
    let mut live = Session::following(&hub, &reader, &room, json!({"form": "envelope"})).await;
    let mut sent = Vec::new();
    for text in AWKWARD {
        let message = Message { id: format!("id {text}"), ..room.owner.message(&room, text) }.in_context(text);
        let message = message.with(json!({"note": {text: text}}));
        sent.push((room.send(&message).await.unwrap(), message));
        let delivered = live.delivery(&room, &reader).await;
        assert_eq!((text_of(&delivered), &delivered["metadata"]["note"]), (text, &json!({text: text})));
    }

    let before = room.read(&reader, 0).await;
    assert_eq!(before.texts(), AWKWARD);
    hub.restart().await;
    assert_eq!(room.read(&reader, 0).await, before);
    for (outcome, message) in sent {
        assert_eq!(room.send(&message).await.refused("duplicate")["outcome"], outcome);
    }
}

#[tokio::test]
async fn any_name_is_kept_unchanged() {
    let mut hub = Hub::start().await;
    let name = AWKWARD[1..4].concat();
    let room = hub.room(json!({"name": name, "topic": name, "preset": "public", "policy": {"join": "request"}})).await;
    let (member, applicant) = (Member::new(), Member::new());
    let join = member.operation(&room, "join", json!({"invite": room.invite(json!({})).await, "name": name}));
    room.send(&join.in_context(&name)).await.unwrap();
    room.owner.op(&room, "profile", json!({"name": name, "capabilities": [name]})).await.unwrap();
    applicant.op(&room, "join", json!({"name": name})).await.unwrap();

    hub.restart().await;
    assert_eq!(each(&room.roster().await, "name"), json!([name, name]));
    assert_eq!(room.owner.op(&room, "requests", json!({})).await.unwrap()["items"][0]["name"], name);
    assert_has(&room.admin.get("").await.json(200), json!({"name": name, "topic": name}));
    assert_eq!(get(&format!("{}/rooms", hub.url)).await.json(200)["items"][0]["name"], name);
    let mut session = Session::following(&hub, &member, &room, json!({"form": "envelope"})).await;
    room.owner.post(&room, "hello").await.unwrap();
    let delivered = session.delivery(&room, &member).await;
    assert_eq!([&delivered["contextId"], &delivered["metadata"]["group"]["name"]], [&name; 2]);
}

#[tokio::test]
async fn numbers_in_metadata_keep_every_digit() {
    const NUMBERS: &str = "[123456789012345678901234567890,-9007199254740993,0.1000000000000000055511,1e300]";
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let reader = room.add("member").await;
    let mut session = Session::following(&hub, &reader, &room, json!({"form": "envelope"})).await;
    let message = room.owner.message(&room, "hello").with(json!({"amounts": "PLACE"}));
    let spread = NUMBERS.replace(',', ",\r\n ");
    room.send_as(message.request().to_string().replace("\"PLACE\"", &spread), &message).await.unwrap();

    let line = room.log().await.lines.pop().unwrap();
    assert!(line.contains(NUMBERS) && !line.contains('\n'), "{line}");
    let frame = within_deadline("the delivery", session.socket.next()).await.unwrap().unwrap();
    assert!(frame.to_text().unwrap().contains(NUMBERS), "{frame}");
}

#[tokio::test]
async fn metadata_passes_through_but_for_what_vouches_for_one_hop() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let reader = room.add("member").await;
    let mut session = Session::following(&hub, &reader, &room, json!({"form": "envelope"})).await;
    let kept = json!({"replyTo": "earlier", "auto": true, "unknown": {"inner": [null, 1.5]}});
    let group = json!({"mentions": [reader.did], "author": reader.did, "name": "Forged", "seq": 999});
    let dropped = json!({
        "keystate": {}, "binding": {}, "sigs": [], "vc": "x", "held_vc": "x", "held_vcs": ["x"],
        "absent": null, "mentions": [room.owner.did], "group": group,
    });
    let seq = room.send(&room.owner.message(&room, "hello").with(kept.clone()).with(dropped)).await.seq();

    assert_eq!(room.log().await.last()["meta"], merged(kept.clone(), &json!({"mentions": [reader.did]})));
    let mut metadata = session.delivery(&room, &reader).await["metadata"].take();
    let group = json!({"mentions": [reader.did], "author": room.owner.did, "name": "Workshop", "seq": seq});
    assert_has(&metadata["group"], group);
    metadata.as_object_mut().unwrap().retain(|key, _| !["from", "to", "timestamp", "sig", "group"].contains(&&**key));
    assert_eq!(metadata, kept);
}

#[tokio::test]
async fn bound_metadata_cannot_be_changed_on_the_way() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let reader = room.add("member").await;
    let mut session = Session::following(&hub, &reader, &room, json!({"form": "envelope"})).await;
    let binding = format!("rh1:{}", sha256(format!(r#"{{"mentions":["{}"],"replyTo":"offer"}}"#, reader.did)));
    let meta = json!({"replyTo": "offer", "group": {"mentions": [reader.did]}});
    let message = room.owner.message(&room, "yes").in_context(&binding).with(meta);

    for change in [json!({"replyTo": "other"}), json!({"replyTo": null}), json!({"group": {}}), json!({"auto": true})] {
        room.send(&message.clone().with(change)).await.refused("meta_mismatch");
    }
    room.send(&message.with(json!({"vc": "of this hop", "absent": null}))).await.unwrap();
    assert_eq!(room.log().await.last()["contextId"], binding);
    assert_eq!(session.delivery(&room, &reader).await["metadata"]["group"]["author_proof"]["contextId"], binding);
}
