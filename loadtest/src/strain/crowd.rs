//! Rooms full of members, and readers who check that their pages follow on.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};
use roomhub_protocol::message::session::{SUBSCRIBE, Subscribe};
use roomhub_protocol::{Did, Identity};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::generator::link::Link;
use crate::progress::Progress;
use crate::system::hub::{Hub, session};

/// Rooms of one size. The first member of each is its owner.
#[derive(Clone)]
pub(super) struct Crowd {
    pub(super) origin: String,
    pub(super) rooms: Vec<Did>,
    /// Room by room.
    pub(super) members: Vec<Arc<Identity>>,
    pub(super) size: usize,
}

impl Crowd {
    /// The rooms have no rate limits of their own.
    pub(super) async fn gather(
        hub: &Hub,
        tenant: &str,
        rooms: usize,
        size: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let members: Vec<_> = (0..rooms * size).map(|_| Arc::new(Identity::generate())).collect();
        let make = async |room: usize| {
            let room = hub.admin.make_room_in(tenant, members[room * size].did()).await?;
            hub.admin.lift_limits(room).await.map(|()| room)
        };
        let rooms = progress.each("making rooms", rooms, make).await?;
        let add = async |member: usize| match member % size {
            0 => Ok(()),
            _ => hub.admin.add_member(rooms[member / size], members[member].did()).await,
        };
        progress.each("adding members", members.len(), add).await?;
        Ok(Self { origin: hub.origin.clone(), rooms, members, size })
    }

    pub(super) fn owner(&self, room: usize) -> &Arc<Identity> {
        &self.members[room * self.size]
    }

    /// The last entry of a room in which nothing is posted yet: `created`, `configured`, and a `joined` for each.
    pub(super) fn start(&self) -> u64 {
        self.size as u64 + 2
    }

    pub(super) async fn log_in(&self, member: &Identity) -> Result<Link> {
        session::log_in(&self.origin, &self.origin, member).await
    }

    pub(super) async fn follow(&self, member: usize, cursor: u64) -> Result<Follower> {
        let (mut link, room) = (self.log_in(&self.members[member]).await?, self.rooms[member / self.size]);
        session::call(&mut link, SUBSCRIBE, Subscribe { room, after: Some(cursor), form: None }).await?;
        Ok(Follower { link, cursor })
    }
}

/// A subscription, which reads only while it is asked to.
pub(super) struct Follower {
    pub(super) link: Link,
    pub(super) cursor: u64,
}

#[derive(Deserialize)]
struct Delivery {
    params: Page,
}

#[derive(Deserialize)]
struct Page {
    entries: Vec<IgnoredAny>,
    head: Head,
}

#[derive(Deserialize)]
struct Head {
    seq: u64,
}

impl Follower {
    /// Reads up to entry `last`, and fails at a gap or a repeat.
    pub(super) async fn read_through(&mut self, last: u64) -> Result<()> {
        while self.cursor < last {
            let message = self.link.receive().await?;
            let Ok(Delivery { params: Page { entries, head } }) = serde_json::from_slice(&message) else {
                bail!("expected a page, got {}", String::from_utf8_lossy(&message));
            };
            let (count, cursor) = (entries.len() as u64, self.cursor);
            ensure!(head.seq == cursor + count, "after entry {cursor} came {count} that end with {}", head.seq);
            self.cursor = head.seq;
        }
        Ok(())
    }
}
