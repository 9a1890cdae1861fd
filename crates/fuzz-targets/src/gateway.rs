//! WebSocket frames against tungstenite, and the addresses that proxies forward.

#[path = "../../../src/gateway/forwarded.rs"]
mod forwarded;
#[allow(dead_code, reason = "the socket uses the rest")]
#[path = "../../../src/gateway/ws/inbound.rs"]
mod inbound;

use std::io::{self, Cursor, Read, Write};
use std::net::IpAddr;

use bytes::BytesMut;
use tokio_tungstenite::tungstenite::protocol::frame::Frame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Message, WebSocket};

use self::inbound::{Event, Inbound};

const MAX_BYTES: usize = 300;

/// A peer that has sent these bytes, and takes whatever it is answered.
struct Peer<'a>(&'a [u8]);

impl Read for Peer<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Peer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The messages and pings up to whatever ends the connection, when the input comes `at_once` bytes at a time.
fn ours(input: &[u8], at_once: usize) -> Vec<Event> {
    let (mut inbound, mut bytes, mut events) = (Inbound::new(MAX_BYTES), BytesMut::new(), Vec::new());
    for chunk in input.chunks(at_once) {
        bytes.extend_from_slice(chunk);
        loop {
            match inbound.next(&mut bytes) {
                Ok(None) => break,
                Ok(Some(Event::Nothing)) => {}
                Ok(Some(Event::Goodbye)) | Err(_) => return events,
                Ok(Some(event)) => events.push(event),
            }
        }
    }
    events
}

fn theirs(input: &[u8]) -> Vec<Event> {
    let limits = WebSocketConfig::default().max_message_size(Some(MAX_BYTES)).max_frame_size(Some(MAX_BYTES));
    let mut socket = WebSocket::from_raw_socket(Peer(input), Role::Server, Some(limits.read_buffer_size(512)));
    let mut events = Vec::new();
    loop {
        match socket.read() {
            Ok(Message::Text(text)) => events.push(Event::Text(text.into())),
            Ok(Message::Ping(payload)) => events.push(Event::Ping(payload)),
            Ok(Message::Pong(_)) => {}
            _ => return events,
        }
    }
}

pub(crate) fn frame(input: &[u8]) -> bool {
    let (ours, theirs) = (ours(input, usize::MAX), theirs(input));
    assert_eq!(self::ours(input, 1), ours);
    // The two give up at different points of a message in fragments that is doomed, and pings may come between those.
    let texts = |events: &[Event]| events.iter().filter(|event| matches!(event, Event::Text(_))).count();
    assert!(
        ours.iter().zip(&theirs).all(|(our, their)| our == their) && texts(&ours) == texts(&theirs),
        "{ours:?} {theirs:?}"
    );
    !ours.is_empty()
}

pub(crate) fn frame_seeds() -> Vec<Vec<u8>> {
    let part = |bytes: &'static [u8], data, is_last| Message::Frame(Frame::message(bytes, OpCode::Data(data), is_last));
    let sent = |messages: Vec<Message>| {
        let mut client = WebSocket::from_raw_socket(Cursor::new(Vec::new()), Role::Client, None);
        messages.into_iter().for_each(|message| client.send(message).unwrap());
        client.get_ref().get_ref().clone()
    };
    vec![
        sent(vec![
            Message::text("x".repeat(MAX_BYTES)),
            Message::Pong("".into()),
            Message::text(""),
            Message::Close(None),
        ]),
        sent(vec![
            part(b"\xe7", Data::Text, false),
            Message::Ping("p".into()),
            part(b"\xbe\xa4", Data::Continue, true),
        ]),
    ]
}

/// A client's own headers, a line each. Behind a proxy that adds the real address, and without one, they change nothing.
pub(crate) fn forwarded(input: &[u8]) -> bool {
    let [proxy, client] = ["10.0.0.1", "192.0.2.7"].map(|address| address.parse::<IpAddr>().unwrap());
    let find = |peer, headers: &[u8]| {
        forwarded::client_address(peer, headers.split(|byte| *byte == b'\n'), &["10.0.0.0/8".parse().unwrap()])
    };
    assert_eq!(find(client, input), client);
    for added in [", 192.0.2.7", "\n192.0.2.7:4711,::ffff:10.0.0.2"] {
        assert_eq!(find(proxy, &[input, added.as_bytes()].concat()), client);
    }
    find(proxy, input) != proxy
}

pub(crate) fn forwarded_seeds() -> Vec<Vec<u8>> {
    crate::texts(["198.51.100.1, 10.0.0.3", "unknown\n[2001:db8::1]:443"])
}
