//! How a command's failure reaches a script: an exit status for each kind, and with `--json` one line of JSON.

use std::process::ExitCode;

use roomhub_client::work::DealError;
use roomhub_client::{Error, NameError};
use roomhub_protocol::{Reason, Refusal, json};
use serde::Serialize;
use serde_json::json;

use super::output::{self, Output};

/// What a script can do something about. Each is its exit status; 2 is also that of wrong arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Failed = 1,
    Usage = 2,
    /// Nothing changed, and the same command would be refused again.
    Refused = 3,
    /// Nothing changed; try again later.
    Unavailable = 4,
    Unconfirmed = 5,
    Untrusted = 6,
    NotAllReached = 7,
}

/// Part of a group did not get a post.
#[derive(Debug, thiserror::Error)]
#[error("{missed} of {members} other members did not get it; to try again, repeat the command with --id {message_id}")]
pub(super) struct NotAllReached {
    pub(super) missed: usize,
    pub(super) members: usize,
    pub(super) message_id: String,
}

/// Writes `error` to stderr, and gives the exit status.
pub(super) fn report(error: &anyhow::Error, output: Output) -> ExitCode {
    let (kind, cause) = (kind_of(error), error.downcast_ref::<Error>());
    let heads = cause.and_then(Error::heads);
    if output.json {
        let mut fields = json!({"kind": kind, "message": format!("{error:#}")});
        if let Some(reason) = cause.and_then(Error::reason).or(error.downcast_ref().map(|it: &Refusal| it.reason)) {
            fields["reason"] = reason.to_string().into();
        }
        if let Some(Error::Unconfirmed { message_id, .. }) = cause {
            fields["messageId"] = message_id.as_str().into();
        }
        if let Some(heads) = heads {
            fields["heads"] = json::value(heads);
        }
        output::warn(json!({"error": fields}));
    } else {
        output::warn(format_args!("{error:#}"));
        if let Some(heads) = heads {
            output::warn(format_args!("Keep these heads, which the room signed, as proof: {}", json::text(heads)));
            output::warn(super::resync::ADVICE);
        }
    }
    ExitCode::from(kind as u8)
}

fn kind_of(error: &anyhow::Error) -> Kind {
    match error.downcast_ref::<Error>() {
        Some(Error::Untrusted(_)) => Kind::Untrusted,
        Some(Error::Unconfirmed { .. }) => Kind::Unconfirmed,
        Some(Error::BadAddress(_)) => Kind::Usage,
        Some(passing) if passing.retry_after().is_some() => Kind::Unavailable,
        Some(Error::Refused(_) | Error::InviteGone | Error::NoSuchRoom(_) | Error::ClockOff { .. }) => Kind::Refused,
        Some(Error::NotAdmitted) => Kind::Refused,
        Some(_) => Kind::Failed,
        None if error.is::<NameError>() => Kind::Usage,
        None if error.downcast_ref().is_some_and(DealError::is_forgery) => Kind::Untrusted,
        None if error.is::<NotAllReached>() => Kind::NotAllReached,
        None => match error.downcast_ref::<Refusal>().map(|refusal| refusal.reason) {
            Some(Reason::BadSignature | Reason::MetaMismatch | Reason::Unsigned) => Kind::Untrusted,
            Some(_) => Kind::Refused,
            None => Kind::Failed,
        },
    }
}
