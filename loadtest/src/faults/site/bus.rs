//! nats-server, behind a proxy that can lose messages as NATS itself may.

use std::cell::Cell;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use std::rc::Rc;

use anyhow::Result;

use crate::faults::wire::{Server, Wire};
use crate::process::HeldPort;
use crate::system::hub::cluster;

pub(in crate::faults) struct Bus {
    binary: PathBuf,
    server: Option<cluster::Bus>,
    port: HeldPort,

    proxy: Server,
    pub(in crate::faults) state: Rc<State>,
}

#[derive(Default)]
pub(in crate::faults) struct State {
    /// The chance that a message does not reach a subscriber.
    pub(in crate::faults) loss: Cell<f64>,
    pub(in crate::faults) lost: Cell<usize>,
    /// How many connections the server has broken.
    pub(in crate::faults) broken: Cell<usize>,
}

impl Bus {
    pub(super) async fn new(binary: &Path) -> Result<Self> {
        let (port, state) = (HeldPort::any()?, Rc::<State>::default());
        let (shared, server) = (state.clone(), port.address);
        let proxy = Server::start(async move |node| shared.relay(node, server).await).await?;
        let mut bus = Self { binary: binary.into(), server: None, port, proxy, state };
        bus.start().await?;
        Ok(bus)
    }

    pub(super) fn url(&self) -> String {
        format!("nats://{}", self.proxy.address)
    }

    pub(in crate::faults) async fn start(&mut self) -> Result<()> {
        self.server = Some(cluster::Bus::start(&self.binary, self.port.address.port(), None).await?);
        Ok(())
    }

    pub(in crate::faults) fn kill(&mut self) {
        self.server = None;
    }
}

impl State {
    async fn relay(&self, mut node: Wire, server: SocketAddr) -> Result<()> {
        let mut server = Wire::dial(server).await?;
        loop {
            tokio::select! {
                bytes = node.some() => server.send(&bytes?).await?,
                operation = server.next(operation_length) => {
                    let operation = operation.inspect_err(|_| self.broken.update(|broken| broken + 1))?;
                    if is_message(&operation) && rand::random_bool(self.loss.get()) {
                        self.lost.update(|lost| lost + 1);
                    } else {
                        node.send(&operation).await?;
                    }
                }
            }
        }
    }
}

fn is_message(operation: &[u8]) -> bool {
    operation.starts_with(b"MSG ") || operation.starts_with(b"HMSG ")
}

/// An operation is one line. A message's ends with the size of the payload that follows.
fn operation_length(bytes: &[u8]) -> Option<usize> {
    let line = &bytes[..=memchr::memchr(b'\n', bytes)?];
    if !is_message(line) {
        return Some(line.len());
    }
    let size: usize = str::from_utf8(line).ok()?.split_whitespace().next_back()?.parse().ok()?;
    Some(line.len() + size + "\r\n".len())
}
