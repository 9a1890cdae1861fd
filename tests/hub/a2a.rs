//! A2A 1.0: the same signed message in its other spelling, also as the official Python SDK speaks it.

use roomhub_protocol::json as wire;
use roomhub_protocol::message::reply;
use serde_json::{Value, json};

use crate::support::*;

fn send_message(message: &Message) -> Value {
    let metadata = merged(message.json()["metadata"].take(), &json!({"timestamp": message.timestamp as f64}));
    let parts = json!([{"text": message.text}]);
    let written = json!({"messageId": message.id, "role": "ROLE_USER", "parts": parts, "metadata": metadata});
    request("SendMessage", json!({"message": written, "configuration": {}}))
}

#[tokio::test]
async fn send_message_posts_and_is_answered_in_its_own_spelling() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let message = room.owner.message(&room, "hello");
    let answer = room.call(send_message(&message)).await.unwrap()["message"].take();
    assert_has(&answer, json!({"role": "ROLE_AGENT", "kind": null, "parts": [{"text": text_of(&answer)}]}));

    let tagged = wire::raw(&merged(answer, &json!({"kind": "message"})));
    let outcome = reply::verify(&tagged, &message.envelope(), &message.sig(), now()).unwrap();
    assert_eq!(room.send(&message).await.refused("duplicate")["outcome"], outcome.parse::<Value>().unwrap());
    assert_eq!(room.log().await.texts(), ["hello"]);
}

#[tokio::test]
async fn refusals_avoid_a2as_codes_and_carry_an_error_info() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let accepted = room.owner.message(&room, "hello");
    let outcome = room.send(&accepted).await.unwrap();
    let fresh = || room.owner.message(&room, "hello");
    for (message, code, reason) in [
        (accepted, -32000, "duplicate"),
        (fresh().with(json!({"sig": "forged"})), -32000, "bad_signature"),
        (Message { to: room.owner.did, ..fresh() }, -32000, "wrong_recipient"),
        (Message { text: "x".repeat(65_537), ..fresh() }, -32000, "too_large"),
        (Message { id: String::new(), ..fresh() }, -32600, "malformed"),
        (Member::new().message(&room, "hello"), -32048, "not_a_member"),
    ] {
        let error = room.call(send_message(&message)).await.unwrap_err();
        assert_eq!((&error["code"], each(&error["data"], "reason")), (&json!(code), json!([reason])));
        let info = &error["data"][0];
        assert_eq!(info["@type"], "type.googleapis.com/google.rpc.ErrorInfo");
        assert!(info["metadata"].as_object().unwrap().values().all(Value::is_string), "{info}");
        if reason == "duplicate" {
            assert_eq!(text(&info["metadata"]["outcome"]).parse::<Value>().unwrap(), outcome);
        }
    }
}

#[tokio::test]
async fn tasks_and_streams_get_a2as_own_errors() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for (method, code) in [
        ("GetTask", -32001),
        ("tasks/cancel", -32001),
        ("CreateTaskPushNotificationConfig", -32003),
        ("SendStreamingMessage", -32004),
        ("message/stream", -32004),
        ("Shout", -32601),
    ] {
        assert_eq!(room.call(request(method, json!({"id": "task"}))).await.unwrap_err()["code"], code, "{method}");
    }
}

#[tokio::test]
#[ignore = "needs a Python with tests/interop/requirements.txt, named by ROOMHUB_TEST_PYTHON"]
async fn the_python_sdk_posts_from_the_card_and_receives_a_push() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({"preset": "public"})).await;
    let python = std::env::var("ROOMHUB_TEST_PYTHON").unwrap_or_else(|_| "python3".into());
    let mut script = tokio::process::Command::new(python);
    script.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop/round_trip.py")).arg(&room.url).kill_on_drop(true);
    let output = within_deadline("the script", script.output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let log = room.log().await;
    let post = log.last();
    assert_eq!(report["outcome"], json!({"seq": log.seq(), "hash": log.head.as_ref().unwrap().hash}));
    assert_eq!(report["pushed"], json!({"author": post["from"], "text": post["text"], "room": room.did}));
    assert!(text(&report["repeat"]).contains("duplicate"), "{report}");
}

#[tokio::test]
async fn a_version_that_rooms_do_not_speak_is_refused() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    for (version, code) in [("1.0", None), ("1.0.1", None), ("", None), ("1.1", Some(-32009)), ("one", Some(-32009))] {
        let request = client().post(&room.url).header("A2A-Version", version);
        let answer = fetch(request.json(&send_message(&room.owner.message(&room, version)))).await.json(200);
        assert_eq!(answer["error"]["code"].as_i64(), code, "{answer}");
    }
    assert_eq!(room.log().await.texts(), ["1.0", "1.0.1", ""]);
}
