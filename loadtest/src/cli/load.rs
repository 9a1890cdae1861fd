//! The flags that describe a load. Each changes one thing in the named workload.

use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::values;
use crate::workload::{Endpoints, Form, Named, Pace, Workload};

#[derive(Debug, Args)]
#[command(next_help_heading = "The load")]
pub(super) struct LoadFlags {
    /// The workload to start from [default: one room of 100 members, 4 posts in flight]
    #[arg(ignore_case = true)]
    workload: Option<Named>,
    /// How many rooms
    #[arg(long, value_name = "N", value_parser = values::positive)]
    rooms: Option<usize>,
    /// Members in each room, each with a connection or an endpoint
    #[arg(long, value_name = "N", value_parser = values::positive)]
    members: Option<usize>,
    /// How many of each room's members post, in turn
    #[arg(long, value_name = "N", value_parser = values::positive)]
    senders: Option<usize>,
    /// Posts in flight in each room; a post is in flight until every reader has it
    #[arg(long, value_name = "N", value_parser = values::positive)]
    in_flight: Option<usize>,
    /// Send this many posts a second over all rooms, however many are in flight
    #[arg(long, value_name = "N", value_parser = values::rate, conflicts_with = "in_flight")]
    rate: Option<f64>,
    /// The size of each post's text [default: 256]
    #[arg(long, value_name = "N", value_parser = values::positive, visible_alias = "size")]
    text_bytes: Option<usize>,
    /// How the hub delivers [default: log]
    #[arg(long, ignore_case = true)]
    form: Option<Form>,
    /// How long to measure [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    duration: Option<Duration>,
    /// How long to send before measuring [default: 1s]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    warm_up: Option<Duration>,
    /// Measure memory a connection instead: idle, and this long after each sender has posted once
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    idle: Option<Duration>,
    /// How many readers have all their signatures verified after the run [default: 3]
    #[arg(long, value_name = "N", value_parser = values::number)]
    verify: Option<usize>,
    /// How long nothing may arrive before what is missing counts as lost [default: 15s]
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    patience: Option<Duration>,
    /// Put the mock endpoints on this many loopback addresses; 1 is one shared host [default: one each]
    #[arg(long, value_name = "N", value_parser = values::positive)]
    endpoint_hosts: Option<usize>,
    /// Make this many endpoints accept and never answer, and compare with a run in which none does
    #[arg(long, value_name = "N", value_parser = values::number)]
    hanging: Option<usize>,
    /// Let those answer this many messages first, so that the hub has come to trust them
    #[arg(long, value_name = "N", value_parser = values::number, requires = "hanging")]
    hang_after: Option<usize>,
}

impl LoadFlags {
    pub(super) fn workload(&self) -> Result<Workload> {
        let base = self.workload.map(Workload::from).unwrap_or_default();
        let members = self.members.unwrap_or(base.members);
        let load = Workload {
            rooms: self.rooms.unwrap_or(base.rooms),
            members,
            senders: self.senders.unwrap_or(base.senders.min(members)),
            pace: self.rate.map(Pace::Rate).or(self.in_flight.map(Pace::InFlight)).unwrap_or(base.pace),
            text_bytes: self.text_bytes.unwrap_or(base.text_bytes),
            form: self.form.unwrap_or(base.form),
            endpoints: Endpoints {
                hosts: self.endpoint_hosts,
                hanging: self.hanging.unwrap_or(0),
                hang_after: self.hang_after.unwrap_or(0) as u32,
            },
            warm_up: self.warm_up.unwrap_or(base.warm_up),
            duration: self.duration.unwrap_or(base.duration),
            idle_seconds: self.idle.map(|idle| idle.as_secs_f64()).or(base.idle_seconds),
            verified_readers: self.verify.unwrap_or(base.verified_readers),
            patience: self.patience.unwrap_or(base.patience),
        };
        ensure!(
            load.idle_seconds.is_none() || (self.duration.is_none() && self.warm_up.is_none()),
            "a run that measures memory has no --duration or --warm-up; set how long it rests with --idle"
        );
        load.check()?;
        Ok(load)
    }
}
