//! Seeded properties of the wire: what is written is read back, and what is changed is caught.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use roomhub_protocol::json::{self, Object, canonical};
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::message::rpc::Dialect;
use roomhub_protocol::message::{Envelope, Incoming, Limits, Outgoing};
use roomhub_protocol::room::entry::{Body, Draft, Post, is_post_line};
use roomhub_protocol::room::group::{self, Addressing, Broadcast, Delivered};
use roomhub_protocol::room::page::{Hash, Head, PAGE_OVERHEAD_BYTES, Page, Slot};
use roomhub_protocol::{Did, Identity};
use serde_json::Value;

const NOW: i64 = 1_800_000_000;

fn any_text() -> impl Strategy<Value = String> {
    prop::collection::vec(any::<char>(), 0..40).prop_map(String::from_iter)
}

fn any_json() -> impl Strategy<Value = Value> {
    let integer = (-json::MAX_SAFE_INTEGER..=json::MAX_SAFE_INTEGER).prop_map(Value::from);
    let leaf =
        prop_oneof![Just(Value::Null), any::<bool>().prop_map(Value::from), integer, any_text().prop_map(Value::from)];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((any_text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

fn any_dialect() -> impl Strategy<Value = Dialect> {
    prop_oneof![Just(Dialect::V03), Just(Dialect::V1)]
}

fn identity(number: u8) -> Identity {
    Identity::from_seed([number; 32])
}

fn bound_post(room: Did, text: String, note: &Value) -> Post {
    let (author, meta) = (identity(1), Meta::default().with("note", note).with("mentions", [room]));
    let (from, message_id, context_id) = (author.did(), "m".into(), meta.binding());
    let mut post =
        Post { from, message_id, context_id, timestamp: NOW, text, sig: String::new(), meta, keystate: None };
    post.sig = post.envelope(room).sign(&author);
    post
}

fn page_of(room: &Identity, texts: Vec<String>) -> Page {
    let line = |(text, seq)| Slot::Line(Draft::from(&bound_post(room.did(), text, &Value::Null)).line(seq, 0));
    let entries: Vec<_> = texts.into_iter().zip(1..).map(line).collect();
    let prev = Hash::genesis(room.did());
    let hash = entries.iter().fold(prev, |hash, slot| hash.link(slot.digest()));
    Page { room: room.did(), prev, head: Head::sign(room, entries.len() as u64, hash), entries }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 128, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn canonical_form_keeps_the_value_and_ignores_spelling(value in any_json()) {
        let written = canonical(&value).unwrap();
        prop_assert_eq!(&serde_json::from_str::<Value>(&written).unwrap(), &value);
        let spaced = serde_json::value::RawValue::from_string(format!("{value:#}")).unwrap();
        prop_assert_eq!(json::compact(&spaced).to_string(), value.to_string());
    }

    #[test]
    fn every_key_has_a_did_that_gives_it_back(key in any::<[u8; 32]>()) {
        prop_assert_eq!(Did::from_public_key(&key).as_str().parse::<Did>().unwrap().public_key(), key);
    }

    #[test]
    fn a_text_that_parses_as_a_did_is_that_keys_only_spelling(text in "did:key:z6Mk[e-w][1-9A-HJ-NP-Za-km-z]{43}") {
        if let Ok(did) = text.parse::<Did>() {
            prop_assert_eq!(Did::from_public_key(&did.public_key()).to_string(), text);
        }
    }

    #[test]
    fn a_message_signs_canonical_bytes_and_is_read_back(
        text in any_text(), context in prop::option::of(any_text()), dialect in any_dialect(),
    ) {
        let (sender, to) = (identity(1), identity(2).did());
        let context_id = context.as_deref();
        let envelope = Envelope { context_id, from: sender.did(), message_id: "m", text: &text, timestamp: NOW, to };
        prop_assert_eq!(envelope.payload(), canonical(&json::value(&envelope)).unwrap().into_bytes());

        let sent = json::text(&Outgoing { dialect, ..Outgoing::sign(&sender, envelope, ()) });
        let incoming = Incoming::parse(&Object::strict(sent.as_bytes()).unwrap(), dialect, Limits::Member).unwrap();
        prop_assert_eq!(incoming.envelope(to, NOW).unwrap(), envelope);
        prop_assert!(envelope.verifies(&incoming.sig));
        let longer = format!("{text} ");
        let changed = Envelope { text: &longer, ..envelope };
        prop_assert!(!changed.verifies(&incoming.sig));
    }

    #[test]
    fn a_box_opens_for_its_recipient_unless_changed(plaintext in any::<Vec<u8>>(), place in any::<prop::sample::Index>()) {
        let (sender, recipient) = (identity(1), identity(2));
        let mut blob = sender.pair_key(recipient.enc_pub()).unwrap().seal(&plaintext);
        let key = recipient.pair_key(sender.enc_pub()).unwrap();
        prop_assert_eq!(key.open(&blob).unwrap(), plaintext);
        let place = place.index(blob.len());
        blob.replace_range(place..=place, if &blob[place..=place] == "A" { "B" } else { "A" });
        prop_assert!(key.open(&blob).is_err());
    }

    #[test]
    fn a_page_gives_back_its_posts_within_its_predicted_size(texts in prop::collection::vec(any_text(), 1..5)) {
        let room = identity(9);
        let page = page_of(&room, texts.clone());
        let written = json::text(&page);
        prop_assert!(written.len() <= page.entries.iter().map(Slot::written_size).sum::<usize>() + PAGE_OVERHEAD_BYTES);

        let received: Page = serde_json::from_str(&written).unwrap();
        prop_assert_eq!(received.verify(room.did()), Ok(()));
        prop_assert!(received.entries.iter().flat_map(Slot::line).all(|line| is_post_line(line) && !line.contains('\n')));
        for (parsed, text) in received.parse().zip(texts) {
            let Body::Post(post) = parsed.unwrap().1.unwrap().body else { panic!("not a post") };
            prop_assert_eq!((post.verify(room.did(), 0), post.text), (Ok(true), text));
        }
    }

    #[test]
    fn a_page_survives_erasure_but_no_other_edit(size in 2..6usize, place in any::<prop::sample::Index>()) {
        let room = identity(9);
        let page = page_of(&room, vec!["same".into(); size]);
        let place = place.index(size);
        let holds_after = |edit: &dyn Fn(&mut Vec<Slot>)| {
            let mut edited = page.clone();
            edit(&mut edited.entries);
            edited.verify(room.did()).is_ok()
        };
        let erase = |entries: &mut Vec<Slot>| entries[place] = Slot::Erased { digest: entries[place].digest() };
        prop_assert!(holds_after(&erase));
        prop_assert!(!holds_after(&|entries| drop(entries.remove(place))));
        prop_assert!(!holds_after(&|entries| entries.swap(place, (place + 1) % size)));
        prop_assert!(!holds_after(&|entries| entries[place] = Slot::Line(entries[place].line().unwrap().replace("same", "sane"))));
    }

    #[test]
    fn a_delivery_proves_its_author_and_meta(text in any_text(), note in any_json(), dialect in any_dialect()) {
        let (room, to) = (identity(9), identity(2).did());
        let copy = Addressing { to, context_id: "c", room_name: "", members: &[], truncated_from: None, dialect, now: NOW };
        let deliver = |post| {
            let message = json::text(&Broadcast::post(room.did(), 5, post).sign(&room, copy));
            group::verify(&Object::parse(&message).unwrap(), dialect, room.did(), to, NOW)
        };
        let post = bound_post(room.did(), text, &note);
        let Ok(Delivered::Post { seq: 5, post: received, bound: true }) = deliver(post.clone()) else { panic!("refused") };
        prop_assert_eq!(json::text(&received), json::text(&post));

        let other_meta = Post { meta: post.meta.clone().with("auto", true), ..post.clone() };
        let other_author = Post { from: to, ..post };
        prop_assert!(deliver(other_meta).is_err() && deliver(other_author).is_err());
    }
}
