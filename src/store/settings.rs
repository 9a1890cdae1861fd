//! The settings of Postgres that the hub's promises rest on.

use anyhow::ensure;
use sqlx::PgConnection;

/// Refuses a database that would lose or reject what the hub takes.
pub(super) async fn check(db: &mut PgConnection) -> anyhow::Result<()> {
    let settings =
        "SELECT current_setting('synchronous_commit'), current_setting('server_encoding'), current_setting('fsync')";
    let (commit, encoding, fsync): (String, String, String) = sqlx::query_as(settings).fetch_one(db).await?;
    ensure!(
        commit != "off",
        "Postgres has synchronous_commit off, so its crash would lose posts that were acknowledged; \
         run ALTER ROLE CURRENT_USER SET synchronous_commit = on as the hub's user"
    );
    // SQL_ASCII stores any bytes as they are.
    ensure!(
        matches!(encoding.as_str(), "UTF8" | "SQL_ASCII"),
        "the database's encoding is {encoding}, which cannot hold every name; create it with ENCODING 'UTF8'"
    );
    if fsync == "off" {
        // Only the whole server can change it, and people turn it off on purpose, for tests.
        tracing::warn!("Postgres has fsync off: if its machine crashes, the database may be lost");
    }
    Ok(())
}
