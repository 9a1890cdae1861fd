//! The client against a hub that misreports.

use futures_util::StreamExt as _;
use roomhub_client::{Breach, Client, Cursor, Error, Heads, NewPost, Update};
use roomhub_protocol::message::session;
use roomhub_protocol::room::entry::{By, Draft, Event, PostError};
use roomhub_protocol::room::invite::{self, InviteCard};
use roomhub_protocol::room::page::{Hash, Head, Page, PageError, Slot};
use roomhub_protocol::room::policy::{Confidentiality, Role};
use roomhub_protocol::room::{self, card};
use roomhub_protocol::{Identity, Reason, Refusal};
use serde_json::{Value, json};
use tokio::join;

use crate::mock::{MockRoom, PATIENT, PROBING, accept, refuse};
use crate::support::{merged, now, within_deadline};

#[track_caller]
fn breach<T: std::fmt::Debug>(result: Result<T, Error>) -> Breach {
    match result {
        Err(Error::Untrusted(breach)) => breach,
        other => panic!("expected a breach, got {other:?}"),
    }
}

fn edited(log: &[Slot], from: &str, to: &str) -> Vec<Slot> {
    log.iter().map(|slot| Slot::Line(slot.line().unwrap().replace(from, to))).collect()
}

/// Second pages for a reader who has had the first entry of `log`, each with what is wrong with it.
fn false_pages(mock: &MockRoom, log: &[Slot]) -> Vec<(Page, Breach)> {
    let honest = mock.page(log, 1);
    let changed = edited(log, "\"two\"", "\"2\"");
    let (stranger, mut unmarked, mut swapped) = (Identity::generate(), log.to_vec(), log.to_vec());
    unmarked[2] = edited(log, "\"auto\":true", "\"auto\":false").remove(2);
    swapped.swap(1, 2);
    let (did, name) = (stranger.did(), Default::default());
    let joined = Event::Joined { did, by: By::Operator, name, role: Role::Member, approved: false };
    let with_a_strangers_join = [&log[..2], &[Slot::Line(Draft::from(&joined).line(3, 0))]].concat();
    vec![
        (Page { entries: changed[1..].into(), ..honest.clone() }, Breach::Page(PageError::BrokenChain)),
        (Page { head: Head::sign(&stranger, 3, honest.head.hash), ..honest }, Breach::Page(PageError::BadSignature)),
        (mock.page(&changed, 1), Breach::Post { seq: 2, problem: PostError::BadSignature }),
        (mock.page(&unmarked, 1), Breach::Post { seq: 3, problem: PostError::MetaMismatch }),
        (mock.page(&swapped, 1), Breach::Page(PageError::BadEntry(2))),
        (mock.page(log, 2), Breach::OutOfSequence { expected: 1, got: 2 }),
        (mock.page(&with_a_strangers_join, 2), Breach::OutOfSequence { expected: 1, got: 2 }),
        (mock.page(log, 0), Breach::OutOfSequence { expected: 1, got: 0 }),
    ]
}

#[tokio::test]
async fn a_read_catches_each_false_page_and_keeps_its_cursor() {
    let mut mock = MockRoom::new();
    let (room, log, mut cursor) = (mock.member(PATIENT), mock.log(&["one", "two", "three"]), Cursor::default());
    let first = mock.page(&log[..1], 0);
    join!(room.read(&mut cursor, None, None), mock.answer(first)).0.unwrap();
    for (page, expected) in false_pages(&mock, &log) {
        assert_eq!(breach(join!(room.read(&mut cursor, None, None), mock.answer(page)).0), expected);
    }

    let rest = mock.page(&log, 1);
    let entries = join!(room.read(&mut cursor, None, None), mock.answer(rest)).0.unwrap();
    assert_eq!(entries.iter().map(|entry| &entry.post().unwrap().text).collect::<Vec<_>>(), ["two", "three"]);
}

#[tokio::test]
async fn a_fork_is_reported_with_two_signed_heads_for_one_entry() {
    let mut mock = MockRoom::new();
    let (room, log, rival) = (mock.member(PATIENT), mock.log(&["one", "two"]), mock.log(&["1", "2", "3"]));
    let (mut cursor, seen) = (Cursor::default(), mock.page(&log, 0));
    join!(room.read(&mut cursor, None, None), mock.answer(&seen)).0.unwrap();
    let (next, asked_for) = (mock.page(&rival, 2), mock.page(&rival[..2], 1));
    let heads = Heads { room: mock.key.did(), earlier: seen.head, later: Some(asked_for.head.clone()) };
    assert!(heads.prove_fork() && !Heads { later: Some(next.head.clone()), ..heads.clone() }.prove_fork());

    let mut following = room.follow(Some(cursor.clone())).skip(1);
    let forking = async {
        mock.subscriber(2).await.notify(session::PAGE, &next).await;
        mock.answer(&asked_for).await;
    };
    assert_eq!(breach(join!(following.next(), forking).0.unwrap()), Breach::Forked(heads.clone().into()));
    let forking = async { (mock.answer(&next).await, mock.answer(&asked_for).await) };
    assert_eq!(breach(join!(room.read(&mut cursor, None, None), forking).0), Breach::Forked(heads.into()));
}

#[tokio::test]
async fn a_reader_who_stopped_inside_a_page_holds_the_hub_to_its_head() {
    let mut mock = MockRoom::new();
    let (room, log, mut cursor) = (mock.member(PATIENT), mock.log(&["one", "two"]), Cursor::default());
    let seen = mock.page(&log, 0);
    cursor.advance(&cursor.verify(&seen, mock.key.did(), None).unwrap()[0]);
    let rival = mock.page(&[log[0].clone(), mock.log(&["1", "2"]).remove(1)], 1);
    let (shorter, did) = (mock.page(&log[..1], 1), mock.key.did());
    let heads = |page: &Page| Heads { room: did, earlier: seen.head.clone(), later: Some(page.head.clone()) }.into();
    assert_eq!(breach(join!(room.read(&mut cursor, None, None), mock.answer(&rival)).0), Breach::Forked(heads(&rival)));
    let rolled_back = join!(room.read(&mut cursor, None, None), mock.answer(&shorter)).0;
    assert_eq!(breach(rolled_back), Breach::RolledBack(heads(&shorter)));
}

#[tokio::test]
async fn the_command_line_shows_both_heads_of_a_rollback() {
    let mut mock = MockRoom::new();
    let terminal = mock.terminal();
    let (log, url) = (mock.log(&["one", "two"]), mock.url());
    let (seen, left) = (mock.page(&log, 0), mock.page(&log[..1], 0));
    let read = ["read", &url, "--json", "--limit", "2"];
    assert_eq!(join!(terminal.run(&read), mock.answer(&seen)).0.code, Some(0));

    let rolling_back = async {
        refuse(mock.next().await, Refusal::new(Reason::CursorAhead, "ahead").with("last_seq", 1)).await;
        mock.answer(&left).await;
    };
    let ran = join!(terminal.run(&read), rolling_back).0;
    let error = serde_json::from_str::<Value>(&ran.stderr).unwrap()["error"].take();
    assert_eq!((ran.code, &error["kind"]), (Some(6), &json!("untrusted")));
    assert_eq!(error["heads"], json!({"room": mock.key.did(), "earlier": seen.head, "later": left.head}));
}

#[tokio::test]
async fn a_follower_catches_each_false_page_also_after_reconnecting() {
    let mut mock = MockRoom::new();
    let log = mock.log(&["one", "two", "three"]);
    for (page, expected) in false_pages(&mock, &log) {
        let following = mock.member(PATIENT).follow(Some(Cursor::default())).collect::<Vec<_>>();
        let lying = async {
            let first = mock.page(&log[..1], 0);
            mock.subscriber(0).await.notify(session::PAGE, first).await;
            mock.subscriber(1).await.notify(session::PAGE, page).await;
        };
        let (mut updates, ()) = join!(within_deadline("the stream's end", following), lying);
        assert_eq!(breach(updates.pop().unwrap()), expected);
        assert_eq!(updates.iter().filter(|update| matches!(update, Ok(Update::Entry(_)))).count(), 1);
    }
}

#[tokio::test]
async fn catching_up_reports_a_false_page_of_its_subscription_and_does_without_one() {
    let mut mock = MockRoom::new();
    let (room, log) = (mock.member(PATIENT), mock.log(&["one", "two", "three", "four"]));
    let pages: Vec<_> = (0..4).map(|after| mock.page(&log[..=after], after)).collect();
    let end = mock.page(&log, 4);
    let lying = async {
        mock.answer(&pages[0]).await;
        mock.answer(&pages[1]).await;
        mock.answer(&end).await;
        let mut subscriber = mock.subscriber(2).await;
        subscriber.notify(session::PAGE, &pages[2]).await;
        subscriber.notify(session::PAGE, mock.page(&edited(&log, "\"four\"", "\"4\""), 3)).await;
    };
    let mut batches = join!(room.catch_up(Cursor::default()).collect::<Vec<_>>(), lying).0;
    assert_eq!(breach(batches.pop().unwrap()), Breach::Post { seq: 4, problem: PostError::BadSignature });
    assert_eq!(batches.into_iter().flat_map(Result::unwrap).count(), 3);

    let without_websockets = async {
        for page in [&pages[0], &pages[1], &end] {
            mock.answer(page).await;
        }
        mock.next().await.respond(502, &[], "").await;
        for page in &pages[2..] {
            mock.answer(page).await;
        }
    };
    let batches = join!(room.catch_up(Cursor::default()).collect::<Vec<_>>(), without_websockets).0;
    assert_eq!(batches.into_iter().flat_map(Result::unwrap).count(), 4);
}

#[tokio::test]
async fn a_post_hidden_without_a_redaction_is_caught_at_the_end_of_the_log() {
    let mut mock = MockRoom::new();
    let mut log = mock.log(&["one", "two"]);
    log[0] = Slot::Erased { digest: log[0].digest() };
    let following = mock.member(PROBING).follow(Some(Cursor::default())).collect::<Vec<_>>();
    let hiding = async {
        let mut subscriber = mock.subscriber(0).await;
        subscriber.notify(session::PAGE, mock.page(&log, 0)).await;
        let end = mock.page(&log, 2);
        join!(subscriber.idle(), mock.answer(end));
    };
    assert_eq!(breach(join!(following, hiding).0.pop().unwrap()), Breach::Hidden(1));
}

#[tokio::test]
async fn a_changed_or_replayed_reply_is_no_outcome() {
    let mut mock = MockRoom::new();
    let (room, outcome) = (mock.member(PATIENT), json!({"seq": 7, "hash": Hash::of("")}));
    let (first, second) = (NewPost::new("first"), NewPost::new("second"));
    let changing = async {
        let request = mock.next().await;
        let honest = mock.reply(&request, &outcome);
        let mut changed = honest.clone();
        changed["parts"][0]["text"] = merged(outcome.clone(), &json!({"seq": 8})).to_string().into();
        accept(request, &changed).await;
        honest
    };
    let (posted, reply_to_first) = join!(room.post(&first), changing);
    assert_eq!(breach(posted), Breach::Reply);

    let replaying = async { accept(mock.next().await, &reply_to_first).await };
    assert_eq!(breach(join!(room.post(&second), replaying).0), Breach::Reply);
}

#[tokio::test]
async fn only_the_rooms_own_card_for_this_link_is_believed() {
    let MockRoom { key, mut endpoint } = MockRoom::new();
    let (origin, other) = (endpoint.url.clone(), Identity::generate());
    let client = Client::with_timing(Identity::generate(), PATIENT);
    let mut look_up = async |link: &str, card: Value| {
        join!(client.look_up(link), async { endpoint.next().await.respond(200, &[], &card.to_string()).await }).0
    };
    let (own_url, other_url) = (room::url(&origin, key.did()), room::url(&origin, other.did()));

    let link = invite::link(&origin, "code");
    let invite_card =
        |code| InviteCard::sign(&key, &origin, "workshop", code, now() as u64 + 600, Confidentiality::HubTrusted);
    assert_eq!(look_up(&link, invite_card("code")).await.unwrap().address.did, key.did());
    let mut elsewhere = merged(invite_card("code"), &json!({"url": other_url}));
    elsewhere.as_object_mut().unwrap().remove("sig");
    let renamed = merged(invite_card("code"), &json!({"name": "other"}));
    for card in [renamed, invite_card("another"), key.sign_record(elsewhere).unwrap()] {
        assert_eq!(breach(look_up(&link, card).await), Breach::Card);
    }

    let signed = |signer, did, url| card::sign(signer, &json!({"did": did, "url": url, "name": "n"}), now()).unwrap();
    assert_eq!(look_up(&own_url, signed(&key, key.did(), &own_url)).await.unwrap().address.did, key.did());
    let forged = [(&other, key.did(), &own_url), (&other, other.did(), &own_url), (&key, key.did(), &other_url)];
    for (signer, did, url) in forged {
        assert_eq!(breach(look_up(&own_url, signed(signer, did, url)).await), Breach::Card);
    }
}
