//! Starts the nodes of a hub of the tool's own, and the nats-server between them.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use anyhow::Result;
use rustix::process::Signal;
use rustix::thread::CpuSet;
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::Hub;
use super::launch::{Launcher, Store};
use crate::process::{Process, free_port, scratch_directory};

/// The nats-server that carries traffic between nodes.
pub(crate) struct Bus {
    pub(crate) process: Process,
    pub(crate) url: String,
    _directory: TempDir,
}

impl Bus {
    pub(crate) async fn start(binary: &Path, port: u16, cores: Option<CpuSet>) -> Result<Self> {
        let (directory, mut command) = (scratch_directory()?, Command::new(binary));
        command.args(["--addr", "127.0.0.1", "--port", &port.to_string()]);
        let mut process = Process::start(command, cores, directory.path().join("nats.log"), Signal::KILL)?;
        process.wait_for(async |_| TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.ok()).await?;
        Ok(Self { process, url: format!("nats://127.0.0.1:{port}"), _directory: directory })
    }
}

/// What the nodes share, and what each keeps from one start to the next.
pub(crate) struct Cluster {
    launcher: Launcher,
    pub(crate) store: Rc<Store>,
    bus_url: String,
    /// Each node's addresses for members and for operators.
    listeners: Vec<[String; 2]>,
}

impl Cluster {
    pub(crate) fn new(launcher: &Launcher, store: Rc<Store>, bus_url: &str, nodes: usize) -> Result<Self> {
        let address = || free_port().map(|port| format!("127.0.0.1:{port}"));
        let listeners = (0..nodes).map(|_| Ok([address()?, address()?])).collect::<Result<_>>()?;
        Ok(Self { launcher: launcher.clone(), store, bus_url: bus_url.into(), listeners })
    }

    pub(crate) fn name_of(node: usize) -> String {
        format!("node-{node}")
    }

    /// Starts a node, or starts it again. `settings` are `ROOMHUB_*` variables, and override the cluster's. The public
    /// URL is the first node's address.
    pub(crate) async fn start_node(&self, node: usize, settings: &[(&str, &str)]) -> Result<Hub> {
        let ([members, operators], name) = (&self.listeners[node], Self::name_of(node));
        let public_url = format!("http://{}", self.listeners[0][0]);
        let own = [
            ("ROOMHUB_LISTEN", members.as_str()),
            ("ROOMHUB_ADMIN_LISTEN", operators),
            ("ROOMHUB_PUBLIC_URL", &public_url),
            ("ROOMHUB_NATS_URL", &self.bus_url),
            ("ROOMHUB_NODE_NAME", &name),
        ];
        let (hub, _) = self.launcher.start_named(&name, self.store.clone(), &[&own, settings].concat()).await?;
        Ok(Hub { address: format!("http://{members}"), ..hub })
    }
}
