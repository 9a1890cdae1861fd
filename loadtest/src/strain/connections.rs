//! Everyone comes back at once after a restart; and many stop reading.

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use futures_util::future::try_join_all;
use roomhub_protocol::keys::random_hex;
use roomhub_protocol::message::meta::Meta;
use serde::Serialize;
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::crowd::Crowd;
use super::{DEFAULT_LIMITS, peak_megabytes, repeated};
use crate::process::allow_descriptors;
use crate::progress::Progress;
use crate::report::{Figures, Report, Run, Subject};
use crate::system::hub::launch::Launcher;
use crate::system::hub::{Hub, sign_post};

const ROOM_SIZE: usize = 100;
/// Posts to each room: before the restart, while its members are away, and while they come back.
const POSTS: u64 = 10;
const LARGE_TEXT_BYTES: usize = 60_000;
/// How many of those who stopped reading start again.
const LATE_READERS: usize = 5;
const PATIENCE: Duration = Duration::from_secs(180);

#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Settings {
    pub(crate) reconnecting: usize,
    pub(crate) stalled: usize,
    pub(crate) large_posts: usize,
    pub(crate) memory_cap_mb: usize,
}

pub(crate) async fn run(launcher: &Launcher, settings: Settings, repeat: usize, progress: &Progress) -> Result<Report> {
    let Settings { reconnecting, stalled, memory_cap_mb, .. } = settings;
    // The hub keeps a part of its descriptors back.
    allow_descriptors(reconnecting.max(stalled) * 3 / 2 + 500)?;
    let runs = repeated(repeat, progress, async || {
        let mut run = Run::default();
        reconnect(launcher, reconnecting, &mut run.figures, progress).await.context("reconnecting")?;
        stall(launcher, settings, &mut run.figures, progress).await.context("never reading")?;
        Ok(run)
    });
    let title = format!("{reconnecting} reconnect at once, and {stalled} never read; a gap or a repeat ends the trial");
    let mut report = Report::new(title, json!(settings), vec![Subject::new("hub".into(), runs.await?)]);
    report.require("reconnect_peak_memory_mb", 0.0..=memory_cap_mb as f64);
    report.require("stalled_peak_memory_mb", 0.0..=memory_cap_mb as f64);
    Ok(report)
}

async fn post(hub: &Hub, crowd: &Crowd, posts: u64, text: &str) -> Result<()> {
    let to_room = async |room: usize| {
        for _ in 0..posts {
            let post = sign_post(crowd.owner(room), crowd.rooms[room], &random_hex::<16>(), text, &Meta::default());
            hub.send(crowd.rooms[room], &post).await?;
        }
        anyhow::Ok(())
    };
    try_join_all((0..crowd.rooms.len()).map(to_room)).await.map(drop)
}

async fn reconnect(launcher: &Launcher, members: usize, figures: &mut Figures, progress: &Progress) -> Result<()> {
    let store = launcher.new_store().await?;
    let (hub, _) = launcher.start(store.clone(), &DEFAULT_LIMITS).await?;
    let mut crowd =
        Crowd::gather(&hub, "default", members.div_ceil(ROOM_SIZE), members.min(ROOM_SIZE), progress).await?;
    post(&hub, &crowd, POSTS, "before").await?;
    // Each stops at a different entry.
    let cursor = |member: usize| crowd.start() + member as u64 % (POSTS + 1);
    let cursors: Vec<_> = (0..crowd.members.len()).map(cursor).collect();
    post(&hub, &crowd, POSTS, "missed").await?;
    drop(hub);

    let (hub, _) = launcher.start(store, &DEFAULT_LIMITS).await?;
    crowd.origin = hub.origin.clone();
    progress.begin("reconnecting", cursors.len());
    let (start, last) = (Instant::now(), crowd.start() + 3 * POSTS);
    let come_back = async |(member, cursor): (usize, &u64)| {
        let mut follower = loop {
            // A hub with too many connections from one address may hang up before its refusal is read.
            match crowd.follow(member, *cursor).await {
                Ok(follower) => break follower,
                Err(_) if start.elapsed() < PATIENCE / 2 => sleep(Duration::from_millis(500)).await,
                Err(error) => return Err(error),
            }
        };
        follower.read_through(last).await?;
        progress.advance();
        anyhow::Ok(follower)
    };
    // The posters dial first: the members' address has only so many connections that are not WebSockets yet.
    let everyone = async {
        tokio::try_join!(biased; post(&hub, &crowd, POSTS, "meanwhile"), try_join_all(cursors.iter().enumerate().map(come_back)))
    };
    let (_, followers) = timeout(PATIENCE, everyone).await.context("some never caught up")??;

    figures.add("reconnected", "Reconnected", followers.len() as f64);
    let entries = cursors.iter().map(|cursor| last - cursor).sum::<u64>();
    figures.add("reconnect_entries", "  entries that they got", entries as f64);
    figures.add("reconnect_seconds", "  until the last caught up, s", start.elapsed().as_secs_f64());
    figures.add("reconnect_peak_memory_mb", "  peak memory, MB", peak_megabytes(&hub)?);
    Ok(())
}

async fn stall(launcher: &Launcher, settings: Settings, figures: &mut Figures, progress: &Progress) -> Result<()> {
    let (hub, _) = launcher.start(launcher.new_store().await?, &DEFAULT_LIMITS).await?;
    let crowd = Crowd::gather(&hub, "default", 1, settings.stalled + 1, progress).await?;
    let follow = async |member| crowd.follow(member, crowd.start()).await;
    let mut followers = progress.each("connecting", crowd.size, follow).await?;

    progress.begin("posting", 1);
    let (posts, text) = (settings.large_posts as u64, "x".repeat(LARGE_TEXT_BYTES));
    let (start, last) = (Instant::now(), crowd.start() + posts);
    let keeping_up = async { tokio::try_join!(post(&hub, &crowd, posts, &text), followers[0].read_through(last)) };
    timeout(PATIENCE, keeping_up).await.context("the member who reads did not get everything")??;
    figures.add("stalled", "Never reading", settings.stalled as f64);
    figures.add("stalled_owed_mb", "  owed to each, MB", (settings.large_posts * LARGE_TEXT_BYTES) as f64 / 1e6);
    figures.add("stalled_seconds", "  until one who reads had it all, s", start.elapsed().as_secs_f64());

    let late = followers[1..].iter_mut().take(LATE_READERS).map(|follower| follower.read_through(last));
    timeout(PATIENCE, try_join_all(late)).await.context("a member who reads again did not catch up")??;
    figures.add("stalled_peak_memory_mb", "  peak memory, MB", peak_megabytes(&hub)?);
    Ok(())
}
