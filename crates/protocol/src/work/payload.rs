//! Members' own JSON, which a room keeps and compares without looking inside.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::json::MAX_SAFE_INTEGER;
use crate::room::page::Hash;
use crate::{Reason, Refusal};

/// Any JSON value in its RFC 8785 form, so that values which mean the same are equal and hash alike. Cheap to clone.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(try_from = "Value")]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "openapi", schema(value_type = Value))]
pub struct Payload(Arc<RawValue>);

impl Payload {
    /// Its JSON text.
    pub fn as_str(&self) -> &str {
        self.0.get()
    }

    /// Whether it is `null`.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    /// The SHA-256 of its text.
    pub fn hash(&self) -> Hash {
        Hash::of(self.as_str())
    }

    /// For a field where `null` is a value, and differs from none.
    pub(super) fn present<'de, D: serde::Deserializer<'de>>(value: D) -> Result<Option<Self>, D::Error> {
        Self::deserialize(value).map(Some)
    }

    /// One of our own types, whose numbers have been checked already.
    pub(super) fn of(value: &impl Serialize) -> Self {
        let text = serde_json_canonicalizer::to_string(&crate::json::value(value)).expect("JSON has no NaN");
        Self(RawValue::from_string(text).expect("RFC 8785 is JSON").into())
    }

    /// Refuses a value of `field` that takes more than `most` bytes.
    pub(super) fn check_size(field: &str, value: &impl Serialize, most: u32) -> Result<(), Refusal> {
        if crate::json::text(value).len() > most as usize {
            let detail = format!("`{field}` takes more than {most} bytes; keep large data elsewhere and link to it");
            return Err(Refusal::new(Reason::TooLarge, detail));
        }
        Ok(())
    }
}

/// RFC 8785 writes every number as a double, which would round a larger one without a word.
fn is_exact(value: &Value) -> bool {
    match value {
        Value::Number(number) => number.as_f64().is_some_and(|number| number.abs() <= MAX_SAFE_INTEGER as f64),
        Value::Array(items) => items.iter().all(is_exact),
        Value::Object(fields) => fields.values().all(is_exact),
        _ => true,
    }
}

impl TryFrom<Value> for Payload {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        is_exact(&value).then(|| Self::of(&value)).ok_or("numbers lie within ±(2^53−1); write a larger one as a string")
    }
}

impl From<&str> for Payload {
    fn from(text: &str) -> Self {
        Self::of(&text)
    }
}

impl Default for Payload {
    fn default() -> Self {
        Self(RawValue::NULL.to_owned().into())
    }
}

impl PartialEq for Payload {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str()
    }
}

impl Eq for Payload {}

impl fmt::Display for Payload {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn payload(text: &str) -> Result<Payload, serde_json::Error> {
        serde_json::from_str(text)
    }

    #[test]
    fn spelling_does_not_matter() {
        assert_eq!(payload(r#"{ "b": [1.0, 0.5], "a": "\u0078" }"#).unwrap().as_str(), r#"{"a":"x","b":[1,0.5]}"#);
    }

    #[test]
    fn a_number_that_would_be_rounded_is_refused() {
        assert!(payload("[9007199254740991]").is_ok() && payload("[9007199254740993]").is_err());
    }
}
