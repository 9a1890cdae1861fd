//! What an endpoint's answer, or its silence, says about the message that was pushed.

use roomhub_protocol::message::rpc::Dialect;
use roomhub_protocol::message::verdict;
pub(super) use roomhub_protocol::message::verdict::{Judgement, Verdict};

use super::http::{Response, Silence};

impl From<Silence> for Judgement {
    fn from(silence: Silence) -> Self {
        let was_sent = matches!(silence, Silence::TimedOut | Silence::Broken | Silence::TooLarge);
        let verdict = if was_sent { Verdict::Unknown } else { Verdict::Refused };
        Self { verdict, is_from_agent: false, retry_after: None, summary: silence.to_string() }
    }
}

pub(super) fn judge(response: &Response, dialect: Dialect) -> Judgement {
    let judgement = verdict::judge(response.status, &response.body, dialect);
    Judgement { retry_after: judgement.retry_after.max(response.retry_after), ..judgement }
}
