//! The command line: turns flags into a scenario's settings, and runs it.

mod faults;
mod load;
mod servers;
mod strain;
mod suites;
mod values;

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use clap::{Args, Parser, Subcommand, ValueEnum};
use roomhub_protocol::room::mls::MAX_MEMBERS;
use tokio::signal::unix::{SignalKind, signal};

use self::faults::{FaultFlags, SoakFlags};
use self::load::LoadFlags;
use self::servers::{RunningFlags, Setup, StartFlags};
use self::suites::{CompareFlags, SuiteFlags};
use crate::process::version_of;
use crate::progress::Progress;
use crate::report::Report;
use crate::scenario::delivery::{self, Server};
use crate::scenario::{floors, growth, joins, member_only, stored_rooms, tools, work};
use crate::system::hub::Source;
use crate::system::hub::nodes::Placement;

/// Postgres's default of 100 connections is enough for these.
const MAX_NODES: usize = 8;

/// Load tests for a roomhub hub, and the same load against NATS.
#[derive(Debug, Parser)]
#[command(version)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Measure each subject this many times, taking turns, and give medians [default: 1 for run, member-only and the trials, else 5]
    #[arg(long, global = true, value_name = "N", value_parser = values::positive)]
    repeat: Option<usize>,
    /// Print one JSON document instead of a table
    #[arg(long, global = true)]
    pub(crate) json: bool,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Post to rooms, check every delivery, and report rate, latency, CPU and memory
    Run(Box<RunFlags>),
    /// Measure every speed target, beside nats-server, and say which hold
    Compare(CompareFlags),
    /// Time every feature in many shapes, each beside the floors of what it must do
    Wide(SuiteFlags),
    /// Compare the cost of a join into rooms of different sizes
    Joins(JoinFlags),
    /// Compare the cost of a post, a join and a removal in member-only rooms of different sizes
    MemberOnly(MemberOnlyFlags),
    /// Compare a hub's start and memory on a full store and an empty one
    StoredRooms(StoredFlags),
    /// Time a member's send and read through the library, the command line and MCP
    Tools(ToolFlags),
    /// Compare the cost of a turn and of a mission's request in a room with a long past and in a new one
    Work(WorkFlags),
    /// Break the hub in seeded ways while members use it, and check all that they were told
    Faults(FaultFlags),
    /// Let rooms and members come and go for a long time, and check that the hub's resources level off
    Soak(SoakFlags),
    /// Compare the cost of awkward inputs near their limits with that of a tenth of each
    Growth(GrowthFlags),
    /// Time what a hub cannot avoid on this machine: cryptography, sockets and, with --postgres, rows
    Floors(StartFlags),
    #[command(flatten)]
    Strain(strain::Trial),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
enum SystemName {
    /// roomhub
    Hub,
    /// NATS core, which neither stores nor verifies
    Nats,
    /// NATS JetStream: a file stream, with consumers' cursors in memory
    Jetstream,
}

#[derive(Debug, Args)]
struct RunFlags {
    /// What to put under the load; the first is compared with each of the others
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true, default_value = "hub")]
    systems: Vec<SystemName>,
    /// The NATS server's program [default: found in PATH]
    #[arg(long, value_name = "FILE")]
    nats_server: Option<PathBuf>,
    /// Start the hub as this many nodes on Postgres, and report what crossing between them adds
    #[arg(long, value_name = "N", value_parser = values::positive, conflicts_with_all = ["url", "database_url"])]
    nodes: Option<usize>,
    #[command(flatten)]
    load: LoadFlags,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    running: RunningFlags,
}

#[derive(Debug, Args)]
struct JoinFlags {
    /// The rooms' sizes; the first is compared with each of the others
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::positive)]
    #[arg(default_value = "10000,1000")]
    sizes: Vec<usize>,
    /// How many joins to time in each
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "500")]
    joins: usize,
    #[command(flatten)]
    start: StartFlags,
    #[command(flatten)]
    running: RunningFlags,
}

#[derive(Debug, Args)]
struct MemberOnlyFlags {
    /// The sizes that the room grows through; the smallest is compared with each of the others
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::positive)]
    #[arg(default_value = "10,100,1000")]
    sizes: Vec<usize>,
    /// How many posts, joins and removals to time at each
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "21")]
    samples: usize,
    #[command(flatten)]
    start: StartFlags,
}

#[derive(Debug, Args)]
struct StoredFlags {
    /// How many rooms the full store holds
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "100000")]
    rooms: usize,
    /// Read the hub's memory when this many of them are awake
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::positive)]
    #[arg(default_value = "100,1000,10000")]
    awake: Vec<usize>,
    #[command(flatten)]
    start: StartFlags,
}

#[derive(Debug, Args)]
struct ToolFlags {
    /// How many unread entries each log holds
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = values::positive)]
    #[arg(default_value = "10,100000")]
    entries: Vec<usize>,
    #[command(flatten)]
    start: StartFlags,
}

#[derive(Debug, Args)]
struct WorkFlags {
    /// How many finished flows, and as many missions, the older room has
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "10000")]
    finished: usize,
    /// How many turns, and as many requests, to time
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "1000")]
    timed: usize,
    #[command(flatten)]
    start: StartFlags,
}

#[derive(Debug, Args)]
struct GrowthFlags {
    /// The larger inputs' size, in hundredths of the full one
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(10..=100), default_value = "100")]
    percent: u8,
    /// How many requests of each shape to time
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "20")]
    requests: usize,
    #[command(flatten)]
    start: StartFlags,
}

impl Cli {
    pub(crate) async fn run(self) -> Result<Report> {
        let progress = &Progress::new();
        let repeat =
            self.repeat.unwrap_or(if matches!(self.command, Command::Run(_) | Command::MemberOnly(_)) { 1 } else { 5 });
        let (setup, mut report) = match self.command {
            Command::Run(flags) => flags.run(repeat, progress).await?,
            Command::Compare(flags) => flags.run(repeat, progress).await?,
            Command::Wide(flags) => flags.run_wide(repeat, progress).await?,
            Command::Joins(flags) => flags.run(repeat, progress).await?,
            Command::MemberOnly(flags) => flags.run(repeat, progress).await?,
            Command::StoredRooms(flags) => flags.run(repeat, progress).await?,
            Command::Tools(flags) => flags.run(repeat, progress).await?,
            Command::Work(flags) => flags.run(repeat, progress).await?,
            Command::Faults(flags) => flags.run(progress).await?,
            Command::Soak(flags) => flags.run(progress).await?,
            Command::Growth(flags) => flags.run(repeat, progress).await?,
            Command::Floors(flags) => run_floors(flags, repeat, progress).await?,
            Command::Strain(trial) => trial.run(self.repeat.unwrap_or(1), progress).await?,
        };
        report.setup.extend(setup.notes);
        if cfg!(debug_assertions) {
            report.setup.push("this is a debug build, so the figures mean little; build with --release".into());
        }
        Ok(report)
    }
}

impl RunFlags {
    async fn run(mut self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        let load = self.load.workload()?;
        if let Some(nodes) = self.nodes {
            ensure!((2..=MAX_NODES).contains(&nodes), "give --nodes from 2 to {MAX_NODES}, or leave it out for one");
            ensure!(self.systems.contains(&SystemName::Hub), "--nodes are a hub's, so add hub to --systems");
            ensure!(
                !load.form.is_pushed(),
                "a room's owner makes all its pushes, so --nodes needs --form log or envelope"
            );
            self.start.postgres = true;
        }
        let (has_hub, is_running) = (self.systems.contains(&SystemName::Hub), self.running.url.is_some());
        ensure!(has_hub || !is_running, "--url names a hub, so add hub to --systems");
        ensure!(load.idle_seconds.is_none() || !is_running, "memory is known only of a hub that the tool starts");
        let starts_nothing = is_running && self.systems == [SystemName::Hub];
        let mut setup = if starts_nothing { Setup::default() } else { Setup::pin(&self.start)? };
        let source = has_hub.then(|| setup.source(self.start, self.running)).transpose()?;

        let needs_nats = self.nodes.is_some() || self.systems.iter().any(|system| *system != SystemName::Hub);
        let nats = &if needs_nats { setup.nats_server(self.nats_server)? } else { PathBuf::new() };
        let mut servers = Vec::new();
        for system in self.systems {
            match (system, &source, self.nodes) {
                (SystemName::Hub, Some(Source::Started(launcher)), Some(count)) => {
                    let placements =
                        [Placement::Spread, Placement::AtOwner, Placement::ReadersAway, Placement::AllAway];
                    servers.extend(placements.map(|placement| Server::Nodes { launcher, nats, count, placement }));
                }
                (SystemName::Hub, Some(source), _) => servers.push(Server::Hub(source)),
                _ => servers.push(Server::Nats {
                    binary: nats,
                    jetstream: system == SystemName::Jetstream,
                    cores: setup.cores,
                }),
            }
        }
        let report = until_stopped(source.as_ref(), progress, delivery::run(load, &servers, repeat, progress)).await?;
        Ok((setup, report))
    }
}

impl JoinFlags {
    async fn run(self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        let smallest = self.sizes.iter().min().copied().unwrap_or_default();
        ensure!(self.joins <= smallest, "{} joins would outgrow a room of {smallest}; lower --joins", self.joins);
        let mut setup = if self.running.url.is_some() { Setup::default() } else { Setup::pin(&self.start)? };
        let source = setup.source(self.start, self.running)?;
        let scenario = joins::run(&source, &self.sizes, self.joins, repeat, progress);
        Ok((setup, until_stopped(Some(&source), progress, scenario).await?))
    }
}

impl MemberOnlyFlags {
    async fn run(mut self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        let fits = |size: &usize| (2..MAX_MEMBERS).contains(size);
        ensure!(self.sizes.iter().all(fits), "give --sizes from 2 to {}", MAX_MEMBERS - 1);
        self.sizes.sort_unstable();
        self.sizes.dedup();
        let mut setup = Setup::pin(&self.start)?;
        let source = Source::Started(setup.launcher(self.start)?);
        let scenario = member_only::run(&source, &self.sizes, self.samples, repeat, progress);
        Ok((setup, until_stopped(None, progress, scenario).await?))
    }
}

impl StoredFlags {
    async fn run(mut self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        ensure!(
            self.start.database_url.is_none(),
            "this needs two stores of its own; use --postgres, not --database-url"
        );
        self.awake.iter_mut().for_each(|count| *count = self.rooms.min(*count));
        self.awake.sort_unstable();
        self.awake.dedup();
        let mut setup = Setup::pin(&self.start)?;
        let launcher = setup.launcher(self.start)?;
        let scenario = stored_rooms::run(&launcher, self.rooms, &self.awake, repeat, progress);
        Ok((setup, until_stopped(None, progress, scenario).await?))
    }
}

impl ToolFlags {
    async fn run(mut self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        self.entries.sort_unstable();
        self.entries.dedup();
        let mut setup = Setup::pin(&self.start)?;
        let launcher = setup.launcher(self.start)?;
        let (binary, source) = (launcher.binary.clone(), Source::Started(launcher));
        let scenario = tools::run(&source, &binary, &self.entries, repeat, progress);
        Ok((setup, until_stopped(None, progress, scenario).await?))
    }
}

impl GrowthFlags {
    async fn run(self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        let mut setup = Setup::pin(&self.start)?;
        let source = Source::Started(setup.launcher(self.start)?);
        let scenario = growth::run(&source, self.percent.into(), self.requests, repeat, progress);
        Ok((setup, until_stopped(None, progress, scenario).await?))
    }
}

impl WorkFlags {
    async fn run(self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        let mut setup = Setup::pin(&self.start)?;
        let source = Source::Started(setup.launcher(self.start)?);
        let scenario = work::run(&source, self.finished, self.timed, repeat, progress);
        Ok((setup, until_stopped(None, progress, scenario).await?))
    }
}

async fn run_floors(flags: StartFlags, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
    let (mut setup, postgres) = (Setup::pin(&flags)?, flags.postgres_binaries()?);
    setup.notes.extend(postgres.as_ref().map(|binaries| version_of(&binaries.join("postgres"))).transpose()?);
    let scenario = floors::run(postgres.as_deref(), setup.cores, repeat, progress);
    Ok((setup, until_stopped(None, progress, scenario).await?))
}

/// Runs `scenario` unless a signal comes first. Dropping it ends its servers; a running hub is then rid of its rooms.
async fn until_stopped(
    source: Option<&Source>,
    progress: &Progress,
    scenario: impl Future<Output = Result<Report>>,
) -> Result<Report> {
    let mut signals =
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?];
    let mut stopped = async || {
        futures_util::future::select_all(signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        anyhow!("interrupted")
    };
    let interrupted = tokio::select! {
        report = scenario => return report,
        interrupted = stopped() => interrupted,
    };
    if let Some(Source::Named { admin, .. }) = source {
        tokio::select! {
            deleted = admin.delete_rooms(progress) => deleted?,
            again = stopped() => return Err(again.context("rooms named loadtest may be left")),
        }
    }
    Err(interrupted)
}
