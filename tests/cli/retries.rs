//! The client against lost replies, refusals and dead connections.

use std::assert_matches;
use std::time::Duration;

use futures_util::StreamExt as _;
use roomhub_client::{Cursor, Error, NewPost, Timing, Update};
use roomhub_protocol::message::session::{self, EndReason};
use roomhub_protocol::room::op::NewInvite;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::{Reason, Refusal};
use serde_json::json;
use tokio::join;

use crate::mock::{MockRoom, PATIENT, PROBING, message_of, refuse, upgrade};
use crate::support::text_of;

fn duplicate() -> Refusal {
    Refusal::new(Reason::Duplicate, "seen before")
}

#[tokio::test]
async fn a_post_keeps_its_id_until_it_has_an_outcome() {
    let mut mock = MockRoom::new();
    let (room, post) = (mock.member(PATIENT), NewPost::new("once"));
    let failing = async {
        for attempt in 0..4 {
            let request = mock.next().await;
            assert_eq!(message_of(&request)["messageId"], post.message_id);
            match attempt {
                0 => drop(request),
                1 => request.respond(502, &[], "").await,
                2 => refuse(request, Refusal::new(Reason::Overloaded, "busy").retry_in(Duration::from_millis(1))).await,
                _ => refuse(request, duplicate().with("outcome", json!({"seq": 7, "hash": Hash::of("")}))).await,
            }
        }
    };
    assert_eq!(join!(room.post(&post), failing).0.unwrap().seq, 7);
}

#[tokio::test]
async fn a_refusal_that_waiting_cannot_cure_is_final() {
    let mut mock = MockRoom::new();
    let (room, post) = (mock.member(PATIENT), NewPost::new("once"));
    let for_a_day = Refusal::new(Reason::RateLimited, "slow").retry_in(Duration::from_secs(86_400));
    for refusal in [duplicate(), Refusal::new(Reason::LoopGuard, "enough"), for_a_day] {
        let reason = refusal.reason;
        let (posted, ()) = join!(room.post(&post), async { refuse(mock.next().await, refusal).await });
        assert_eq!(posted.unwrap_err().reason(), Some(reason));
    }
    assert_eq!(mock.endpoint.waiting(), 0);
}

#[tokio::test]
async fn a_post_whose_fate_is_unknown_says_so() {
    let mut mock = MockRoom::new();
    let (room, post) = (mock.member(Timing { retry_for: Duration::ZERO, ..PATIENT }), NewPost::new("perhaps"));
    let (posted, ()) = join!(room.post(&post), async { drop(mock.next().await) });
    assert_matches!(posted, Err(Error::Unconfirmed { message_id, .. }) if message_id == post.message_id);

    mock.endpoint.go_down().await;
    assert_matches!(room.post(&post).await, Err(Error::Unreachable { .. }));
}

#[tokio::test]
async fn a_question_is_repeated_under_a_new_id_and_an_endless_list_is_refused() {
    let mut mock = MockRoom::new();
    let room = mock.member(PATIENT);
    let circling = async {
        let lost = message_of(&mock.next().await);
        assert_ne!(mock.answer(json!({"items": [], "next": "1"})).await["messageId"], lost["messageId"]);
        mock.answer(json!({"items": [], "next": "1"})).await;
    };
    assert_matches!(join!(room.members(), circling).0, Err(Error::Unexpected { .. }));
}

#[tokio::test]
async fn an_invite_whose_link_was_lost_is_replaced() {
    let mut mock = MockRoom::new();
    let room = mock.member(PATIENT);
    let losing = async {
        drop(mock.next().await);
        refuse(mock.next().await, duplicate().with("outcome", json!({"id": "lost"}))).await;
        let revoke = mock.answer(json!({})).await;
        assert!(text_of(&revoke).contains(r#""id":"lost""#) && text_of(&revoke).contains(r#""op":"revoke""#));
        mock.answer(json!({"id": "new", "link": "the link"})).await;
    };
    assert_eq!(join!(room.invite(NewInvite::default()), losing).0.unwrap().link.unwrap(), "the link");
}

#[tokio::test]
async fn a_follower_gives_up_on_a_silent_connection_and_resumes() {
    let mut mock = MockRoom::new();
    let log = mock.log(&["one", "two"]);
    let room = mock.member(Timing { answer_within: Duration::from_secs(3), ..PROBING });
    let freezing = async {
        let mut frozen = mock.subscriber(0).await;
        frozen.notify(session::PAGE, mock.page(&log[..1], 0)).await;
        let mut fresh = mock.subscriber(1).await;
        fresh.notify(session::PAGE, mock.page(&log, 1)).await;
        fresh.notify(session::ENDED, json!({"room": mock.key.did(), "reason": "closed"})).await;
        fresh.idle().await;
    };
    let updates = join!(room.follow(Some(Cursor::default())).map(Result::unwrap).collect::<Vec<_>>(), freezing).0;
    let [_, Update::Entry(one), Update::Reconnecting { cause, .. }, _, Update::Entry(two), Update::Ended(reason)] =
        &updates[..]
    else {
        panic!("{updates:?}")
    };
    assert_eq!((one.seq, two.seq, *reason), (1, 2, EndReason::Closed));
    assert!(cause.to_string().contains("no answer to a ping"), "{cause}");
}

#[tokio::test]
async fn a_follower_answers_a_close_and_takes_no_handshake_that_is_not_its_own() {
    let mut mock = MockRoom::new();
    let room = mock.member(PATIENT);
    let serving = async {
        assert!(mock.subscriber(0).await.close().await);
        upgrade(mock.next().await, "the key of an earlier request").await
    };
    let updates = join!(room.follow(Some(Cursor::default())).collect::<Vec<_>>(), serving).0;
    assert_matches!(&updates[..], [_, Ok(Update::Reconnecting { .. }), Err(Error::Unexpected { .. })]);
}

#[tokio::test]
async fn an_answer_past_eight_mebibytes_is_not_read_to_its_end() {
    let mut mock = MockRoom::new();
    let room = mock.member(PATIENT);
    let flooding = async { mock.next().await.respond(200, &[], &" ".repeat((8 << 20) + 1)).await };
    assert!(join!(room.members(), flooding).0.unwrap_err().to_string().contains("too large"));
}
