//! A room's memory of the messages that it accepted in the last ten minutes.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use roomhub_protocol::message::REPLAY_WINDOW_SECONDS;
use roomhub_protocol::{Reason, Refusal};

use crate::store::{Accepted, Outcome, Receipt};
use crate::tenants::Account;

const MAX_OUTCOME_BYTES: usize = 64 << 20;
/// A room that remembers less than this part of the hub's limit is never refused, so busy rooms cannot stop quiet ones.
const ASSURED_PART: usize = 4000;

/// A tenant that holds less than this part of the limit may take the hub past it by half, so that one cannot stop all.
const MODEST_PART: usize = 4;

/// How many messages all rooms remember.
static REMEMBERED: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
pub(super) struct Replay {
    account: Arc<Account>,
    /// Oldest first.
    accepted: VecDeque<Accepted>,
    /// From a `messageId`'s hash to its place in `accepted`, counting those that have been forgotten.
    places: HashMap<[u8; 16], usize>,
    forgotten: usize,
    outcome_bytes: usize,
}

impl Replay {
    pub(super) fn new(account: Arc<Account>) -> Self {
        Self { account, accepted: VecDeque::new(), places: HashMap::new(), forgotten: 0, outcome_bytes: 0 }
    }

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

    /// Refuses one more message if the hub remembers `most` already. Forgetting one early would let it be replayed.
    pub(super) fn check_room(&self, most: usize, now: u64) -> Result<(), Refusal> {
        let is_modest = self.account.remembered.load(Ordering::Relaxed) < most / MODEST_PART;
        let ceiling = if is_modest { most.saturating_add(most / 2) } else { most };
        let is_full = self.accepted.len() > most / ASSURED_PART && REMEMBERED.load(Ordering::Relaxed) >= ceiling;
        let Some(oldest) = self.accepted.front().filter(|_| is_full) else { return Ok(()) };
        let wait = (oldest.at + REPLAY_WINDOW_SECONDS * 1000).saturating_sub(now).clamp(1000, 10_000);
        let detail = "the hub remembers all the recent messages that it can; wait, or ask its operator to raise \
                      --max-recent-messages";
        Err(Refusal::new(Reason::Overloaded, detail).retry_in(Duration::from_millis(wait)))
    }

    pub(super) fn remember(&mut self, accepted: Accepted) {
        REMEMBERED.fetch_add(1, Ordering::Relaxed);
        self.account.remembered.fetch_add(1, Ordering::Relaxed);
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
            self.uncount(1);
        }
        if self.accepted.capacity() > 4 * self.accepted.len().max(256) {
            self.accepted.shrink_to_fit();
            self.places.shrink_to_fit();
        }
    }

    fn uncount(&self, messages: usize) {
        REMEMBERED.fetch_sub(messages, Ordering::Relaxed);
        self.account.remembered.fetch_sub(messages, Ordering::Relaxed);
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

impl Drop for Replay {
    fn drop(&mut self) {
        self.uncount(self.accepted.len());
    }
}

fn outcome_bytes(accepted: &Accepted) -> usize {
    if let Some(Outcome::Json(outcome)) = &accepted.outcome { outcome.get().len() } else { 0 }
}
