//! What one tenant holds, against what it may.

use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use roomhub_protocol::{Reason, Refusal};
use serde::{Deserialize, Serialize};

use crate::pace::{Pace, Rate};
use crate::store::Quotas;

/// A write that was booked this long before a measurement began is taken to have committed by then.
const COMMITTED_AFTER: Duration = Duration::from_secs(1);
/// So that the counts of a tenant whose members never stop coming and going are still set right.
const MOST_DISTURBED: u8 = 3;

/// Rooms, memberships and stored bytes, or a change in them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Holdings {
    rooms: i64,
    members: i64,
    bytes: i64,
}

#[derive(Debug, Default)]
pub(crate) struct Account {
    books: Mutex<Books>,
    /// Held while the store is asked.
    pub(super) loading: tokio::sync::Mutex<()>,
    pub(super) is_loaded: AtomicBool,
    /// How many messages its rooms on this node remember.
    pub remembered: AtomicUsize,
}

#[derive(Debug, Default)]
struct Books {
    quotas: Quotas,
    is_deleted: bool,
    held: Holdings,
    posts: Pace,
    /// What this node's rooms have booked that the other nodes have not been told of.
    unshared: Booking,
    /// When the number of rooms or of members last changed.
    counted_at: Option<Instant>,
    /// How many measurements in a row have met such a change.
    disturbed: u8,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Booking {
    change: Holdings,
    posts: u32,
}

impl Account {
    /// Books `wanted`, and a post if `is_post`, or refuses and books nothing.
    pub(crate) fn take(&self, wanted: Holdings, is_post: bool, now: u64) -> Result<(), Refusal> {
        let mut books = self.books.lock();
        let (quotas, after) = (books.quotas, books.held + wanted);
        let checks = [
            ("rooms", wanted.rooms, after.rooms, quotas.max_rooms),
            ("members", wanted.members, after.members, quotas.max_members),
            ("stored bytes", wanted.bytes, after.bytes, quotas.max_bytes),
        ];
        for (what, more, total, quota) in checks {
            if more > 0 && quota.is_some_and(|quota| i128::from(total) > quota.into()) {
                let detail = format!("this tenant's quota of {what} is used up; free some, or ask the hub's operator");
                return Err(Refusal::new(Reason::QuotaExceeded, detail));
            }
        }
        if let Some(rate) = quotas.post_rate.filter(|_| is_post) {
            let too_fast = |wait| {
                Refusal::new(Reason::RateLimited, "this tenant's rooms are too busy; wait and retry").retry_in(wait)
            };
            books.posts = books.posts.spend(Rate::per_second(rate), now).map_err(too_fast)?;
            books.unshared.posts = books.unshared.posts.saturating_add(1);
        }
        books.book(wanted);
        Ok(())
    }

    /// Books a change that is not up to the quotas.
    pub(crate) fn adjust(&self, change: Holdings) {
        self.books.lock().book(change);
    }

    /// Books what another node's rooms have.
    pub(super) fn learn(&self, Booking { change, posts }: Booking, now: u64) {
        let mut books = self.books.lock();
        books.hold(change);
        if let Some(rate) = books.quotas.post_rate {
            books.posts = books.posts.after(posts, Rate::per_second(rate), now);
        }
    }

    /// Corrects the books by what `measure` finds in the store. It cannot tell whether it saw a write that was under
    /// way, so counts that are known and have just changed are left as they are.
    pub(super) async fn set_right<E>(&self, measure: impl Future<Output = Result<Holdings, E>>) -> Result<(), E> {
        let (started, before) = (Instant::now(), self.books.lock().held);
        let mut error = measure.await? - before;
        let mut books = self.books.lock();
        let are_known = self.is_loaded.load(Ordering::Acquire) && books.quotas.are_measured();
        let is_disturbed = are_known && books.counted_at.is_some_and(|at| at + COMMITTED_AFTER > started);
        books.disturbed = if is_disturbed && books.disturbed < MOST_DISTURBED { books.disturbed + 1 } else { 0 };
        if books.disturbed > 0 {
            (error.rooms, error.members) = (0, 0);
        }
        books.held = books.held + error;
        Ok(())
    }

    /// What the other nodes should be told, if anything.
    pub(super) fn take_unshared(&self) -> Option<Booking> {
        Some(std::mem::take(&mut self.books.lock().unshared)).filter(|booking| *booking != Booking::default())
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.books.lock().is_deleted
    }

    pub(super) fn is_rested(&self, now: u64) -> bool {
        self.books.lock().posts.is_rested(now)
    }

    /// `None` when the tenant is gone or going.
    pub(super) fn set_quotas(&self, quotas: Option<Quotas>) {
        let mut books = self.books.lock();
        (books.is_deleted, books.quotas) = (quotas.is_none(), quotas.unwrap_or_default());
    }
}

impl Books {
    fn hold(&mut self, change: Holdings) {
        self.held = self.held + change;
        if (change.rooms, change.members) != (0, 0) {
            self.counted_at = Some(Instant::now());
        }
    }

    fn book(&mut self, change: Holdings) {
        self.hold(change);
        if self.quotas.are_measured() {
            self.unshared.change = self.unshared.change + change;
        }
    }
}

impl Holdings {
    pub(crate) fn of(rooms: u64, members: u64, bytes: u64) -> Self {
        Self { rooms: rooms as i64, members: members as i64, bytes: bytes as i64 }
    }
}

impl Add for Holdings {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { rooms: self.rooms + other.rooms, members: self.members + other.members, bytes: self.bytes + other.bytes }
    }
}

impl Sub for Holdings {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { rooms: self.rooms - other.rooms, members: self.members - other.members, bytes: self.bytes - other.bytes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_measurement_that_misses_a_join_under_way_frees_its_place_only_if_it_keeps_missing_it() {
        let (account, member) = (Account::default(), Holdings::of(0, 1, 0));
        let measure = async |members| account.set_right(async { Ok::<_, ()>(Holdings::of(0, members, 0)) }).await;
        measure(1).await.unwrap();
        account.set_quotas(Some(Quotas { max_members: Some(2), ..Quotas::default() }));
        account.is_loaded.store(true, Ordering::Release);
        account.take(member, false, 0).unwrap();

        for _ in 0..MOST_DISTURBED {
            measure(1).await.unwrap();
            assert_eq!(account.take(member, false, 0).unwrap_err().reason, Reason::QuotaExceeded);
        }
        measure(1).await.unwrap();
        account.take(member, false, 0).unwrap();
    }
}
