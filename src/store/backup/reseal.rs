//! Moves every secret to a new master key at once.
//!
//! A sealed column is one whose name starts with `sealed_`; its table has `room`, `did` and `key_id`. Each `key_id` is a
//! foreign key to the one row of `hub`, so once that names the new key, the database refuses whatever a hub that still
//! runs seals under the old one.

use anyhow::{Context as _, Result, bail, ensure};

use super::catalogue::{self, Column, Kind};
use super::session::Session;
use crate::store::serial::Serial;
use crate::store::sql::{ToColumn as _, Value};
use crate::store::vault::Owner;
use crate::store::{Location, MasterKey};

const ROWS_AT_ONCE: usize = 500;

/// Gives how many secrets it moved, or `None` if the store was under `new` already.
pub(crate) async fn reseal(location: Location<'_>, old: &MasterKey, new: &MasterKey) -> Result<Option<u64>> {
    Session::write(location, async |session| {
        let mut tables = catalogue::tables(session.hub().await?.schema).await?;
        tables.retain(|table| table.columns.iter().any(is_sealed));
        session.lock(&tables).await?;
        // Read again under the lock, as another rotation may have come first.
        let current = session.hub().await?.master_key_id;
        if current == *new.id() {
            return Ok(None);
        }
        ensure!(current == *old.id(), "wrong master key for this database; ROOMHUB_MASTER_KEY is its present key");

        session.execute("UPDATE hub SET master_key_id = $1".into(), vec![new.id().to_column()]).await?;
        let mut moved = 0;
        for table in &tables {
            for column in table.columns.iter().filter(|column| is_sealed(column)) {
                moved += SealedColumn { table: &table.name, column: &column.name }.reseal(session, old, new).await?;
            }
        }
        Ok(Some(moved))
    })
    .await
}

fn is_sealed(column: &Column) -> bool {
    column.name.starts_with("sealed_")
}

struct SealedColumn<'a> {
    table: &'a str,
    column: &'a str,
}

impl SealedColumn<'_> {
    async fn reseal(&self, session: &mut Session<'_>, old: &MasterKey, new: &MasterKey) -> Result<u64> {
        let (mut moved, mut last) = (0, None);
        loop {
            let mut rows = self.rows_after(session, last).await?;
            let Some((owner, _)) = rows.last() else { return Ok(moved) };
            last = Some(*owner);
            for (owner, sealed) in &mut rows {
                let Some(sealed) = sealed else { continue };
                let secret = old.open(*owner, sealed).with_context(|| {
                    format!(
                        "nothing was changed, because `{}` of {} in `{}` is damaged",
                        self.column, owner.1, self.table
                    )
                })?;
                *sealed = new.seal(*owner, &secret);
                moved += 1;
            }
            self.update(session, new, &rows).await?;
        }
    }

    async fn rows_after(
        &self,
        session: &mut Session<'_>,
        last: Option<Owner>,
    ) -> Result<Vec<(Owner, Option<Vec<u8>>)>> {
        let Self { table, column } = self;
        let query = format!(
            "SELECT room, did, {column} FROM {table} WHERE (room, did) > ($1, $2) ORDER BY room, did LIMIT {ROWS_AT_ONCE}"
        );
        let (room, did) = last.map_or((Serial(i64::MIN), String::new()), |Owner(room, did)| (room, did.to_string()));
        let mut rows = Vec::new();
        let take = |row: Vec<Value>| {
            let [Value::Integer(Some(room)), Value::Text(Some(did)), Value::Bytes(sealed)] = &row[..] else {
                bail!("a secret in `{table}` has no owner");
            };
            rows.push((Owner(Serial(*room), did.parse()?), sealed.clone()));
            Ok(())
        };
        let kinds = [Kind::Integer, Kind::Text, Kind::Bytes];
        session.each_row(query, vec![room.to_column(), did.to_column()], &kinds, take).await?;
        Ok(rows)
    }

    async fn update(
        &self,
        session: &mut Session<'_>,
        key: &MasterKey,
        rows: &[(Owner, Option<Vec<u8>>)],
    ) -> Result<()> {
        let Self { table, column } = self;
        let placeholders: Vec<_> =
            (1..=rows.len()).map(|row| format!("(${}, ${}, ${})", 3 * row - 1, 3 * row, 3 * row + 1)).collect();
        let statement = format!(
            "WITH moved (room, did, sealed) AS (VALUES {})
             UPDATE {table} SET key_id = $1, {column} = moved.sealed
             FROM moved WHERE {table}.room = moved.room AND {table}.did = moved.did",
            placeholders.join(", ")
        );
        let values =
            rows.iter().flat_map(|(Owner(room, did), sealed)| [room.to_column(), did.to_column(), sealed.to_column()]);
        session.execute(statement, [key.id().to_column()].into_iter().chain(values).collect()).await
    }
}
