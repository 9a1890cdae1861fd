//! Every one of the hub's speed targets in one run, beside nats-server where the target is a share of its cost.

mod growth;

use std::time::Duration;

use anyhow::Result;
use clap::ValueEnum;
use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use rustix::process::{Resource, getrlimit};

use super::Suite;
use super::delivery::{Case, Plan, Server, Stage};
use super::floors::{self, FLOORS};
use crate::report::plot::{Curves, Plot};
use crate::report::rows::{Row, Target};
use crate::report::{Report, Subject};
use crate::workload::{Form, Named, Pace, Workload};

/// The posts a second at which the busy rooms' latency is plotted, and the one of them that has a target.
const RATES: [usize; 9] = [300, JUDGED_RATE, 1500, 3000, 4500, 6000, 8000, 10_000, 12_000];
const JUDGED_RATE: usize = 700;
const COMMIT_DELAY: Duration = Duration::from_millis(2);

/// A part of the suite that can be run alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Part {
    /// One large room: both forms, one post in flight, and latency
    W1,
    /// Many busy rooms: CPU, latency against load, and a slow store
    W2,
    /// The memory of idle connections
    W3,
    /// Ten times the rooms, members or history
    Growth,
}

/// A row's measure, its subject, the figure, the subject that it is set beside, and the target.
type Comparison = (&'static str, &'static str, &'static str, &'static str, Target);

#[rustfmt::skip]
const COMPARISONS: [(Part, Comparison); 9] = [
    (Part::W1, ("W1: CPU a delivery, µs", "w1 hub", "full_cpu_per_delivery_us", "w1 nats", Target::RatioAtMost(0.5))),
    (Part::W1, ("W1, one in flight: CPU a delivery, µs", "w1 hub", "single_cpu_per_delivery_us", "w1 nats", Target::RatioAtMost(0.5))),
    (Part::W1, ("W1, 20 posts/s: p99 latency, ms", "w1 hub", "rate_20_latency_p99_ms", "w1 jetstream", Target::RatioBelow(1.0))),
    (Part::W2, ("W2: CPU a post, µs", "w2 hub", "full_cpu_per_post_us", "w2 jetstream", Target::RatioAtMost(0.5))),
    (Part::W2, ("W2, 700 posts/s: p99 latency, ms", "w2 hub", "rate_700_latency_p99_ms", "w2 jetstream", Target::RatioBelow(1.0))),
    (Part::W2, ("W2, 2 ms commits, pool of 2: posts/s", "w2 slow store", "full_posts_per_second", "w2 hub", Target::RatioAtLeast(0.7))),
    (Part::W3, ("W3: a connection, idle, KB", "w3 hub", "idle_per_connection_kb", "w3 nats", Target::FigureAtMost(10.0))),
    (Part::W3, ("W3: a connection, after a burst, KB", "w3 hub", "rested_per_connection_kb", "w3 nats", Target::FigureAtMost(10.0))),
    (Part::Growth, ("10 x the busy rooms: CPU a post, µs", "many busy rooms", "cpu_per_post_us", "few busy rooms", growth::TARGET)),
];

pub(crate) async fn run(suite: &Suite<'_>, parts: &[Part]) -> Result<Report> {
    let source = suite.source();
    let nats = |jetstream| Server::Nats { binary: suite.nats, jetstream, cores: suite.launcher.cores };
    let servers = Servers { hub: Server::Hub(&source), nats: nats(false), jetstream: nats(true) };
    let mut subjects = Vec::new();
    for part in parts {
        subjects.extend(match part {
            Part::W1 => large_room(suite, servers).await?,
            Part::W2 => busy_rooms(suite, servers).await?,
            Part::W3 => idle_connections(suite, servers).await?,
            Part::Growth => growth::run(suite, servers.hub).await?,
        });
    }

    let mut report = suite.report("The hub's speed targets", subjects);
    let mut rows = Vec::new();
    for part in parts {
        for (_, (measure, ours, key, theirs, target)) in COMPARISONS.iter().filter(|(of, _)| of == part) {
            rows.push(Row::new(measure, report.spread(ours, key), theirs, report.spread(theirs, key), *target));
        }
        match part {
            Part::W1 => {
                let (ours, floor) = (report.spread(ENVELOPES, "cpu_per_delivery_us"), report.spread(FLOORS, "sign_us"));
                let measure = "W1, envelope form: CPU a delivery, µs";
                rows.push(Row::new(measure, ours, "a signature", floor, Target::RatioAtMost(1.25)));
            }
            Part::Growth => rows.extend(growth::rows(&report)),
            Part::W2 | Part::W3 => {}
        }
    }
    report.rows = rows;
    Ok(report)
}

/// Latency against load in the busy rooms, at the rates that every run reached.
pub(crate) fn plot(report: &Report, shrink: usize) -> Plot {
    let curves = |name, subject: &str| {
        let curve = |quantile: &str| {
            let latency = |rate| report.spread(subject, &format!("rate_{rate}_latency_{quantile}_ms"));
            RATES.iter().filter_map(|rate| Some((*rate as f64 / shrink as f64, latency(rate)?.median))).collect()
        };
        Curves { name, p50: curve("p50"), p99: curve("p99") }
    };
    let systems = [curves("roomhub", "w2 hub"), curves("JetStream", "w2 jetstream")];
    Plot { title: "Latency of a delivery in busy rooms of 10", systems }
}

#[derive(Clone, Copy)]
struct Servers<'a> {
    hub: Server<'a>,
    nats: Server<'a>,
    jetstream: Server<'a>,
}

const ENVELOPES: &str = "w1 envelopes";

fn staged<'a>(workload: &str, server: Server<'a>, load: Workload, stages: &[&Stage]) -> Case<'a> {
    let stages = stages.iter().copied().cloned().collect();
    Case { name: format!("{workload} {server}"), server, plan: Plan::new(vec![load], stages) }
}

async fn large_room(suite: &Suite<'_>, servers: Servers<'_>) -> Result<Vec<Subject>> {
    let load = suite.load(Named::W1);
    let stage = |name: &str, pace| Stage { name: name.into(), pace, duration: suite.duration };
    let [paced, single, full] =
        [&stage("rate_20", Pace::Rate(20.0)), &stage("single", Pace::InFlight(1)), &stage("full", load.pace)];
    let cases = [
        staged("w1", servers.hub, load, &[paced, single, full]),
        staged("w1", servers.nats, load, &[single, full]),
        staged("w1", servers.jetstream, load, &[paced]),
        Case { name: ENVELOPES.into(), server: servers.hub, plan: Workload { form: Form::Envelope, ..load }.into() },
    ];
    // The floors take their turn beside the envelopes, whose target they are.
    let names: Vec<_> = cases.iter().map(|case| case.name.as_str()).chain([FLOORS]).collect();
    let measure = async |name: &&str| match cases.iter().find(|case| case.name == *name) {
        Some(case) => case.plan.run(case.server, suite.progress).await,
        None => floors::measure(suite.launcher.postgres(), suite.launcher.cores).await,
    };
    suite.interleave(&names, measure).await
}

async fn busy_rooms(suite: &Suite<'_>, servers: Servers<'_>) -> Result<Vec<Subject>> {
    let load = suite.load(Named::W2);
    let paced = RATES.map(|rate| Stage {
        name: format!("rate_{rate}"),
        pace: Pace::Rate(rate as f64 / suite.shrink as f64),
        duration: if rate == JUDGED_RATE { suite.duration } else { suite.duration / 3 },
    });
    let full = &Stage { name: "full".into(), pace: load.pace, duration: suite.duration };
    let all: Vec<_> = paced.iter().chain([full]).collect();
    // The latency of its one fixed rate shows that the store is as slow as it should be.
    let slow_store = staged("w2", Server::SlowStore(suite.launcher, COMMIT_DELAY), load, &[&paced[0], full]);
    suite
        .run_cases(&[staged("w2", servers.hub, load, &all), staged("w2", servers.jetstream, load, &all), slow_store])
        .await
}

/// The target is not a ratio, so the peer is run once. Runs rest side by side, as far as the open files allow.
async fn idle_connections(suite: &Suite<'_>, servers: Servers<'_>) -> Result<Vec<Subject>> {
    let load = suite.load(Named::W3);
    let plan = Plan::from(Workload { idle_seconds: load.idle_seconds.map(|full| full / suite.shrink as f64), ..load });
    let files = getrlimit(Resource::Nofile).maximum.map_or(usize::MAX, |files| files as usize);
    suite.progress.run("w3".into());
    let runs = stream::iter(std::iter::repeat_n(servers.hub, suite.repeat).chain([servers.nats]));
    let runs = runs.map(|server| plan.run(server, suite.progress)).buffered((files / load.descriptors()).clamp(1, 6));
    let mut ours: Vec<_> = runs.try_collect().await?;
    let theirs = ours.split_off(suite.repeat);
    Ok(vec![Subject::new("w3 hub".into(), ours), Subject::new("w3 nats".into(), theirs)])
}
