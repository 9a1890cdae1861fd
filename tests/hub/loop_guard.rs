//! Programs that answer each other are stopped, and one program's reports are not.

use serde_json::json;

use crate::support::*;

async fn auto_post(room: &Room, speaker: &Member) -> Verdict {
    room.send(&speaker.message(room, "beep").with(json!({"auto": true}))).await
}

/// Two programs that take turns. The owner's unmarked post comes first, so that each of theirs changes the speaker.
struct Exchange {
    room: Room,
    speakers: [Member; 2],
}

impl Exchange {
    async fn new(hub: &Hub) -> Self {
        let room = hub.room(json!({})).await;
        let speakers = [room.add("member").await, room.add("member").await];
        room.owner.post(&room, "go ahead").await.unwrap();
        Self { room, speakers }
    }

    async fn turn(&mut self) -> Verdict {
        let outcome = auto_post(&self.room, &self.speakers[0]).await?;
        self.speakers.reverse();
        Ok(outcome)
    }

    async fn turns(&mut self, count: usize) {
        for _ in 0..count {
            self.turn().await.unwrap();
        }
    }

    async fn turns_until_stopped(&mut self) -> usize {
        let (turns, refusal) = until_refused(async || self.turn().await).await;
        refusal.refused("loop_guard");
        turns
    }
}

#[tokio::test]
async fn fifty_automatic_turns_are_allowed_and_fifty_more_after_an_unmarked_post() {
    let hub = Hub::start().await;
    let mut exchange = Exchange::new(&hub).await;
    let room = exchange.room.clone();
    for _ in 0..2 {
        assert_eq!(exchange.turns_until_stopped().await, 50);
        let log = room.log().await;
        for speaker in exchange.speakers.iter().chain([&room.owner]) {
            auto_post(&room, speaker).await.refused("loop_guard");
        }
        assert_eq!(room.log().await, log, "a refusal is no message in the room");
        room.send(&room.owner.message(&room, "carry on").with(json!({"auto": false}))).await.unwrap();
    }
}

#[tokio::test]
async fn a_run_by_one_speaker_and_other_entries_neither_count_nor_reset() {
    let hub = Hub::with(&["--loop-limit", "4"]).await;
    let mut exchange = Exchange::new(&hub).await;
    exchange.turns(2).await;
    for _ in 0..10 {
        auto_post(&exchange.room, &exchange.speakers[1]).await.unwrap();
    }
    exchange.room.add("member").await;
    assert_eq!(exchange.turns_until_stopped().await, 2);
    exchange.speakers[0].op(&exchange.room, "profile", json!({"name": "Innocent"})).await.unwrap();
    assert_eq!(exchange.turns_until_stopped().await, 0);
}

#[tokio::test]
async fn the_count_and_the_stop_outlast_sleep_and_a_crash() {
    let mut hub = Hub::with(&["--loop-limit", "4", "--room-idle-seconds", "1"]).await;
    let mut exchange = Exchange::new(&hub).await;
    exchange.turns(1).await;
    hub.until_rooms_sleep().await;
    exchange.turns(1).await;
    hub.restart().await;
    auto_post(&exchange.room, &exchange.speakers[1]).await.unwrap();
    assert_eq!(exchange.turns_until_stopped().await, 2);
    hub.restart().await;
    assert_eq!(exchange.turns_until_stopped().await, 0);
}

#[tokio::test]
async fn an_owner_sets_the_limit_either_way() {
    let hub = Hub::with(&["--loop-limit", "4"]).await;
    let with_limit = async |limit| {
        let exchange = Exchange::new(&hub).await;
        exchange.room.owner.op(&exchange.room, "configure", json!({"loop_limit": limit})).await.unwrap();
        exchange
    };
    for limit in [2, 6] {
        assert_eq!(with_limit(limit).await.turns_until_stopped().await, limit);
    }
    with_limit(0).await.turns(10).await;
}

#[tokio::test]
async fn rate_zero_turns_the_guard_off() {
    let hub = Hub::with(&["--post-rate", "0", "--loop-limit", "2"]).await;
    Exchange::new(&hub).await.turns(10).await;
}
