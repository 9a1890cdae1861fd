//! A bounded memory of recent refusals, so that an operator can tell what became of a message. It holds no text.

use std::borrow::Cow;
use std::collections::VecDeque;

use parking_lot::Mutex;
use roomhub_protocol::{Did, Reason, Refusal};
use serde::{Deserialize, Serialize};

use crate::clock;

const REMEMBERED: usize = 20_000;
/// The most that are shown for one message.
const SHOWN: usize = 20;

/// Which message was refused.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Subject {
    pub room: Did,
    /// The hash of its `messageId`, as in a receipt.
    pub id: [u8; 16],
    pub from: Option<Did>,
}

#[derive(Debug, Clone, Serialize, Deserialize, utoipa::ToSchema)]
pub(crate) struct Refused {
    /// Epoch milliseconds.
    at: u64,
    /// Who the message said it was from. It may not have been.
    from: Option<Did>,
    #[schema(value_type = String)]
    reason: Reason,
    #[schema(value_type = String)]
    detail: Cow<'static, str>,
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Refusals(Mutex<VecDeque<(Did, [u8; 16], Refused)>>);

impl Refusals {
    pub(crate) fn remember(&self, Subject { room, id, from }: Subject, refusal: &Refusal) {
        let refused = Refused { at: clock::now_ms(), from, reason: refusal.reason, detail: refusal.detail.clone() };
        let mut recent = self.0.lock();
        if recent.len() == REMEMBERED {
            recent.pop_front();
        }
        recent.push_back((room, id, refused));
    }

    /// The latest refusals of one message on this node, newest first.
    pub(crate) fn of(&self, room: Did, id: [u8; 16]) -> Vec<Refused> {
        let recent = self.0.lock();
        let same = recent.iter().rev().filter(|refused| refused.1 == id && refused.0 == room);
        same.take(SHOWN).map(|(.., refused)| refused.clone()).collect()
    }
}

/// The latest among several nodes' refusals of one message, newest first.
pub(crate) fn latest_refusals(lists: Vec<Vec<Refused>>) -> Vec<Refused> {
    let mut all = lists.concat();
    all.sort_by_key(|refused| std::cmp::Reverse(refused.at));
    all.truncate(SHOWN);
    all
}
