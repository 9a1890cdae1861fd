//! Turns, the flows that they belong to, and what `flows` shows of them.

use roomhub_protocol::message::meta::Meta;
use serde_json::{Value, json};

use crate::crew::Crew;
use crate::support::*;

fn turn(kind: &str) -> Value {
    json!({"type": kind})
}

#[tokio::test]
async fn a_flow_shows_its_offer_choice_delivery_and_who_signed_each_turn() {
    let mut hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await;
    crew.propose("logo", json!({"goal": "A logo", "options": ["blue", {"hex": "f00"}], "extra": 1})).await.unwrap();
    let counter = json!({"type": "Counter", "options": ["green", "teal"], "recommend": "teal"});
    let binding = Meta::default().with("coordination", &counter).with("replyTo", "logo").binding().unwrap();
    crew.room.send(&crew.turn(&crew.coder, "greener", Some("logo"), counter).in_context(&binding)).await.unwrap();
    crew.answer(&crew.coder, Some("greener"), turn("accept")).await;
    assert_eq!(crew.flow("logo").await["status"], "open", "nobody accepts their own offer");

    hub.restart().await;
    crew.answer(&crew.lead, Some("greener"), json!({"type": "accept", "choice": "teal"})).await;
    let review = json!({"verdict": "approve", "score": 4.5});
    let draft = |id| json!([{"id": id, "title": "Logo", "refs": ["https://example.com/a.svg", crew.coder.did], "review": review}]);
    for id in ["first", "second"] {
        crew.answer(&crew.coder, Some("logo"), json!({"type": "deliver", "options": draft(id), "recommend": id})).await;
    }
    let flow = crew.flows().await[0].take();
    let shown = json!({"status": "delivered", "goal": "A logo", "options": ["green", "teal"], "choice": "teal"});
    assert_has(
        &flow,
        merged(shown, &json!({"offered_by": crew.coder.did, "delivered": draft("second"), "turn_count": 6})),
    );
    assert_eq!(each(&flow["turns"], "bound"), json!([false, true, false, false, false, false]));
    assert_has(&flow["turns"][3], json!({"by": crew.lead.did, "type": "accept"}));
}

#[tokio::test]
async fn a_turn_without_a_known_reply_goes_to_the_only_unfinished_flow() {
    let mut hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await;
    crew.answer(&crew.coder, None, turn("accept")).await;
    for id in ["one", "two"] {
        crew.propose(id, json!({})).await.unwrap();
    }
    crew.answer(&crew.coder, None, turn("accept")).await;
    assert_eq!(each(&crew.flows().await, "status"), json!(["open", "open"]));

    crew.answer(&crew.lead, Some("two"), turn("cancel")).await;
    hub.restart().await;
    crew.answer(&crew.coder, Some("no such message"), turn("confirm")).await;
    crew.answer(&crew.coder, Some("two"), turn("complete")).await;
    assert_eq!(each(&crew.flows().await, "status"), json!(["cancelled", "confirmed"]));
}

#[tokio::test]
async fn pipelined_turns_keep_their_order_and_find_flows_that_are_not_yet_stored() {
    let hub = Hub::unlimited().await;
    let crew = Crew::gather(&hub, json!({})).await;
    let (mut session, mut calls) = (Session::of(&hub, &crew.lead).await, Vec::new());
    for number in 0..60 {
        let id = format!("flow {number}");
        let plain = crew.lead.message(&crew.room, "between");
        let cancel = crew.turn(&crew.lead, &format!("end {number}"), (number % 2 == 0).then_some(&id), turn("cancel"));
        for message in [crew.turn(&crew.lead, &id, None, turn("propose")), plain, cancel] {
            calls.push(session.ask("message/send", json!({"message": message.json()})).await);
        }
    }
    let mut seqs = Vec::new();
    for call in calls {
        seqs.push(session.answer(call).await.seq());
    }
    assert!(seqs.is_sorted());
    assert_eq!(each(&crew.flows().await, "status"), json!(vec!["cancelled"; 60]));
}

#[tokio::test]
async fn a_flows_id_cannot_start_another_even_after_its_message_is_forgotten() {
    let mut hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await;
    crew.propose("once", json!({})).await.unwrap();
    hub.kill().await;
    hub.store.execute("UPDATE entries SET receipt = NULL").await;
    hub.run().await;
    assert_eq!(crew.propose("once", json!({})).await.refused("duplicate")["outcome"], Value::Null);

    crew.propose("other", json!({})).await.unwrap();
    crew.room.send(&crew.turn(&crew.coder, "once", Some("other"), turn("counter"))).await.unwrap();
    crew.answer(&crew.tester, Some("once"), turn("accept")).await;
    assert_eq!(each(&crew.flows().await, "status"), json!(["open", "agreed"]), "a reply goes with the earliest turn");
}

#[tokio::test]
async fn a_turn_out_of_shape_is_refused_with_its_field() {
    let hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await;
    let offering = |option: Value| json!({"type": "propose", "options": ["plain", option]});
    for (coordination, field) in [
        (json!("SECRET"), "`coordination`"),
        (json!({"goal": "SECRET"}), "`type`"),
        (json!({"type": "SECRET"}), "`type`"),
        (json!({"type": "propose", "options": "SECRET"}), "`options`"),
        (json!({"type": "propose", "due": 1.5}), "`due`"),
        (json!({"type": "propose", "due": now() * 1000}), "coordination.due"),
        (json!({"type": "propose", "on_timeout": "SECRET"}), "`on_timeout`"),
        (json!({"type": "propose", "options": ["a"], "recommend": "SECRET"}), "coordination.recommend"),
        (
            json!({"type": "deliver", "options": [{"id": "a", "title": "A"}, {"id": "a", "title": "B"}]}),
            "options[1].id",
        ),
        (offering(json!({"id": "SECRET"})), "`title`"),
        (offering(json!({"id": "a", "title": "A", "refs": ["data:,SECRET"]})), "options[1].refs"),
        (offering(json!({"id": "a", "title": "A", "refs": ["SECRET"]})), "options[1].refs"),
        (offering(json!({"id": "a", "title": "A", "review": {"verdict": "SECRET"}})), "`verdict`"),
    ] {
        let refusal =
            crew.room.send(&crew.turn(&crew.lead, "free", None, coordination)).await.refused("invalid_params");
        let detail = text(&refusal["detail"]);
        assert!(detail.contains(field) && !detail.to_uppercase().contains("SECRET"), "{field}: {detail}");
    }
    let due = (now() + 3600) as f64;
    crew.propose("free", json!({"due": due, "goal": null, "on_timeout": null})).await.unwrap();
}

#[tokio::test]
async fn redacting_a_turn_drops_its_content_and_undoes_nothing() {
    const SECRET: &str = "a-pasted-password";
    let hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await;
    let proposal = crew.propose("lunch", json!({"goal": SECRET, "due": now() + 3600})).await.seq();
    crew.propose("dinner", json!({})).await.unwrap();
    let counter = crew.turn(&crew.coder, SECRET, Some("lunch"), json!({"type": "counter", "options": [SECRET]}));
    let counter = crew.room.send(&counter).await.seq();
    let reply = crew.answer(&crew.lead, Some(SECRET), json!({"type": "accept", "choice": SECRET})).await;
    for seq in [proposal, counter, reply] {
        crew.lead.op(&crew.room, "redact", json!({"seq": seq})).await.unwrap();
    }
    assert_eq!(crew.room.log().await.last()["turn"], json!({"flow": "lunch", "type": "accept"}));
    assert!(!hub.store.holds(SECRET).await);
    crew.answer(&crew.coder, Some(SECRET), turn("confirm")).await;
    let flow = crew.flows().await[1].take();
    assert_has(&flow, json!({"status": "confirmed", "goal": null, "options": null, "choice": null, "turn_count": 4}));
}

#[tokio::test]
async fn lists_are_paged_and_start_at_a_members_join() {
    let hub = Hub::unlimited().await;
    let crew = Crew::gather(&hub, json!({"history": "joined"})).await;
    for number in 0..11 {
        crew.propose(&number.to_string(), json!({})).await.unwrap();
    }
    let newcomer = crew.room.add("member").await;
    crew.propose("late", json!({})).await.unwrap();
    let list = async |who: &Member, query| who.op(&crew.room, "flows", query).await.unwrap();
    assert_eq!(each(&list(&newcomer, json!({})).await["items"], "id"), json!(["late"]));
    assert_eq!(list(&newcomer, json!({"id": "3"})).await["items"], json!([]));
    let ids = in_twos("id", async |cursor| list(&crew.coder, json!({"cursor": cursor, "limit": 2})).await).await;
    assert_eq!((ids.len(), &ids[0], &ids[11]), (12, &json!("late"), &json!("0")));

    for _ in 0..105 {
        crew.answer(&crew.coder, Some("late"), turn("counter")).await;
    }
    let first = list(&newcomer, json!({"id": "late"})).await;
    let rest = list(&newcomer, json!({"id": "late", "cursor": first["next"]})).await;
    let turns = |part: &Value| part["items"][0]["turns"].as_array().unwrap().len();
    assert_eq!((turns(&first), turns(&rest), &rest["next"]), (100, 6, &Value::Null));
    Member::new().op(&crew.room, "flows", json!({})).await.refused("not_a_member");
}

#[tokio::test]
async fn retention_takes_finished_flows_and_the_content_of_open_ones() {
    let hub = Hub::start().await;
    let crew = Crew::gather(&hub, json!({})).await;
    for id in ["finished", "open"] {
        crew.propose(id, json!({"goal": "an old goal"})).await.unwrap();
    }
    crew.answer(&crew.lead, Some("finished"), turn("cancel")).await;
    crew.lead.op(&crew.room, "configure", json!({"retention_seconds": 1})).await.unwrap();
    eventually("pruning", async || crew.flow("finished").await.is_null()).await;
    assert!(!hub.store.holds("an old goal").await);
    crew.answer(&crew.coder, Some("open"), turn("accept")).await;
    assert_has(&crew.flow("open").await, json!({"status": "agreed", "goal": null}));

    // The room has been awake throughout, and knows no more of the finished flow than it would after a restart.
    crew.answer(&crew.coder, Some("finished"), turn("confirm")).await;
    assert_eq!((crew.flow("finished").await, &crew.flow("open").await["status"]), (Value::Null, &json!("confirmed")));
}
