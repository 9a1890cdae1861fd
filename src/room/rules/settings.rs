//! Changing a room's name, policy and limits.

use std::num::NonZeroU32;

use roomhub_protocol::room::entry::Event;
use roomhub_protocol::room::policy::{Confidentiality, History, Lifetime};
use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::{Reason, Refusal};

use super::{Ask, Asker, Decision};
use crate::store::{Change, Room};

pub(super) fn configure(ask: &Ask, changes: Changes) -> Result<Decision, Refusal> {
    if !matches!(ask.asker, Asker::Operator) {
        ask.state.hub_limits.check_not_raised(&ask.state.room.limits, &changes)?;
    }
    let mut room = changed(ask.state.room.clone(), changes.clone())?;
    if changes.ttl_seconds.is_some() || changes.retention_seconds.is_some() {
        room.wake_at = Some(ask.now);
    }
    Ok(ask.logged(Event::Configured { by: ask.by(), changes }).changes([Change::SaveRoom(Box::new(room))]))
}

/// `room` with `changes` made.
pub(super) fn changed(mut room: Room, changes: Changes) -> Result<Room, Refusal> {
    fn set<T>(setting: &mut T, change: Option<T>) {
        if let Some(value) = change {
            *setting = value;
        }
    }

    if changes.name.as_ref().is_some_and(|name| name.trim().is_empty()) {
        return Err(Refusal::new(Reason::InvalidParams, "`name`: a room's name must not be blank"));
    }
    if changes.ttl_seconds.is_some() && room.policy.lifetime == Lifetime::Persistent {
        let detail = "`ttl_seconds` is for ephemeral rooms; a persistent room forgets by `retention_seconds`";
        return Err(Refusal::new(Reason::InvalidParams, detail));
    }
    if changes.history.unwrap_or(room.history) == History::All
        && room.policy.confidentiality == Confidentiality::MemberOnly
    {
        let detail = "`history`: a newcomer to a member-only room has no key for what came before them; use `joined`";
        return Err(Refusal::new(Reason::InvalidParams, detail));
    }
    set(&mut room.name, changes.name);
    set(&mut room.topic, changes.topic);
    set(&mut room.policy.visibility, changes.visibility);
    set(&mut room.policy.join, changes.join);
    set(&mut room.history, changes.history);
    set(&mut room.ttl_seconds, changes.ttl_seconds.map(|ttl| Some(ttl.get())));
    set(&mut room.retention_seconds, changes.retention_seconds.map(|retention| retention.map(NonZeroU32::get)));
    set(&mut room.limits.loop_limit, changes.loop_limit);
    set(&mut room.limits.post_rate, changes.post_rate);
    set(&mut room.limits.post_burst, changes.post_burst);
    set(&mut room.limits.open_post_rate, changes.open_post_rate);
    set(&mut room.limits.join_rate, changes.join_rate);
    set(&mut room.limits.max_members, changes.max_members);
    set(&mut room.limits.max_requests, changes.max_requests);
    Ok(room)
}
