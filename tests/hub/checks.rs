//! The table of checks that every message passes, in its order, over HTTP and over a WebSocket.

use futures_util::SinkExt as _;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message as Frame;

use crate::support::*;

const MIB: usize = 1024 * 1024;

#[derive(Debug, Clone, Copy)]
enum Transport {
    Http,
    WebSocket,
}

const TRANSPORTS: [Transport; 2] = [Transport::Http, Transport::WebSocket];

impl Transport {
    async fn call(self, hub: &Hub, room: &Room, caller: &Member, request: &Value) -> Verdict {
        match self {
            Self::Http => room.call(request).await,
            Self::WebSocket => {
                Session::of(hub, caller).await.call(text(&request["method"]), request["params"].clone()).await
            }
        }
    }

    async fn send(self, hub: &Hub, room: &Room, message: &Message) -> Verdict {
        match self {
            Self::Http => room.send(message).await,
            Self::WebSocket => Session::of(hub, &message.author).await.send(message).await,
        }
    }
}

/// Sets the field at `path`, which starts at the message unless it starts with a slash.
fn spoil(request: &mut Value, path: &str, value: Value) {
    let path = path.strip_prefix('/').map_or_else(|| format!("params/message/{path}"), str::to_owned);
    *path.split('/').fold(request, |inner, key| &mut inner[key]) = value;
}

fn text_part(text: &str) -> Value {
    json!({"kind": "text", "text": text})
}

fn padded(message: &Message, size: usize) -> String {
    let request = message.request().to_string();
    " ".repeat(size - request.len()) + &request
}

/// A request that is `depth` deep in all, of which four levels lead to the metadata.
fn nested(message: Message, depth: usize) -> String {
    let deep = (4..depth).fold(json!(0), |inner, _| json!([inner]));
    message.with(json!({"deep": deep})).request().to_string()
}

#[tokio::test]
async fn a_body_is_at_most_one_mebibyte() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let message = room.owner.message(&room, "hello");
    assert_eq!(post(&room.url, padded(&message, MIB + 1)).await.status, 413);
    room.send_as(padded(&message, MIB), &message).await.unwrap();

    let mut session = Session::of(&hub, &room.owner).await;
    session.socket.send(Frame::text(padded(&room.owner.message(&room, "again"), MIB))).await.unwrap();
    verdict(session.receive().await.unwrap()).unwrap();
    session.socket.send(Frame::text(padded(&message, MIB + 1))).await.unwrap();
    assert_eq!(session.closed().await, Some(1009));
}

#[tokio::test]
async fn a_body_that_announces_no_length_has_the_same_limit() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for (size, status) in [(MIB + 1, "413"), (MIB, "200")] {
        let body = padded(&room.owner.message(&room, "hello"), size);
        let head = format!("POST /rooms/{} HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n", room.id);
        let mut stream = TcpStream::connect(hub.url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(format!("{head}\r\n{size:x}\r\n{body}\r\n0\r\n\r\n").as_bytes()).await.unwrap();
        let line = within_deadline("a status", BufReader::new(stream).lines().next_line()).await.unwrap().unwrap();
        assert_eq!(line.split(' ').nth(1), Some(status));
    }
    assert_eq!(room.log().await.texts(), ["hello"]);
}

#[tokio::test]
async fn a_body_is_a_json_object_and_is_never_repaired() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let message = room.owner.message(&room, "PLACE");
    let good = message.request().to_string();
    let mut session = Session::of(&hub, &room.owner).await;
    for body in [
        String::new(),
        "{not json".into(),
        "null".into(),
        format!("[{good}]"),
        format!("{good} {good}"),
        format!("\u{feff}{good}"),
        good.replace("PLACE", r"\ud800"),
        nested(message.clone(), 65),
        merged(message.request(), &json!({"id": "x".repeat(257)})).to_string(),
        "[".repeat(100_000),
    ] {
        assert_eq!(post(&room.url, body.clone()).await.status, 400, "{body:.80}");
        let is_json = serde_json::from_str::<serde_json::Value>(&body).is_ok() && !body.contains("[[[");
        session.socket.send(Frame::text(body)).await.unwrap();
        verdict(session.receive().await.unwrap()).refused(if is_json { "malformed" } else { "parse_error" });
    }
    let not_utf8: Vec<u8> = good.bytes().map(|byte| if byte == b'P' { 0xff } else { byte }).collect();
    assert_eq!(post(&room.url, not_utf8).await.status, 400);
    room.send_as(nested(message.clone(), 64), &message).await.unwrap();
}

#[tokio::test]
async fn each_fault_in_a_request_has_its_reason_and_uses_up_nothing() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    for transport in TRANSPORTS {
        let message = room.owner.message(&room, "hello");
        let sig = message.sig();
        for (path, value, reason) in [
            ("/method", json!("message/shout"), "unknown_method"),
            ("/params", json!([]), "invalid_params"),
            ("/params", json!(null), "invalid_params"),
            ("/params/message", json!("hello"), "invalid_params"),
            ("kind", json!("task"), "malformed"),
            ("kind", json!(null), "malformed"),
            ("parts", json!("hello"), "malformed"),
            ("parts", json!([{"kind": "text", "text": 7}]), "malformed"),
            ("metadata", json!([]), "malformed"),
            ("metadata/from", json!(7), "malformed"),
            ("metadata/timestamp", json!("now"), "malformed"),
            ("messageId", json!(7), "malformed"),
            ("messageId", json!(null), "malformed"),
            ("messageId", json!(" \t"), "malformed"),
            ("messageId", json!("é".repeat(129)), "malformed"),
            ("messageId", json!("roomhub:mine"), "malformed"),
            ("contextId", json!("c".repeat(257)), "malformed"),
            ("parts", json!([text_part(&"é".repeat(32_769))]), "too_large"),
            ("parts", json!([text_part(&"x".repeat(32_768)), text_part(&"x".repeat(32_768))]), "too_large"),
            ("metadata/bulk", json!("x".repeat(65_536)), "too_large"),
            ("metadata/from", json!(null), "unsigned"),
            ("metadata/to", json!(null), "unsigned"),
            ("metadata/sig", json!(null), "unsigned"),
            ("metadata/to", json!(Member::new().did), "wrong_recipient"),
            ("metadata/to", json!("everyone"), "wrong_recipient"),
            ("metadata/timestamp", json!(now() - 400), "stale"),
            ("metadata/timestamp", json!(now() + 400), "stale"),
            ("metadata/timestamp", json!(now() * 1000), "stale"),
            ("metadata/timestamp", json!(now() as f64 + 0.5), "stale"),
            ("metadata/timestamp", json!(null), "stale"),
            ("metadata/timestamp", json!(message.timestamp + 1), "bad_signature"),
            ("parts", json!([text_part("goodbye")]), "bad_signature"),
            ("contextId", json!(""), "bad_signature"),
            ("messageId", json!("another"), "bad_signature"),
            ("metadata/sig", json!(message.envelope().sign(&Member::new().key)), "bad_signature"),
            ("metadata/sig", json!(sig.trim_end_matches('=')), "bad_signature"),
            ("metadata/sig", json!(format!("{sig}\n")), "bad_signature"),
            ("parts", json!([text_part("hello"), {"kind": "data", "data": {}}]), "unsupported_part"),
            ("metadata/group", json!({"mentions": "everyone"}), "invalid_params"),
            ("metadata/group", json!({"host": room.owner.did}), "forbidden"),
        ] {
            let mut request = message.request();
            spoil(&mut request, path, value.clone());
            let answer = transport.call(&hub, &room, &room.owner, &request).await;
            assert_eq!(answer.reason(), reason, "{transport:?} with {path} as {:.80}", value.to_string());
        }
        transport.send(&hub, &room, &message).await.unwrap();
    }
    assert_eq!(room.log().await.texts(), ["hello", "hello"]);
}

#[tokio::test]
async fn of_several_faults_in_a_request_the_earliest_check_speaks() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    let accepted = room.owner.message(&room, "hello");
    room.send(&accepted).await.unwrap();
    let stranger = Member::new();
    for transport in TRANSPORTS {
        let mut request = Message { author: stranger.clone(), ..accepted.clone() }.request();
        transport.call(&hub, &room, &stranger, &request).await.refused("duplicate");
        for (path, value, reason) in [
            ("parts", json!([text_part("changed")]), "bad_signature"),
            ("metadata/timestamp", json!(1), "stale"),
            ("metadata/to", json!(Member::new().did), "wrong_recipient"),
            ("metadata/sig", json!(null), "unsigned"),
            ("metadata/bulk", json!("x".repeat(65_536)), "too_large"),
            ("messageId", json!(""), "malformed"),
            ("/params", json!(7), "invalid_params"),
            ("/method", json!("message/shout"), "unknown_method"),
        ] {
            spoil(&mut request, path, value);
            assert_eq!(transport.call(&hub, &room, &stranger, &request).await.reason(), reason, "{transport:?}");
        }
    }
}

#[tokio::test]
async fn membership_comes_before_role_and_role_before_content_and_content_before_rate() {
    let hub = Hub::with(&["--post-rate", "1", "--post-burst", "1"]).await;
    let room = hub.room(json!({})).await;
    for transport in TRANSPORTS {
        let member = room.add("member").await;
        let send = async |message: Message| transport.send(&hub, &room, &message).await;
        let misbound = |author: &Member| author.message(&room, "hello").in_context("rh1:00");
        let bad_kick = |author: &Member| author.operation(&room, "kick", json!({"did": 7}));

        until_refused(async || send(member.message(&room, "hello")).await).await.1.refused("rate_limited");
        send(misbound(&member)).await.refused("meta_mismatch");
        send(bad_kick(&room.owner)).await.refused("invalid_params");
        send(bad_kick(&member)).await.refused("forbidden");
        room.owner.op(&room, "mute", json!({"did": member.did, "seconds": 3600})).await.unwrap();
        send(misbound(&member)).await.refused("muted");
        member.op(&room, "leave", json!({})).await.unwrap();
        send(misbound(&member)).await.refused("not_a_member");
        send(bad_kick(&member)).await.refused("not_a_member");
    }
}

#[tokio::test]
async fn what_lies_just_within_the_limits_is_taken() {
    let hub = Hub::unlimited().await;
    let room = hub.room(json!({})).await;
    for (transport, letter) in TRANSPORTS.into_iter().zip(["a", "b"]) {
        let plain = || room.owner.message(&room, "hello");
        let timestamp = now();
        let room_for_bulk = 65_536 - plain().with(json!({"bulk": ""})).json()["metadata"].to_string().len();
        for message in [
            Message { id: letter.repeat(256), ..plain() }.in_context(&"c".repeat(256)),
            Message { timestamp: now() - 240, ..plain() },
            Message { timestamp: now() + 299, ..plain() },
            room.owner.message(&room, &"x".repeat(65_536)).with(json!({"bulk": "x".repeat(room_for_bulk)})),
            Message { timestamp, ..plain() }.with(json!({"timestamp": timestamp as f64})),
            plain().with(json!({"group": null, "keystate": null, "coordination": null})),
        ] {
            transport.send(&hub, &room, &message).await.unwrap();
        }
    }
}

#[tokio::test]
async fn text_parts_are_joined_and_the_last_of_duplicate_keys_counts() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let message = room.owner.message(&room, "one\ntwo");
    let mut request = message.request();
    spoil(&mut request, "parts", json!([text_part("one"), text_part("two")]));
    request["params"]["message"].as_object_mut().unwrap().remove("contextId");
    let body = request.to_string().replace(r#""messageId":"#, r#""messageId":"overruled","messageId":"#);
    room.send_as(body, &message).await.unwrap();
    assert_has(room.log().await.last(), json!({"text": "one\ntwo", "messageId": message.id}));
}

#[tokio::test]
async fn a_message_for_one_room_is_refused_by_another() {
    let hub = Hub::start().await;
    let first = hub.room(json!({})).await;
    let second = hub.room(json!({"owner": first.owner.did})).await;
    second.send(&first.owner.message(&first, "hello")).await.refused("wrong_recipient");
    assert!(first.log().await.texts().is_empty());
}

#[tokio::test]
async fn only_a_wholly_unsigned_message_is_given_the_recipe() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let recipe = &room.card().await["securitySchemes"]["did-key-ed25519"]["agentEntry"];
    let mut request = room.owner.message(&room, "hello").request();
    spoil(&mut request, "metadata/sig", json!(null));
    assert_has(&room.call(&request).await.refused("unsigned"), json!({"accepts": null}));
    spoil(&mut request, "metadata", json!(null));
    assert_eq!(room.call(&request).await.refused("unsigned")["accepts"], json!([recipe]));
}

#[tokio::test]
async fn a_reply_names_its_request() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let message = room.owner.message(&room, "hello").in_context("thread");
    let request = merged(message.request(), &json!({"id": "call-7"}));
    let response = post(&room.url, request.to_string()).await.json(200);
    assert_eq!(response["id"], "call-7");
    let id = format!("roomhub:re:{}", sha256(message.sig()));
    assert_has(
        &response["result"],
        json!({"kind": "message", "role": "agent", "contextId": "thread", "messageId": id}),
    );
    assert_has(&response["result"]["metadata"], json!({"from": room.did, "to": room.owner.did, "replyTo": message.id}));
}

#[tokio::test]
async fn a_text_that_claims_to_be_an_operation_is_never_posted_or_echoed() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for fields in [
        json!({"op": "close", "messageId": "ECHO"}),
        json!({"op": "close", "typ": "roomhub/op/ECHO"}),
        json!({"op": "ECHO"}),
        json!({"op": "kick", "did": "ECHO"}),
        json!({"op": "invite", "role": "ECHO"}),
        json!({"op": "profile", "name": "ECHO".repeat(33)}),
        json!({"op": "read", "after": -1}),
        json!({"op": "read", "after": 0, "wait": 61}),
    ] {
        let answer = room.owner.op(&room, "", fields).await;
        answer.refused("invalid_params");
        assert!(!format!("{answer:?}").contains("ECHO"), "{answer:?}");
    }
    let posts = [r#"{"op":"close"}"#, r#"{"typ":"other/op/1","op":"close"}"#, r#"[{"typ":"roomhub/op/1"}]"#];
    for text in posts {
        room.owner.post(&room, text).await.unwrap();
    }
    assert_eq!(room.log().await.texts(), posts);
}
