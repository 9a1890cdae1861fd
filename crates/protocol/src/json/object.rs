//! A JSON object whose values stay as the sender wrote them.
//!
//! Reading a request into `serde_json::Value` would round large numbers in a member's metadata, and allocate for
//! fields that nobody looks at. The price is that a nested object is scanned once for each level above it.

use std::borrow::Cow;
use std::fmt;

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer as _};
use serde_json::value::RawValue;

/// How deeply a request may nest arrays and objects.
pub const MAX_DEPTH: usize = 64;

/// serde_json misreads or refuses an object that starts with this key, and sorting can bring it to the start of any.
pub(super) const RESERVED_KEY: &str = "$serde_json::private::RawValue";

/// Why some bytes are not a request.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum JsonError {
    /// Invalid UTF-8.
    #[error("the body is not UTF-8")]
    NotUtf8,
    /// Bad syntax, a byte order mark or a lone surrogate.
    #[error("the body is not valid JSON, at line {line} column {column}")]
    Invalid {
        /// Counted from 1.
        line: usize,
        /// Counted from 1.
        column: usize,
    },
    /// Nested past [`MAX_DEPTH`].
    #[error("the body is nested more than {MAX_DEPTH} deep")]
    TooDeep,
    /// An object has the one key that the JSON library keeps for itself.
    #[error("the key `{RESERVED_KEY}` is reserved")]
    ReservedKey,
    /// A request's `id`, which is held until it is answered, is far longer than any need be.
    #[error("the request's `id` is over 256 bytes")]
    LongId,
    /// Valid JSON of another type.
    #[error("the body is not a JSON object")]
    NotAnObject,
}

/// The named field holds a value of another type.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("`{0}` has the wrong type")]
pub struct WrongType(pub &'static str);

/// An object's fields, borrowed from its text. A `null` reads as absent, and of duplicate keys the last counts.
#[derive(Debug, Default)]
pub struct Object<'a>(Vec<(Cow<'a, str>, &'a RawValue)>);

impl<'a> Object<'a> {
    /// Reads bytes from outside, checking every string in them and their depth.
    pub fn strict(bytes: &'a [u8]) -> Result<Self, JsonError> {
        let text = str::from_utf8(bytes).map_err(|_| JsonError::NotUtf8)?;
        let mut reader = serde_json::Deserializer::from_str(text);
        Walk { depth: 0 }.deserialize(&mut reader).and_then(|()| reader.end()).map_err(|error| {
            // `Walk` accepts every type, so the only complaints about data are its own.
            if error.is_data() {
                return if error.to_string().contains(RESERVED_KEY) {
                    JsonError::ReservedKey
                } else {
                    JsonError::TooDeep
                };
            }
            JsonError::Invalid { line: error.line(), column: error.column() }
        })?;
        Self::parse(text).ok_or(JsonError::NotAnObject)
    }

    /// Reads the top level of `text`, if it is an object.
    pub fn parse(text: &'a str) -> Option<Self> {
        // Most texts that are tried are prose, and serde would copy a quoted one into its error.
        if !text.trim_ascii_start().starts_with('{') {
            return None;
        }
        serde_json::from_str(text).ok()
    }

    /// The first fields of `text`, if it is an object up to where each of `keys` has been seen. The rest is not read.
    pub fn start(text: &'a str, keys: &[&str]) -> Option<Self> {
        let (mut object, mut unseen) = (Self::default(), keys.to_vec());
        let is_last = |key: &str| {
            unseen.retain(|wanted| *wanted != key);
            unseen.is_empty()
        };
        let read = serde_json::Deserializer::from_str(text).deserialize_map(Fields(&mut object, is_last));
        // The reader also complains of an object that is left unfinished.
        (read.is_ok() || unseen.is_empty()).then_some(object)
    }

    /// The field's value, unless it is absent or `null`.
    pub fn get(&self, key: &str) -> Option<&'a RawValue> {
        let (_, value) = self.0.iter().rfind(|(name, _)| name == key)?;
        (value.get() != "null").then_some(*value)
    }

    /// The field as a `T`.
    pub fn typed<T: Deserialize<'a>>(&self, key: &'static str) -> Result<Option<T>, WrongType> {
        self.get(key).map(|value| serde_json::from_str(value.get()).map_err(|_| WrongType(key))).transpose()
    }

    /// The field as a string, borrowed unless it has escapes.
    pub fn string(&self, key: &'static str) -> Result<Option<Cow<'a, str>>, WrongType> {
        self.get(key).map(|value| string(value).ok_or(WrongType(key))).transpose()
    }

    /// Every field in the order written, nulls and repeated keys included.
    pub fn fields(&self) -> impl Iterator<Item = (&str, &'a RawValue)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), *value))
    }
}

/// The string that `value` spells, if it is one.
pub fn string(value: &RawValue) -> Option<Cow<'_, str>> {
    serde_json::from_str::<Text>(value.get()).ok().map(|text| text.0)
}

/// `value` without whitespace between its tokens, so that it fits in a one-line entry.
pub fn compact(value: &RawValue) -> Box<RawValue> {
    let (mut in_string, mut escaped) = (false, false);
    let mut text = value.get().to_owned();
    text.retain(|character| {
        let keep = in_string || !character.is_ascii_whitespace();
        in_string ^= character == '"' && !escaped;
        escaped = character == '\\' && !escaped;
        keep
    });
    RawValue::from_string(text).expect("whitespace between tokens carries no meaning")
}

#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: de::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Object::default();
        deserializer.deserialize_map(Fields(&mut object, |_: &str| false))?;
        Ok(object)
    }
}

/// Adds fields to an object, up to the one whose key is said to be the last.
struct Fields<'o, 'a, F>(&'o mut Object<'a>, F);

impl<'de: 'a, 'a, F: FnMut(&str) -> bool> Visitor<'de> for Fields<'_, 'a, F> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self(Object(fields), mut is_last) = self;
        fields.reserve(8);
        while let Some((Text(key), value)) = map.next_entry()? {
            let is_last = is_last(&key);
            fields.push((key, value));
            if is_last {
                break;
            }
        }
        Ok(())
    }
}

/// Visits a whole document and keeps nothing. serde's `IgnoredAny` would skip strings without checking their escapes.
#[derive(Clone, Copy)]
struct Walk {
    depth: usize,
}

impl Walk {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(JsonError::TooDeep));
        }
        Ok(Self { depth: self.depth + 1 })
    }
}

impl<'de> DeserializeSeed<'de> for Walk {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept_scalars {
    ($($method:ident($($scalar:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $scalar)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for Walk {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    accept_scalars!(visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        let inner = self.deeper()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
        let inner = self.deeper()?;
        while let Some(Text(key)) = fields.next_key()? {
            if key == RESERVED_KEY {
                return Err(de::Error::custom(JsonError::ReservedKey));
            }
            fields.next_value_seed(inner)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn nested(depth: usize) -> String {
        format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1))
    }

    #[test]
    fn depth_is_bounded_exactly() {
        assert!(Object::strict(nested(MAX_DEPTH).as_bytes()).is_ok());
        assert_eq!(Object::strict(nested(MAX_DEPTH + 1).as_bytes()).unwrap_err(), JsonError::TooDeep);
    }

    #[test]
    fn damaged_text_is_refused_wherever_it_hides() {
        for body in ["\u{feff}{}", r#"{"unread":["\ud800"]}"#, r#"{"a":{"\udc00":1}}"#, "{} x"] {
            assert_matches!(Object::strict(body.as_bytes()), Err(JsonError::Invalid { .. }), "{body}");
        }
        assert_eq!(Object::strict(b"{\"a\":\"\xff\"}").unwrap_err(), JsonError::NotUtf8);
        assert_eq!(Object::strict(b"[{}]").unwrap_err(), JsonError::NotAnObject);
    }

    #[test]
    fn the_librarys_own_key_is_refused_in_any_place_and_spelling() {
        for body in [r#"{"a":{"z":1,"KEY":1}}"#, r#"{"a":[{"KEY":"[1]"}]}"#, r#"{"KEY":1}"#] {
            for key in [RESERVED_KEY.into(), RESERVED_KEY.replace('$', r"\u0024")] {
                assert_eq!(Object::strict(body.replace("KEY", &key).as_bytes()).unwrap_err(), JsonError::ReservedKey);
            }
        }
        assert!(Object::strict(format!(r#"{{"a":"{RESERVED_KEY}"}}"#).as_bytes()).is_ok());
    }

    #[test]
    fn the_last_duplicate_counts_even_when_it_is_null() {
        let object = Object::parse(r#"{"a":"1","\u0061":"2","b":"3","b":null}"#).unwrap();
        assert_eq!(object.string("a").unwrap().unwrap(), "2");
        assert!(object.get("b").is_none());
    }

    #[test]
    fn the_start_ends_with_the_last_key_that_is_wanted() {
        let keys = |text| Some(Object::start(text, &["a", "b"])?.fields().map(|(key, _)| key).collect::<String>());
        assert_eq!(keys(r#"{"b":1,"x":{"a":2},"a":3,"y":4,broken"#).unwrap(), "bxa");
        assert_eq!(keys(r#"{"b":1,"x":2}"#).unwrap(), "bx");
        assert_eq!([keys("[1]"), keys(r#"{"b":1,"x":{broken},"a":3}"#)], [None, None]);
    }

    #[test]
    fn compacting_keeps_strings_and_every_digit() {
        let spaced = "{ \"a \\\" b\\\\\" :\n [ 123456789012345678901234567890 , 1.10 ] }";
        let value: &RawValue = serde_json::from_str(spaced).unwrap();
        assert_eq!(compact(value).get(), r#"{"a \" b\\":[123456789012345678901234567890,1.10]}"#);
    }
}
