//! What a loud neighbour does to a quiet room's latency.

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use roomhub_protocol::keys::random_hex;
use serde::Serialize;
use serde_json::json;
use tokio::sync::oneshot;

use super::crowd::Crowd;
use super::flood::{Flood, Pressure};
use super::{DEFAULT_LIMITS, Prompt, aside, repeated};
use crate::generator::{Generator, Until};
use crate::progress::Progress;
use crate::report::{Report, Run, Subject};
use crate::system::hub::Hub;
use crate::system::hub::launch::Launcher;
use crate::workload::{Pace, Workload};

const QUIET_POSTS_A_SECOND: f64 = 200.0;
const MOST_TIMES_USUAL: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Noise {
    /// Another tenant's rooms of 10, each with 64 posts in flight
    Flood,
    /// One room of the same tenant, with 50 posts a second
    HugeRoom,
    /// Members at the same address, each with 256 bad signatures in flight
    BadSignatures,
}

#[derive(Debug, Clone, Serialize)]
pub(crate) struct Settings {
    pub(crate) noises: Vec<Noise>,
    /// Of the flood, and of bad signatures.
    pub(crate) senders: usize,
    pub(crate) huge_room: usize,
    pub(crate) seconds: f64,
}

pub(crate) async fn run(
    launcher: &Launcher,
    settings: &Settings,
    repeat: usize,
    progress: &Progress,
) -> Result<Report> {
    let mut subjects = Vec::new();
    for noise in &settings.noises {
        let runs = repeated(repeat, progress, async || {
            let store = launcher.new_store().await?;
            if let Some(postgres) = &store.postgres {
                // A flood fills less than one a second.
                postgres.run_in(settings.seconds.ceil() as usize + 2).await?;
            }
            let (hub, _) = launcher.start(store, &DEFAULT_LIMITS).await?;
            measure(&hub, *noise, settings, progress).await
        });
        let name = noise.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default();
        subjects.push(Subject::new(name, runs.await?));
    }
    let title =
        format!("A room of 3 with {QUIET_POSTS_A_SECOND} posts/s, alone and beside noise, {} s each", settings.seconds);
    let mut report = Report::side_by_side(title, json!(settings), subjects);
    report.require("p99_times_usual", 0.0..=MOST_TIMES_USUAL);
    Ok(report)
}

async fn measure(hub: &Hub, noise: Noise, settings: &Settings, progress: &Progress) -> Result<Run> {
    let loud_tenant = random_hex::<8>();
    hub.admin.make_tenant(&loud_tenant).await?;
    let (tenant, rooms, size, pressure) = match noise {
        Noise::Flood => (loud_tenant.as_str(), settings.senders, 10, Pressure::InFlight(64)),
        Noise::HugeRoom => ("default", 1, settings.huge_room, Pressure::Rate(50.0)),
        Noise::BadSignatures => ("default", settings.senders, 1, Pressure::InFlight(256)),
    };
    let crowd = Crowd::gather(hub, tenant, rooms, size, progress).await?;
    let load = Workload { members: 3, pace: Pace::Rate(QUIET_POSTS_A_SECOND), ..Workload::default() };
    let quiet = Generator::connect(hub, load, progress).await?;
    hub.admin.lift_limits(quiet.cast.rooms[0]).await?;

    let window = Duration::from_secs_f64(settings.seconds);
    let time = async |label| {
        quiet.send("warming up", Until::Elapsed(window / 5), progress).await?;
        anyhow::Ok(quiet.send(label, Until::Elapsed(window), progress).await?.latencies)
    };
    let _prompt = Prompt::begin();
    let usual = time("alone").await?;
    let (began, beginning) = oneshot::channel();
    let loud = aside(async move || {
        let mut flood = Flood::connect(&crowd, noise == Noise::BadSignatures).await?;
        flood.sign_ahead(if noise == Noise::HugeRoom { 0 } else { 256 * rooms }).await;
        began.send(()).ok();
        // It outlasts the quiet room's warm-up and window.
        flood.press(pressure, window / 5, window.mul_f64(1.1)).await
    });
    let beside = async {
        beginning.await.ok();
        time("beside noise").await
    };
    let (answers, beside) = tokio::try_join!(loud, beside)?;

    let mut run = Run { check: Some(quiet.finish(hub, progress).await?), ..Run::default() };
    let [usual_p99, p99] = [&usual, &beside].map(|latencies| latencies.milliseconds_at(0.99));
    let a_second = |count: u64| count as f64 / (settings.seconds * 1.1);
    for (key, label, value) in [
        ("usual_p50_ms", "Alone p50, ms", usual.milliseconds_at(0.5)),
        ("usual_p99_ms", "Alone p99, ms", usual_p99),
        ("p50_ms", "Beside it p50, ms", beside.milliseconds_at(0.5)),
        ("p99_ms", "Beside it p99, ms", p99),
        ("p99_times_usual", "p99, times the usual", p99 / usual_p99),
        ("noise_accepted_per_second", "Noise accepted, posts/s", a_second(answers.accepted.count())),
        ("noise_refused_per_second", "Noise refused, posts/s", a_second(answers.refusals())),
    ] {
        run.figures.add(key, label, value);
    }
    Ok(run)
}
