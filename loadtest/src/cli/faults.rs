//! The flags of the fault run and the soak.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, bail, ensure};
use clap::Args;

use super::servers::{Setup, StartFlags};
use super::{until_stopped, values};
use crate::faults::bug::Bug;
use crate::faults::fault::Fault;
use crate::faults::site::Layout;
use crate::faults::soak::{self, Soak};
use crate::faults::{self, Plan};
use crate::progress::Progress;
use crate::report::Report;
use crate::system::hub::launch::Database;

/// Postgres takes 100 connections, and each node may open about ten.
const MAX_NODES: usize = 8;

#[derive(Debug, Args)]
pub(super) struct FaultFlags {
    /// How many seeds to run
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "20")]
    seeds: usize,
    /// The first of them
    #[arg(long, value_name = "N", value_parser = values::number, default_value = "1")]
    first_seed: usize,
    /// How many run side by side, each with servers of its own
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "2")]
    at_once: usize,
    /// Inject these in every seed [default: three of the seed's choice]
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    faults: Option<Vec<Fault>>,
    /// Plant a bug instead, which the run must then report
    #[arg(long, value_name = "BUG", ignore_case = true, conflicts_with = "faults")]
    plant: Option<Bug>,
    /// How long a lost node's rooms may take no posts
    #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "5s")]
    recover_within: Duration,
    /// Keep the nodes' logs of each seed that fails in this directory
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
    #[command(flatten)]
    layout: LayoutFlags,
}

#[derive(Debug, Args)]
pub(super) struct SoakFlags {
    /// For how long; the verdict takes the first third to be at least ten minutes
    #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "30m")]
    duration: Duration,
    /// How many rooms are in use at a time
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "3")]
    rooms: usize,
    /// The mean time between one member's acts
    #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "1s")]
    pace: Duration,
    #[command(flatten)]
    layout: LayoutFlags,
}

#[derive(Debug, Args)]
struct LayoutFlags {
    /// How many nodes the hub has; more than one implies --postgres
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "1")]
    nodes: usize,
    /// The NATS server's program [default: found in PATH]
    #[arg(long, value_name = "FILE")]
    nats_server: Option<PathBuf>,
    #[command(flatten)]
    start: StartFlags,
}

impl LayoutFlags {
    fn layout(mut self) -> Result<(Setup, Layout)> {
        ensure!(self.start.database_url.is_none(), "this empties and restarts its database; use --postgres instead");
        ensure!(self.nodes <= MAX_NODES, "give at most {MAX_NODES} --nodes");
        self.start.postgres |= self.nodes > 1;
        self.start.server_cores.get_or_insert(0);
        let mut setup = Setup::pin(&self.start)?;
        let launcher = setup.launcher(self.start)?;
        let nats_server = (self.nodes > 1).then(|| setup.nats_server(self.nats_server)).transpose()?;
        Ok((setup, Layout { launcher, nodes: self.nodes, nats_server }))
    }
}

impl FaultFlags {
    pub(super) async fn run(self, progress: &Progress) -> Result<(Setup, Report)> {
        let Self { seeds, first_seed, at_once, faults, plant: bug, recover_within, logs, layout } = self;
        let (setup, layout) = layout.layout()?;
        if let Some((fault, need)) = faults.iter().flatten().find_map(|fault| Some((fault, fault.lacks(&layout)?))) {
            bail!("the fault {fault} needs {need}");
        }
        ensure!(
            bug.is_none() || matches!(layout.launcher.database, Database::Sqlite),
            "--plant needs one node on SQLite"
        );
        if let Some(directory) = &logs {
            fs::create_dir_all(directory).with_context(|| format!("cannot make {}", directory.display()))?;
        }
        let (seeds, faults) = (first_seed as u64..(first_seed + seeds) as u64, faults.or(bug.map(|_| Vec::new())));
        let plan = Plan { layout, seeds, at_once, faults, bug, recover_within, logs };
        Ok((setup, until_stopped(None, progress, faults::run(&plan, progress)).await?))
    }
}

impl SoakFlags {
    pub(super) async fn run(self, progress: &Progress) -> Result<(Setup, Report)> {
        let (setup, layout) = self.layout.layout()?;
        let soak = Soak { layout, duration: self.duration, rooms: self.rooms, pace: self.pace };
        Ok((setup, until_stopped(None, progress, soak::run(&soak, progress)).await?))
    }
}
