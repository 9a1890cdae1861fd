//! The checker: which posts were sent, which reader has which, and what went wrong between the two.

use std::collections::{HashSet, VecDeque};
use std::fmt;
use std::ops::Add;
use std::time::Instant;

use serde::Serialize;

use super::marker::Marker;
use crate::workload::Workload;

/// What a system says that it does, and is held to.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Promises {
    /// A sender gets its own posts.
    pub(crate) echo: bool,
    /// Each post is acknowledged.
    pub(crate) acknowledges: bool,
    /// All readers of a room see one order, and not only each sender's.
    pub(crate) one_order: bool,
}

/// What went wrong. Any of it fails the run.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Faults {
    /// Deliveries that never came.
    pub(crate) lost: u64,
    /// Deliveries that came again.
    pub(crate) repeated: u64,
    /// Deliveries that came after a later one, and readers whose order is not their room's.
    pub(crate) reordered: u64,
    /// Deliveries of a post that was never sent to that reader.
    pub(crate) stray: u64,
    /// Posts whose sender got no answer.
    pub(crate) unacknowledged: u64,
}

impl Faults {
    pub(crate) fn any(&self) -> bool {
        *self != Self::default()
    }
}

impl Add for Faults {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            lost: self.lost + more.lost,
            repeated: self.repeated + more.repeated,
            reordered: self.reordered + more.reordered,
            stray: self.stray + more.stray,
            unacknowledged: self.unacknowledged + more.unacknowledged,
        }
    }
}

impl fmt::Display for Faults {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { lost, repeated, reordered, stray, unacknowledged } = self;
        write!(formatter, "{lost} lost, {repeated} repeated, {reordered} reordered, ")?;
        write!(formatter, "{stray} stray, {unacknowledged} unacknowledged")
    }
}

/// A post reached a reader for the first time.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Arrival {
    /// When the post was due to be sent.
    pub(crate) scheduled: Instant,
    /// Whether every reader now has it.
    pub(crate) is_last: bool,
}

struct Flight {
    scheduled: Instant,
    readers_left: u32,
}

#[derive(Default)]
struct Author {
    sent: u32,
    /// The latest posts, back to the oldest that some reader lacks.
    flights: VecDeque<Flight>,
}

pub(crate) struct Ledger {
    load: Workload,
    promises: Promises,
    /// By member.
    authors: Vec<Author>,
    /// By room: how many readers each of its posts is owed to.
    audiences: Vec<u32>,
    /// By reader, then by sender of its room: the number expected next.
    cursors: Vec<u32>,
    /// By reader: a hash of the order in which it got posts.
    orders: Vec<u64>,
    /// What a cursor jumped over, by its index, so that a late post is told from a repeat.
    skipped: HashSet<(usize, u32)>,
    in_flight: usize,
    faults: Faults,
}

impl Ledger {
    pub(crate) fn new(load: Workload, promises: Promises) -> Self {
        let mut audiences = vec![load.members as u32 - u32::from(!promises.echo); load.rooms];
        for member in (0..load.everyone()).filter(|member| load.hangs(*member)) {
            audiences[load.room_of(member)] -= 1;
        }
        Self {
            load,
            promises,
            authors: (0..load.everyone()).map(|_| Author::default()).collect(),
            audiences,
            cursors: vec![0; load.everyone() * load.senders],
            orders: vec![0; load.everyone()],
            skipped: HashSet::new(),
            in_flight: 0,
            faults: Faults::default(),
        }
    }

    /// Records `author`'s next post.
    pub(crate) fn send(&mut self, author: usize, scheduled: Instant) -> Marker {
        let readers_left = self.audiences[self.load.room_of(author)];
        let marker = Marker { author: author as u32, number: self.sent_by(author) };
        self.authors[author].sent += 1;
        self.authors[author].flights.push_back(Flight { scheduled, readers_left });
        self.in_flight += 1;
        self.faults.lost += u64::from(readers_left);
        self.faults.unacknowledged += u64::from(self.promises.acknowledges);
        marker
    }

    pub(crate) fn sent_by(&self, author: usize) -> u32 {
        self.authors[author].sent
    }

    pub(crate) fn acknowledge(&mut self) {
        self.faults.unacknowledged = self.faults.unacknowledged.saturating_sub(1);
    }

    /// Records that `reader`, of `room`, got a post. Gives nothing for one that it should not have got.
    pub(crate) fn receive(&mut self, room: usize, reader: usize, marker: Marker) -> Option<Arrival> {
        let (author, number) = (marker.author as usize, marker.number);
        let seat = author.wrapping_sub(room * self.load.members);
        if seat >= self.load.senders || number >= self.sent_by(author) || (author == reader && !self.promises.echo) {
            self.faults.stray += 1;
            return None;
        }

        let cursor = reader * self.load.senders + seat;
        let expected = self.cursors[cursor];
        if number >= expected {
            if number > expected {
                self.skipped.extend((expected..number).map(|missed| (cursor, missed)));
            }
            self.cursors[cursor] = number + 1;
        } else if self.skipped.remove(&(cursor, number)) {
            self.faults.reordered += 1;
        } else {
            self.faults.repeated += 1;
            return None;
        }
        let order = &mut self.orders[reader];
        *order = (order.rotate_left(5) ^ (seat as u64 + 1)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.faults.lost -= 1;

        let Author { sent, flights } = &mut self.authors[author];
        let place = flights.len() - (*sent - number) as usize;
        let flight = &mut flights[place];
        flight.readers_left -= 1;
        let arrival = Arrival { scheduled: flight.scheduled, is_last: flight.readers_left == 0 };
        if arrival.is_last {
            self.in_flight -= 1;
            while flights.pop_front_if(|flight| flight.readers_left == 0).is_some() {}
        }
        Some(arrival)
    }

    /// How many posts some reader still lacks.
    pub(crate) fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// How many deliveries and acknowledgements are still to come.
    pub(crate) fn owed(&self) -> u64 {
        self.faults.lost + self.faults.unacknowledged
    }

    /// The verdict, if nothing more arrives.
    pub(crate) fn faults(&self) -> Faults {
        // A reader that lacks a post has another hash too, which says nothing about order.
        let comparable = self.promises.one_order && self.faults.lost == 0;
        let dissenters = if comparable { (0..self.load.rooms).map(|room| self.dissenters(room)).sum() } else { 0 };
        Faults { reordered: self.faults.reordered + dissenters, ..self.faults }
    }

    /// How many of the readers who get all of a room's posts saw the senders take other turns than the first did.
    fn dissenters(&self, room: usize) -> u64 {
        let gets_all =
            |member: &usize| !self.load.hangs(*member) && (self.promises.echo || !self.load.is_sender(*member));
        let members = room * self.load.members..(room + 1) * self.load.members;
        let mut orders = members.filter(gets_all).map(|member| self.orders[member]);
        let first = orders.next();
        orders.filter(|order| Some(*order) != first).count() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STRICT: Promises = Promises { echo: true, acknowledges: false, one_order: true };
    /// Authors and numbers of what room 0 is sent.
    const SENT: [(u32, u32); 4] = [(0, 0), (1, 0), (0, 1), (0, 2)];

    fn ledger(promises: Promises) -> Ledger {
        Ledger::new(Workload { rooms: 2, members: 3, senders: 2, ..Workload::default() }, promises)
    }

    /// The verdict when two readers get what was sent and the third gets `planted`.
    fn verdict(promises: Promises, planted: &[(u32, u32)]) -> Faults {
        let mut ledger = ledger(promises);
        for (author, _) in SENT {
            ledger.send(author as usize, Instant::now());
        }
        for (reader, posts) in [&SENT, &SENT, planted].into_iter().enumerate() {
            for &(author, number) in posts {
                ledger.receive(0, reader, Marker { author, number });
            }
        }
        ledger.faults()
    }

    #[test]
    fn a_faithful_run_has_no_fault() {
        assert!(!verdict(STRICT, &SENT).any());
    }

    #[test]
    fn a_loss_is_caught_in_the_middle_and_at_the_end() {
        let lost = Faults { lost: 1, ..Faults::default() };
        assert_eq!(verdict(STRICT, &[(0, 0), (1, 0), (0, 2)]), lost);
        assert_eq!(verdict(STRICT, &[(0, 0), (1, 0), (0, 1)]), lost);
    }

    #[test]
    fn a_repeat_is_caught_and_hides_no_loss() {
        let repeated = Faults { repeated: 1, ..Faults::default() };
        assert_eq!(verdict(STRICT, &[(0, 0), (1, 0), (0, 1), (0, 2), (0, 0)]), repeated);
        assert_eq!(verdict(STRICT, &[(0, 0), (1, 0), (0, 1), (0, 1)]), Faults { lost: 1, ..repeated });
    }

    #[test]
    fn a_reorder_is_caught() {
        assert_eq!(verdict(STRICT, &[(0, 0), (1, 0), (0, 2), (0, 1)]), Faults { reordered: 1, ..Faults::default() });
    }

    #[test]
    fn senders_may_swap_only_where_one_order_is_not_promised() {
        let swapped = [(1, 0), (0, 0), (0, 1), (0, 2)];
        assert_eq!(verdict(STRICT, &swapped), Faults { reordered: 1, ..Faults::default() });
        assert!(!verdict(Promises { one_order: false, ..STRICT }, &swapped).any());
    }

    #[test]
    fn another_rooms_post_and_an_unsent_one_are_stray() {
        let planted = [&SENT[..], &[(3, 0), (0, 3), (2, 0), (u32::MAX, 0)]].concat();
        assert_eq!(verdict(STRICT, &planted), Faults { stray: 4, ..Faults::default() });
    }

    #[test]
    fn a_post_is_in_flight_until_its_last_reader_has_it() {
        let mut ledger = ledger(Promises { echo: false, acknowledges: true, one_order: true });
        let marker = ledger.send(3, Instant::now());
        assert!(!ledger.receive(1, 4, marker).unwrap().is_last);
        assert_eq!(ledger.in_flight(), 1);
        assert!(ledger.receive(1, 5, marker).unwrap().is_last);
        assert_eq!((ledger.in_flight(), ledger.faults()), (0, Faults { unacknowledged: 1, ..Faults::default() }));
        ledger.acknowledge();
        assert!(ledger.receive(1, 3, marker).is_none());
        assert_eq!(ledger.faults(), Faults { stray: 1, ..Faults::default() });
    }
}
