//! One logged-in WebSocket connection to a hub.
//!
//! It starts as a request of the HTTP client, so that certificates and proxies are the same for both.

use futures_util::{SinkExt as _, StreamExt as _};
use reqwest::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use reqwest::{Method, StatusCode, Upgraded};
use roomhub_protocol::message::rpc::{self, Frame};
use roomhub_protocol::message::session::{self, Challenge, Login};
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::value::RawValue;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Message, Utf8Bytes};

use crate::client::decode;
use crate::http::{Http, MAX_ANSWER_BYTES};
use crate::{Client, Error, Origin, Timing};

pub(crate) struct Socket {
    stream: WebSocketStream<Upgraded>,
    hub: Origin,
    timing: Timing,
}

/// What a live connection brings.
pub(crate) enum Heard {
    Notification {
        method: String,
        params: Box<RawValue>,
    },
    /// A ping or a pong: the hub is there and has nothing to say.
    Heartbeat,
}

impl Socket {
    /// Connects and logs in.
    pub(crate) async fn open(client: &Client, http: &Http) -> Result<Self, Error> {
        let key = generate_key();
        let request = http
            .request(Method::GET, "/ws")
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, &key);
        let response = http.send(request).await?;
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return Err(http.rejection(&response));
        }
        if response
            .headers()
            .get(SEC_WEBSOCKET_ACCEPT)
            .is_none_or(|accept| *accept != derive_accept_key(key.as_bytes()))
        {
            return Err(Error::unexpected(http.origin(), "its WebSocket handshake answers another request"));
        }
        let connection = response.upgrade().await.map_err(|error| http.failure(&error))?;
        let config =
            WebSocketConfig::default().max_message_size(Some(MAX_ANSWER_BYTES)).max_frame_size(Some(MAX_ANSWER_BYTES));
        let stream = WebSocketStream::from_raw_socket(connection, Role::Client, Some(config)).await;

        let mut socket = Self { stream, hub: http.origin().clone(), timing: client.timing };
        let Challenge { challenge } = socket.challenge().await?;
        let login = Login::sign(&client.identity, &challenge, socket.hub.as_str());
        socket.call::<IgnoredAny>(session::AUTH, login).await?;
        Ok(socket)
    }

    async fn challenge(&mut self) -> Result<Challenge, Error> {
        loop {
            match self.listen().await? {
                Heard::Notification { method, params } if method == session::CHALLENGE => {
                    return decode(&self.hub, params.get());
                }
                _ => {}
            }
        }
    }

    /// Makes a call and waits for its answer. Only for use before a subscription delivers: it drops notifications.
    pub(crate) async fn call<T: DeserializeOwned>(&mut self, method: &str, params: impl Serialize) -> Result<T, Error> {
        self.send(Message::text(rpc::request(1, method, params))).await?;
        loop {
            let Some(text) = self.receive().await? else { continue };
            let frame: Frame = decode(&self.hub, text.as_str())?;
            if frame.method.is_none() {
                return decode(&self.hub, frame.verdict()?.get());
            }
        }
    }

    /// Waits for the hub's next sign of life.
    pub(crate) async fn listen(&mut self) -> Result<Heard, Error> {
        let Some(text) = self.receive().await? else { return Ok(Heard::Heartbeat) };
        match decode(&self.hub, text.as_str())? {
            Frame { method: Some(method), params: Some(params), .. } => {
                Ok(Heard::Notification { method: method.into(), params: params.to_owned() })
            }
            _ => Err(Error::unexpected(&self.hub, "an answer to no call")),
        }
    }

    /// The next message's text, or `None` for a ping or pong. A peer that is gone says nothing, so silence is probed.
    async fn receive(&mut self) -> Result<Option<Utf8Bytes>, Error> {
        let next = match timeout(self.timing.ping_after, self.stream.next()).await {
            Ok(next) => next,
            Err(_) => {
                self.send(Message::Ping(Default::default())).await?;
                let answer = timeout(self.timing.answer_within, self.stream.next()).await;
                answer.map_err(|_| Error::interrupted(&self.hub, "no answer to a ping"))?
            }
        };
        if let Some(Ok(Message::Close(_))) = next {
            // Sends the answer to it, which the library has only queued.
            timeout(self.timing.answer_within, self.stream.flush()).await.ok();
        }
        match next {
            Some(Ok(Message::Text(text))) => Ok(Some(text)),
            Some(Ok(Message::Close(Some(close)))) => {
                Err(Error::interrupted(&self.hub, format_args!("closed with code {}", close.code)))
            }
            Some(Ok(Message::Close(None))) | None => Err(Error::interrupted(&self.hub, "closed")),
            Some(Ok(_)) => Ok(None),
            Some(Err(error)) => Err(Error::interrupted(&self.hub, error)),
        }
    }

    async fn send(&mut self, message: Message) -> Result<(), Error> {
        self.stream.send(message).await.map_err(|error| Error::interrupted(&self.hub, error))
    }
}
