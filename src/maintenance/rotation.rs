//! Changes the master key, and with it the key file of an SQLite hub.
//!
//! A file and a database cannot be changed in one step. So the new key is on disk, beside the old one, before the database
//! moves to it, and [`settle_key`] then keeps whichever the database names: at once, or at the next start after a crash.

use anyhow::{Context as _, Result, anyhow, ensure};
use roomhub_protocol::keys::random_hex;
use serde::Serialize;

use crate::config::Config;
use crate::serve::data_dir::{self, DataDir, MASTER_KEY_FILE};
use crate::store::{Address, Location, MasterKey, backup};

const NEXT_KEY_FILE: &str = "master-key.next";

/// How a rotation went.
#[derive(Debug, Serialize)]
pub(crate) struct Rotated {
    pub master_key_id: String,
    /// How many secrets were moved; `None` if the store was under the new key already.
    pub resealed: Option<u64>,
    /// The file in the data directory that keeps the old key, if the hub's key is a file there.
    pub retired_key_file: Option<String>,
}

/// Re-seals all secrets under `new_key`. A hub whose key was generated may have the new one generated too.
pub(crate) async fn rotate_key(config: &Config, new_key: Option<String>) -> Result<Rotated> {
    if let Address::Sqlite(path) = data_dir::address(config)? {
        let exists = path.metadata().is_ok_and(|file| file.len() > 0);
        ensure!(exists, "no hub has run on {path:?}; give the --data-dir, --database-url or --config of `serve`");
    }
    let data = DataDir::claim(config).context("the key can only be changed while no hub has the store")?;
    settle_key(config, &data).await?;
    let old = data.master_key()?;
    let new_key = new_key.or_else(|| config.master_key.is_none().then(random_hex::<32>));
    let new_key = new_key.context("set ROOMHUB_NEW_MASTER_KEY to the new key; `roomhub keygen` makes one")?;
    let new = parse(&new_key).context("in ROOMHUB_NEW_MASTER_KEY")?;
    // The file has the new key already if this repeats a rotation that was cut short.
    ensure!(config.master_key.is_none() || old.id() != new.id(), "the new master key is the same as the old one");

    let is_in_file = key_file(&data, MASTER_KEY_FILE)?.is_some_and(|(_, key)| key.id() == old.id());
    if is_in_file {
        data.write(NEXT_KEY_FILE, new_key.trim())?;
    }
    let resealed = backup::reseal(data.location(), &old, &new).await;
    let settled = settle_key(config, &data).await;
    let resealed = resealed?;
    settled
        .context("the store has the new key, but its file is not in place yet; the hub's next start sees to that")?;
    let retired_key_file = (is_in_file && resealed.is_some()).then(|| retired_file(&old));
    Ok(Rotated { master_key_id: new.id().clone(), resealed, retired_key_file })
}

/// Finishes or undoes a change of the key file, according to what the database committed.
pub(crate) async fn settle_key(config: &Config, data: &DataDir<'_>) -> Result<()> {
    let Some((next_text, next)) = key_file(data, NEXT_KEY_FILE)? else { return Ok(()) };
    let in_use = backup::master_key_id(data.location()).await?;
    let present = key_file(data, MASTER_KEY_FILE)?;
    if present.as_ref().is_none_or(|(_, key)| *key.id() != in_use) {
        if *next.id() != in_use {
            // Neither is this database's, so the files belong to another, which may still need both.
            return Ok(());
        }
        if let Some((text, key)) = present {
            // Backups from before need it.
            data.write(&retired_file(&key), text.trim())?;
        }
        data.write(MASTER_KEY_FILE, next_text.trim())?;
    }
    let path = config.data_dir.join(NEXT_KEY_FILE);
    std::fs::remove_file(&path).with_context(|| format!("cannot remove {path:?}"))
}

/// The text and the key in the file `name`. A hub on Postgres uses no such file.
fn key_file(data: &DataDir, name: &str) -> Result<Option<(String, MasterKey)>> {
    let Location::Sqlite(_) = data.location() else { return Ok(None) };
    let Some(text) = data.read(name)? else { return Ok(None) };
    let key = parse(&text).with_context(|| format!("in the data directory's `{name}`"))?;
    Ok(Some((text, key)))
}

fn parse(text: &str) -> Result<MasterKey> {
    text.parse().map_err(|_| anyhow!("a master key must be 64 hex digits"))
}

fn retired_file(key: &MasterKey) -> String {
    format!("{MASTER_KEY_FILE}.retired-{}", key.id())
}
