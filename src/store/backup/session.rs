//! One transaction over the whole store, however long it takes.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use futures_util::TryStreamExt as _;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions as _, Connection as _, Postgres, Row as _, Sqlite, Transaction};

use super::catalogue::{self, Kind, Table};
use crate::store::open::{connect_postgres, migrate_postgres, migrate_sqlite, postgres_migrations, sqlite_options};
use crate::store::sql::Value;
use crate::store::{Address, Location};

const NO_HUB: &str = "no hub has run on this database; give the --data-dir, --database-url or --config of `serve`";
/// Limits that an operator has set with the hub's short queries in mind. The last exists from Postgres 17 on.
const NO_TIMEOUTS: &str = "SELECT set_config(name, '0', TRUE) FROM pg_settings
    WHERE name IN ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')";

pub(super) enum Session<'a> {
    Postgres(Transaction<'a, Postgres>),
    Sqlite(Transaction<'a, Sqlite>),
}

/// What a store says about the hub that has run on it.
pub(super) struct Hub {
    pub schema: i64,
    pub master_key_id: String,
}

/// Expands the same code for each store's types.
macro_rules! on_either {
    ($session:expr, |$db:ident| $body:expr) => {
        match $session {
            Session::Postgres($db) => $body,
            Session::Sqlite($db) => $body,
        }
    };
}

impl Session<'_> {
    /// Runs `work` on one snapshot. It changes nothing, and a hub may be serving.
    pub(super) async fn read<T>(address: &Address<'_>, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        match address {
            Address::Postgres(url) => on_postgres(url, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", work).await,
            Address::Sqlite(path) => {
                ensure!(path.try_exists()?, "there is no {path:?}, so {NO_HUB}");
                on_sqlite(path, sqlite_options(path).read_only(true).row_buffer_size(256), "BEGIN", work).await
            }
        }
    }

    /// Runs `work`, and keeps what it did only if it succeeds.
    pub(super) async fn write<T>(
        location: Location<'_>,
        work: impl AsyncFnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        match location {
            // Whatever the server's default, each statement must see what was committed before a lock was granted.
            Location::Postgres(url) => on_postgres(url, "BEGIN ISOLATION LEVEL READ COMMITTED", work).await,
            // A new file gets no write-ahead log yet, so rows are written once, and a failure leaves it new.
            Location::Sqlite(file) => {
                let options = sqlite_options(&file.path).pragma("cache_size", "-32000");
                on_sqlite(&file.path, options, "BEGIN IMMEDIATE", work).await
            }
        }
    }

    async fn run<T>(mut self, work: impl AsyncFnOnce(&mut Session) -> Result<T>) -> Result<T> {
        let result = work(&mut self).await;
        match result {
            Ok(_) => on_either!(self, |db| db.commit().await.context("cannot commit")?),
            // The first error says more, and what cannot be rolled back now is when the connection ends.
            Err(_) => on_either!(self, |db| _ = db.rollback().await),
        }
        result
    }

    /// Runs a statement that is put together from the catalogue's names.
    pub(super) async fn execute(&mut self, text: String, values: Vec<Value>) -> Result<()> {
        self.each_row(text, values, &[], |_| Ok(())).await
    }

    /// Streams the rows of a query, whose columns are of these `kinds`, through `take`.
    pub(super) async fn each_row(
        &mut self,
        text: String,
        values: Vec<Value>,
        kinds: &[Kind],
        mut take: impl FnMut(Vec<Value>) -> Result<()>,
    ) -> Result<()> {
        on_either!(self, |db| {
            let query = values.into_iter().fold(sqlx::query(AssertSqlSafe(text)), |query, value| match value {
                Value::Flag(value) => query.bind(value),
                Value::Integer(value) => query.bind(value),
                Value::Text(value) => query.bind(value),
                Value::Bytes(value) => query.bind(value),
            });
            let mut rows = query.fetch(&mut **db);
            while let Some(row) = rows.try_next().await? {
                let values = kinds.iter().enumerate().map(|(column, kind)| match kind {
                    Kind::Flag => row.try_get(column).map(Value::Flag),
                    Kind::Integer => row.try_get(column).map(Value::Integer),
                    Kind::Text => row.try_get(column).map(Value::Text),
                    Kind::Bytes => row.try_get(column).map(Value::Bytes),
                });
                take(values.collect::<Result<_, _>>()?)?;
            }
        });
        Ok(())
    }

    pub(super) async fn integers(&mut self, text: String) -> Result<Vec<i64>> {
        Ok(on_either!(self, |db| sqlx::query_scalar(AssertSqlSafe(text)).fetch_all(&mut **db).await?))
    }

    /// Keeps all other writers out of `tables` until the end. SQLite has only one writer anyway.
    pub(super) async fn lock(&mut self, tables: &[Table]) -> Result<()> {
        let Self::Postgres(_) = self else { return Ok(()) };
        let names: Vec<_> = tables.iter().map(|table| format!("\"{}\"", table.name)).collect();
        self.execute(format!("LOCK TABLE {} IN EXCLUSIVE MODE", names.join(", ")), Vec::new()).await
    }

    pub(super) async fn migrate(&mut self, through: i64) -> Result<()> {
        match self {
            Self::Postgres(db) => migrate_postgres(db, through).await,
            Self::Sqlite(db) => migrate_sqlite(db, through).await,
        }
    }

    /// The versions of the migrations that the store has had, all of which must be this version's own.
    pub(super) async fn migrations(&mut self) -> Result<Vec<i64>> {
        let has_any = match self {
            Self::Postgres(_) => "SELECT to_regclass('_sqlx_migrations') IS NOT NULL",
            Self::Sqlite(_) => "SELECT count(*) > 0 FROM sqlite_schema WHERE name = '_sqlx_migrations'",
        };
        if !on_either!(self, |db| sqlx::query_scalar::<_, bool>(has_any).fetch_one(&mut **db).await?) {
            return Ok(Vec::new());
        }
        let all = "SELECT version, checksum FROM _sqlx_migrations ORDER BY version";
        let applied: Vec<(i64, Vec<u8>)> = on_either!(self, |db| sqlx::query_as(all).fetch_all(&mut **db).await?);
        let known = postgres_migrations();
        for (version, checksum) in &applied {
            if !known.iter().any(|migration| migration.version == *version && migration.checksum == *checksum) {
                bail!("the database has a migration {version} that this roomhub lacks; use the version that ran on it");
            }
        }
        Ok(applied.into_iter().map(|(version, _)| version).collect())
    }

    pub(super) async fn hub(&mut self) -> Result<Hub> {
        let schema = catalogue::schema(&self.migrations().await?).context(NO_HUB)?;
        let query = "SELECT master_key_id FROM hub";
        let master_key_id = on_either!(self, |db| sqlx::query_scalar(query).fetch_optional(&mut **db).await?);
        Ok(Hub { schema, master_key_id: master_key_id.context(NO_HUB)? })
    }
}

async fn on_postgres<T>(
    url: &str,
    begin: &'static str,
    work: impl AsyncFnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let (_, mut db) = connect_postgres(url).await?;
    let mut transaction = db.begin_with(begin).await?;
    sqlx::raw_sql(NO_TIMEOUTS).execute(&mut *transaction).await?;
    let result = Session::Postgres(transaction).run(work).await;
    db.close().await.ok();
    result
}

async fn on_sqlite<T>(
    path: &Path,
    options: SqliteConnectOptions,
    begin: &'static str,
    work: impl AsyncFnOnce(&mut Session) -> Result<T>,
) -> Result<T> {
    let cannot_use = || format!("cannot use {path:?}");
    let mut db = options.connect().await.with_context(cannot_use)?;
    let result = Session::Sqlite(db.begin_with(begin).await.with_context(cannot_use)?).run(work).await;
    db.close().await.ok();
    result
}
