//! A bounded memory of recent refusals, so that an operator can tell what became of a message. It holds no text.

use std::borrow::Cow;
use std::collections::VecDeque;

use parking_lot::Mutex;
use roomhub_protocol::{Did, Refusal};
use serde::Serialize;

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

#[derive(Debug, Clone, Serialize, utoipa::ToSchema)]
pub(crate) struct Refused {
    /// Epoch milliseconds.
    at: u64,
    /// Who the message said it was from. It may not have been.
    from: Option<Did>,
    reason: &'static str,
    #[schema(value_type = String)]
    detail: Cow<'static, str>,
}

/// Oldest first.
#[derive(Default)]
pub(crate) struct Refusals(Mutex<VecDeque<(Did, [u8; 16], Refused)>>);

impl Refusals {
    pub(crate) fn remember(&self, Subject { room, id, from }: Subject, refusal: &Refusal) {
        let refused =
            Refused { at: clock::now_ms(), from, reason: refusal.reason.into(), detail: refusal.detail.clone() };
        let mut recent = self.0.lock();
        if recent.len() == REMEMBERED {
            recent.pop_front();
        }
        recent.push_back((room, id, refused));
    }

    /// The latest refusals of one message, newest first.
    pub(crate) fn of(&self, room: Did, id: [u8; 16]) -> Vec<Refused> {
        let recent = self.0.lock();
        let same = recent.iter().rev().filter(|refused| refused.1 == id && refused.0 == room);
        same.take(SHOWN).map(|(.., refused)| refused.clone()).collect()
    }
}
