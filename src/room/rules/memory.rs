//! Writing to the room's memory.

use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::work::memory::{Put, Remembered, Stored};
use roomhub_protocol::{Reason, Refusal};

use super::{Ask, Decision};
use crate::store::{Change, Room};

const MAX_MEMORY_BYTES: u64 = 64 << 20;
/// What a key counts as beside its text and its value.
const ROW_BYTES: usize = 128;

pub(super) fn put(ask: &Ask, put: Put) -> Result<Decision, Refusal> {
    let (state, by) = (ask.state, ask.by());
    let before = state.desk.remembered(&put.key).cloned().unwrap_or_default();
    let author = if let By::Member(did) = by { Some(did) } else { None };
    let after = before.after(&put, author, state.hub_limits.missions.payload_bytes)?;

    let size = |held: &Remembered| match held.version {
        0 => 0,
        _ => (ROW_BYTES + put.key.len() + held.value.as_str().len()) as u64,
    };
    let memory_bytes = state.room.memory_bytes - size(&before) + size(&after);
    if memory_bytes > MAX_MEMORY_BYTES {
        return Err(Refusal::new(Reason::LimitReached, "this room's memory holds 64 MB; set some keys to `null`"));
    }
    let (room, version) = (Room { memory_bytes, ..state.room.clone() }, after.version);
    let changes = [Change::PutMemory(put.key.clone(), Box::new(after)), Change::SaveRoom(Box::new(room))];
    Ok(Decision::outcome(Stored { version }).event(Event::Memory { by, key: put.key, version }).changes(changes))
}
