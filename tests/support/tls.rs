//! A hub behind HAProxy, with a certificate for `localhost` from an authority that is made for the test.

use std::fs;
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
pub(crate) struct Tls {
    pub(crate) hub: Hub,
    /// Where the hub itself listens, in plain HTTP.
    pub(crate) behind: HeldPort,
    _front: HeldPort,
    _proxy: Child,
    dir: TempDir,
}

impl Tls {
    /// The hub has no rate limits, and its `url` is the proxy's.
    pub(crate) async fn start() -> Self {
        let (front, behind, dir) = (HeldPort::any(), HeldPort::any(), TempDir::new().unwrap());
        let made = Command::new("sh").args(["-ec", MAKE_CERTIFICATES]).current_dir(&dir).output().await.unwrap();
        assert!(made.status.success(), "{made:?}");
        let config = format!(
            "defaults\n mode http\n timeout connect 1m\n timeout client 2m\n timeout server 2m\n\
             listen hub\n maxconn 100\n bind {} ssl crt hub.pem alpn h2,http/1.1\n server hub {}\n",
            front.address(),
            behind.address()
        );
        fs::write(dir.path().join("haproxy.cfg"), config).unwrap();
        let mut haproxy = Command::new("haproxy");
        let proxy =
            haproxy.args(["-db", "-n", "100", "-f", "haproxy.cfg"]).current_dir(&dir).kill_on_drop(true).spawn();
        let proxy = proxy.expect("haproxy is in PATH");
        eventually("the proxy", async || TcpStream::connect(front.address()).await.is_ok()).await;

        let url = format!("https://localhost:{}", front.address().port());
        let mut hub = Hub::stopped(&["--post-rate", "0", "--public-url", &url]).await;
        hub.set_env("ROOMHUB_LISTEN", behind.address());
        hub.run().await;
        Self { hub, behind, _front: front, _proxy: proxy, dir }
    }

    /// The certificate that a client must trust.
    pub(crate) fn authority(&self) -> PathBuf {
        self.dir.path().join("authority.pem")
    }
}
