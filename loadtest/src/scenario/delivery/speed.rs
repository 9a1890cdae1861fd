//! One timed window of posts: its rate, latency, CPU and memory.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;

use crate::generator::traffic::Tally;
use crate::generator::{Generator, Until};
use crate::process::cores;
use crate::process::usage::{cpu_clock, time_kept_waiting};
use crate::progress::Progress;
use crate::report::Run;
use crate::scenario::{MB, add_cpu, add_latencies};
use crate::system::System;
use crate::workload::Pace;

/// The share of the time above which a core has nothing left to give.
const SATURATED: f64 = 0.9;

/// The timed window starts and ends with nothing in flight, so its CPU time belongs to exactly the posts that it counts.
pub(in crate::scenario) async fn speed(
    system: &impl System,
    generators: &[Generator],
    warm_up: Duration,
    duration: Duration,
    progress: &Progress,
) -> Result<Run> {
    let processes = system.processes();
    let send = |label, length| {
        try_join_all(generators.iter().map(move |generator| generator.send(label, Until::Elapsed(length), progress)))
    };
    let start = Instant::now();
    let warm_ups = send("warming up", warm_up).await?;
    let warm_up = start.elapsed();
    if !generators.iter().all(Generator::is_drained) {
        return Ok(Run::default());
    }
    for (generator, Tally { posts, .. }) in generators.iter().zip(warm_ups) {
        let expected_rate = match generator.pace.get() {
            Pace::Rate(rate) => rate,
            // The warm-up was cold and signed as it went, so the window will be faster.
            Pace::InFlight(_) => 2.5 * posts as f64 / warm_up.as_secs_f64(),
        };
        generator.sign_ahead((expected_rate * duration.as_secs_f64()).ceil() as usize, progress).await;
    }

    let idle_time = || cores::idle_time(processes?.server);
    let (cpu_before, idle_before) = (system.cpu()?, idle_time());
    let (own_before, waited_before, start) = (cpu_clock(std::process::id())?, time_kept_waiting(), Instant::now());
    let tally = send("measuring", duration).await?.into_iter().sum::<Tally>();
    let seconds = start.elapsed().as_secs_f64();
    let busy = Busy {
        generator: (cpu_clock(std::process::id())? - own_before).as_secs_f64() / seconds,
        kept_waiting: (time_kept_waiting() - waited_before).as_secs_f64() / seconds,
    };
    let cores_busy = idle_time().zip(idle_before).map(|((cores, after), (_, before))| {
        100.0 * (f64::from(cores) - after.saturating_sub(before).as_secs_f64() / seconds)
    });
    let cpu = system.cpu()?.zip(cpu_before).map(|(after, before)| after.since(before));

    let mut run = Run { generator_limit: generator_limit(busy, &tally), ..Run::default() };
    let (figures, deliveries) = (&mut run.figures, tally.latencies.count());
    figures.add("posts_per_second", "Posts a second", tally.posts as f64 / seconds);
    figures.add("deliveries_per_second", "Deliveries a second", deliveries as f64 / seconds);
    add_cpu(figures, "post", tally.posts, cpu);
    add_cpu(figures, "delivery", deliveries, cpu);
    add_latencies(figures, &tally.latencies);
    if let Some(processes) = processes {
        figures.add("memory_mb", "Server's memory, MB", system.memory()?.map(|bytes| bytes / MB));
        figures.add("database_memory_mb", "Database's memory, MB", processes.database_memory().map(|bytes| bytes / MB));
    }
    let server_busy = cpu.map(|cpu| 100.0 * cpu.total.as_secs_f64() / seconds);
    figures.add("server_busy_percent", "Server busy, % of a core", server_busy);
    let others = cores_busy.zip(server_busy).map(|(all, server)| (all - server).max(0.0).round());
    figures.add("other_work_percent", "Other work on its cores, %", others);
    figures.add("generator_busy_percent", "Generator busy, % of a core", 100.0 * busy.generator);
    Ok(run)
}

/// Shares of the timed window.
#[derive(Clone, Copy)]
struct Busy {
    generator: f64,
    /// The generator had work, and another process had its core.
    kept_waiting: f64,
}

fn generator_limit(busy: Busy, tally: &Tally) -> Option<String> {
    let lag = tally.send_lags.milliseconds_at(0.99);
    let why = if busy.generator + busy.kept_waiting >= SATURATED {
        let (ran, waited) = (100.0 * busy.generator, 100.0 * busy.kept_waiting);
        let late =
            if tally.signed_late > 0 { format!(", and signed {} posts late", tally.signed_late) } else { "".into() };
        format!("it ran {ran:.0}% of the time and waited for its core {waited:.0}%{late}")
    } else if lag > tally.latencies.milliseconds_at(0.99) / 2.0 {
        format!("one post in a hundred was sent {lag:.2} ms late or more, which is most of the p99 latency")
    } else {
        return None;
    };
    Some(format!("the generator was the limit: {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_generator_is_blamed_when_it_is_saturated_or_sends_late() {
        let mut tally = Tally::default();
        tally.latencies.record(Duration::from_millis(10));
        let busy = |generator, kept_waiting| Busy { generator, kept_waiting };
        assert_eq!(generator_limit(busy(0.6, 0.1), &tally), None);
        assert!(generator_limit(busy(0.5, 0.45), &tally).unwrap().contains("waited for its core 45%"));
        tally.send_lags.record(Duration::from_millis(8));
        assert!(generator_limit(busy(0.1, 0.0), &tally).unwrap().contains("late"));
    }
}
