//! Flows and their turns. What a turn says stays in its entry alone, so redaction and pruning need no second eraser.

use std::collections::HashMap;

use roomhub_protocol::json;
use roomhub_protocol::room::entry::{Body, Entry};
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::work::coordination::Coordination;
use roomhub_protocol::work::flow::{Flow, FlowView, Namesakes, TURNS_LISTED, Turn};

use super::sql::{Connection, Row, Sql, sql};
use super::{RoomKey, Store, StoreError, entries};

/// Their entries are read in one statement.
const FLOWS_AT_ONCE: usize = 8;
const ENTRIES_AT_ONCE: usize = 6 * FLOWS_AT_ONCE;
/// A list is cut short once the entries that it shows take this much.
const LIST_BYTES: usize = 1 << 20;

pub(super) fn put(room: RoomKey, flow: &Flow) -> Sql {
    sql!(
        "INSERT INTO flows (room, flow, status, due_at, ended, record) VALUES ($1, $2, $3, $4, $5, $6)
         ON CONFLICT (room, flow) DO UPDATE SET status = $3, due_at = $4, ended = $5, record = $6",
        room,
        flow.seq,
        flow.status.to_string(),
        flow.due_at(),
        flow.ended,
        json::text(flow),
    )
}

/// `turn` is the latest of `flow`.
pub(super) fn add_turn(room: RoomKey, flow: &Flow, turn: &Turn) -> Sql {
    sql!(
        "INSERT INTO turns (room, seq, flow, number, id_hash, record) VALUES ($1, $2, $3, $4, $5, $6)",
        room,
        turn.seq,
        flow.seq,
        flow.turns,
        turn.id_hash,
        json::text(turn),
    )
}

/// A flow goes with the entry that ended it.
pub(super) fn prune(room: RoomKey, through: u64) -> [Sql; 2] {
    [
        sql!(
            "DELETE FROM turns WHERE room = $1 AND flow IN (SELECT flow FROM flows WHERE room = $1 AND ended <= $2)",
            room,
            through
        ),
        sql!("DELETE FROM flows WHERE room = $1 AND ended <= $2", room, through),
    ]
}

pub(super) async fn find(db: &mut Connection, room: RoomKey, flow: u64) -> Result<Option<Flow>, StoreError> {
    db.one(sql!("SELECT record FROM flows WHERE room = $1 AND flow = $2", room, flow), |row| row.json("record")).await
}

pub(super) async fn namesakes(db: &mut Connection, room: RoomKey, id: Hash) -> Result<Namesakes, StoreError> {
    let with_id = sql!("SELECT seq, flow, record FROM turns WHERE room = $1 AND id_hash = $2", room, id);
    let mut turns = db.all(with_id, |row| turn(&row)).await?;
    // Asked to sort, a planner without statistics would walk the room's turns in order instead of using the id.
    turns.sort_by_key(|(_, turn)| turn.seq);
    let mut namesakes = Namesakes::default();
    turns.iter().for_each(|(flow, turn)| namesakes.add(*flow, turn));
    Ok(namesakes)
}

fn turn(row: &Row) -> Result<(u64, Turn), StoreError> {
    Ok((row.get("flow")?, row.json("record")?))
}

impl Store {
    /// The turn at `seq` with its flow, if that post is one.
    pub(crate) async fn turn_at(
        &self,
        room: roomhub_protocol::Did,
        seq: u64,
    ) -> Result<Option<(Flow, Turn)>, StoreError> {
        let at_seq = sql!(
            "SELECT flows.record AS flow, turns.record FROM turns JOIN flows USING (room, flow)
             WHERE room = (SELECT room FROM rooms WHERE did = $1) AND seq = $2",
            room,
            seq
        );
        self.read(async |db| db.one(at_seq, |row| Ok((row.json("flow")?, row.json("record")?))).await).await
    }

    /// The flow `id` if it started after entry `visible_after`, with the turns that follow its first `turns_seen`.
    pub(crate) async fn flow(
        &self,
        room: RoomKey,
        visible_after: u64,
        id: &str,
        turns_seen: u64,
    ) -> Result<List<FlowView>, StoreError> {
        self.read(async |db| {
            let number = namesakes(db, room, Hash::of(id)).await?.started.filter(|number| *number > visible_after);
            let flow = match number {
                Some(number) => find(db, room, number).await?,
                None => None,
            };
            let items = views(db, room, flow.as_slice(), turns_seen).await?.0;
            let listed = turns_seen.saturating_add(TURNS_LISTED);
            Ok(List { items, next: flow.filter(|flow| flow.turns > listed).map(|_| listed.to_string()) })
        })
        .await
    }

    /// Up to `size` flows that started after entry `visible_after` and before `before`, newest first.
    pub(crate) async fn flows(
        &self,
        room: RoomKey,
        visible_after: u64,
        before: u64,
        size: usize,
    ) -> Result<List<FlowView>, StoreError> {
        let newest = sql!(
            "SELECT record FROM flows WHERE room = $1 AND flow > $2 AND flow < $3 ORDER BY flow DESC LIMIT $4",
            room,
            visible_after,
            before,
            size + 1
        );
        let _turn = self.0.catch_ups.acquire().await;
        self.read(async |db| {
            let flows: Vec<Flow> = db.all(newest, |row| row.json("record")).await?;
            let (mut items, mut bytes) = (Vec::new(), 0);
            for some in flows[..flows.len().min(size)].chunks(FLOWS_AT_ONCE) {
                let (views, size) = views(db, room, some, 0).await?;
                items.extend(views);
                bytes += size;
                if bytes > LIST_BYTES {
                    break;
                }
            }
            let next = items.last().filter(|_| flows.len() > items.len()).map(|flow| flow.seq.to_string());
            Ok(List { items, next })
        })
        .await
    }
}

/// The views of a few neighbouring flows, newest first, and the size of the entries that they show.
async fn views(
    db: &mut Connection,
    room: RoomKey,
    flows: &[Flow],
    turns_seen: u64,
) -> Result<(Vec<FlowView>, usize), StoreError> {
    let Some(newest) = flows.first() else { return Ok((Vec::new(), 0)) };
    let listed = sql!(
        "SELECT flow, record FROM turns WHERE room = $1 AND number > $2 AND number <= $3",
        room,
        turns_seen,
        turns_seen.saturating_add(TURNS_LISTED)
    );
    let listed = listed.among("flow", flows.iter().map(|flow| flow.seq), FLOWS_AT_ONCE, newest.seq);
    let mut turns = db.all(listed, |row| turn(&row)).await?;
    turns.sort_by_key(|(_, turn)| turn.seq);

    let shown = sql!("SELECT line FROM entries WHERE room = $1", room);
    let shown = shown.among("seq", flows.iter().flat_map(Flow::shown), ENTRIES_AT_ONCE, newest.seq);
    let lines: Vec<_> = db.all(shown, |row| entries::line(&row)).await?.into_iter().flatten().collect();
    let said: HashMap<_, _> = lines.iter().filter_map(|line| said_in(line)).collect();

    let view = |flow: &Flow| {
        // A turn may have been stored since the flow was read.
        let own = turns.iter().filter(|(number, _)| *number == flow.seq).map(|(_, turn)| *turn);
        flow.view(own.take(flow.turns.saturating_sub(turns_seen) as usize).collect(), |seq| said.get(&seq))
    };
    Ok((flows.iter().map(view).collect(), lines.iter().map(|line| line.len()).sum()))
}

fn said_in(line: &str) -> Option<(u64, Coordination)> {
    let Entry { seq, body: Body::Post(post), .. } = Entry::parse(line).ok()? else { return None };
    Some((seq, Coordination::of(&post.meta).ok()??))
}
