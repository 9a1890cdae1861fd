//! The label that starts each post's text, so that a reader learns which post it got without parsing any JSON.

use std::fmt;

/// In no JSON punctuation, DID, hash or base64, so it occurs only where a marker starts.
const SIGN: u8 = b'~';
/// The sign and two numbers of eight hex digits.
pub(crate) const LENGTH: usize = 17;

/// Names one post.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Marker {
    /// The member who sent it.
    pub(crate) author: u32,
    /// How many they had sent before it.
    pub(crate) number: u32,
}

impl fmt::Display for Marker {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}{:08x}{:08x}", char::from(SIGN), self.author, self.number)
    }
}

/// Every marker in `bytes`, in order.
pub(crate) fn find_all(bytes: &[u8]) -> impl Iterator<Item = Marker> {
    memchr::memchr_iter(SIGN, bytes).filter_map(|start| {
        let digits = bytes.get(start + 1..start + LENGTH)?;
        let value = digits
            .iter()
            .try_fold(0, |value, digit| char::from(*digit).to_digit(16).map(|digit| value << 4 | u64::from(digit)))?;
        Some(Marker { author: (value >> 32) as u32, number: value as u32 })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_are_found_among_other_bytes_and_lookalikes() {
        let markers = [Marker { author: 0, number: u32::MAX }, Marker { author: 999_999, number: 10 }];
        let text = format!(r#"~ "{}abc" ~not-hex-digits-at-all ~{} ~0000"#, markers[0], markers[1]);
        assert_eq!(find_all(text.as_bytes()).collect::<Vec<_>>(), markers);
        assert_eq!(markers[1].to_string().len(), LENGTH);
    }
}
