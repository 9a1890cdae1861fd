//! An agent or a relay on loopback. Each request waits for the test to say how it is answered.

use std::collections::HashMap;
use std::net::SocketAddr;

use roomhub_protocol::keys::sealed::Deposit;
use roomhub_protocol::message::rpc::Dialect;
use serde::Deserialize as _;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::session::verify_delivery;
use super::{HeldPort, Member, Room, within_deadline};

pub(crate) struct Endpoint {
    /// Its origin.
    pub(crate) url: String,
    pub(crate) address: SocketAddr,
    pushes: mpsc::UnboundedReceiver<Push>,
    serving: JoinSet<()>,
    held_while_down: Option<HeldPort>,
}

impl Endpoint {
    pub(crate) fn new() -> Self {
        Self::on(HeldPort::any())
    }

    fn on(port: HeldPort) -> Self {
        let address = port.address();
        let (arrived, pushes) = mpsc::unbounded_channel();
        let mut serving = JoinSet::new();
        serving.spawn(serve(port.listen(), arrived));
        Self { url: format!("http://{address}"), address, pushes, serving, held_while_down: None }
    }

    /// Refuses connections until it comes up again.
    pub(crate) async fn go_down(&mut self) {
        self.serving.shutdown().await;
        self.held_while_down = Some(HeldPort::at(self.address).unwrap());
    }

    pub(crate) fn come_up(&mut self) {
        *self = Self::on(self.held_while_down.take().expect("the endpoint is down"));
    }

    pub(crate) async fn next(&mut self) -> Push {
        within_deadline("a push", self.pushes.recv()).await.unwrap()
    }

    /// How many requests have come that the test has not looked at.
    pub(crate) fn waiting(&self) -> usize {
        self.pushes.len()
    }

    /// Accepts the next push as an agent does, and gives its message, verified as from `room` to `member`.
    pub(crate) async fn take(&mut self, room: &Room, member: &Member) -> Value {
        let push = self.next().await;
        let message = push.message(room, member);
        push.accept().await;
        message
    }
}

/// One request. Dropping it breaks the connection, and keeping it leaves the sender waiting.
#[derive(Debug)]
pub(crate) struct Push {
    /// The method and the target, as in `POST /send`.
    pub(crate) line: String,
    /// By lower-case name.
    pub(crate) headers: HashMap<String, String>,
    pub(crate) body: String,
    /// The body, for when it is not text.
    pub(crate) bytes: Vec<u8>,
    pub(crate) stream: TcpStream,
}

impl Push {
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// The message in a direct push, verified as from `room` to `member`.
    pub(crate) fn message(&self, room: &Room, member: &Member) -> Value {
        message_in(self.json(), room, member)
    }

    /// The message in a deposit, opened by `member` and verified as from `room`.
    pub(crate) fn unseal(&self, room: &Room, member: &Member) -> Value {
        let deposit = Deposit::deserialize(self.json()).unwrap();
        assert_eq!((deposit.from, deposit.to), (room.did, member.did));
        let signed = format!("{}|{}|{}|{}", deposit.to, deposit.from, deposit.id, deposit.blob);
        assert!(room.did.verifies(signed.as_bytes(), &deposit.sig));
        let request = member.key.pair_key(deposit.from_enc).unwrap().open(&deposit.blob).unwrap();
        message_in(serde_json::from_slice(&request).unwrap(), room, member)
    }

    /// Answers with a JSON-RPC result that holds an inline reply.
    pub(crate) async fn accept(self) {
        let parts = json!([{"kind": "text", "text": "an inline reply"}]);
        let reply = json!({"kind": "message", "role": "agent", "messageId": "reply", "parts": parts});
        let response = json!({"jsonrpc": "2.0", "id": self.json()["id"], "result": reply});
        self.respond(200, &[], &response.to_string()).await;
    }

    /// Answers with a JSON-RPC error.
    pub(crate) async fn refuse(self, code: i32, data: Value) {
        let error = json!({"code": code, "message": "refused", "data": data});
        let response = json!({"jsonrpc": "2.0", "id": self.json()["id"], "error": error});
        self.respond(200, &[], &response.to_string()).await;
    }

    /// Answers as a relay that took the deposit.
    pub(crate) async fn queue(self) {
        self.respond(200, &[], r#"{"queued":true}"#).await;
    }

    /// `headers` are whole lines.
    pub(crate) async fn respond(mut self, status: u16, headers: &[&str], body: &str) {
        let length = format!("Content-Length: {}", body.len());
        let usual = ["Content-Type: application/json", "Connection: close", &length];
        let response = format!("HTTP/1.1 {status} Status\r\n{}\r\n\r\n{body}", [&usual, headers].concat().join("\r\n"));
        // The sender may have hung up, which is its right.
        let _ = self.stream.write_all(response.as_bytes()).await;
    }
}

fn message_in(mut request: Value, room: &Room, member: &Member) -> Value {
    let dialect = match request["method"].as_str() {
        Some("message/send") => Dialect::V03,
        Some("SendMessage") => Dialect::V1,
        _ => panic!("not a request to send a message: {request}"),
    };
    let message = request["params"]["message"].take();
    verify_delivery(&message, dialect, room, member);
    message
}

async fn serve(listener: TcpListener, arrived: mpsc::UnboundedSender<Push>) {
    let mut reading = JoinSet::new();
    while let Ok((stream, _)) = listener.accept().await {
        let arrived = arrived.clone();
        reading.spawn(async move { arrived.send(read_request(stream).await?).ok() });
    }
}

async fn read_request(stream: TcpStream) -> Option<Push> {
    let mut lines = BufReader::new(stream).lines();
    let line = lines.next_line().await.ok()??.rsplit_once(' ')?.0.to_owned();
    let mut headers = HashMap::new();
    while let Some((name, value)) = lines.next_line().await.ok()??.split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut reader = lines.into_inner();
    let mut body = vec![0; headers.get("content-length").map_or(Some(0), |length| length.parse().ok())?];
    reader.read_exact(&mut body).await.ok()?;
    Some(Push { line, headers, body: String::from_utf8_lossy(&body).into(), bytes: body, stream: reader.into_inner() })
}
