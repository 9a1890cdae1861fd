//! A load balancer without sticky routing: each HTTP request, and each WebSocket, goes to the next node.

use std::net::SocketAddr;
use std::thread::JoinHandle;

use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::oneshot;

use super::HeldPort;

/// It has a thread of its own, since tests block theirs while a command runs.
pub(crate) struct Balancer(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Balancer {
    pub(crate) fn start(front: HeldPort, nodes: Vec<SocketAddr>) -> Self {
        let (listener, (stop, stopped)) = (front.listen().into_std().unwrap(), oneshot::channel());
        let serve = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            for node in nodes.into_iter().cycle() {
                tokio::spawn(relay(listener.accept().await.unwrap().0, node));
            }
        };
        let thread = std::thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                tokio::spawn(serve);
                stopped.await.ok();
                // What the nodes said last is still on its way.
                tokio::time::sleep(std::time::Duration::from_millis(20)).await;
            });
        });
        Self(Some((stop, thread)))
    }
}

impl Drop for Balancer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

async fn relay(near: TcpStream, node: SocketAddr) -> std::io::Result<()> {
    // From the client's own address, which the node's limits go by.
    let socket = TcpSocket::new_v4()?;
    if near.peer_addr()?.ip() != node.ip() {
        socket.bind((near.peer_addr()?.ip(), 0).into())?;
    }
    let mut far = socket.connect(node).await?;
    near.set_nodelay(true)?;
    far.set_nodelay(true)?;

    let (mut near, mut first_line) = (BufReader::new(near), Vec::new());
    near.read_until(b'\n', &mut first_line).await?;
    // The client must then connect again for its next request.
    if !String::from_utf8_lossy(near.buffer()).to_lowercase().contains("upgrade: websocket") {
        first_line.extend(b"connection: close\r\n");
    }
    far.write_all(&first_line).await?;
    tokio::io::copy_bidirectional(&mut near, &mut far).await.map(drop)
}
