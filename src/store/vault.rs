//! Seals the secrets that the store keeps: room seeds and members' routes.

use std::str::FromStr;

use chacha20poly1305::aead::{Aead as _, Payload};
use chacha20poly1305::{KeyInit as _, XChaCha20Poly1305};
use roomhub_protocol::Did;
use roomhub_protocol::room::page::Hash;

use super::{RoomKey, StoreError};

/// Long enough that random nonces never repeat.
const NONCE_BYTES: usize = 24;

/// The operator's key. Without it, a copy of the database cannot speak for any room.
#[derive(Clone)]
pub(crate) struct MasterKey {
    cipher: Cipher,
    id: String,
    cluster_secret: [u8; 32],
}

impl FromStr for MasterKey {
    type Err = hex::FromHexError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key: [u8; 32] = hex::decode_to_array(text.trim())?;
        let fingerprint = Hash::of([b"roomhub master key id:", &key[..]].concat());
        let Hash(cluster_secret) = Hash::of([b"roomhub cluster secret:", &key[..]].concat());
        Ok(Self { cipher: Cipher::new(key), id: hex::encode(&fingerprint.0[..8]), cluster_secret })
    }
}

/// Whose secret it is. A sealed value that is copied into another row does not open there.
#[derive(Clone, Copy)]
pub(super) struct Owner(pub RoomKey, pub Did);

impl Owner {
    fn associated_data(self) -> Vec<u8> {
        format!("{}|{}", self.0, self.1).into()
    }
}

impl MasterKey {
    /// Names the key without giving it away.
    pub(crate) fn id(&self) -> &String {
        &self.id
    }

    /// What the nodes of a cluster seal their messages under.
    pub(crate) fn cluster_secret(&self) -> [u8; 32] {
        self.cluster_secret
    }

    pub(super) fn seal(&self, owner: Owner, secret: &[u8]) -> Vec<u8> {
        self.cipher.seal(&owner.associated_data(), secret)
    }

    pub(super) fn open(&self, owner: Owner, sealed: &[u8]) -> Result<Vec<u8>, StoreError> {
        self.cipher.open(&owner.associated_data(), sealed)
    }
}

#[derive(Clone)]
pub(super) struct Cipher(XChaCha20Poly1305);

impl Cipher {
    pub(super) fn new(key: [u8; 32]) -> Self {
        Self(XChaCha20Poly1305::new(&key.into()))
    }

    pub(super) fn seal(&self, aad: &[u8], msg: &[u8]) -> Vec<u8> {
        let nonce: [u8; NONCE_BYTES] = rand::random();
        [&nonce[..], &self.0.encrypt(&nonce.into(), Payload { msg, aad }).expect("a secret is small")].concat()
    }

    pub(super) fn open(&self, aad: &[u8], sealed: &[u8]) -> Result<Vec<u8>, StoreError> {
        let parts = sealed.split_first_chunk::<NONCE_BYTES>();
        let opened = parts.and_then(|(nonce, msg)| self.0.decrypt(nonce.into(), Payload { msg, aad }).ok());
        opened.ok_or(StoreError::Corrupt("a sealed secret"))
    }
}
