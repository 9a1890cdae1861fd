//! Accepts members' connections and deals them out over the hub's threads.
//!
//! actix-web's own server would keep threads apart from the rooms', and would not hand over a WebSocket's socket.

use std::sync::Arc;
use std::time::Duration;

use actix::ArbiterHandle;
use actix_http::HttpService;
use actix_service::{Service as _, ServiceFactory as _, fn_service, map_config};
use actix_web::dev::AppConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;

use super::{Gateway, routes, ws};

/// How long a new connection may take to send its first request's head.
const REQUEST_PATIENCE: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Duration = Duration::from_secs(75);

impl Gateway {
    /// Serves `listener` until the future is dropped. Connections that are open then go on.
    pub(crate) async fn accept(self: &Arc<Self>, listener: TcpListener, arbiters: &[ArbiterHandle]) {
        let start = |arbiter: &ArbiterHandle| {
            let ((sender, connections), gateway) = (mpsc::channel(1024), self.clone());
            arbiter.spawn_fn(move || drop(actix::spawn(gateway.serve(connections))));
            sender
        };
        let threads: Vec<_> = arbiters.iter().map(start).collect();
        for thread in threads.iter().cycle() {
            match listener.accept().await.and_then(|(stream, _)| stream.into_std()) {
                Ok(stream) => drop(thread.send(stream).await),
                Err(error) => {
                    // Most likely out of descriptors, which only time can mend.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    async fn serve(self: Arc<Self>, mut connections: mpsc::Receiver<std::net::TcpStream>) {
        let app = map_config(routes::app(self.clone()), |()| AppConfig::default());
        let factory = HttpService::build()
            .client_request_timeout(REQUEST_PATIENCE)
            .client_disconnect_timeout(Duration::from_secs(2))
            .keep_alive(KEEP_ALIVE)
            .upgrade(fn_service(move |(request, framed)| ws::upgrade(self.clone(), request, framed)))
            .h1(app)
            .tcp();
        let service = factory.new_service(()).await.expect("the app has no fallible set-up");
        while let Some(stream) = connections.recv().await {
            if let Ok(stream) = stream.set_nodelay(true).and_then(|()| TcpStream::from_std(stream)) {
                actix::spawn(service.call(stream));
            }
        }
    }
}
