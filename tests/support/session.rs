//! A member's WebSocket.

use std::collections::VecDeque;

use futures_util::{SinkExt as _, StreamExt as _};
use roomhub_protocol::json::{self as wire, Object};
use roomhub_protocol::message::rpc::Dialect;
use roomhub_protocol::room::group;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message as Frame;
use tokio_tungstenite::{MaybeTlsStream, WebSocketStream};

use super::{Hub, Log, Member, Message, Room, Verdict, merged, now, number, text, verdict, within_deadline};

/// It reads from its socket only while a test waits for something.
pub(crate) struct Session {
    pub(crate) socket: WebSocketStream<MaybeTlsStream<TcpStream>>,
    pub(crate) challenge: String,
    /// Notifications that came while an answer was awaited.
    pub(crate) unread: VecDeque<Value>,
    answers: Vec<Value>,
    last_id: u64,
}

impl Session {
    /// A connection that has had its challenge.
    pub(crate) async fn connect(origin: &str) -> Self {
        Self::try_connect(origin).await.expect("the hub takes the connection")
    }

    pub(crate) async fn try_connect(origin: &str) -> Option<Self> {
        let url = format!("{}/ws", origin.replacen("http", "ws", 1));
        let connecting = tokio_tungstenite::connect_async_with_config(url, None, true);
        let (socket, _) = within_deadline("a WebSocket", connecting).await.ok()?;
        let mut session =
            Self { socket, challenge: String::new(), unread: VecDeque::new(), answers: Vec::new(), last_id: 0 };
        let greeting = session.receive().await.ok()?;
        assert_eq!(greeting["method"], "session/challenge");
        session.challenge = text(&greeting["params"]["challenge"]).into();
        Some(session)
    }

    /// A connection on which `member` has logged in.
    pub(crate) async fn of(hub: &Hub, member: &Member) -> Self {
        let mut session = Self::connect(&hub.url).await;
        assert_eq!(session.call("session/auth", session.login(member, &hub.url)).await, Ok(json!({})));
        session
    }

    /// As [`Session::of`], subscribed to `room`.
    pub(crate) async fn following(hub: &Hub, member: &Member, room: &Room, options: Value) -> Self {
        let mut session = Self::of(hub, member).await;
        session.subscribe(room, options).await.unwrap();
        session
    }

    /// The params of `session/auth`.
    pub(crate) fn login(&self, member: &Member, origin: &str) -> Value {
        let signed = format!("roomhub-listen:{}:{}:{origin}", member.did, self.challenge);
        json!({"did": member.did, "origin": origin, "sig": member.key.sign(signed.as_bytes())})
    }

    pub(crate) async fn subscribe(&mut self, room: &Room, options: Value) -> Verdict {
        self.call("room/subscribe", merged(json!({"room": room.did}), &options)).await
    }

    pub(crate) async fn send(&mut self, message: &Message) -> Verdict {
        self.call("message/send", json!({"message": message.json()})).await
    }

    pub(crate) async fn call(&mut self, method: &str, params: Value) -> Verdict {
        let id = self.ask(method, params).await;
        self.answer(id).await
    }

    /// Sends a request without waiting, and gives its id.
    pub(crate) async fn ask(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        let request = json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        self.socket.send(Frame::text(request.to_string())).await.unwrap();
        self.last_id
    }

    /// Sends a post for each text without waiting, and gives the requests' ids.
    pub(crate) async fn post_all(&mut self, author: &Member, room: &Room, texts: &[impl AsRef<str>]) -> Vec<u64> {
        let mut ids = Vec::new();
        for text in texts {
            ids.push(self.ask("message/send", json!({"message": author.message(room, text.as_ref()).json()})).await);
        }
        ids
    }

    /// Gives the id of a `read` that is waiting in the room for an entry after `after`.
    pub(crate) async fn start_waiting_read(&mut self, reader: &Member, room: &Room, after: u64) -> u64 {
        let read = reader.operation(room, "read", json!({"after": after, "wait": 60}));
        let id = self.ask("message/send", json!({"message": read.json()})).await;
        // A room takes one connection's requests in order, so this answer shows that it has seen the read.
        self.send(&reader.operation(room, "members", json!({}))).await.unwrap();
        id
    }

    pub(crate) async fn answer(&mut self, id: u64) -> Verdict {
        loop {
            if let Some(place) = self.answers.iter().position(|answer| answer["id"] == id) {
                return verdict(self.answers.swap_remove(place));
            }
            self.sort_next().await;
        }
    }

    /// The params of the next notification, which must be a `method`.
    pub(crate) async fn notified(&mut self, method: &str) -> Value {
        loop {
            if let Some(mut notification) = self.unread.pop_front() {
                assert_eq!(notification["method"], method, "{notification}");
                return notification["params"].take();
            }
            self.sort_next().await;
        }
    }

    /// Passes over deliveries until a subscription ends, and gives the reason.
    pub(crate) async fn ended(&mut self) -> Value {
        loop {
            if let Some(ending) = self.unread.iter().find(|notification| notification["method"] == "room/ended") {
                return ending["params"]["reason"].clone();
            }
            self.sort_next().await;
        }
    }

    /// Takes pages into `log` until it has the entry `seq`.
    pub(crate) async fn follow(&mut self, log: &mut Log, seq: u64) {
        while log.seq() < seq {
            log.absorb(&self.notified("room/page").await);
        }
    }

    /// The pages up to the entry `seq`.
    pub(crate) async fn log_until(&mut self, room: &Room, seq: u64) -> Log {
        let mut log = Log::new(room.did);
        self.follow(&mut log, seq).await;
        log
    }

    /// The next message in envelope form, verified as from `room` to `member`.
    pub(crate) async fn delivery(&mut self, room: &Room, member: &Member) -> Value {
        let message = self.notified("message/send").await["message"].take();
        verify_delivery(&message, Dialect::V03, room, member);
        message
    }

    /// Reads on until the hub closes the connection, and gives its code if it sent one.
    pub(crate) async fn closed(&mut self) -> Option<u16> {
        loop {
            match self.receive().await {
                Ok(frame) => self.sort(frame),
                Err(code) => return code,
            }
        }
    }

    /// The answers that have come and that nobody has waited for, by id.
    pub(crate) fn unclaimed(&self) -> impl Iterator<Item = (u64, Verdict)> {
        self.answers.iter().map(|answer| (number(&answer["id"]), verdict(answer.clone())))
    }

    /// The next text frame, or the code that the connection ended with.
    pub(crate) async fn receive(&mut self) -> Result<Value, Option<u16>> {
        let receiving = async {
            loop {
                match self.socket.next().await {
                    Some(Ok(Frame::Text(text))) => return Ok(serde_json::from_str(&text).unwrap()),
                    Some(Ok(Frame::Close(frame))) => return Err(frame.map(|frame| frame.code.into())),
                    Some(Ok(Frame::Ping(_) | Frame::Pong(_))) => {}
                    Some(Ok(other)) => panic!("the hub sends only text: {other:?}"),
                    Some(Err(_)) | None => return Err(None),
                }
            }
        };
        within_deadline("a frame from the hub", receiving).await
    }

    async fn sort_next(&mut self) {
        let frame = self.receive().await.expect("the connection stays open");
        self.sort(frame);
    }

    fn sort(&mut self, frame: Value) {
        if frame.get("method").is_some() { self.unread.push_back(frame) } else { self.answers.push(frame) }
    }
}

/// Checks the room's signature on a message in envelope form, and the author's proof in it.
pub(super) fn verify_delivery(message: &Value, dialect: Dialect, room: &Room, member: &Member) {
    let written = wire::text(message);
    let verified = group::verify(&Object::parse(&written).unwrap(), dialect, room.did, member.did, now());
    verified.unwrap_or_else(|refusal| panic!("{refusal}: {message}"));
}
