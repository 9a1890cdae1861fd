//! What comes of a request: an answer that is known already, a child package, or a refusal.

use roomhub_protocol::work::mission::WorkReceipt;
use serde_json::{Value, json};

use crate::crew::{Crew, plan, workspace};
use crate::support::*;

#[tokio::test]
async fn a_key_is_looked_up_in_state_then_receipts_then_artifacts_then_memory() {
    let mut hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await.on(json!({"plan": plan(false), "state": {"a": "state"}})).await;
    for key in ["a", "b"] {
        let package = crew.hand(&crew.coder, "DELEGATE", key, json!({})).await;
        let artifacts = json!({"a": "artifact", "b": "artifact", "c": "artifact"});
        let done = json!({"package": package, "result": "receipt", "artifacts": artifacts});
        crew.act(&crew.coder, "complete", done).await.unwrap();
    }
    for key in ["a", "b", "c", "d"] {
        crew.coder.op(&crew.room, "memory.put", json!({"key": key, "value": "memory"})).await.unwrap();
    }
    hub.restart().await;
    for (key, via) in [("a", "state"), ("b", "receipt"), ("c", "artifact"), ("d", "memory")] {
        for kind in ["NEED_INFO", "artifact-request"] {
            let answer = crew.ask(&crew.lead, "p1", kind, key, json!({})).await.unwrap();
            assert_has(&answer, json!({"status": "resolved", "via": via, "answer": via}));
        }
    }
    assert_has(
        &crew.ask(&crew.lead, "p1", "NEED_INFO", "e", json!({})).await.unwrap(),
        json!({"status": "pending", "package": "p4"}),
    );
    assert_eq!(crew.tree().await["packages"].as_array().unwrap().len(), 4);
    assert_eq!(hub.metric(r#"roomhub_mission_requests_total{outcome="artifact"}"#).await, 2.0);
}

#[tokio::test]
async fn only_a_receipt_for_the_same_kind_detail_and_workspace_answers_a_review_or_a_delegation() {
    let hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    crew.coder.op(&crew.room, "memory.put", json!({"key": "language", "value": "approved"})).await.unwrap();
    let asked = json!({"detail": {"strict": true}, "workspace": workspace("one")});
    let review = crew.hand(&crew.tester, "REVIEW_REQUEST", "language", asked.clone()).await;
    crew.complete(&crew.tester, &review, json!("fine")).await.unwrap();

    let helper = crew.hand(&crew.coder, "DELEGATE", "help", json!({})).await;
    let ask = async |kind, changes: Value| {
        crew.ask(&crew.coder, &helper, kind, "language", merged(asked.clone(), &changes)).await.unwrap()
    };
    assert_has(&ask("REVIEW_REQUEST", json!({})).await, json!({"via": "receipt", "answer": "fine", "package": review}));
    for (kind, changes) in [
        ("DELEGATE", json!({})),
        ("REVIEW_REQUEST", json!({"detail": {"strict": false}})),
        ("REVIEW_REQUEST", json!({"workspace": workspace("two")})),
        ("REVIEW_REQUEST", json!({"workspace": null})),
    ] {
        assert_eq!(ask(kind, changes).await["status"], "pending");
    }

    let own = crew.hand(&crew.tester, "DELEGATE", "more help", json!({})).await;
    let of_their_own_review = crew.ask(&crew.tester, &own, "REVIEW_REQUEST", "language", asked).await.unwrap();
    assert_eq!(of_their_own_review["status"], "pending");
}

#[tokio::test]
async fn a_review_is_not_for_its_asker_or_an_author_even_when_it_is_handed_on() {
    let hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    let (named, outsider) = (crew.room.add("member").await, crew.room.add("member").await);
    let work = crew.hand(&crew.coder, "DELEGATE", "build", json!({})).await;
    let done = json!({"package": work, "result": "built", "artifacts": {"parser.rs": "https://example.com/1"}});
    crew.act(&crew.coder, "complete", done).await.unwrap();

    for key in ["parser.rs", "build", &work] {
        let asked = crew.ask(&crew.lead, "p1", "REVIEW_REQUEST", key, json!({"authors": [named.did]})).await.unwrap();
        for barred in [&crew.lead, &crew.coder, &named] {
            assert_eq!(crew.claim(barred, json!({})).await, Value::Null, "{key}");
        }
        assert_eq!(crew.claim(&crew.tester, json!({})).await, asked["package"]);
    }
    let handed_on = crew.ask(&crew.tester, "p3", "DELEGATE", "do it for me", json!({})).await.unwrap();
    assert_eq!(crew.claim(&crew.coder, json!({})).await, Value::Null);
    assert_eq!(crew.claim(&outsider, json!({})).await, handed_on["package"]);
    let question = crew.ask(&crew.tester, "p3", "NEED_INFO", "why this way", json!({})).await.unwrap();
    assert_eq!(crew.claim(&crew.coder, json!({})).await, question["package"]);
}

#[tokio::test]
async fn a_child_is_recorded_offered_to_those_who_fit_and_closed_with_a_signed_receipt() {
    let hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    crew.coder.op(&crew.room, "profile", json!({"capabilities": ["Rust", "git"]})).await.unwrap();
    let listen = async |member| Session::following(&hub, member, &crew.room, json!({"form": "envelope"})).await;
    let (mut lead, mut coder, mut tester) =
        (listen(&crew.lead).await, listen(&crew.coder).await, listen(&crew.tester).await);

    let needs = |capability| json!({"capabilities": [capability], "prefer": "big-model", "detail": "fast, please"});
    let asked = crew.ask(&crew.lead, "p1", "ARTIFACT_REQUEST", "lexer", needs("rust")).await.unwrap();
    assert!(text_of(&coder.delivery(&crew.room, &crew.coder).await).contains("p2 fits your profile"));
    assert_eq!(crew.ask(&crew.lead, "p1", "DELEGATE", "proof", needs("lean")).await.unwrap()["unstaffed"], true);
    assert!(text_of(&lead.delivery(&crew.room, &crew.lead).await).contains("no member's profile fits package p3"));
    assert_eq!(crew.tree().await["attention"], json!([{"needs": "staff", "id": "p3"}]));

    assert_eq!(crew.claim(&crew.tester, json!({"capabilities": ["python"]})).await, Value::Null);
    let claimed = crew.act(&crew.coder, "claim", json!({"provider": "small-model"})).await.unwrap();
    assert_has(
        &claimed,
        json!({"package": "p2", "kind": "ARTIFACT_REQUEST", "key": "lexer", "detail": "fast, please"}),
    );
    assert!(number(&claimed["lease_until"]) as i64 > now() + 500);
    crew.complete(&crew.tester, "p2", json!("stolen")).await.refused("forbidden");
    let outcome = crew.complete(&crew.coder, "p2", json!({"lines": 120.5})).await.unwrap();
    let receipt: WorkReceipt = serde_json::from_value(outcome["receipt"].clone()).unwrap();
    receipt.verify(crew.room.did).unwrap();
    assert!(WorkReceipt { by: crew.tester.did, ..receipt }.verify(crew.room.did).is_err());
    let hash = sha256(r#"{"lines":120.5}"#);
    assert_has(&outcome["receipt"], json!({"by": crew.coder.did, "request": asked["request"], "result_hash": hash}));
    assert_eq!(crew.complete(&crew.coder, "p2", json!({"lines": 120.5})).await, Ok(outcome));
    crew.complete(&crew.coder, "p2", json!("second thoughts")).await.refused("conflict");

    assert!(text_of(&lead.delivery(&crew.room, &crew.lead).await).contains("p2, which you asked for, is completed"));
    let recorded =
        json!({"source": "p1", "requested_by": crew.lead.did, "capabilities": ["rust"], "prefer": "big-model"});
    assert_has(&crew.package("p2").await, merged(recorded, &json!({"provider": "small-model", "status": "completed"})));
    let request = crew.act(&crew.tester, "show", json!({"request": asked["request"]})).await.unwrap();
    assert_has(&request, json!({"status": "resolved", "via": "package", "answer": {"lines": 120.5}, "package": "p2"}));
    assert!(number(&request["closed_at"]) >= number(&request["created_at"]));
    crew.lead.post(&crew.room, "the first that concerns the tester").await.unwrap();
    assert_eq!(text_of(&tester.delivery(&crew.room, &crew.tester).await), "the first that concerns the tester");
}

#[tokio::test]
async fn a_preferred_provider_gets_its_package_first() {
    let hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    for (key, prefer) in [("a", json!("other")), ("b", Value::Null), ("c", json!("mine"))] {
        crew.ask(&crew.lead, "p1", "DELEGATE", key, json!({"prefer": prefer})).await.unwrap();
    }
    for package in ["p4", "p3", "p2"] {
        assert_eq!(crew.claim(&crew.coder, json!({"provider": "Mine"})).await, package);
    }
}

#[tokio::test]
async fn limits_and_cycles_refuse_a_request_and_leave_nothing_of_it() {
    let hub = Hub::unlimited().await;
    let crew = Crew::at_work(&hub).await;
    let mut source = crew.hand(&crew.coder, "DELEGATE", "depth 1", json!({})).await;
    for depth in 2..=4 {
        crew.ask(&crew.coder, &source, "DELEGATE", &format!("depth {depth}"), json!({})).await.unwrap();
        source = text(&crew.claim(&crew.coder, json!({})).await).into();
    }
    for number in 0..7 {
        crew.ask(&crew.lead, "p1", "NEED_INFO", &number.to_string(), json!({})).await.unwrap();
    }
    let before = crew.tree().await;
    for (who, source, kind, key, more, reason) in [
        (&crew.coder, source.as_str(), "DELEGATE", "depth 5", json!({}), "limit_reached"),
        (&crew.lead, "p1", "NEED_INFO", "the ninth", json!({}), "limit_reached"),
        (&crew.lead, "p1", "NEED_INFO", "the ninth", json!({"plan": {"scope": "more"}}), "limit_reached"),
        (&crew.coder, "p3", "DELEGATE", "depth 1", json!({"detail": "again"}), "cycle"),
        (&crew.coder, "p3", "NEED_INFO", "depth 2", json!({}), "cycle"),
        (&crew.coder, "p3", "NEED_INFO", "big", json!({"detail": "x".repeat(16_383)}), "too_large"),
        (&crew.coder, "p3", "START_AGENT", "x", json!({}), "invalid_params"),
        (&crew.coder, "p1", "NEED_INFO", "x", json!({}), "forbidden"),
        (&crew.coder, "p99", "NEED_INFO", "x", json!({}), "not_found"),
        (&crew.coder, "p3", "NEED_INFO", "x", json!({"mission": "m1"}), "not_found"),
    ] {
        crew.ask(who, source, kind, key, more).await.refused(reason);
    }
    assert_eq!(crew.tree().await, before);
    assert_eq!(crew.ask(&crew.lead, "p1", "NEED_INFO", "language", json!({})).await.unwrap()["via"], "state");
    crew.coder.op(&crew.room, "mission.create", json!({"plan": plan(false)})).await.refused("forbidden");
}

#[tokio::test]
async fn a_mission_has_256_packages_and_a_capsule_stays_small_however_much_they_say() {
    let hub = Hub::unlimited().await;
    let crew = Crew::at_work(&hub).await;
    for number in 2..=256 {
        let package = crew.hand(&crew.coder, "DELEGATE", &number.to_string(), json!({})).await;
        crew.complete(&crew.coder, &package, json!("x".repeat(8000))).await.unwrap();
    }
    crew.ask(&crew.lead, "p1", "DELEGATE", "257", json!({})).await.refused("limit_reached");
    let capsule = crew.act(&crew.lead, "show", json!({"package": "p1"})).await.unwrap();
    assert!(capsule.to_string().len() < 1 << 20 && capsule["answers"][254]["answer"].is_string());
    let omitted = crew.act(&crew.lead, "show", json!({"request": capsule["omitted"][0]})).await.unwrap();
    assert_has(&omitted, json!({"key": "2", "answer": "x".repeat(8000)}));
}

#[tokio::test]
async fn a_result_of_null_is_an_answer_also_after_a_restart() {
    let mut hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    let package = crew.hand(&crew.coder, "DELEGATE", "tidy up", json!({})).await;
    crew.complete(&crew.coder, &package, Value::Null).await.unwrap();
    let other = crew.hand(&crew.tester, "DELEGATE", "more", json!({})).await;
    hub.restart().await;
    for (who, source, via) in [(&crew.lead, "p1", "package"), (&crew.tester, other.as_str(), "receipt")] {
        let asked = crew.ask(who, source, "DELEGATE", "tidy up", json!({})).await.unwrap();
        assert_eq!((&asked["via"], asked.get("answer")), (&json!(via), Some(&Value::Null)));
    }
}

#[tokio::test]
async fn what_readers_could_not_parse_never_enters_the_log() {
    let mut hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!([inner]));
    let reserved = json!({"!": 1, "$serde_json::private::RawValue": "not JSON"});
    for detail in [nested(126), reserved.clone()] {
        crew.ask(&crew.lead, "p1", "NEED_INFO", "x", json!({"detail": detail})).await.refused("invalid_params");
    }
    let turn = crew.turn(&crew.lead, "lunch", None, json!({"type": "propose", "brief": reserved}));
    assert!(post(&crew.room.url, turn.request().to_string()).await.problem(400).contains("reserved"));
    let package = crew.hand(&crew.coder, "NEED_INFO", "x", json!({"detail": nested(62)})).await;
    crew.complete(&crew.coder, &package, nested(62)).await.unwrap();
    hub.restart().await;
    assert_eq!(crew.package(&package).await["status"], "completed");
}

#[tokio::test]
async fn whoever_wrote_a_fact_or_was_delegated_a_part_is_an_author_too() {
    let hub = Hub::start().await;
    let crew = Crew::at_work(&hub).await;
    let work = crew.hand(&crew.coder, "DELEGATE", "build", json!({})).await;
    crew.ask(&crew.coder, &work, "DELEGATE", "all of it", json!({})).await.unwrap();
    assert_eq!(crew.claim(&crew.tester, json!({})).await, "p3");
    for (key, author, other) in [("build", &crew.tester, &crew.lead), ("language", &crew.lead, &crew.tester)] {
        let asked = crew.ask(&crew.coder, &work, "REVIEW_REQUEST", key, json!({})).await.unwrap();
        assert_eq!(crew.claim(author, json!({})).await, Value::Null, "{key}");
        assert_eq!(crew.claim(other, json!({})).await, asked["package"]);
    }
}

#[tokio::test]
async fn asking_after_missions_that_are_not_there_counts_against_the_rate() {
    let hub = Hub::with(&["--op-rate", "1"]).await;
    let crew = Crew::gather(&hub, json!({})).await;
    for number in 100..400 {
        let refusal = crew.act(&crew.coder, "claim", json!({"mission": format!("m{number}")})).await;
        if refusal.reason() == "rate_limited" {
            return;
        }
        refusal.refused("not_found");
    }
    panic!("each of them made the room wait for the store, and none counted");
}
