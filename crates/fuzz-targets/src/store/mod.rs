//! What the store writes and reads back.

pub(crate) mod backup;
#[allow(dead_code, reason = "the store uses the rest")]
#[path = "../../../../src/store/value.rs"]
mod value;

/// Stands in for the number of a lease.
pub(crate) type NodeId = i64;

/// Any text comes back from a column, which holds no U+0000.
pub(crate) fn column(input: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(input) else { return false };
    assert!(!value::escape(text).contains('\0'));
    assert_eq!(value::unescape(&value::escape(text)), text);
    true
}

pub(crate) fn column_seeds() -> Vec<Vec<u8>> {
    crate::texts(["a\\0\0\\\\\0é\\"])
}
