//! A post's meta: the metadata that travels with it to every reader, and the hash that lets its author sign it.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use crate::json::{self, Object};
use crate::{Reason, Refusal};

/// A `contextId` that starts with this is the hash of the post's meta.
pub const BINDING_PREFIX: &str = "rh1:";

const MENTIONS: &str = "mentions";

/// Metadata by key, each value exactly as its author wrote it but for whitespace.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Meta(BTreeMap<String, Box<RawValue>>);

/// Keys that belong to the envelope, or vouch for the sender of one hop only.
fn stays_behind(key: &str) -> bool {
    matches!(key, "from" | "to" | "timestamp" | "sig" | "group" | "keystate" | "binding" | "sigs" | "vc")
        || key.starts_with("held_vc")
}

impl Meta {
    /// The meta in a message's `metadata`.
    pub fn of(metadata: &Object) -> Result<Self, Refusal> {
        let mut meta = Self::default();
        for (key, value) in metadata.fields().filter(|(key, _)| *key != MENTIONS) {
            meta.put(key, value);
        }
        let invalid =
            |_| Refusal::new(Reason::InvalidParams, "`group` is an object, and its `mentions` a list of DIDs");
        let group: Object = metadata.typed("group").map_err(invalid)?.unwrap_or_default();
        let mentions: Vec<String> = group.typed(MENTIONS).map_err(invalid)?.unwrap_or_default();
        Ok(meta.with(MENTIONS, mentions))
    }

    /// Sets `key`, such as `replyTo`, `auto` or `mentions`. What would not reach a reader is left out.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.put(key, &json::raw(&value));
        self
    }

    fn put(&mut self, key: &str, value: &RawValue) {
        if value.get() == "null" || (key == MENTIONS && value.get() == "[]") {
            self.0.remove(key);
        } else if !stays_behind(key) {
            self.0.insert(key.into(), json::compact(value));
        }
    }

    /// Whether there is nothing to carry.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The value of `key`, if it is there and is a `T`.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.0.get(key)?.get()).ok()
    }

    /// The value of `key`, whatever it is.
    pub fn value(&self, key: &'static str) -> Result<Option<Value>, Refusal> {
        let unreadable = |_| Refusal::new(Reason::InvalidParams, format!("`{key}` holds a number that is too large"));
        self.0.get(key).map(|value| serde_json::from_str(value.get()).map_err(unreadable)).transpose()
    }

    /// Whether a program sent the post without a person asking it to.
    pub fn is_auto(&self) -> bool {
        self.get("auto") == Some(true)
    }

    /// The DIDs to notify.
    pub fn mentions(&self) -> Vec<String> {
        self.get(MENTIONS).unwrap_or_default()
    }

    /// Everything but the mentions, which travel in `group`.
    pub fn top_level(&self) -> BTreeMap<&str, &RawValue> {
        self.0.iter().filter(|(key, _)| *key != MENTIONS).map(|(key, value)| (key.as_str(), &**value)).collect()
    }

    /// The further metadata of a message that posts this meta.
    pub fn to_metadata(&self) -> Self {
        let mut metadata = self.clone();
        if let Some(mentions) = metadata.0.remove(MENTIONS) {
            metadata.0.insert("group".into(), json::raw(&json!({ MENTIONS: mentions })));
        }
        metadata
    }

    /// The `contextId` that signs this meta, unless it is empty.
    pub fn binding(&self) -> Option<String> {
        if self.is_empty() { None } else { self.hash() }
    }

    fn hash(&self) -> Option<String> {
        let value: Value = serde_json::from_str(&json::text(self)).ok()?;
        let canonical = serde_json_canonicalizer::to_vec(&value).ok()?;
        Some(format!("{BINDING_PREFIX}{}", hex::encode(Sha256::digest(canonical))))
    }

    /// Whether the author signed this meta through `context_id`. If not, it is only the host's word.
    pub fn is_bound_by(&self, context_id: Option<&str>) -> Result<bool, Refusal> {
        match context_id.filter(|id| id.starts_with(BINDING_PREFIX)) {
            None => Ok(false),
            Some(claimed) if self.hash().is_some_and(|hash| hash == claimed) => Ok(true),
            Some(_) => Err(Refusal::new(
                Reason::MetaMismatch,
                "`contextId` is not `rh1:` and the SHA-256 of the post's meta in RFC 8785 form; hash what you send",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn meta(metadata: &str) -> Meta {
        Meta::of(&Object::parse(metadata).unwrap()).unwrap()
    }

    #[test]
    fn only_what_is_the_authors_word_is_kept() {
        let sent = r#"{"from":"a","keystate":{},"held_vcs":[],"mentions":["forged"],"unset":null,"gone":1,"gone":null,
            "big": [ 18446744073709551617, null ],"group":{"author":"x","mentions":["b"]}}"#;
        assert_eq!(json::text(&meta(sent)), r#"{"big":[18446744073709551617,null],"mentions":["b"]}"#);
    }

    #[test]
    fn a_binding_survives_respelling_but_not_a_change_or_a_removal() {
        let binding = meta(r#"{"due":5,"type":"counter"}"#).binding();
        assert!(meta(r#"{"type":"\u0063ounter","due":5.0}"#).is_bound_by(binding.as_deref()).unwrap());
        for changed in [r#"{"due":5,"type":"accept"}"#, "{}"] {
            assert_eq!(meta(changed).is_bound_by(binding.as_deref()).unwrap_err().reason, Reason::MetaMismatch);
        }
        assert!(!meta(r#"{"a":1}"#).is_bound_by(Some("thread")).unwrap());
    }
}
