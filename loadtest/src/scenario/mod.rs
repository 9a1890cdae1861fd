//! The things that the tool measures. Each takes plain settings and gives a [`Report`](crate::report::Report).

mod catch_up;
pub(crate) mod compare;
pub(crate) mod delivery;
pub(crate) mod floors;
pub(crate) mod growth;
pub(crate) mod joins;
pub(crate) mod member_only;
pub(crate) mod stored_rooms;
pub(crate) mod tools;
pub(crate) mod wide;
pub(crate) mod work;

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use serde_json::json;

use crate::generator::traffic::Latencies;
use crate::process::usage::Cpu;
use crate::progress::Progress;
use crate::report::{Figures, Report, Run, Subject};
use crate::system::System;
use crate::system::hub::Source;
use crate::system::hub::launch::Launcher;
use crate::workload::Workload;

const KB: f64 = 1e3;
const MB: f64 = 1e6;

/// What the two suites, [`compare`] and [`wide`], are run with.
pub(crate) struct Suite<'a> {
    /// Starts hubs on Postgres.
    pub(crate) launcher: &'a Launcher,
    pub(crate) nats: &'a Path,
    /// Of each timed window.
    pub(crate) duration: Duration,
    /// Divides every size, for a quick look.
    pub(crate) shrink: usize,
    pub(crate) repeat: usize,
    pub(crate) progress: &'a Progress,
}

impl Suite<'_> {
    fn source(&self) -> Source {
        Source::Started(self.launcher.clone())
    }

    fn size(&self, full: usize) -> usize {
        full.div_ceil(self.shrink)
    }

    fn load(&self, full: impl Into<Workload>) -> Workload {
        Workload { warm_up: self.duration / 4, duration: self.duration, ..full.into() }.shrunk(self.shrink)
    }

    async fn interleave<S: Display>(
        &self,
        subjects: &[S],
        measure: impl AsyncFn(&S) -> Result<Run>,
    ) -> Result<Vec<Subject>> {
        interleave(subjects, self.repeat, self.progress, measure).await
    }

    async fn run_cases(&self, cases: &[delivery::Case<'_>]) -> Result<Vec<Subject>> {
        self.interleave(cases, async |case| case.plan.run(case.server, self.progress).await).await
    }

    fn report(&self, title: &str, subjects: Vec<Subject>) -> Report {
        let settings = json!({"duration_seconds": self.duration.as_secs_f64(), "shrink": self.shrink});
        let mut report = Report::side_by_side(title.into(), settings, subjects);
        report.setup.push(format!("medians of {} runs, with windows of {:?}", self.repeat, self.duration));
        if self.shrink > 1 {
            report.setup.push(format!("sizes and rates are divided by {}, so the targets do not apply", self.shrink));
        }
        report
    }
}

/// Measures each subject `repeat` times. They take turns, so that a change in the machine's mood hits all alike.
async fn interleave<S: Display>(
    subjects: &[S],
    repeat: usize,
    progress: &Progress,
    measure: impl AsyncFn(&S) -> Result<Run>,
) -> Result<Vec<Subject>> {
    let mut runs: Vec<Vec<Run>> = subjects.iter().map(|_| Vec::new()).collect();
    for round in 1..=repeat {
        for (subject, runs) in subjects.iter().zip(&mut runs) {
            progress.run(format!("{subject} {round}/{repeat}"));
            runs.push(measure(subject).await.with_context(|| subject.to_string())?);
        }
    }
    Ok(subjects.iter().zip(runs).map(|(subject, runs)| Subject::new(subject.to_string(), runs)).collect())
}

/// Runs `work`, which does `count` of a `thing`, and adds what each cost the server.
async fn add_cpu_of<T>(
    figures: &mut Figures,
    (thing, count): (&str, usize),
    system: &impl System,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let (before, done) = (system.cpu()?, work.await?);
    add_cpu(figures, thing, count as u64, system.cpu()?.zip(before).map(|(after, before)| after.since(before)));
    Ok(done)
}

fn microseconds_each(time: Duration, count: u64) -> f64 {
    time.as_secs_f64() * 1e6 / count as f64
}

/// Adds the CPU time for each of `count` things, and the database's part of it.
fn add_cpu(figures: &mut Figures, thing: &str, count: u64, cpu: Option<Cpu>) {
    let each = |time| microseconds_each(time, count);
    let key = thing.replace(' ', "_");
    figures.add(&format!("cpu_per_{key}_us"), &format!("CPU a {thing}, µs"), cpu.map(|cpu| each(cpu.total)));
    let database = cpu.and_then(|cpu| cpu.database).map(each);
    figures.add(&format!("database_cpu_per_{key}_us"), "  of it the database's", database);
    figures.add(&format!("bus_cpu_per_{key}_us"), "  of it nats-server's", cpu.and_then(|cpu| cpu.bus).map(each));
}

fn add_latencies(figures: &mut Figures, latencies: &Latencies) {
    for (name, quantile) in [("p50", 0.5), ("p99", 0.99), ("max", 1.0)] {
        figures.add(&format!("latency_{name}_ms"), &format!("Latency {name}, ms"), latencies.milliseconds_at(quantile));
    }
}
