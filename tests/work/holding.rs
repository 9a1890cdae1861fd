//! Leases, resuming, and the ends of a package.

use serde_json::{Value, json};

use crate::crew::{Crew, plan, workspace};
use crate::support::*;

impl Crew {
    async fn until(&self, package: &str, status: &str) {
        let shown = async || self.act(&self.tester, "show", json!({"package": package})).await.unwrap();
        eventually(status, async || shown().await["package"]["status"] == status).await;
    }

    async fn resume(&self, workspace: Value) -> Value {
        self.act(&self.lead, "resume", json!({"package": "p1", "workspace": workspace})).await.unwrap()
    }
}

#[tokio::test]
async fn a_lapsed_lease_frees_a_package_only_where_there_are_no_side_effects() {
    let mut hub = Hub::start().await;
    let [safe, risky] = [
        Crew::at_work(&hub).await,
        Crew::gather(&hub, json!({})).await.on(json!({"plan": {"objective": "Deploy"}})).await,
    ];
    for crew in [&safe, &risky] {
        crew.ask(&crew.lead, "p1", "DELEGATE", "work", json!({})).await.unwrap();
        assert_eq!(crew.claim(&crew.coder, json!({"lease_seconds": 1})).await, "p2");
    }
    hub.restart().await;
    safe.until("p2", "open").await;
    safe.complete(&safe.coder, "p2", json!("too late")).await.refused("forbidden");
    assert_eq!(safe.claim(&safe.tester, json!({})).await, "p2");

    risky.until("p2", "intervention").await;
    assert_eq!(risky.claim(&risky.tester, json!({})).await, Value::Null);
    risky.complete(&risky.coder, "p2", json!("too late")).await.refused("conflict");
    assert_eq!(risky.tree().await["attention"], json!([{"needs": "intervention", "id": "p2"}]));
    risky.act(&risky.coder, "intervene", json!({"package": "p2", "action": "release"})).await.refused("forbidden");
    risky.act(&risky.lead, "intervene", json!({"package": "p2", "action": "release"})).await.unwrap();
    assert_eq!(risky.claim(&risky.tester, json!({})).await, "p2");
}

#[tokio::test]
async fn a_lease_is_renewed_and_stands_still_while_its_holder_waits() {
    let hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    let package = crew.hand(&crew.coder, "DELEGATE", "work", json!({})).await;
    let renew =
        async |who, seconds: u32| crew.act(who, "renew", json!({"package": package, "lease_seconds": seconds})).await;
    assert!(number(&renew(&crew.coder, 7200).await.unwrap()["lease_until"]) as i64 > now() + 7000);
    renew(&crew.tester, 60).await.refused("forbidden");
    renew(&crew.coder, 100_000).await.refused("invalid_params");

    crew.ask(&crew.coder, &package, "NEED_INFO", "a fact", json!({})).await.unwrap();
    assert_has(&crew.package(&package).await, json!({"status": "waiting", "lease_until": null}));
    crew.complete(&crew.coder, &package, json!("guessed")).await.refused("conflict");
    crew.claim(&crew.tester, json!({})).await;
    crew.complete(&crew.tester, "p3", json!(42)).await.unwrap();
    assert!(number(&crew.package(&package).await["lease_until"]) as i64 > now() + 7000);
}

#[tokio::test]
async fn leased_work_keeps_an_ephemeral_room_and_all_of_it_is_erased_with_it() {
    let hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({"preset": "temporary"})).await.on(json!({"plan": plan(false)})).await;
    let package = crew.hand(&crew.coder, "DELEGATE", "work", json!({})).await;
    crew.propose("lunch", json!({})).await.unwrap();
    crew.lead.op(&crew.room, "memory.put", json!({"key": "k", "value": 1})).await.unwrap();
    crew.lead.op(&crew.room, "configure", json!({"ttl_seconds": 1})).await.unwrap();
    until_after(now() + 3).await;
    crew.complete(&crew.coder, &package, json!("done")).await.unwrap();
    hub.until_erased(&crew.room).await;
    for table in ["flows", "turns", "missions", "mission_parts", "memory"] {
        eventually(table, async || hub.store.count(&format!("SELECT COUNT(*) FROM {table}")).await == 0).await;
    }
}

#[tokio::test]
async fn resuming_with_proof_gives_a_capsule_of_answers_and_receipts() {
    let mut hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    let package = crew.hand(&crew.coder, "NEED_INFO", "grammar", json!({"workspace": workspace("one")})).await;
    crew.ask(&crew.lead, "p1", "NEED_INFO", "language", json!({})).await.unwrap();
    assert_eq!(crew.resume(workspace("one")).await, json!({"status": "waiting"}));
    let done = json!({"package": package, "result": "LL(1)", "artifacts": {"table": [1, 2]}});
    let receipt = crew.act(&crew.coder, "complete", done).await.unwrap()["receipt"].take();
    hub.restart().await;

    let arguments = json!({"mission": crew.mission, "package": "p1", "workspace": workspace("one")});
    crew.coder.op(&crew.room, "mission.resume", arguments.clone()).await.refused("forbidden");
    let resume = crew.lead.operation(&crew.room, "mission.resume", arguments);
    let capsule = crew.room.send(&resume).await.unwrap()["capsule"].take();
    assert_has(&capsule, json!({"plan": plan(false), "receipts": [receipt], "artifacts": {"table": [1, 2]}}));
    assert_eq!(
        (each(&capsule["answers"], "answer"), &capsule["package"]["runs"]),
        (json!(["LL(1)", "Rust"]), &json!(2))
    );
    assert_eq!(crew.room.send(&resume).await.refused("duplicate")["outcome"], json!({"status": "resumed"}));
    crew.complete(&crew.lead, "p1", json!("shipped")).await.unwrap();
    assert_eq!(crew.tree().await["status"], "completed");
}

#[tokio::test]
async fn without_positive_proof_resuming_waits_for_an_admin() {
    let hub = Hub::unlimited().await;
    let (whole, with) = (workspace("one"), |changes: Value| merged(workspace("one"), &changes));
    for (side_effects, before, after, cause) in [
        (true, whole.clone(), whole.clone(), "unsafe"),
        (false, whole.clone(), workspace("two"), "unproven"),
        (false, whole.clone(), with(json!({"head": "decade"})), "unproven"),
        (false, whole.clone(), with(json!({"fingerprint": "another"})), "unproven"),
        (false, whole.clone(), Value::Null, "unproven"),
        (false, Value::Null, whole.clone(), "unproven"),
        (false, Value::Null, Value::Null, "unproven"),
        (false, workspace(""), workspace(""), "unproven"),
        (false, with(json!({"head": null})), with(json!({"head": null})), "unproven"),
    ] {
        let mission = json!({"plan": plan(side_effects), "workspace": whole});
        let crew = Crew::gather(&hub, json!({})).await.on(mission).await;
        let package = crew.hand(&crew.coder, "NEED_INFO", "grammar", json!({"workspace": before})).await;
        crew.complete(&crew.coder, &package, json!("LL(1)")).await.unwrap();
        for workspace in [&after, &before] {
            assert_eq!(crew.resume(workspace.clone()).await, json!({"status": "intervention", "cause": cause}));
        }
        crew.complete(&crew.lead, "p1", json!("regardless")).await.refused("conflict");
        crew.act(&crew.lead, "intervene", json!({"package": "p1", "action": "resume"})).await.unwrap();
        assert_eq!(crew.resume(after).await["status"], "resumed");
        assert_eq!(crew.resume(workspace("three")).await["status"], "intervention", "leave is given once");
    }
}

#[tokio::test]
async fn failing_or_cancelling_ends_a_package_with_all_that_it_asked_for() {
    let hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    for (key, verb, who, status) in [("a", "fail", &crew.coder, "failed"), ("b", "cancel", &crew.lead, "cancelled")] {
        let package = crew.hand(&crew.coder, "DELEGATE", key, json!({})).await;
        let child = crew.ask(&crew.coder, &package, "NEED_INFO", "a fact", json!({})).await.unwrap()["package"].take();
        crew.ask(&crew.coder, &package, "NEED_INFO", "more", json!({"plan": {"scope": "all"}})).await.unwrap();
        crew.act(&crew.tester, verb, json!({"package": package})).await.refused("forbidden");
        crew.act(who, verb, json!({"package": package, "note": "no way"})).await.unwrap();
        assert_eq!(crew.package(text(&child)).await["status"], "cancelled");
        let again = crew.ask(&crew.lead, "p1", "DELEGATE", key, json!({})).await.unwrap();
        assert_has(&again, json!({"status": status, "note": "no way", "package": package}));
    }
    assert_has(&crew.tree().await, json!({"status": "active", "attention": []}));

    let package = crew.hand(&crew.coder, "DELEGATE", "poison", json!({})).await;
    for claims in 1..=5 {
        let released = crew.act(&crew.coder, "fail", json!({"package": package, "release": true})).await.unwrap();
        assert_eq!(released["status"], if claims < 5 { "open" } else { "intervention" });
        crew.claim(&crew.coder, json!({})).await;
    }
    let mut asker = Session::following(&hub, &crew.lead, &crew.room, json!({"form": "envelope"})).await;
    crew.room
        .admin
        .post(&format!("/missions/{}/packages/{package}/cancellation", crew.mission), json!({}))
        .await
        .json(200);
    assert!(text_of(&asker.delivery(&crew.room, &crew.lead).await).contains("which you asked for, is cancelled"));
    crew.act(&crew.coder, "cancel", json!({})).await.refused("forbidden");
    crew.act(&crew.lead, "cancel", json!({})).await.unwrap();
    assert_has(&crew.tree().await, json!({"status": "cancelled", "attention": []}));
    crew.ask(&crew.lead, "p1", "DELEGATE", "after the end", json!({})).await.refused("conflict");
}

#[tokio::test]
async fn an_admins_leave_to_go_on_does_not_cover_a_later_wait() {
    let hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await.on(json!({"plan": plan(true)})).await;
    assert_eq!(crew.resume(Value::Null).await["status"], "intervention");
    crew.act(&crew.lead, "intervene", json!({"package": "p1", "action": "resume"})).await.unwrap();
    let package = crew.hand(&crew.coder, "NEED_INFO", "grammar", json!({})).await;
    crew.complete(&crew.coder, &package, json!("LL(1)")).await.unwrap();
    assert_eq!(crew.resume(Value::Null).await["status"], "intervention");
}

#[tokio::test]
async fn resuming_again_and_again_stops_at_the_tenants_bytes() {
    let hub = Hub::unlimited().await;
    hub.admin.post("/v1/tenants", json!({"id": "acme", "quotas": {"max_bytes": 10_000}})).await.json(201);
    let long = workspace(&"d".repeat(1000));
    let crew =
        Crew::gather(&hub, json!({"tenant": "acme"})).await.on(json!({"plan": plan(false), "workspace": long})).await;
    let resume = async || crew.act(&crew.lead, "resume", json!({"package": "p1", "workspace": long})).await;
    for _ in 0..10 {
        resume().await.ok();
    }
    resume().await.refused("quota_exceeded");
}
