//! What a member can show to others when a room's log has changed behind them.

use std::num::NonZeroU32;

use roomhub_protocol::room::op::{Op, Read};
use roomhub_protocol::room::page::{Head, Page};
use roomhub_protocol::{Did, Reason};
use serde::{Deserialize, Serialize};

use crate::{Breach, Cursor, Error, Room};

/// Two heads that one room signed: the one that was remembered, and the one that goes against it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Heads {
    /// Who signed both.
    pub room: Did,
    /// From before the change.
    pub earlier: Head,
    /// After a fork, for the same entry unless the hub withholds that one. After a rollback, the log's end, and
    /// `None` if the hub withholds it.
    pub later: Option<Head>,
}

impl Heads {
    /// Whether the room signed two different logs of the same length. That needs nobody's word but the room's.
    pub fn prove_fork(&self) -> bool {
        let disagrees = |later: &Head| later.seq == self.earlier.seq && later.hash != self.earlier.hash;
        self.earlier.verifies(self.room) && self.later.iter().any(|later| disagrees(later) && later.verifies(self.room))
    }
}

impl Room {
    /// `error`, with the heads that show it when it means that the log has changed behind `cursor`.
    pub(crate) async fn with_heads(&self, cursor: &Cursor, error: Error) -> Error {
        match (error, cursor.head()) {
            (Error::Untrusted(Breach::Forked(mut heads)), _) if !heads.prove_fork() => {
                let rival = self.head_at(heads.earlier.seq).await.filter(|rival| rival.hash != heads.earlier.hash);
                heads.later = rival.or(heads.later);
                Breach::Forked(heads).into()
            }
            // "Ahead of the log" is a mistake for a number that somebody typed, but not for a head that the room signed.
            (Error::Refused(refusal), Some(earlier)) if refusal.reason == Reason::CursorAhead => {
                let later = match refusal.data.get("last_seq").and_then(|seq| seq.as_u64()) {
                    Some(last_seq) => self.head_at(last_seq).await,
                    None => None,
                };
                Breach::RolledBack(Heads { room: self.address.did, earlier: earlier.clone(), later }.into()).into()
            }
            (error, _) => error,
        }
    }

    async fn head_at(&self, seq: u64) -> Option<Head> {
        let read = Op::Read(Read { after: Some(seq.checked_sub(1)?), limit: Some(NonZeroU32::MIN), wait: None });
        let Page::<String> { head, .. } = serde_json::from_str(&self.without_retries().ask(&read).await.ok()?).ok()?;
        (head.seq == seq && head.verifies(self.address.did)).then_some(head)
    }
}
