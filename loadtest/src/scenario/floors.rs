//! The cryptography that a hub cannot avoid, timed through the same code that the hub calls.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use roomhub_protocol::Identity;
use roomhub_protocol::keys::sealed::Deposit;
use serde_json::json;

use super::{interleave, microseconds_each};
use crate::process::usage::cpu_clock;
use crate::progress::Progress;
use crate::report::{Report, Run};

/// What an envelope with 256 bytes of text signs.
const SIGNED_BYTES: usize = 450;
const SEALED_BYTES: usize = 1024;
const TIME_EACH: Duration = Duration::from_millis(100);

pub(crate) async fn run(repeat: usize, progress: &Progress) -> Result<Report> {
    let subjects = interleave(&["this machine"], repeat, progress, async |_| measure().await).await?;
    let settings = json!({"signed_bytes": SIGNED_BYTES, "sealed_bytes": SEALED_BYTES});
    Ok(Report::new("CPU for one operation".into(), settings, subjects))
}

async fn measure() -> Result<Run> {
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
    // Ctrl-C is noticed only here.
    tokio::task::yield_now().await;
    Ok(run)
}

fn time<T>(operation: impl Fn() -> T) -> Result<f64> {
    const BATCH: u64 = 16;
    let (start, before, mut count) = (Instant::now(), cpu_clock(std::process::id())?, 0);
    while count == 0 || start.elapsed() < TIME_EACH {
        (0..BATCH).for_each(|_| drop(black_box(operation())));
        count += BATCH;
    }
    Ok(microseconds_each(cpu_clock(std::process::id())? - before, count))
}
