//! The state that all connections share: what to send next, and the tally of what arrived.

use std::iter::Sum;
use std::mem;
use std::rc::Rc;
use std::task::Waker;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use super::ledger::{Ledger, Promises};
use super::link::Event;
use super::stock::{Framing, Stock};
use super::{Cast, epoch_seconds};
use crate::workload::Workload;

/// The most that is kept for verifying. Later deliveries are still checked for loss, repeats and order.
const MAX_EVIDENCE_BYTES: usize = 256 << 20;

/// Signed bytes as a reader got them.
pub(crate) struct Evidence {
    /// In epoch seconds.
    pub(crate) received_at: i64,
    pub(crate) bytes: Vec<u8>,
}

/// A member as the traffic knows them, with what would otherwise be worked out for each delivery.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Seat {
    member: usize,
    room: usize,
    sample: Option<usize>,
}

/// Durations, to three digits.
pub(crate) struct Latencies(Histogram<u64>);

impl Default for Latencies {
    fn default() -> Self {
        const HOUR_IN_MICROSECONDS: u64 = 3_600_000_000;
        Self(Histogram::new_with_max(HOUR_IN_MICROSECONDS, 3).expect("the bounds are valid"))
    }
}

impl Latencies {
    pub(crate) fn record(&mut self, latency: Duration) {
        self.0.saturating_record(latency.as_micros() as u64);
    }

    pub(crate) fn milliseconds_at(&self, quantile: f64) -> f64 {
        self.0.value_at_quantile(quantile) as f64 / 1e3
    }

    pub(crate) fn count(&self) -> u64 {
        self.0.len()
    }
}

/// What happened in one stretch of sending.
#[derive(Default)]
pub(crate) struct Tally {
    pub(crate) posts: u64,
    /// Posts that were signed when they were due, rather than ahead.
    pub(crate) signed_late: u64,
    /// Of each delivery, from the time at which its post was due.
    pub(crate) latencies: Latencies,
    /// Of each post at a fixed rate: how long after its time it was queued.
    pub(crate) send_lags: Latencies,
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        tallies.fold(Self::default(), |mut sum, tally| {
            sum.posts += tally.posts;
            sum.signed_late += tally.signed_late;
            sum.latencies.0 += tally.latencies.0;
            sum.send_lags.0 += tally.send_lags.0;
            sum
        })
    }
}

#[derive(Default)]
struct Outbox {
    bytes: Vec<u8>,
    pump: Option<Waker>,
}

pub(crate) struct Traffic {
    load: Workload,
    pub(super) ledger: Ledger,
    stock: Stock,
    /// By member.
    outboxes: Vec<Outbox>,
    /// By room: how many posts it was sent, which also says whose turn it is.
    turns: Vec<usize>,
    /// By room: how many more posts may follow those that land.
    pub(super) refills: Vec<usize>,
    pub(super) tally: Tally,
    /// In all the tallies taken so far.
    pub(super) deliveries: u64,
    /// The sampled readers, and what each got.
    pub(super) samples: Vec<(usize, Vec<Evidence>)>,
    evidence_bytes: usize,
}

impl Traffic {
    pub(super) fn new(cast: Rc<Cast>, promises: Promises, framing: Framing) -> Self {
        let load = cast.load;
        let hears_others = |member: &usize| promises.echo || load.senders > 1 || !load.is_sender(*member);
        let readers: Vec<_> = (0..load.everyone()).filter(|member| !load.hangs(*member)).filter(hears_others).collect();
        let sampled = load.verified_readers.min(readers.len());
        Self {
            load,
            ledger: Ledger::new(load, promises),
            stock: Stock::new(cast, framing),
            outboxes: (0..load.everyone()).map(|_| Outbox::default()).collect(),
            turns: vec![0; load.rooms],
            refills: vec![0; load.rooms],
            tally: Tally::default(),
            deliveries: 0,
            samples: (1..=sampled).map(|nth| (readers[nth * readers.len() / sampled - 1], Vec::new())).collect(),
            evidence_bytes: 0,
        }
    }

    /// Where `member` reports what they get. `pump` is woken whenever they have something to send.
    pub(crate) fn seat(&mut self, member: usize, pump: Option<Waker>) -> Seat {
        if pump.is_some() {
            self.outboxes[member].pump = pump;
        }
        let sample = self.samples.binary_search_by_key(&member, |(reader, _)| *reader).ok();
        Seat { member, room: self.load.room_of(member), sample }
    }

    pub(super) fn outbox(&mut self, member: usize) -> &mut Vec<u8> {
        &mut self.outboxes[member].bytes
    }

    fn author(&self, room: usize, turn: usize) -> usize {
        room * self.load.members + turn % self.load.senders
    }

    /// Signs the post that `room` will be sent after `ahead` others.
    pub(super) fn sign_ahead(&mut self, room: usize, ahead: usize) {
        let author = self.author(room, self.turns[room] + ahead);
        self.stock.add(author, self.ledger.sent_by(author));
    }

    /// Queues the next post to `room`. All that is queued before its sender's task runs goes out in one write.
    pub(super) fn post(&mut self, room: usize, scheduled: Instant) {
        let author = self.author(room, self.turns[room]);
        self.turns[room] += 1;
        self.tally.posts += 1;
        let marker = self.ledger.send(author, scheduled);
        let frame = self.stock.take(author, scheduled).unwrap_or_else(|| {
            self.tally.signed_late += 1;
            self.stock.sign(marker)
        });
        self.queue(author, frame);
    }

    /// Posts to `room` unless it has had its share.
    pub(super) fn refill(&mut self, room: usize, now: Instant) {
        if self.refills[room] > 0 {
            self.refills[room] -= 1;
            self.post(room, now);
        }
    }

    fn queue(&mut self, member: usize, frame: Vec<u8>) {
        let Outbox { bytes, pump } = &mut self.outboxes[member];
        if !bytes.is_empty() {
            return bytes.extend(frame);
        }
        *bytes = frame;
        pump.iter().for_each(Waker::wake_by_ref);
    }

    /// Takes in what the member at `seat` read at `now`.
    pub(crate) fn handle(&mut self, seat: Seat, event: Event, now: Instant) {
        match event {
            Event::Post(marker) => {
                let Some(arrival) = self.ledger.receive(seat.room, seat.member, marker) else { return };
                self.tally.latencies.record(now - arrival.scheduled);
                if arrival.is_last {
                    self.refill(seat.room, now);
                }
            }
            Event::Evidence(bytes) => {
                let Some(sample) = seat.sample.filter(|_| self.evidence_bytes < MAX_EVIDENCE_BYTES) else { return };
                self.evidence_bytes += bytes.len();
                self.samples[sample].1.push(Evidence { received_at: epoch_seconds(), bytes: bytes.into() });
            }
            Event::Acknowledged => self.ledger.acknowledge(),
            Event::Answer(frame) => self.queue(seat.member, frame),
        }
    }

    pub(super) fn take_tally(&mut self) -> Tally {
        self.deliveries += self.tally.latencies.count();
        mem::take(&mut self.tally)
    }
}
