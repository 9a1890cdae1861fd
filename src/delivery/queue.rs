//! A room's fan-out queue: recent runs, each kept only until every reader has passed it.
//!
//! It is a cache in front of the store. Dropping a run is always safe, since a reader who misses one reads it there.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;

use roomhub_protocol::Did;
use roomhub_protocol::room::page::Hash;
use slab::Slab;

use super::Served;
use super::run::Run;

/// The most that one room keeps for readers who are behind.
const ROOM_BYTES: usize = 4 << 20;
/// Above this in all rooms together, each keeps only its newest run.
const HUB_BYTES: usize = 128 << 20;

/// The size of the lines in all queues.
#[derive(Clone, Default)]
pub(super) struct QueuedBytes(Arc<AtomicUsize>);

impl QueuedBytes {
    pub(super) fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

pub(super) struct Queue {
    /// The last committed entry, and the chain's hash there.
    pub head: (u64, Hash),
    pub closed: bool,
    runs: VecDeque<Queued>,
    /// How many runs have left the front, so that a run keeps its number.
    dropped: u64,
    /// The first run that was not yet here at the last sweep.
    swept_to: u64,
    bytes: usize,
    hub_bytes: QueuedBytes,
    readers: Slab<Attached>,
    /// The head at the last sweep.
    swept_head: u64,
    /// Waking goes round the slots: this is the next, and how many are left of the lap.
    next_to_wake: usize,
    left_to_wake: usize,
}

struct Attached {
    /// While it waits.
    waker: Option<Waker>,
    /// For a subscription or a read. A push worker's progress is kept with its route.
    member: Option<Did>,
    served: Served,
}

struct Queued {
    run: Arc<Run>,
    size: usize,
    unread_by: usize,
}

/// A reader's place in the queue.
pub(super) struct Place {
    slot: usize,
    next_run: u64,
}

/// What comes after a reader's cursor.
pub(super) enum Next {
    Run(Arc<Run>),
    /// The entries up to this one are only in the store.
    Stored {
        through: u64,
    },
    Closed,
}

impl Queue {
    pub(super) fn new(head: (u64, Hash), hub_bytes: QueuedBytes) -> Self {
        let (runs, readers) = Default::default();
        let (dropped, swept_to, bytes, next_to_wake, left_to_wake) = Default::default();
        Self {
            head,
            swept_head: 0,
            closed: false,
            runs,
            dropped,
            swept_to,
            bytes,
            hub_bytes,
            readers,
            next_to_wake,
            left_to_wake,
        }
    }

    pub(super) fn readers(&self) -> usize {
        self.readers.len()
    }

    fn end(&self) -> u64 {
        self.dropped + self.runs.len() as u64
    }

    pub(super) fn attach(&mut self, member: Option<Did>, after: u64) -> Place {
        let served = Served { start: after, cursor: after };
        let slots_before = self.readers.capacity();
        let slot = self.readers.insert(Attached { waker: None, member, served });
        // A lap that is under way now has further to go round.
        if self.left_to_wake > 0 {
            self.left_to_wake += self.readers.capacity() - slots_before;
        }
        Place { slot, next_run: self.end() }
    }

    /// Every subscription and read that is open.
    pub(super) fn served(&self) -> impl Iterator<Item = (Did, Served)> {
        self.readers.iter().filter_map(|(_, reader)| Some((reader.member?, reader.served)))
    }

    /// Gives where the reader had started, unless it was a push worker.
    pub(super) fn detach(&mut self, place: &mut Place) -> Option<u64> {
        while self.peek(place).is_some() {
            self.pass(place);
        }
        let reader = self.readers.remove(place.slot);
        if self.readers.is_empty() {
            self.readers = Slab::new();
        }
        reader.member.map(|_| reader.served.start)
    }

    pub(super) fn push(&mut self, run: Run) {
        let size = run.size();
        self.bytes += size;
        self.hub_bytes.0.fetch_add(size, Ordering::Relaxed);
        self.runs.push_back(Queued { run: Arc::new(run), size, unread_by: self.readers.len() });
        while self.runs.len() > 1 && (self.bytes > ROOM_BYTES || self.hub_bytes.get() > HUB_BYTES) {
            self.drop_oldest();
        }
    }

    /// What follows `cursor`. With nothing yet, `waker` is woken when there is.
    pub(super) fn next(&mut self, place: &mut Place, cursor: u64, waker: &Waker) -> Option<Next> {
        self.readers[place.slot].served.cursor = cursor;
        while let Some(run) = self.peek(place) {
            if run.after() > cursor {
                return Some(Next::Stored { through: run.after() });
            }
            let run = run.clone();
            self.pass(place);
            if run.after() == cursor {
                return Some(Next::Run(run));
            }
        }
        if cursor < self.head.0 {
            return Some(Next::Stored { through: self.head.0 });
        }
        if self.closed {
            return Some(Next::Closed);
        }
        self.readers[place.slot].waker = Some(waker.clone());
        None
    }

    fn peek(&self, place: &mut Place) -> Option<&Arc<Run>> {
        place.next_run = place.next_run.max(self.dropped);
        self.runs.get((place.next_run - self.dropped) as usize).map(|queued| &queued.run)
    }

    fn pass(&mut self, place: &mut Place) {
        self.runs[(place.next_run - self.dropped) as usize].unread_by -= 1;
        place.next_run += 1;
        while self.runs.front().is_some_and(|queued| queued.unread_by == 0) {
            self.drop_oldest();
        }
    }

    fn drop_oldest(&mut self) {
        if let Some(queued) = self.runs.pop_front() {
            self.dropped += 1;
            self.bytes -= queued.size;
            self.hub_bytes.0.fetch_sub(queued.size, Ordering::Relaxed);
        }
    }

    pub(super) fn clear(&mut self) {
        while !self.runs.is_empty() {
            self.drop_oldest();
        }
    }

    /// Drops the runs that were already here at the last sweep: whoever has not taken them has stopped reading.
    /// Gives how many readers are still behind where the log was then.
    pub(super) fn sweep(&mut self) -> usize {
        while self.dropped < self.swept_to {
            self.drop_oldest();
        }
        self.swept_to = self.end();
        self.runs.shrink_to_fit();
        let swept_head = std::mem::replace(&mut self.swept_head, self.head.0);
        self.served().filter(|(_, served)| served.cursor < swept_head).count()
    }

    /// Makes every reader due to be woken. Gives whether a lap was already under way, which then goes on further.
    pub(super) fn begin_lap(&mut self) -> bool {
        std::mem::replace(&mut self.left_to_wake, self.readers.capacity()) > 0
    }

    /// Takes the wakers of up to `slots` more readers into `wakers`. Gives whether the lap is complete.
    pub(super) fn continue_lap(&mut self, slots: usize, wakers: &mut Vec<Waker>) -> bool {
        for _ in 0..slots.min(self.left_to_wake) {
            if self.next_to_wake >= self.readers.capacity() {
                self.next_to_wake = 0;
            }
            wakers.extend(self.readers.get_mut(self.next_to_wake).and_then(|reader| reader.waker.take()));
            self.next_to_wake += 1;
            self.left_to_wake -= 1;
        }
        self.left_to_wake == 0
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(queue: &mut Queue, readers: usize) {
        for _ in 0..readers {
            let mut place = queue.attach(None, 0);
            assert!(queue.next(&mut place, 0, Waker::noop()).is_none());
        }
    }

    #[test]
    fn a_lap_wakes_everyone_who_waited_however_many_join_meanwhile() {
        let (mut queue, mut woken) = (Queue::new((0, Hash([0; 32])), QueuedBytes::default()), Vec::new());
        wait(&mut queue, 128);
        queue.begin_lap();
        queue.continue_lap(128, &mut woken);
        queue.readers.iter_mut().for_each(|(_, reader)| reader.waker = woken.pop());
        wait(&mut queue, 128);

        queue.begin_lap();
        queue.continue_lap(64, &mut woken);
        queue.attach(None, 0);
        while !queue.continue_lap(64, &mut woken) {}
        assert_eq!(woken.len(), 256);
    }
}
