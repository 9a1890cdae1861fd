//! Clients that never read, send a byte a second, or vanish.

use std::assert_matches;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use socket2::{SockFilter, SockRef};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::lone_hub;
use crate::support::*;

const IMPATIENT: [&str; 6] = ["--post-rate", "0", "--ping-seconds", "1", "--stall-seconds", "2"];

fn stream(session: &mut Session) -> &mut TcpStream {
    let tokio_tungstenite::MaybeTlsStream::Plain(stream) = session.socket.get_mut() else { panic!("not plain TCP") };
    stream
}

async fn until_connections(hub: &Hub, count: usize) {
    eventually("the hub's connections", async || hub.metric("roomhub_connections").await == count as f64).await;
}

/// The start of a frame of `length` bytes, whose mask changes nothing.
fn frame_head(first_byte: u8, length: u64) -> Vec<u8> {
    [&[first_byte, 0xff][..], &length.to_be_bytes(), &[0; 4]].concat()
}

/// Sends a byte a second until the hub hangs up, and gives what it said.
async fn crawl(stream: &mut TcpStream) -> Vec<u8> {
    let mut said = Vec::new();
    let crawling = async {
        while stream.write_all(b"x").await.is_ok()
            && timeout(Duration::from_secs(1), stream.read_to_end(&mut said)).await.is_err()
        {}
    };
    within_deadline("the hub to hang up", crawling).await;
    said
}

#[tokio::test]
async fn a_reader_who_never_reads_is_let_go_and_resumes_with_nothing_lost() {
    let hub = lone_hub(&IMPATIENT).await;
    let room = hub.room(json!({})).await;
    let mut stalled =
        join_all((0..10).map(|_| Session::following(&hub, &room.owner, &room, json!({"after": 0})))).await;
    let _idle =
        Session::following(&hub, &room.owner, &hub.room(json!({"owner": room.owner.did})).await, json!({})).await;
    let mut last = 0;
    for _ in 0..30 {
        last = room.owner.post(&room, &"x".repeat(60_000)).await.seq();
    }
    until_connections(&hub, 1).await;

    let mut log = Log::new(room.did);
    while let Ok(page) = stalled[0].receive().await {
        log.absorb(&page["params"]);
    }
    assert!(log.seq() < last);
    while log.seq() < last {
        log.absorb(&room.owner.op(&room, "read", json!({"after": log.seq()})).await.unwrap());
    }
    assert_eq!(log.texts().len(), 30);
}

#[tokio::test]
async fn a_client_who_vanishes_is_noticed() {
    const DROP_EVERY_PACKET: SockFilter = SockFilter::new(0x06, 0, 0, 0);
    let hub = lone_hub(&IMPATIENT).await;
    let room = hub.room(json!({})).await;
    let mut sessions = join_all((0..5).map(|_| Session::following(&hub, &room.owner, &room, json!({})))).await;
    for session in &mut sessions[1..] {
        SockRef::from(&*stream(session)).attach_filter(&[DROP_EVERY_PACKET]).unwrap();
    }
    until_connections(&hub, 1).await;
    let seq = room.owner.post(&room, "to whoever is left").await.seq();
    assert_eq!(sessions[0].log_until(&room, seq).await.texts(), ["to whoever is left"]);
}

#[tokio::test]
async fn a_message_that_crawls_is_cut_off() {
    const TRY_LATER: [u8; 4] = [0x88, 2, 0x03, 0xf5];
    let hub = lone_hub(&IMPATIENT).await;
    let in_one_frame = frame_head(0x81, 100_000);
    let in_fragments = [&[0x01, 0x81, 0, 0, 0, 0, b'x'][..], &frame_head(0x00, 100_000)].concat();
    let crawl_after = async |start: Vec<u8>| {
        let mut session = Session::of(&hub, &Member::new()).await;
        stream(&mut session).write_all(&start).await.unwrap();
        assert!(crawl(stream(&mut session)).await.ends_with(&TRY_LATER));
    };
    join_all([in_one_frame, in_fragments].map(crawl_after)).await;
}

#[tokio::test]
async fn a_pong_that_comes_in_two_parts_leaves_nothing_unfinished() {
    let hub = lone_hub(&["--ping-seconds", "1", "--stall-seconds", "4"]).await;
    let room = hub.room(json!({})).await;
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;
    for part in [&[0x8a, 0x80][..], &[0; 4]] {
        stream(&mut session).write_all(part).await.unwrap();
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    until_after(now() + 5).await;
    let seq = room.owner.post(&room, "still subscribed").await.seq();
    session.log_until(&room, seq).await;
}

#[tokio::test]
async fn an_address_holds_only_so_much_of_unfinished_messages() {
    const MEGABYTE: usize = 1_000_000;
    let hub = lone_hub(&[]).await;
    let room = hub.room(json!({})).await;
    let mut sessions = join_all((0..40).map(|_| Session::of(&hub, &room.owner))).await;
    let unfinished = [frame_head(0x81, MEGABYTE as u64 + 1), vec![b' '; MEGABYTE]].concat();
    for session in &mut sessions {
        // The hub may have hung up.
        stream(session).write_all(&unfinished).await.ok();
    }
    eventually("the excess to be closed", async || hub.metric("roomhub_connections").await <= 33.0).await;
    let closings = sessions.iter_mut().map(|session| Box::pin(session.closed()));
    assert_matches!(futures_util::future::select_all(closings).await.0, Some(1013) | None);
    room.owner.post(&room, "a short one is not counted").await.unwrap();

    drop(sessions);
    until_connections(&hub, 0).await;
    let mut session = Session::of(&hub, &room.owner).await;
    session.send(&room.owner.message(&room, &"x".repeat(60_000))).await.unwrap();
}

#[tokio::test]
#[ignore = "waits out the 30 seconds that a body has"]
async fn a_request_that_crawls_is_cut_off() {
    let hub = lone_hub(&[]).await;
    let room = hub.room(json!({})).await;
    let head = format!("POST /rooms/{} HTTP/1.1\r\nhost: hub\r\n", room.id);
    let in_the_head = format!("{head}padding: ");
    let in_a_later_head = format!("GET /rooms HTTP/1.1\r\nhost: hub\r\n\r\n{in_the_head}");
    let in_the_body = format!("{head}content-length: 100000\r\n\r\n");
    let in_a_chunk = format!("{head}transfer-encoding: chunked\r\n\r\nffff\r\n");
    let crawl_after = async |start: String| {
        let mut stream = TcpStream::connect(hub.url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(start.as_bytes()).await.unwrap();
        let said = String::from_utf8(crawl(&mut stream).await).unwrap();
        assert!(said.contains("HTTP/1.1 408"), "{start}: {said}");
    };
    let crawling = join_all([in_the_head, in_a_later_head, in_the_body, in_a_chunk].map(crawl_after));
    tokio::join!(crawling, room.owner.post(&room, "unhindered")).1.unwrap();
}

#[tokio::test]
async fn a_body_that_nobody_wants_is_not_waited_for() {
    let hub = lone_hub(&[]).await;
    let crawl_after = async |framing: &str| {
        let mut stream = TcpStream::connect(hub.url.trim_start_matches("http://")).await.unwrap();
        stream.write_all(format!("GET /rooms HTTP/1.1\r\nhost: hub\r\n{framing}").as_bytes()).await.unwrap();
        assert!(crawl(&mut stream).await.starts_with(b"HTTP/1.1 200"));
    };
    join_all(["content-length: 100000\r\n\r\n", "transfer-encoding: chunked\r\n\r\nffff\r\n"].map(crawl_after)).await;
}

#[tokio::test]
async fn a_connection_may_pipeline_only_a_few_requests_and_send_any_number_in_turn() {
    let hub = lone_hub(&["--post-rate", "0"]).await;
    let answers_to = async |url: &str, batches: usize, size: usize| {
        let mut stream = TcpStream::connect(url.trim_start_matches("http://")).await.unwrap();
        let batch = "GET /nothing HTTP/1.1\r\nhost: hub\r\nx-forwarded-version: HTTP/1.1\r\n\r\n".repeat(size);
        let (mut said, mut chunk) = (String::new(), [0; 4096]);
        for sent in 1..=batches {
            stream.write_all(batch.as_bytes()).await.ok();
            while said.matches("HTTP/1.1 404").count() < sent * size {
                let Ok(length @ 1..) = stream.read(&mut chunk).await else { break };
                said += &String::from_utf8_lossy(&chunk[..length]);
            }
        }
        said.matches("HTTP/1.1 404").count()
    };
    for url in [&hub.url, &hub.admin.url] {
        assert_eq!(within_deadline("answers", answers_to(url, 40, 7)).await, 280);
        assert!(within_deadline("the hub to hang up", answers_to(url, 1, 1000)).await < 1000);
    }
}

#[tokio::test]
async fn everyone_reconnects_at_once_and_loses_nothing() {
    let mut hub = Hub::start().await;
    let room = hub.room(json!({"history": "all"})).await;
    let members = join_all((0..40).map(|_| room.add("member"))).await;
    let mut cursors = Vec::new();
    for number in 0..5 {
        cursors.push(room.owner.post(&room, &number.to_string()).await.seq());
    }
    hub.restart().await;
    let come_back = async |(member, (seen, cursor)): (&Member, (usize, &u64))| {
        let mut session = Session::following(&hub, member, &room, json!({"after": cursor})).await;
        let log = session.log_until(&room, cursors[4] + 1).await;
        assert_eq!(log.texts(), ["0", "1", "2", "3", "4", "meanwhile"][seen + 1..]);
    };
    let everyone = join_all(members.iter().zip(cursors.iter().enumerate().cycle()).map(come_back));
    tokio::join!(everyone, room.owner.post(&room, "meanwhile")).1.unwrap();
}
