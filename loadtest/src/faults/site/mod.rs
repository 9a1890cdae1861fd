//! A hub of one node or several, with a proxy of ours on every connection that is to be broken.

pub(super) mod balancer;
pub(super) mod bus;
pub(super) mod store_link;

use std::path::PathBuf;
use std::process::ExitStatus;
use std::rc::Rc;

use anyhow::{Context as _, Result};
use roomhub_protocol::Did;
use rustix::process::Signal;
use sqlx::sqlite::SqliteConnectOptions;
use sqlx::{Connection as _, PgConnection, SqliteConnection};

use self::balancer::Balancer;
use self::bus::Bus;
use self::store_link::StoreLink;
use super::members::Endpoints;
use crate::process::postgres::Postgres;
use crate::process::{HeldPort, Process};
use crate::system::hub::Hub;
use crate::system::hub::admin::Admin;
use crate::system::hub::launch::{Database, Launcher, Store};

/// A debug build's room panics at a post that holds these words.
pub(super) const POISON: &str = "this post is poison";
/// What such a panic says.
pub(super) const POISONED: &str = "as ROOMHUB_TEST_PANIC_ON asks";

/// What to start.
pub(crate) struct Layout {
    pub(crate) launcher: Launcher,
    pub(crate) nodes: usize,
    /// The program, for several nodes.
    pub(crate) nats_server: Option<PathBuf>,
}

/// In the order in which they stop.
pub(super) struct Site<'a> {
    pub(super) nodes: Vec<Node>,
    pub(super) bus: Option<Bus>,
    pub(super) balancer: Balancer,
    pub(super) endpoints: Rc<Endpoints>,
    pub(super) postgres: Option<&'a mut Postgres>,
}

pub(super) struct Node {
    /// Absent while it is down.
    hub: Option<Hub>,
    pub(super) name: String,
    pub(super) link: Option<StoreLink>,
    launcher: Launcher,
    store: Rc<Store>,
    port: HeldPort,
    /// The log of its earlier lives.
    logged: String,
}

impl Layout {
    /// A database for one site after another, unless the store is SQLite.
    pub(super) async fn postgres(&self) -> Result<Option<Postgres>> {
        let Database::Postgres(binaries) = &self.launcher.database else { return Ok(None) };
        Postgres::start(binaries, self.launcher.cores).await.map(Some)
    }
}

impl<'a> Site<'a> {
    /// Starts every node on an empty store.
    pub(super) async fn start(layout: &Layout, postgres: Option<&'a mut Postgres>) -> Result<Self> {
        if let Some(postgres) = &postgres {
            let mut db = PgConnection::connect(&postgres.url).await?;
            sqlx::raw_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public").execute(&mut db).await?;
        }
        let bus = match &layout.nats_server {
            Some(binary) => Some(Bus::new(binary).await?),
            None => None,
        };
        let (balancer, endpoints) = (Balancer::start().await?, Endpoints::start().await?);
        let mut site = Self { nodes: Vec::new(), bus, balancer, endpoints, postgres };
        for number in 0..layout.nodes {
            let (mut launcher, mut link) = (layout.launcher.clone(), None);
            if let Some(postgres) = &site.postgres {
                let address = link.insert(StoreLink::start(postgres.address()).await?).address();
                let url = postgres.url.replace(&postgres.address().to_string(), &address.to_string());
                launcher.database = Database::Url(url + "?sslmode=disable");
            }
            let (name, store, port) = (format!("node-{}", number + 1), launcher.new_store().await?, HeldPort::any()?);
            site.nodes.push(Node { hub: None, name, link, launcher, store, port, logged: String::new() });
            site.start_node(number).await?;
        }
        Ok(site)
    }

    pub(super) async fn start_node(&mut self, number: usize) -> Result<()> {
        let node = &mut self.nodes[number];
        let (listen, origin, nats) =
            (node.port.address.to_string(), self.balancer.origin(), self.bus.as_ref().map(Bus::url));
        let mut settings =
            vec![("ROOMHUB_LISTEN", &*listen), ("ROOMHUB_PUBLIC_URL", &origin), ("ROOMHUB_TEST_PANIC_ON", POISON)];
        settings.extend(nats.iter().flat_map(|url| [("ROOMHUB_NATS_URL", &**url), ("ROOMHUB_NODE_NAME", &node.name)]));
        node.hub = Some(node.launcher.start(node.store.clone(), &settings).await?.0);
        self.route_to(number, true);
        Ok(())
    }

    pub(super) async fn stop_node(&mut self, number: usize, signal: Signal) -> Result<ExitStatus> {
        self.route_to(number, false);
        let node = &mut self.nodes[number];
        let status = node.process()?.end_with(signal).await?;
        (node.logged, node.hub) = (node.log(), None);
        Ok(status)
    }

    pub(super) fn route_to(&self, number: usize, is_live: bool) {
        self.balancer.route_to(self.nodes[number].port.address, is_live);
    }

    /// The number of the node that owns `room`, if any does.
    pub(super) async fn owner_of(&self, room: Did) -> Result<Option<usize>> {
        let Some(postgres) = self.postgres.as_ref().filter(|_| self.nodes.len() > 1) else { return Ok(Some(0)) };
        let query = "SELECT n.name FROM owners JOIN nodes n USING (node) JOIN rooms r USING (room) WHERE r.did = $1";
        let mut db = PgConnection::connect(&postgres.url).await?;
        let name: Option<String> = sqlx::query_scalar(query).bind(room.as_str()).fetch_optional(&mut db).await?;
        Ok(self.nodes.iter().position(|node| Some(&node.name) == name.as_ref()))
    }
}

impl Node {
    pub(super) fn process(&mut self) -> Result<&mut Process> {
        self.hub.as_mut().and_then(Hub::process_mut).context("the node is down")
    }

    pub(super) fn admin(&self) -> Result<Rc<Admin>> {
        Ok(self.hub.as_ref().context("the node is down")?.admin.clone())
    }

    /// All that it has logged, over its restarts.
    pub(super) fn log(&mut self) -> String {
        let now = self.process().map(|process| process.output()).unwrap_or_default();
        format!("{}{now}", self.logged)
    }

    /// The database and its write-ahead log.
    pub(super) fn sqlite_files(&self) -> [PathBuf; 2] {
        ["roomhub.db", "roomhub.db-wal"].map(|name| self.store.data_directory().join(name))
    }

    pub(super) async fn open_sqlite(&self) -> Result<SqliteConnection> {
        Ok(SqliteConnection::connect_with(&SqliteConnectOptions::new().filename(&self.sqlite_files()[0])).await?)
    }
}

impl Drop for Node {
    /// An orderly stop would need the proxies, which cannot run while this thread waits for it.
    fn drop(&mut self) {
        self.process().into_iter().for_each(|process| process.signal(Signal::KILL));
    }
}
