//! A room's memory of the messages that it accepted in the last ten minutes.

use std::collections::{HashMap, VecDeque};

use roomhub_protocol::{Reason, Refusal};

use crate::store::{Accepted, Outcome, Receipt};

const MAX_OUTCOME_BYTES: usize = 64 << 20;

#[derive(Debug, Default)]
pub(super) struct Replay {
    /// Oldest first.
    accepted: VecDeque<Accepted>,
    /// From a `messageId`'s hash to its place in `accepted`, counting those that have been forgotten.
    places: HashMap<[u8; 16], usize>,
    forgotten: usize,
    outcome_bytes: usize,
}

impl Replay {
    /// Refuses a `messageId` that is taken. A repeat of the same message learns what came of it.
    pub(super) fn check(&mut self, receipt: Receipt, now: u64) -> Result<(), Refusal> {
        self.forget_old(now);
        let Some(place) = self.places.get(&receipt.id) else { return Ok(()) };
        let earlier = &self.accepted[place - self.forgotten];
        Err(match earlier.outcome.clone().filter(|_| earlier.receipt == receipt) {
            Some(outcome) => Refusal::new(Reason::Duplicate, "this message was already accepted; see `outcome`")
                .with("outcome", outcome.into_json()),
            None => Refusal::new(Reason::Duplicate, "this `messageId` was used in the last 10 minutes; use a new one"),
        })
    }

    pub(super) fn remember(&mut self, accepted: Accepted) {
        self.places.insert(accepted.receipt.id, self.forgotten + self.accepted.len());
        self.outcome_bytes += outcome_bytes(&accepted);
        self.accepted.push_back(accepted);
    }

    pub(super) fn forget_old(&mut self, now: u64) {
        while let Some(old) = self.accepted.pop_front_if(|accepted| !accepted.is_remembered(now)) {
            if self.places.get(&old.receipt.id) == Some(&self.forgotten) {
                self.places.remove(&old.receipt.id);
            }
            self.forgotten += 1;
            self.outcome_bytes -= outcome_bytes(&old);
        }
    }

    /// Whether it holds so much that it should take no more large outcomes.
    pub(super) fn is_full(&self) -> bool {
        self.outcome_bytes > MAX_OUTCOME_BYTES
    }

    /// The pure reads, which the store knows nothing of.
    pub(super) fn reads(&self) -> Vec<Accepted> {
        self.accepted.iter().filter(|accepted| accepted.outcome.is_none()).cloned().collect()
    }
}

fn outcome_bytes(accepted: &Accepted) -> usize {
    if let Some(Outcome::Json(outcome)) = &accepted.outcome { outcome.get().len() } else { 0 }
}
