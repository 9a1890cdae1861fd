//! A hub that holds a room's real key, and says whatever a test tells it to.

use std::fs;
use std::time::Duration;

use futures_util::{SinkExt as _, StreamExt as _};
use roomhub_client::{Client, Room, Timing};
use roomhub_protocol::json::{self, Object};
use roomhub_protocol::keys::random_hex;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::message::rpc::{self, Dialect};
use roomhub_protocol::message::{Incoming, Limits, reply, session};
use roomhub_protocol::room::entry::{Draft, Post};
use roomhub_protocol::room::page::{Hash, Head, Page, Slot};
use roomhub_protocol::{Identity, Refusal, room};
use serde::Serialize;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt as _;
use tokio::net::TcpStream;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::support::{DEADLINE, Endpoint, Push, now, within_deadline};
use crate::terminal::Terminal;

/// Timing that only a fault can exhaust.
pub(crate) const PATIENT: Timing = Timing { retry_for: DEADLINE, answer_within: DEADLINE, ping_after: DEADLINE };
/// As [`PATIENT`], but a follower probes silence at once.
pub(crate) const PROBING: Timing = Timing { ping_after: Duration::from_millis(20), ..PATIENT };

pub(crate) struct MockRoom {
    pub(crate) key: Identity,
    pub(crate) endpoint: Endpoint,
}

impl MockRoom {
    pub(crate) fn new() -> Self {
        Self { key: Identity::generate(), endpoint: Endpoint::new() }
    }

    pub(crate) fn url(&self) -> String {
        room::url(&self.endpoint.url, self.key.did())
    }

    /// A new identity's handle on the room.
    pub(crate) fn member(&self, timing: Timing) -> Room {
        Client::with_timing(Identity::generate(), timing).room(self.url().parse().unwrap()).unwrap()
    }

    /// A terminal that has the room in its list, and so does not ask for its card.
    pub(crate) fn terminal(&self) -> Terminal {
        let terminal = Terminal::new();
        let (rooms, listed) = (terminal.state().join("rooms"), json!({"name": "mock", "url": self.url()}));
        fs::create_dir_all(&rooms).unwrap();
        fs::write(rooms.join(format!("{}.json", self.key.room_id())), listed.to_string()).unwrap();
        terminal
    }

    pub(crate) async fn next(&mut self) -> Push {
        self.endpoint.next().await
    }

    /// Answers the next request with `outcome`, and gives the request's message.
    pub(crate) async fn answer(&mut self, outcome: impl Serialize) -> Value {
        let request = self.next().await;
        let message = message_of(&request);
        let reply = self.reply(&request, outcome);
        accept(request, &reply).await;
        message
    }

    /// The room's signed reply to `request`.
    pub(crate) fn reply(&self, request: &Push, outcome: impl Serialize) -> Value {
        let written = message_of(request).to_string();
        let incoming = Incoming::parse(&Object::parse(&written).unwrap(), Dialect::V03, Limits::Member).unwrap();
        let envelope = incoming.envelope(self.key.did(), now()).unwrap();
        assert!(envelope.verifies(&incoming.sig));
        json::value(&reply::sign(&self.key, &envelope, &incoming.sig, &json::text(&outcome), Dialect::V03, now()))
    }

    /// A log of honest posts, marked `auto`, with these texts.
    pub(crate) fn log(&self, texts: &[&str]) -> Vec<Slot> {
        let author = Identity::generate();
        let entry = |(text, seq): (&&str, u64)| {
            let meta = Meta::default().with("auto", true);
            let mut post = Post {
                from: author.did(),
                message_id: random_hex::<8>(),
                context_id: meta.binding(),
                timestamp: now(),
                text: text.to_string(),
                sig: String::new(),
                meta,
                keystate: None,
            };
            post.sig = post.envelope(self.key.did()).sign(&author);
            Slot::Line(Draft::from(&post).line(seq, now() as u64 * 1000))
        };
        texts.iter().zip(1..).map(entry).collect()
    }

    /// The signed page of the entries of `log` after `after`.
    pub(crate) fn page(&self, log: &[Slot], after: usize) -> Page {
        let room = self.key.did();
        let chain = |slots: &[Slot]| slots.iter().fold(Hash::genesis(room), |hash, slot| hash.link(slot.digest()));
        let head = Head::sign(&self.key, log.len() as u64, chain(log));
        Page { room, prev: chain(&log[..after]), entries: log[after..].into(), head }
    }

    /// Takes the next follower through its login, and checks that it subscribes from `after`.
    pub(crate) async fn subscriber(&mut self, after: u64) -> Subscriber {
        let request = self.next().await;
        let key = request.headers["sec-websocket-key"].clone();
        let stream = upgrade(request, &key).await;
        let mut subscriber = Subscriber(WebSocketStream::from_raw_socket(stream, Role::Server, None).await);
        subscriber.notify(session::CHALLENGE, json!({"challenge": "riddle"})).await;
        assert_eq!(subscriber.grant(json!({})).await["origin"], self.endpoint.url);
        assert_eq!(subscriber.grant(json!({"after": after})).await["after"], after);
        subscriber
    }
}

/// Answers a WebSocket handshake as one that had this `key`.
pub(crate) async fn upgrade(Push { mut stream, .. }: Push, key: &str) -> TcpStream {
    let accept = format!("Sec-WebSocket-Accept: {}", derive_accept_key(key.as_bytes()));
    let lines = ["HTTP/1.1 101 Switching Protocols", "Connection: upgrade", "Upgrade: websocket", &accept, "\r\n"];
    stream.write_all(lines.join("\r\n").as_bytes()).await.unwrap();
    stream
}

pub(crate) fn message_of(request: &Push) -> Value {
    request.json()["params"]["message"].take()
}

pub(crate) async fn accept(request: Push, result: &Value) {
    request.respond(200, &[], &json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string()).await;
}

pub(crate) async fn refuse(request: Push, refusal: Refusal) {
    request.respond(200, &[], &rpc::response(None, Dialect::V03, Err::<(), _>(refusal))).await;
}

/// The hub's end of a WebSocket. It answers pings only while a test has it read.
pub(crate) struct Subscriber(WebSocketStream<TcpStream>);

impl Subscriber {
    pub(crate) async fn notify(&mut self, method: &str, params: impl Serialize) {
        self.0.send(Message::text(rpc::notification(method, params))).await.unwrap();
    }

    /// Says goodbye, and tells whether the follower did too.
    pub(crate) async fn close(mut self) -> bool {
        self.0.close(None).await.unwrap();
        matches!(self.0.next().await, Some(Ok(Message::Close(_))))
    }

    /// Answers pings until the follower hangs up.
    pub(crate) async fn idle(mut self) {
        while let Some(Ok(_)) = self.0.next().await {}
    }

    /// Answers the next call with `result`, and gives its params.
    async fn grant(&mut self, result: Value) -> Value {
        loop {
            let frame = within_deadline("a call", self.0.next()).await.unwrap().unwrap();
            let Message::Text(call) = frame else { continue };
            let mut call: Value = serde_json::from_str(&call).unwrap();
            let answer = json!({"jsonrpc": "2.0", "id": call["id"], "result": result});
            self.0.send(Message::text(answer.to_string())).await.unwrap();
            return call["params"].take();
        }
    }
}
