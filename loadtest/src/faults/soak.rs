//! The soak: rooms and members come and go at a steady rate, and what the hub holds must level off.
//!
//! The first third of the time fills what is bounded by age, above all the rooms' ten minutes of `messageId`s. The
//! last third is then compared with the middle one.

use std::cell::RefCell;
use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use futures_util::future::try_join_all;
use rand::rngs::StdRng;
use rand::{RngExt as _, SeedableRng as _};
use serde_json::json;
use tokio::time::sleep;

use super::members::Crowd;
use super::patience::insist;
use super::site::{Layout, Site};
use super::tally::Tally;
use crate::progress::Progress;
use crate::report::{Report, Run, Subject};

const SAMPLES: u32 = 180;
/// The longest that a room is in use.
const LONGEST_LIFE: Duration = Duration::from_secs(20);
/// A short soak has shorter lives, so that this many still follow each other.
const LEAST_LIVES: u32 = 10;

/// What is watched.
struct Resource {
    key: &'static str,
    label: &'static str,
    read: fn(&HashMap<String, f64>) -> Option<f64>,
    /// By how much it may grow: a share of its level, and so much more.
    slack: (f64, f64),
}

const RESOURCES: [Resource; 4] = [
    Resource {
        key: "memory_mb",
        label: "Resident memory, MB",
        read: |metrics| Some(metrics.get("process_resident_memory_bytes")? / 1e6),
        slack: (0.03, 0.5),
    },
    Resource {
        key: "tasks",
        label: "Tasks",
        read: |metrics| metrics.get("roomhub_tasks").copied(),
        slack: (0.1, 10.0),
    },
    Resource {
        key: "descriptors",
        label: "Descriptors",
        read: |metrics| metrics.get("process_open_fds").copied(),
        slack: (0.1, 5.0),
    },
    Resource { key: "series", label: "Metric series", read: |metrics| Some(metrics.len() as f64), slack: (0.0, 2.0) },
];

pub(crate) struct Soak {
    pub(crate) layout: Layout,
    pub(crate) duration: Duration,
    /// How many are in use at a time.
    pub(crate) rooms: usize,
    /// The mean time between one member's acts.
    pub(crate) pace: Duration,
}

#[derive(Default)]
struct Record {
    tally: Tally,
    rooms: usize,
    failures: Vec<String>,
}

pub(crate) async fn run(soak: &Soak, progress: &Progress) -> Result<Report> {
    let mut postgres = soak.layout.postgres().await?;
    let site = Site::start(&soak.layout, postgres.as_mut()).await?;
    let (end, done) = (Instant::now() + soak.duration, RefCell::default());
    let churn = try_join_all((0..soak.rooms).map(|seed| churn(soak, &site, seed as u64, end, &done)));
    let (samples, _) = tokio::try_join!(sample(soak, &site, progress), churn)?;

    let (Record { tally, rooms, mut failures }, mut run) = (done.take(), Run::default());
    for (resource, values) in RESOURCES.iter().zip(samples) {
        let (Resource { key, label, .. }, levels) = (resource, levels(values));
        for (third, level) in ["first", "middle", "last"].iter().zip(levels) {
            run.figures.add(&format!("{key}_{third}"), &format!("{label}: {third} third"), level);
        }
        failures.extend(resource.growth(levels));
    }
    failures.extend(tally.gaps());
    run.figures.count("rooms", "Rooms", rooms);
    tally.add_to(&mut run.figures);
    let title = format!("Soak: {:?} with {} rooms in use at a time", soak.duration, soak.rooms);
    let settings = json!({"seconds": soak.duration.as_secs_f64(), "rooms": soak.rooms, "nodes": soak.layout.nodes});
    let mut report = Report::new(title, settings, vec![Subject::new("hub".into(), vec![run])]);
    failures.into_iter().for_each(|failure| report.fail(failure));
    Ok(report)
}

/// Uses one room after another. Each is checked, and then deleted or left to fall asleep.
async fn churn(soak: &Soak, site: &Site<'_>, seed: u64, end: Instant, done: &RefCell<Record>) -> Result<()> {
    let (mut rng, admin) = (StdRng::seed_from_u64(seed), site.nodes[0].admin()?);
    while Instant::now() < end {
        let crowd = Crowd::gather(site, soak.pace, &mut rng).await?;
        sleep(LONGEST_LIFE.min(soak.duration / LEAST_LIVES).mul_f64(rng.random_range(0.25..1.0))).await;
        let findings = crowd.settle(&admin).await?;
        let room = crowd.room();
        {
            let mut done = done.borrow_mut();
            done.rooms += 1;
            done.tally.add_history(&crowd.history());
            done.failures.extend(findings.first().map(ToString::to_string));
        }
        drop(crowd);
        if rng.random() {
            insist(async || admin.delete_room(room).await).await?;
        }
    }
    Ok(())
}

/// Each resource's values over time, summed over the nodes.
async fn sample(soak: &Soak, site: &Site<'_>, progress: &Progress) -> Result<[Vec<f64>; RESOURCES.len()]> {
    let every = (soak.duration / SAMPLES).max(Duration::from_millis(100));
    let count = soak.duration.div_duration_f64(every) as usize;
    ensure!(count >= 3, "give a longer --duration");
    let (mut samples, mut ticks) = (RESOURCES.map(|_| vec![0.0; count]), tokio::time::interval(every));
    progress.begin("soaking", count);
    for moment in 0..count {
        ticks.tick().await;
        for node in &site.nodes {
            let metrics = node.admin()?.metrics().await?;
            for (Resource { read, label, .. }, values) in RESOURCES.iter().zip(&mut samples) {
                values[moment] += read(&metrics).with_context(|| format!("the hub's metrics lack one: {label}"))?;
            }
        }
        progress.advance();
    }
    Ok(samples)
}

/// The median of each third.
fn levels(mut values: Vec<f64>) -> [f64; 3] {
    let size = values.len() / 3;
    std::array::from_fn(|third| *values[third * size..][..size].select_nth_unstable_by(size / 2, f64::total_cmp).1)
}

impl Resource {
    fn growth(&self, [_, middle, last]: [f64; 3]) -> Option<String> {
        let (share, more) = self.slack;
        (last > middle * (1.0 + share) + more).then(|| format!("{} grew from {middle:.1} to {last:.1}", self.label))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grows(resource: &Resource, at_minute: impl Fn(f64) -> f64) -> bool {
        resource.growth(levels((0..180).map(|sample| at_minute(f64::from(sample) / 6.0)).collect())).is_some()
    }

    #[test]
    fn filling_for_ten_minutes_and_a_spike_pass_and_a_steady_leak_does_not() {
        for resource in &RESOURCES {
            assert!(!grows(resource, |minute| 30.0 + 5.0 * minute.min(10.0)));
            assert!(!grows(resource, |minute| if minute > 28.0 { 500.0 } else { 30.0 }));
            assert!(grows(resource, |minute| 30.0 + 2.0 * minute));
        }
    }
}
