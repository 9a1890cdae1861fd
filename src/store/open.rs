//! Connects to the database, migrates it, and checks that it belongs to this master key.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, bail};
use sqlx::migrate::Migrator;
use sqlx::pool::PoolOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::{SqliteConnectOptions, SqliteJournalMode, SqliteSynchronous};
use sqlx::{ConnectOptions as _, Connection as _, Database, PgConnection, SqliteConnection};
use tokio::sync::{Semaphore, mpsc};

use super::leases::Fence;
use super::sql::{Pool, sql};
use super::{Inner, MasterKey, PATIENCE, Store, Tenant, commit, tenants};

/// Stands for the last migration.
pub(super) const LATEST: i64 = i64::MAX;

/// The pool pings a connection as it takes it back, so one that is lent again this soon needs no second ping.
const TRUSTED_FOR: Duration = Duration::from_millis(100);

/// Where the data is.
pub(crate) enum Location<'a> {
    Postgres(&'a str),
    Sqlite(&'a SqliteFile),
}

/// Where the data is, for those who only read it and so need no lock.
pub(crate) enum Address<'a> {
    Postgres(&'a str),
    Sqlite(PathBuf),
}

/// An SQLite database that no other hub will open while this value lives.
pub(crate) struct SqliteFile {
    pub(super) path: PathBuf,
    _lock: File,
}

impl SqliteFile {
    pub(crate) fn lock(path: &Path) -> anyhow::Result<Self> {
        let create = |path: &Path| {
            let file = File::options().create(true).append(true).mode(0o600).open(path);
            file.with_context(|| format!("cannot open {path:?}; choose another --data-dir or --database-url"))
        };
        // Made here so that it is private, and so that a link to it resolves to the same lock.
        create(path)?;
        let path = path.canonicalize()?;
        let lock = create(&path.with_added_extension("lock"))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path, _lock: lock }),
            Err(TryLockError::WouldBlock) => {
                bail!("another hub is using {path:?}; stop it, or give this one its own --data-dir")
            }
            Err(TryLockError::Error(error)) => Err(error).with_context(|| format!("cannot lock {path:?}")),
        }
    }

    /// Whether a hub has ever written to it.
    pub(crate) fn is_new(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.len() == 0)
    }
}

impl Store {
    /// Opens the store with at most `connections` connections. Nothing commits until the future that comes with it runs.
    pub(crate) async fn open(
        location: Location<'_>,
        connections: u32,
        master_key: MasterKey,
    ) -> anyhow::Result<(Self, impl Future<Output = ()> + Send + use<>)> {
        let reader_count = connections - 1;
        let sizes = [reader_count, 1, 1];
        let [readers, writer, heartbeat] = match location {
            Location::Postgres(url) => {
                let options = open_postgres(url).await?;
                sizes.map(|size| Pool::Postgres(pool(&options, size)))
            }
            Location::Sqlite(file) => {
                let options = open_sqlite(&file.path).await.with_context(|| format!("cannot use {:?}", file.path))?;
                sizes.map(|size| Pool::Sqlite(pool(&options, size)))
            }
        };
        check_master_key(&readers, &master_key).await?;
        let default = Tenant {
            name: "default".parse().unwrap_or_default(),
            created_at: crate::clock::now_ms(),
            ..Tenant::default()
        };
        readers.acquire().await?.execute(tenants::add(&default)).await?;

        let (commits, jobs) = mpsc::unbounded_channel();
        let fence = Fence::default();
        let committer = commit::run(writer.clone(), master_key.clone(), fence.clone(), jobs);
        let catch_ups = Semaphore::new(reader_count.div_ceil(2) as usize);
        Ok((
            Self(Arc::new(Inner {
                readers,
                writer,
                heartbeat,
                fence,
                commits,
                catch_ups,
                searches: Semaphore::new(1),
                master_key,
            })),
            committer,
        ))
    }
}

fn pool<DB: Database>(options: &<DB::Connection as sqlx::Connection>::Options, size: u32) -> sqlx::Pool<DB> {
    let limits = PoolOptions::new().max_connections(size).acquire_timeout(Duration::from_secs(5));
    let checks = limits.test_before_acquire(false).before_acquire(|db: &mut DB::Connection, seen| {
        Box::pin(async move { if seen.idle_for < TRUSTED_FOR { Ok(true) } else { db.ping().await.map(|()| true) } })
    });
    checks.connect_lazy_with(options.clone())
}

async fn open_postgres(url: &str) -> anyhow::Result<PgConnectOptions> {
    let (options, mut db) = connect_postgres(url).await?;
    super::settings::check(&mut db).await?;
    migrate_postgres(&mut db, LATEST).await?;
    db.close().await?;
    Ok(options)
}

pub(super) async fn connect_postgres(url: &str) -> anyhow::Result<(PgConnectOptions, PgConnection)> {
    // The URL may hold a password, so errors name only its host.
    let options: PgConnectOptions = url.parse().map_err(|_| anyhow!("--database-url is not a valid Postgres URL"))?;
    // PgBouncer refuses `extra_float_digits`, and no column holds a float.
    let options = options.extra_float_digits(None).disable_statement_logging();
    let connected = tokio::time::timeout(PATIENCE, options.connect()).await;
    let mut db = connected.map_err(|_| "no answer".to_owned()).and_then(|db| db.map_err(|error| error.to_string())).map_err(|error| {
        let (host, port) = (options.get_host(), options.get_port());
        anyhow!("cannot connect to the Postgres database at {host}:{port} ({error}); check that it runs, and --database-url")
    })?;
    super::pooler::check(&options, &mut db).await?;
    Ok((options, db))
}

pub(super) fn postgres_migrations() -> Migrator {
    let (common, own) = (sqlx::migrate!(), sqlx::migrate!("./migrations/postgres"));
    Migrator::with_migrations(common.iter().chain(own.iter()).cloned().collect())
}

pub(super) async fn migrate_postgres(db: &mut PgConnection, through: i64) -> anyhow::Result<()> {
    // sqlx would take a session lock, which PgBouncer's transaction mode loses. This one ends with the transaction.
    let mut transaction = db.begin().await?;
    sqlx::query("SELECT pg_advisory_xact_lock(hashtext('roomhub migrations'))").execute(&mut *transaction).await?;
    postgres_migrations().set_locking(false).run_to(through, &mut *transaction).await.map_err(cannot_migrate)?;
    Ok(transaction.commit().await?)
}

async fn open_sqlite(path: &Path) -> anyhow::Result<SqliteConnectOptions> {
    let options = sqlite_options(path).journal_mode(SqliteJournalMode::Wal);
    let mut db = options.connect().await?;
    migrate_sqlite(&mut db, LATEST).await?;
    db.close().await?;
    Ok(options)
}

pub(super) fn sqlite_options(path: &Path) -> SqliteConnectOptions {
    SqliteConnectOptions::new()
        .filename(path)
        .synchronous(SqliteSynchronous::Full)
        // On macOS a plain fsync leaves the data in the drive's cache.
        .pragma("fullfsync", "ON")
        // Otherwise the log keeps whatever size it reached while a backup held its snapshot.
        .pragma("journal_size_limit", "67108864")
        // Overwrites what is redacted or erased, rather than leaving it in free pages.
        .pragma("secure_delete", "ON")
        .row_buffer_size(1024)
        .disable_statement_logging()
}

pub(super) async fn migrate_sqlite(db: &mut SqliteConnection, through: i64) -> anyhow::Result<()> {
    sqlx::migrate!().run_to(through, db).await.map_err(cannot_migrate)
}

fn cannot_migrate(error: sqlx::migrate::MigrateError) -> anyhow::Error {
    anyhow!("cannot migrate the database ({error}); it must be this hub's own, and not written by a newer version")
}

async fn check_master_key(pool: &Pool, key: &MasterKey) -> anyhow::Result<()> {
    let mut db = pool.acquire().await?;
    db.execute(sql!("INSERT INTO hub (singleton, master_key_id) VALUES (1, $1) ON CONFLICT DO NOTHING", key.id()))
        .await?;
    let stored: Option<String> = db.one(sql!("SELECT master_key_id FROM hub"), |row| row.get("master_key_id")).await?;
    if stored.as_ref() != Some(key.id()) {
        bail!(
            "wrong master key for this database; set ROOMHUB_MASTER_KEY to the key that its secrets are sealed under"
        );
    }
    Ok(())
}
