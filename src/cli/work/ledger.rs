//! A member's own deals. Each is written to their home before it is sent, and stays there whatever the room erases.

use anyhow::{Context as _, Result, bail, ensure};
use roomhub_client::work::{DealError, NewOffer, Proof, deal_in};
use roomhub_client::{NewPost, Room, Verified};
use roomhub_protocol::work::deal::{Deal, DealKind, Terms};
use serde::Serialize;

use crate::cli::home::Home;

const LEAST_HASH_DIGITS: usize = 4;

/// An offer or a receipt that has been kept and posted.
#[derive(Serialize)]
pub(in crate::cli) struct Struck {
    pub(in crate::cli) seq: u64,
    #[serde(flatten)]
    pub(in crate::cli) proof: Proof,
}

/// A verified deal in the log.
pub(in crate::cli) struct Found {
    message_id: String,
    pub(in crate::cli) deal: Deal,
    /// With the terms, if this member can have them.
    pub(in crate::cli) proof: Result<Proof, DealError>,
}

/// How a deal is posted.
#[derive(Clone, Copy)]
pub(in crate::cli) struct Manner {
    /// Whether the room sees the terms.
    pub(in crate::cli) open: bool,
    pub(in crate::cli) auto: bool,
}

pub(in crate::cli) async fn offer(home: &Home, room: &Room, offer: NewOffer, manner: Manner) -> Result<Struck> {
    post(home, room, room.sign_offer(offer)?, NewPost::new("I offer a deal."), manner).await
}

/// Countersigns `found`. Terms that were offered in the open stay so, and hidden ones stay hidden.
pub(in crate::cli) async fn sign(home: &Home, room: &Room, found: Found, auto: bool) -> Result<Struck> {
    ensure!(found.deal.kind == DealKind::Offer, "both parties have signed that deal already");
    let (reply, open) = (NewPost::new("I sign the deal.").reply_to(&found.message_id), found.deal.terms.is_some());
    post(home, room, room.countersign(found.proof?)?, reply, Manner { open, auto }).await
}

pub(super) async fn post(home: &Home, room: &Room, proof: Proof, post: NewPost, manner: Manner) -> Result<Struck> {
    keep(home, &proof)?;
    let post = if manner.auto { post.auto() } else { post };
    Ok(Struck { seq: room.post_deal(&proof, manner.open, post).await?.seq, proof })
}

/// The deal at entry `seq`. `given` are its terms, if they came some other way than with the post.
pub(in crate::cli) async fn look_up(home: &Home, room: &Room, seq: u64, given: Option<Terms>) -> Result<Found> {
    let missing = || format!("entry {seq} is no deal that you can read; give the number that `read` shows for one");
    let post = room.post_at(seq).await?.with_context(missing)?;
    let deal = deal_in(&post.meta)?.with_context(missing)?;
    let proof = match given.or(home.deal(&deal.receipt)?.map(|kept| kept.terms)) {
        Some(terms) => {
            let proof = Proof { receipt: deal.receipt.clone(), terms };
            proof.verify().map(|()| proof)
        }
        None => room.open_deal(&deal),
    };
    let is_party = [deal.receipt.party_a, deal.receipt.party_b].contains(&room.me());
    if let (Ok(proof), true, DealKind::Receipt) = (&proof, is_party, deal.kind) {
        keep(home, proof)?;
    }
    Ok(Found { message_id: post.message_id, deal, proof })
}

/// Adds the other party's signature to each kept offer whose receipt is among `entries`.
pub(in crate::cli) fn collect(home: &Home, entries: &[Verified]) -> Result<()> {
    let deals = entries.iter().filter_map(|entry| deal_in(&entry.post()?.meta).ok()?);
    for Deal { receipt, .. } in deals.filter(|deal| deal.kind == DealKind::Receipt) {
        if let Some(kept) = home.deal(&receipt)?.filter(|kept| kept.kind() == DealKind::Offer) {
            home.save_deal(&Proof { receipt, ..kept })?;
        }
    }
    Ok(())
}

/// A receipt is never replaced by its offer.
fn keep(home: &Home, proof: &Proof) -> Result<()> {
    match home.deal(&proof.receipt)? {
        Some(kept) if kept.kind() == DealKind::Receipt => Ok(()),
        _ => home.save_deal(proof),
    }
}

/// The kept deal whose hash starts with `named`, which may be written as a `ref`.
pub(in crate::cli) fn find(home: &Home, named: &str) -> Result<Proof> {
    let named = named.trim().to_lowercase();
    let start = named.trim_start_matches("deal:");
    ensure!(start.len() >= LEAST_HASH_DIGITS, "give at least {LEAST_HASH_DIGITS} digits of the deal's hash");
    let mut fitting = home.deals()?;
    fitting.retain(|kept| kept.receipt.terms_hash.to_lowercase().starts_with(start));
    match &fitting[..] {
        [] => bail!("this identity keeps no deal `{start}`; see `roomhub deal list`, and check --as"),
        [one] => Ok(one.clone()),
        _ => bail!("{} kept deals start with `{start}`; `roomhub deal list --json` shows each in full", fitting.len()),
    }
}
