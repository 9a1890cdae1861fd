//! `read` and `tail`: print a room's verified entries, and move the cursor past what was printed.

use std::num::NonZeroU32;

use anyhow::Result;
use clap::Args;
use futures_util::StreamExt as _;
use roomhub_client::{Cursor, Error, Room, Update, Verified};
use roomhub_protocol::message::session::EndReason;
use roomhub_protocol::room::op::{Op, Paging};
use roomhub_protocol::room::outcome::{List, MemberInfo};

use super::args::RoomRef;
use super::home::Home;
use super::output::{self, Output};
use super::render::{self, Transcript};

/// The most updates between two saves of the cursor.
const BATCH: usize = 1024;

#[derive(Args)]
pub(super) struct Range {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
    /// Start after this entry (0 for all), and leave the saved cursor alone
    #[arg(long, value_name = "SEQ")]
    after: Option<u64>,
    /// Stop after this many entries
    #[arg(long, value_name = "N")]
    limit: Option<NonZeroU32>,
}

pub(super) struct Reader<'a> {
    room: &'a Room,
    /// Where the cursor is saved, unless the command is only looking.
    home: Option<&'a Home>,
    cursor: Cursor,
    /// How many more entries to print.
    left: Option<u32>,
    /// Made for a person, once there is something to print.
    transcript: Option<Transcript>,
    output: Output,
}

impl<'a> Reader<'a> {
    pub(super) fn new(room: &'a Room, home: &'a Home, range: &Range, output: Output) -> Result<Self> {
        let (home, cursor) = match range.after {
            Some(seq) => (None, Cursor::after(seq)),
            None => (Some(home), home.cursor(room.address().did)?),
        };
        Ok(Self { room, home, cursor, left: range.limit.map(NonZeroU32::get), transcript: None, output })
    }

    /// Prints up to the end of the log, first waiting up to `wait` seconds if that is nothing.
    pub(super) async fn read(mut self, mut wait: Option<u32>) -> Result<()> {
        let start = self.cursor.seq();
        while self.left != Some(0) {
            match self.room.read(&mut self.cursor.clone(), self.left.and_then(NonZeroU32::new), wait).await {
                Ok(entries) if entries.is_empty() => break,
                Ok(entries) => {
                    self.print(&entries).await?;
                    wait = None;
                }
                Err(error) => self.pass_pruned(error)?,
            }
        }
        if self.cursor.seq() == start {
            self.output.hint("Nothing new. With --after 0 you see it all again.");
        }
        Ok(())
    }

    /// Prints entries as they come, for as long as the room has any for this member.
    pub(super) async fn tail(mut self) -> Result<()> {
        loop {
            match self.follow().await? {
                Some(error) => self.pass_pruned(error)?,
                None => return Ok(()),
            }
        }
    }

    /// Gives the error that ended the stream, if one did.
    async fn follow(&mut self) -> Result<Option<Error>> {
        let mut batches = self.room.follow(Some(self.cursor.clone())).ready_chunks(BATCH);
        let mut is_down = false;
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
            for update in news {
                match update {
                    Ok(Update::Reconnecting { cause, .. }) if !is_down => {
                        is_down = true;
                        output::warn(format_args!("Reconnecting: {cause}"));
                    }
                    Ok(Update::Connected) if is_down => {
                        is_down = false;
                        output::warn("Connected again.");
                    }
                    Ok(Update::Ended(reason)) => output::warn(farewell(reason)),
                    Ok(_) => {}
                    Err(error) => return Ok(Some(error)),
                }
            }
        }
        Ok(None)
    }

    /// Steps over entries that retention has taken, and says so. Any other error is the command's.
    fn pass_pruned(&mut self, error: Error) -> Result<()> {
        let first_seq = self.cursor.pass_pruned(&error).ok_or(error)?;
        output::warn(format_args!("The entries before #{first_seq} have been pruned."));
        Ok(())
    }

    async fn print(&mut self, entries: &[Verified]) -> Result<()> {
        let entries = &entries[..self.left.map_or(entries.len(), |left| entries.len().min(left as usize))];
        if entries.is_empty() {
            return Ok(());
        }
        output::print(self.lines(entries).await?)?;
        self.left = self.left.map(|left| left - entries.len() as u32);
        entries.iter().for_each(|entry| self.cursor.advance(entry));
        self.home.map_or(Ok(()), |home| home.save_cursor(self.room.address().did, &self.cursor))
    }

    async fn lines(&mut self, entries: &[Verified]) -> Result<Vec<String>> {
        if self.output.json {
            return entries.iter().map(render::entry_json).collect();
        }
        let transcript = match &mut self.transcript {
            Some(transcript) => transcript,
            unmade => unmade.insert(Transcript::new(earliest_members(self.room).await)),
        };
        Ok(entries.iter().flat_map(|entry| transcript.lines(entry)).collect())
    }
}

/// Names are a courtesy: they are worth one request, and their absence is no reason to withhold an entry.
async fn earliest_members(room: &Room) -> Vec<MemberInfo> {
    let first_part = Op::Members(Paging { cursor: None, limit: Some(NonZeroU32::MAX) });
    room.perform::<List<MemberInfo>>(&first_part).await.map(|list| list.items).unwrap_or_default()
}

pub(super) fn farewell(reason: EndReason) -> &'static str {
    match reason {
        EndReason::Removed => "You were removed from the room.",
        EndReason::Left => "You left the room.",
        EndReason::Closed => "The room is closed.",
        EndReason::HistoryPruned => "The next entries have been pruned.",
    }
}
