//! Posts fanned out to members, on each system in turn: what that costs in CPU and time, or idle connections in memory.

mod memory;
mod plan;
mod speed;

use std::fmt;

use anyhow::Result;
use roomhub_protocol::json;

pub(crate) use self::plan::Server;
pub(super) use self::plan::{Plan, Stage};
pub(super) use self::speed::speed;
use super::interleave;
use crate::progress::Progress;
use crate::report::Report;
use crate::system::hub::nodes::Placement;
use crate::workload::{Endpoints, Workload};

/// A plan on a server, under the name that the report gives it.
pub(super) struct Case<'a> {
    pub(super) name: String,
    pub(super) server: Server<'a>,
    pub(super) plan: Plan,
}

impl fmt::Display for Case<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.name)
    }
}

pub(crate) async fn run(load: Workload, servers: &[Server<'_>], repeat: usize, progress: &Progress) -> Result<Report> {
    let healthy = Workload { endpoints: Endpoints { hanging: 0, ..load.endpoints }, ..load };
    let mut cases = Vec::new();
    for &server in servers {
        if load.endpoints.hanging > 0 && !matches!(server, Server::Nats { .. }) {
            cases.push(Case { name: format!("{} hanging", load.endpoints.hanging), server, plan: load.into() });
        }
        cases.push(Case { name: server.to_string(), server, plan: healthy.into() });
    }
    let subjects =
        interleave(&cases, repeat, progress, async |case| case.plan.run(case.server, progress).await).await?;
    let mut report = Report::new(load.to_string(), json::value(&load), subjects);
    add_cost_of_distance(&mut report, &load);
    Ok(report)
}

/// What crossing between nodes adds, if the report has every placement.
fn add_cost_of_distance(report: &mut Report, load: &Workload) -> Option<()> {
    let cost = |placement: Placement| Some(report.spread(&placement.to_string(), "cpu_per_post_us")?.median);
    let (near, readers_away, all_away) =
        (cost(Placement::AtOwner)?, cost(Placement::ReadersAway)?, cost(Placement::AllAway)?);
    let (added, readers) = (&mut report.derived, (load.members - load.senders) as f64);
    added.add("forwarded_post_us", "CPU that a forwarded post adds, µs", all_away - readers_away);
    added.add("remote_post_us", "CPU that a post adds for another node with readers, µs", readers_away - near);
    added.add("remote_delivery_us", "CPU that a remote delivery adds, µs", (readers_away - near) / readers);
    Some(())
}
