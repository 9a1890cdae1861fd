//! What an agent keeps between runs, and the lock that lets one run at a time use it.

use std::fs::{DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt as _;
use std::path::PathBuf;

use anyhow::{Context as _, Result, bail};
use roomhub_client::{Cursor, Room};
use roomhub_protocol::Did;
use roomhub_protocol::room::page::Hash;
use serde::{Deserialize, Serialize};

use super::a2a::Thread;
use super::work::Journal;
use crate::cli::home::{self, Home};

const KIND: &str = "agents";

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    /// Past every entry that is dealt with. It is not `read`'s cursor, so reading as this identity skips nothing.
    pub(super) cursor: Option<Cursor>,
    /// The hash of the link that the room was joined by.
    pub(super) link: Option<Hash>,
    pub(super) outbox: Option<Outgoing>,
    pub(super) thread: Thread,
    pub(super) journal: Journal,
    /// The log that the journal is about. After a restore, its ids may be those of other missions.
    pub(super) journal_cursor: Cursor,
}

/// An answer, saved before it is posted so that a crash does not have the agent do its work again.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Outgoing {
    /// The post that it answers.
    pub(super) to: u64,
    pub(super) text: String,
    /// If it has been posted, it is an entry after this one.
    pub(super) after: u64,
}

pub(super) struct StateFile {
    pub(super) state: State,
    path: PathBuf,
    /// The system releases it however the process ends.
    _lock: File,
}

/// Accepts a log that has changed behind this identity's agent, if it has one, and says whether it had.
pub(in crate::cli) async fn resync(room: &Room, home: &Home) -> Result<bool> {
    if !home.file(KIND, room.address().did).exists() {
        return Ok(false);
    }
    let mut file = StateFile::lock(home, room.address().did)?;
    let (state, mut has_changed) = (&mut file.state, false);
    if let Some(cursor) = &mut state.cursor
        && room.resync(cursor).await?
    {
        (state.outbox, state.thread, has_changed) = (None, Thread::default(), true);
    }
    if room.resync(&mut state.journal_cursor).await? {
        (state.journal, has_changed) = (Journal::default(), true);
    }
    file.save().map(|()| has_changed)
}

impl StateFile {
    pub(super) fn lock(home: &Home, room: Did) -> Result<Self> {
        let path = home.file(KIND, room);
        let lock_path = path.with_extension("lock");
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path.parent().unwrap_or(&path));
        let lock = made.and_then(|()| File::create(&lock_path));
        let lock = lock.with_context(|| format!("cannot write {}", lock_path.display()))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { state: Self::peek(home, room)?, path, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("this agent is already running in this room; stop that one, or give another name to --as")
            }
            Err(TryLockError::Error(error)) => Err(error).context(format!("cannot lock {}", lock_path.display())),
        }
    }

    /// The state as it was last saved.
    pub(super) fn peek(home: &Home, room: Did) -> Result<State> {
        Ok(home::load(&home.file(KIND, room))?.unwrap_or_default())
    }

    pub(super) fn save(&self) -> Result<()> {
        home::save(&self.path, &self.state)
    }
}
