//! A missed `due` is reported once, and changes nothing.

use serde_json::{Value, json};

use crate::crew::Crew;
use crate::support::*;

async fn timeouts(crew: &Crew) -> Vec<Value> {
    let log = crew.room.log().await;
    (1..=log.seq()).map(|seq| log.entry(seq).clone()).filter(|entry| entry["kind"] == "timeout").collect()
}

/// Returns once the hub has looked for deadlines that passed before now.
async fn outwait_deadlines(hub: &Hub) {
    let clock = Crew::gather(hub, json!({})).await;
    clock.propose("tick", json!({"due": now() + 1})).await.unwrap();
    eventually("a timeout", async || clock.flow("tick").await["timed_out"] == true).await;
}

#[tokio::test]
async fn a_sleeping_room_reports_a_deadline_once_also_across_restarts() {
    let mut hub = Hub::with(&["--room-idle-seconds", "1", "--post-rate", "0"]).await;
    let crew = Crew::gather(&hub, json!({})).await;
    let mut session = Session::following(&hub, &crew.coder, &crew.room, json!({"form": "envelope"})).await;
    let due = now() + 4;
    crew.propose("lunch", json!({"due": due, "on_timeout": "cancel"})).await.unwrap();
    session.delivery(&crew.room, &crew.coder).await;
    let notice = session.delivery(&crew.room, &crew.coder).await;
    let entry = &notice["metadata"]["group"]["event"];
    assert_has(entry, json!({"kind": "timeout", "flow": "lunch", "due": due, "on_timeout": "cancel", "by": null}));
    assert!(number(&entry["at"]) >= due as u64 * 1000);

    hub.restart().await;
    crew.answer(&crew.coder, Some("lunch"), json!({"type": "counter", "due": due, "on_timeout": "hold"})).await;
    outwait_deadlines(&hub).await;
    assert_eq!(timeouts(&crew).await.len(), 1);
    assert_has(&crew.flows().await[0], json!({"status": "open", "due": due, "on_timeout": "hold", "timed_out": true}));
}

#[tokio::test]
async fn a_deadline_that_passed_while_the_hub_was_down_is_reported_before_a_late_turn() {
    let mut hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await;
    let due = now() + 2;
    for id in ["answered late", "never answered"] {
        crew.propose(id, json!({"due": due})).await.unwrap();
    }
    hub.kill().await;
    until_after(due).await;
    hub.run().await;
    let late = crew.answer(&crew.coder, Some("answered late"), json!({"type": "accept"})).await;
    outwait_deadlines(&hub).await;
    let timeouts = timeouts(&crew).await;
    let of_late = timeouts.iter().find(|entry| entry["flow"] == "answered late").unwrap();
    assert!(timeouts.len() == 2 && number(&of_late["seq"]) < late);
    assert_eq!(each(&crew.flows().await, "status"), json!(["open", "agreed"]));
}

#[tokio::test]
async fn moving_on_ends_a_deadline_and_a_closed_room_reports_none() {
    let hub = Hub::start().await;
    let [moved, closed] = [Crew::gather(&hub, json!({})).await, Crew::gather(&hub, json!({})).await];
    let due = now() + 3600;
    for crew in [&moved, &closed] {
        crew.propose("lunch", json!({"due": due})).await.unwrap();
    }
    moved.answer(&moved.lead, Some("lunch"), json!({"type": "accept", "due": 1})).await;
    assert_eq!(moved.flow("lunch").await["due"], due, "a turn that moves nothing sets nothing");
    moved.answer(&moved.coder, Some("lunch"), json!({"type": "accept"})).await;
    assert_eq!(moved.flow("lunch").await["due"], Value::Null);

    closed.lead.op(&closed.room, "close", json!({})).await.unwrap();
    assert_eq!(hub.store.execute("UPDATE flows SET due_at = 1 WHERE due_at IS NOT NULL").await, 1);
    eventually("no deadline", async || hub.store.count("SELECT COUNT(due_at) FROM flows").await == 0).await;
    assert_eq!(closed.room.log().await.last()["kind"], "closed");
}
