//! Rotated keys: a root DID's signed word on which other key may sign for it.

use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::Did;
use crate::json::{self, Object, canonical};

const TYP: &str = "muretai/keystate/1";
const SIGNED_FIELDS: [&str; 14] = [
    "typ",
    "rootDid",
    "epoch",
    "rootKey",
    "rootNextHash",
    "opDid",
    "opNextHash",
    "encPub",
    "encNextHash",
    "guardiansHash",
    "revokedOps",
    "notBefore",
    "notAfter",
    "ts",
];
/// Signed only when the record has it.
const OPTIONAL_FIELD: &str = "encPubPqHash";

/// The most that a record's signed fields may take, as each post that it vouches for has a copy.
/// muretai's are under 2 KB.
pub const MAX_RECORD_BYTES: usize = 4096;

/// A record whose signature by its root key has been checked. Its times are checked at each use.
#[derive(Debug, Clone)]
pub struct KeyState {
    record: Box<RawValue>,
    epoch: u64,
    delegate: Option<Did>,
    not_before: Option<i64>,
    not_after: Option<i64>,
}

impl KeyState {
    /// The state that `root` declares in `record`, or `None` for anything that it did not sign as one.
    pub fn verify(record: &RawValue, root: Did) -> Option<Self> {
        let mut fields: Map<String, Value> = serde_json::from_str(record.get()).ok()?;
        let sig = fields.remove("sig")?;
        // What the root did not sign is not passed on.
        fields.retain(|name, _| SIGNED_FIELDS.contains(&name.as_str()) || name == OPTIONAL_FIELD);
        for value in fields.values_mut() {
            if let Some(integer) = value.as_number().and_then(json::whole) {
                *value = integer.into();
            }
        }

        let mut signed = Value::from(fields.clone());
        for name in SIGNED_FIELDS {
            signed[name] = signed[name].take();
        }
        let names_root = signed["rootDid"] == root.as_str() && signed["rootKey"] == hex::encode(root.public_key());
        if signed["typ"] != TYP || !names_root || !root.verifies(canonical(&signed).ok()?.as_bytes(), sig.as_str()?) {
            return None;
        }

        let time = |name: &str| serde_json::from_value::<Option<i64>>(signed[name].clone()).ok();
        let is_revoked = signed["revokedOps"].as_array().is_some_and(|revoked| revoked.contains(&signed["opDid"]));
        fields.insert("sig".into(), sig);
        Some(Self {
            record: Some(json::raw(&fields)).filter(|kept| kept.get().len() <= MAX_RECORD_BYTES)?,
            epoch: signed["epoch"].as_u64()?,
            delegate: signed["opDid"].as_str().filter(|_| !is_revoked).and_then(|did| did.parse().ok()),
            not_before: time("notBefore")?,
            not_after: time("notAfter")?,
        })
    }

    /// The signed fields and their signature.
    pub fn record(&self) -> &RawValue {
        &self.record
    }

    /// Only a record with a higher epoch replaces this one.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The last second in which the record counts, if it has one.
    pub fn not_after(&self) -> Option<i64> {
        self.not_after
    }

    /// Whether `now`, in epoch seconds, is within the record's times.
    pub fn is_in_force(&self, now: i64) -> bool {
        self.not_before.is_none_or(|start| start <= now) && self.not_after.is_none_or(|end| now <= end)
    }

    /// The key that may sign for the root at `now`.
    pub fn delegate(&self, now: i64) -> Option<Did> {
        self.delegate.filter(|_| self.is_in_force(now))
    }
}

/// The epoch that `record` claims, which is much cheaper to learn than whether it is genuine.
pub fn claimed_epoch(record: &RawValue) -> Option<u64> {
    json::whole(&Object::parse(record.get())?.typed("epoch").ok()??)?.try_into().ok()
}

/// Whether `record` hands its DID to another root key, which rooms do not follow.
pub fn rotates_root(record: &RawValue, root: Did) -> bool {
    let root_key = Object::parse(record.get()).and_then(|fields| fields.string("rootKey").ok()?);
    root_key.is_some_and(|key| key != hex::encode(root.public_key()))
}

/// Whether `sig` is by `root`, or by the key that `record` lets sign for it at `now`.
pub fn signed_for(root: Did, record: Option<&RawValue>, now: i64, payload: &[u8], sig: &str) -> bool {
    let delegate = record.and_then(|record| KeyState::verify(record, root)?.delegate(now));
    delegate.into_iter().chain([root]).any(|signer| signer.verifies(payload, sig))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Identity;

    fn root() -> Identity {
        Identity::from_seed([1; 32])
    }

    fn delegate() -> Did {
        Identity::from_seed([2; 32]).did()
    }

    fn record(changes: Value) -> Value {
        let mut fields: Value = SIGNED_FIELDS.into_iter().map(|name| (name, Value::Null)).collect();
        let key = hex::encode(root().did().public_key());
        let usual = json!({"typ": TYP, "rootDid": root().did(), "rootKey": key, "epoch": 3, "opDid": delegate()});
        for (name, value) in usual.as_object().unwrap().iter().chain(changes.as_object().unwrap()) {
            fields[name] = value.clone();
        }
        root().sign_record(fields).unwrap()
    }

    fn verify(record: &Value) -> Option<KeyState> {
        KeyState::verify(&json::raw(record), root().did())
    }

    #[test]
    fn a_record_delegates_within_its_times() {
        let state = verify(&record(json!({"notBefore": 10, "notAfter": 20}))).unwrap();
        assert_eq!([9, 10, 20, 21].map(|now| state.delegate(now)), [None, Some(delegate()), Some(delegate()), None]);
    }

    #[test]
    fn missing_fields_whole_doubles_and_unsigned_extras_change_nothing() {
        let mut sent = record(json!({"encPubPqHash": ""}));
        sent.as_object_mut().unwrap().remove("guardiansHash");
        (sent["epoch"], sent["note"]) = (json!(3.0), json!("unsigned"));
        let state = verify(&sent).unwrap();
        assert_eq!(state.epoch(), 3);
        assert!(!state.record().get().contains("unsigned"));
        assert!(KeyState::verify(state.record(), root().did()).is_some());
    }

    #[test]
    fn only_a_list_revokes() {
        assert_eq!(verify(&record(json!({"revokedOps": [delegate()]}))).unwrap().delegate(0), None);
        assert_eq!(verify(&record(json!({"revokedOps": delegate()}))).unwrap().delegate(0), Some(delegate()));
    }

    #[test]
    fn any_other_record_is_ignored() {
        for changes in [json!({"typ": "other"}), json!({"rootKey": "00"}), json!({"rootDid": delegate()})] {
            assert!(verify(&record(changes)).is_none());
        }
        assert!(verify(&record(json!({"guardiansHash": "x".repeat(3000)}))).is_some());
        assert!(verify(&record(json!({"guardiansHash": "x".repeat(MAX_RECORD_BYTES)}))).is_none());
        let mut raised = record(json!({}));
        raised["epoch"] = 4.into();
        assert!(verify(&raised).is_none());
    }
}
