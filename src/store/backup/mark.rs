//! Tells each room's members that the store has gone back in time, by an entry in its log.
//!
//! A reader who keeps a signed head notices by themselves. An endpoint that is pushed to keeps none.

use anyhow::{Context as _, Result};
use roomhub_protocol::room::entry::{By, Draft, Event};
use roomhub_protocol::room::page::Hash;

use super::catalogue::Kind;
use super::session::Session;
use crate::clock;
use crate::store::sql::{ToColumn as _, Value};

/// The tips of some open rooms. One whose time has run out is left to end, which an entry would put off.
const TIPS: &str = "SELECT rooms.room, seq, at, hash FROM rooms JOIN entries ON entries.room = rooms.room
      AND seq = (SELECT max(seq) FROM entries WHERE room = rooms.room)
    WHERE rooms.room > $1 AND closed_at IS NULL
      AND (ttl_seconds IS NULL OR suspended OR leases > 0 OR at + ttl_seconds * 1000 > $2)
    ORDER BY rooms.room LIMIT 1000";
const APPEND: &str = "INSERT INTO entries (room, seq, at, bytes, posts, hash, loop_guard, line)
    SELECT room, seq + 1, $3, bytes + $4, posts, $5, loop_guard, $6 FROM entries WHERE room = $1 AND seq = $2";

/// Appends a `restored` entry to each open room, and gives how many there are.
pub(super) async fn mark(session: &mut Session<'_>) -> Result<u64> {
    let (now, draft) = (clock::now_ms(), Draft::from(&Event::Restored { by: By::Operator }));
    let (mut last_room, mut marked) = (0, 0);
    loop {
        let (mut tips, kinds) = (Vec::new(), [Kind::Integer, Kind::Integer, Kind::Integer, Kind::Bytes]);
        let take = |row: Vec<Value>| tip(&row).map(|tip| tips.push(tip)).context("a room's last entry is damaged");
        session.each_row(TIPS.into(), vec![last_room.to_column(), now.to_column()], &kinds, take).await?;
        if tips.is_empty() {
            break;
        }
        for ([room, seq, at], hash) in tips {
            let at = at.max(now);
            let line = draft.line(seq + 1, at);
            let numbers = [room, seq, at, line.len() as u64].map(|number| number.to_column());
            let bytes = [hash.link(Hash::of(&line)).to_column(), line.as_bytes().to_column()];
            session.execute(APPEND.into(), numbers.into_iter().chain(bytes).collect()).await?;
            (last_room, marked) = (room, marked + 1);
        }
    }
    // As after any entry, there is something to push and, in time, to prune.
    let push = "UPDATE rooms SET owes_pushes = TRUE WHERE room IN (SELECT room FROM routes)";
    let prune = "UPDATE rooms SET wake_at = $1 WHERE retention_seconds IS NOT NULL AND wake_at IS NULL";
    session.execute(push.into(), Vec::new()).await?;
    session.execute(prune.into(), vec![now.to_column()]).await?;
    Ok(marked)
}

fn tip(row: &[Value]) -> Option<([u64; 3], Hash)> {
    use Value::{Bytes, Integer};
    let [Integer(Some(room)), Integer(Some(seq)), Integer(Some(at)), Bytes(Some(hash))] = row else { return None };
    Some(([*room as u64, *seq as u64, *at as u64], Hash(hash[..].try_into().ok()?)))
}
