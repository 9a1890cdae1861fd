//! One run: a new server, its members connected once, and one or more timed stages.

use std::fmt;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use rustix::thread::CpuSet;
use tokio::sync::{Mutex, MutexGuard};
use url::Url;

use super::memory::memory;
use super::speed::speed;
use crate::generator::Generator;
use crate::process::allow_descriptors;
use crate::process::delay::Delay;
use crate::progress::Progress;
use crate::report::Run;
use crate::system::System;
use crate::system::hub::Source;
use crate::system::hub::launch::Launcher;
use crate::system::hub::nodes::{Nodes, Placement};
use crate::system::nats::Nats;
use crate::workload::{Pace, Workload};

/// A server whose median latency at some rate is over this is not tried at a higher one.
const OVERRUN_MS: f64 = 50.0;

/// A server to start, or to reach, for each run.
#[derive(Clone, Copy)]
pub(crate) enum Server<'a> {
    Hub(&'a Source),
    /// A hub with two connections to its Postgres, each of whose answers comes this late.
    SlowStore(&'a Launcher, Duration),
    Nodes {
        launcher: &'a Launcher,
        nats: &'a Path,
        count: usize,
        placement: Placement,
    },
    Nats {
        binary: &'a Path,
        jetstream: bool,
        cores: Option<CpuSet>,
    },
}

impl fmt::Display for Server<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Hub(_) => write!(formatter, "hub"),
            Self::SlowStore(..) => write!(formatter, "slow store"),
            Self::Nodes { placement, .. } => placement.fmt(formatter),
            Self::Nats { jetstream: false, .. } => write!(formatter, "nats"),
            Self::Nats { jetstream: true, .. } => write!(formatter, "jetstream"),
        }
    }
}

/// A stretch at a pace and for a time of its own. Its figures' names start with its name.
#[derive(Clone)]
pub(in crate::scenario) struct Stage {
    pub(in crate::scenario) name: String,
    pub(in crate::scenario) pace: Pace,
    pub(in crate::scenario) duration: Duration,
}

pub(in crate::scenario) struct Plan {
    /// They run side by side.
    loads: Vec<Workload>,
    /// Without any, the loads run once as they are. Fixed rates rise.
    stages: Vec<Stage>,
    /// Runs that are started together take turns, but for the time in which they only rest.
    floor: Mutex<()>,
}

impl From<Workload> for Plan {
    fn from(load: Workload) -> Self {
        Self::new(vec![load], Vec::new())
    }
}

impl Plan {
    pub(in crate::scenario) fn new(loads: Vec<Workload>, stages: Vec<Stage>) -> Self {
        Self { loads, stages, floor: Mutex::default() }
    }

    pub(in crate::scenario) async fn run(&self, server: Server<'_>, progress: &Progress) -> Result<Run> {
        allow_descriptors(self.loads.iter().map(Workload::descriptors).sum())?;
        let turn = self.floor.lock().await;
        match server {
            Server::Hub(source) => source.with_hub(progress, async |hub| self.measure(hub, turn, progress).await).await,
            Server::SlowStore(launcher, delay) => {
                let store = launcher.new_store().await?;
                let mut url = Url::parse(store.url.as_deref().context("only Postgres can be slowed")?)?;
                let postgres = SocketAddr::from((Ipv4Addr::LOCALHOST, url.port().context("Postgres has no port")?));
                let relay = Delay::start(postgres, delay).await?;
                url.set_port(Some(relay.address.port())).ok().context("Postgres has no host")?;
                let settings = [("ROOMHUB_DATABASE_URL", url.as_str()), ("ROOMHUB_DATABASE_POOL", "2")];
                self.measure(&launcher.start(store, &settings).await?.0, turn, progress).await
            }
            Server::Nodes { launcher, nats, count, placement } => {
                self.measure(&Nodes::start(launcher, nats, count, placement).await?, turn, progress).await
            }
            Server::Nats { binary, jetstream, cores } => {
                self.measure(&Nats::start(binary, jetstream, cores).await?, turn, progress).await
            }
        }
    }

    async fn measure(&self, system: &impl System, turn: MutexGuard<'_, ()>, progress: &Progress) -> Result<Run> {
        let (empty, mut generators) = (system.memory()?, Vec::new());
        for load in &self.loads {
            generators.push(Generator::connect(system, *load, progress).await?);
        }
        let mut run = match self.loads[0] {
            Workload { idle_seconds: Some(seconds), .. } => {
                memory(system, &generators[0], empty, Duration::from_secs_f64(seconds), turn, progress).await?
            }
            load if self.stages.is_empty() => speed(system, &generators, load.warm_up, load.duration, progress).await?,
            _ => self.go_through_stages(system, &generators, progress).await?,
        };
        for generator in generators {
            run.add_check(generator.finish(system, progress).await?);
        }
        Ok(run)
    }

    async fn go_through_stages(
        &self,
        system: &impl System,
        generators: &[Generator],
        progress: &Progress,
    ) -> Result<Run> {
        let (mut whole, mut is_overrun) = (Run::default(), false);
        for Stage { name, pace, duration } in &self.stages {
            let is_fixed_rate = matches!(pace, Pace::Rate(_));
            if is_overrun && is_fixed_rate {
                continue;
            }
            generators.iter().for_each(|generator| generator.pace.set(*pace));
            let run = speed(system, generators, self.loads[0].warm_up.min(*duration / 4), *duration, progress).await?;
            is_overrun |= is_fixed_rate && run.figures.get("latency_p50_ms").is_none_or(|median| median > OVERRUN_MS);
            whole.add_stage(name, run);
        }
        Ok(whole)
    }
}
