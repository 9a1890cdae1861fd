//! A private key, and records signed over all their other fields.

use std::fmt;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair as _};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use super::Did;
use crate::json::{CanonicalError, canonical};

/// The private key of a member or a room.
pub struct Identity {
    seed: [u8; 32],
    did: Did,
    // aws-lc signs in about half the time of ed25519-dalek, which verifies because only it has the strict rules.
    signer: Ed25519KeyPair,
}

/// Why a signed record is not believed.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum RecordError {
    /// A field is missing or has the wrong type.
    #[error("the record is not of the expected shape")]
    Malformed,
    /// It holds a number that cannot be signed.
    #[error(transparent)]
    NotCanonical(#[from] CanonicalError),
    /// Another key signed it, or it was changed.
    #[error("the record's signature does not verify")]
    BadSignature,
    /// Its time has passed.
    #[error("the record has expired")]
    Expired,
}

impl Identity {
    /// A new random identity.
    pub fn generate() -> Self {
        Self::from_seed(rand::random())
    }

    /// The identity that this Ed25519 seed stands for.
    pub fn from_seed(seed: [u8; 32]) -> Self {
        let signer = Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed");
        let public_key = signer.public_key().as_ref().try_into().expect("an Ed25519 key has 32 bytes");
        Self { seed, did: Did::from_public_key(public_key), signer }
    }

    /// The secret to keep in order to be this identity again.
    pub fn seed(&self) -> &[u8; 32] {
        &self.seed
    }

    /// The public name.
    pub fn did(&self) -> Did {
        self.did
    }

    /// The public name as a room's id.
    pub fn room_id(&self) -> &str {
        self.did.room_id()
    }

    /// The signature over `payload`, in base64.
    pub fn sign(&self, payload: &[u8]) -> String {
        BASE64_STANDARD.encode(self.signer.sign(payload))
    }

    /// Adds to the object `record` a `sig` over its canonical form.
    pub fn sign_record(&self, mut record: Value) -> Result<Value, CanonicalError> {
        record["sig"] = self.sign(canonical(&record)?.as_bytes()).into();
        Ok(record)
    }
}

impl Did {
    /// Checks what [`Identity::sign_record`] made.
    pub fn verify_record(&self, record: &Value) -> Result<(), RecordError> {
        let mut signed = record.as_object().ok_or(RecordError::Malformed)?.clone();
        let Some(Value::String(sig)) = signed.remove("sig") else { return Err(RecordError::Malformed) };
        let payload = canonical(&signed.into())?;
        self.verifies(payload.as_bytes(), &sig).then_some(()).ok_or(RecordError::BadSignature)
    }
}

impl fmt::Debug for Identity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Identity").field("did", &self.did).finish_non_exhaustive()
    }
}
