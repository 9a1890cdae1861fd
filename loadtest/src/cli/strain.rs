//! The flags of the trials of overload and of connections.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, Subcommand};

use super::servers::{Setup, StartFlags};
use super::{until_stopped, values};
use crate::process::allow_descriptors;
use crate::progress::Progress;
use crate::report::Report;
use crate::strain::neighbours::Noise;
use crate::strain::{connections, neighbours, overload};

#[derive(Debug, Subcommand)]
pub(super) enum Trial {
    /// Offer a hub several times what it can take, and judge its goodput, refusals, health checks and memory
    Overload(OverloadFlags),
    /// Judge a quiet room's latency beside a flood, a huge room and bad signatures
    Neighbours(NeighbourFlags),
    /// Have many members reconnect at once, and many never read
    Connections(ConnectionFlags),
}

#[derive(Debug, Args)]
pub(super) struct OverloadFlags {
    /// How many rooms of 10 there are, each with one sender
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "200")]
    rooms: usize,
    /// How many times the peak to offer
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "5")]
    times: usize,
    /// How long the overload is timed
    #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "5s")]
    duration: Duration,
    /// The most that the hub may ever have resident
    #[arg(long, value_name = "MB", value_parser = values::positive, default_value = "256")]
    memory_cap: usize,
    #[command(flatten)]
    start: StartFlags,
}

#[derive(Debug, Args)]
pub(super) struct NeighbourFlags {
    /// What to put beside the quiet room, one at a time
    #[arg(long, value_name = "LIST", value_delimiter = ',', ignore_case = true)]
    #[arg(default_value = "flood,huge-room,bad-signatures")]
    noise: Vec<Noise>,
    /// How many connections send the flood, or the bad signatures
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "100")]
    senders: usize,
    /// How many members the huge room has
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "5000")]
    huge_room: usize,
    /// How long the quiet room is timed, alone and again beside the noise
    #[arg(long, value_name = "TIME", value_parser = values::duration, default_value = "5s")]
    duration: Duration,
    #[command(flatten)]
    start: StartFlags,
}

#[derive(Debug, Args)]
pub(super) struct ConnectionFlags {
    /// How many members reconnect, in rooms of 100
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "10000")]
    reconnecting: usize,
    /// How many members of one room never read
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "1000")]
    stalled: usize,
    /// How many posts of 60 KB that room gets
    #[arg(long, value_name = "N", value_parser = values::positive, default_value = "500")]
    large_posts: usize,
    /// The most that the hub may ever have resident
    #[arg(long, value_name = "MB", value_parser = values::positive, default_value = "512")]
    memory_cap: usize,
    #[command(flatten)]
    start: StartFlags,
}

impl Trial {
    pub(super) async fn run(self, repeat: usize, progress: &Progress) -> Result<(Setup, Report)> {
        let (Self::Overload(OverloadFlags { start, .. })
        | Self::Neighbours(NeighbourFlags { start, .. })
        | Self::Connections(ConnectionFlags { start, .. })) = &self;
        let mut setup = Setup::pin(start)?;
        let trial = async {
            match self {
                Self::Overload(OverloadFlags { rooms, times, duration, memory_cap, start }) => {
                    allow_descriptors(rooms * 17 + 500)?;
                    let (seconds, memory_cap_mb) = (duration.as_secs_f64(), memory_cap);
                    let settings = overload::Settings { rooms, times, seconds, memory_cap_mb };
                    overload::run(&setup.launcher(start)?, settings, repeat, progress).await
                }
                Self::Neighbours(NeighbourFlags { noise, senders, huge_room, duration, start }) => {
                    allow_descriptors((senders * 11).max(huge_room) * 3 / 2 + 500)?;
                    let settings =
                        neighbours::Settings { noises: noise, senders, huge_room, seconds: duration.as_secs_f64() };
                    neighbours::run(&setup.launcher(start)?, &settings, repeat, progress).await
                }
                Self::Connections(ConnectionFlags { reconnecting, stalled, large_posts, memory_cap, start }) => {
                    let settings =
                        connections::Settings { reconnecting, stalled, large_posts, memory_cap_mb: memory_cap };
                    connections::run(&setup.launcher(start)?, settings, repeat, progress).await
                }
            }
        };
        let report = until_stopped(None, progress, trial).await?;
        Ok((setup, report))
    }
}
