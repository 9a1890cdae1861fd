//! What passes between this node and one other, without the I/O: batching, cutting into packets, and noticing loss.
//!
//! Whatever is sent while the last batch goes out becomes the next. A batch is cut to the size that NATS takes. Every
//! packet, even an empty one, says how many parts there have been, so losing the last is noticed like any other.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::{Buf as _, BufMut as _, Bytes};
use parking_lot::Mutex;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::Topic;
use super::packet::{Header, Key, OVERHEAD_BYTES};
use crate::store::NodeId;

/// What may wait to be sent to one node. Past it, all of that is dropped, which both nodes take as any other loss.
const OUTBOX_BYTES: usize = 64 << 20;

pub(crate) struct Peer {
    pub id: NodeId,
    sealing: Key,
    opening: Key,
    outbox: Mutex<Outbox>,
    inbox: Mutex<Inbox>,
    is_reachable: AtomicBool,
    is_gone: AtomicBool,
    /// Wakes the task that sends.
    pub(super) has_news: Notify,
    /// Those who wait for its answers.
    pub(super) calls: Mutex<HashMap<u64, oneshot::Sender<Box<RawValue>>>>,
}

#[derive(Default)]
struct Outbox {
    batch: Vec<u8>,
    parts: u64,
}

#[derive(Default)]
struct Inbox {
    last_packet: u64,
    parts: u64,
    /// The start of a batch whose end is still to come.
    begun: Option<Vec<u8>>,
    gaps: u64,
    /// As the peer last said.
    its_gaps: u64,
    heard_at: Option<Instant>,
}

/// What a packet came to.
#[derive(Default)]
pub(super) struct Received {
    /// Whether a message may have been lost in either direction, or may be from now on.
    pub is_loss: bool,
    pub is_new_contact: bool,
    pub batch: Bytes,
}

impl Peer {
    pub(super) fn new(secret: &[u8; 32], me: NodeId, id: NodeId) -> Self {
        let (outbox, inbox, is_reachable, is_gone, has_news, calls) = Default::default();
        let (sealing, opening) = (Key::new(secret, me, id), Key::new(secret, id, me));
        Self { id, sealing, opening, outbox, inbox, is_reachable, is_gone, has_news, calls }
    }

    /// Whether each of the two nodes hears the other.
    pub(crate) fn is_reachable(&self) -> bool {
        self.is_reachable.load(Ordering::SeqCst) && !self.is_gone()
    }

    /// Whether it, or this node, has left. Nothing more will pass.
    pub(crate) fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::SeqCst)
    }

    pub(super) fn part_for_good(&self) {
        self.is_gone.store(true, Ordering::SeqCst);
        self.has_news.notify_one();
    }

    /// Queues `message` behind all that was sent before.
    pub(crate) fn send(&self, topic: Topic, message: &impl Serialize) {
        let mut outbox = self.outbox.lock();
        let Outbox { batch, parts } = &mut *outbox;
        if batch.len() > OUTBOX_BYTES {
            batch.clear();
            *parts += 1;
        }
        batch.put_u8(topic as u8);
        batch.put_u32(0);
        let start = batch.len();
        serde_json::to_writer(&mut *batch, message).expect("messages have string keys");
        let length = (batch.len() - start) as u32;
        batch[start - 4..start].copy_from_slice(&length.to_be_bytes());
        if start == 5 {
            self.has_news.notify_one();
        }
    }

    /// All that waits, as packets of at most `most_bytes`. With nothing waiting, one that only shows the counts.
    pub(super) fn packets(&self, most_bytes: usize) -> Vec<Bytes> {
        let part_bytes = most_bytes.saturating_sub(OVERHEAD_BYTES).max(1);
        let mut outbox = self.outbox.lock();
        let batch = std::mem::take(&mut outbox.batch);
        let (before, count) = (outbox.parts, batch.len().div_ceil(part_bytes) as u64);
        outbox.parts += count;
        drop(outbox);

        let inbox = self.inbox.lock();
        let (gaps, hears_you) = (inbox.gaps, inbox.heard_at.is_some());
        drop(inbox);
        let header =
            |parts| Header { parts, gaps, hears_you, begins: parts == before + 1, ends: parts == before + count };
        let mut packets: Vec<_> =
            batch.chunks(part_bytes).zip(before + 1..).map(|(part, at)| self.sealing.seal(header(at), part)).collect();
        if packets.is_empty() {
            packets.push(self.sealing.seal(header(before), &[]));
        }
        packets
    }

    /// The packet that tells the peer not to count on this node any more.
    pub(super) fn goodbye(&self) -> Bytes {
        let (parts, gaps) = (self.outbox.lock().parts, self.inbox.lock().gaps);
        self.sealing.seal(Header { parts, gaps, hears_you: false, begins: false, ends: false }, &[])
    }

    /// Gives `None` for a packet that is forged, or has been here before.
    pub(super) fn receive(&self, packet: &[u8]) -> Option<Received> {
        let (packet, mut inbox) = (self.opening.open(packet)?, self.inbox.lock());
        if packet.number <= inbox.last_packet {
            return None;
        }
        let (header, part) = (packet.header, packet.part);
        let is_gap = header.parts != inbox.parts + u64::from(!part.is_empty());
        let was_missed = std::mem::replace(&mut inbox.its_gaps, header.gaps) != header.gaps;
        let was_reachable = self.is_reachable.swap(header.hears_you, Ordering::SeqCst);
        let was_heard = inbox.heard_at.replace(Instant::now()).is_some();
        (inbox.last_packet, inbox.parts) = (packet.number, header.parts);
        if is_gap {
            (inbox.gaps, inbox.begun) = (inbox.gaps + 1, None);
        }
        if is_gap || !was_heard {
            self.has_news.notify_one();
        }
        Some(Received {
            is_loss: is_gap || was_missed || (was_reachable && !header.hears_you),
            is_new_contact: header.hears_you && !was_reachable,
            batch: inbox.assemble(header, part),
        })
    }

    /// Has the peer treat what it sent as lost, because it could not be understood.
    pub(super) fn count_as_gap(&self) {
        self.inbox.lock().gaps += 1;
        self.has_news.notify_one();
    }

    /// Gives up on a peer that has said nothing for `patience`, and gives whether it did so just now.
    pub(super) fn falls_silent(&self, patience: Duration) -> bool {
        let mut inbox = self.inbox.lock();
        inbox.heard_at.take_if(|at| at.elapsed() > patience).is_some()
            && self.is_reachable.swap(false, Ordering::SeqCst)
    }
}

impl Inbox {
    /// The batch that `part` completes, if its start was not lost.
    fn assemble(&mut self, header: Header, part: Bytes) -> Bytes {
        if part.is_empty() || (header.begins && header.ends) {
            return part;
        }
        if header.begins {
            self.begun = Some(Vec::new());
        }
        self.begun.iter_mut().for_each(|begun| begun.put_slice(&part));
        self.begun.take_if(|_| header.ends).unwrap_or_default().into()
    }
}

/// The topic's number and the JSON of each message in a batch.
pub(super) fn messages(mut batch: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    std::iter::from_fn(move || {
        let (topic, length) = (batch.try_get_u8().ok()?, batch.try_get_u32().ok()?);
        Some((topic, batch.split_off(..length as usize)?))
    })
}

#[cfg(test)]
mod tests {
    use rand::rngs::StdRng;
    use rand::{RngExt as _, SeedableRng as _};

    use super::*;

    /// Two nodes' views of each other, after they have met.
    fn pair() -> (Peer, Peer) {
        let (a, b) = (NodeId::from(1), NodeId::from(2));
        let (at_a, at_b) = (Peer::new(&[7; 32], a, b), Peer::new(&[7; 32], b, a));
        for (from, to) in [(&at_a, &at_b), (&at_b, &at_a), (&at_a, &at_b)] {
            assert!(!beat(from, to).is_loss);
        }
        assert!(at_a.is_reachable() && at_b.is_reachable());
        (at_a, at_b)
    }

    fn beat(from: &Peer, to: &Peer) -> Received {
        to.receive(&from.packets(1000)[0]).unwrap()
    }

    #[test]
    fn messages_arrive_whole_and_in_order_or_their_loss_is_told_first() {
        for seed in 0..50 {
            let (mut random, (sender, receiver)) = (StdRng::seed_from_u64(seed), pair());
            let (mut sent, mut expected, mut was_told) = (0, 0, false);
            for round in 0..40 {
                for _ in 0..random.random_range(0..4) {
                    sender.send(Topic::Reply, &(sent, "x".repeat(random.random_range(0..400))));
                    sent += 1;
                }
                let arrives = |_: &Bytes| seed == 0 || round == 39 || random.random_bool(0.8);
                for packet in sender.packets(200).into_iter().filter(arrives) {
                    assert!(packet.len() <= 200);
                    let received = receiver.receive(&packet).unwrap();
                    was_told |= received.is_loss;
                    for (_, json) in messages(&received.batch) {
                        let (number, _): (u64, String) = serde_json::from_slice(json).unwrap();
                        assert!(number == expected || (number > expected && was_told), "seed {seed}");
                        (expected, was_told) = (number + 1, false);
                    }
                }
            }
            assert!(expected == sent || was_told, "seed {seed}");
            assert_eq!(beat(&receiver, &sender).is_loss, seed > 0, "the sender learns of it too, seed {seed}");
        }
    }

    #[test]
    fn a_packet_that_is_played_again_is_ignored() {
        let (sender, receiver) = pair();
        sender.send(Topic::Reply, &"kick");
        let packet = sender.packets(1000).remove(0);
        assert!(receiver.receive(&packet).is_some_and(|received| !received.batch.is_empty()));
        assert!(receiver.receive(&packet).is_none());
    }

    #[test]
    fn an_outbox_that_overflows_is_a_loss() {
        let (sender, receiver) = pair();
        sender.outbox.lock().batch = vec![0; OUTBOX_BYTES + 1];
        sender.send(Topic::Reply, &"next");
        let received = beat(&sender, &receiver);
        assert!(received.is_loss && messages(&received.batch).count() == 1);
    }

    #[tokio::test(start_paused = true)]
    async fn a_node_that_is_not_heard_learns_so() {
        let (unheard, deaf) = pair();
        assert!(!deaf.falls_silent(Duration::from_secs(2)));
        tokio::time::advance(Duration::from_secs(3)).await;
        assert!(deaf.falls_silent(Duration::from_secs(2)));
        assert!(beat(&deaf, &unheard).is_loss && !unheard.is_reachable());
        assert!(beat(&unheard, &deaf).is_new_contact && beat(&deaf, &unheard).is_new_contact);
    }
}
