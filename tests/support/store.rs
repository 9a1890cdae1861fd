//! One hub's database, as an operator with a SQL prompt sees it.

use std::path::{Path, PathBuf};

use roomhub_protocol::keys::random_hex;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{AssertSqlSafe, Connection as _, PgConnection, Row as _, SqliteConnection};
use url::Url;

pub(crate) enum Store {
    Sqlite { file: PathBuf },
    Postgres { url: Url, schema: String },
}

impl Store {
    pub(super) async fn create(data_dir: &Path) -> Self {
        let Ok(server) = std::env::var("ROOMHUB_TEST_DATABASE_URL") else {
            return Self::sqlite(data_dir);
        };
        let schema = format!("test_{}", random_hex::<8>());
        let separator = if server.contains('?') { '&' } else { '?' };
        let url = format!("{server}{separator}options=-c%20search_path%3D{schema}").parse().unwrap();
        let store = Self::Postgres { url, schema: schema.clone() };
        store.execute(&format!("CREATE SCHEMA {schema}")).await;
        store
    }

    pub(super) fn sqlite(data_dir: &Path) -> Self {
        Self::Sqlite { file: data_dir.join("roomhub.db") }
    }

    /// What `--database-url` takes, unless the store is the default one.
    pub(crate) fn url(&self) -> Option<&Url> {
        match self {
            Self::Sqlite { .. } => None,
            Self::Postgres { url, .. } => Some(url),
        }
    }

    /// Gives how many rows `sql` changed.
    pub(crate) async fn execute(&self, sql: &str) -> u64 {
        let sql = sqlx::raw_sql(AssertSqlSafe(sql));
        match self {
            Self::Sqlite { file } => sql.execute(&mut sqlite(file).await).await.unwrap().rows_affected(),
            Self::Postgres { url, .. } => sql.execute(&mut postgres(url).await).await.unwrap().rows_affected(),
        }
    }

    /// The one 64-bit integer that `sql` selects.
    pub(crate) async fn count(&self, sql: &str) -> i64 {
        let sql = AssertSqlSafe(sql);
        match self {
            Self::Sqlite { file } => sqlx::query_scalar(sql).fetch_one(&mut sqlite(file).await).await.unwrap(),
            Self::Postgres { url, .. } => sqlx::query_scalar(sql).fetch_one(&mut postgres(url).await).await.unwrap(),
        }
    }

    /// Makes every write to the log wait until the result is dropped.
    pub(crate) async fn stall(&self) -> Box<dyn Send> {
        match self {
            Self::Sqlite { file } => {
                let mut connection = sqlite(file).await;
                sqlx::raw_sql("BEGIN IMMEDIATE").execute(&mut connection).await.unwrap();
                Box::new(connection)
            }
            Self::Postgres { url, .. } => {
                let mut connection = postgres(url).await;
                sqlx::raw_sql("BEGIN; LOCK entries IN SHARE MODE").execute(&mut connection).await.unwrap();
                Box::new(connection)
            }
        }
    }

    /// Every row of every table but the leases', each as its values' bytes, binary ones perhaps in hex.
    pub(crate) async fn rows(&self) -> Vec<Vec<u8>> {
        match self {
            Self::Sqlite { file } => sqlite_rows(&mut sqlite(file).await).await.unwrap(),
            Self::Postgres { url, .. } => postgres_rows(&mut postgres(url).await).await.unwrap(),
        }
    }

    /// Whether any row has these bytes in it, as they are or in hex.
    pub(crate) async fn holds(&self, bytes: impl AsRef<[u8]>) -> bool {
        let (bytes, in_hex) = (bytes.as_ref(), hex::encode(&bytes));
        let has = |row: &[u8], needle: &[u8]| row.windows(needle.len()).any(|window| window == needle);
        self.rows().await.iter().any(|row| has(row, bytes) || has(row, in_hex.as_bytes()))
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let Self::Postgres { schema, .. } = &self else { return };
        let sql = format!("DROP SCHEMA {schema} CASCADE");
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        // The test's own runtime cannot be blocked on from inside.
        std::thread::scope(|scope| {
            let _ = scope.spawn(|| runtime().block_on(self.execute(&sql))).join();
        });
    }
}

async fn sqlite(file: &Path) -> SqliteConnection {
    SqliteConnection::connect_with(&SqliteConnectOptions::new().filename(file)).await.unwrap()
}

async fn postgres(url: &Url) -> PgConnection {
    PgConnection::connect(url.as_str()).await.expect("ROOMHUB_TEST_DATABASE_URL names a running Postgres")
}

async fn sqlite_rows(connection: &mut SqliteConnection) -> sqlx::Result<Vec<Vec<u8>>> {
    let tables = sqlx::query_scalar::<_, String>("SELECT name FROM sqlite_schema WHERE type = 'table'");
    let mut rows = Vec::new();
    for table in tables.fetch_all(&mut *connection).await? {
        for row in sqlx::query(AssertSqlSafe(format!("SELECT * FROM \"{table}\""))).fetch_all(&mut *connection).await? {
            let values = (0..row.len()).filter_map(|column| row.get_unchecked::<Option<Vec<u8>>, _>(column));
            rows.push(values.collect::<Vec<_>>().join(&b','));
        }
    }
    Ok(rows)
}

async fn postgres_rows(connection: &mut PgConnection) -> sqlx::Result<Vec<Vec<u8>>> {
    let tables = "SELECT tablename::text FROM pg_tables WHERE schemaname = current_schema() AND tablename NOT IN ('nodes', 'owners')";
    let mut rows = Vec::new();
    for table in sqlx::query_scalar::<_, String>(tables).fetch_all(&mut *connection).await? {
        let all = sqlx::query_scalar::<_, String>(AssertSqlSafe(format!("SELECT whole::text FROM \"{table}\" whole")));
        rows.extend(all.fetch_all(&mut *connection).await?.into_iter().map(String::into_bytes));
    }
    Ok(rows)
}
