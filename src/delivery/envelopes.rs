//! One member's deliveries in envelope form, for a subscription or a push.

use std::sync::Arc;

use roomhub_protocol::message::rpc::{self, Dialect, Wrapped};
use roomhub_protocol::room::group::{self, Addressing, Broadcast, MAX_LISTED_MENTIONS, MAX_WHOLE_ROSTER};
use roomhub_protocol::room::outcome::MemberInfo;

use super::run::Run;
use super::{Reader, Stop};
use crate::clock;
use crate::store::Roster;

pub(super) struct Envelopes {
    reader: Reader,
    context_id: String,
    /// The run being worked through, and the last of its entries that was looked at.
    run: Option<Arc<Run>>,
    cursor: u64,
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

    /// Whether the membership that these deliveries belong to still stands.
    pub(super) fn is_member(&self) -> bool {
        self.is_in(&self.reader.feed.audience.read().roster)
    }

    fn is_in(&self, roster: &Roster) -> bool {
        roster.get(self.reader.seat.did).is_some_and(|member| member.joined_seq == self.reader.seat.joined_seq)
    }

    /// The next post or notice among the entries at hand.
    pub(super) fn take(&mut self) -> Option<Arc<Broadcast>> {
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

    /// The JSON-RPC call that delivers `broadcast`, signed now. With an `id` it asks for an answer.
    pub(super) fn sign(&self, broadcast: &Broadcast, dialect: Dialect, id: Option<u64>) -> String {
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
        let params = Wrapped { message: broadcast.sign(&feed.identity, addressing) };
        match id {
            Some(id) => rpc::request(id, dialect.send_method(), params),
            None => rpc::notification(dialect.send_method(), params),
        }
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
