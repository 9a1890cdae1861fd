//! The hub's tables and columns, read from a database in memory that has had the same migrations.
//!
//! So whatever a migration adds is carried without a change here, both stores give the same list, and tables that others
//! keep beside the hub's are left alone.

use anyhow::{Result, bail};
use sqlx::{Connection as _, SqliteConnection};

pub(super) use super::format::{Column, Kind, Table};
use crate::store::open::{LATEST, migrate_sqlite};

impl Table {
    /// The columns' names, as a statement lists them.
    pub(super) fn column_list(&self) -> String {
        self.columns.iter().map(|column| format!("\"{}\"", column.name)).collect::<Vec<_>>().join(", ")
    }

    pub(super) fn kinds(&self) -> Vec<Kind> {
        self.columns.iter().map(|column| column.kind).collect()
    }
}

/// The last of the `applied` migrations that both stores share. It decides which tables there are.
pub(super) fn schema(applied: &[i64]) -> Option<i64> {
    applied.iter().copied().filter(|version| is_known(*version)).max()
}

/// Whether this version can make the tables of `schema`.
pub(super) fn is_known(schema: i64) -> bool {
    sqlx::migrate!().version_exists(schema)
}

/// How far a store can be migrated before its tables stop being those of `schema`.
pub(super) fn last_migration_of(schema: i64) -> i64 {
    sqlx::migrate!().iter().find(|migration| migration.version > schema).map_or(LATEST, |next| next.version - 1)
}

/// The tables of `schema` in the order of their creation, so each comes after those that it refers to.
pub(super) async fn tables(schema: i64) -> Result<Vec<Table>> {
    let mut model = SqliteConnection::connect("sqlite::memory:").await?;
    migrate_sqlite(&mut model, schema).await?;
    let names = sqlx::query_scalar::<_, String>(
        "SELECT name FROM sqlite_schema
         WHERE type = 'table' AND name NOT GLOB 'sqlite_*' AND name <> '_sqlx_migrations' ORDER BY rowid",
    );
    let mut tables = Vec::new();
    for name in names.fetch_all(&mut model).await? {
        let declared = sqlx::query_as("SELECT name, upper(type) FROM pragma_table_info($1) ORDER BY cid").bind(&name);
        let columns = declared.fetch_all(&mut model).await?.into_iter().map(column).collect::<Result<_>>()?;
        tables.push(Table { name, columns });
    }
    model.close().await?;
    Ok(tables)
}

fn column((name, declared): (String, String)) -> Result<Column> {
    let kind = match declared.as_str() {
        "BOOLEAN" => Kind::Flag,
        "BIGINT" => Kind::Integer,
        "TEXT" => Kind::Text,
        "BYTEA" => Kind::Bytes,
        _ => bail!("a backup cannot carry the column `{name}`, whose type is {declared}"),
    };
    Ok(Column { name, kind })
}
