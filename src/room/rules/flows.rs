//! Keeping score of flows as their turns are posted.

use std::sync::Arc;

use roomhub_protocol::Refusal;
use roomhub_protocol::work::flow::{Flow, NewTurn, Placement, Turn};

use crate::room::State;
use crate::room::state::Effects;
use crate::store::{Change, RecordKey, Timed};

fn place(state: &State, new: &NewTurn) -> Result<Placement, Refusal> {
    new.place(|id| state.desk.namesakes(id), state.room.unfinished_flows)
}

/// First where its ids lead, and then the flow that they lead to.
pub(super) fn keys(state: &State, new: &NewTurn) -> Vec<RecordKey> {
    let mut keys: Vec<_> = [new.turn.id_hash].into_iter().chain(new.replies_to).map(RecordKey::Name).collect();
    if keys.iter().all(|key| state.desk.has(key))
        && let Ok(Placement::Joins(number)) = place(state, new)
    {
        keys.push(RecordKey::Timed(Timed::Flow(number)));
    }
    keys
}

/// What goes with a turn that becomes the entry `seq`.
pub(super) fn take(state: &State, new: NewTurn, seq: u64, now: u64) -> Result<Option<Change>, Refusal> {
    let (placement, turn) = (place(state, &new)?, Turn { seq, at: now, ..new.turn });
    // A turn must not write back a flow that is being pruned.
    let is_kept = |flow: &&Flow| flow.ended.is_none_or(|ended| ended >= state.room.first_seq);
    let flow = match placement {
        Placement::Starts => Some(Flow::start(new.id, &turn)),
        Placement::Joins(number) => state.desk.flow(number).filter(is_kept).cloned().map(|mut flow| {
            flow.take(&turn);
            flow
        }),
        Placement::Nowhere => None,
    };
    Ok(flow.map(|flow| Change::PutFlow(Arc::new(flow), Some(Box::new(turn)))))
}

pub(super) fn time_out(state: &State, number: u64, now: u64) -> Effects {
    let overdue = state.desk.flow(number).filter(|flow| flow.due_at().is_some_and(|due_at| due_at <= now));
    let Some(mut flow) = overdue.cloned() else { return Effects::default() };
    Effects { events: flow.time_out().into_iter().collect(), changes: vec![Change::PutFlow(Arc::new(flow), None)] }
}
