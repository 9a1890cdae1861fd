//! Finds what a hub can take, and offers it several times that.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::Serialize;
use serde_json::json;
use tokio::time::sleep;

use super::crowd::Crowd;
use super::flood::{Flood, Pressure};
use super::{aside, peak_megabytes, repeated};
use crate::generator::traffic::Latencies;
use crate::progress::Progress;
use crate::report::{Report, Run, Subject};
use crate::system::hub::Hub;
use crate::system::hub::launch::Launcher;

const MEMBERS: usize = 10;
/// The peak is the best of these, none of which the hub refuses.
const IN_FLIGHT: [usize; 2] = [4, 16];
const CHECK_EVERY: Duration = Duration::from_millis(50);

#[derive(Debug, Clone, Copy, Serialize)]
pub(crate) struct Settings {
    pub(crate) rooms: usize,
    pub(crate) times: usize,
    pub(crate) seconds: f64,
    pub(crate) memory_cap_mb: usize,
}

pub(crate) async fn run(launcher: &Launcher, settings: Settings, repeat: usize, progress: &Progress) -> Result<Report> {
    let runs = repeated(repeat, progress, async || {
        let (hub, _) = launcher.start(launcher.new_store().await?, &[]).await?;
        measure(&hub, settings, progress).await
    });
    let Settings { rooms, times, seconds, memory_cap_mb } = settings;
    let title = format!("{rooms} x {MEMBERS} members, offered {times} times the peak for {seconds} s");
    let mut report = Report::new(title, json!(settings), vec![Subject::new("hub".into(), runs.await?)]);
    report.require("answered_times_peak", 0.9 * times as f64..=f64::INFINITY);
    report.require("goodput_of_peak", 0.8..=f64::INFINITY);
    report.require("health_max_ms", 0.0..=1000.0);
    report.require("peak_memory_mb", 0.0..=memory_cap_mb as f64);
    Ok(report)
}

async fn measure(hub: &Hub, settings: Settings, progress: &Progress) -> Result<Run> {
    let crowd = Crowd::gather(hub, "default", settings.rooms, MEMBERS, progress).await?;
    progress.begin("overloading", 1);
    let window = Duration::from_secs_f64(settings.seconds);
    let load = aside(async move || {
        let (mut flood, mut peak) = (Flood::connect(&crowd, false).await?, 0.0);
        // Only to learn how many posts to sign.
        let mut pace =
            flood.press(Pressure::InFlight(4), Duration::ZERO, window / 5).await?.accepted.count() as f64 * 5.0;
        for posts in IN_FLIGHT {
            flood.sign_ahead((pace * 1.5) as usize).await;
            let accepted = flood.press(Pressure::InFlight(posts), window / 10, window / 2).await?.accepted.count();
            pace = pace.max(accepted as f64 * 2.0);
            peak = f64::max(peak, accepted as f64 * 2.0 / settings.seconds);
        }
        flood.sign_ahead((pace * 2.0) as usize).await;
        let answers = flood.press(Pressure::Rate(peak * settings.times as f64), window / 5, window).await?;
        Ok((peak, answers))
    });
    let mut health = Latencies::default();
    let (peak, answers) = tokio::select! {
        done = load => done?,
        Err(error) = check_health(hub, &mut health) => return Err(error),
    };

    let [goodput, refused] =
        [answers.accepted.count(), answers.refusals()].map(|count| count as f64 / settings.seconds);
    let mut run = Run::default();
    for (key, label, value) in [
        ("peak_posts_per_second", "Peak, posts/s", peak),
        ("accepted_posts_per_second", "Accepted in overload, posts/s", goodput),
        ("refused_posts_per_second", "Refused with retry_after_ms, posts/s", refused),
        ("answered_times_peak", "Answered, times the peak", (goodput + refused) / peak),
        ("goodput_of_peak", "Accepted, share of the peak", goodput / peak),
        ("accepted_p99_ms", "Time to accept p99, ms", answers.accepted.milliseconds_at(0.99)),
        ("health_max_ms", "Slowest health check, ms", health.milliseconds_at(1.0)),
        ("peak_memory_mb", "Peak memory, MB", peak_megabytes(hub)?),
    ] {
        run.figures.add(key, label, value);
    }
    Ok(run)
}

/// Asks for readiness, which needs the store too, until the hub fails to answer.
async fn check_health(hub: &Hub, latencies: &mut Latencies) -> Result<()> {
    loop {
        let start = Instant::now();
        ensure!(hub.admin.is_ready().await, "the hub failed a health check");
        latencies.record(start.elapsed());
        sleep(CHECK_EVERY).await;
    }
}
