//! A nats-server of a test's own, and a way to it that can lose messages.

use std::net::SocketAddr;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt as _, AsyncReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::support::{HeldPort, eventually};

pub(crate) struct Nats {
    pub(crate) address: SocketAddr,
    dir: TempDir,
    process: Option<Child>,
    _port: HeldPort,
}

impl Nats {
    /// `config` is the text of its configuration file, but for where it listens.
    pub(crate) async fn start(config: &str) -> Self {
        let (dir, port) = (TempDir::new().unwrap(), HeldPort::any());
        std::fs::write(dir.path().join("nats.conf"), format!("listen: \"{}\"\n{config}", port.address())).unwrap();
        let mut nats = Self { address: port.address(), dir, process: None, _port: port };
        nats.run().await;
        nats
    }

    /// For its next start.
    pub(crate) fn add_config(&self, line: &str) {
        let file = self.dir.path().join("nats.conf");
        std::fs::write(&file, std::fs::read_to_string(&file).unwrap() + "\n" + line).unwrap();
    }

    pub(crate) fn url(&self) -> String {
        format!("nats://{}", self.address)
    }

    pub(crate) async fn run(&mut self) {
        // Debian puts it where only root looks.
        let program = ["/usr/sbin/nats-server"].into_iter().find(|path| Path::new(path).exists());
        let mut command = Command::new(program.unwrap_or("nats-server"));
        command.args(["--config", "nats.conf"]).current_dir(self.dir.path()).stderr(Stdio::null());
        self.process = Some(command.spawn().expect("nats-server is installed"));
        eventually("NATS to listen", async || TcpStream::connect(self.address).await.is_ok()).await;
    }

    pub(crate) fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            process.kill().and_then(|()| process.wait()).ok();
        }
    }
}

impl Drop for Nats {
    fn drop(&mut self) {
        self.kill();
    }
}

/// Stands between one node and NATS, sees what the node publishes, and can drop it without breaking the connection.
pub(crate) struct Tap {
    pub(crate) url: String,
    seen: Arc<Seen>,
    _serving: JoinSet<()>,
}

#[derive(Default)]
struct Seen {
    published: Mutex<Vec<u8>>,
    is_dropping: AtomicBool,
    dropped_bytes: AtomicUsize,
}

impl Tap {
    pub(crate) fn before(nats: &Nats) -> Self {
        let (port, seen, server) = (HeldPort::any(), Arc::<Seen>::default(), nats.address);
        let (url, listener, tapped) = (format!("nats://{}", port.address()), port.listen(), seen.clone());
        let mut serving = JoinSet::new();
        serving.spawn(async move {
            while let Ok((node, _)) = listener.accept().await {
                let (server, seen) = (TcpStream::connect(server).await.unwrap(), tapped.clone());
                tokio::spawn(async move { relay(node, server, &seen).await });
            }
        });
        Self { url, seen, _serving: serving }
    }

    /// Drops what the node publishes while `action` runs, and until that has come to `bytes`.
    pub(crate) async fn losing<T>(&self, bytes: usize, action: impl Future<Output = T>) -> T {
        self.seen.dropped_bytes.store(0, Ordering::SeqCst);
        self.seen.is_dropping.store(true, Ordering::SeqCst);
        let outcome = action.await;
        eventually("a message to be lost", async || self.seen.dropped_bytes.load(Ordering::SeqCst) >= bytes).await;
        self.seen.is_dropping.store(false, Ordering::SeqCst);
        outcome
    }

    pub(crate) fn published(&self) -> Vec<u8> {
        self.seen.published.lock().clone()
    }
}

async fn relay(mut node: TcpStream, mut server: TcpStream, seen: &Seen) -> std::io::Result<()> {
    node.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((from_node, mut to_node), (mut from_server, mut to_server)) = (node.split(), server.split());
    let publishing = async {
        let (mut from_node, mut line) = (BufReader::new(from_node), String::new());
        while from_node.read_line(&mut line).await? > 0 {
            let size = line.strip_prefix("PUB ").map(|rest| rest.trim().rsplit(' ').next().unwrap().parse::<usize>());
            let mut payload = vec![0; size.map_or(0, |size| size.unwrap() + 2)];
            from_node.read_exact(&mut payload).await?;
            seen.published.lock().extend(&payload);
            if !payload.is_empty() && seen.is_dropping.load(Ordering::SeqCst) {
                // An empty packet only carries counts, so it is not what a test means to lose.
                seen.dropped_bytes.fetch_add(if payload.len() > 64 { payload.len() } else { 0 }, Ordering::SeqCst);
            } else {
                to_server.write_all(&[line.as_bytes(), &payload].concat()).await?;
            }
            line.clear();
        }
        Ok(())
    };
    tokio::select! {
        ended = publishing => ended,
        ended = tokio::io::copy(&mut from_server, &mut to_node) => ended.map(drop),
    }
}
