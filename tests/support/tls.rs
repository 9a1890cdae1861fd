//! HAProxy before a hub or an endpoint, with a certificate for `localhost` from an authority that is made for the test.

use std::fs;
use std::net::SocketAddr;
use std::path::PathBuf;

use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};

use super::{HeldPort, Hub, eventually};

const MAKE_CERTIFICATES: &str = "
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 2'
    $new -subj /CN=authority -keyout authority.key -out authority.pem
    $new -subj /CN=localhost -keyout hub.pem.key -out hub.pem -CA authority.pem -CAkey authority.key \
        -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";

/// Dropping it ends the proxy.
pub(crate) struct TlsProxy {
    pub(crate) url: String,
    /// The same proxy without TLS.
    pub(crate) plain: HeldPort,
    _front: HeldPort,
    _process: Child,
    dir: TempDir,
}

impl TlsProxy {
    /// It cuts an answer that it has awaited for `patience` seconds, and a WebSocket that is silent for as long.
    pub(crate) async fn to(server: SocketAddr, patience: u32) -> Self {
        let (front, plain, dir) = (HeldPort::any(), HeldPort::any(), TempDir::new().unwrap());
        let made = Command::new("sh").args(["-ec", MAKE_CERTIFICATES]).current_dir(&dir).output().await.unwrap();
        assert!(made.status.success(), "{made:?}");
        let config = format!(
            "defaults\n mode http\n timeout connect 1m\n timeout client 2m\n timeout server {patience}s\n \
             timeout tunnel {patience}s\n\
             listen hub\n maxconn 100\n bind {} ssl crt hub.pem alpn h2,http/1.1\n bind {}\n server hub {server}\n",
            front.address(),
            plain.address(),
        );
        fs::write(dir.path().join("haproxy.cfg"), config).unwrap();
        let mut haproxy = Command::new("haproxy");
        let process =
            haproxy.args(["-db", "-n", "100", "-f", "haproxy.cfg"]).current_dir(&dir).kill_on_drop(true).spawn();
        let process = process.expect("haproxy is in PATH");
        eventually("the proxy", async || TcpStream::connect(front.address()).await.is_ok()).await;
        Self {
            url: format!("https://localhost:{}", front.address().port()),
            plain,
            _front: front,
            _process: process,
            dir,
        }
    }

    /// The certificate that a client must trust.
    pub(crate) fn authority(&self) -> PathBuf {
        self.dir.path().join("authority.pem")
    }
}

pub(crate) struct Tls {
    pub(crate) hub: Hub,
    /// Where the hub itself listens, in plain HTTP.
    pub(crate) behind: HeldPort,
    pub(crate) proxy: TlsProxy,
}

impl Tls {
    /// The hub has no rate limits, and its `url` is the proxy's.
    pub(crate) async fn start() -> Self {
        Self::with(120, &[]).await
    }

    /// The same with the proxy's `patience` in seconds, and more flags for the hub.
    pub(crate) async fn with(patience: u32, flags: &[&str]) -> Self {
        let behind = HeldPort::any();
        let proxy = TlsProxy::to(behind.address(), patience).await;
        let mut hub = Hub::stopped(&[&["--post-rate", "0", "--public-url", &proxy.url], flags].concat()).await;
        hub.set_env("ROOMHUB_LISTEN", behind.address());
        hub.run().await;
        Self { hub, behind, proxy }
    }

    pub(crate) fn authority(&self) -> PathBuf {
        self.proxy.authority()
    }
}
