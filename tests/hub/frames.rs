//! What RFC 6455 and JSON-RPC 2.0 ask of a server.

use futures_util::SinkExt as _;
use serde_json::json;
use tokio::io::AsyncWriteExt as _;
use tokio_tungstenite::tungstenite::Message as Frame;

use crate::support::*;

/// A frame with this first byte, which announces `length` bytes and has a mask of zeros.
fn header(first: u8, length: usize) -> Vec<u8> {
    let length = match length {
        ..126 => vec![0x80 | length as u8],
        126..65_536 => [&[0xfe][..], &(length as u16).to_be_bytes()].concat(),
        _ => [&[0xff][..], &(length as u64).to_be_bytes()].concat(),
    };
    [&[first][..], &length, &[0; 4]].concat()
}

fn frame(first: u8, payload: &[u8]) -> Vec<u8> {
    [&header(first, payload.len()), payload].concat()
}

async fn closes_with(mut session: Session, bytes: &[u8]) -> Option<u16> {
    session.socket.get_mut().write_all(bytes).await.unwrap();
    session.closed().await
}

#[tokio::test]
async fn each_broken_frame_closes_the_connection_with_its_code_and_logs_nothing() {
    let hub = Hub::start().await;
    let member = Member::new();
    let faults = [
        ("no mask", b"\x81\x02{}".to_vec(), 1002),
        ("a reserved bit", frame(0xc1, b"{}"), 1002),
        ("a reserved opcode", frame(0x83, b""), 1002),
        ("a long ping", frame(0x89, &[0; 126]), 1002),
        ("a ping in fragments", frame(0x09, b""), 1002),
        ("a continuation of nothing", frame(0x80, b"{}"), 1002),
        ("a message inside another", [frame(0x01, b""), frame(0x81, b"{}")].concat(), 1002),
        ("half a close code", frame(0x88, &[3]), 1002),
        ("a close code that is never sent", frame(0x88, &1005_u16.to_be_bytes()), 1002),
        ("text that is not UTF-8", frame(0x81, b"{\"a\":\"\xff\"}"), 1007),
        ("fragments that end inside a character", [frame(0x01, b"\xe7"), frame(0x80, b"\xbe")].concat(), 1007),
        ("the mere header of too large a frame", header(0x81, (1 << 20) + 1), 1009),
        ("too much in fragments", [frame(0x01, &[b' '; 1 << 20]), frame(0x00, b" ")].concat(), 1009),
        ("a goodbye", frame(0x88, &1000_u16.to_be_bytes()), 1000),
    ];
    for (fault, bytes, code) in faults {
        assert_eq!(closes_with(Session::of(&hub, &member).await, &bytes).await, Some(code), "{fault}");
    }
    assert_eq!(closes_with(Session::connect(&hub.url).await, &header(0x81, (128 << 10) + 1)).await, Some(1009));
    assert!(!hub.log().contains("ERROR"), "{}", hub.log());
}

#[tokio::test]
async fn a_handshake_of_another_version_is_told_which_there_is() {
    let hub = Hub::start().await;
    let request =
        client().get(format!("{}/ws", hub.url)).header("Connection", "Upgrade").header("Upgrade", "websocket");
    let refused =
        fetch(request.header("Sec-WebSocket-Version", "8").header("Sec-WebSocket-Key", "A".repeat(22) + "==")).await;
    assert_eq!((refused.status, refused.header("sec-websocket-version")), (400, "13"));
}

#[tokio::test]
async fn a_notification_is_carried_out_and_not_answered() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let mut session = Session::of(&hub, &room.owner).await;
    let params = |text| json!({"message": room.owner.message(&room, text).json()});
    for call in [
        json!({"jsonrpc": "2.0", "method": "no/such"}),
        json!({"jsonrpc": "2.0", "method": "message/send", "params": params("unanswered")}),
        json!({"jsonrpc": "2.0", "id": null, "method": "message/send", "params": params("answered")}),
    ] {
        session.socket.send(Frame::text(call.to_string())).await.unwrap();
    }
    assert_eq!(verdict(session.receive().await.unwrap()).seq(), 4);
    assert_eq!(room.log().await.texts(), ["unanswered", "answered"]);
}
