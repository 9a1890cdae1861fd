//! Offering and countersigning deals, and the proof that a party keeps of each.
//!
//! Making a [`Proof`] and posting it are two steps, so that the caller can store it in between: a party who has lost
//! the salt cannot show what was agreed.

use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::room::outcome::Posted;
use roomhub_protocol::work::deal::{DEAL, Deal, DealKind, Receipt, Terms, TermsError};
use roomhub_protocol::{Did, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::client::now;
use crate::{Error, NewPost, Room};

/// What to offer, and to whom.
#[derive(Debug, Clone)]
pub struct NewOffer {
    /// Who is asked to sign.
    pub to: Did,
    /// Any JSON without fractions.
    pub terms: Value,
    /// What sort of agreement it is: `agreement` unless given, or `completion` if it completes one.
    pub kind: Option<String>,
    /// The agreement that this says is carried out.
    pub completes: Option<Receipt>,
}

/// A receipt with the terms and salt that it stands for. It settles a dispute with no hub, key or network.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    /// The signatures so far.
    pub receipt: Receipt,
    /// What they are for.
    #[serde(flatten)]
    pub terms: Terms,
}

/// Why a deal cannot be made, signed or believed.
#[derive(Debug, thiserror::Error)]
pub enum DealError {
    /// Its terms cannot be had, or are not those that were signed.
    #[error(transparent)]
    Terms(#[from] TermsError),
    /// A signature or a field does not hold.
    #[error("the deal does not verify: {}", .0.detail)]
    Invalid(Refusal),
    /// An offer of `null`.
    #[error("a deal needs terms; give a text or a JSON value")]
    NoTerms,
    /// Only `partyB` countersigns.
    #[error("this offer is made to another member, and only they can sign it")]
    NotAsked,
    /// Only an agreement can be completed, and only between its parties.
    #[error("a completion is between the two parties of an agreement that both have signed; check which deal is meant")]
    NothingToComplete,
}

impl DealError {
    /// Whether the deal is not what it claims to be, rather than out of this member's reach.
    pub fn is_forgery(&self) -> bool {
        matches!(self, Self::Invalid(_) | Self::Terms(TermsError::Mismatch))
    }
}

/// The deal in a post's meta, if its signatures hold and any terms that it shows are those that were signed.
pub fn deal_in(meta: &Meta) -> Result<Option<Deal>, DealError> {
    let Some(deal) = Deal::of(meta).map_err(DealError::Invalid)? else { return Ok(None) };
    if let Some(terms) = &deal.terms {
        Terms { terms: terms.clone(), salt: deal.salt.clone().unwrap_or_default() }.check(&deal.receipt)?;
    }
    Ok(Some(deal))
}

impl Proof {
    /// Whether it claims one signature or both.
    pub fn kind(&self) -> DealKind {
        if self.receipt.sig_b.is_some() { DealKind::Receipt } else { DealKind::Offer }
    }

    /// Checks the signatures, and that the terms are what was signed.
    pub fn verify(&self) -> Result<(), DealError> {
        self.receipt.verify(self.kind()).map_err(DealError::Invalid)?;
        Ok(self.terms.check(&self.receipt)?)
    }
}

impl Room {
    /// Signs an offer under a fresh salt. Nothing is sent.
    pub fn sign_offer(&self, NewOffer { to, terms, kind, completes }: NewOffer) -> Result<Proof, DealError> {
        if terms.is_null() {
            return Err(DealError::NoTerms);
        }
        let is_ours = |deal: &Receipt| [(self.me(), to), (to, self.me())].contains(&(deal.party_a, deal.party_b));
        if completes.as_ref().is_some_and(|deal| deal.sig_b.is_none() || !is_ours(deal)) {
            return Err(DealError::NothingToComplete);
        }
        let kind = kind.unwrap_or_else(|| if completes.is_some() { "completion" } else { "agreement" }.into());
        let place = (Some(self.address.did.to_string()), completes.as_ref().map(Receipt::name));
        let terms = Terms::new(terms);
        let receipt = Receipt::offer(&self.client.identity, to, kind, &terms, place, now());
        let proof = Proof { receipt: receipt.map_err(TermsError::from)?, terms };
        proof.verify().map(|()| proof)
    }

    /// `deal` with its terms, if they are open or sealed to this member, and hash to what was signed.
    pub fn open_deal(&self, deal: &Deal) -> Result<Proof, DealError> {
        Ok(Proof { receipt: deal.receipt.clone(), terms: deal.terms(&self.client.identity)? })
    }

    /// Adds this member's signature to an offer that is made to them. Nothing is sent.
    pub fn countersign(&self, offer: Proof) -> Result<Proof, DealError> {
        if offer.receipt.party_b != self.me() {
            return Err(DealError::NotAsked);
        }
        offer.verify()?;
        Ok(Proof { receipt: offer.receipt.countersign(&self.client.identity, &offer.terms)?, terms: offer.terms })
    }

    /// Posts a party's offer or receipt with a mention of the other. The terms are sealed to the two, unless `open`.
    pub async fn post_deal(&self, proof: &Proof, open: bool, post: NewPost) -> Result<Posted, Error> {
        let Proof { receipt, terms } = proof;
        let other = if receipt.party_a == self.me() { receipt.party_b } else { receipt.party_a };
        let mut deal = Deal { kind: proof.kind(), receipt: receipt.clone(), terms: None, salt: None, sealed: None };
        if open {
            (deal.terms, deal.salt) = (Some(terms.terms.clone()), Some(terms.salt.clone()));
        } else {
            let sealed = terms.seal(&self.client.identity, other);
            deal.sealed = Some(sealed.map_err(|error| DealError::Terms(error.into()))?);
        }
        self.post(&NewPost { meta: post.meta.with(DEAL, deal), ..post }.mentioning(&[other])).await
    }
}
