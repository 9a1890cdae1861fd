//! Signed posts, made ahead of time so that the timed window pays only for sending them.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use rand::distr::{Alphanumeric, SampleString as _};
use roomhub_protocol::message::{CLOCK_WINDOW_SECONDS, Envelope, Outgoing};

use super::marker::{self, Marker};
use super::{Cast, epoch_seconds};

/// Leaves a minute of the hub's window for a difference between the two clocks.
const SHELF_LIFE: Duration = Duration::from_secs(CLOCK_WINDOW_SECONDS - 60);

/// Wraps a signed post, given its room's number and its marker, in the frame that sends it to one system.
pub(crate) type Framing = fn(usize, Marker, &Outgoing<()>) -> Vec<u8>;

pub(crate) struct Stock {
    cast: Rc<Cast>,
    framing: Framing,
    /// Random, so that a store which compresses gains little from it.
    filler: String,
    /// By member: the frames of their next posts, each with the time of its signing.
    shelves: Vec<VecDeque<(Instant, Vec<u8>)>>,
}

impl Stock {
    pub(crate) fn new(cast: Rc<Cast>, framing: Framing) -> Self {
        let filler = Alphanumeric.sample_string(&mut rand::rng(), cast.load.text_bytes - marker::LENGTH);
        Self { shelves: vec![VecDeque::new(); cast.members.len()], cast, framing, filler }
    }

    /// Signs one more post by `author`, who has sent `sent`.
    pub(crate) fn add(&mut self, author: usize, sent: u32) {
        let number = sent + self.shelves[author].len() as u32;
        let frame = self.sign(Marker { author: author as u32, number });
        self.shelves[author].push_back((Instant::now(), frame));
    }

    /// The frame of `author`'s next post, if it was signed ahead and is still fresh.
    pub(crate) fn take(&mut self, author: usize, now: Instant) -> Option<Vec<u8>> {
        let (signed_at, frame) = self.shelves[author].pop_front()?;
        (now < signed_at + SHELF_LIFE).then_some(frame)
    }

    pub(crate) fn sign(&self, marker: Marker) -> Vec<u8> {
        let author = &self.cast.members[marker.author as usize];
        let room = self.cast.load.room_of(marker.author as usize);
        let envelope = Envelope {
            context_id: None,
            from: author.did(),
            message_id: &roomhub_protocol::keys::random_hex::<16>(),
            text: &format!("{marker}{}", self.filler),
            timestamp: epoch_seconds(),
            to: self.cast.rooms[room],
        };
        (self.framing)(room, marker, &Outgoing::sign(author, envelope, ()))
    }
}
