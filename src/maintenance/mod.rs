//! What an operator does to a hub's data without going through the hub: backups, migration, a new master key, and
//! checking a room's export.

pub(crate) mod export;
pub(crate) mod files;
mod rotation;

use std::io::{BufRead, Write};

use anyhow::{Result, ensure};
pub(crate) use rotation::{Rotated, rotate_key, settle_key};

use crate::config::Config;
use crate::serve::data_dir::{self, DataDir, MASTER_KEY_FILE};
use crate::store::backup::{self, Contents, Migrated, Reader};
use crate::store::{Address, Location};

/// Writes a snapshot of the store to `sink`. A hub may be serving.
pub(crate) async fn back_up(config: &Config, sink: &mut dyn Write) -> Result<Contents> {
    backup::dump(&data_dir::address(config)?, sink).await
}

/// Fills an empty store from `source`, if the settings have the master key that it needs.
pub(crate) async fn restore(config: &Config, source: &mut dyn BufRead, is_complete: bool) -> Result<Contents> {
    let reader = Reader::start(source)?;
    let data = claim(config)?;
    let wanted = reader.master_key_id();
    let advice = match data.location() {
        Location::Postgres(_) => "set ROOMHUB_MASTER_KEY to it".into(),
        Location::Sqlite(_) => {
            format!("set ROOMHUB_MASTER_KEY to it, or copy its file to {:?}", config.data_dir.join(MASTER_KEY_FILE))
        }
    };
    // Asked for a key that it does not have, a new data directory would make one up.
    let has_key = config.master_key.is_some() || data.read(MASTER_KEY_FILE)?.is_some();
    ensure!(has_key, "the backup needs the master key that its hub had (id {wanted}); {advice}");
    let key = data.master_key()?;
    let given = key.id();
    ensure!(given == wanted, "wrong master key (id {given}): the backup needs the one with id {wanted}; {advice}");
    backup::load(data.location(), reader, is_complete).await
}

/// Tells each open room that the store has been set back, and gives how many there are.
pub(crate) async fn mark_restored(config: &Config) -> Result<u64> {
    backup::mark_restored(claim(config)?.location()).await
}

/// Brings the store's tables up to this version, as `serve` does when it starts.
pub(crate) async fn migrate(config: &Config) -> Result<Migrated> {
    let data = claim(config)?;
    if matches!(data.location(), Location::Sqlite(file) if file.is_new()) {
        // A key is generated only for a new file, which this one is about to stop being.
        data.master_key()?;
    }
    backup::migrate(data.location()).await
}

/// Takes an SQLite store from any hub. Postgres needs no directory, and a job's container may have nowhere to write.
fn claim(config: &Config) -> Result<DataDir<'_>> {
    match data_dir::address(config)? {
        Address::Postgres(_) => DataDir::claim(config),
        Address::Sqlite(_) => DataDir::open(config),
    }
}
