//! Decodes arguments into their types, the same way for a member's operation and an operator's REST call.
//!
//! It differs from `serde_json::from_value` in three ways: `12.0` is the integer 12, a keyword may have any letter
//! case, and an error names the field without quoting the caller. It also refuses what could not be read back once it is
//! part of an entry, since the body's own check does not look inside an operation's text.

use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqDeserializer};
use serde::de::{
    self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, Expected, IntoDeserializer, MapAccess,
    Unexpected, Visitor,
};
use serde_json::Value;

use super::object::{MAX_DEPTH, RESERVED_KEY};

/// What is wrong with some arguments. Its text never repeats what the caller wrote.
#[derive(Debug, PartialEq, Eq)]
pub struct ArgumentError {
    field: Option<String>,
    problem: String,
    /// A field or keyword that the caller made up, and the valid ones, for callers who may be shown their own words.
    pub unknown: Option<(String, &'static [&'static str])>,
}

/// Reads `value` as a `T`.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, ArgumentError> {
    T::deserialize(Argument { depth: 0, value })
}

/// For `#[serde(default, deserialize_with)]` on a field where `null` (unset it) differs from absent (leave it).
pub fn nullable<'de, T: Deserialize<'de>, D: Deserializer<'de>>(value: D) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(value).map(Some)
}

impl fmt::Display for ArgumentError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.field {
            Some(field) => write!(formatter, "`{field}`: {}", self.problem),
            None => formatter.write_str(&self.problem),
        }
    }
}

impl std::error::Error for ArgumentError {}

impl de::Error for ArgumentError {
    fn custom<T: fmt::Display>(problem: T) -> Self {
        Self { field: None, problem: problem.to_string(), unknown: None }
    }

    fn invalid_type(_: Unexpected, expected: &dyn Expected) -> Self {
        let expected = expected.to_string();
        let plain = match expected.as_str() {
            "u32" | "u64" | "usize" => "a whole number, 0 or more",
            "a nonzero u32" | "a nonzero u64" => "a whole number, 1 or more",
            "a sequence" => "a list",
            rust_type if rust_type.starts_with("struct ") => "an object",
            other => other,
        };
        Self::custom(format_args!("expected {plain}"))
    }

    fn invalid_value(unexpected: Unexpected, expected: &dyn Expected) -> Self {
        match unexpected {
            Unexpected::Signed(1..) => Self::custom("the number is too large"),
            _ => Self::invalid_type(unexpected, expected),
        }
    }

    fn unknown_variant(unknown: &str, known: &'static [&'static str]) -> Self {
        Self {
            unknown: Some((unknown.into(), known)),
            ..Self::custom(format_args!("expected one of {}", known.join(", ")))
        }
    }

    fn unknown_field(unknown: &str, known: &'static [&'static str]) -> Self {
        let list = if known.is_empty() { "none".into() } else { known.join(", ") };
        Self { unknown: Some((unknown.into(), known)), ..Self::custom(format_args!("unknown field; it takes {list}")) }
    }
}

#[derive(Clone, Copy)]
struct Argument<'a> {
    depth: usize,
    value: &'a Value,
}

/// An object's fields. Whatever is wrong inside one is put down to its name, unless it has a nearer one.
struct Fields<'a> {
    rest: serde_json::map::Iter<'a>,
    current: Option<(&'a String, &'a Value)>,
    depth: usize,
}

impl<'a> Fields<'a> {
    fn of(fields: &'a serde_json::Map<String, Value>, depth: usize) -> Self {
        Self { rest: fields.iter(), current: None, depth }
    }
}

impl<'de> MapAccess<'de> for Fields<'de> {
    type Error = ArgumentError;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, ArgumentError> {
        self.current = self.rest.next();
        self.current.map(|(key, _)| seed.deserialize(key.as_str().into_deserializer())).transpose()
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, ArgumentError> {
        let (key, value) = self.current.expect("serde asks for a value only after its key");
        let locate = |error: ArgumentError| ArgumentError { field: error.field.or_else(|| Some(key.clone())), ..error };
        seed.deserialize(Argument { depth: self.depth, value }).map_err(locate)
    }
}

impl<'de> IntoDeserializer<'de, ArgumentError> for Argument<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

impl<'de> Deserializer<'de> for Argument<'de> {
    type Error = ArgumentError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ArgumentError> {
        let depth = self.depth + 1;
        match self.value {
            Value::Array(_) | Value::Object(_) if depth > MAX_DEPTH => {
                Err(de::Error::custom(format_args!("nested more than {MAX_DEPTH} deep")))
            }
            Value::Object(fields) if fields.contains_key(RESERVED_KEY) => {
                Err(de::Error::custom(format_args!("the key `{RESERVED_KEY}` is reserved")))
            }
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match super::whole(number) {
                Some(integer) => visitor.visit_i64(integer),
                None => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => {
                visitor.visit_seq(SeqDeserializer::new(items.iter().map(|value| Self { value, depth })))
            }
            Value::Object(fields) => visitor.visit_map(Fields::of(fields, depth)),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, ArgumentError> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ArgumentError> {
        match self.value {
            Value::Object(_) => self.deserialize_any(visitor),
            _ => Err(de::Error::custom("expected an object")),
        }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, ArgumentError> {
        match self.value {
            Value::String(keyword) => visitor.visit_enum(keyword.trim().to_ascii_lowercase().into_deserializer()),
            // Only at the top, where we build `{operation: arguments}` ourselves.
            Value::Object(fields) if self.depth == 0 => {
                visitor.visit_enum(MapAccessDeserializer::new(Fields::of(fields, 1)))
            }
            _ => Err(de::Error::custom(format_args!("expected one of {}", variants.join(", ")))),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, inner: V) -> Result<V::Value, ArgumentError> {
        inner.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map identifier ignored_any
    }
}
