//! Posts pushed to a member's own endpoint: in order, at least once, and judged by the endpoint's answer.

use futures_util::future::join_all;
use serde_json::{Value, json};

use crate::support::*;

/// How an endpoint deals with one push.
#[derive(Debug, Clone)]
enum Answer {
    Error(i32, Value),
    Status(u16, &'static str),
    HangUp,
}

impl Answer {
    fn duplicate() -> Self {
        Self::Error(-32002, json!("duplicate messageId"))
    }

    async fn give(&self, push: Push) {
        match self {
            Self::Error(code, data) => push.refuse(*code, data.clone()).await,
            Self::Status(status, body) => push.respond(*status, &[], body).await,
            Self::HangUp => drop(push),
        }
    }
}

/// An agent whose route has been proven by one delivery, and who is owed "first" and "second".
async fn owed_two(hub: &Hub) -> Agent {
    let agent = Agent::proven(&hub.room(json!({})).await).await;
    for text in ["first", "second"] {
        agent.room.owner.post(&agent.room, text).await.unwrap();
    }
    agent.until_waiting().await;
    agent
}

#[tokio::test]
async fn a_route_gets_others_posts_in_order_from_when_it_was_set_until_it_is_cleared() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({"history": "all"})).await;
    let (member, mut endpoint) = (room.add("member").await, Endpoint::new());
    room.owner.post(&room, "before the route").await.unwrap();
    let route = json!({"url": format!("{}/hook?key=private", endpoint.url), "token": "opens-the-door"});
    assert_eq!(member.op(&room, "route", json!({"route": route})).await, Ok(json!({})));
    member.post(&room, "my own").await.unwrap();
    let texts: Vec<_> = (0..30).map(|number| number.to_string()).collect();
    for text in &texts {
        room.owner.post(&room, text).await.unwrap();
    }

    for text in &texts {
        let push = endpoint.next().await;
        assert_eq!((push.line.as_str(), &push.json()["method"]), ("POST /hook?key=private", &json!("message/send")));
        assert_eq!(push.headers["authorization"], "Bearer opens-the-door");
        assert_eq!((text_of(&push.message(&room, &member)), endpoint.waiting()), (text.as_str(), 0));
        push.accept().await;
    }
    let mut agent = Agent { room: room.clone(), member, endpoint };
    let status = agent.until_status("lag", json!(0)).await;
    assert_has(&status, json!({"state": "active", "origin": agent.endpoint.url, "last_error": null}));
    let for_operator = room.admin.get(&format!("/members/{}/route", agent.member.did)).await.json(200);
    assert_eq!(for_operator["route"], status);
    let log = room.log().await.lines.concat();
    assert!(!log.contains("inline reply") && !log.contains("/hook") && !log.contains("opens-the-door"));

    agent.member.op(&room, "route", json!({"route": null})).await.unwrap();
    assert_eq!(agent.status().await, json!(null));
    room.owner.post(&room, "without a route").await.unwrap();
    agent.set_route().await;
    room.owner.post(&room, "with a new one").await.unwrap();
    assert_eq!(agent.take().await, "with a new one");
}

#[tokio::test]
async fn a_route_given_with_a_request_gets_the_approval() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({"policy": {"join": "request"}})).await;
    let (applicant, mut endpoint) = (Member::new(), Endpoint::new());
    applicant.op(&room, "join", json!({"route": {"url": endpoint.url, "token": "kept"}})).await.unwrap();
    room.owner.post(&room, "for members").await.unwrap();
    hub.restart().await;
    let seq = room.owner.op(&room, "approve", json!({"did": applicant.did})).await.seq();
    let push = endpoint.next().await;
    assert_eq!(push.headers["authorization"], "Bearer kept");
    assert_eq!(push.message(&room, &applicant)["messageId"], format!("roomhub:{}:{seq}", room.id));
}

#[tokio::test]
async fn any_answer_that_is_not_a_delivery_or_the_messages_fault_is_tried_again() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let answers = [
        Answer::Status(401, ""),
        Answer::Status(404, "no such deployment"),
        Answer::Status(500, ""),
        Answer::Status(200, "<html>a parking page</html>"),
        Answer::Status(200, r#"{"queued":false}"#),
        Answer::Status(204, ""),
        Answer::Error(-32002, json!("stale timestamp")),
        Answer::Error(-32001, json!(null)),
        Answer::Error(-32603, json!(null)),
        Answer::HangUp,
    ];
    join_all(answers.iter().map(async |answer| {
        let mut agent = owed_two(&hub).await;
        answer.give(agent.endpoint.next().await).await;
        let status = agent.until_status("state", json!("failing")).await;
        assert_has(&status, json!({"lag": 2, "skipped": 0}));
        assert!(status["last_error"].is_string() && status["failing_since"].is_u64(), "{answer:?}: {status}");
        assert_eq!([agent.take().await, agent.take().await], ["first", "second"], "{answer:?}");
        assert_has(&agent.until_status("lag", json!(0)).await, json!({"state": "active", "failing_since": null}));
    }))
    .await;
}

#[tokio::test]
async fn a_message_that_is_itself_at_fault_is_skipped_and_shown_as_skipped() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    for answer in [Answer::Status(413, ""), Answer::Error(-32005, json!(null)), Answer::Error(-32602, json!(null))] {
        let mut agent = owed_two(&hub).await;
        answer.give(agent.endpoint.next().await).await;
        assert_eq!(agent.take().await, "second", "{answer:?}");
        let status = agent.until_status("lag", json!(0)).await;
        assert_has(&status, json!({"skipped": 1, "last_skipped": number(&status["cursor"]) - 1}));
    }
}

#[tokio::test]
async fn a_duplicate_is_a_delivery_after_a_try_whose_fate_is_unknown() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let cases = [
        (Answer::HangUp, Answer::duplicate()),
        (Answer::Status(502, "Bad Gateway"), Answer::duplicate()),
        (Answer::HangUp, Answer::Error(-32002, json!({"reason": "duplicate"}))),
    ];
    join_all(cases.iter().map(async |(first, again)| {
        let mut agent = owed_two(&hub).await;
        first.give(agent.endpoint.next().await).await;
        again.give(agent.endpoint.next().await).await;
        assert_eq!(agent.take().await, "second", "{first:?}, then {again:?}");
    }))
    .await;
}

#[tokio::test]
async fn a_duplicate_is_a_delivery_after_the_hubs_own_crash() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let mut agent = owed_two(&hub).await;
    let _unanswered = agent.endpoint.next().await;
    hub.restart().await;
    loop {
        let push = agent.endpoint.next().await;
        if text_of(&push.message(&agent.room, &agent.member)) == "second" {
            break;
        }
        Answer::duplicate().give(push).await;
    }
}

#[tokio::test]
async fn a_duplicate_of_a_refused_message_is_no_delivery_after_a_restart_either() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let mut agent = owed_two(&hub).await;
    Answer::Error(-32004, json!({"retry_after_ms": 600_000})).give(agent.endpoint.next().await).await;
    agent.until_status("state", json!("failing")).await;
    hub.terminate().await;
    hub.run().await;
    Answer::duplicate().give(agent.endpoint.next().await).await;
    Agent::outwait_retries(&hub).await;
    assert_has(&agent.status().await, json!({"state": "failing", "lag": 2}));
}

#[tokio::test]
async fn setting_the_same_route_again_does_not_cut_off_a_push() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let mut agent = owed_two(&hub).await;
    let first = agent.endpoint.next().await;
    agent.set_route().await;
    first.accept().await;
    assert_eq!(agent.take().await, "second");
}

#[tokio::test]
async fn any_other_duplicate_and_a_retry_after_are_waited_out_with_the_cursor_kept() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let [mut at_once, mut after_refusal, mut told_to_wait] =
        [owed_two(&hub).await, owed_two(&hub).await, owed_two(&hub).await];
    Answer::duplicate().give(at_once.endpoint.next().await).await;
    told_to_wait.endpoint.next().await.respond(429, &["Retry-After: 600"], "").await;
    Answer::Error(-32001, json!(null)).give(after_refusal.endpoint.next().await).await;
    Answer::duplicate().give(after_refusal.endpoint.next().await).await;

    Agent::outwait_retries(&hub).await;
    for agent in [at_once, after_refusal, told_to_wait] {
        agent.room.owner.post(&agent.room, "no reason to try sooner").await.unwrap();
        assert_has(&agent.status().await, json!({"state": "failing", "lag": 3}));
        assert_eq!(agent.endpoint.waiting(), 0);
    }
}

#[tokio::test]
async fn a_route_that_was_told_to_slow_down_is_paced_to_fifty_a_minute() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let mut agent = owed_two(&hub).await;
    agent.room.owner.post(&agent.room, "third").await.unwrap();
    Answer::Error(-32004, json!("rate limit exceeded")).give(agent.endpoint.next().await).await;
    let mut signed_at = Vec::new();
    for _ in 0..3 {
        signed_at.push(number(&agent.endpoint.take(&agent.room, &agent.member).await["metadata"]["timestamp"]));
    }
    assert!(signed_at[2] >= signed_at[0] + 2, "{signed_at:?}");
}

#[tokio::test]
async fn an_endpoint_that_was_down_through_a_crash_gets_everything_in_order_freshly_signed() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({"history": "all"})).await;
    let mut agent = Agent { member: room.add("member").await, endpoint: Endpoint::new(), room: room.clone() };
    room.owner.post(&room, "before the route").await.unwrap();
    agent.set_route().await;
    agent.endpoint.go_down().await;
    let texts = ["one", "two", "three", "four"];
    for text in texts {
        room.owner.post(&room, text).await.unwrap();
    }
    let posted_by = now();
    hub.kill().await;
    until_after(posted_by).await;

    // Nobody speaks to the room from here on: the hub must find what it owes in its store.
    hub.run().await;
    agent.endpoint.come_up();
    for text in texts {
        let message = agent.endpoint.take(&room, &agent.member).await;
        assert_eq!(text_of(&message), text);
        assert!(number(&message["metadata"]["timestamp"]) as i64 > posted_by);
    }
}

#[tokio::test]
async fn what_was_pushed_is_not_pushed_again_after_sleep_or_a_clean_stop() {
    let mut hub = Hub::with(&[&ALLOW_LOOPBACK[..], &["--room-idle-seconds", "1"]].concat()).await;
    let room = hub.room(json!({})).await;
    let mut agent = Agent::proven(&room).await;
    hub.until_rooms_sleep().await;
    room.owner.post(&room, "after sleep").await.unwrap();
    assert_eq!(agent.take().await, "after sleep");
    agent.until_status("lag", json!(0)).await;
    hub.terminate().await;
    hub.run().await;
    room.owner.post(&room, "after a stop").await.unwrap();
    assert_eq!(agent.take().await, "after a stop");
}

#[tokio::test]
async fn endpoints_that_think_hold_up_nobody_else() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let mut thinkers = join_all((0..20).map(|_| Agent::join(&room))).await;
    let mut prompt = Agent::join(&room).await;
    let texts = ["one", "two", "three"];
    for text in texts {
        room.owner.post(&room, text).await.unwrap();
    }
    for text in texts {
        assert_eq!(prompt.take().await, text);
    }
    for text in texts {
        assert_eq!(join_all(thinkers.iter_mut().map(Agent::take)).await, [text; 20]);
    }
}

#[tokio::test]
async fn pushes_end_with_the_notice_of_removal_and_leave_out_what_was_redacted() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let mut agent = owed_two(&hub).await;
    let room = agent.room.clone();
    room.owner.op(&room, "redact", json!({"seq": room.log().await.seq()})).await.unwrap();
    let removal = room.owner.op(&room, "kick", json!({"did": agent.member.did})).await.seq();
    room.owner.post(&room, "afterwards").await.unwrap();

    assert_eq!(agent.take().await, "first");
    let notice = agent.endpoint.take(&room, &agent.member).await;
    assert_has(&notice["metadata"]["group"]["event"], json!({"kind": "removed", "seq": removal}));
    Agent::outwait_retries(&hub).await;
    assert_eq!(agent.endpoint.waiting(), 0);
}

#[tokio::test]
async fn an_ephemeral_room_is_kept_until_its_pushes_are_made() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let (room, unowed) =
        (hub.room(json!({"preset": "temporary"})).await, hub.room(json!({"preset": "temporary"})).await);
    let mut agent = Agent::join(&room).await;
    agent.endpoint.go_down().await;
    room.owner.post(&room, "last words").await.unwrap();
    for room in [&room, &unowed] {
        room.owner.op(room, "close", json!({})).await.unwrap();
    }
    hub.until_erased(&unowed).await;
    hub.restart().await;

    agent.endpoint.come_up();
    assert_eq!(agent.take().await, "last words");
    assert_eq!(agent.endpoint.take(&room, &agent.member).await["metadata"]["group"]["event"]["kind"], "closed");
    hub.until_erased(&room).await;
}

#[tokio::test]
async fn a_cursor_that_pruning_has_passed_moves_on_with_a_notice() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let mut agent = owed_two(&hub).await;
    let room = agent.room.clone();
    let pruned = room.owner.post(&room, "pruned-unsent").await.seq();
    room.owner.op(&room, "configure", json!({"retention_seconds": 1})).await.unwrap();
    eventually("pruning", async || !hub.store.holds("pruned-unsent").await).await;
    room.owner.op(&room, "configure", json!({"retention_seconds": null})).await.unwrap();
    room.owner.post(&room, "kept").await.unwrap();

    Answer::HangUp.give(agent.endpoint.next().await).await;
    let notice = agent.endpoint.take(&room, &agent.member).await;
    let event = &notice["metadata"]["group"]["event"];
    assert!(event["kind"] == "gap" && number(&event["first_seq"]) > pruned, "{notice}");
    assert_eq!(notice["messageId"], format!("roomhub:{}:gap:{}", room.id, event["first_seq"]));
    assert_eq!(agent.take().await, "kept");
}

#[tokio::test]
async fn an_endpoint_that_knows_only_a2a_1_0_gets_send_message() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let room = hub.room(json!({})).await;
    let mut agent = Agent::join(&room).await;
    for text in ["first", "second"] {
        room.owner.post(&room, text).await.unwrap();
    }
    Answer::Error(-32601, json!(null)).give(agent.endpoint.next().await).await;
    for text in ["first", "second"] {
        let push = agent.endpoint.next().await;
        assert_eq!((&push.json()["method"], push.headers["a2a-version"].as_str()), (&json!("SendMessage"), "1.0"));
        let message = push.message(&room, &agent.member);
        assert_has(&message, json!({"kind": null, "role": "ROLE_USER", "parts": [{"text": text}]}));
        push.accept().await;
    }
}

#[tokio::test]
async fn a_room_whose_write_fails_does_not_push_again_what_was_taken() {
    let hub = Hub::with(&ALLOW_LOOPBACK).await;
    let mut agent = Agent::proven(&hub.room(json!({})).await).await;
    let room = agent.room.clone();
    let taken = room.owner.post(&room, "taken").await.unwrap();
    assert_eq!(agent.take().await, "taken");
    agent.until_status("lag", json!(0)).await;

    let no_more_entries = format!("CREATE UNIQUE INDEX spanner ON entries (room) WHERE seq >= {}", taken["seq"]);
    hub.store.execute(&no_more_entries).await;
    room.owner.post(&room, "rejected").await.refused("unavailable");
    hub.store.execute("DROP INDEX spanner").await;
    let next = room.owner.message(&room, "next");
    eventually("a post", async || room.send(&next).await.is_ok()).await;
    assert_eq!(agent.take().await, "next");
}

#[tokio::test]
async fn a_restart_just_after_a_removals_notice_does_not_open_the_route_again() {
    let mut hub = Hub::with(&ALLOW_LOOPBACK).await;
    let mut agent = Agent::proven(&hub.room(json!({})).await).await;
    let room = agent.room.clone();
    room.owner.op(&room, "kick", json!({"did": agent.member.did})).await.unwrap();
    // A paced worker waits after each delivery, and is stopped while it does.
    Answer::Error(-32004, json!("rate limit exceeded")).give(agent.endpoint.next().await).await;
    let notice = agent.take().await;
    hub.terminate().await;
    hub.run().await;

    room.owner.post(&room, "not for the removed").await.unwrap();
    let is_gone = async || hub.store.count("SELECT count(*) FROM routes").await == 0;
    let only_notices = async {
        loop {
            assert_eq!(agent.take().await, notice);
        }
    };
    tokio::select! {
        () = eventually("the route's end", is_gone) => {}
        () = only_notices => {}
    }
}
