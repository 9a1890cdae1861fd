//! Accepts members' connections and deals them out over the hub's threads.
//!
//! actix-web's own server would keep threads apart from the rooms', and would not hand over a WebSocket's socket.

use std::io::Write as _;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use actix::ArbiterHandle;
use actix_http::HttpService;
use actix_service::{Service as _, ServiceFactory as _, fn_service, map_config};
use actix_web::dev::AppConfig;
use futures_util::FutureExt as _;
use roomhub_protocol::{Reason, Refusal};
use rustix::process::{Resource, getrlimit};
use tokio::io::AsyncWriteExt as _;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{Gateway, routes, ws};
use crate::http::{self, HttpStream, Problem};
use crate::telemetry;

/// A quarter of the descriptors is left for pushes, up to as many as can be under way.
const PUSH_FILES: usize = 4096;
/// How many connections that are turned away may stay open until they have read why.
const FAREWELLS_AT_ONCE: usize = 16;
const FAREWELL_PATIENCE: Duration = Duration::from_secs(1);

/// A connection's place among those of the hub, and of its address.
type Place = (TaskTrackerToken, Option<OwnedSemaphorePermit>);

impl Gateway {
    /// Serves `listener` until the future is dropped. Connections that are open then go on.
    pub(crate) async fn accept(self: &Arc<Self>, listener: TcpListener, arbiters: &[ArbiterHandle]) {
        let start = |arbiter: &ArbiterHandle| {
            let ((sender, connections), gateway) = (mpsc::channel(1024), self.clone());
            arbiter.spawn_fn(move || drop(actix::spawn(gateway.serve(connections))));
            sender
        };
        let threads: Vec<_> = arbiters.iter().map(start).collect();
        let (farewells, mut is_failing) = (Arc::new(Semaphore::new(FAREWELLS_AT_ONCE)), false);
        for thread in threads.iter().cycle() {
            let accepted = listener.accept().await;
            match (&accepted, std::mem::replace(&mut is_failing, accepted.is_err())) {
                (Err(error), false) => tracing::warn!(%error, "cannot accept connections"),
                (Ok(_), true) => tracing::info!("accepting connections again"),
                _ => {}
            }
            let Ok((stream, peer)) = accepted else {
                // Most likely out of descriptors, which only time can mend.
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            match (self.place_for(peer.ip()), stream.into_std()) {
                (Ok(place), Ok(stream)) => drop(thread.send((stream, place)).await),
                (Err(refusal), Ok(stream)) => turn_away(stream, refusal, &farewells),
                (_, Err(_)) => {}
            }
        }
    }

    /// Members never get the last descriptors, without which the store and the health checks would fail too.
    fn place_for(&self, peer: IpAddr) -> Result<Place, Refusal> {
        // Asked each time, so that an operator can raise it for a running hub.
        let files = getrlimit(Resource::Nofile).current.map_or(u32::MAX as usize, |files| files as usize);
        let most = (files - PUSH_FILES.min(files / 4)).saturating_sub(self.own_files).max(2);
        if self.sockets.len() >= most {
            let detail = "the hub has all the connections that its limit on open files allows; wait and connect again";
            return Err(Refusal::new(Reason::Overloaded, detail).retry_in(Duration::from_secs(2)));
        }
        Ok((self.sockets.token(), self.addresses.hold_connection(peer, most / 2)?))
    }

    async fn serve(self: Arc<Self>, mut connections: mpsc::Receiver<(std::net::TcpStream, Place)>) {
        let app = map_config(routes::app(self.clone()), |()| AppConfig::default());
        let factory = HttpService::build()
            .client_request_timeout(http::HEAD_PATIENCE)
            .client_disconnect_timeout(http::CLOSE_PATIENCE)
            .keep_alive(http::KEEP_ALIVE)
            .on_connect_ext(http::guard_connection)
            .upgrade(fn_service(move |(request, framed)| ws::upgrade(self.clone(), request, framed)))
            .h1(app);
        let service = factory.new_service(()).await.expect("the app has no fallible set-up");
        while let Some((stream, place)) = connections.recv().await {
            if let Ok(stream) = stream.set_nodelay(true).and_then(|()| TcpStream::from_std(stream)) {
                let peer = stream.peer_addr().ok();
                telemetry::spawn(service.call((HttpStream::new(stream), peer)).map(move |_| drop(place)));
            }
        }
    }
}

/// Has the kernel end a connection whose peer takes nothing for `patience`, and keep little for it until then: it would
/// keep megabytes for each, for ever. A connection inherits both as it is made, so this must come before listening.
pub(crate) fn bound_stalls(socket: &TcpSocket, patience: Duration) {
    #[cfg(target_os = "linux")]
    {
        let socket = socket2::SockRef::from(socket);
        if let Err(error) = socket.set_tcp_user_timeout(Some(patience)).and(socket.set_tcp_notsent_lowat(128 << 10)) {
            tracing::warn!(%error, "clients that stall or vanish will be noticed late");
        }
    }
    #[cfg(not(target_os = "linux"))]
    let _ = (socket, patience);
}

/// Answers whatever the client is about to ask with `refusal`.
fn turn_away(mut stream: std::net::TcpStream, refusal: Refusal, farewells: &Arc<Semaphore>) {
    telemetry::count_refusals(refusal.reason, 1);
    // A new socket has room for it.
    let written = stream.write_all(Problem::from(refusal).last_words().as_bytes());
    let (Ok(()), Ok(permit)) = (written, farewells.clone().try_acquire_owned()) else { return };
    // Closing with unread input would reset the connection, and the client could lose the answer.
    crate::telemetry::spawn(tokio::time::timeout(FAREWELL_PATIENCE, async move {
        let (_permit, mut stream) = (permit, TcpStream::from_std(stream)?);
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    }));
}
