//! One member's directory for one room: a lock, the keys, and what they have opened.
//!
//! The keys are one file, replaced whole and on the disk before anything made with them is sent. So a process that is
//! killed at any point leaves either the old state or the new, and no key is used twice.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read as _, Write as _};
use std::path::{Path, PathBuf};
use std::time::Duration;

use mls_rs::mls_rs_codec::{self, MlsDecode, MlsEncode, MlsSize};
use roomhub_protocol::json;
use roomhub_protocol::room::page::Hash;

use super::charter::Charter;
use super::epoch::{Epoch, Offer};
use super::fault::{Fault, encode};
use super::history::History;
use super::pass::{GrantId, Pin};
use super::seat::{Reader, Seat};
use super::suite::Suite;

const LOCK_POLL: Duration = Duration::from_millis(5);

/// Random with each save, so that a process sees from the first bytes whether another has changed the file.
pub(super) type Stamp = [u8; 16];

/// The directory, for as long as no other process may touch it.
pub(super) struct Files {
    dir: PathBuf,
    _lock: File,
}

#[derive(MlsSize, MlsEncode, MlsDecode)]
struct StoredSeat {
    facts: String,
    epoch: Option<StoredEpoch>,
    last_charter: Option<Charter>,
    retired: Vec<GrantId>,
    pending: Vec<([u8; 32], StoredEpoch)>,
    offer: Option<Vec<u8>>,
}

#[derive(MlsSize, MlsEncode, MlsDecode)]
struct StoredEpoch {
    founder: [u8; 32],
    #[mls_codec(with = "mls_rs_codec::byte_vec")]
    group: Vec<u8>,
    charter: Charter,
    after: u64,
}

impl Files {
    /// Waits for whoever holds `dir`. The system releases the lock of a process that dies.
    pub(super) async fn lock(dir: &Path) -> io::Result<Self> {
        make_dir(dir)?;
        let lock = private_file().write(true).open(dir.join("lock"))?;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { dir: dir.into(), _lock: lock }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(LOCK_POLL).await,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    pub(super) fn history(&self) -> History {
        History { dir: self.dir.join("history") }
    }

    /// What is stored, which is `cached` unless the file has changed since.
    pub(super) fn load(&self, reader: Reader, cached: Option<(Stamp, Seat)>) -> io::Result<(Stamp, Seat)> {
        let mut file = match File::open(self.dir.join("keys")) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Default::default()),
            opened => opened?,
        };
        let damaged = || io::Error::other("the file `keys` is damaged; delete it, and the next command gets new ones");
        let mut stamp = Stamp::default();
        file.read_exact(&mut stamp).map_err(|_| damaged())?;
        if let Some(cached) = cached.filter(|(cached, _)| *cached == stamp) {
            return Ok(cached);
        }
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        Ok((stamp, restore(reader, &bytes).map_err(|_| damaged())?))
    }

    pub(super) fn save(&self, seat: &mut Seat) -> io::Result<Stamp> {
        let stamp: Stamp = rand::random();
        replace(&self.dir.join("keys"), &encode(&(stamp, store(seat).map_err(io::Error::other)?)))?;
        Ok(stamp)
    }

    /// Leaves the directory itself, which is what says that the room is member-only.
    pub(super) fn wipe(&self) -> io::Result<()> {
        let keys = self.dir.join("keys");
        let removed = [fs::remove_file(staged(&keys)), fs::remove_file(keys), fs::remove_dir_all(self.history().dir)];
        removed.into_iter().filter(|done| !matches!(done, Err(error) if error.kind() == ErrorKind::NotFound)).collect()
    }
}

fn store(seat: &mut Seat) -> Result<StoredSeat, Fault> {
    let stored = |Epoch { suite, group, charter, after }: &mut Epoch| {
        let founder = suite.pin.founder.public_key();
        Ok::<_, Fault>(StoredEpoch { founder, group: suite.export(group)?, charter: charter.clone(), after: *after })
    };
    let pending = seat.pending.iter_mut().map(|(commit, epoch)| Ok((commit.0, stored(epoch)?)));
    Ok(StoredSeat {
        pending: pending.collect::<Result<_, Fault>>()?,
        facts: json::text(&seat.facts),
        epoch: seat.epoch.as_mut().map(stored).transpose()?,
        last_charter: seat.last_charter.clone(),
        retired: seat.retired.iter().copied().collect(),
        offer: seat.offer.as_ref().map(encode),
    })
}

fn restore(Reader { me, room }: Reader, mut bytes: &[u8]) -> Result<Seat, Fault> {
    let restored = |StoredEpoch { founder, group, charter, after }| {
        let suite = Suite::new(me, Pin { room, founder: roomhub_protocol::Did::from_public_key(&founder) });
        Ok::<_, Fault>(Epoch { group: suite.import(group)?, suite, charter, after })
    };
    let StoredSeat { facts, epoch, last_charter, retired, pending, offer } = StoredSeat::mls_decode(&mut bytes)?;
    let pending = pending.into_iter().map(|(commit, epoch)| Ok((Hash(commit), restored(epoch)?)));
    Ok(Seat {
        pending: pending.collect::<Result<_, Fault>>()?,
        facts: serde_json::from_str(&facts).map_err(|_| "bad JSON")?,
        epoch: epoch.map(restored).transpose()?,
        last_charter,
        retired: retired.into_iter().collect(),
        offer: offer.map(|offer| Offer::mls_decode(&mut &offer[..])).transpose()?,
    })
}

/// Options that create a file which only its owner can read.
pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.create(true);
    options
}

pub(super) fn make_dir(dir: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(dir)
}

pub(super) fn sync_dir(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}

/// A fixed name, so that a crash leaves no copies of old keys lying about.
fn staged(path: &Path) -> PathBuf {
    path.with_extension("new")
}

pub(super) fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = private_file().write(true).truncate(true).open(staged(path))?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(staged(path), path)?;
    path.parent().map_or(Ok(()), sync_dir)
}
