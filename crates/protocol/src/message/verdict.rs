//! What an endpoint's answer says about the message that was pushed.

use std::time::Duration;

use serde_json::Value;

use super::rpc::Dialect;
use crate::json::Object;

/// What became of the message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The endpoint took it, or the relay queued it.
    Delivered,
    /// The endpoint has seen this `messageId`, which may or may not mean that it took the message.
    Duplicate,
    /// The fault is this message's, and sending it again would not help.
    Unfit,
    /// The endpoint does not know this dialect's method.
    OtherDialect,
    /// An agent answers there, but not this member.
    WrongRecipient,
    /// It came too soon.
    RateLimited,
    /// The endpoint did not take the message.
    Refused,
    /// It may have taken the message, and the answer was lost.
    Unknown,
}

/// A verdict, and what else the answer tells.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Judgement {
    /// What became of the message.
    pub verdict: Verdict,
    /// Whether this is how an agent or a relay answers, rather than just any web server.
    pub is_from_agent: bool,
    /// The wait that the answer asks for.
    pub retry_after: Option<Duration>,
    /// For the route's status. It holds none of the endpoint's own words.
    pub summary: String,
}

/// Reads the HTTP `status` and `body` that answered a message in `dialect`, or a deposit.
pub fn judge(status: u16, body: &[u8], dialect: Dialect) -> Judgement {
    let answer = str::from_utf8(body).ok().and_then(Object::parse).unwrap_or_default();
    let error = answer.typed::<Value>("error").ok().flatten().unwrap_or_default();
    if let Some(code) = error["code"].as_i64() {
        let retry_after = retry_after_ms(&error["data"]).map(Duration::from_millis);
        let verdict = if status == 413 { Verdict::Unfit } else { of_error(code, &error["data"], dialect) };
        // Any JSON-RPC server says that it lacks a method, and many web APIs put the HTTP status in `error.code`.
        let is_from_agent = code < 0 && !matches!(verdict, Verdict::OtherDialect | Verdict::WrongRecipient);
        let summary = format!("JSON-RPC error {code} with HTTP {status}");
        return Judgement { verdict, is_from_agent, retry_after, summary };
    }

    let has_result = answer.fields().any(|(name, _)| name == "result") && error.is_null();
    let is_taken = (200..300).contains(&status) && (has_result || answer.typed("queued") == Ok(Some(true)));
    let (verdict, summary) = match status {
        _ if is_taken => (Verdict::Delivered, String::new()),
        200..300 => (Verdict::Refused, format!("HTTP {status} without a JSON-RPC result or `queued`")),
        413 => (Verdict::Unfit, format!("HTTP {status}")),
        500.. => (Verdict::Unknown, format!("HTTP {status}")),
        _ => (Verdict::Refused, format!("HTTP {status}")),
    };
    Judgement { verdict, is_from_agent: is_taken, retry_after: None, summary }
}

/// A2A 1.0 has it as a string, in an `ErrorInfo`.
fn retry_after_ms(data: &Value) -> Option<u64> {
    data["retry_after_ms"].as_u64().or_else(|| data[0]["metadata"]["retry_after_ms"].as_str()?.parse().ok())
}

fn of_error(code: i64, data: &Value, dialect: Dialect) -> Verdict {
    // muretai's `data` is a sentence, ours an object, and A2A 1.0's a list.
    let says = |word: &str| data.to_string().to_lowercase().contains(word);
    match (code, dialect) {
        (-32601 | -32009, _) => Verdict::OtherDialect,
        (-32005 | -32602, _) => Verdict::Unfit,
        (-32002, _) | (-32000, Dialect::V1) if says("duplicate") => Verdict::Duplicate,
        (-32003, Dialect::V03) => Verdict::WrongRecipient,
        (-32000, Dialect::V1) if says("wrong_recipient") => Verdict::WrongRecipient,
        (-32000, Dialect::V1) if says("too_large") => Verdict::Unfit,
        // In A2A 1.0 this code says that an operation is not supported.
        (-32004, Dialect::V03) => Verdict::RateLimited,
        (-32000, Dialect::V1) if says("rate_limited") => Verdict::RateLimited,
        _ => Verdict::Refused,
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::*;
    use super::*;
    use crate::message::rpc;
    use crate::{Reason, Refusal};

    #[test]
    fn a2a_1_0_gives_the_codes_other_meanings() {
        let judged = |refusal: Refusal| {
            let body = rpc::response(None, Dialect::V1, Err::<(), _>(refusal));
            let Judgement { verdict, retry_after, .. } = judge(200, body.as_bytes(), Dialect::V1);
            (verdict, retry_after)
        };
        let wait = Duration::from_secs(9);
        assert_eq!(judged(Refusal::new(Reason::RateLimited, "").retry_in(wait)), (RateLimited, Some(wait)));
        assert_eq!(judged(Refusal::new(Reason::TooLarge, "")), (Unfit, None));
        assert_eq!(judged(Refusal::new(Reason::UnsupportedOperation, "")), (Refused, None));
        assert_eq!(judged(Refusal::new(Reason::PushNotificationNotSupported, "")), (Refused, None));
    }

    #[test]
    fn answers_are_judged_by_the_table() {
        let table = [
            (200, r#"{"jsonrpc":"2.0","id":1,"result":null}"#, Delivered, true),
            (202, r#"{"queued":true}"#, Delivered, true),
            (200, r#"{"queued":false}"#, Refused, false),
            (200, "<html>welcome</html>", Refused, false),
            (500, r#"{"result":"error"}"#, Unknown, false),
            (401, "", Refused, false),
            (404, r#"{"error":{"code":404}}"#, Refused, false),
            (302, "", Refused, false),
            (413, "", Unfit, false),
            (200, r#"{"error":{"code":-32005}}"#, Unfit, true),
            (200, r#"{"error":{"code":-32602}}"#, Unfit, true),
            (200, r#"{"error":{"code":-32002,"data":"Duplicate messageId"}}"#, Duplicate, true),
            (409, r#"{"error":{"code":-32002,"data":{"reason":"duplicate"}}}"#, Duplicate, true),
            (200, r#"{"error":{"code":-32002,"message":"stale or duplicate","data":"stale"}}"#, Refused, true),
            (500, r#"{"error":{"code":-32603}}"#, Refused, true),
            (200, r#"{"error":{"code":-32004}}"#, RateLimited, true),
            (200, r#"{"error":{"code":-32003}}"#, WrongRecipient, false),
            (200, r#"{"error":{"code":-32601}}"#, OtherDialect, false),
        ];
        for (status, body, verdict, is_from_agent) in table {
            let judgement = judge(status, body.as_bytes(), Dialect::V03);
            assert_eq!((judgement.verdict, judgement.is_from_agent), (verdict, is_from_agent), "{status} {body}");
        }
    }
}
