//! A text that is posted in a member-only room is nowhere that the hub's operator can look.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use tokio::io::{AsyncBufReadExt as _, AsyncRead, AsyncReadExt as _, AsyncWrite, AsyncWriteExt as _, BufReader};
use tokio::net::TcpStream;
use tokio::task::JoinSet;

use crate::commands::{SECRET, contents, has};
use crate::support::{HeldPort, Hub, eventually};
use crate::terminal::{Terminal, Workshop};

/// Each stream of bytes that was seen.
type Seen = Arc<Mutex<Vec<Vec<u8>>>>;

/// A server that keeps all that reaches it.
struct Recorder {
    url: String,
    seen: Seen,
    _serving: JoinSet<()>,
}

impl Recorder {
    /// With `upstream` a proxy, and without it a collector of traces.
    fn new(upstream: Option<SocketAddr>) -> Self {
        let (port, seen, mut serving) = (HeldPort::any(), Seen::default(), JoinSet::new());
        let (url, listener, kept) = (format!("http://{}", port.address()), port.listen(), seen.clone());
        serving.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((near, _)) = listener.accept().await {
                match upstream {
                    Some(upstream) => connections.spawn(relay(near, upstream, kept.clone())),
                    None => connections.spawn(collect(near, kept.clone())),
                };
            }
        });
        Self { url, seen, _serving: serving }
    }

    fn bytes(&self) -> Vec<u8> {
        self.seen.lock().unwrap().concat()
    }
}

async fn relay(mut near: TcpStream, upstream: SocketAddr, seen: Seen) -> std::io::Result<()> {
    let mut far = TcpStream::connect(upstream).await?;
    let ((from_near, to_near), (from_far, to_far)) = (near.split(), far.split());
    tokio::try_join!(copy(from_near, to_far, &seen), copy(from_far, to_near, &seen)).map(drop)
}

async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, seen: &Seen) -> std::io::Result<()> {
    let stream = {
        let mut seen = seen.lock().unwrap();
        seen.push(Vec::new());
        seen.len() - 1
    };
    let mut chunk = Vec::with_capacity(65_536);
    while from.read_buf(&mut chunk).await? > 0 {
        seen.lock().unwrap()[stream].extend(&chunk);
        to.write_all(&chunk).await?;
        chunk.clear();
    }
    to.shutdown().await
}

async fn collect(stream: TcpStream, seen: Seen) -> std::io::Result<()> {
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).await? > 2 {}
    let length = head.to_lowercase().lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).await?;
    seen.lock().unwrap().push(body);
    stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n").await
}

/// Whether `bytes` hold `secret` as it is, in hex, or in base64 from any offset.
fn reveals(bytes: &[u8], secret: &[u8]) -> bool {
    let in_base64 = (0..3).map(|skip| BASE64_STANDARD.encode(&secret[skip..][..(secret.len() - skip) / 3 * 3]));
    bytes.windows(secret.len()).any(|window| window == secret)
        || in_base64.chain([hex::encode(secret)]).any(|spelling| has(bytes, &spelling))
}

#[tokio::test]
async fn no_table_file_log_metric_trace_or_packet_holds_the_canary() {
    const CANARY: &str = "canary-that-only-members-read";
    const CONTROL: &str = "words-of-an-ordinary-room";
    let port = HeldPort::any();
    let (wire, collector) = (Recorder::new(Some(port.address())), Recorder::new(None));
    let mut hub = Hub::stopped(&["--public-url", &wire.url]).await;
    hub.set_env("ROOMHUB_LISTEN", port.address());
    hub.set_env("RUST_LOG", "trace");
    hub.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url);
    hub.set_env("OTEL_BSP_SCHEDULE_DELAY", 20);
    // Only Linux lets a server listen on a port that is held.
    let _held = cfg!(target_os = "linux").then_some(port);
    hub.run().await;

    let mut room = Workshop::on(hub, &SECRET).await;
    let (guest, link) = (Terminal::new(), room.owner.ok(&["invite", "workshop"]).await);
    guest.ok(&["join", &link]).await;
    let mut tail = guest.tail();
    room.owner.ok(&["send", "workshop", CANARY]).await;
    guest.ok(&["send", "workshop", &CANARY.repeat(2000), "--reply-to", CANARY]).await;
    while tail.next().await.unwrap()["meta"]["replyTo"] != CANARY {}
    assert!(room.owner.ok(&["read", "workshop"]).await.contains(CANARY));

    let ordinary = room.operator.json(&["admin", "rooms", "create", "lobby"]).await;
    guest.ok(&["join", ordinary["owner_invite"].as_str().unwrap()]).await;
    guest.ok(&["send", "lobby", CONTROL]).await;
    let lobby = ordinary["id"].as_str().unwrap();
    eventually("the last room's traces", async || has(&collector.bytes(), lobby)).await;
    let metrics = room.hub.admin.get("/metrics").await.body;
    room.hub.terminate().await;

    let (traffic, rows) = (wire.bytes(), room.hub.store.rows().await.concat());
    assert!(
        reveals(&traffic, CONTROL.as_bytes()) && reveals(&rows, CONTROL.as_bytes()),
        "the search finds what is there"
    );
    let invite_secret = link.rsplit('.').next().unwrap();
    let places = [
        ("traffic", traffic),
        ("database", rows),
        ("files and log", contents(room.hub.dir())),
        ("metrics", metrics.into()),
        ("traces", collector.bytes()),
    ];
    for (place, bytes) in places {
        assert!(!reveals(&bytes, CANARY.as_bytes()), "the canary is in the {place}");
        assert!(!reveals(&bytes, &hex::decode(invite_secret).unwrap()), "the invite's secret is in the {place}");
    }
}
