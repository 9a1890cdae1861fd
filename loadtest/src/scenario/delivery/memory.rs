//! What connections cost in memory: idle, right after a burst, and after a rest.

use std::time::Duration;

use anyhow::{Context as _, Result};
use tokio::sync::MutexGuard;

use crate::generator::{Generator, Until};
use crate::progress::Progress;
use crate::report::Run;
use crate::scenario::{KB, MB};
use crate::system::System;

/// Lets a server finish what connecting started before its memory is read.
const SETTLE: Duration = Duration::from_secs(2);

/// Memory is the server's alone, over what it had when `empty`: a database's buffers do not follow connections.
pub(super) async fn memory(
    system: &impl System,
    generator: &Generator,
    empty: Option<f64>,
    rest: Duration,
    turn: MutexGuard<'_, ()>,
    progress: &Progress,
) -> Result<Run> {
    let load = generator.cast.load;
    let empty = empty.context("memory is known only of a hub that the tool starts")?;
    let mut run = Run::default();
    run.figures.add("empty_memory_mb", "Memory when empty, MB", empty / MB);
    let mut add = |key: &str, when: &str| {
        let each = (system.memory()?.unwrap_or(f64::NAN) - empty) / load.everyone() as f64;
        run.figures.add(&format!("{key}_per_connection_kb"), &format!("KB a connection, {when}"), each / KB);
        anyhow::Ok(())
    };

    generator.idle(SETTLE.min(rest), progress).await?;
    add("idle", "idle")?;
    generator.sign_ahead(load.rooms * load.senders, progress).await;
    generator.send("bursting", Until::PostsInEachRoom(load.senders), progress).await?;
    add("burst", "right after the burst")?;
    drop(turn);
    generator.idle(rest, progress).await?;
    add("rested", &format!("{} s later", rest.as_secs_f64()))?;
    Ok(run)
}
