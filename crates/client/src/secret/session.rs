//! A member's turn at a room's keys: lock, load, follow the log, save. One process has it at a time.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use roomhub_protocol::room::entry::Event;
use roomhub_protocol::room::mls::{File, Get, MAX_UPLOAD_BYTES, Part};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::page::MAX_PAGE_BYTES;
use roomhub_protocol::{Did, Reason};
use serde::de::DeserializeOwned;

use super::commits::Intent;
use super::files::{Files, Stamp};
use super::history::{self, Record};
use super::seat::{Reader, Seat, Trouble};
use crate::client::decode;
use crate::{Content, Error, Room, Verified};

/// A long catch-up saves after this many records, which bounds its memory.
const RECORDS_A_SAVE: usize = 1024;

/// The seat as this process last saved it.
pub(super) type Cache = Arc<tokio::sync::Mutex<Option<(Stamp, Seat)>>>;

pub(super) struct Session {
    pub(super) room: Room,
    pub(super) seat: Seat,
    pub(super) files: Files,
    dir: PathBuf,
    stamp: Stamp,
    records: Vec<Record>,
    redacted: Vec<u64>,
    /// Set by whoever changes the seat and does not save it at once.
    pub(super) is_unsaved: bool,
    /// An entry that the hub has said there is.
    pub(super) read_at_least: u64,
}

impl Room {
    /// Runs `job` as a task of its own, so that a caller who stops polling holds no lock.
    pub(super) async fn in_session<T, J>(&self, job: J) -> Result<T, Error>
    where
        T: Send + 'static,
        J: for<'a> FnOnce(&'a mut Session) -> BoxFuture<'a, Result<T, Error>> + Send + 'static,
    {
        let (room, (dir, cache)) = (self.clone(), self.client.secrets.place(self.address.did)?);
        let task = tokio::spawn(async move {
            let mut cache = cache.lock().await;
            let mut session = Session::begin(room, dir, cache.take()).await?;
            let result = job(&mut session).await;
            let saved = session.save_if_changed();
            session.room.client.secrets.pin(session.room.address.did, session.seat.facts.founder);
            if saved.is_ok() {
                *cache = Some((session.stamp, session.seat));
            }
            result.and_then(|value| saved.map(|()| value))
        });
        task.await.map_err(|error| Error::Keys(error.to_string()))?
    }
}

fn reader(room: &Room) -> Reader<'_> {
    Reader { me: &room.client.identity, room: room.address.did }
}

fn disk(dir: &Path, error: io::Error) -> Error {
    Error::Keys(format!("{}: {error}", dir.display()))
}

impl Session {
    async fn begin(room: Room, dir: PathBuf, cached: Option<(Stamp, Seat)>) -> Result<Self, Error> {
        let files = Files::lock(&dir).await.map_err(|error| disk(&dir, error))?;
        let (stamp, mut seat) = files.load(reader(&room), cached).map_err(|error| disk(&dir, error))?;
        seat.facts.founder = seat.facts.founder.or(room.client.secrets.founder(room.address.did));
        let (records, redacted) = Default::default();
        Ok(Self { room, seat, files, dir, stamp, records, redacted, is_unsaved: false, read_at_least: 0 })
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        reader(&self.room)
    }

    pub(super) fn disk(&self, error: io::Error) -> Error {
        disk(&self.dir, error)
    }

    /// The history goes first: once the keys are saved, what they opened cannot be opened again.
    pub(super) fn save(&mut self) -> Result<(), Error> {
        self.is_unsaved = true;
        let history = self.files.history();
        let saved = history
            .add(&self.records)
            .and_then(|()| self.redacted.iter().try_for_each(|seq| history.erase(*seq)))
            .and_then(|()| self.files.save(&mut self.seat));
        self.stamp = saved.map_err(|error| self.disk(error))?;
        (self.records, self.redacted, self.is_unsaved) = Default::default();
        Ok(())
    }

    pub(super) fn save_if_changed(&mut self) -> Result<(), Error> {
        if self.is_unsaved { self.save() } else { Ok(()) }
    }

    pub(super) fn wipe(&mut self) -> Result<(), Error> {
        (self.seat, self.records, self.redacted, self.is_unsaved) = Default::default();
        self.files.wipe().map_err(|error| self.disk(error))
    }

    /// Gives up keys that belong to a log which is gone, and says whether there were any.
    pub(super) async fn resync(&mut self) -> Result<bool, Error> {
        let Some(place) = self.room.place_after_change(&self.seat.facts.cursor).await? else { return Ok(false) };
        self.seat.start_over(place);
        self.save()?;
        self.achieve(&Intent::Enter).await.map(|()| true)
    }

    /// Has the hub perform `op`, with nothing done about the group.
    pub(super) async fn ask_hub<T: DeserializeOwned>(&self, op: &Op) -> Result<T, Error> {
        decode(&self.room.address.hub, &self.room.perform_at_hub(op).await?)
    }

    /// A whole file and the commit that it came with. It is empty if there is none, or if it changed meanwhile.
    pub(super) async fn download(&self, file: File, did: Option<Did>) -> Result<(u64, Vec<u8>), Error> {
        let get = |offset: usize| Op::MlsGet(Get { file, did, offset: offset as u32 });
        let Part { commit, size, data } = self.ask_hub(&get(0)).await?;
        let mut bytes = data.0;
        while bytes.len() < size {
            let part: Part = self.ask_hub(&get(bytes.len())).await?;
            if part.commit != commit || part.data.0.is_empty() || size > MAX_UPLOAD_BYTES {
                return Ok((0, Vec::new()));
            }
            bytes.extend(part.data.0);
        }
        Ok((commit, bytes))
    }

    /// Follows the log to its end. A busy room has no empty page, so two short ones count as its end too.
    pub(super) async fn catch_up(&mut self) -> Result<(), Error> {
        let mut short_pages = 0;
        while short_pages < 2 || self.seat.facts.cursor.seq() < self.read_at_least {
            let mut cursor = self.seat.facts.cursor.clone();
            let entries = match self.room.read_sealed(&cursor, None, None).await {
                Ok(entries) if entries.is_empty() => break,
                Ok(entries) => entries,
                Err(error) if cursor.pass_pruned(&error).is_some() => {
                    self.seat.skip_to(cursor);
                    self.is_unsaved = true;
                    continue;
                }
                Err(error) => return Err(error),
            };
            let size: usize = entries.iter().filter_map(|entry| entry.line.as_ref()).map(String::len).sum();
            short_pages = if size < MAX_PAGE_BYTES / 4 { short_pages + 1 } else { 0 };
            self.absorb(&entries).await?;
        }
        Ok(())
    }

    async fn absorb(&mut self, entries: &[Verified]) -> Result<(), Error> {
        for entry in entries {
            let me = self.room.me();
            let welcome = match self.seat.awaits_welcome_in(entry, me) {
                true => Some(self.download(File::Welcome, None).await?).filter(|(commit, _)| *commit == entry.seq),
                false => None,
            };
            let meaning = match self.seat.absorb(reader(&self.room), entry, &welcome.unwrap_or_default().1) {
                Ok(meaning) => meaning,
                Err(breach) => return Err(self.room.with_heads(&self.seat.facts.cursor, breach.into()).await),
            };
            self.is_unsaved = true;
            let own_id = entry.post().filter(|post| post.from == me).map(|post| post.message_id.clone());
            let (seq, hash, at) = (entry.seq, entry.hash, entry.at.unwrap_or_default());
            self.records.extend(meaning.map(|meaning| Record { seq, hash, at, own_id, meaning }));
            if let Content::Event(Event::Redacted { target, .. }) = entry.content {
                self.redacted.push(target);
            }
        }
        if self.records.len() >= RECORDS_A_SAVE { self.save() } else { Ok(()) }
    }

    /// `entries`, which are consecutive, as this member is to see them.
    pub(super) async fn reveal(&mut self, entries: Vec<Verified>) -> Result<Vec<Verified>, Error> {
        let unread = &entries[entries.partition_point(|entry| entry.seq <= self.seat.facts.cursor.seq())..];
        match unread {
            [] => {}
            [first, ..] if self.seat.is_followed_by(first) => self.absorb(unread).await?,
            [.., last] => {
                self.read_at_least = last.seq;
                // A follower is still given its own removal, which can no longer be asked for.
                match self.catch_up().await {
                    Err(error) if error.reason() == Some(Reason::NotAMember) => {
                        self.seat.facts.trouble = Some(Trouble::Gone);
                    }
                    caught_up => caught_up?,
                }
            }
        }
        match self.seat.facts.trouble {
            Some(Trouble::Gone) => {}
            // If reading took the leaf back, two followers would take it from each other for ever.
            Some(Trouble::Displaced) => return Err(Error::Displaced),
            _ if self.seat.must_enter() => match self.achieve(&Intent::Enter).await {
                Err(error) if error.reason() == Some(Reason::Closed) => {}
                entered => entered?,
            },
            _ => {}
        }

        self.save_if_changed()?;
        let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return Ok(entries) };
        let mut records = self.files.history().get(first.seq..=last.seq).map_err(|error| self.disk(error))?;
        let is_strange = |entry: &Verified| {
            self.seat
                .hash_at(entry.seq)
                .or(records.get(&entry.seq).map(|record| record.hash))
                .is_some_and(|hash| hash != entry.hash)
        };
        if entries.iter().any(is_strange) {
            // The reader's cursor is behind the keys', and only the latter may show that the log has changed.
            self.room.confirm(&self.seat.facts.cursor).await?;
        }
        let reveal = |entry: Verified| {
            let record = records.remove(&entry.seq);
            history::reveal(entry, record)
        };
        Ok(entries.into_iter().map(reveal).collect())
    }
}
