//! What Postgres charges for the barest log: a key and a line. The client's CPU is left out.

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use roomhub_protocol::message::MAX_TEXT_BYTES;
use rustix::thread::CpuSet;
use sqlx::{AssertSqlSafe, Connection as _, PgConnection};

use super::TIME_EACH;
use crate::process::postgres::Postgres;
use crate::process::usage::family_cpu;
use crate::report::Figures;
use crate::scenario::microseconds_each;

/// The entry of a post with 256 bytes of text.
const LINE_BYTES: usize = 560;
const BATCH: i64 = 256;
const SCANNED: i64 = 20_000;

pub(super) async fn measure(figures: &mut Figures, binaries: &Path, cores: Option<CpuSet>) -> Result<()> {
    let postgres = Postgres::start(binaries, cores).await?;
    let mut db = PgConnection::connect(&postgres.url).await?;
    let table =
        "CREATE TABLE log (seq BIGINT PRIMARY KEY, line BYTEA); ALTER TABLE log ALTER line SET STORAGE EXTERNAL";
    sqlx::raw_sql(table).execute(&mut db).await?;

    let mut last = 0;
    for (key, label, rows, bytes) in [
        ("row_us", "Postgres: a row in a batch of 256, µs", BATCH, LINE_BYTES),
        ("commit_us", "Postgres: a commit of one row, µs", 1, LINE_BYTES),
        ("row_large_us", "Postgres: a row of 64 KiB in a batch of 16, µs", 16, MAX_TEXT_BYTES),
    ] {
        let lines = vec![vec![b'a'; bytes]; rows as usize];
        let insert = async || {
            let keys: Vec<i64> = (last + 1..=last + rows).collect();
            last += rows;
            let query = sqlx::query("INSERT INTO log SELECT * FROM unnest($1, $2)").bind(keys).bind(&lines);
            query.execute(&mut db).await.map(drop)
        };
        let (cpu, wait) = time(&postgres, rows, insert).await?;
        figures.add(key, label, cpu);
        figures.add("commit_wait_us", "  the wait for it, with the disk's, µs", (rows == 1).then_some(wait));
    }
    for (key, label, rows) in [
        ("query_us", "Postgres: a query for one row, µs", 1),
        ("row_read_us", "Postgres: a row read in 256, µs", BATCH),
    ] {
        let select = async || {
            let query = sqlx::query("SELECT seq, line FROM log WHERE seq BETWEEN 1 AND $1").bind(rows);
            query.fetch_all(&mut db).await.map(drop)
        };
        figures.add(key, label, time(&postgres, rows, select).await?.0);
    }

    // About the size of a room's row.
    let names = format!("CREATE TABLE names AS SELECT repeat('a', 400) AS name FROM generate_series(1, {SCANNED})");
    sqlx::raw_sql(AssertSqlSafe(names)).execute(&mut db).await?;
    let count = async || sqlx::query("SELECT count(*) FROM names WHERE name <> ''").fetch_one(&mut db).await.map(drop);
    figures.add("row_scanned_us", "Postgres: a row counted in a scan, µs", time(&postgres, SCANNED, count).await?.0);
    Ok(())
}

/// Postgres's CPU for each of the statement's rows, and the time that passes.
async fn time(
    postgres: &Postgres,
    rows: i64,
    mut statement: impl AsyncFnMut() -> sqlx::Result<()>,
) -> Result<(f64, f64)> {
    // Postgres plans a prepared statement afresh for its first five uses.
    for _ in 0..6 {
        statement().await?;
    }
    let (before, start, mut done) = (family_cpu(postgres.process.id())?, Instant::now(), 0);
    while done == 0 || start.elapsed() < TIME_EACH {
        statement().await?;
        done += rows as u64;
    }
    let (waited, cpu) = (start.elapsed(), family_cpu(postgres.process.id())?.saturating_sub(before));
    Ok((microseconds_each(cpu, done), microseconds_each(waited, done)))
}
