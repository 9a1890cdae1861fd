//! The things that the tool measures. Each takes plain settings and gives a [`Report`](crate::report::Report).

pub(crate) mod delivery;
pub(crate) mod floors;
pub(crate) mod joins;
pub(crate) mod member_only;
pub(crate) mod stored_rooms;
pub(crate) mod tools;
pub(crate) mod work;

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Context as _, Result};

use crate::generator::traffic::Latencies;
use crate::process::usage::Cpu;
use crate::progress::Progress;
use crate::report::{Figures, Run, Subject};

const KB: f64 = 1e3;
const MB: f64 = 1e6;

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

fn microseconds_each(time: Duration, count: u64) -> f64 {
    time.as_secs_f64() * 1e6 / count as f64
}

/// Adds the CPU time for each of `count` things, and the database's part of it.
fn add_cpu(figures: &mut Figures, thing: &str, count: u64, cpu: Option<Cpu>) {
    let each = |time| microseconds_each(time, count);
    figures.add(&format!("cpu_per_{thing}_us"), &format!("CPU a {thing}, µs"), cpu.map(|cpu| each(cpu.total)));
    let database = cpu.and_then(|cpu| cpu.database).map(each);
    figures.add(&format!("database_cpu_per_{thing}_us"), "  of it the database's", database);
}

fn add_latencies(figures: &mut Figures, latencies: &Latencies) {
    for (name, quantile) in [("p50", 0.5), ("p99", 0.99), ("max", 1.0)] {
        figures.add(&format!("latency_{name}_ms"), &format!("Latency {name}, ms"), latencies.milliseconds_at(quantile));
    }
}
