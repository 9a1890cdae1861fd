//! The sealed box, and the deposit that carries one through a relay which cannot read it.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chacha20poly1305::aead::Aead as _;
use chacha20poly1305::{ChaCha20Poly1305, KeyInit as _};
use ed25519_dalek::{SigningKey, VerifyingKey};
use hkdf::Hkdf;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use sha2::{Digest as _, Sha256};
use x25519_dalek::{PublicKey, StaticSecret};

use super::{Did, Identity};

const NONCE_BYTES: usize = 12;

/// An X25519 public key, written as 64 hex digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct EncPub([u8; 32]);

/// Why a box cannot be made or opened.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum SealError {
    /// Not 64 hex digits.
    #[error("expected an X25519 public key as 64 hex digits")]
    BadKey,
    /// The other side's key makes the shared secret all zeros, which anyone could guess.
    #[error("the X25519 public key is of low order")]
    WeakKey,
    /// Not base64, too short, changed, or sealed for someone else.
    #[error("the blob does not open with this pair of keys")]
    Unopenable,
}

/// The key that two parties share. Agreeing on it costs far more than a box, so keep it.
#[derive(Clone)]
pub struct PairKey {
    cipher: ChaCha20Poly1305,
    ours: EncPub,
}

impl Identity {
    fn box_secret(&self) -> StaticSecret {
        <[u8; 32]>::from(Sha256::new().chain_update("agentnet-x25519:").chain_update(self.seed()).finalize()).into()
    }

    /// The key that others seal boxes to.
    pub fn enc_pub(&self) -> EncPub {
        EncPub(PublicKey::from(&self.box_secret()).to_bytes())
    }

    /// The key for boxes between this identity and the holder of `theirs`, in both directions.
    pub fn pair_key(&self, theirs: EncPub) -> Result<PairKey, SealError> {
        PairKey::agree(&self.box_secret(), theirs, b"agentnet-box-v1")
    }

    /// The key for a deal's terms between this identity and `other`. It comes from the two signing keys, because an
    /// `enc_pub` would have to be asked of the hub, which could answer with its own.
    pub fn deal_key(&self, other: Did) -> Result<PairKey, SealError> {
        let theirs = VerifyingKey::from_bytes(&other.public_key()).map_err(|_| SealError::WeakKey)?.to_montgomery();
        let ours = SigningKey::from_bytes(self.seed()).to_scalar_bytes();
        PairKey::agree(&ours.into(), EncPub(theirs.to_bytes()), b"roomhub-deal-v1")
    }
}

impl PairKey {
    fn agree(ours: &StaticSecret, theirs: EncPub, purpose: &[u8]) -> Result<Self, SealError> {
        let shared = ours.diffie_hellman(&theirs.0.into());
        if !shared.was_contributory() {
            return Err(SealError::WeakKey);
        }
        let mut key = [0; 32];
        Hkdf::<Sha256>::new(None, shared.as_bytes()).expand(purpose, &mut key).expect("one block of output");
        Ok(Self { cipher: ChaCha20Poly1305::new(&key.into()), ours: EncPub(PublicKey::from(ours).to_bytes()) })
    }

    /// The blob that holds `plaintext`.
    pub fn seal(&self, plaintext: &[u8]) -> String {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        let ciphertext = self.cipher.encrypt(&nonce.into(), plaintext).expect("a message is far below 256 GB");
        BASE64_STANDARD.encode([&nonce[..], &ciphertext].concat())
    }

    /// What `blob` holds.
    pub fn open(&self, blob: &str) -> Result<Vec<u8>, SealError> {
        let bytes = BASE64_STANDARD.decode(blob).map_err(|_| SealError::Unopenable)?;
        let (nonce, ciphertext) = bytes.split_first_chunk::<NONCE_BYTES>().ok_or(SealError::Unopenable)?;
        self.cipher.decrypt(nonce.into(), ciphertext).map_err(|_| SealError::Unopenable)
    }
}

/// The body of `POST <relay>/send`.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Deposit {
    /// Who may collect it.
    pub to: Did,
    /// Who signed it.
    pub from: Did,
    /// The sender's half of the pair key.
    pub from_enc: EncPub,
    /// Names the deposit to the relay, and says nothing of the message.
    pub id: String,
    /// A whole JSON-RPC request, sealed.
    pub blob: String,
    /// Over [`Deposit::signed_text`].
    pub sig: String,
}

impl Deposit {
    /// Seals `request` for `to` under a fresh id.
    pub fn seal(sender: &Identity, key: &PairKey, to: Did, request: &[u8]) -> Self {
        let (id, blob) = (super::random_hex::<16>(), key.seal(request));
        let mut deposit = Self { to, from: sender.did(), from_enc: key.ours, id, blob, sig: String::new() };
        deposit.sig = sender.sign(deposit.signed_text().as_bytes());
        deposit
    }

    /// What `sig` signs.
    pub fn signed_text(&self) -> String {
        [self.to.as_str(), self.from.as_str(), &self.id, &self.blob].join("|")
    }
}

impl EncPub {
    /// Whether the key is of low order, so that [`Identity::pair_key`] refuses it for every identity.
    pub fn is_weak(self) -> bool {
        !StaticSecret::from([1; 32]).diffie_hellman(&self.0.into()).was_contributory()
    }
}

impl FromStr for EncPub {
    type Err = SealError;

    fn from_str(text: &str) -> Result<Self, SealError> {
        hex::decode_to_array(text).map(Self).map_err(|_| SealError::BadKey)
    }
}

impl fmt::Display for EncPub {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&hex::encode(self.0))
    }
}

impl Serialize for EncPub {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for EncPub {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_all_zero_secret_is_refused() {
        assert_eq!(Identity::generate().pair_key(EncPub([0; 32])).err(), Some(SealError::WeakKey));
        assert!(EncPub([0; 32]).is_weak() && !Identity::generate().enc_pub().is_weak());
    }

    #[test]
    fn a_third_party_opens_nothing() {
        let [sender, recipient, relay] = [1, 2, 3].map(|seed| Identity::from_seed([seed; 32]));
        let blob = sender.pair_key(recipient.enc_pub()).unwrap().seal(b"for you");
        assert_eq!(relay.pair_key(sender.enc_pub()).unwrap().open(&blob), Err(SealError::Unopenable));
    }
}
