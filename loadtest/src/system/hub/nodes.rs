//! Several nodes as one system under load, with each member at a chosen distance from their room's owner.

use std::collections::HashMap;
use std::fmt;
use std::path::Path;

use anyhow::{Context as _, Result};
use roomhub_protocol::{Did, Identity};
use sqlx::{Connection as _, PgConnection};

use super::Hub;
use super::cluster::{Bus, Cluster};
use super::launch::Launcher;
use crate::generator::ledger::Promises;
use crate::generator::stock::Framing;
use crate::generator::traffic::Evidence;
use crate::generator::{Cast, Generator};
use crate::process::free_port;
use crate::process::usage::Processes;
use crate::progress::Progress;
use crate::system::System;
use crate::workload::Workload;

/// Which node each member connects to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Placement {
    /// The nodes take members in turn, as behind a load balancer.
    Spread,
    AtOwner,
    /// Senders are at the owner, and the others together at the next node.
    ReadersAway,
    /// All are together at the next node.
    AllAway,
}

impl fmt::Display for Placement {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Spread => "spread",
            Self::AtOwner => "at the owner",
            Self::ReadersAway => "readers away",
            Self::AllAway => "all away",
        })
    }
}

/// In the order in which they stop.
pub(crate) struct Nodes {
    hubs: Vec<Hub>,
    bus: Bus,
    cluster: Cluster,
    placement: Placement,
}

impl Nodes {
    /// Starts `count` nodes, their store and their nats-server, all on the launcher's cores.
    pub(crate) async fn start(launcher: &Launcher, nats: &Path, count: usize, placement: Placement) -> Result<Self> {
        let bus = Bus::start(nats, free_port()?, launcher.cores).await?;
        let cluster = Cluster::new(launcher, launcher.new_store().await?, &bus.url, count)?;
        let mut hubs = Vec::new();
        for node in 0..count {
            // They share their cores, and a node that waits for its turn must not be taken for dead.
            hubs.push(cluster.start_node(node, &[("ROOMHUB_LEASE_SECONDS", "30")]).await?);
        }
        Ok(Self { hubs, bus, cluster, placement })
    }

    /// The node that owns each of `rooms`, which are awake.
    async fn owners(&self, rooms: &[Did]) -> Result<Vec<usize>> {
        let url = self.cluster.store.url.as_deref().context("a cluster needs Postgres")?;
        let query = "SELECT rooms.did, nodes.name FROM owners JOIN rooms USING (room) JOIN nodes USING (node)";
        let rows: Vec<(String, String)> =
            sqlx::query_as(query).fetch_all(&mut PgConnection::connect(url).await?).await?;
        let names: HashMap<_, _> = rows.into_iter().collect();
        let owner = |room: &Did| {
            let name = names.get(room.as_str())?;
            (0..self.hubs.len()).find(|node| Cluster::name_of(*node) == *name)
        };
        rooms
            .iter()
            .map(owner)
            .collect::<Option<_>>()
            .context("a room has no owner; use fewer, so that none sleeps yet")
    }
}

impl System for Nodes {
    fn processes(&self) -> Option<Processes> {
        self.hubs[0].processes()
    }

    fn peers(&self) -> Vec<u32> {
        self.hubs[1..].iter().filter_map(Hub::processes).map(|processes| processes.server).collect()
    }

    fn bus(&self) -> Option<u32> {
        Some(self.bus.process.id())
    }

    fn promises(&self, load: &Workload) -> Promises {
        self.hubs[0].promises(load)
    }

    fn framing(&self) -> Framing {
        self.hubs[0].framing()
    }

    async fn make_rooms(&self, load: &Workload, members: &[Identity], progress: &Progress) -> Result<Vec<Did>> {
        self.hubs[0].make_rooms(load, members, progress).await
    }

    async fn connect(&self, generator: &Generator, progress: &Progress) -> Result<()> {
        let (load, owners) = (generator.cast.load, self.owners(&generator.cast.rooms).await?);
        let address_of = |member: usize| {
            let owner = owners[load.room_of(member)];
            let node = match self.placement {
                Placement::Spread => member,
                Placement::AtOwner => owner,
                Placement::ReadersAway => owner + usize::from(!load.is_sender(member)),
                Placement::AllAway => owner + 1,
            };
            self.hubs[node % self.hubs.len()].address.as_str()
        };
        self.hubs[0].connect_at(address_of, generator, progress).await
    }

    fn verify(&self, cast: &Cast, reader: usize, evidence: &[Evidence]) -> Result<Vec<(Did, String)>> {
        self.hubs[0].verify(cast, reader, evidence)
    }
}
