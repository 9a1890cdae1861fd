//! What load to make: the shape of the rooms, the pace of the posts, and the workloads that have a name.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use roomhub_protocol::message::MAX_TEXT_BYTES;
use serde::{Serialize, Serializer};

use crate::generator::marker;

const MAX_MEMBERS: usize = 1_000_000;
/// The checker keeps a cursor for each reader and each sender of its room.
const MAX_CURSORS: usize = 50_000_000;
/// The most text that may be sent and not yet delivered.
pub(crate) const MAX_BYTES_IN_FLIGHT: usize = 1 << 30;

/// The workloads that have a name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Named {
    /// One room of 1,000 members, one sender, 32 posts in flight
    W1,
    /// 200 rooms of 10 members, 4 posts in flight in each
    W2,
    /// 5,000 idle connections: memory before, and a minute after, a burst of large posts
    W3,
}

/// How the hub delivers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Form {
    /// Signed pages of the log, over WebSocket
    Log,
    /// A message signed for each reader, over WebSocket
    Envelope,
    /// A message signed for each reader, posted to its HTTP endpoint
    Push,
    /// The same in a sealed box, deposited at its relay
    Sealed,
}

impl Form {
    pub(crate) fn is_pushed(self) -> bool {
        matches!(self, Self::Push | Self::Sealed)
    }
}

/// When the next post is sent.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Pace {
    /// Whenever a room has fewer than this many that some reader still lacks.
    InFlight(usize),
    /// This many times a second over all rooms, whatever became of the others.
    Rate(f64),
}

/// The mock endpoints or relays of the pushed forms.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct Endpoints {
    /// How many loopback addresses they share; without it, each has its own.
    pub(crate) hosts: Option<usize>,
    /// How many of them stop answering.
    pub(crate) hanging: usize,
    /// How many messages those answer first.
    pub(crate) hang_after: u32,
}

/// One load, complete.
#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Workload {
    pub(crate) rooms: usize,
    /// In each room.
    pub(crate) members: usize,
    /// In each room: its first members, who take turns.
    pub(crate) senders: usize,
    pub(crate) pace: Pace,
    pub(crate) text_bytes: usize,
    pub(crate) form: Form,
    pub(crate) endpoints: Endpoints,
    #[serde(rename = "warm_up_seconds", serialize_with = "seconds")]
    pub(crate) warm_up: Duration,
    #[serde(rename = "duration_seconds", serialize_with = "seconds")]
    pub(crate) duration: Duration,
    /// When set, the run measures memory: idle, and this many seconds after each sender has posted once.
    pub(crate) idle_seconds: Option<f64>,
    /// How many readers keep what they get, to be verified in full.
    pub(crate) verified_readers: usize,
    /// How long nothing may arrive before what is missing counts as lost.
    #[serde(rename = "patience_seconds", serialize_with = "seconds")]
    pub(crate) patience: Duration,
}

fn seconds<S: Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}

impl Default for Workload {
    fn default() -> Self {
        Self {
            rooms: 1,
            members: 100,
            senders: 1,
            pace: Pace::InFlight(4),
            text_bytes: 256,
            form: Form::Log,
            endpoints: Endpoints::default(),
            warm_up: Duration::from_secs(1),
            duration: Duration::from_secs(10),
            idle_seconds: None,
            verified_readers: 3,
            patience: Duration::from_secs(15),
        }
    }
}

impl From<Named> for Workload {
    fn from(name: Named) -> Self {
        let base = Self::default();
        match name {
            Named::W1 => Self { members: 1000, pace: Pace::InFlight(32), ..base },
            Named::W2 => Self { rooms: 200, members: 10, ..base },
            // Every member sends, so that each connection's buffers have grown in both directions.
            Named::W3 => Self {
                rooms: 500,
                members: 10,
                senders: 10,
                pace: Pace::InFlight(1),
                text_bytes: 30_000,
                idle_seconds: Some(60.0),
                ..base
            },
        }
    }
}

impl Workload {
    /// The members of all rooms. They are numbered room by room.
    pub(crate) fn everyone(&self) -> usize {
        self.rooms * self.members
    }

    pub(crate) fn room_of(&self, member: usize) -> usize {
        member / self.members
    }

    pub(crate) fn is_sender(&self, member: usize) -> bool {
        member % self.members < self.senders
    }

    /// Whether this member's endpoint hangs. Those that do are spread evenly over the members who only read.
    pub(crate) fn hangs(&self, member: usize) -> bool {
        if self.is_sender(member) {
            return false;
        }
        let place = member - (self.room_of(member) + 1) * self.senders;
        let hanging_before = |place: usize| place * self.endpoints.hanging / self.silent_members();
        hanging_before(place) != hanging_before(place + 1)
    }

    fn silent_members(&self) -> usize {
        self.rooms * (self.members - self.senders)
    }

    /// Refuses a load that cannot be run, naming the flag to change.
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(self.members >= 2, "--members must be at least 2");
        ensure!(
            self.rooms.saturating_mul(self.members) <= MAX_MEMBERS,
            "--rooms times --members is over {MAX_MEMBERS}"
        );
        ensure!(self.senders <= self.members, "--senders is more than the {} members of a room", self.members);
        ensure!(self.everyone() * self.senders <= MAX_CURSORS, "too many --senders to check for so many members");
        ensure!(
            (marker::LENGTH..=MAX_TEXT_BYTES).contains(&self.text_bytes),
            "--text-bytes must be from {} to {MAX_TEXT_BYTES}",
            marker::LENGTH
        );
        if let Pace::InFlight(posts) = self.pace {
            let bytes = posts.saturating_mul(self.rooms).saturating_mul(self.post_bytes());
            ensure!(bytes <= MAX_BYTES_IN_FLIGHT, "over 1 GiB would be in flight; lower --in-flight or --text-bytes");
        }

        let Endpoints { hosts, hanging, hang_after } = self.endpoints;
        ensure!(
            self.form.is_pushed() || (hosts.is_none() && hanging == 0 && hang_after == 0),
            "--endpoint-hosts, --hanging and --hang-after need --form push or --form sealed"
        );
        ensure!(
            hanging == 0 || hanging.saturating_add(self.rooms) <= self.silent_members(),
            "--hanging must leave each room a member who answers and is not a sender"
        );
        ensure!(
            self.idle_seconds.is_none() || !self.form.is_pushed(),
            "--idle measures connections, so it needs --form log or --form envelope"
        );
        Ok(())
    }

    /// How many files the generator needs open. A pushed member may take a listener as well as a connection.
    pub(crate) fn descriptors(&self) -> usize {
        self.everyone() * if self.form.is_pushed() { 2 } else { 1 } + 256
    }

    /// The same load with its rooms, or else the members of its one room, divided by `factor`.
    pub(crate) fn shrunk(self, factor: usize) -> Self {
        match self.rooms {
            1 => Self { members: (self.members / factor).max(2), ..self },
            rooms => Self { rooms: rooms.div_ceil(factor), ..self },
        }
    }

    /// About how large a signed post is.
    pub(crate) fn post_bytes(&self) -> usize {
        self.text_bytes + 512
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { rooms, members, senders, text_bytes, .. } = self;
        let pace = match self.pace {
            Pace::InFlight(posts) => format!("{posts} in flight in each room"),
            Pace::Rate(rate) => format!("{rate} posts/s"),
        };
        let length = match self.idle_seconds {
            Some(seconds) => format!("idle for {seconds} s after one post from each sender"),
            None => format!("{} s", self.duration.as_secs_f64()),
        };
        let form = format!("{:?}", self.form).to_lowercase();
        write!(formatter, "{rooms} x {members} members ({senders} sending), {pace}, ")?;
        write!(formatter, "{text_bytes}-byte texts, {form} form, {length}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_the_asked_endpoints_hang_and_every_room_keeps_a_reader() {
        for hanging in 0..=21 {
            let endpoints = Endpoints { hanging, ..Endpoints::default() };
            let load =
                Workload { rooms: 3, members: 10, senders: 2, form: Form::Push, endpoints, ..Workload::default() };
            load.check().unwrap();
            let hung: Vec<_> = (0..30).filter(|member| load.hangs(*member)).collect();
            assert_eq!(hung.len(), hanging);
            assert!(hung.iter().all(|member| !load.is_sender(*member)));
            assert!((0..3).all(|room| hung.iter().filter(|member| load.room_of(**member) == room).count() < 8));
        }
    }
}
