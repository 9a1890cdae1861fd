//! The room's signed word that a package was completed, by whom and with what.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Mission, Package, RequestKind};
use crate::keys::RecordError;
use crate::room::page::Hash;
use crate::work::Payload;
use crate::{Did, Identity, json};

const TYP: &str = "roomhub/work/1";

/// Signed over the canonical JSON of all fields but `sig`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct WorkReceipt {
    /// `roomhub/work/1`.
    pub typ: String,
    /// The signer.
    pub room: Did,
    /// The mission's id.
    pub mission: String,
    /// The package's.
    pub package: String,
    /// That of the request which it answers, and so a hash of what was asked. The root has none.
    pub request: Option<String>,
    /// What was asked for.
    pub kind: Option<RequestKind>,
    /// What it goes by.
    pub key: Option<String>,
    /// Who did the work.
    pub by: Did,
    /// The SHA-256 of the result's RFC 8785 form.
    pub result_hash: Hash,
    /// The same of the artifacts, which are `{}` when there are none.
    pub artifacts_hash: Hash,
    /// When, in epoch seconds.
    pub ts: u64,
    /// The room's signature.
    pub sig: String,
}

impl WorkReceipt {
    pub(super) fn sign(
        room: &Identity,
        (mission, package): (&Mission, &Package),
        by: Did,
        (result, artifacts): (&Payload, &BTreeMap<String, Payload>),
        at: u64,
    ) -> Self {
        let unsigned = Self {
            typ: TYP.into(),
            room: room.did(),
            mission: mission.charter.id.clone(),
            package: package.id.clone(),
            request: package.request.clone(),
            kind: package.kind,
            key: package.key.clone(),
            by,
            result_hash: result.hash(),
            artifacts_hash: Payload::of(artifacts).hash(),
            ts: at / 1000,
            sig: String::new(),
        };
        let mut fields = json::value(&unsigned);
        fields.as_object_mut().and_then(|fields| fields.remove("sig"));
        let signed = json::canonical(&fields).expect("a time in seconds is a safe integer");
        Self { sig: room.sign(signed.as_bytes()), ..unsigned }
    }

    /// Checks that `room` signed it.
    pub fn verify(&self, room: Did) -> Result<(), RecordError> {
        if self.typ != TYP || self.room != room {
            return Err(RecordError::Malformed);
        }
        room.verify_record(&json::value(self))
    }

    /// Whether it is for this result and these artifacts.
    pub fn covers(&self, result: &Payload, artifacts: &BTreeMap<String, Payload>) -> bool {
        (self.result_hash, self.artifacts_hash) == (result.hash(), Payload::of(artifacts).hash())
    }
}
