//! A hub with too few file descriptors.

use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;
use tokio::io::AsyncReadExt as _;
use tokio::net::TcpStream;

use crate::lone_hub;
use crate::support::*;

fn limit_files(hub: &Hub, files: Option<u64>) {
    let limit = Rlimit { current: files, maximum: getrlimit(Resource::Nofile).maximum };
    prlimit(Pid::from_raw(hub.pid() as i32), Resource::Nofile, limit).unwrap();
}

/// Enough for about a hundred members, beside what the hub keeps back.
fn few_files() -> u64 {
    256 + 6 * std::thread::available_parallelism().unwrap().get() as u64
}

#[tokio::test]
async fn members_never_get_the_descriptors_that_the_hub_needs() {
    let hub = lone_hub(&["--post-rate", "0"]).await;
    let (room, sleeping) = (hub.room(json!({})).await, hub.room(json!({})).await);
    let mut session = Session::of(&hub, &sleeping.owner).await;
    limit_files(&hub, Some(few_files()));

    let mut crowd = Vec::new();
    // The hub may count an earlier connection a moment longer, so it is full only once it has refused several.
    for _ in 0..few_files() {
        let Some(mut other) = Session::try_connect(&hub.url).await else { continue };
        other.call("session/auth", other.login(&room.owner, &hub.url)).await.unwrap();
        crowd.push(other);
    }
    assert!((50..few_files() - 100).contains(&(crowd.len() as u64)), "{}", crowd.len());
    let mut told = String::new();
    let mut turned_away = TcpStream::connect(hub.url.trim_start_matches("http://")).await.unwrap();
    within_deadline("a refusal", turned_away.read_to_string(&mut told)).await.unwrap();
    assert!(["HTTP/1.1 429", "retry-after: 2", "open files"].iter().all(|words| told.contains(words)), "{told}");

    session.send(&sleeping.owner.message(&sleeping, "the store can still load a room")).await.unwrap();
    assert_eq!(hub.admin.get("/readyz").await.status, 200);
    assert!(!hub.log().contains("cannot accept"));
    crowd.clear();
    eventually("room for another", async || Session::try_connect(&hub.url).await.is_some()).await;
}

#[tokio::test]
async fn one_address_cannot_fill_the_hub_with_silent_connections() {
    let hub = lone_hub(&[]).await;
    limit_files(&hub, Some(few_files()));
    let mut silent = Vec::new();
    for _ in 0..few_files() {
        let socket = tokio::net::TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.2:0".parse().unwrap()).unwrap();
        silent.push(socket.connect(hub.url.trim_start_matches("http://").parse().unwrap()).await.unwrap());
    }
    get(&format!("{}/rooms", hub.url)).await.json(200);
    assert!(hub.metric("roomhub_refusals_total").await > 0.0);
}

#[tokio::test]
async fn with_no_descriptor_left_the_hub_serves_whom_it_has_without_spinning_and_recovers() {
    let hub = lone_hub(&[]).await;
    let room = hub.room(json!({})).await;
    let mut session = Session::following(&hub, &room.owner, &room, json!({})).await;
    limit_files(&hub, Some(0));
    let busy_ticks = || {
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", hub.pid())).unwrap();
        stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2).flat_map(str::parse::<u64>).sum::<u64>()
    };

    let meanwhile = async {
        eventually("a complaint", async || hub.log().contains("cannot accept")).await;
        let before = busy_ticks();
        tokio::time::sleep(Duration::from_secs(2)).await;
        assert!(busy_ticks() - before < rustix::param::clock_ticks_per_second() / 2);
        let seq = session.send(&room.owner.message(&room, "still stored")).await.seq();
        assert_eq!(session.log_until(&room, seq).await.texts(), ["still stored"]);
        limit_files(&hub, getrlimit(Resource::Nofile).maximum);
    };
    let health = async {
        eventually("a complaint", async || hub.log().contains("cannot accept")).await;
        hub.admin.get("/readyz").await.status
    };
    let (kept_waiting, (), health) = tokio::join!(room.owner.post(&room, "from the backlog"), meanwhile, health);
    assert_eq!((kept_waiting.reason(), health), ("ok", 200));
    assert_eq!(hub.log().matches("cannot accept").count(), 1);
}
