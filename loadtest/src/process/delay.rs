//! A loopback relay that holds each of a server's answers back, which makes a local database a distant one.
//!
//! It has threads of its own: the runtime's timers round up to a millisecond, and its one thread is busy generating load.

use std::io::{self, Read as _, Write as _};
use std::net::{Ipv4Addr, Shutdown, SocketAddr, TcpStream};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

/// It accepts connections until it is dropped. Each then lasts until one of its ends hangs up.
pub(crate) struct Delay {
    pub(crate) address: SocketAddr,
    _accepting: JoinSet<()>,
}

impl Delay {
    pub(crate) async fn start(server: SocketAddr, delay: Duration) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, mut accepting) = (listener.local_addr()?, JoinSet::new());
        accepting.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                // The client sees a connection that breaks, and says so.
                client.into_std().and_then(|client| join(client, server, delay)).ok();
            }
        });
        Ok(Self { address, _accepting: accepting })
    }
}

fn join(client: TcpStream, server: SocketAddr, delay: Duration) -> io::Result<()> {
    client.set_nonblocking(false)?;
    let server = TcpStream::connect(server)?;
    for (from, to, delay) in [(client.try_clone()?, server.try_clone()?, Duration::ZERO), (server, client, delay)] {
        to.set_nodelay(true)?;
        thread::spawn(move || {
            relay(&from, &to, delay).ok();
            to.shutdown(Shutdown::Both)
        });
    }
    Ok(())
}

fn relay(mut from: &TcpStream, mut to: &TcpStream, delay: Duration) -> io::Result<()> {
    let mut chunk = vec![0; 1 << 20];
    while let length @ 1.. = from.read(&mut chunk)? {
        thread::sleep(delay);
        to.write_all(&chunk[..length])?;
    }
    Ok(())
}
