//! Posts fanned out to members, on each system in turn: what that costs in CPU and time, or idle connections in memory.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use roomhub_protocol::json;
use rustix::thread::CpuSet;

use super::{KB, MB, add_cpu, add_latencies, interleave};
use crate::generator::traffic::Tally;
use crate::generator::{Generator, Until};
use crate::process::usage::{cpu_clock, time_kept_waiting};
use crate::process::{allow_descriptors, cores};
use crate::progress::Progress;
use crate::report::{Report, Run};
use crate::system::System;
use crate::system::hub::Source;
use crate::system::nats::Nats;
use crate::workload::{Endpoints, Pace, Workload};

/// The share of the time above which a core has nothing left to give.
const SATURATED: f64 = 0.9;
/// Lets a server finish what connecting started before its memory is read.
const SETTLE: Duration = Duration::from_secs(2);

/// A server to start, or to reach, for each run.
pub(crate) enum Server<'a> {
    Hub(&'a Source),
    Nats { binary: PathBuf, jetstream: bool, cores: Option<CpuSet> },
}

struct Case<'a> {
    server: &'a Server<'a>,
    load: Workload,
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match (self.server, self.load.endpoints.hanging) {
            (Server::Hub(_), 0) => write!(formatter, "hub"),
            (Server::Hub(_), hanging) => write!(formatter, "{hanging} hanging"),
            (Server::Nats { jetstream: false, .. }, _) => write!(formatter, "nats"),
            (Server::Nats { jetstream: true, .. }, _) => write!(formatter, "jetstream"),
        }
    }
}

pub(crate) async fn run(load: Workload, servers: &[Server<'_>], repeat: usize, progress: &Progress) -> Result<Report> {
    // A pushed member may take a listener as well as a connection.
    allow_descriptors(load.everyone() * if load.form.is_pushed() { 2 } else { 1 } + 256)?;
    let healthy = Workload { endpoints: Endpoints { hanging: 0, ..load.endpoints }, ..load };
    let mut cases = Vec::new();
    for server in servers {
        if load.endpoints.hanging > 0 && matches!(server, Server::Hub(_)) {
            cases.push(Case { server, load });
        }
        cases.push(Case { server, load: healthy });
    }
    let measure_case = async |case: &Case| match case.server {
        Server::Hub(source) => source.with_hub(progress, async |hub| measure(hub, case.load, progress).await).await,
        Server::Nats { binary, jetstream, cores } => {
            measure(&Nats::start(binary, *jetstream, *cores).await?, case.load, progress).await
        }
    };
    let subjects = interleave(&cases, repeat, progress, measure_case).await?;
    Ok(Report::new(load.to_string(), json::value(&load), subjects))
}

async fn measure(system: &impl System, load: Workload, progress: &Progress) -> Result<Run> {
    let empty = system.processes().map(|processes| processes.memory()).transpose()?;
    let generator = Generator::connect(system, load, progress).await?;
    let run = match load.idle_seconds {
        Some(seconds) => memory(system, &generator, empty, Duration::from_secs_f64(seconds), progress).await?,
        None => speed(system, &generator, progress).await?,
    };
    Ok(Run { check: Some(generator.finish(system, progress).await?), ..run })
}

/// The timed window starts and ends with nothing in flight, so its CPU time belongs to exactly the posts that it counts.
async fn speed(system: &impl System, generator: &Generator, progress: &Progress) -> Result<Run> {
    let (load, processes) = (generator.cast.load, system.processes());
    let server_cpu = || processes.map(|processes| processes.cpu()).transpose();
    let start = Instant::now();
    let warm_up = generator.send("warming up", Until::Elapsed(load.warm_up), progress).await?;
    if !generator.is_drained() {
        return Ok(Run::default());
    }
    let expected_rate = match load.pace {
        Pace::Rate(rate) => rate,
        // The warm-up was cold and signed as it went, so the window will be faster.
        Pace::InFlight(_) => 2.5 * warm_up.posts as f64 / start.elapsed().as_secs_f64(),
    };
    generator.sign_ahead((expected_rate * load.duration.as_secs_f64()).ceil() as usize, progress).await;

    let idle_time = || cores::idle_time(processes?.server);
    let (cpu_before, idle_before) = (server_cpu()?, idle_time());
    let (own_before, waited_before, start) = (cpu_clock(std::process::id())?, time_kept_waiting(), Instant::now());
    let tally = generator.send("measuring", Until::Elapsed(load.duration), progress).await?;
    let seconds = start.elapsed().as_secs_f64();
    let busy = Busy {
        generator: (cpu_clock(std::process::id())? - own_before).as_secs_f64() / seconds,
        kept_waiting: (time_kept_waiting() - waited_before).as_secs_f64() / seconds,
    };
    let cores_busy = idle_time().zip(idle_before).map(|((cores, after), (_, before))| {
        100.0 * (f64::from(cores) - after.saturating_sub(before).as_secs_f64() / seconds)
    });
    let cpu = server_cpu()?.zip(cpu_before).map(|(after, before)| after.since(before));

    let mut run = Run { generator_limit: generator_limit(busy, &tally), ..Run::default() };
    let (figures, deliveries) = (&mut run.figures, tally.latencies.count());
    figures.add("posts_per_second", "Posts a second", tally.posts as f64 / seconds);
    figures.add("deliveries_per_second", "Deliveries a second", deliveries as f64 / seconds);
    add_cpu(figures, "post", tally.posts, cpu);
    add_cpu(figures, "delivery", deliveries, cpu);
    add_latencies(figures, &tally.latencies);
    if let Some(processes) = processes {
        figures.add("memory_mb", "Server's memory, MB", processes.memory()? / MB);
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

/// Memory is the server's alone, over what it had when `empty`: a database's buffers do not follow connections.
async fn memory(
    system: &impl System,
    generator: &Generator,
    empty: Option<f64>,
    rest: Duration,
    progress: &Progress,
) -> Result<Run> {
    let load = generator.cast.load;
    let (processes, empty) =
        system.processes().zip(empty).context("memory is known only of a hub that the tool starts")?;
    let mut run = Run::default();
    run.figures.add("empty_memory_mb", "Memory when empty, MB", empty / MB);
    let mut add = |key: &str, when: &str| {
        let each = (processes.memory()? - empty) / load.everyone() as f64;
        run.figures.add(&format!("{key}_per_connection_kb"), &format!("KB a connection, {when}"), each / KB);
        anyhow::Ok(())
    };

    generator.idle(SETTLE.min(rest), progress).await?;
    add("idle", "idle")?;
    generator.sign_ahead(load.rooms * load.senders, progress).await;
    generator.send("bursting", Until::PostsInEachRoom(load.senders), progress).await?;
    add("burst", "right after the burst")?;
    generator.idle(rest, progress).await?;
    add("rested", &format!("{} s later", rest.as_secs_f64()))?;
    Ok(run)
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
