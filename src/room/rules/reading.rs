//! What of the log, and of what is kept beside it, a member may read.

use roomhub_protocol::Refusal;
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::policy::History;

use super::{Ask, Decision};
use crate::delivery::{Seat, cursor_ahead, history_pruned};
use crate::room::{Answer, Lookup, State};
use crate::store::Member;

fn visible_after(state: &State, member: &Member) -> u64 {
    if state.room.history == History::All { 0 } else { member.joined_seq - 1 }
}

pub(super) fn lookup(ask: &Ask, op: Op) -> Decision {
    let visible_after = ask.me().map_or(0, |member| visible_after(ask.state, member));
    Decision::answer(Answer::Lookup(Box::new(Lookup { room: ask.state.room.key, visible_after, op })))
}

/// Without `after`, reading starts now. A cursor that cannot be honoured is an error, never a silent gap.
pub(super) fn seat(state: &State, member: &Member, after: Option<u64>) -> Result<Seat, Refusal> {
    let after = after.unwrap_or(state.tip.seq).max(visible_after(state, member));
    if after > state.tip.seq {
        return Err(cursor_ahead(state.tip.seq));
    }
    if after + 1 < state.room.first_seq {
        return Err(history_pruned(state.room.first_seq));
    }
    Ok(Seat { did: member.info.did, joined_seq: member.joined_seq, context_id: member.context_id.clone(), after })
}
