//! A request, all the way to its readers: whatever a hub takes, they can read and verify.

use roomhub_protocol::Refusal;
use roomhub_protocol::json::{Object, text};
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::message::rpc::{self, Dialect, Request, Wrapped};
use roomhub_protocol::message::{Envelope, Incoming, Limits, Outgoing};
use roomhub_protocol::room::entry::{Body, Draft, Entry, Post, is_post_line};
use roomhub_protocol::room::group::{self, Addressing, Broadcast, Delivered};
use roomhub_protocol::room::page::Slot;
use roomhub_protocol::work::coordination::Coordination;
use roomhub_protocol::work::deal::{Deal, Receipt, Terms};
use serde_json::{Value, json};

use crate::{ANN, BOB, NOW, ROOM};

pub(crate) fn check(input: &[u8]) -> bool {
    let Ok(request) = Request::parse(input) else { return false };
    let post = read(&request);
    let response = rpc::response(request.id, request.dialect(), post.as_ref().map(drop).map_err(Clone::clone));
    assert!(Object::strict(response.as_bytes()).is_ok());
    let Ok(post) = post else { return false };

    assert_eq!(post.meta.is_bound_by(post.context_id.as_deref()), Ok(!post.meta.is_empty()));
    if let Ok(Some(turn)) = Coordination::of(&post.meta) {
        assert_eq!(Coordination::of(&Meta::default().with("coordination", &turn)), Ok(Some(turn)));
    }
    if let Ok(Some(deal)) = Deal::of(&post.meta) {
        assert_eq!(deal.receipt, receipt(), "a changed receipt verifies");
    }
    in_the_log(&post);
    in_envelope_form(&post, request.dialect());
    true
}

/// As a hub reads it. It is then signed here, which a fuzzer could not do.
fn read(request: &Request) -> Result<Post, Refusal> {
    let message = rpc::message_in(&request.params()?)?;
    let incoming = Incoming::parse(&message, request.dialect(), Limits::Member)?;
    let (Envelope { message_id, text, timestamp, .. }, meta) =
        (incoming.envelope(ROOM.did(), NOW)?, Meta::of(&incoming.metadata)?);
    Ok(signed(message_id, text, timestamp, meta))
}

pub(crate) fn signed(message_id: &str, text: &str, timestamp: i64, meta: Meta) -> Post {
    let (from, message_id, text, context_id) = (ANN.did(), message_id.into(), text.into(), meta.binding());
    let post = Post { from, message_id, context_id, timestamp, text, sig: String::new(), meta, keystate: None };
    Post { sig: post.envelope(ROOM.did()).sign(&ANN), ..post }
}

fn in_the_log(post: &Post) {
    let line = Draft::from(post).line(7, 8);
    let Ok(Entry { seq: 7, at: 8, body: Body::Post(read) }) = Entry::parse(&line) else { panic!("{line}") };
    assert_eq!(text(&read), text(post));
    assert!(is_post_line(&line));
    assert_eq!(Slot::Line(&line).written_size(), text(&line).len() + ",".len());
}

fn in_envelope_form(post: &Post, dialect: Dialect) {
    let (to, broadcast) = (BOB.did(), Broadcast::post(ROOM.did(), 7, post.clone()));
    let copy =
        Addressing { to, context_id: "c", room_name: "r", members: &[], truncated_from: None, dialect, now: NOW };
    let sent = text(&broadcast.sign(&ROOM, copy));
    let delivered = group::verify(&Object::parse(&sent).unwrap(), dialect, ROOM.did(), to, NOW);
    let Ok(Delivered::Post { post: read, .. }) = delivered else { panic!("{delivered:?}") };
    assert_eq!(text(&read), text(post));
}

fn receipt() -> Receipt {
    let terms = Terms { terms: json!("ten"), salt: "0".repeat(32) };
    Receipt::offer(&ANN, BOB.did(), "agreement".into(), &terms, (None, None), NOW).unwrap()
}

pub(crate) fn metas() -> Vec<Value> {
    let option = json!({"id": "a", "title": "A", "refs": ["https://a.example/"], "review": {"verdict": "approve", "score": 0.5}});
    vec![
        json!({}),
        json!({"replyTo": "m0", "auto": true, "group": {"mentions": [BOB.did()]}, "numbers": [1e21, -0.0, u64::MAX]}),
        json!({"coordination": {"type": "propose", "goal": "g", "options": [1, option], "recommend": "a", "due": 5}}),
        json!({"deal": {"kind": "offer", "receipt": receipt()}}),
        // One bit from the key that is reserved.
        json!({"x": {"!": 1, "$serde_json::private::RawValud": "[1]"}}),
    ]
}

pub(crate) fn seeds() -> Vec<Vec<u8>> {
    let envelope = Envelope {
        context_id: None,
        from: ANN.did(),
        message_id: "m1",
        text: "hé\0\"",
        timestamp: NOW,
        to: ROOM.did(),
    };
    let request = |(meta, dialect): (Value, Dialect)| {
        let message = Outgoing { dialect, ..Outgoing::sign(&ANN, envelope, meta) };
        rpc::request(1, dialect.send_method(), Wrapped { message })
    };
    crate::texts(metas().into_iter().zip([Dialect::V03, Dialect::V1].into_iter().cycle()).map(request))
}
