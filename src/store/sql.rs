//! Lets each query be written once for both databases. sqlx's own `Any` driver has no arrays, which the bulk insert
//! needs.

use std::str::FromStr;

use roomhub_protocol::Did;
use roomhub_protocol::room::Bounded;
use roomhub_protocol::room::entry::By;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::{Admission, Confidentiality, History, Lifetime, Role, Visibility};
use serde::de::DeserializeOwned;
use sqlx::pool::PoolConnection;
use sqlx::postgres::{PgArguments, PgRow};
use sqlx::query::Query;
use sqlx::sqlite::SqliteRow;
use sqlx::{AssertSqlSafe, Decode, PgPool, Postgres, Row as _, SqlSafeStr, SqlStr, Sqlite, SqlitePool, Type};

use super::StoreError;
pub(super) use super::value::Value;
use super::value::{escape, unescape};

/// A statement and the values of its `$1`, `$2`, …
pub(super) struct Sql {
    pub text: SqlStr,
    pub values: Vec<Value>,
}

macro_rules! sql {
    ($text:expr $(, $value:expr)* $(,)?) => {
        $crate::store::sql::Sql::new($text)$(.bind(&$value))*
    };
}
pub(super) use sql;

impl Sql {
    pub(super) fn new(text: impl SqlSafeStr) -> Self {
        Self { text: text.into_sql_str(), values: Vec::new() }
    }

    /// A statement put together from our own constants.
    pub(super) fn composed(text: String) -> Self {
        Self::new(AssertSqlSafe(text))
    }

    /// Goes on with `clause`, in which each `?` stands for `value`.
    pub(super) fn then<T: ToColumn>(self, clause: &str, value: &T) -> Self {
        let text = format!("{} {}", self.text.as_str(), clause.replace('?', &format!("${}", self.values.len() + 1)));
        Self { values: self.values, ..Self::composed(text) }.bind(value)
    }

    /// Adds a condition if there is a value for it. A statement without it can use other indexes.
    pub(super) fn and<T: ToColumn>(self, condition: &'static str, value: Option<&T>) -> Self {
        match value {
            Some(value) => self.then(&format!("AND {condition}"), value),
            None => self,
        }
    }

    /// Adds that `column` is one of at most `places` numbers. `filler` is one of them, and takes the places that are
    /// left, so that one prepared statement serves any count.
    pub(super) fn among(self, column: &str, numbers: impl Iterator<Item = u64>, places: usize, filler: u64) -> Self {
        let list: Vec<_> = (1..=places).map(|place| format!("${}", self.values.len() + place)).collect();
        let text = format!("{} AND {column} IN ({})", self.text.as_str(), list.join(", "));
        let numbers = numbers.chain(std::iter::repeat(filler)).take(places);
        numbers.fold(Self { values: self.values, ..Self::composed(text) }, |sql, number| sql.bind(&number))
    }

    pub(super) fn bind<T: ToColumn + ?Sized>(mut self, value: &T) -> Self {
        self.values.push(value.to_column());
        self
    }
}

#[derive(Clone)]
pub(super) enum Pool {
    Postgres(PgPool),
    Sqlite(SqlitePool),
}

pub(super) enum Connection {
    Postgres(PoolConnection<Postgres>),
    Sqlite(PoolConnection<Sqlite>),
}

pub(super) enum Row {
    Postgres(PgRow),
    Sqlite(SqliteRow),
}

impl Pool {
    pub(super) async fn acquire(&self) -> Result<Connection, StoreError> {
        Ok(match self {
            Self::Postgres(pool) => Connection::Postgres(pool.acquire().await?),
            Self::Sqlite(pool) => Connection::Sqlite(pool.acquire().await?),
        })
    }

    pub(super) fn connections(&self) -> [u32; 3] {
        let (open, idle, most) = match self {
            Self::Postgres(pool) => (pool.size(), pool.num_idle() as u32, pool.options().get_max_connections()),
            Self::Sqlite(pool) => (pool.size(), pool.num_idle() as u32, pool.options().get_max_connections()),
        };
        [open.saturating_sub(idle), idle, most]
    }

    pub(super) async fn close(&self) {
        match self {
            Self::Postgres(pool) => pool.close().await,
            Self::Sqlite(pool) => pool.close().await,
        }
    }
}

macro_rules! query {
    ($sql:ident) => {
        $sql.values.into_iter().fold(sqlx::query($sql.text), |query, value| match value {
            Value::Flag(value) => query.bind(value),
            Value::Integer(value) => query.bind(value),
            Value::Text(value) => query.bind(value),
            Value::Bytes(value) => query.bind(value),
        })
    };
}

impl Sql {
    /// For binding what only Postgres takes.
    pub(super) fn into_postgres(self) -> Query<'static, Postgres, PgArguments> {
        query!(self)
    }
}

impl Connection {
    pub(super) async fn execute(&mut self, sql: Sql) -> Result<(), StoreError> {
        match self {
            Self::Postgres(db) => _ = query!(sql).execute(&mut **db).await?,
            Self::Sqlite(db) => _ = query!(sql).execute(&mut **db).await?,
        }
        Ok(())
    }

    /// Every row of the result, each through `read`.
    pub(super) async fn all<T>(
        &mut self,
        sql: Sql,
        read: impl Fn(Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        match self {
            Self::Postgres(db) => {
                query!(sql).fetch_all(&mut **db).await?.into_iter().map(Row::Postgres).map(read).collect()
            }
            Self::Sqlite(db) => {
                query!(sql).fetch_all(&mut **db).await?.into_iter().map(Row::Sqlite).map(read).collect()
            }
        }
    }

    /// The row of a query that gives at most one.
    pub(super) async fn one<T>(
        &mut self,
        sql: Sql,
        read: impl Fn(Row) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        Ok(self.all(sql, read).await?.pop())
    }

    /// The same, for a long query that Postgres would otherwise compile, which can take as long as running it.
    pub(super) async fn one_without_jit<T>(
        &mut self,
        sql: Sql,
        read: impl Fn(Row) -> Result<T, StoreError>,
    ) -> Result<Option<T>, StoreError> {
        let Self::Postgres(db) = self else { return self.one(sql, read).await };
        // Not set for the session, which a pooler would share or lose.
        let mut transaction = sqlx::Connection::begin_with(&mut **db, "BEGIN; SET LOCAL jit = off").await?;
        let row = query!(sql).fetch_optional(&mut *transaction).await?;
        transaction.commit().await?;
        row.map(Row::Postgres).map(read).transpose()
    }

    /// Drops a connection whose state is unknown, rather than returning it to the pool.
    pub(super) fn discard(self) {
        match self {
            Self::Postgres(db) => drop(db.detach()),
            Self::Sqlite(db) => drop(db.detach()),
        }
    }
}

impl Row {
    pub(super) fn get<T: FromColumn>(&self, column: &'static str) -> Result<T, StoreError> {
        let stored = match self {
            Self::Postgres(row) => row.try_get(column)?,
            Self::Sqlite(row) => row.try_get(column)?,
        };
        T::from_column(stored).ok_or(StoreError::Corrupt(column))
    }

    /// The bytes of a column, without a copy.
    pub(super) fn bytes(&self, column: &'static str) -> Result<Option<&[u8]>, StoreError> {
        Ok(match self {
            Self::Postgres(row) => row.try_get(column)?,
            Self::Sqlite(row) => row.try_get(column)?,
        })
    }

    pub(super) fn json<T: DeserializeOwned>(&self, column: &'static str) -> Result<T, StoreError> {
        serde_json::from_str(&self.get::<String>(column)?).map_err(|_| StoreError::Corrupt(column))
    }
}

/// A value that can be a statement's parameter.
pub(super) trait ToColumn {
    const NULL: Value;

    fn to_column(&self) -> Value;
}

/// A value that can be read from a column.
pub(super) trait FromColumn: Sized {
    type Stored: for<'r> Decode<'r, Postgres> + Type<Postgres> + for<'r> Decode<'r, Sqlite> + Type<Sqlite>;

    fn from_column(stored: Self::Stored) -> Option<Self>;
}

impl<T: ToColumn + ?Sized> ToColumn for &T {
    const NULL: Value = T::NULL;

    fn to_column(&self) -> Value {
        T::to_column(self)
    }
}

impl ToColumn for [u8] {
    const NULL: Value = Value::Bytes(None);

    fn to_column(&self) -> Value {
        Value::Bytes(Some(self.into()))
    }
}

impl<T: ToColumn> ToColumn for Option<T> {
    const NULL: Value = T::NULL;

    fn to_column(&self) -> Value {
        self.as_ref().map_or(T::NULL, T::to_column)
    }
}

impl<T: FromColumn> FromColumn for Option<T> {
    type Stored = Option<T::Stored>;

    fn from_column(stored: Self::Stored) -> Option<Self> {
        stored.map_or(Some(None), |stored| T::from_column(stored).map(Some))
    }
}

/// Says how each listed type is written to, and read from, one kind of column.
macro_rules! columns {
    ($kind:ident($stored:ty): $($type:ty),+ => |$value:ident| $to:expr, |$column:ident| $from:expr) => {$(
        impl $crate::store::sql::ToColumn for $type {
            const NULL: $crate::store::sql::Value = $crate::store::sql::Value::$kind(None);

            fn to_column(&self) -> $crate::store::sql::Value {
                let $value = self;
                $crate::store::sql::Value::$kind(Some($to))
            }
        }

        impl $crate::store::sql::FromColumn for $type {
            type Stored = $stored;

            fn from_column($column: $stored) -> Option<Self> {
                $from
            }
        }
    )+};
}
pub(super) use columns;

columns!(Flag(bool): bool => |flag| *flag, |stored| Some(stored));
columns!(Integer(i64): u64, u32, usize =>
    |number| i64::try_from(*number as u128).unwrap_or(i64::MAX), |stored| stored.try_into().ok());
columns!(Bytes(Vec<u8>): Vec<u8> => |bytes| bytes.clone(), |stored| Some(stored));
columns!(Bytes(Vec<u8>): Hash => |hash| hash.0.to_vec(), |stored| stored.try_into().ok().map(Hash));
columns!(Text(String): String, Bounded<128>, Bounded<256>, Bounded<1024> =>
    |text| escape(text), |stored| FromStr::from_str(&unescape(&stored)).ok());
columns!(Text(String): Did, By, Role, Visibility, Lifetime, Admission, Confidentiality, History =>
    |keyword| keyword.to_string(), |stored| stored.parse().ok());
