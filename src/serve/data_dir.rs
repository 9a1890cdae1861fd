//! The data directory: the embedded database, and the secrets that are generated when the operator gives none.

use std::fs::{DirBuilder, File};
use std::io::{ErrorKind, Write as _};
use std::os::unix::fs::{DirBuilderExt as _, OpenOptionsExt as _};

use anyhow::{Context as _, anyhow, bail};
use roomhub_protocol::keys::random_hex;

use crate::config::{ADMIN_TOKEN_FILE, ADMIN_URL_FILE, Config};
use crate::store::{Address, Location, MasterKey, SqliteFile};

const DATABASE_FILE: &str = "roomhub.db";
const HOME_FILE: &str = "node-id";
pub(crate) const MASTER_KEY_FILE: &str = "master-key";

pub(crate) struct DataDir<'a> {
    config: &'a Config,
    database: Database<'a>,
}

enum Database<'a> {
    Postgres(&'a str),
    Sqlite(SqliteFile),
}

/// The database that the settings name.
pub(crate) fn address(config: &Config) -> anyhow::Result<Address<'_>> {
    let Some(url) = config.database_url.as_deref().map(str::trim) else {
        return Ok(Address::Sqlite(config.data_dir.join(DATABASE_FILE)));
    };
    let (scheme, file) = url.split_once(':').unwrap_or_default();
    match scheme.to_lowercase().as_str() {
        "postgres" | "postgresql" => Ok(Address::Postgres(url)),
        "sqlite" if !file.contains('?') && !file.contains(":memory:") => {
            Ok(Address::Sqlite(file.strip_prefix("//").unwrap_or(file).into()))
        }
        _ => bail!("--database-url is postgres://… or sqlite:FILE; leave it out for SQLite in the data directory"),
    }
}

impl<'a> DataDir<'a> {
    pub(crate) fn open(config: &'a Config) -> anyhow::Result<Self> {
        let path = &config.data_dir;
        let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
        created.with_context(|| format!("cannot make the directory {path:?}; choose another --data-dir"))?;
        Self::claim(config)
    }

    /// As [`DataDir::open`], without making the directory.
    pub(crate) fn claim(config: &'a Config) -> anyhow::Result<Self> {
        let database = match address(config)? {
            Address::Postgres(url) => Database::Postgres(url),
            Address::Sqlite(path) => Database::Sqlite(SqliteFile::lock(&path)?),
        };
        Ok(Self { config, database })
    }

    pub(crate) fn location(&self) -> Location<'_> {
        match &self.database {
            Database::Postgres(url) => Location::Postgres(url),
            Database::Sqlite(file) => Location::Sqlite(file),
        }
    }

    pub(crate) fn master_key(&self) -> anyhow::Result<MasterKey> {
        let key = match (&self.config.master_key, &self.database) {
            (Some(key), _) => key.clone(),
            // A key left in a container would be lost with it, and every room too.
            (None, Database::Postgres(_)) => {
                bail!("with Postgres, set ROOMHUB_MASTER_KEY; `roomhub keygen` makes one, which you must keep")
            }
            (None, Database::Sqlite(file)) => match self.read(MASTER_KEY_FILE)? {
                Some(key) => key,
                None if file.is_new() => self.generate(MASTER_KEY_FILE)?,
                None => bail!(
                    "the database's master key is missing; set ROOMHUB_MASTER_KEY to the key that it was started with"
                ),
            },
        };
        key.parse().map_err(|_| {
            anyhow!("the master key must be 64 hex digits; check ROOMHUB_MASTER_KEY (`roomhub keygen` makes one)")
        })
    }

    /// The admin token. Also leaves word of where `roomhub admin` finds this hub.
    pub(super) fn admin_token(&self, admin_url: &str) -> anyhow::Result<String> {
        let token = match &self.config.admin_token {
            Some(token) => token.clone(),
            None => self.read(ADMIN_TOKEN_FILE)?.map_or_else(|| self.generate(ADMIN_TOKEN_FILE), Ok)?,
        };
        if token.trim().is_empty() {
            bail!("the admin token is empty; set ROOMHUB_ADMIN_TOKEN to a long random value, or unset it");
        }
        self.write(ADMIN_URL_FILE, admin_url)?;
        Ok(token.trim().into())
    }

    /// What tells this directory from any other, with the lock that shows its last process to have ended. It is `None`
    /// while another process has the directory.
    pub(super) fn home(&self) -> anyhow::Result<Option<(String, File)>> {
        let path = &self.config.data_dir;
        let lock = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
        if lock.try_lock().is_err() {
            return Ok(None);
        }
        let home = self.read(HOME_FILE)?.map_or_else(|| self.generate(HOME_FILE), Ok)?;
        Ok(Some((home.trim().into(), lock)))
    }

    pub(crate) fn read(&self, name: &str) -> anyhow::Result<Option<String>> {
        let path = self.config.data_dir.join(name);
        match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => text.map(Some).with_context(|| format!("cannot read {path:?}")),
        }
    }

    fn generate(&self, name: &str) -> anyhow::Result<String> {
        let secret = random_hex::<32>();
        self.write(name, &secret)?;
        Ok(secret)
    }

    /// Whole or not at all, and durable: a master key must never be lost once a room is sealed under it.
    pub(crate) fn write(&self, name: &str, line: &str) -> anyhow::Result<()> {
        let path = self.config.data_dir.join(name);
        let write = || {
            let draft = path.with_added_extension("new");
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            writeln!(file, "{line}")?;
            file.sync_all()?;
            std::fs::rename(draft, &path)?;
            File::open(&self.config.data_dir)?.sync_all()
        };
        write().with_context(|| format!("cannot write {path:?}; choose another --data-dir"))
    }
}
