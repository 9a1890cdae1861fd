//! `read` and `tail`: print a room's verified entries, and move the cursor past what was printed.

use std::num::NonZeroU32;

use anyhow::Result;
use clap::Args;
use futures_util::StreamExt as _;
use roomhub_client::{Cursor, Error, Room, Update, Verified};

use super::args::{RoomRef, seq};
use super::following::{BATCH, Outage, farewell, pruned};
use super::home::Home;
use super::output::Screen;
use super::render::{self, Transcript};
use super::work::ledger;

#[derive(Args)]
pub(super) struct Range {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
    /// Start after this entry (0 for all), and leave the saved cursor alone
    #[arg(long, value_name = "SEQ", value_parser = seq::<u64>)]
    after: Option<u64>,
    /// Start this many entries before the end, and leave the saved cursor alone
    #[arg(long, value_name = "N", conflicts_with = "after")]
    last: Option<u64>,
    /// Stop after this many entries
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroU32>,
}

pub(super) struct Reader<'a> {
    room: &'a Room,
    /// Where the cursor is saved, unless the command is only looking.
    home: Option<&'a Home>,
    cursor: Cursor,
    /// The entry at which the cursor was last saved.
    saved: u64,
    /// How many more entries to print.
    left: Option<u32>,
    /// Made for a person, once there is something to print.
    transcript: Option<Transcript>,
    screen: Screen,
}

impl<'a> Reader<'a> {
    /// From the saved cursor on.
    pub(super) fn unread(room: &'a Room, home: &'a Home, screen: Screen) -> Result<Self> {
        Ok(Self { home: Some(home), ..Self::looking(room, home.cursor(room.address().did)?, screen) })
    }

    pub(super) async fn of_range(room: &'a Room, home: &'a Home, range: &Range, screen: Screen) -> Result<Self> {
        let reader = match (range.after, range.last) {
            (Some(seq), _) => Self::looking(room, Cursor::after(seq), screen),
            (_, Some(count)) => Self::looking(room, Cursor::after(room.end().await?.saturating_sub(count)), screen),
            _ => Self::unread(room, home, screen)?,
        };
        Ok(Self { left: range.limit.map(NonZeroU32::get), ..reader })
    }

    fn looking(room: &'a Room, cursor: Cursor, screen: Screen) -> Self {
        Self { room, home: None, saved: cursor.seq(), cursor, left: None, transcript: None, screen }
    }

    /// Prints up to the end of the log, first waiting up to `wait` seconds if that is nothing.
    pub(super) async fn read(mut self, wait: Option<u32>) -> Result<()> {
        let start = self.cursor.seq();
        let printed = loop {
            match self.catch_up(wait.filter(|_| self.cursor.seq() == start)).await {
                Err(error) if self.passes_pruned(&error) => {}
                printed => break printed,
            }
        };
        self.save()?;
        if printed.is_ok() && self.cursor.seq() == start {
            self.screen.hint("Nothing new. With --after 0 you see it all again.");
        }
        printed
    }

    async fn catch_up(&mut self, wait: Option<u32>) -> Result<()> {
        if wait.is_some() || self.left.is_some() {
            let first = self.room.read(&mut self.cursor.clone(), self.left.and_then(NonZeroU32::new), wait).await?;
            if first.is_empty() {
                return Ok(());
            }
            self.print(&first).await?;
        }
        let mut batches = self.room.catch_up(self.cursor.clone());
        while self.left != Some(0)
            && let Some(batch) = batches.next().await
        {
            self.print(&batch?).await?;
            self.save()?;
        }
        Ok(())
    }

    /// Prints the last `count` entries that were read before, if they can be had.
    pub(super) async fn recall(&mut self, count: u32) -> Result<()> {
        let entries = self.room.entries_before(self.cursor.seq() + 1, count).await.unwrap_or_default();
        let lines = self.lines(&entries).await?;
        self.screen.print(lines)
    }

    /// Prints entries as they come, for as long as the room has any for this member.
    pub(super) async fn tail(mut self) -> Result<()> {
        loop {
            match self.follow().await {
                Err(error) if self.passes_pruned(&error) => {}
                followed => return followed,
            }
        }
    }

    async fn follow(&mut self) -> Result<()> {
        let mut batches = self.room.follow(Some(self.cursor.clone())).ready_chunks(BATCH);
        let mut outage = Outage::default();
        while self.left != Some(0)
            && let Some(batch) = batches.next().await
        {
            let (mut entries, mut news) = (Vec::new(), Vec::new());
            for update in batch {
                match update {
                    Ok(Update::Entry(entry)) => entries.push(entry),
                    other => news.push(other),
                }
            }
            self.print(&entries).await?;
            self.save()?;
            for update in news {
                match update? {
                    Update::Ended(reason) => self.screen.warn(farewell(reason)),
                    other => outage.note(&other).iter().for_each(|words| self.screen.warn(words)),
                }
            }
        }
        Ok(())
    }

    /// Steps over entries that retention has taken, if that is what `error` is about, and says so.
    fn passes_pruned(&mut self, error: &anyhow::Error) -> bool {
        let first_seq = error.downcast_ref::<Error>().and_then(|error| self.cursor.pass_pruned(error));
        first_seq.inspect(|seq| self.screen.warn(pruned(*seq))).is_some()
    }

    async fn print(&mut self, entries: &[Verified]) -> Result<()> {
        let entries = &entries[..self.left.map_or(entries.len(), |left| entries.len().min(left as usize))];
        if entries.is_empty() {
            return Ok(());
        }
        self.home.map_or(Ok(()), |home| ledger::collect(home, entries))?;
        let lines = self.lines(entries).await?;
        self.screen.print(lines)?;
        self.left = self.left.map(|left| left - entries.len() as u32);
        entries.iter().for_each(|entry| self.cursor.advance(entry));
        Ok(())
    }

    fn save(&mut self) -> Result<()> {
        if let Some(home) = self.home.filter(|_| self.saved != self.cursor.seq()) {
            home.save_cursor(self.room.address().did, &self.cursor)?;
            self.saved = self.cursor.seq();
        }
        Ok(())
    }

    async fn lines(&mut self, entries: &[Verified]) -> Result<Vec<String>> {
        let me = self.room.me();
        if self.screen.is_json() {
            return entries.iter().map(|entry| render::entry_json(entry, Some(me))).collect();
        }
        let transcript = match &mut self.transcript {
            Some(transcript) => transcript,
            // Names are a courtesy: their absence is no reason to withhold an entry.
            unmade => unmade.insert(Transcript::new(self.room.members().await.unwrap_or_default()).for_reader(me)),
        };
        Ok(entries.iter().flat_map(|entry| transcript.lines(entry)).collect())
    }
}
