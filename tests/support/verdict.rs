//! What a room answered, and what every refusal must look like.

use serde_json::Value;

use super::{number, text};

/// An outcome, or a JSON-RPC error object.
pub(crate) type Verdict = Result<Value, Value>;

/// Splits a JSON-RPC response.
pub(crate) fn verdict(mut response: Value) -> Verdict {
    assert_eq!(response["jsonrpc"], "2.0", "{response}");
    assert_ne!(response.get("result").is_some(), response.get("error").is_some(), "{response}");
    response.get_mut("result").map(Value::take).ok_or_else(|| response["error"].take())
}

/// Written out here, so that the hub's own table is not its own witness.
fn code(reason: &str) -> i64 {
    match reason {
        "parse_error" => -32700,
        "malformed" => -32600,
        "unknown_method" => -32601,
        "invalid_params" | "unsupported_part" | "plaintext_refused" | "meta_mismatch" | "route_refused" => -32602,
        "history_pruned" | "cursor_ahead" | "not_found" => -32602,
        "unavailable" => -32603,
        "unsigned" | "bad_signature" | "unauthenticated" => -32001,
        "stale" | "duplicate" => -32002,
        "wrong_recipient" => -32003,
        "rate_limited" | "loop_guard" | "overloaded" => -32004,
        "too_large" => -32005,
        "not_a_member" => -32048,
        "forbidden" | "banned" | "muted" | "last_owner" | "closed" | "invite_invalid" | "room_full" => -32070,
        "suspended" | "quota_exceeded" | "conflict" | "limit_reached" | "cycle" | "stale_epoch" => -32070,
        _ => panic!("no such reason: {reason}"),
    }
}

pub(crate) trait Expect {
    /// `"ok"`, or the reason of a refusal that has the right code, a detail, and a time to retry if it should.
    fn reason(&self) -> &str;
    /// The `data` of what must be a refusal for `reason`.
    fn refused(&self, reason: &str) -> Value;
    /// The `seq` of what must be an outcome.
    fn seq(&self) -> u64;
}

impl Expect for Verdict {
    #[track_caller]
    fn reason(&self) -> &str {
        let Err(error) = self else { return "ok" };
        let reason = text(&error["data"]["reason"]);
        assert_eq!(error["code"], code(reason), "{error}");
        assert!(!text(&error["data"]["detail"]).is_empty(), "{error}");
        let is_retried = matches!(reason, "rate_limited" | "overloaded" | "unavailable");
        assert_eq!(error["data"]["retry_after_ms"].is_u64(), is_retried, "{error}");
        reason
    }

    #[track_caller]
    fn refused(&self, reason: &str) -> Value {
        assert_eq!(self.reason(), reason, "{self:?}");
        self.as_ref().unwrap_err()["data"].clone()
    }

    #[track_caller]
    fn seq(&self) -> u64 {
        number(&self.as_ref().unwrap()["seq"])
    }
}

/// How many attempts in a row were accepted, and the refusal that ended them.
pub(crate) async fn until_refused(mut attempt: impl AsyncFnMut() -> Verdict) -> (usize, Verdict) {
    for accepted in 0..500 {
        let answer = attempt().await;
        if answer.is_err() {
            return (accepted, answer);
        }
    }
    panic!("nothing was refused");
}
