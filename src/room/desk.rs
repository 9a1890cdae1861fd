//! The flows, missions and memory that a room has at hand. The rest stays in the store, so a room with a long past
//! wakes as fast as a new one.
//!
//! A record that has changed stays until its entry is committed. So whatever is not here is current in the store.

use std::collections::HashMap;
use std::sync::Arc;

use roomhub_protocol::room::page::Hash;
use roomhub_protocol::work::flow::{Flow, Namesakes};
use roomhub_protocol::work::memory::Remembered;
use roomhub_protocol::work::mission::Mission;

use crate::store::{Record, RecordKey, Timed};

/// What a room keeps besides what it has yet to commit, and the record that it used last.
const KEPT_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub(super) struct Desk {
    papers: HashMap<RecordKey, Paper>,
    bytes: usize,
    /// How many records have been put here.
    clock: u64,
}

#[derive(Debug)]
struct Paper {
    record: Record,
    bytes: usize,
    put_at: u64,
    /// The last entry that it rests on; 0 when it is as the store gave it.
    seq: u64,
}

impl Desk {
    pub(super) fn has(&self, key: &RecordKey) -> bool {
        self.papers.contains_key(key)
    }

    fn get(&self, key: RecordKey) -> Option<&Record> {
        self.papers.get(&key).map(|paper| &paper.record)
    }

    pub(super) fn namesakes(&self, id: Hash) -> Namesakes {
        if let Some(Record::Name(namesakes)) = self.get(RecordKey::Name(id)) {
            *namesakes
        } else {
            Namesakes::default()
        }
    }

    pub(super) fn flow(&self, number: u64) -> Option<&Flow> {
        if let Record::Flow(flow) = self.get(RecordKey::Timed(Timed::Flow(number)))? { Some(flow) } else { None }
    }

    pub(super) fn mission(&self, number: u64) -> Option<&Arc<Mission>> {
        if let Record::Mission(found) = self.get(RecordKey::Timed(Timed::Mission(number)))? {
            Some(found)
        } else {
            None
        }
    }

    pub(super) fn remembered(&self, key: &str) -> Option<&Remembered> {
        if let Record::Memory(remembered) = self.get(RecordKey::Memory(key.into()))? { Some(remembered) } else { None }
    }

    /// Holds `record` at least until the entry `seq` is committed.
    pub(super) fn put(&mut self, key: RecordKey, record: Record, seq: u64) {
        let content = match &record {
            Record::Mission(mission) => mission.size(),
            Record::Memory(remembered) => remembered.value.as_str().len(),
            Record::Name(_) | Record::Flow(_) | Record::Absent => 0,
        };
        self.clock += 1;
        let paper = Paper { record, bytes: 512 + content, put_at: self.clock, seq };
        self.bytes += paper.bytes;
        self.bytes -= self.papers.insert(key, paper).map_or(0, |old| old.bytes);
    }

    /// Lets go of what the store may have deleted with the entries up to `through`.
    pub(super) fn forget_pruned(&mut self, through: u64, committed: u64) {
        self.retain(|paper| {
            let goes_with = match &paper.record {
                Record::Name(namesakes) => namesakes.earliest.into_iter().chain(namesakes.started).min(),
                Record::Flow(flow) => flow.ended,
                Record::Mission(mission) => mission.charter.ended,
                Record::Memory(_) | Record::Absent => None,
            };
            paper.seq > committed || goes_with.is_none_or(|seq| seq > through)
        });
    }

    fn retain(&mut self, keep: impl Fn(&Paper) -> bool) {
        self.papers.retain(|_, paper| keep(paper));
        self.bytes = self.papers.values().map(|paper| paper.bytes).sum();
    }

    /// Once it is full, lets go of the older half or more of what the store has, whose log ends at `committed`.
    pub(super) fn tidy(&mut self, committed: u64) {
        if self.bytes <= KEPT_BYTES {
            return;
        }
        let mut by_age: Vec<_> = self.papers.values().map(|paper| (paper.put_at, paper.bytes)).collect();
        by_age.sort_unstable();
        let mut kept = 0;
        // A large mission that is being worked on must not be loaded anew for each step.
        let largest_recent = by_age.iter().rev().take(8).max_by_key(|(_, bytes)| *bytes).map(|(put_at, _)| *put_at);
        let too_old = by_age.iter().rev().find(|(_, bytes)| {
            kept += bytes;
            kept > KEPT_BYTES / 2
        });
        let too_old = too_old.map_or(0, |(put_at, _)| *put_at);
        self.retain(|paper| paper.seq > committed || paper.put_at > too_old || Some(paper.put_at) == largest_recent);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_committed_stays_however_full_the_desk_is() {
        let (mut desk, key) = (Desk::default(), |seq| RecordKey::Timed(Timed::Flow(seq)));
        (1..=10_000).for_each(|seq| desk.put(key(seq), Record::Absent, seq));
        desk.tidy(4000);
        assert!(!desk.has(&key(4000)) && (4001..=10_000).all(|seq| desk.has(&key(seq))));
        desk.tidy(10_000);
        assert!(desk.bytes <= KEPT_BYTES && desk.has(&key(10_000)));
    }
}
