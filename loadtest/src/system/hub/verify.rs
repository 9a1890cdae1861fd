//! Verifies all that one reader got from a hub, as a careful member would.

use anyhow::{Context as _, Result, bail, ensure};
use roomhub_protocol::keys::sealed::Deposit;
use roomhub_protocol::message::rpc::{self, Request};
use roomhub_protocol::room::entry::{Body, Entry, Post};
use roomhub_protocol::room::group::{self, Delivered};
use roomhub_protocol::room::page::Page;
use roomhub_protocol::{Did, Identity};

use crate::generator::traffic::Evidence;
use crate::workload::Form;

/// The posts in `evidence`, if the room and their authors signed them and they came in the order of the log.
pub(super) fn posts(form: Form, room: Did, reader: &Identity, evidence: &[Evidence]) -> Result<Vec<Post>> {
    if form == Form::Log {
        return in_pages(room, evidence);
    }
    let (mut posts, mut last_seq) = (Vec::new(), 0);
    for Evidence { received_at, bytes } in evidence {
        let Delivered::Post { seq, post, .. } = envelope(form == Form::Sealed, room, reader, bytes, *received_at)?
        else {
            bail!("a post came as a notice");
        };
        ensure!(seq > last_seq, "entry {seq} came after entry {last_seq}");
        last_seq = seq;
        posts.push(post);
    }
    Ok(posts)
}

/// What `room` tells `reader` in one request of the envelope form, which was received at `now`.
pub(crate) fn envelope(is_sealed: bool, room: Did, reader: &Identity, bytes: &[u8], now: i64) -> Result<Delivered> {
    let request = if is_sealed { &unseal(room, reader, bytes)? } else { bytes };
    let request = Request::parse(request)?;
    let message = rpc::message_in(&request.params()?)?;
    Ok(group::verify(&message, request.dialect(), room, reader.did(), now)?)
}

fn in_pages(room: Did, evidence: &[Evidence]) -> Result<Vec<Post>> {
    let (mut posts, mut last_hash) = (Vec::new(), None);
    for Evidence { bytes, .. } in evidence {
        let page: Page = serde_json::from_str(Request::parse(bytes)?.params.context("a page is missing")?.get())?;
        page.verify(room)?;
        let follows = last_hash.replace(page.head.hash).is_none_or(|hash| hash == page.prev);
        ensure!(follows, "the page after entry {} does not follow the one before", page.after());
        for entry in page.parse() {
            if let (_, Some(Entry { at, body: Body::Post(post), .. })) = entry? {
                post.verify(room, at)?;
                posts.push(post);
            }
        }
    }
    Ok(posts)
}

fn unseal(room: Did, reader: &Identity, deposit: &[u8]) -> Result<Vec<u8>> {
    let deposit: Deposit = serde_json::from_slice(deposit)?;
    let is_signed = room.verifies(deposit.signed_text().as_bytes(), &deposit.sig);
    ensure!(
        is_signed && (deposit.from, deposit.to) == (room, reader.did()),
        "a deposit is not the room's to its reader"
    );
    Ok(reader.pair_key(deposit.from_enc)?.open(&deposit.blob)?)
}

#[cfg(test)]
mod tests {
    use roomhub_protocol::message::meta::Meta;
    use roomhub_protocol::message::session;
    use roomhub_protocol::room::entry::Draft;
    use roomhub_protocol::room::page::{Hash, Head, Slot};

    use super::*;

    /// One page for each text, signed by the room. The author signed "sent" every time.
    fn pages(room: &Identity, texts: &[&str]) -> Vec<Evidence> {
        let (author, mut hash) = (Identity::from_seed([2; 32]), Hash::genesis(room.did()));
        let page = |(text, seq): (&&str, u64)| {
            let mut post = Post {
                from: author.did(),
                message_id: seq.to_string(),
                context_id: None,
                timestamp: 0,
                text: "sent".into(),
                sig: String::new(),
                meta: Meta::default(),
                keystate: None,
            };
            (post.sig, post.text) = (post.envelope(room.did()).sign(&author), text.to_string());
            let (prev, slot) = (hash, Slot::Line(Draft::from(&post).line(seq, 0)));
            hash = hash.link(slot.digest());
            let page = Page { room: room.did(), prev, entries: vec![slot], head: Head::sign(room, seq, hash) };
            Evidence { received_at: 0, bytes: rpc::notification(session::PAGE, page).into() }
        };
        texts.iter().zip(1..).map(page).collect()
    }

    #[test]
    fn a_changed_text_and_a_dropped_page_do_not_verify() {
        let room = Identity::from_seed([1; 32]);
        let mut faithful = pages(&room, &["sent"; 3]);
        assert_eq!(in_pages(room.did(), &faithful).unwrap().len(), 3);

        faithful.remove(1);
        assert!(in_pages(room.did(), &faithful).unwrap_err().to_string().contains("does not follow"));
        let changed = pages(&room, &["sent", "changed"]);
        assert!(in_pages(room.did(), &changed).unwrap_err().to_string().contains("signature"));
    }
}
