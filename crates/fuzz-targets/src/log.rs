//! A log from a hub that lies: entries that it signs whatever they hold, and an export that someone has changed.

#[allow(dead_code, reason = "the command uses the rest")]
#[path = "../../../src/maintenance/export.rs"]
mod exports;

use roomhub_client::{Cursor, Prompt, Roster};
use roomhub_protocol::json::{self, Object};
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::entry::{By, Draft, Event};
use roomhub_protocol::room::page::{Hash, Head, Page, Slot};
use roomhub_protocol::room::policy::Role;

use crate::{ANN, NOW, ROOM, message, operation};

fn page(after: u64, prev: Hash, entries: Vec<Slot>) -> Page {
    let hash = entries.iter().fold(prev, |hash, slot| hash.link(slot.digest()));
    Page { room: ROOM.did(), prev, head: Head::sign(&ROOM, after + entries.len() as u64, hash), entries }
}

fn drafts() -> Vec<Draft> {
    let post = |meta| {
        let meta = Meta::of(&Object::parse(&json::text(&meta)).unwrap()).unwrap();
        Draft::from(&message::signed("m", "said", NOW, meta))
    };
    let joined = Event::Joined {
        did: ANN.did(),
        by: By::Operator,
        name: "ann".parse().unwrap(),
        role: Role::Owner,
        approved: false,
    };
    let events = [joined].into_iter().chain(operation::events()).map(|event| Draft::from(&event));
    message::metas().into_iter().map(post).chain(events).collect()
}

/// One entry. If it verifies, a post's words are its author's, and nothing in it breaks a prompt's framing.
pub(crate) fn entry(input: &[u8]) -> bool {
    let page = page(0, Hash::genesis(ROOM.did()), vec![Slot::Line(String::from_utf8_lossy(input).into())]);
    let Ok(entries) = Cursor::default().verify(&page, ROOM.did(), None) else { return false };
    assert!(entries[0].post().is_none_or(|post| post.from == ANN.did() && post.text == "said"));

    let mut roster = Roster::default();
    roster.apply(&entries[0]);
    let text = Prompt { room_name: "r", me: ANN.did(), roster: &roster, max_bytes: Prompt::MIN_BYTES }.recent(&entries);
    assert!(text.len() <= Prompt::MIN_BYTES);
    assert_eq!(text.matches('<').count(), 6, "{text}");
    true
}

pub(crate) fn entry_seeds() -> Vec<Vec<u8>> {
    crate::texts(drafts().iter().map(|draft| draft.line(1, NOW as u64 * 1000)))
}

fn pages() -> [Page; 3] {
    let drafts = drafts();
    let lines =
        |seqs: [u64; 2]| seqs.map(|seq| Slot::Line(drafts[seq as usize - 1].line(seq, NOW as u64 * 1000))).into();
    let first = page(0, Hash::genesis(ROOM.did()), lines([1, 2]));
    let second = page(2, first.head.hash, lines([3, 4]));
    let last = page(4, second.head.hash, Vec::new());
    [first, second, last]
}

/// An export that passes as whole holds just what the room signed.
pub(crate) fn export(mut input: &[u8]) -> bool {
    static HEADS: std::sync::LazyLock<[Head; 3]> = std::sync::LazyLock::new(|| pages().map(|page| page.head));
    let expected = exports::Expected { room: Some(ROOM.did()), whole: true, includes: Vec::new() };
    let Ok(report) = exports::verify(&mut input, expected) else { return false };
    assert!(HEADS.contains(&report.head) && report.tally.posts == report.head.seq);
    true
}

pub(crate) fn export_seeds() -> Vec<Vec<u8>> {
    let lines = pages().map(|page| json::text(&page));
    crate::texts([lines.join("\n"), format!("\u{feff}{}\r\n", lines.join("\r\n\r\n"))])
}
