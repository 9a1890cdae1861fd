//! What takes minutes, hours or days, mostly shown by starting the hub again with its clock set ahead.

use std::time::Duration;

use futures_util::StreamExt as _;
use serde_json::{Value, json};

use crate::support::*;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;

/// A hub whose clock is `ahead` seconds fast.
struct Later {
    hub: Hub,
    ahead: i64,
    faked_pid: u32,
}

impl Later {
    async fn start(flags: &[&str]) -> Self {
        Self { hub: Hub::with(flags).await, ahead: 0, faked_pid: 0 }
    }

    async fn skip(&mut self, seconds: i64) {
        self.ahead += seconds;
        self.hub.terminate().await;
        for (variable, value) in clock_ahead(self.ahead) {
            self.hub.set_env(variable, value);
        }
        self.hub.run().await;
        self.faked_pid = self.hub.pid();
        assert!(!self.hub.log().contains("cannot be preloaded"), "libfaketime is installed");
    }

    /// Sends `message` dated by the hub's clock.
    async fn send(&self, room: &Room, message: &Message) -> Verdict {
        room.call(Message { timestamp: now() + self.ahead, ..message.clone() }.request()).await
    }
}

impl Drop for Later {
    /// libfaketime leaves these behind when its process is killed.
    fn drop(&mut self) {
        for name in ["faketime_shm", "sem.faketime_sem"] {
            let _ = std::fs::remove_file(format!("/dev/shm/{name}_{}", self.faked_pid));
        }
    }
}

async fn route_of(agent: &Agent) -> Value {
    agent.room.admin.get(&format!("/members/{}/route", agent.member.did)).await.json(200)["route"].take()
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_id_is_remembered_for_ten_minutes() {
    let mut later = Later::start(&[]).await;
    let room = later.hub.room(json!({})).await;
    let messages = [room.owner.message(&room, "hello"), room.owner.operation(&room, "invite", json!({}))];
    for (seconds, reason) in [(1, "ok"), (540, "duplicate"), (61, "ok")] {
        later.skip(seconds).await;
        for message in &messages {
            assert_eq!(later.send(&room, message).await.reason(), reason, "after {} s", later.ahead);
        }
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn the_loop_guard_counts_however_slowly_and_lets_go_five_minutes_after_it_stops() {
    let mut later = Later::start(&["--loop-limit", "2"]).await;
    let room = later.hub.room(json!({})).await;
    let mut speakers = [room.add("member").await, room.add("member").await];
    room.owner.post(&room, "go ahead").await.unwrap();
    for (seconds, reasons) in
        [(1, &["ok"][..]), (DAY, &["ok", "loop_guard"]), (240, &["loop_guard"]), (61, &["ok", "ok", "loop_guard"])]
    {
        later.skip(seconds).await;
        for reason in reasons {
            let answer = later.send(&room, &speakers[0].message(&room, "beep").with(json!({"auto": true}))).await;
            assert_eq!(answer.reason(), *reason, "after {} s", later.ahead);
            if answer.is_ok() {
                speakers.reverse();
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_route_that_fails_for_three_days_is_paused_with_its_cursor_until_it_is_set_again() {
    let mut later = Later::start(&ALLOW_LOOPBACK).await;
    let room = later.hub.room(json!({})).await;
    let mut agent = Agent::proven(&room).await;
    agent.endpoint.go_down().await;
    room.owner.post(&room, "owed").await.unwrap();
    agent.until_status("state", json!("failing")).await;

    later.skip(3 * DAY - HOUR).await;
    agent.endpoint.come_up();
    for _ in 0..2 {
        agent.endpoint.next().await.respond(500, &[], "").await;
    }
    agent.endpoint.go_down().await;
    later.skip(HOUR).await;
    eventually("the pause", async || route_of(&agent).await["state"] == "paused").await;

    agent.endpoint.come_up();
    let route = agent.member.operation(&room, "route", json!({"route": {"url": agent.endpoint.url}}));
    later.send(&room, &route).await.unwrap();
    assert_eq!(text_of(&agent.endpoint.next().await.json()["params"]["message"]), "owed");
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn a_message_whose_id_the_endpoint_had_spent_is_tried_again_after_ten_minutes() {
    let mut later = Later::start(&ALLOW_LOOPBACK).await;
    let room = later.hub.room(json!({})).await;
    let mut agent = Agent::proven(&room).await;
    room.owner.post(&room, "owed").await.unwrap();
    agent.endpoint.next().await.refuse(-32002, json!("duplicate messageId")).await;
    agent.until_status("state", json!("failing")).await;
    later.skip(660).await;
    assert_eq!(text_of(&agent.endpoint.next().await.json()["params"]["message"]), "owed");
}

#[tokio::test]
#[ignore = "needs libfaketime"]
async fn an_ephemeral_room_lasts_an_idle_day_and_waits_an_hour_at_most_for_pushes() {
    let mut later = Later::start(&ALLOW_LOOPBACK).await;
    let idle = later.hub.room(json!({"preset": "temporary"})).await;
    let owing = later.hub.room(json!({"preset": "temporary"})).await;
    let mut agent = Agent::join(&owing).await;
    agent.endpoint.go_down().await;
    owing.owner.op(&owing, "close", json!({})).await.unwrap();

    later.skip(HOUR).await;
    later.hub.until_erased(&owing).await;
    later.skip(DAY - 2 * HOUR).await;
    later.send(&idle, &idle.owner.operation(&idle, "members", json!({}))).await.unwrap();
    later.skip(HOUR).await;
    later.hub.until_erased(&idle).await;
}

#[tokio::test]
#[ignore = "takes a minute"]
async fn an_agent_may_think_for_a_minute_and_a_quiet_connection_is_pinged_meanwhile() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let mut agent = Agent::join(&room).await;
    let mut quiet = Session::of(&hub, &room.owner).await;
    for text in ["think about it", "next"] {
        room.owner.post(&room, text).await.unwrap();
    }
    let push = agent.endpoint.next().await;
    let mut pings = 0;
    let answering_pings = async {
        while quiet.socket.next().await.unwrap().unwrap().is_ping() {
            pings += 1;
        }
    };
    tokio::time::timeout(Duration::from_secs(61), answering_pings).await.expect_err("only pings come");
    assert!(pings > 0);
    push.accept().await;
    assert_eq!(agent.take().await, "next");
}
