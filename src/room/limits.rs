//! How much a room takes, and how fast: the hub's limits, and a room's own on top of them.

use std::collections::HashMap;

use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::work::mission;
use roomhub_protocol::{Did, Reason, Refusal};

use crate::pace::{Pace, Rate};
use crate::store::RoomLimits;

/// For rates and `loop_limit`, 0 is no limit.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Limits {
    pub post_rate: u32,
    pub post_burst: u32,
    pub op_rate: u32,
    pub open_post_rate: u32,
    pub join_rate: u32,
    pub loop_limit: u32,
    pub max_members: u32,
    pub max_requests: u32,
    /// In all rooms together.
    pub max_recent_messages: usize,
    pub missions: mission::Limits,
}

impl Limits {
    /// The limits in force in a room. A hub without a post rate has no rate limit and no loop guard in any room.
    pub(super) fn for_room(self, room: &RoomLimits) -> Self {
        let rate = |own: Option<u32>, hubs: u32| if self.post_rate == 0 { 0 } else { own.unwrap_or(hubs) };
        Self {
            post_rate: rate(room.post_rate, self.post_rate),
            post_burst: room.post_burst.unwrap_or(self.post_burst),
            op_rate: rate(None, self.op_rate),
            open_post_rate: rate(room.open_post_rate, self.open_post_rate),
            join_rate: rate(room.join_rate, self.join_rate),
            loop_limit: rate(room.loop_limit, self.loop_limit),
            max_members: room.max_members.unwrap_or(self.max_members),
            max_requests: room.max_requests.unwrap_or(self.max_requests),
            max_recent_messages: self.max_recent_messages,
            missions: self.missions,
        }
    }

    /// Limits protect the hub from its rooms, so an owner or a tenant may only tighten them. The loop guard protects
    /// the members' own money, and is theirs to set.
    pub(crate) fn check_not_raised(self, room: &RoomLimits, changes: &Changes) -> Result<(), Refusal> {
        let (hub, room) = (self.for_room(&Default::default()), self.for_room(room));
        let rate = |limit: u32| if limit == 0 { u32::MAX } else { limit };
        let limits = [
            ("post_rate", changes.post_rate.flatten().map(rate), rate(hub.post_rate).max(rate(room.post_rate))),
            ("post_burst", changes.post_burst.flatten(), hub.post_burst.max(room.post_burst)),
            (
                "open_post_rate",
                changes.open_post_rate.flatten().map(rate),
                rate(hub.open_post_rate).max(rate(room.open_post_rate)),
            ),
            ("join_rate", changes.join_rate.flatten().map(rate), rate(hub.join_rate).max(rate(room.join_rate))),
            ("max_members", changes.max_members.flatten(), hub.max_members.max(room.max_members)),
            ("max_requests", changes.max_requests.flatten(), hub.max_requests.max(room.max_requests)),
        ];
        match limits.into_iter().find(|(_, wanted, most)| wanted.is_some_and(|wanted| wanted > *most)) {
            Some((name, _, most)) => {
                Err(Refusal::new(Reason::Forbidden, format!("only the hub's operator may raise `{name}` above {most}")))
            }
            None => Ok(()),
        }
    }
}

/// Which rates a message counts against.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Charges {
    pub post: bool,
    pub op: bool,
    /// The total of an open room, where a flood could come from any number of new identities.
    pub open_post: bool,
    pub join: bool,
}

/// What has been spent in a room. A member's share outlasts leaving, so rejoining does not refill it.
#[derive(Debug, Default)]
pub(super) struct Paces {
    members: HashMap<Did, (Pace, Pace)>,
    open_posts: Pace,
    joins: Pace,
}

impl Paces {
    /// Refuses what could not be spent, and spends nothing.
    pub(super) fn allow(&self, did: Did, charges: Charges, limits: &Limits, now: u64) -> Result<(), Refusal> {
        self.after(did, charges, limits, now).map(drop)
    }

    /// Spends all of `charges`, or none. `also` is the last check, and runs only if all the others pass.
    pub(super) fn spend(
        &mut self,
        did: Did,
        charges: Charges,
        limits: &Limits,
        now: u64,
        also: impl FnOnce() -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let [posts, ops, open_posts, joins] = self.after(did, charges, limits, now)?;
        also()?;
        (self.open_posts, self.joins) = (open_posts, joins);
        if !(posts.is_rested(now) && ops.is_rested(now)) {
            self.members.insert(did, (posts, ops));
        }
        Ok(())
    }

    fn after(&self, did: Did, charges: Charges, limits: &Limits, now: u64) -> Result<[Pace; 4], Refusal> {
        let spend = |charged: bool, pace: Pace, rate: Rate, detail: &'static str| match charged {
            true => pace.spend(rate, now).map_err(|wait| Refusal::new(Reason::RateLimited, detail).retry_in(wait)),
            false => Ok(pace),
        };
        let (posts, ops) = self.members.get(&did).copied().unwrap_or_default();
        let post_rate = Rate { per_second: limits.post_rate, burst: limits.post_burst };
        let posts = spend(charges.post, posts, post_rate, "you are posting too fast; wait and send it again")?;
        let op_rate = Rate::per_second(limits.op_rate);
        let ops = spend(charges.op, ops, op_rate, "you are sending operations too fast; wait and send it again")?;
        let open_rate = Rate::per_second(limits.open_post_rate);
        let open_posts = spend(charges.open_post, self.open_posts, open_rate, "this room is too busy; wait and retry")?;
        let join_rate = Rate::per_second(limits.join_rate);
        let joins = spend(charges.join, self.joins, join_rate, "too many are joining this room; wait and retry")?;
        Ok([posts, ops, open_posts, joins])
    }

    pub(super) fn forget_rested(&mut self, now: u64) {
        self.members.retain(|_, (posts, ops)| !(posts.is_rested(now) && ops.is_rested(now)));
    }

    pub(super) fn are_rested(&self, now: u64) -> bool {
        self.members.is_empty() && self.open_posts.is_rested(now) && self.joins.is_rested(now)
    }
}
