//! A room's memory: values by key, which outlast any one mission.

use serde::{Deserialize, Serialize};

use super::{Key, Payload, check_key};
use crate::{Did, Reason, Refusal};

/// The arguments of `memory.put`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Put {
    /// What it goes by.
    pub key: Key,
    /// `null` forgets it.
    #[serde(deserialize_with = "Payload::deserialize")]
    pub value: Payload,
    /// The version that it must have now; 0 if it must never have been set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
}

/// The outcome of `memory.put`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Stored {
    /// The value's new version.
    pub version: u64,
}

/// What a key holds, and the outcome of `memory.get`.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Remembered {
    /// `null` when it is unset.
    pub value: Payload,
    /// How often it has been set. Forgetting counts, so that no version comes twice.
    pub version: u64,
    /// The member who last set it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Did>,
}

impl Remembered {
    /// What the key holds after `put`.
    pub fn after(&self, put: &Put, by: Option<Did>, max_payload_bytes: u32) -> Result<Self, Refusal> {
        if put.version.is_some_and(|version| version != self.version) {
            let refusal = Refusal::new(Reason::Conflict, "the value has another `version` now; read it and try again");
            return Err(refusal.with("version", self.version));
        }
        check_key(&put.key)?;
        Payload::check_size("value", &put.value, max_payload_bytes)?;
        Ok(Self { value: put.value.clone(), version: self.version + 1, by })
    }
}
