//! What a hub cannot avoid, timed alone: cryptography through the code that the hub calls, sockets, and Postgres.

mod sockets;
mod store;

use std::hint::black_box;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use roomhub_protocol::Identity;
use roomhub_protocol::keys::sealed::Deposit;
use roomhub_protocol::message::MAX_TEXT_BYTES;
use roomhub_protocol::room::page::Hash;
use rustix::thread::CpuSet;
use serde_json::json;

use super::{interleave, microseconds_each};
use crate::process::usage::thread_cpu;
use crate::progress::Progress;
use crate::report::{Report, Run};

/// The name of the subject that has the floors.
pub(super) const FLOORS: &str = "floors";

/// What an envelope with 256 bytes of text signs.
const SIGNED_BYTES: usize = 450;
const SEALED_BYTES: usize = 1024;
const TIME_EACH: Duration = Duration::from_millis(100);

/// The medians of a report's floors, in microseconds. Each is named after its figure.
pub(super) struct Floors {
    pub(super) sign: f64,
    pub(super) verify: f64,
    pub(super) deposit: f64,
    pub(super) check_large: f64,
    write_small: f64,
    write_large: f64,
    pub(super) exchange: f64,
    pub(super) commit: f64,
    pub(super) commit_wait: f64,
    pub(super) row: f64,
    pub(super) row_large: f64,
    pub(super) query: f64,
    pub(super) row_read: f64,
    pub(super) row_scanned: f64,
}

impl Floors {
    pub(super) fn of(report: &Report) -> Result<Self> {
        let floor = |name: &str| {
            let spread = report.spread(FLOORS, &format!("{name}_us"));
            spread.map(|spread| spread.median).with_context(|| format!("the floor `{name}` was not measured"))
        };
        Ok(Self {
            sign: floor("sign")?,
            verify: floor("verify")?,
            deposit: floor("deposit")?,
            check_large: floor("check_large")?,
            write_small: floor("write_small")?,
            write_large: floor("write_large")?,
            exchange: floor("exchange")?,
            commit: floor("commit")?,
            commit_wait: floor("commit_wait")?,
            row: floor("row")?,
            row_large: floor("row_large")?,
            query: floor("query")?,
            row_read: floor("row_read")?,
            row_scanned: floor("row_scanned")?,
        })
    }

    /// One write of `bytes`, on the line through the two that were measured.
    pub(super) fn write(&self, bytes: usize) -> f64 {
        let [small, large] = [sockets::SMALL_BYTES, sockets::LARGE_BYTES].map(|bytes| bytes as f64);
        self.write_small + (self.write_large - self.write_small) * (bytes as f64 - small) / (large - small)
    }
}

/// `postgres` is the directory of its programs; without it the store's floors are left out.
pub(crate) async fn run(
    postgres: Option<&Path>,
    cores: Option<CpuSet>,
    repeat: usize,
    progress: &Progress,
) -> Result<Report> {
    let subjects = interleave(&[FLOORS], repeat, progress, async |_| measure(postgres, cores).await).await?;
    let settings = json!({"signed_bytes": SIGNED_BYTES, "sealed_bytes": SEALED_BYTES});
    Ok(Report::new("CPU for one operation".into(), settings, subjects))
}

pub(super) async fn measure(postgres: Option<&Path>, cores: Option<CpuSet>) -> Result<Run> {
    let (room, member) = (Identity::generate(), Identity::generate());
    let (signed, sealed) = ([b'a'; SIGNED_BYTES], [b'a'; SEALED_BYTES]);
    let (sig, theirs) = (room.sign(&signed), member.enc_pub());
    let key = room.pair_key(theirs)?;
    ensure!(room.did().verifies(&signed, &sig), "a signature does not verify");

    let mut run = Run::default();
    let figures = &mut run.figures;
    figures.add("sign_us", "Signature over 450 bytes, µs", time(|| room.sign(black_box(&signed)))?);
    figures.add("verify_us", "Strict verification, µs", time(|| room.did().verifies(black_box(&signed), &sig))?);
    figures.add("agree_us", "Key agreement, with both derivations, µs", time(|| room.pair_key(black_box(theirs)))?);
    figures.add("seal_us", "Seal of 1 KiB, with base64, µs", time(|| key.seal(black_box(&sealed)))?);
    let deposit = || Deposit::seal(&room, &key, member.did(), black_box(&sealed));
    figures.add("deposit_us", "Deposit of 1 KiB, sealed and signed, µs", time(deposit)?);
    let large = vec![b'a'; MAX_TEXT_BYTES];
    let sig = room.sign(&large);
    let check_large = || (room.did().verifies(black_box(&large), &sig), Hash::of(black_box(&large)));
    figures.add("check_large_us", "Verification and digest of 64 KiB, µs", time(check_large)?);
    sockets::measure(figures, cores).await?;
    if let Some(binaries) = postgres {
        store::measure(figures, binaries, cores).await?;
    }
    Ok(run)
}

fn time<T>(operation: impl Fn() -> T) -> Result<f64> {
    const BATCH: u64 = 16;
    let (start, before, mut count) = (Instant::now(), thread_cpu()?, 0);
    while count == 0 || start.elapsed() < TIME_EACH {
        (0..BATCH).for_each(|_| drop(black_box(operation())));
        count += BATCH;
    }
    Ok(microseconds_each(thread_cpu()? - before, count))
}
