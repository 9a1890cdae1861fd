//! `metadata.deal`: an agreement that both parties sign, which shows the room nothing but a hash of its terms.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{decode_at, invalid};
use crate::json::{self, CanonicalError};
use crate::keys::random_hex;
use crate::keys::sealed::SealError;
use crate::message::meta::Meta;
use crate::room::page::Hash;
use crate::room::policy::keywords;
use crate::{Did, Identity, Refusal};

/// Its key in a post's meta.
pub const DEAL: &str = "deal";

keywords! {
    /// How far a deal has come.
    DealKind {
        /// `partyA` has signed.
        Offer,
        /// Both have.
        Receipt,
    }
}

/// An offer or a receipt, as it is posted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deal {
    /// Which of the two.
    pub kind: DealKind,
    /// What is signed, and the signatures.
    pub receipt: Receipt,
    /// The terms, for the whole room to see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terms: Option<Value>,
    /// Their salt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub salt: Option<String>,
    /// Or both in a box that only the parties can open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sealed: Option<String>,
}

/// What the parties sign, with their signatures.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Receipt {
    /// What sort of agreement it is.
    #[serde(rename = "type")]
    pub kind: String,
    /// Who offers.
    pub party_a: Did,
    /// Who is asked to agree.
    pub party_b: Did,
    /// In hex; see [`Terms::hash`].
    pub terms_hash: String,
    /// Where it was struck.
    pub context_id: Option<String>,
    /// What it refers to. A completion names its agreement as `deal:<termsHash>`.
    #[serde(rename = "ref")]
    pub reference: Option<String>,
    /// When it was offered, in epoch seconds.
    pub ts: i64,
    /// By `partyA`'s own key.
    pub sig_a: String,
    /// By `partyB`'s.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sig_b: Option<String>,
}

/// What a receipt's hash stands for. The salt keeps the room from guessing simple terms.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Terms {
    /// Any JSON without fractions.
    pub terms: Value,
    /// 32 hex digits.
    pub salt: String,
}

/// Why terms are not those of a deal.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum TermsError {
    /// The post carries none.
    #[error("the deal comes without its terms; get them and their salt from the other party")]
    Missing,
    /// The box is for others, or was changed.
    #[error("the deal's terms are sealed, and do not open with this key")]
    Sealed(#[from] SealError),
    /// They hold a number that cannot be signed.
    #[error("{0}; write an amount in cents, or as a string")]
    NotCanonical(#[from] CanonicalError),
    /// They, or the salt, are not what was signed.
    #[error("the terms and salt do not hash to the receipt's `termsHash`")]
    Mismatch,
}

fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits && text.bytes().all(|digit| digit.is_ascii_hexdigit())
}

impl Terms {
    /// `terms` with a fresh salt.
    pub fn new(terms: Value) -> Self {
        Self { terms, salt: random_hex::<16>() }
    }

    /// The SHA-256 of the terms' canonical JSON, followed by the salt.
    pub fn hash(&self) -> Result<Hash, CanonicalError> {
        Ok(Hash::of(json::canonical(&self.terms)? + &self.salt))
    }

    /// Checks that these are the terms that `receipt` stands for.
    pub fn check(&self, receipt: &Receipt) -> Result<(), TermsError> {
        // A salt of another length could pass a number's last digits off as its own.
        let holds = is_hex(&self.salt, 32) && receipt.terms_hash.eq_ignore_ascii_case(&self.hash()?.to_string());
        holds.then_some(()).ok_or(TermsError::Mismatch)
    }

    /// The box that `party` and `other` can open, for [`Deal::sealed`].
    pub fn seal(&self, party: &Identity, other: Did) -> Result<String, SealError> {
        Ok(party.deal_key(other)?.seal(json::text(self).as_bytes()))
    }
}

impl Receipt {
    /// An offer of `terms` to `party_b`, signed by `party_a`.
    pub fn offer(
        party_a: &Identity,
        party_b: Did,
        kind: String,
        terms: &Terms,
        (context_id, reference): (Option<String>, Option<String>),
        now: i64,
    ) -> Result<Self, CanonicalError> {
        let (terms_hash, sig_a) = (terms.hash()?.to_string(), String::new());
        let unsigned = Self {
            kind,
            party_a: party_a.did(),
            party_b,
            terms_hash,
            context_id,
            reference,
            ts: now,
            sig_a,
            sig_b: None,
        };
        Ok(Self { sig_a: party_a.sign(unsigned.signed_text()?.as_bytes()), ..unsigned })
    }

    /// The same with `party_b`'s signature, which is given only for the terms that it stands for.
    pub fn countersign(self, party_b: &Identity, terms: &Terms) -> Result<Self, TermsError> {
        terms.check(&self)?;
        Ok(Self { sig_b: Some(party_b.sign(self.signed_text()?.as_bytes())), ..self })
    }

    /// What a `ref` calls it.
    pub fn name(&self) -> String {
        format!("deal:{}", self.terms_hash)
    }

    /// Enough of its hash for people to tell it by.
    pub fn short_hash(&self) -> &str {
        &self.terms_hash[..self.terms_hash.floor_char_boundary(12)]
    }

    fn signed_text(&self) -> Result<String, CanonicalError> {
        json::canonical(&json!({
            "type": self.kind, "partyA": self.party_a, "partyB": self.party_b, "termsHash": self.terms_hash,
            "contextId": self.context_id, "ref": self.reference, "ts": self.ts,
        }))
    }

    /// Checks that it has the signatures of a deal of `kind`, and no others.
    pub fn verify(&self, kind: DealKind) -> Result<(), Refusal> {
        let fault = |field, problem: &str| Err(invalid(&format!("deal.receipt.{field}"), problem));
        let Ok(signed) = self.signed_text() else { return fault("ts", "expected epoch seconds") };
        match (kind, &self.sig_b) {
            _ if self.party_a == self.party_b => fault("partyB", "the parties must differ"),
            _ if !is_hex(&self.terms_hash, 64) => fault("termsHash", "expected 64 hex digits"),
            _ if !self.party_a.verifies(signed.as_bytes(), &self.sig_a) => {
                fault("sigA", "not a signature by `partyA` over the first seven fields")
            }
            (DealKind::Offer, None) => Ok(()),
            (DealKind::Offer, Some(_)) => fault("sigB", "an offer has `sigA` alone; post it as a receipt"),
            (DealKind::Receipt, Some(sig)) if self.party_b.verifies(signed.as_bytes(), sig) => Ok(()),
            (DealKind::Receipt, _) => fault("sigB", "not a signature by `partyB` over the first seven fields"),
        }
    }
}

impl Deal {
    /// The deal in a post's meta, if there is one, with its signatures checked.
    pub fn of(meta: &Meta) -> Result<Option<Self>, Refusal> {
        let Some(value) = meta.value(DEAL)? else { return Ok(None) };
        let deal: Self = decode_at(DEAL, &value)?;
        if deal.salt.as_deref().is_some_and(|salt| !is_hex(salt, 32)) {
            return Err(invalid("deal.salt", "expected 32 hex digits"));
        }
        deal.receipt.verify(deal.kind).map(|()| Some(deal))
    }

    /// Its terms as far as `reader` can see them, checked against the hash.
    pub fn terms(&self, reader: &Identity) -> Result<Terms, TermsError> {
        let Receipt { party_a, party_b, .. } = self.receipt;
        let terms = match (&self.terms, &self.salt, &self.sealed) {
            (Some(terms), Some(salt), _) => Terms { terms: terms.clone(), salt: salt.clone() },
            (.., Some(blob)) => {
                let other = if reader.did() == party_a { party_b } else { party_a };
                serde_json::from_slice(&reader.deal_key(other)?.open(blob)?).map_err(|_| TermsError::Mismatch)?
            }
            _ => return Err(TermsError::Missing),
        };
        terms.check(&self.receipt).map(|()| terms)
    }
}
