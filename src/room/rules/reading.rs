//! Where in the log a member may start reading.

use roomhub_protocol::Refusal;
use roomhub_protocol::room::policy::History;

use crate::delivery::{Seat, cursor_ahead, history_pruned};
use crate::room::State;
use crate::store::Member;

/// Without `after`, reading starts now. A cursor that cannot be honoured is an error, never a silent gap.
pub(super) fn seat(state: &State, member: &Member, after: Option<u64>) -> Result<Seat, Refusal> {
    let visible_after = if state.room.history == History::All { 0 } else { member.joined_seq - 1 };
    let after = after.unwrap_or(state.tip.seq).max(visible_after);
    if after > state.tip.seq {
        return Err(cursor_ahead(state.tip.seq));
    }
    if after + 1 < state.room.first_seq {
        return Err(history_pruned(state.room.first_seq));
    }
    Ok(Seat { did: member.info.did, joined_seq: member.joined_seq, context_id: member.context_id.clone(), after })
}
