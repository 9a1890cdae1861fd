//! Shares the hub between tenants, and between each tenant's connections.
//!
//! A message needs a turn in its tenant's lane before its signature is checked, and gives it back with its answer. So
//! what the hub cannot do yet waits here, where nothing has been spent on it and refusing it is cheap.
//!
//! Every post waits for the whole commit that it is in. While another tenant is quiet, a busy one's lane therefore
//! narrows to keep commits small, which costs the busy tenant some of its throughput.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use dashmap::DashMap;
use parking_lot::Mutex;
use roomhub_protocol::{Reason, Refusal};
use tokio::sync::{Notify, Semaphore};
use tokio::time::{Instant, timeout};
use tokio_util::task::AbortOnDropHandle;

use crate::store::TenantId;

/// How many turns a lane has for each of the hub's threads.
#[derive(Debug, Clone, Copy)]
struct Width {
    turns: usize,
    /// Whoever has waited at the front counts no turn that is out for longer. So a slow disk, a stalled room or a client
    /// that does not read cannot close a lane.
    patience: Duration,
}

const WIDE: Width = Width { turns: 1024, patience: Duration::from_secs(1) };
/// What its patience alone lets through must leave a slow core time for others.
const NARROW: Width = Width { turns: 4, patience: Duration::from_millis(10) };
/// A tenant is busy with this many turns out for each thread, or a full lane. A hiccup piles up fewer for a quiet one.
const BUSY_TURNS: usize = 64;
/// After this nobody counts a turn.
const LOST_AFTER: Duration = Duration::from_secs(10);
/// How long a tenant stays busy, and counts as present after a message.
const MEMORY: Duration = Duration::from_secs(3);
/// How many connections may wait in one lane.
const LINE_LENGTH: usize = 4096;

pub(super) struct Lanes {
    tenants: DashMap<TenantId, Arc<Lane>>,
    /// For messages that name no member of a room that is at hand.
    strangers: Arc<Lane>,
    hub: Arc<Shared>,
}

struct Shared {
    threads: usize,
    /// The last two lanes that were seen quiet, so that each lane finds one that is not itself.
    quiet: Mutex<[Option<(usize, Instant)>; 2]>,
    waiting: AtomicUsize,
}

pub(super) struct Lane {
    hub: Arc<Shared>,
    is_tenants: bool,
    turns: Mutex<Turns>,
    places: Arc<Semaphore>,
    /// Held by the first in line. It is handed on in the order of asking.
    front: tokio::sync::Mutex<()>,
    returned: Notify,
}

#[derive(Default)]
struct Turns {
    /// When each was taken, oldest first; `None` once it is back.
    taken: VecDeque<Option<Instant>>,
    /// How many have left the front, so that a turn keeps its number.
    passed: usize,
    out: usize,
    busy_at: Option<Instant>,
}

/// Leave to verify and queue one message. Dropping it gives it back.
pub(super) struct Turn {
    lane: Arc<Lane>,
    number: usize,
}

impl Lanes {
    pub(super) fn new(threads: usize) -> Self {
        let hub = Arc::new(Shared { threads, quiet: Mutex::default(), waiting: AtomicUsize::new(0) });
        Self { tenants: DashMap::new(), strangers: Lane::new(&hub, false), hub }
    }

    pub(super) fn of(&self, tenant: Option<&TenantId>) -> Arc<Lane> {
        let Some(tenant) = tenant else { return self.strangers.clone() };
        let known = self.tenants.get(tenant).map(|lane| lane.clone());
        known
            .unwrap_or_else(|| self.tenants.entry(tenant.clone()).or_insert_with(|| Lane::new(&self.hub, true)).clone())
    }

    /// How many connections wait for a turn, in all lanes.
    pub(super) fn waiting(&self) -> usize {
        self.hub.waiting.load(Ordering::Relaxed)
    }

    pub(super) fn sweep(&self) {
        let now = Instant::now();
        self.tenants.retain(|_, lane| {
            Arc::strong_count(lane) > 1
                || lane.turns.lock().is_busy(now)
                || self.hub.has_quiet(now, |id| id == lane.id())
        });
    }
}

impl Shared {
    fn has_quiet(&self, now: Instant, matches: impl Fn(usize) -> bool) -> bool {
        self.quiet.lock().iter().flatten().any(|(lane, at)| matches(*lane) && now - *at < MEMORY)
    }

    fn forget_quiet(&self, lane: usize) {
        for place in self.quiet.lock().iter_mut() {
            place.take_if(|(quiet, _)| *quiet == lane);
        }
    }

    fn note_quiet(&self, lane: usize, now: Instant) {
        let mut quiet = self.quiet.lock();
        if quiet[0].is_some_and(|(latest, _)| latest != lane) {
            quiet[1] = quiet[0];
        }
        quiet[0] = Some((lane, now));
    }
}

impl Lane {
    fn new(hub: &Arc<Shared>, is_tenants: bool) -> Arc<Self> {
        let (turns, front, returned) = Default::default();
        let places = Arc::new(Semaphore::new(LINE_LENGTH));
        Arc::new(Self { hub: hub.clone(), is_tenants, turns, places, front, returned })
    }

    fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    fn has_line(&self) -> bool {
        self.places.available_permits() < LINE_LENGTH
    }

    /// A turn, now or after those who asked earlier.
    pub(super) async fn turn(self: Arc<Self>) -> Result<Turn, Refusal> {
        match self.try_turn() {
            Some(turn) => Ok(turn),
            None => Box::pin(self.wait()).await,
        }
    }

    /// A turn, if one is free and nobody waits for it.
    pub(super) fn try_turn(self: &Arc<Self>) -> Option<Turn> {
        (!self.has_line()).then(|| self.take())?
    }

    /// A turn, if one is free, ahead of whoever waits.
    pub(super) fn take(self: &Arc<Self>) -> Option<Turn> {
        self.take_after_waiting(false)
    }

    fn take_after_waiting(self: &Arc<Self>, has_waited: bool) -> Option<Turn> {
        let now = Instant::now();
        let width = if self.hub.has_quiet(now, |lane| lane != self.id()) { NARROW } else { WIDE };
        let mut turns = self.turns.lock();
        turns.expire(now, if has_waited { width.patience } else { LOST_AFTER });
        if turns.out >= width.turns.min(BUSY_TURNS) * self.hub.threads {
            turns.busy_at = Some(now);
        }
        if turns.out >= width.turns * self.hub.threads {
            // Or the start of a flood would narrow the lanes of those who are to be spared it.
            self.hub.forget_quiet(self.id());
            return None;
        }
        if self.is_tenants && !turns.is_busy(now) {
            self.hub.note_quiet(self.id(), now);
        }
        Some(Turn { lane: self.clone(), number: turns.lend(now) })
    }

    /// Joins the line, unless it is full.
    pub(super) async fn wait(self: Arc<Self>) -> Result<Turn, Refusal> {
        let place = (self.places.clone().try_acquire_owned().map_err(|_| overloaded())?, Waiting::in_hub(&self.hub));
        // A task of its own, because a stalled connection stops polling us and must not hold up the line.
        let waiting = crate::telemetry::spawn(async move {
            let (_place, _front) = (place, self.front.lock().await);
            let mut has_waited = false;
            loop {
                let returned = self.returned.notified();
                if let Some(turn) = self.take_after_waiting(has_waited) {
                    return turn;
                }
                timeout(NARROW.patience, returned).await.ok();
                has_waited = true;
            }
        });
        AbortOnDropHandle::new(waiting).await.map_err(|_| overloaded())
    }
}

impl Turns {
    fn is_busy(&self, now: Instant) -> bool {
        self.busy_at.is_some_and(|at| now - at < MEMORY)
    }

    fn lend(&mut self, now: Instant) -> usize {
        self.out += 1;
        self.taken.push_back(Some(now));
        self.passed + self.taken.len() - 1
    }

    fn expire(&mut self, now: Instant, patience: Duration) {
        while let Some(taken) = self.taken.pop_front_if(|taken| taken.is_none_or(|at| now - at >= patience)) {
            self.passed += 1;
            self.out -= usize::from(taken.is_some());
        }
    }

    fn give_back(&mut self, number: usize) {
        if let Some(place) = number.checked_sub(self.passed) {
            self.taken[place] = None;
            self.out -= 1;
        }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.lane.turns.lock().give_back(self.number);
        if self.lane.has_line() {
            self.lane.returned.notify_waiters();
        }
    }
}

struct Waiting(Arc<Shared>);

impl Waiting {
    fn in_hub(hub: &Arc<Shared>) -> Self {
        hub.waiting.fetch_add(1, Ordering::Relaxed);
        Self(hub.clone())
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Ordering::Relaxed);
    }
}

/// The waits differ, so that those who were refused together do not come back together.
pub(super) fn overloaded() -> Refusal {
    Refusal::new(Reason::Overloaded, "the hub is behind; wait and send it again")
        .retry_in(Duration::from_millis(rand::random_range(250..750)))
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;
    use std::rc::Rc;

    use futures_util::FutureExt as _;
    use tokio::task::{LocalSet, spawn_local, yield_now};
    use tokio::time::advance;

    use super::*;

    fn lane(lanes: &Lanes, tenant: &str) -> Arc<Lane> {
        lanes.of(Some(&tenant.parse().unwrap()))
    }

    fn all_turns(lane: &Arc<Lane>) -> Vec<Turn> {
        std::iter::from_fn(|| lane.try_turn()).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_lane_is_narrow_only_while_another_tenant_is_quiet() {
        let lanes = Lanes::new(2);
        let (busy, other) = (lane(&lanes, "busy"), lane(&lanes, "other"));
        lanes.of(None).try_turn().unwrap();
        let turns = all_turns(&busy);
        assert_eq!(turns.len(), 2 * WIDE.turns);

        other.try_turn().expect("a full lane holds up no other");
        drop(turns);
        assert_eq!(all_turns(&busy).len(), 2 * NARROW.turns);
        advance(MEMORY / 2).await;
        all_turns(&other);
        advance(MEMORY * 3 / 4).await;
        all_turns(&other);
        advance(MEMORY / 2).await;
        assert_eq!(all_turns(&busy).len(), 2 * WIDE.turns, "the other is busy too");
    }

    #[tokio::test(start_paused = true)]
    async fn a_tenant_whose_posts_pile_up_for_a_moment_is_still_quiet() {
        let lanes = Lanes::new(1);
        let (busy, quiet) = (lane(&lanes, "busy"), lane(&lanes, "quiet"));
        all_turns(&busy);

        let piled_up: Vec<_> = (0..4 * NARROW.turns).map(|_| quiet.try_turn().unwrap()).collect();
        drop(piled_up);
        advance(MEMORY / 2).await;
        quiet.try_turn().unwrap();
        advance(MEMORY * 3 / 4).await;
        assert_eq!(all_turns(&busy).len(), NARROW.turns);
    }

    #[tokio::test(start_paused = true)]
    async fn turns_that_never_come_back_stop_counting() {
        let busy = lane(&Lanes::new(1), "busy");
        let stuck = all_turns(&busy);
        let start = Instant::now();
        let _first = LocalSet::new().run_until(busy.clone().turn()).await.unwrap();
        assert_eq!(start.elapsed().as_secs(), WIDE.patience.as_secs());
        let others = all_turns(&busy);
        assert_eq!(others.len(), WIDE.turns - 1);
        drop(stuck);
        assert!(busy.try_turn().is_none(), "nor do they count twice");
    }

    #[tokio::test(start_paused = true)]
    async fn the_line_is_served_in_order_and_has_an_end() {
        let test = async {
            let (lanes, served) = (Lanes::new(1), Rc::new(RefCell::new(Vec::new())));
            let busy = lane(&lanes, "busy");
            let mut turns = all_turns(&busy);
            let join = |number| {
                let served = served.clone();
                spawn_local(busy.clone().turn().map(move |turn| served.borrow_mut().push((number, turn.is_ok()))))
            };
            let line: Vec<_> = (0..=LINE_LENGTH).map(join).collect();
            while served.borrow().is_empty() {
                yield_now().await;
            }
            assert_eq!((served.take(), lanes.waiting()), (vec![(LINE_LENGTH, false)], LINE_LENGTH));

            turns.pop();
            assert!(busy.try_turn().is_none(), "nobody passes the line");
            futures_util::future::join_all(line).await;
            assert!(served.take().into_iter().eq((0..LINE_LENGTH).map(|number| (number, true))));
            assert_eq!(lanes.waiting(), 0);
        };
        LocalSet::new().run_until(test).await;
    }
}
