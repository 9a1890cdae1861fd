//! Strict Ed25519 verification, for a key that verifies many times.
//!
//! It accepts exactly what ed25519-dalek's `verify_strict` does, in a sixth less time. That function is the library's
//! plain cofactorless check, after decompressing `R` and refusing an `R` or a key of small order. The plain check passes
//! only when `R` is the canonical encoding of the point that it computed, and eight such encodings have small order. So
//! comparing with those replaces the decompression, and a key is examined once.

use std::sync::LazyLock;

use curve25519_dalek::constants::EIGHT_TORSION;
use ed25519_dalek::{Signature, Verifier as _, VerifyingKey};

static SMALL_ORDER: LazyLock<[[u8; 32]; 8]> = LazyLock::new(|| EIGHT_TORSION.map(|point| point.compress().0));

/// A point of the curve that does not have small order.
pub(super) struct StrictKey(VerifyingKey);

impl StrictKey {
    pub(super) fn new(bytes: &[u8; 32]) -> Option<Self> {
        VerifyingKey::from_bytes(bytes).ok().filter(|key| !key.is_weak()).map(Self)
    }

    pub(super) fn verifies(&self, payload: &[u8], signature: &Signature) -> bool {
        !SMALL_ORDER.contains(signature.r_bytes()) && self.0.verify(payload, signature).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use curve25519_dalek::{EdwardsPoint, Scalar};
    use sha2::{Digest as _, Sha512};

    use super::*;

    /// Keys and `R`s with every torsion part, with and without a part of large order, signed so that the equation holds
    /// whenever the torsion parts cancel.
    #[test]
    fn it_agrees_with_the_librarys_strict_check_on_every_point_of_small_or_mixed_order() {
        let points = |secret: u64| {
            [Scalar::ZERO, Scalar::from(secret)].into_iter().flat_map(|secret| {
                EIGHT_TORSION.map(|torsion| (secret, (EdwardsPoint::mul_base(&secret) + torsion).compress().0))
            })
        };
        let (mut accepted, mut refused_only_strictly) = (0, [0; 2]);
        for ((secret, key), (nonce, r)) in points(1234).flat_map(|key| points(5678).map(move |r| (key, r))) {
            for payload in (0..8).map(|byte| [byte]) {
                let hash = Sha512::digest([&r[..], &key, &payload].concat());
                let s = nonce + Scalar::from_bytes_mod_order_wide(&hash.into()) * secret;
                let (signature, theirs) =
                    (Signature::from_components(r, s.to_bytes()), VerifyingKey::from_bytes(&key).unwrap());
                let verdict = StrictKey::new(&key).is_some_and(|key| key.verifies(&payload, &signature));
                assert_eq!(verdict, theirs.verify_strict(&payload, &signature).is_ok());
                accepted += usize::from(verdict);
                if !verdict && theirs.verify(&payload, &signature).is_ok() {
                    refused_only_strictly[usize::from(secret == Scalar::ZERO)] += 1;
                }
            }
        }
        assert!(accepted > 0 && !refused_only_strictly.contains(&0), "{accepted} {refused_only_strictly:?}");
    }

    #[test]
    fn another_spelling_of_a_small_order_r_is_refused() {
        let secret = Scalar::from(1234_u64);
        let key = EdwardsPoint::mul_base(&secret).compress().0;
        // The identity with its sign bit set, and with the field's prime added to its y.
        let (mut signed, mut unreduced) = (SMALL_ORDER[0], [0xff; 32]);
        (signed[31], unreduced[0], unreduced[31]) = (0x80, 0xee, 0x7f);
        for r in [signed, unreduced] {
            let s = Scalar::from_bytes_mod_order_wide(&Sha512::digest([r, key].concat()).into()) * secret;
            assert!(!StrictKey::new(&key).unwrap().verifies(b"", &Signature::from_components(r, s.to_bytes())));
        }
    }
}
