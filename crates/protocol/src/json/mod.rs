//! JSON as the wire wants it: refused rather than repaired, and passed on with its values intact.

mod arguments;
mod canonical;
mod object;
mod stencil;

pub use arguments::{ArgumentError, decode, nullable};
pub use canonical::{CanonicalError, canonical};
pub use object::{JsonError, MAX_DEPTH, Object, WrongType, compact, string};
pub(crate) use stencil::Stencil;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Number, Value};

/// The largest integer that every language reads back exactly.
pub const MAX_SAFE_INTEGER: i64 = (1 << 53) - 1;

/// The integer that a number spells, also as `12.0`: A2A's SDKs send every number as a double.
pub fn whole(number: &Number) -> Option<i64> {
    let value = number.as_f64()?;
    (value.fract() == 0.0 && value.abs() <= MAX_SAFE_INTEGER as f64).then_some(value as i64)
}

/// Serialises one of our own types.
///
/// # Panics
/// If the type has a map whose keys are not strings.
pub fn text<T: Serialize + ?Sized>(value: &T) -> String {
    serde_json::to_string(value).expect("wire types have string keys")
}

/// As [`text`], for embedding in a larger document without another pass.
pub fn raw<T: Serialize + ?Sized>(value: &T) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("wire types have string keys")
}

/// As [`text`], for a value that is still to be edited.
pub fn value<T: Serialize + ?Sized>(value: &T) -> Value {
    serde_json::to_value(value).expect("wire types have string keys")
}
