//! Makes sure that prepared statements survive whatever stands between the hub and Postgres.
//!
//! A pooler that passes sessions from client to client, and does not keep their statements apart, works while the hub is
//! idle. Under load it fails, or runs one statement in place of another.

use anyhow::bail;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions as _, Connection as _, PgConnection};

/// `duplicate_prepared_statement` and `invalid_sql_statement_name`.
const MIXED_UP: [&str; 2] = ["42P05", "26000"];

/// `fresh` must have prepared nothing yet, so that its first statement gets the same name as another connection's.
pub(super) async fn check(options: &PgConnectOptions, fresh: &mut PgConnection) -> anyhow::Result<()> {
    let number =
        async |text: &'static str, db: &mut PgConnection| sqlx::query_scalar::<_, i32>(text).fetch_one(db).await;
    let numbers = async {
        let mut other = options.connect().await?;
        let numbers =
            [number("SELECT 1", fresh).await?, number("SELECT 2", &mut other).await?, number("SELECT 1", fresh).await?];
        other.close().await.map(|()| numbers)
    };
    match tokio::time::timeout(super::PATIENCE, numbers).await {
        Ok(Ok([1, 2, 1])) => return Ok(()),
        Ok(Ok(_)) => {}
        Ok(Err(sqlx::Error::Database(error))) if error.code().is_some_and(|code| MIXED_UP.contains(&&*code)) => {}
        Ok(Err(error)) => bail!("cannot use two connections to the Postgres database ({error}); allow the hub more"),
        Err(_) => bail!("a second connection to the Postgres database gets no answer; allow the hub more"),
    }
    bail!(
        "the pooler in front of Postgres mixes up prepared statements; use PgBouncer 1.21 or later with \
         max_prepared_statements = 200, or its session mode, or connect to Postgres directly"
    )
}
