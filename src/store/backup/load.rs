//! Fills an empty store from a backup, in the same transaction that makes its tables.

use anyhow::{Context as _, Result, ensure};
use sqlx::PgConnection;

use super::catalogue::{self, Table};
use super::format::{self, Frames, Header, Reader};
use super::session::Session;
use super::{Contents, Counts};
use crate::store::Location;
use crate::store::open::LATEST;

/// Where a hub puts a row merely by starting: its key's id, and the default tenant.
const ONE_ROW_AT_START: [&str; 2] = ["hub", "tenants"];
/// The most rows in one of SQLite's inserts.
const SQLITE_ROWS_AT_ONCE: usize = 256;
/// What Postgres's binary `COPY` wants around the rows.
const COPY_START: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const COPY_END: &[u8] = b"\xff\xff";

/// Loads all of the backup, or nothing. One from an older version goes into that version's tables, and is then migrated.
/// Unless it `is_complete`, each room is told that something may be lost.
pub(crate) async fn load(
    location: Location<'_>,
    Reader { header, mut frames }: Reader<'_>,
    is_complete: bool,
) -> Result<Contents> {
    let Header { roomhub, taken_at, schema, master_key_id, tables } = header;
    ensure!(
        catalogue::is_known(schema) && catalogue::tables(schema).await? == tables,
        "the backup has tables that this version does not know; restore it with roomhub {roomhub} or later"
    );
    Session::write(location, async |session| {
        let is_ahead = catalogue::schema(&session.migrations().await?) > Some(schema);
        ensure!(!is_ahead, "the database has newer tables than the backup; restore into one that has no tables yet");
        session.migrate(catalogue::last_migration_of(schema)).await?;
        clear(session, &tables).await?;

        let mut rows = Counts::new();
        for table in &tables {
            let count = match session {
                Session::Postgres(db) => copy(db, table, &mut frames).await?,
                Session::Sqlite(_) => insert(session, table, &mut frames).await?,
            };
            rows.insert(table.name.clone(), count);
        }
        frames.finish()?;
        if let Session::Postgres(_) = session {
            // A migration cannot alter a table that still has checks pending, and the planner knows nothing of the rows.
            session.execute("SET CONSTRAINTS ALL IMMEDIATE".into(), Vec::new()).await?;
            for table in &tables {
                session.execute(format!("ANALYZE \"{}\"", table.name), Vec::new()).await?;
            }
        }
        session.migrate(LATEST).await?;
        if !is_complete {
            super::mark::mark(session).await?;
        }
        Ok(Contents { taken_at, master_key_id, rows })
    })
    .await
}

/// Removes the rows that a hub writes merely by starting, and refuses a store that has any others.
async fn clear(session: &mut Session<'_>, tables: &[Table]) -> Result<()> {
    // Looking first keeps a restore that is aimed at a live hub by mistake from holding up its writes.
    ensure_unused(session, tables).await?;
    session.lock(tables).await?;
    ensure_unused(session, tables).await?;
    for table in tables.iter().rev() {
        session.execute(format!("DELETE FROM \"{}\"", table.name), Vec::new()).await?;
    }
    Ok(())
}

async fn ensure_unused(session: &mut Session<'_>, tables: &[Table]) -> Result<()> {
    for Table { name, .. } in tables {
        let initial_rows = u8::from(ONE_ROW_AT_START.contains(&name.as_str()));
        let further = format!("SELECT CAST(1 AS BIGINT) FROM \"{name}\" LIMIT 1 OFFSET {initial_rows}");
        ensure!(
            session.integers(further).await?.is_empty(),
            "the store is not empty (it has rows in `{name}`); restore into a new --data-dir or database"
        );
    }
    Ok(())
}

async fn copy(db: &mut PgConnection, table: &Table, frames: &mut Frames<'_>) -> Result<u64> {
    let statement = format!("COPY \"{}\" ({}) FROM STDIN (FORMAT binary)", table.name, table.column_list());
    let mut copy = db.copy_in_raw(&statement).await?;
    copy.send(COPY_START).await?;
    while let Some(frame) = frames.rows()? {
        copy.send(frame).await?;
    }
    copy.send(COPY_END).await?;
    Ok(copy.finish().await?)
}

async fn insert(session: &mut Session<'_>, table: &Table, frames: &mut Frames<'_>) -> Result<u64> {
    let kinds = table.kinds();
    let into = format!("INSERT INTO \"{}\" ({}) VALUES ", table.name, table.column_list());
    let placeholders = format!("({})", vec!["?"; kinds.len()].join(", "));
    let mut count = 0;
    while let Some(frame) = frames.rows()? {
        let mut values = format::values(&frame, &kinds).context("the backup has a malformed row")?.into_iter();
        while values.len() > 0 {
            // Powers of two keep the number of prepared statements small.
            let rows = 1 << (values.len() / kinds.len()).min(SQLITE_ROWS_AT_ONCE).ilog2();
            let statement = into.clone() + &vec![placeholders.as_str(); rows].join(", ");
            session.execute(statement, values.by_ref().take(rows * kinds.len()).collect()).await?;
            count += rows as u64;
        }
    }
    Ok(count)
}
