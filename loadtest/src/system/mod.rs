//! The systems that can be put under load, and the little that the generator needs to know of each.

pub(crate) mod hub;
pub(crate) mod nats;

use std::time::Duration;

use anyhow::Result;
use roomhub_protocol::{Did, Identity};

use crate::generator::ledger::Promises;
use crate::generator::stock::Framing;
use crate::generator::traffic::Evidence;
use crate::generator::{Cast, Generator};
use crate::process::usage::{Cpu, Processes, cpu_clock};
use crate::progress::Progress;
use crate::workload::Workload;

/// A running server.
pub(crate) trait System {
    /// What to measure, unless the server runs elsewhere.
    fn processes(&self) -> Option<Processes>;

    /// The other nodes, if it is a cluster.
    fn peers(&self) -> Vec<u32> {
        Vec::new()
    }

    /// The nats-server between them.
    fn bus(&self) -> Option<u32> {
        None
    }

    /// The CPU time of all its processes so far.
    fn cpu(&self) -> Result<Option<Cpu>> {
        let Some(own) = self.processes().map(|processes| processes.cpu()).transpose()? else { return Ok(None) };
        let peers: Duration = self.peers().into_iter().map(cpu_clock).sum::<Result<_>>()?;
        let bus = self.bus().map(cpu_clock).transpose()?;
        Ok(Some(Cpu { total: own.total + peers + bus.unwrap_or_default(), bus, ..own }))
    }

    /// The resident bytes of its nodes.
    fn memory(&self) -> Result<Option<f64>> {
        let of_all = |first: Processes| {
            let nodes = self.peers().into_iter().chain([first.server]);
            nodes.map(|server| Processes { server, ..first }.memory()).sum()
        };
        self.processes().map(of_all).transpose()
    }

    fn promises(&self, load: &Workload) -> Promises;

    fn framing(&self) -> Framing;

    /// Makes the rooms with their members in them, and gives the DID that each one's posts are addressed to.
    async fn make_rooms(&self, load: &Workload, members: &[Identity], progress: &Progress) -> Result<Vec<Did>>;

    /// Hands the generator every member, ready to send and to be delivered to.
    async fn connect(&self, generator: &Generator, progress: &Progress) -> Result<()>;

    /// Checks every signature in what `reader` got, and gives the author and text of each post.
    fn verify(&self, cast: &Cast, reader: usize, evidence: &[Evidence]) -> Result<Vec<(Did, String)>>;
}
