//! The JSON-RPC around a message, in A2A's two spellings.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::{self, JsonError, Object};
use crate::{Reason, Refusal};

/// The method by which muretai's clients redeem an invite. It is also the text that they sign.
pub const CLAIM: &str = "onboard/claim";

/// The two ways to write the same signed message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// A2A 0.3 and muretai: `message/send`, with `kind` tags.
    V03,
    /// A2A 1.0: `SendMessage`, without them.
    V1,
}

impl Dialect {
    /// The method that sends a message.
    pub fn send_method(self) -> &'static str {
        match self {
            Self::V03 => "message/send",
            Self::V1 => "SendMessage",
        }
    }
}

/// A request as it arrived.
#[derive(Debug)]
pub struct Request<'a> {
    /// To be echoed in the answer. A notification has none.
    pub id: Option<&'a RawValue>,
    /// Empty when there is none.
    pub method: Cow<'a, str>,
    /// Not yet looked at.
    pub params: Option<&'a RawValue>,
}

impl<'a> Request<'a> {
    /// Reads an HTTP body or a WebSocket message.
    pub fn parse(body: &'a [u8]) -> Result<Self, JsonError> {
        Self::of(&Object::strict(body)?)
    }

    /// Reads only enough to refuse a request: up to its `id` and `method`, which mostly come before its `params`.
    pub fn skim(body: &'a [u8]) -> Option<Self> {
        Self::of(&Object::start(str::from_utf8(body).ok()?, &["id", "method"])?).ok()
    }

    fn of(request: &Object<'a>) -> Result<Self, JsonError> {
        if request.get("id").is_some_and(|id| id.get().len() > super::MAX_ID_BYTES + r#""""#.len()) {
            return Err(JsonError::LongId);
        }
        let method = request.get("method").and_then(json::string).unwrap_or_default();
        let is_notification = !method.is_empty() && request.fields().all(|(name, _)| name != "id");
        let id = request.get("id").or((!is_notification).then_some(RawValue::NULL));
        Ok(Self { id, method, params: request.get("params") })
    }

    /// The dialect to answer in. A2A 1.0's methods are the ones that start with a capital.
    pub fn dialect(&self) -> Dialect {
        if self.method.starts_with(|first: char| first.is_ascii_uppercase()) { Dialect::V1 } else { Dialect::V03 }
    }

    /// Whether the method sends a message, in either dialect.
    pub fn is_send(&self) -> bool {
        self.method == self.dialect().send_method()
    }

    /// `params`, which must be an object.
    pub fn params(&self) -> Result<Object<'a>, Refusal> {
        let params = self.params.and_then(|params| Object::parse(params.get()));
        params.ok_or_else(|| Refusal::new(Reason::InvalidParams, "`params` must be an object"))
    }

    /// The refusal for a method that a room does not serve.
    pub fn unsupported(&self) -> Refusal {
        match self.method.as_ref() {
            "GetTask" | "CancelTask" | "tasks/get" | "tasks/cancel" => {
                Refusal::new(Reason::TaskNotFound, "a room answers each message at once and keeps no tasks")
            }
            "SendStreamingMessage"
            | "SubscribeToTask"
            | "ListTasks"
            | "GetExtendedAgentCard"
            | "message/stream"
            | "tasks/resubscribe" => {
                Refusal::new(Reason::UnsupportedOperation, "send a plain message, and follow the room at /ws")
            }
            "CreateTaskPushNotificationConfig"
            | "GetTaskPushNotificationConfig"
            | "ListTaskPushNotificationConfigs"
            | "DeleteTaskPushNotificationConfig"
            | "tasks/pushNotificationConfig/set"
            | "tasks/pushNotificationConfig/get"
            | "tasks/pushNotificationConfig/list"
            | "tasks/pushNotificationConfig/delete" => {
                Refusal::new(Reason::PushNotificationNotSupported, "set a route with the `route` operation")
            }
            _ => Refusal::new(Reason::UnknownMethod, "send a message with `message/send` or `SendMessage`"),
        }
    }
}

impl From<JsonError> for Refusal {
    fn from(error: JsonError) -> Self {
        match error {
            JsonError::NotAnObject => {
                Self::new(Reason::Malformed, "send one request, as an object; there are no batches")
            }
            JsonError::LongId => Self::new(Reason::Malformed, error.to_string()),
            _ => Self::new(Reason::ParseError, error.to_string()),
        }
    }
}

/// Refuses the value of an `A2A-Version` header unless it is empty or names a dialect. A patch number does not count.
pub fn check_version(asked: &[u8]) -> Result<(), Refusal> {
    let mut numbers = asked.trim_ascii().split(|byte| *byte == b'.');
    match (numbers.next(), numbers.next()) {
        (Some(b""), None) | (Some(b"0"), Some(b"3")) | (Some(b"1"), Some(b"0")) => Ok(()),
        _ => Err(Refusal::new(Reason::VersionNotSupported, "set `A2A-Version` to 1.0 or 0.3")),
    }
}

/// `params.message`, which must be an object.
pub fn message_in<'a>(params: &Object<'a>) -> Result<Object<'a>, Refusal> {
    let message = params.get("message").and_then(|message| Object::parse(message.get()));
    message.ok_or_else(|| Refusal::new(Reason::InvalidParams, "`params.message` must be an object"))
}

/// `{"message": …}`: the params of a send, and the result of a `SendMessage`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Wrapped<M> {
    /// The A2A message.
    pub message: M,
}

#[derive(Serialize)]
struct Call<'a, P> {
    jsonrpc: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<u64>,
    method: &'a str,
    params: P,
}

/// A request that expects an answer under `id`.
pub fn request(id: u64, method: &str, params: impl Serialize) -> String {
    json::text(&Call { jsonrpc: "2.0", id: Some(id), method, params })
}

/// A request that expects none.
pub fn notification(method: &str, params: impl Serialize) -> String {
    json::text(&Call { jsonrpc: "2.0", id: None, method, params })
}

/// The answer to the request that had `id`.
pub fn response(id: Option<&RawValue>, dialect: Dialect, verdict: Result<impl Serialize, Refusal>) -> String {
    #[derive(Serialize)]
    struct Response<'a, R> {
        jsonrpc: &'a str,
        id: Option<&'a RawValue>,
        #[serde(skip_serializing_if = "Option::is_none")]
        result: Option<R>,
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<Value>,
    }

    let error = verdict.as_ref().err().map(|refusal| refusal.to_error(dialect));
    json::text(&Response { jsonrpc: "2.0", id, result: verdict.ok(), error })
}

/// Anything that a hub sends to a client: an answer when it has an `id`, else a notification.
#[derive(Debug, Deserialize)]
pub struct Frame<'a> {
    /// Of the request that this answers.
    pub id: Option<u64>,
    /// Of a notification.
    #[serde(borrow)]
    pub method: Option<Cow<'a, str>>,
    /// Of a notification.
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    error: Option<Value>,
}

impl<'a> Frame<'a> {
    /// An answer's result or refusal.
    pub fn verdict(&self) -> Result<&'a RawValue, Refusal> {
        self.result.ok_or_else(|| Refusal::from_error(self.error.as_ref().unwrap_or(&Value::Null)))
    }
}
