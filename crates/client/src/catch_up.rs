//! A room's log from a cursor to its end, however long that is.
//!
//! A short stretch takes two requests. Each request counts against the member's rate of operations, so a long one is
//! read through a subscription. Where no WebSocket gets through, requests still do the whole job.

use futures_util::stream::{self, BoxStream, ReadyChunks, StreamExt as _};

use crate::{Cursor, Error, Room, Update, Verified};

const PAGES_BEFORE_SUBSCRIBING: u32 = 2;
const MAX_BATCH: usize = 4096;

struct CatchUp {
    room: Room,
    cursor: Cursor,
    pages_read: u32,
    /// Where the log ended when the subscription began. A busy room cannot keep the reader beyond it.
    end: Option<u64>,
    subscription: Option<ReadyChunks<BoxStream<'static, Result<Update, Error>>>>,
    /// Reported once the entries before it are given.
    breach: Option<Error>,
}

impl Room {
    /// The entries after `from` up to the end of the log: verified, in order, and in batches that are never empty. An
    /// error is the last item.
    pub fn catch_up(&self, from: Cursor) -> BoxStream<'static, Result<Vec<Verified>, Error>> {
        let state =
            CatchUp { room: self.clone(), cursor: from, pages_read: 0, end: None, subscription: None, breach: None };
        stream::try_unfold(state, |mut state| async { Ok(state.next().await?.map(|batch| (batch, state))) }).boxed()
    }
}

impl CatchUp {
    async fn next(&mut self) -> Result<Option<Vec<Verified>>, Error> {
        if self.pages_read >= PAGES_BEFORE_SUBSCRIBING && !self.is_at_end() {
            self.subscribe().await;
        }
        loop {
            self.breach.take().map_or(Ok(()), Err)?;
            if self.is_at_end() {
                self.subscription = None;
                // An erased entry is judged only by a read that reaches the end.
                if self.cursor.verify_end().is_ok() {
                    return Ok(None);
                }
            }
            let Some(subscription) = &mut self.subscription else {
                self.pages_read += 1;
                let entries = self.room.read(&mut self.cursor, None, None).await?;
                return Ok(Some(entries).filter(|entries| !entries.is_empty()));
            };
            let updates = subscription.next().await;
            let entries = self.take(updates);
            if !entries.is_empty() {
                return Ok(Some(entries));
            }
        }
    }

    fn is_at_end(&self) -> bool {
        self.end.is_some_and(|end| self.cursor.seq() >= end)
    }

    async fn subscribe(&mut self) {
        let room = self.room.without_retries();
        self.pages_read = 0;
        if let Ok(end) = room.end().await {
            self.end.get_or_insert(end);
            self.subscription = Some(room.follow(Some(self.cursor.clone())).ready_chunks(MAX_BATCH));
        }
    }

    /// Any other trouble than a breach ends the subscription, and is left for the next read to get over or report.
    fn take(&mut self, updates: Option<Vec<Result<Update, Error>>>) -> Vec<Verified> {
        let (mut entries, mut is_over) = (Vec::new(), updates.is_none());
        for update in updates.into_iter().flatten() {
            match update {
                Ok(Update::Entry(entry)) => {
                    self.cursor.advance(&entry);
                    entries.push(entry);
                }
                Ok(Update::Connected) => {}
                Err(breach @ Error::Untrusted(_)) => self.breach = Some(breach),
                _ => is_over = true,
            }
        }
        if is_over {
            self.subscription = None;
        }
        entries
    }
}
