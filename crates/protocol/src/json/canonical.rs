//! muretai's canonical JSON: the one spelling of a value that gets signed.

use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::Value;

use super::MAX_SAFE_INTEGER;

/// A value that has no canonical form.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("signed JSON holds only integers within ±(2^53−1), never a fraction")]
pub struct CanonicalError;

/// Writes `value` without whitespace, keys sorted by code point and non-ASCII as it is.
pub fn canonical(value: &Value) -> Result<String, CanonicalError> {
    serde_json::to_string(&Canonical(value)).map_err(|_| CanonicalError)
}

/// serde_json already escapes strings as the wire asks, so only numbers and key order need care.
struct Canonical<'a>(&'a Value);

impl Serialize for Canonical<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Number(number) => match number.as_i64() {
                Some(integer) if integer.unsigned_abs() <= MAX_SAFE_INTEGER as u64 => serializer.serialize_i64(integer),
                _ => Err(S::Error::custom(CanonicalError)),
            },
            Value::Array(items) => serializer.collect_seq(items.iter().map(Canonical)),
            Value::Object(fields) => {
                // Any crate in the build can switch serde_json's maps to insertion order.
                let mut sorted: Vec<_> = fields.iter().collect();
                sorted.sort_unstable_by_key(|(key, _)| *key);
                serializer.collect_map(sorted.into_iter().map(|(key, value)| (key, Canonical(value))))
            }
            other => other.serialize(serializer),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn keys_sort_by_code_point_and_not_by_utf16_unit() {
        assert_eq!(canonical(&json!({"𝄞": 1, "\u{fb00}": 2})).unwrap(), "{\"\u{fb00}\":2,\"𝄞\":1}");
    }

    #[test]
    fn numbers_that_languages_spell_differently_are_refused() {
        for number in [json!(2.0), json!(0.5), json!(MAX_SAFE_INTEGER + 1), json!(i64::MIN), json!(u64::MAX)] {
            assert_eq!(canonical(&json!([{"n": number}])), Err(CanonicalError));
        }
    }
}
