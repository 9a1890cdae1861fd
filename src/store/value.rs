//! What a column holds, in either store and in a backup.

use std::borrow::Cow;

/// Postgres wants to know a parameter's type even when it is NULL.
pub(super) enum Value {
    Flag(Option<bool>),
    Integer(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

impl Value {
    pub(super) fn into_bytes(self) -> Option<Vec<u8>> {
        if let Self::Bytes(bytes) = self { bytes } else { None }
    }
}

/// Members' strings may hold U+0000, which Postgres's `text` cannot.
pub(super) fn escape(text: &str) -> String {
    text.replace('\\', r"\\").replace('\0', r"\0")
}

pub(super) fn unescape(stored: &str) -> Cow<'_, str> {
    if !stored.contains('\\') {
        return stored.into();
    }
    stored.split(r"\\").map(|part| part.replace(r"\0", "\0")).collect::<Vec<_>>().join("\\").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mix_of_backslash_zero_and_nul_comes_back() {
        for number in 0..3usize.pow(6) {
            let text: String = (0..6).map(|place| ['\\', '0', '\0'][number / 3usize.pow(place) % 3]).collect();
            assert!(!escape(&text).contains('\0'));
            assert_eq!(unescape(&escape(&text)), text);
        }
    }
}
