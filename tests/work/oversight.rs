//! No plan changes without an admin's review.

use serde_json::{Value, json};

use crate::crew::{Crew, plan, workspace};
use crate::support::*;

#[tokio::test]
async fn a_request_that_alters_any_part_of_the_plan_waits_for_review() {
    let hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    let package = crew.hand(&crew.coder, "DELEGATE", "work", json!({})).await;
    let ask = async |plan: Value| {
        crew.ask(&crew.coder, &package, "NEED_INFO", "language", json!({"plan": plan})).await.unwrap()
    };
    assert_eq!(ask(plan(false)).await["status"], "resolved");
    let mut admin = Session::following(&hub, &crew.lead, &crew.room, json!({"form": "envelope"})).await;
    let mut waiting = Vec::new();
    for change in ["objective", "scope", "acceptance", "architecture"].map(|field| json!({field: "another"})) {
        waiting.push(ask(change).await);
    }
    waiting.push(ask(plan(true)).await);
    assert!(waiting.iter().all(|asked| asked["status"] == "needs_review" && asked["package"].is_null()));
    assert!(text_of(&admin.delivery(&crew.room, &crew.lead).await).contains("waits for an admin's review"));
    assert_eq!(crew.tree().await["plan"], plan(false));

    let review = async |who, asked: &Value, approve| {
        crew.act(who, "review", json!({"request": asked["request"], "approve": approve, "note": "because"})).await
    };
    review(&crew.coder, &waiting[1], true).await.refused("forbidden");
    assert_has(&review(&crew.lead, &waiting[1], true).await.unwrap(), json!({"status": "resolved", "via": "state"}));
    review(&crew.lead, &waiting[0], false).await.unwrap();
    review(&crew.lead, &waiting[0], true).await.refused("conflict");
    assert_has(&ask(json!({"objective": "another"})).await, json!({"status": "rejected", "note": "because"}));
    let tree = crew.tree().await;
    assert_eq!(tree["plan"], merged(plan(false), &json!({"scope": "another"})));
    assert_eq!(each(&tree["attention"], "needs"), json!(["review", "review", "review"]));
}

#[tokio::test]
async fn forbidding_side_effects_later_does_not_vouch_for_work_that_began_before() {
    let hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await.on(json!({"plan": plan(true)})).await;
    let safer = json!({"plan": {"side_effects": false}, "workspace": workspace("one")});
    let asked = crew.ask(&crew.lead, "p1", "DELEGATE", "work", safer).await.unwrap();
    let approved = crew.act(&crew.lead, "review", json!({"request": asked["request"], "approve": true})).await.unwrap();
    assert_has(&approved, json!({"status": "pending", "package": "p2"}));
    crew.claim(&crew.coder, json!({"workspace": workspace("one")})).await;

    let resume = async |who, package| {
        crew.act(who, "resume", json!({"package": package, "workspace": workspace("one")})).await.unwrap()["status"]
            .take()
    };
    assert_eq!(resume(&crew.coder, "p2").await, "resumed");
    crew.complete(&crew.coder, "p2", json!("done")).await.unwrap();
    assert_eq!(resume(&crew.lead, "p1").await, "intervention");
}
