//! `read` and `wait`.

use std::fmt::Write as _;
use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow, bail};
use futures_util::StreamExt as _;
use futures_util::future::select_ok;
use parking_lot::Mutex;
use roomhub_client::{Content, Cursor, Error, Update, Verified, prompt_line};
use roomhub_protocol::Did;
use roomhub_protocol::room::entry::Event;
use roomhub_protocol::room::policy::Role;
use tokio::time::{Instant, timeout_at};

use super::Server;
use super::actions::Place;
use super::tools::{ReadArgs, Shown, WaitArgs};
use crate::cli::following::{farewell, pruned};
use crate::cli::work::ledger;

const USUAL_WAIT_SECONDS: u64 = 40;
/// Leaves time to fetch what ended the wait.
const MAX_WAIT_SECONDS: u64 = 45;
/// About as many posts of a sentence or two as fit in a result. More would be verified only to be fetched again.
const MAX_ENTRIES: NonZeroU32 = NonZeroU32::new(100).expect("it is not zero");

/// Where a wait ended, and what a mission had to tell if that is why.
type Found<'a> = (&'a Place, u64, Option<String>);

/// Where the last result that was full ended, and how many entries it held. The next result of a long read will hold
/// about as many, so fetching more would only verify them twice.
#[derive(Default)]
pub(super) struct Stride(Mutex<Option<(Did, u64, usize)>>);

impl Stride {
    fn limit(&self, room: Did, after: u64, most: NonZeroU32) -> NonZeroU32 {
        let last = self.0.lock().take().filter(|last| (last.0, last.1) == (room, after));
        last.map_or(most, |(.., shown)| NonZeroU32::MIN.saturating_add(shown as u32 + 1).min(most))
    }
}

impl Server {
    pub(super) async fn read_entries(&self, ReadArgs { room, after, last, limit, rest }: ReadArgs) -> Result<Shown> {
        let place = self.place(&room)?;
        let limit = limit.map_or(MAX_ENTRIES, |limit| limit.min(MAX_ENTRIES));
        match (after, rest.filter(|bytes| *bytes > 0)) {
            (None, None) => self.unread(&place, last, limit).await,
            (Some(_), _) if last.is_some() => bail!("give `after` or `last`, not both"),
            (None, Some(_)) => bail!("`rest` goes with `after`, which is one less than the post's `seq`"),
            (Some(after), Some(bytes)) => Ok(self.rest_of_post(&place, after, bytes).await?.into()),
            (Some(after), None) => {
                let mut cursor = Cursor::after(after);
                let (text, left) = self.show(&place, &mut cursor, limit).await?;
                let more = format!("{left} more to come: `read` with `after` {}.", cursor.seq());
                Ok((text + if left == 0 { "That is the end of the log." } else { &more }).into())
            }
        }
    }

    /// With `last`, all but that many of the unread entries are passed over.
    async fn unread(&self, place: &Place, last: Option<NonZeroU32>, limit: NonZeroU32) -> Result<Shown> {
        let (mut handover, mut text) = (self.handovers.begin(place.room.address().did).await?, String::new());
        if let Some(count) = last {
            let start = place.room.end().await?.saturating_sub(count.get().into());
            if start > handover.to.seq() {
                place.room.confirm(&handover.to).await?;
                writeln!(text, "The entries up to seq {start} were skipped. `read` with `after` still shows them.")?;
                handover.to = Cursor::after(start);
            }
        }
        let (shown, left) = self.show(place, &mut handover.to, limit).await?;
        text += &shown;
        match left {
            0 => text += "Nothing more is unread.",
            _ if left <= MAX_ENTRIES.get().into() => write!(text, "{left} more unread: call `read` again.")?,
            _ => write!(text, "{left} more unread: call `read` again, or with `last` to skip to the newest.")?,
        }
        Ok(Shown { text, handover: Some(handover) })
    }

    /// The entries after `cursor` that fit in a result, and how many more the log has. Only those shown are passed.
    async fn show(&self, place: &Place, cursor: &mut Cursor, limit: NonZeroU32) -> Result<(String, u64)> {
        let (did, mut notes) = (place.room.address().did, String::new());
        let limit = self.stride.limit(did, cursor.seq(), limit);
        let entries = loop {
            match place.room.read(&mut cursor.clone(), Some(limit), None).await {
                Ok(entries) => break entries,
                Err(error) => notes = pruned(pass_pruned(cursor, error)?) + "\n",
            }
        };
        if entries.is_empty() {
            return Ok((notes, 0));
        }
        ledger::collect(&self.home, &entries)?;
        let (roster, end) = tokio::try_join!(place.room.roster(), place.room.end())?;
        let (text, shown) = self.prompt(place, &roster).earliest(&entries);
        entries[..shown].iter().for_each(|entry| cursor.advance(entry));
        if shown < entries.len() {
            *self.stride.0.lock() = Some((did, cursor.seq(), shown));
        }
        Ok((notes + &text + cut_note(&text), end.saturating_sub(cursor.seq())))
    }

    async fn rest_of_post(&self, place: &Place, after: u64, bytes: usize) -> Result<String> {
        let mut cursor = Cursor::after(after);
        let read = place.room.read(&mut cursor, Some(NonZeroU32::MIN), None);
        let (mut entries, roster) = tokio::try_join!(read, place.room.roster())?;
        let Some(Verified { content: Content::Post { post, .. }, .. }) = entries.first_mut() else {
            bail!("the entry after {after} is no post that you can read");
        };
        post.text.drain(..post.text.floor_char_boundary(post.text.len().saturating_sub(bytes)));
        let (text, _) = self.prompt(place, &roster).earliest(&entries);
        Ok(format!("{text}{}", cut_note(&text)))
    }

    pub(super) async fn wait_for_post(&self, WaitArgs { room, mention, seconds }: WaitArgs) -> Result<Shown> {
        let (places, mention) = (self.places(&room)?, mention.unwrap_or(false));
        let seconds = seconds.unwrap_or(USUAL_WAIT_SECONDS).clamp(1, MAX_WAIT_SECONDS);
        let wait = Duration::from_secs(seconds);
        // A room that is closed, or whose hub is down, fails the call only if every room does.
        let watching = select_ok(places.iter().map(|place| Box::pin(self.watch(place, mention, wait))));
        // The other watches are dropped at once: one of them could be holding its room's turn.
        let first = async { watching.await.map(|(found, _others)| found) };
        let found = self.handovers.client_gone.run_until_cancelled(first).await.context("the client has gone")?;
        let Some((place, seq, notice)) = found? else {
            let what = if mention { "mentioned you" } else { "posted" };
            return Ok(format!("Nobody has {what} in {seconds} s. Call `wait` again to go on waiting.").into());
        };

        let mut shown = self.unread(place, None, MAX_ENTRIES).await?;
        if let Some(notice) = notice {
            write!(shown.text, " News for you at seq {seq}: {}", prompt_line(&notice).trim_end())?;
        } else if shown.handover.as_ref().is_some_and(|handover| handover.to.seq() < seq) {
            write!(shown.text, " The post that you waited for is among them: it has seq {seq}.")?;
        }
        if places.len() > 1 {
            write!(shown.text, " This is the room {}", place.room.address())?;
        }
        Ok(shown)
    }

    /// The first unread post or mission step that ends a wait, or `None` after listening for `wait`. No cursor is moved.
    async fn watch<'a>(&self, place: &'a Place, mention: bool, wait: Duration) -> Result<Option<Found<'a>>> {
        let (me, address) = (self.client.did(), place.room.address());
        let mut deadline = Instant::now() + Duration::from_secs(MAX_WAIT_SECONDS);
        // Beginning waits for the previous call's cursor to be saved.
        let mut cursor = self.handovers.begin(address.did).await?.to;
        let mut updates = place.room.follow(Some(cursor.clone()));
        let mut is_admin = None;
        let mut outage = Some(anyhow!("{} has not answered; check that the hub is running", address.hub));
        while let Ok(Some(update)) = timeout_at(deadline, updates.next()).await {
            match update {
                Ok(Update::Entry(entry)) => {
                    let is_news = entry.post().is_some_and(|post| post.from != me) && (!mention || entry.mentions(me));
                    let notice = self.notice(place, &entry, &mut is_admin).await?;
                    if is_news || notice.is_some() {
                        return Ok(Some((place, entry.seq, notice)));
                    }
                    cursor.advance(&entry);
                }
                // A slow connection does not use up a short wait.
                Ok(Update::Connected) => (outage, deadline) = (None, deadline.min(Instant::now() + wait)),
                Ok(Update::Reconnecting { cause, .. }) => outage = Some(cause.into()),
                Ok(Update::Ended(reason)) => bail!("{} There is nothing more to wait for.", farewell(reason)),
                Err(error) => {
                    pass_pruned(&mut cursor, error)?;
                    updates = place.room.follow(Some(cursor.clone()));
                }
            }
            // A backlog is always ready, so the timeout alone would not end it.
            if Instant::now() >= deadline {
                break;
            }
        }
        outage.map_or(Ok(None), Err)
    }

    /// What a mission's step has to tell this member. `is_admin` is looked up at the first one.
    async fn notice(&self, place: &Place, entry: &Verified, is_admin: &mut Option<bool>) -> Result<Option<String>> {
        let (me, Content::Event(Event::Mission(event))) = (self.client.did(), &entry.content) else { return Ok(None) };
        if is_admin.is_none() {
            *is_admin = Some(place.room.roster().await?.get(me).is_some_and(|member| member.role >= Role::Admin));
        }
        Ok(event.notice(me, *is_admin == Some(true), &self.home.capabilities(place.room.address().did)?))
    }
}

fn pass_pruned(cursor: &mut Cursor, error: Error) -> Result<u64, Error> {
    cursor.pass_pruned(&error).ok_or(error)
}

/// Within a member's text the quotes would be escaped, so only the prompt's own field matches.
fn cut_note(text: &str) -> &'static str {
    match text.contains(r#","bytes_cut":"#) {
        true => "A post was cut. For more of it, `read` with `after` one less than its seq and `rest` its bytes_cut.\n",
        false => "",
    }
}
