//! Loopback ports that stay ours, and a TCP proxy that can be cut.

use std::net::{Ipv4Addr, SocketAddr};

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

/// A loopback port that refuses connections and that the system gives to nobody else.
pub(crate) struct HeldPort(TcpSocket);

impl HeldPort {
    pub(crate) fn any() -> Self {
        Self::at((Ipv4Addr::LOCALHOST, 0).into()).unwrap()
    }

    /// On Linux, a server that names the port can still listen on it meanwhile.
    pub(crate) fn at(address: SocketAddr) -> std::io::Result<Self> {
        let socket = TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(Self(socket))
    }

    pub(crate) fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    pub(crate) fn listen(self) -> TcpListener {
        self.0.listen(1024).unwrap()
    }
}

/// Passes connections on to one server, until it is cut.
pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    is_cut: watch::Sender<bool>,
    _serving: JoinSet<()>,
}

impl Proxy {
    /// `upstream` is a host and a port.
    pub(crate) fn to(upstream: &str) -> Self {
        let port = HeldPort::any();
        let (is_cut, watched) = watch::channel(false);
        let address = port.address();
        let mut serving = JoinSet::new();
        serving.spawn(serve(port.listen(), upstream.into(), watched));
        Self { address, is_cut, _serving: serving }
    }

    /// Breaks every connection, and each new one at once.
    pub(crate) fn cut(&self) {
        self.is_cut.send_replace(true);
    }

    pub(crate) fn mend(&self) {
        self.is_cut.send_replace(false);
    }
}

async fn serve(listener: TcpListener, upstream: String, is_cut: watch::Receiver<bool>) {
    let mut connections = JoinSet::new();
    while let Ok((near, _)) = listener.accept().await {
        let (upstream, mut is_cut) = (upstream.clone(), is_cut.clone());
        connections.spawn(async move {
            tokio::select! {
                biased;
                _ = is_cut.wait_for(|is_cut| *is_cut) => {}
                _ = relay(near, &upstream) => {}
            }
        });
    }
}

async fn relay(mut near: TcpStream, upstream: &str) -> std::io::Result<()> {
    let mut far = TcpStream::connect(upstream).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut near, &mut far).await.map(drop)
}
