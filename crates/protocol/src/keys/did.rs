//! Ed25519 `did:key` identifiers, and strict verification under them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use ed25519_dalek::Signature;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::strict::StrictKey;

const METHOD: &str = "did:key:";
const PREFIX: &str = "did:key:z";
const MULTICODEC: [u8; 2] = [0xed, 0x01];
const LENGTH: usize = 56;

// Base58's digits are in ASCII order and every Ed25519 DID has the same length, so a DID is valid exactly when it lies
// between those of the all-zero and all-one keys. Naming someone then costs no decoding.
const LOWEST: &[u8; LENGTH] = b"did:key:z6MkeTG3bFFSLYVU7VqhgZxqr6YzpaGrQtFMh1uvqGy1vDnP";
const HIGHEST: &[u8; LENGTH] = b"did:key:z6MkwgaR63138bEEgad7uk993KMX54vBA6KTB4sFhCPnSB2e";

/// Decompressing a key adds a fifth to a verification, and the same members speak again and again.
const KEYS_KEPT: usize = 2048;

thread_local! {
    static DECOMPRESSED: RefCell<HashMap<Did, Box<StrictKey>>> = RefCell::default();
}

/// The name of a member or a room, which is also its public key.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Did([u8; LENGTH]);

/// Why a text is not a [`Did`].
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum DidError {
    /// A well-known key type that rooms do not take.
    #[error("P-256 keys are not supported; use an Ed25519 did:key")]
    P256,
    /// Anything else.
    #[error("expected an Ed25519 DID: did:key:z6Mk and 44 more base58 digits")]
    Invalid,
}

impl Did {
    /// The DID of an Ed25519 public key.
    pub fn from_public_key(key: &[u8; 32]) -> Self {
        let digits = bs58::encode([&MULTICODEC[..], key].concat()).into_string();
        let mut text = *LOWEST;
        text[PREFIX.len()..].copy_from_slice(digits.as_bytes());
        Self(text)
    }

    /// The DID of the room whose `room_id` this is.
    pub fn from_room_id(id: &str) -> Result<Self, DidError> {
        format!("{METHOD}{id}").parse()
    }

    /// The whole DID.
    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a DID is ASCII")
    }

    /// The DID without `did:key:`, as it appears in a room's URL.
    pub fn room_id(&self) -> &str {
        &self.as_str()[METHOD.len()..]
    }

    /// The key that the DID spells.
    pub fn public_key(&self) -> [u8; 32] {
        let mut decoded = [0; 34];
        bs58::decode(&self.0[PREFIX.len()..]).onto(&mut decoded).expect("a DID is checked when it is made");
        let [_, _, key @ ..] = decoded;
        key
    }

    /// Whether `sig` is this key's signature over `payload`, by the strict rules and in its one base64 spelling.
    #[must_use]
    pub fn verifies(&self, payload: &[u8], sig: &str) -> bool {
        let mut bytes = [0; Signature::BYTE_SIZE];
        if BASE64_STANDARD.decode_slice(sig, &mut bytes) != Ok(bytes.len()) {
            return false;
        }
        let signature = Signature::from_bytes(&bytes);
        DECOMPRESSED.with_borrow_mut(|keys| {
            if let Some(key) = keys.get(self) {
                return key.verifies(payload, &signature);
            }
            let Some(key) = StrictKey::new(&self.public_key()) else { return false };
            if keys.len() == KEYS_KEPT {
                keys.clear();
            }
            keys.entry(*self).or_insert(Box::new(key)).verifies(payload, &signature)
        })
    }
}

impl FromStr for Did {
    type Err = DidError;

    fn from_str(text: &str) -> Result<Self, DidError> {
        let is_digit = |byte: &u8| byte.is_ascii_alphanumeric() && !matches!(byte, b'0' | b'O' | b'I' | b'l');
        match <&[u8; LENGTH]>::try_from(text.as_bytes()) {
            Ok(bytes) if (LOWEST..=HIGHEST).contains(&bytes) && bytes[PREFIX.len()..].iter().all(is_digit) => {
                Ok(Self(*bytes))
            }
            _ if text.starts_with("did:key:zDn") => Err(DidError::P256),
            _ => Err(DidError::Invalid),
        }
    }
}

impl fmt::Display for Did {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

impl fmt::Debug for Did {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl Serialize for Did {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl<'de> Deserialize<'de> for Did {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Parse;

        impl de::Visitor<'_> for Parse {
            type Value = Did;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a DID")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Did, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Parse)
    }
}

#[cfg(feature = "openapi")]
impl utoipa::PartialSchema for Did {
    fn schema() -> utoipa::openapi::RefOr<utoipa::openapi::Schema> {
        use utoipa::openapi::{ObjectBuilder, Type};
        ObjectBuilder::new().schema_type(Type::String).pattern(Some("^did:key:z6Mk[1-9A-HJ-NP-Za-km-z]{44}$")).into()
    }
}

#[cfg(feature = "openapi")]
impl utoipa::ToSchema for Did {}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Identity;

    #[test]
    fn the_bounds_are_the_extreme_keys() {
        assert_eq!(&Did::from_public_key(&[0; 32]).0, LOWEST);
        assert_eq!(&Did::from_public_key(&[0xff; 32]).0, HIGHEST);
        for neighbour in [[&[0xed, 0x00][..], &[0xff; 32]].concat(), [&[0xed, 0x02][..], &[0; 32]].concat()] {
            let text = format!("{PREFIX}{}", bs58::encode(neighbour).into_string());
            assert_eq!(text.parse::<Did>(), Err(DidError::Invalid));
        }
    }

    #[test]
    fn a_small_order_key_verifies_nothing() {
        // With the identity point as key and as R, and s = 0, the plain equation holds for every message.
        let mut point = [0; 32];
        point[0] = 1;
        let sig = BASE64_STANDARD.encode([point, [0; 32]].concat());
        assert!(!Did::from_public_key(&point).verifies(b"anything", &sig));
    }

    #[test]
    fn a_signature_has_one_spelling() {
        let identity = Identity::from_seed([7; 32]);
        let sig = identity.sign(b"text");
        assert!(identity.did().verifies(b"text", &sig));

        let mut spare_bits_set = sig.clone().into_bytes();
        spare_bits_set[85] += 1;
        let respelt = [String::from_utf8(spare_bits_set).unwrap(), sig.replace('=', ""), format!("{sig}\n")];
        assert!(respelt.iter().all(|sig| !identity.did().verifies(b"text", sig)));
    }
}
