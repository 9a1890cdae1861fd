//! Work on the store as a whole, from outside a running hub: dumping, loading, migrating and re-sealing it.
//!
//! Each is one transaction on a connection of its own. None lists tables or columns: those come from the [`catalogue`].

mod catalogue;
mod dump;
mod format;
mod load;
mod mark;
mod reseal;
mod session;

use anyhow::Result;
pub(crate) use dump::dump;
pub(crate) use format::Reader;
pub(crate) use load::load;
pub(crate) use reseal::reseal;
use serde::Serialize;

use self::session::Session;
use super::Location;
use super::open::LATEST;

/// What a backup holds.
#[derive(Debug, Serialize)]
pub(crate) struct Contents {
    pub taken_at: u64,
    pub master_key_id: String,
    pub rows: Counts,
}

/// A number of rows for each table.
pub(crate) type Counts = std::collections::BTreeMap<String, u64>;

/// The migrations that a store has had.
#[derive(Debug, Serialize)]
pub(crate) struct Migrated {
    /// The last of those that both stores share.
    pub schema: i64,
    /// Those that ran just now.
    pub applied: Vec<i64>,
}

/// Brings the store's tables up to this version.
pub(crate) async fn migrate(location: Location<'_>) -> Result<Migrated> {
    Session::write(location, async |session| {
        let before = session.migrations().await?;
        session.migrate(LATEST).await?;
        let mut applied = session.migrations().await?;
        let schema = catalogue::schema(&applied).unwrap_or_default();
        applied.retain(|version| !before.contains(version));
        Ok(Migrated { schema, applied })
    })
    .await
}

/// For a store that was set back by other means than [`load`]. Gives how many rooms are told.
pub(crate) async fn mark_restored(location: Location<'_>) -> Result<u64> {
    Session::write(location, async |session| {
        session.hub().await?;
        session.migrate(LATEST).await?;
        mark::mark(session).await
    })
    .await
}

/// Names the master key that the store's secrets are sealed under.
pub(crate) async fn master_key_id(location: Location<'_>) -> Result<String> {
    Session::write(location, async |session| Ok(session.hub().await?.master_key_id)).await
}
