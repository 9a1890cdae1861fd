//! A room's log straight from the store, for the operator. It does not wake the room.

use futures_util::Stream;
use roomhub_protocol::room::page::Page;
use roomhub_protocol::{Identity, Refusal, json};

use super::history_pruned;
use super::reader::cursor_ahead;
use super::run::Run;
use crate::store::{Room, Store, Stretch, Tip, no_such_room};

pub(crate) struct Archive {
    store: Store,
    room: Room,
    identity: Identity,
    tip: Tip,
}

impl Archive {
    pub(crate) async fn open(store: Store, room: Room, identity: Identity) -> Result<Self, Refusal> {
        let tip = store.tip(room.did).await?.ok_or_else(no_such_room)?;
        Ok(Self { store, room, identity, tip })
    }

    /// The page after `after`, or the first that is kept.
    pub(crate) async fn page(&self, after: Option<u64>, limit: u64) -> Result<String, Refusal> {
        Ok(match self.run(after.unwrap_or(self.room.first_seq - 1), limit).await? {
            Some(run) => json::text(&run.page(&self.identity)),
            None => self.last_page(),
        })
    }

    /// Every page, one a line, and last an empty one that shows where the log ended.
    pub(crate) fn export(self) -> impl Stream<Item = Result<String, Refusal>> {
        let start = Some((self.room.first_seq - 1, false, self));
        futures_util::stream::try_unfold(start, async |state| {
            let Some((after, mut saw_erasure, mut archive)) = state else { return Ok(None) };
            if after == archive.tip.seq && std::mem::take(&mut saw_erasure) {
                // The post may have been redacted during the export, which must then hold the entry that says so.
                archive.tip = archive.store.tip(archive.room.did).await?.ok_or_else(no_such_room)?;
            }
            let Some(run) = archive.run(after, u64::MAX).await? else {
                return Ok(Some((archive.last_page() + "\n", None)));
            };
            let page = run.page(&archive.identity);
            saw_erasure |= page.entries.iter().any(|slot| slot.line().is_none());
            Ok(Some((json::text(&page) + "\n", Some((run.last(), saw_erasure, archive)))))
        })
    }

    async fn run(&self, after: u64, limit: u64) -> Result<Option<Run>, Refusal> {
        if after >= self.tip.seq {
            return if after == self.tip.seq { Ok(None) } else { Err(cursor_ahead(self.tip.seq)) };
        }
        match self
            .store
            .stretch(self.room.key, self.room.did, after, self.tip.seq.min(after.saturating_add(limit)))
            .await?
        {
            Stretch::Entries { prev, entries } => Ok(Run::split(after, prev, entries).next()),
            Stretch::Pruned { first_seq } => Err(history_pruned(first_seq)),
            Stretch::Gone => Err(no_such_room()),
        }
    }

    fn last_page(&self) -> String {
        json::text(&Page::empty(&self.identity, self.tip.seq, self.tip.hash))
    }
}
