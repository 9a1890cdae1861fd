//! What a member keeps between commands: a key, the rooms joined, a cursor for each, deals, and groups without a hub.
//!
//! Every fact has a file of its own, which is replaced whole, so commands that run at once need no lock.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write as _};
use std::os::unix::fs::{DirBuilderExt as _, PermissionsExt as _};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use roomhub_client::work::Proof;
use roomhub_client::{Cursor, Group, MemberOnly, RoomAddress};
use roomhub_protocol::room::Name;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::work::deal::Receipt;
use roomhub_protocol::{Did, Identity, json};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::args::RoomRef;

const DEFAULT_HOME: &str = ".roomhub";
const MAX_PERSONA_BYTES: usize = 64;

/// The name of a separate identity. It becomes a directory's, so it can hold no path.
#[derive(Debug, Clone)]
pub(super) struct Persona(pub(super) String);

impl FromStr for Persona {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim();
        let is_plain = name.starts_with(char::is_alphanumeric)
            && name.chars().all(|character| character.is_alphanumeric() || "-_.".contains(character));
        if !is_plain || name.len() > MAX_PERSONA_BYTES {
            return Err(format!("expected a letter or digit, then those or - _ . up to {MAX_PERSONA_BYTES} bytes"));
        }
        Ok(Self(name.into()))
    }
}

/// A room that this identity has joined, or asked to.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct JoinedRoom {
    /// As it was when joining, so that no room can take over another's name by renaming itself.
    pub(super) name: String,
    pub(super) url: RoomAddress,
    /// Kept apart from the room's keys, so that losing those does not let the hub ask for plaintext.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) member_only: Option<MemberOnly>,
}

/// One identity's directory.
pub(super) struct Home {
    dir: PathBuf,
}

impl Home {
    pub(super) fn locate(given: Option<&Path>, persona: Option<&Persona>) -> Result<Self> {
        let default = || std::env::home_dir().map(|home| home.join(DEFAULT_HOME));
        let root = given.map(PathBuf::from).or_else(default).context("no home directory is known; set ROOMHUB_HOME")?;
        Ok(Self { dir: persona.map_or(root.clone(), |Persona(name)| root.join("as").join(name.to_lowercase())) })
    }

    /// The key, which is made on first use.
    pub(super) fn identity(&self) -> Result<Identity> {
        let path = self.dir.join("key");
        if !path.exists() {
            let written = stage(&path, &hex::encode(Identity::generate().seed()))
                .and_then(synced)
                .and_then(|file| file.persist_noclobber(&path).map_err(|failed| failed.error))
                .and_then(|_| sync_name(&path));
            // Of two first commands one writes the key, and both read it.
            ignoring(ErrorKind::AlreadyExists, written).with_context(|| format!("cannot write {}", path.display()))?;
        }

        let shown = path.display();
        let text = fs::read_to_string(&path).with_context(|| format!("cannot read {shown}"))?;
        let is_private = fs::metadata(&path)?.permissions().mode() & 0o077 == 0;
        ensure!(is_private, "other users can get at the key in {shown}; run `chmod 600` on it");
        let seed = hex::decode_to_array(text.trim())
            .map_err(|_| anyhow!("{shown} does not hold a key of 64 hex digits; restore it, or move it away"))?;
        Ok(Identity::from_seed(seed))
    }

    /// Where the client library keeps the keys of member-only rooms, under locks of its own.
    pub(super) fn secrets(&self) -> PathBuf {
        self.dir.join("member-only")
    }

    /// The joined rooms, by name.
    pub(super) fn rooms(&self) -> Result<Vec<JoinedRoom>> {
        let mut rooms: Vec<JoinedRoom> = self.load_all("rooms")?;
        rooms.sort_by_cached_key(|room| (room.name.to_lowercase(), room.url.did));
        Ok(rooms)
    }

    pub(super) fn room(&self, did: Did) -> Result<Option<JoinedRoom>> {
        load(&self.file("rooms", did))
    }

    /// Where the room that a command names is.
    pub(super) fn find(&self, room: &RoomRef) -> Result<RoomAddress> {
        let joined = match room {
            RoomRef::Url(address, _) => return Ok(address.clone()),
            RoomRef::Id(did) => self.room(*did)?,
            RoomRef::Name(name) => name.pick(self.rooms()?, |room| (&room.name, room.url.did))?,
        };
        let Some(joined) = joined else {
            bail!("this identity has joined no room `{room}`; see `roomhub rooms`, check --as, or join it first");
        };
        Ok(joined.url)
    }

    pub(super) fn remember(&self, room: &JoinedRoom) -> Result<()> {
        save(&self.file("rooms", room.url.did), room)
    }

    pub(super) fn forget(&self, did: Did) -> Result<()> {
        remove(&self.file("rooms", did))?;
        remove(&self.file("capabilities", did))?;
        remove(&self.file("cursors", did))
    }

    pub(super) fn cursor(&self, did: Did) -> Result<Cursor> {
        let path = self.file("cursors", did);
        // A power cut can leave the name of an unsynced file without its content.
        let was_cut_off = || fs::read(&path).is_ok_and(|bytes| bytes.iter().all(|byte| *byte == 0));
        match load(&path) {
            Err(_) if was_cut_off() => Ok(Cursor::default()),
            loaded => Ok(loaded?.unwrap_or_default()),
        }
    }

    /// Waiting for the disk would take longer than a short read does, and a lost save only shows entries again.
    pub(super) fn save_cursor(&self, did: Did, cursor: &Cursor) -> Result<()> {
        let path = self.file("cursors", did);
        replace(&path, stage(&path, &json::text(cursor)))
    }

    /// What this identity has last told `room` that it can do.
    pub(super) fn capabilities(&self, room: Did) -> Result<Vec<Name>> {
        Ok(load(&self.file("capabilities", room))?.unwrap_or_default())
    }

    pub(super) fn save_capabilities(&self, room: Did, capabilities: &[Name]) -> Result<()> {
        save(&self.file("capabilities", room), &capabilities)
    }

    /// The deals that this identity has signed, oldest first. They outlast their rooms.
    pub(super) fn deals(&self) -> Result<Vec<Proof>> {
        let mut deals: Vec<Proof> = self.load_all("deals")?;
        deals.sort_by_cached_key(|deal| (deal.receipt.ts, deal.receipt.name()));
        Ok(deals)
    }

    pub(super) fn deal(&self, receipt: &Receipt) -> Result<Option<Proof>> {
        load(&self.deal_file(receipt))
    }

    pub(super) fn save_deal(&self, proof: &Proof) -> Result<()> {
        save(&self.deal_file(&proof.receipt), proof)
    }

    /// An offer and its receipt share a file. Anyone can make another offer under the same `termsHash`.
    fn deal_file(&self, receipt: &Receipt) -> PathBuf {
        let offer = Receipt { sig_b: None, ..receipt.clone() };
        self.dir.join("deals").join(format!("{}.json", Hash::of(json::text(&offer))))
    }

    /// The groups without a hub, by name.
    pub(super) fn groups(&self) -> Result<Vec<Group>> {
        let mut groups: Vec<Group> = self.load_all("groups")?;
        groups.sort_by_cached_key(|group| (group.name.to_lowercase(), group.room_id.clone()));
        Ok(groups)
    }

    pub(super) fn save_group(&self, group: &Group) -> Result<()> {
        save(&self.group_file(group), group)
    }

    pub(super) fn forget_group(&self, group: &Group) -> Result<()> {
        remove(&self.group_file(group))
    }

    /// Another client may have given the group any id, so its hash names the file.
    fn group_file(&self, group: &Group) -> PathBuf {
        self.dir.join("groups").join(format!("{}.json", Hash::of(&group.room_id)))
    }

    fn load_all<T: DeserializeOwned>(&self, kind: &str) -> Result<Vec<T>> {
        let dir = self.dir.join(kind);
        let listing = ignoring(ErrorKind::NotFound, fs::read_dir(&dir));
        let mut all = Vec::new();
        for file in listing.with_context(|| format!("cannot list {}", dir.display()))?.into_iter().flatten() {
            let path = file?.path();
            if path.extension().is_some_and(|extension| extension == "json") {
                all.extend(load(&path)?);
            }
        }
        Ok(all)
    }

    /// Where this identity keeps its `kind` of fact about `room`.
    pub(super) fn file(&self, kind: &str, room: Did) -> PathBuf {
        self.dir.join(kind).join(format!("{}.json", room.room_id()))
    }
}

pub(super) fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let bytes =
        ignoring(ErrorKind::NotFound, fs::read(path)).with_context(|| format!("cannot read {}", path.display()))?;
    let parsed = bytes.map(|bytes| serde_json::from_slice(&bytes)).transpose();
    parsed.with_context(|| format!("{} is damaged; delete it", path.display()))
}

pub(super) fn save(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, stage(path, &json::text(value)).and_then(synced))?;
    sync_name(path).with_context(|| format!("cannot write {}", path.display()))
}

fn replace(path: &Path, staged: io::Result<NamedTempFile>) -> Result<()> {
    let saved = staged.and_then(|file| file.persist(path).map_err(|failed| failed.error));
    saved.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

fn remove(path: &Path) -> Result<()> {
    let removed = ignoring(ErrorKind::NotFound, fs::remove_file(path));
    removed.map(drop).with_context(|| format!("cannot remove {}", path.display()))
}

/// A private file beside `path` with `line` in it, ready to be renamed.
fn stage(path: &Path, line: &str) -> io::Result<NamedTempFile> {
    let dir = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let mut file = NamedTempFile::new_in(dir)?;
    writeln!(file, "{line}")?;
    Ok(file)
}

fn synced(file: NamedTempFile) -> io::Result<NamedTempFile> {
    file.as_file().sync_data().map(|()| file)
}

/// Syncing a file does not sync its entry in its directory.
fn sync_name(path: &Path) -> io::Result<()> {
    fs::File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// `None` in place of an error of the kind `expected`.
pub(super) fn ignoring<T>(expected: ErrorKind, result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == expected => Ok(None),
        other => other.map(Some),
    }
}
