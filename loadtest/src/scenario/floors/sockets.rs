//! What the kernel charges a server for loopback TCP, when the other end is on the generator's core.

use std::cell::RefCell;
use std::io::{Read as _, Write as _};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::rc::Rc;
use std::thread;
use std::time::Instant;

use anyhow::Result;
use rustix::thread::{CpuSet, sched_setaffinity};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::TIME_EACH;
use crate::process::allow_descriptors;
use crate::process::usage::thread_cpu;
use crate::report::Figures;
use crate::scenario::microseconds_each;

/// A page of one post, and one of a hundred.
pub(super) const SMALL_BYTES: usize = 900;
pub(super) const LARGE_BYTES: usize = 60_000;
/// As many as a large room has. Most of a write's cost is that its socket has left the processor's cache.
const SOCKETS: usize = 1000;

pub(super) async fn measure(figures: &mut Figures, cores: Option<CpuSet>) -> Result<()> {
    allow_descriptors(2 * SOCKETS + 256)?;
    let label = |bytes| format!("Write of {bytes} bytes to one of {SOCKETS} sockets, µs");
    figures.add("write_small_us", &label(SMALL_BYTES), writes(SMALL_BYTES, cores).await?);
    figures.add("write_large_us", &label(LARGE_BYTES), writes(LARGE_BYTES, cores).await?);
    figures.add("exchange_us", "Waking for a request, and answering it, µs", exchanges(cores).await?);
    Ok(())
}

/// The server's end, which blocks, and the client's.
fn pair(listener: &TcpListener) -> Result<(TcpStream, tokio::net::TcpStream)> {
    let (client, (server, _)) = (TcpStream::connect(listener.local_addr()?)?, listener.accept()?);
    client.set_nonblocking(true)?;
    server.set_nodelay(true)?;
    Ok((server, tokio::net::TcpStream::from_std(client)?))
}

async fn writes(bytes: usize, cores: Option<CpuSet>) -> Result<f64> {
    let (listener, mut readers) = (TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?, JoinSet::new());
    let (mut sockets, chunk) = (Vec::new(), Rc::new(RefCell::new(vec![0; LARGE_BYTES])));
    for _ in 0..SOCKETS {
        let (server, client) = pair(&listener)?;
        sockets.push(server);
        let chunk = chunk.clone();
        readers.spawn_local(async move {
            let discard = || client.try_read(&mut chunk.borrow_mut());
            while client.readable().await.is_ok() && !matches!(discard(), Ok(0)) {}
        });
    }
    let page = vec![b'a'; bytes];
    on_server(cores, SOCKETS, move || sockets.iter().try_for_each(|mut socket| socket.write_all(&page))).await
}

async fn exchanges(cores: Option<CpuSet>) -> Result<f64> {
    let (mut server, mut client) = pair(&TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?)?;
    let mut message = [b'a'; SMALL_BYTES];
    let answering =
        on_server(cores, 1, move || server.read_exact(&mut message).and_then(|()| server.write_all(&message)));
    let asking =
        async { while client.write_all(&message).await.is_ok() && client.read_exact(&mut message).await.is_ok() {} };
    tokio::join!(answering, asking).0
}

/// The CPU of one of the `count` operations in a `lap`, on a thread with the server's cores.
async fn on_server(
    cores: Option<CpuSet>,
    count: usize,
    mut lap: impl FnMut() -> std::io::Result<()> + Send + 'static,
) -> Result<f64> {
    let mut time = move || {
        cores.map_or(Ok(()), |cores| sched_setaffinity(None, &cores))?;
        // The first laps grow each connection's window and buffers.
        (0..4).try_for_each(|_| lap())?;
        let (start, before, mut done) = (Instant::now(), thread_cpu()?, 0);
        while done == 0 || start.elapsed() < 2 * TIME_EACH {
            lap()?;
            done += count as u64;
        }
        Ok(microseconds_each(thread_cpu()? - before, done))
    };
    let (result, timed) = oneshot::channel();
    thread::spawn(move || result.send(time()));
    timed.await?
}
