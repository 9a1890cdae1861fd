//! What a database's error says about the write that it answers.

use sqlx::postgres::PgDatabaseError;

use super::StoreError;

/// The classes of SQLSTATE for bad data, a broken constraint, a deadlock and a program limit.
const POSTGRES_REJECTIONS: [&str; 4] = ["22", "23", "40", "54"];
/// The one code among those that does not say whether the statement took effect.
const COMPLETION_UNKNOWN: &str = "40003";
/// `SQLITE_TOOBIG`, `SQLITE_CONSTRAINT` and `SQLITE_MISMATCH`. An extended code has one of these in its low byte.
const SQLITE_REJECTIONS: [u32; 3] = [18, 19, 20];

impl StoreError {
    /// Whether nothing was written, and the cause may be one room's rows.
    ///
    /// A lock, a timeout or a full disk would meet each room in turn. And after a shutdown, an I/O error or a pooler's
    /// error, the transaction may have committed.
    pub(super) fn is_rejection(&self) -> bool {
        let Self::Database(sqlx::Error::Database(error)) = self else { return false };
        let code = error.code().unwrap_or_default();
        match error.try_downcast_ref::<PgDatabaseError>() {
            Some(_) => code != COMPLETION_UNKNOWN && POSTGRES_REJECTIONS.iter().any(|class| code.starts_with(class)),
            None => code.parse().is_ok_and(|code: u32| SQLITE_REJECTIONS.contains(&(code & 0xff))),
        }
    }
}
