//! Answers the reads of flows, missions and memory from the store, once the asker has been let through.

use roomhub_protocol::room::op::{Op, Paging};
use roomhub_protocol::work::mission::Mission;
use roomhub_protocol::{Refusal, json};
use serde_json::value::RawValue;

use crate::room::Lookup;
use crate::store::{Store, unavailable};

const MAX_FLOWS_LISTED: usize = 100;

pub(crate) async fn look_up(
    store: &Store,
    Lookup { room, visible_after, op }: Lookup,
) -> Result<Box<RawValue>, Refusal> {
    match op {
        Op::Flows(query) => {
            let paging = query.paging();
            let (cursor, size) = (paging.after()?, paging.size().min(MAX_FLOWS_LISTED));
            Ok(json::raw(&match &query.id {
                Some(id) => store.flow(room, visible_after, id, cursor.unwrap_or(0)).await?,
                None => store.flows(room, visible_after, cursor.unwrap_or(u64::MAX), size).await?,
            }))
        }
        Op::MemoryGet { key } => Ok(json::raw(&store.remembered(room, &key).await?)),
        Op::MissionShow(show) => {
            store.mission(room, Mission::number(&show.mission)?).await?.ok_or_else(Mission::not_found)?.show(&show)
        }
        Op::MissionList(list) => {
            let paging = Paging { cursor: list.cursor, limit: list.limit };
            let before = paging.after()?.unwrap_or(u64::MAX);
            Ok(json::raw(&store.missions(room, list.active == Some(true), before, paging.size()).await?))
        }
        _ => Err(unavailable()),
    }
}
