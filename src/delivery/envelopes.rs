//! One member's deliveries in envelope form, for a subscription or a push.

use std::sync::{Arc, OnceLock};

use roomhub_protocol::message::rpc::{self, Dialect, Wrapped};
use roomhub_protocol::room::copies::{Copier, Specimen};
use roomhub_protocol::room::group::{self, Addressing, Broadcast, MAX_LISTED_MENTIONS, MAX_WHOLE_ROSTER};
use roomhub_protocol::room::outcome::MemberInfo;
use roomhub_protocol::{Did, json};
use tokio::sync::{Semaphore, SemaphorePermit};

use super::run::Run;
use super::{Reader, Stop};
use crate::clock;
use crate::store::Roster;

/// The bytes that all specimens may hold. Past that, each copy is made from one of its own.
static SPECIMEN_BYTES: Semaphore = Semaphore::const_new(32 << 20);

/// A post or a notice, for all who get it.
pub(super) struct Shared {
    pub broadcast: Broadcast,
    /// Made by the first subscription that needs it, and kept if there is room.
    specimen: OnceLock<Option<(Specimen, SemaphorePermit<'static>)>>,
}

impl Shared {
    pub(super) fn new(broadcast: Broadcast) -> Arc<Self> {
        Arc::new(Self { broadcast, specimen: OnceLock::new() })
    }
}

pub(super) struct Envelopes {
    reader: Reader,
    context_id: String,
    /// The run being worked through, and the last of its entries that was looked at.
    run: Option<Arc<Run>>,
    cursor: u64,
}

/// What a member's copy says of the room, for a post with this author and these mentions.
struct Listing {
    author: Did,
    mentions: Vec<String>,
    room_name: String,
    /// As JSON.
    members: String,
    truncated_from: Option<usize>,
}

impl Envelopes {
    pub(super) fn new(reader: Reader) -> Self {
        let seat = &reader.seat;
        let context_id = group::context_id(reader.feed.identity.did(), seat.did, seat.context_id.as_deref());
        Self { cursor: seat.after, context_id, run: None, reader }
    }

    /// The last entry that was handed out or did not concern the member.
    pub(super) fn cursor(&self) -> u64 {
        self.cursor
    }

    /// Waits until there are entries at hand.
    pub(super) async fn fill(&mut self) -> Result<(), Stop> {
        if self.run.is_some() && self.is_outdated() {
            self.seek(self.cursor);
        }
        if self.run.is_none() {
            self.run = Some(self.reader.next(u64::MAX).await?);
        }
        Ok(())
    }

    /// Whether a post that was handed out, or is at hand, may have been redacted since it was read.
    pub(super) fn is_outdated(&self) -> bool {
        self.reader.is_outdated()
    }

    /// Lets go of the entries at hand, and goes on from `after`.
    pub(super) fn seek(&mut self, after: u64) {
        (self.run, self.cursor) = (None, after);
        self.reader.seek(after);
    }

    /// Whether the member's departure is among the entries that were handed out or passed over.
    pub(super) fn is_past_departure(&self) -> bool {
        self.run.is_none() && self.reader.has_met_departure()
    }

    /// Whether the membership that these deliveries belong to still stands.
    pub(super) fn is_member(&self) -> bool {
        self.is_in(&self.reader.feed.audience.read().roster)
    }

    fn is_in(&self, roster: &Roster) -> bool {
        roster.get(self.reader.seat.did).is_some_and(|member| member.joined_seq == self.reader.seat.joined_seq)
    }

    /// How many entries are at hand.
    pub(super) fn at_hand(&self) -> usize {
        self.run.as_ref().map_or(0, |run| (run.last() - self.cursor) as usize)
    }

    /// The next post or notice among the entries at hand.
    pub(super) fn take(&mut self) -> Option<Arc<Shared>> {
        let run = self.run.take()?;
        while self.cursor < run.last() {
            self.cursor += 1;
            if let Some(broadcast) = run.broadcast(&self.reader.feed, self.reader.seat.did, self.cursor) {
                self.run = (self.cursor < run.last()).then_some(run);
                return Some(broadcast);
            }
        }
        None
    }

    /// Gives `send` a notification, signed now, for each post or notice at hand, for as long as it asks for more.
    pub(super) fn notify(&mut self, mut send: impl FnMut(&str) -> bool) {
        let (feed, now) = (self.reader.feed.clone(), clock::now_seconds());
        let mut copier = Copier::new(self.reader.seat.did, &self.context_id);
        // Posts in a row mostly list the same members.
        let mut last: Option<Listing> = None;
        while let Some(shared) = self.take() {
            let Shared { broadcast, specimen } = &*shared;
            let is_same = |last: &Listing| {
                last.truncated_from.is_none()
                    || (last.author == broadcast.author && last.mentions == broadcast.mentions)
            };
            let listing = last.take().filter(is_same).unwrap_or_else(|| self.listing(broadcast));
            let Listing { room_name, members, truncated_from, .. } = last.insert(listing);
            let make = || Specimen::new(broadcast, feed.identity.did(), room_name, *truncated_from);
            let keep =
                |made: Specimen| SPECIMEN_BYTES.try_acquire_many(made.size() as u32).ok().map(|share| (made, share));
            let specimen = match specimen.get_or_init(|| keep(make())) {
                Some((kept, _)) if kept.is_for(room_name, *truncated_from) => kept,
                _ => &make(),
            };
            if !send(copier.sign(specimen, &feed.identity, members, now)) {
                return;
            }
        }
    }

    fn listing(&self, broadcast: &Broadcast) -> Listing {
        let audience = self.reader.feed.audience.read();
        let (members, truncated_from) = self.listed(&audience.roster, broadcast);
        let (author, mentions) = (broadcast.author, broadcast.mentions.clone());
        Listing {
            author,
            mentions,
            room_name: audience.name.to_string(),
            members: json::text(&members),
            truncated_from,
        }
    }

    /// The JSON-RPC request that pushes `broadcast`, signed now.
    pub(super) fn request(&self, broadcast: &Broadcast, dialect: Dialect) -> String {
        let Reader { feed, seat, .. } = &self.reader;
        let audience = feed.audience.read();
        let (members, truncated_from) = self.listed(&audience.roster, broadcast);
        let addressing = Addressing {
            to: seat.did,
            context_id: &self.context_id,
            room_name: &audience.name,
            members: &members,
            truncated_from,
            dialect,
            now: clock::now_seconds(),
        };
        rpc::request(
            broadcast.seq,
            dialect.send_method(),
            Wrapped { message: broadcast.sign(&feed.identity, addressing) },
        )
    }

    /// The members to list, and the roster's size when they are not all of it.
    fn listed<'a>(&self, roster: &'a Roster, broadcast: &Broadcast) -> (Vec<&'a MemberInfo>, Option<usize>) {
        let seat = &self.reader.seat;
        // Someone who has been removed still gets what came before, but does not learn who has joined since.
        if self.is_in(roster) && roster.len() <= MAX_WHOLE_ROSTER {
            return (roster.joined_after(0).map(|member| &member.info).collect(), None);
        }

        let mentioned = broadcast.mentions.iter().filter_map(|did| roster.get(did.parse().ok()?));
        let speakers = [broadcast.author, seat.did].into_iter().filter_map(|did| roster.get(did));
        let mut listed: Vec<&MemberInfo> = speakers.map(|member| &member.info).collect();
        let most = listed.len() + MAX_LISTED_MENTIONS;
        for member in mentioned {
            if listed.len() == most {
                break;
            }
            if listed.iter().all(|known| known.did != member.info.did) {
                listed.push(&member.info);
            }
        }
        (listed, Some(roster.len()))
    }
}
