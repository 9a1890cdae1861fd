//! The signed card behind an invite link.

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::policy::Confidentiality;
use crate::keys::RecordError;
use crate::{Did, Identity};

/// How long an invite lasts unless its maker says: a week.
pub const DEFAULT_TTL_SECONDS: u32 = 7 * 24 * 3600;

/// The link that a guest is given.
pub fn link(origin: &str, code: &str) -> String {
    format!("{origin}/i/{code}")
}

/// What a guest needs from a card.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
pub struct InviteCard {
    /// The room.
    pub did: Did,
    /// Its name.
    pub name: String,
    /// Where it answers.
    pub url: String,
    /// What `join` takes as `invite`.
    pub nonce: String,
    /// When the invite lapses, as `2026-07-23T09:59:45Z`.
    pub exp: String,
    /// Given only by a member-only room.
    pub confidentiality: Option<Confidentiality>,
}

impl InviteCard {
    /// The card for `code`, which lapses at `expires_at` (epoch seconds).
    pub fn sign(
        room: &Identity,
        origin: &str,
        name: &str,
        code: &str,
        expires_at: u64,
        kind: Confidentiality,
    ) -> Value {
        let exp = Timestamp::from_second(expires_at as i64).unwrap_or(Timestamp::MAX);
        let mut card = json!({
            "v": 1,
            "did": room.did(),
            "name": name,
            "url": super::url(origin, room.did()),
            "specialty": "room",
            "nonce": code,
            "exp": exp.to_string(),
            "relay": origin,
            "enc_pub": room.enc_pub(),
        });
        if kind == Confidentiality::MemberOnly {
            card["confidentiality"] = kind.to_string().into();
        }
        room.sign_record(card).expect("the card's only number is 1")
    }

    /// Reads `card` if the DID in it signed it and it has not lapsed at `now` (epoch seconds).
    pub fn verify(card: &Value, now: i64) -> Result<Self, RecordError> {
        let invite = Self::deserialize(card).map_err(|_| RecordError::Malformed)?;
        invite.did.verify_record(card)?;
        let exp: Timestamp = invite.exp.parse().map_err(|_| RecordError::Malformed)?;
        if exp.as_second() <= now {
            return Err(RecordError::Expired);
        }
        Ok(invite)
    }
}
