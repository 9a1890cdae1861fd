//! Who someone is, and what their key can do: sign, delegate signing, and seal.

mod did;
mod identity;
pub mod keystate;
pub mod sealed;
mod strict;

pub use did::{Did, DidError};
pub use identity::{Identity, RecordError};

/// A random hex string that nobody can guess, for ids, challenges and codes.
pub fn random_hex<const BYTES: usize>() -> String {
    hex::encode(rand::random::<[u8; BYTES]>())
}
