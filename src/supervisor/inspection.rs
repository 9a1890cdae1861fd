//! What the operator asks about delivery. Each node knows only its own readers and refusals, so all are asked.

use std::future::ready;
use std::sync::Arc;

use roomhub_protocol::room::op::Paging;
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::{Did, Refusal};

use super::Supervisor;
use crate::cluster::Topic;
use crate::delivery::Presence;
use crate::room::{Action, Answer, Command, Standing};
use crate::store::{Room, RoomKey, unavailable};
use crate::telemetry::{Refused, Trace, latest_refusals};

impl Supervisor {
    pub(super) fn answer_operators_questions(self: &Arc<Self>) {
        let (cluster, [readers, refusals]) = (&self.services.cluster, [(); 2].map(|()| self.clone()));
        cluster.answer(Topic::Presence, move |(room, key, members): (Did, RoomKey, Vec<Did>)| {
            ready(readers.feeds.presence(room, key, &members))
        });
        cluster.answer(Topic::Refusals, move |(room, id)| ready(refusals.refusals.of(room, id)));
    }

    /// Where some of a room's members stand, and the number of its last entry.
    pub(crate) async fn standings(
        self: &Arc<Self>,
        room: &Room,
        paging: Paging,
    ) -> Result<(List<(Standing, Presence)>, u64), Refusal> {
        let answer = self.send(room.did, Command::Operator(Action::Standings(paging)), &Trace::default())?.await?;
        let Answer::Standings(List { items, next }, last_seq) = answer else { return Err(unavailable()) };
        let members: Vec<_> = items.iter().map(|standing| standing.info.did).collect();
        let mut presence = self.feeds.presence(room.did, room.key, &members);
        for elsewhere in
            self.services.cluster.ask_all::<Vec<_>, _>(Topic::Presence, (room.did, room.key, members)).await
        {
            presence.iter_mut().zip(elsewhere).for_each(|(known, more)| known.add(more));
        }
        Ok((List { items: items.into_iter().zip(presence).collect(), next }, last_seq))
    }

    /// The latest refusals of the message whose receipt has `id`, newest first.
    pub(crate) async fn refusals_of(&self, room: Did, id: [u8; 16]) -> Vec<Refused> {
        let mut lists = self.services.cluster.ask_all(Topic::Refusals, (room, id)).await;
        lists.push(self.refusals.of(room, id));
        latest_refusals(lists)
    }
}
