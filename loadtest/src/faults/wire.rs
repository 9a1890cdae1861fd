//! What the proxies and the mock endpoints share: a listener on loopback, and a connection read in whole messages.

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Result, ensure};
use bytes::{Bytes, BytesMut};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, spawn_local};
use tokio_util::task::AbortOnDropHandle;

/// Serves until it is dropped.
pub(super) struct Server {
    pub(super) address: SocketAddr,
    _accepting: AbortOnDropHandle<()>,
}

impl Server {
    /// An error only closes its connection: peers are killed on purpose here.
    pub(super) async fn start(serve: impl AsyncFn(Wire) -> Result<()> + Clone + 'static) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let accepting = spawn_local(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                let serve = serve.clone();
                connections.spawn_local(async move { serve(Wire::new(stream)?).await });
                while connections.try_join_next().is_some() {}
            }
        });
        Ok(Self { address, _accepting: AbortOnDropHandle::new(accepting) })
    }
}

pub(super) struct Wire {
    stream: TcpStream,
    unread: BytesMut,
}

impl Wire {
    fn new(stream: TcpStream) -> Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self { stream, unread: BytesMut::new() })
    }

    pub(super) async fn dial(address: SocketAddr) -> Result<Self> {
        Self::new(TcpStream::connect(address).await?)
    }

    /// The next message, whose `length` is known from its first bytes. Dropping the future loses nothing.
    pub(super) async fn next(&mut self, length: impl Fn(&[u8]) -> Option<usize>) -> Result<Bytes> {
        loop {
            if let Some(length) = length(&self.unread).filter(|length| (1..=self.unread.len()).contains(length)) {
                return Ok(self.unread.split_to(length).freeze());
            }
            self.unread.reserve(8192);
            ensure!(self.stream.read_buf(&mut self.unread).await? > 0, "the peer hung up");
        }
    }

    /// Whatever has come.
    pub(super) async fn some(&mut self) -> Result<Bytes> {
        self.next(|bytes| Some(bytes.len())).await
    }

    pub(super) async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.stream.write_all(bytes).await?)
    }
}

pub(super) fn holds(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}
