//! Rosters and entries for unit tests. Nothing here is signed.

use roomhub_protocol::room::entry::{Event, Post};
use roomhub_protocol::room::outcome::MemberInfo;
use roomhub_protocol::room::page::{Hash, Head};
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::{Did, Identity};

use crate::{Content, NewPost, Roster, Verified};

pub(crate) fn roster<const N: usize>(names: [&str; N]) -> (Roster, [Did; N]) {
    let members = names.map(|name| MemberInfo {
        did: Identity::generate().did(),
        name: name.parse().unwrap(),
        role: Role::Member,
    });
    (Roster::new(members.clone()), members.map(|member| member.did))
}

pub(crate) fn event(seq: u64, event: Event) -> Verified {
    entry(seq, Content::Event(event))
}

pub(crate) fn post(seq: u64, from: Did, NewPost { message_id, text, meta }: NewPost) -> Verified {
    let post =
        Post { from, message_id, context_id: None, timestamp: 0, text, sig: String::new(), meta, keystate: None };
    entry(seq, Content::Post { post, meta_bound: true })
}

fn entry(seq: u64, content: Content) -> Verified {
    let head = Head { seq, hash: Hash::of(""), sig: String::new() };
    Verified { seq, hash: head.hash, at: Some(0), line: None, content, head: head.into() }
}
