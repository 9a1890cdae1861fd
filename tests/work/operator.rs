//! The admin API's view of flows, memory and missions.

use serde_json::json;

use crate::crew::{Crew, plan};
use crate::support::*;

#[tokio::test]
async fn the_operator_sees_what_members_see_and_can_do_what_an_admin_can() {
    let hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await;
    let admin = crew.room.admin.clone();
    crew.propose("lunch", json!({"goal": "Eat"})).await.unwrap();
    assert_eq!(admin.get("/flows?flow=lunch").await.json(200)["items"], crew.flows().await);
    admin.put("/memory", json!({"key": "a/b", "value": [1]})).await.json(200);
    assert_eq!(admin.get("/memory?key=a%2Fb").await.json(200), json!({"value": [1], "version": 1}));

    let created = admin.post("/missions", json!({"plan": plan(false)})).await.json(201);
    let crew = Crew { mission: text(&created["mission"]).into(), ..crew };
    let mission = admin.below(&format!("/missions/{}", crew.mission));
    assert_eq!(crew.claim(&crew.coder, json!({})).await, "p1");
    let asked = crew.ask(&crew.coder, "p1", "NEED_INFO", "a/b", json!({"plan": {"scope": "all"}})).await.unwrap();
    assert_eq!(mission.get("").await.json(200), crew.tree().await);
    assert_has(
        &admin.get("/missions?active=true").await.json(200)["items"][0],
        json!({"id": crew.mission, "attention": 1}),
    );

    let request = format!("/requests/{}", text(&asked["request"]));
    let reviewed = mission.post(&format!("{request}/review"), json!({"approve": true})).await.json(200);
    assert_has(&reviewed, json!({"via": "memory", "answer": null}));
    assert_eq!(mission.get(&request).await.json(200)["answer"], json!([1]));
    mission.post("/packages/p1/intervention", json!({"action": "release"})).await.json(200);
    assert_eq!(mission.get("/packages/p1").await.json(200)["package"]["status"], "open");
    mission.post("/packages/p1/cancellation", json!({})).await.json(200);
    assert_eq!(admin.get("/missions?active=true").await.json(200)["items"], json!([]));

    admin.patch("", json!({"retention_seconds": 1})).await.json(200);
    eventually("pruning", async || mission.get("").await.status == 404).await;
}

#[tokio::test]
async fn a_call_that_was_cut_off_after_its_commit_makes_no_second_mission() {
    let hub = Hub::start().await;
    let room = hub.room(json!({})).await;
    let create = async || {
        let call =
            client().post(format!("{}/v1/rooms/{}/missions", hub.admin.url, room.id)).bearer_auth(&hub.admin.token);
        fetch(call.header("Idempotency-Key", "once").json(&json!({"plan": plan(false)}))).await
    };
    // The first try fails, and leaves the key as a call does that has no answer yet.
    hub.store.execute("ALTER TABLE missions RENAME TO elsewhere").await;
    assert_eq!(create().await.status, 503);
    hub.store.execute("ALTER TABLE elsewhere RENAME TO missions").await;
    hub.store.execute("CREATE TABLE unanswered AS SELECT attempt FROM idempotency_keys").await;
    eventually("the room to load again", async || create().await.status == 201).await;
    let first = create().await.json(201);
    hub.store.execute("UPDATE idempotency_keys SET attempt = (SELECT attempt FROM unanswered)").await;
    assert_eq!(create().await.json(201), first);
    assert_eq!(hub.store.count("SELECT COUNT(*) FROM missions").await, 1);
}
