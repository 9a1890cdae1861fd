//! The arguments and outcomes of the `mission.…` operations. `mission`, `package`, `source` and `request` are ids.
#![allow(missing_docs, reason = "the fields are those of a `Package` or a `Request`, and are described there")]

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::{Capsule, PlanChange, RequestKind, RequestStatus, Via, WorkReceipt, Workspace};
use crate::Did;
use crate::room::policy::keywords;
use crate::room::{Bounded, Name};
use crate::work::{Key, Payload};

/// A few words on why.
pub type Note = Bounded<1024>;

/// Declares arguments. An absent one is written as `null`, which means the same.
macro_rules! arguments {
    ($($(#[$doc:meta])* $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name { $($(#[$field_doc])* pub $field: $type),* }
    )*};
}

arguments! {
    /// `mission.create`, which gives [`Created`].
    Create { plan: super::Plan, state: Option<BTreeMap<String, Payload>>, workspace: Option<Workspace> }

    /// `mission.request`, which gives [`Requested`].
    NewRequest {
        mission: String,
        source: String,
        kind: RequestKind,
        key: Key,
        detail: Option<Payload>,
        capabilities: Option<Vec<Name>>,
        prefer: Option<Name>,
        authors: Option<Vec<Did>>,
        plan: Option<PlanChange>,
        workspace: Option<Workspace>,
    }

    /// `mission.claim`, which gives [`Claimed`].
    Claim {
        mission: String,
        /// The member's profile unless given.
        capabilities: Option<Vec<Name>>,
        provider: Option<Name>,
        /// Only this package.
        package: Option<String>,
        /// Ten minutes unless given, and at most a day.
        lease_seconds: Option<NonZeroU32>,
        workspace: Option<Workspace>,
    }

    /// `mission.renew`, which gives [`Renewed`].
    Renew { mission: String, package: String, lease_seconds: Option<NonZeroU32> }

    /// `mission.complete`, which gives [`Completed`].
    Complete {
        mission: String,
        package: String,
        #[serde(deserialize_with = "Payload::deserialize")]
        result: Payload,
        artifacts: Option<BTreeMap<String, Payload>>,
    }

    /// `mission.fail`, which gives the package's [`Standing`].
    Fail {
        mission: String,
        package: String,
        note: Option<Note>,
        /// Hands the package back for someone else to try, instead of ending it.
        release: Option<bool>,
    }

    /// `mission.resume`, which gives [`Resumed`].
    Resume { mission: String, package: String, workspace: Option<Workspace> }

    /// `mission.review`, which gives [`Requested`].
    Review { mission: String, request: String, approve: bool, note: Option<Note> }

    /// `mission.intervene`, which gives the package's [`Standing`].
    Intervene { mission: String, package: String, action: Intervention, note: Option<Note> }

    /// `mission.cancel`, which gives the package's [`Standing`].
    Cancel {
        mission: String,
        /// The root, and so the whole mission, unless given.
        package: Option<String>,
        note: Option<Note>,
    }

    /// `mission.show`, which gives a [`MissionView`](super::MissionView); with `package` that package's [`Capsule`], and
    /// with `request` that [`Request`](super::Request).
    Show { mission: String, package: Option<String>, request: Option<String> }

    /// `mission.list`, which gives a list of [`MissionSummary`](super::MissionSummary), newest first.
    #[derive(Default)]
    ListMissions {
        /// Only those that are under way.
        active: Option<bool>,
        cursor: Option<Bounded<128>>,
        limit: Option<NonZeroU32>,
    }
}

keywords! {
    /// What an admin does about a package.
    Intervention {
        /// Its holder may go on, without proof.
        Resume,
        /// It is taken from its holder, and offered again.
        Release,
    }
}

/// A new mission, and its root package.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Created {
    pub mission: String,
    pub package: String,
}

/// How a request stands now. Asking again gives this anew, and changes nothing.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Requested {
    pub request: String,
    pub status: RequestStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<Via>,
    #[serde(default, deserialize_with = "Payload::present", skip_serializing_if = "Option::is_none")]
    pub answer: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub package: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unstaffed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// The package that a member now holds. Every field is `null` when none fits.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claimed {
    pub package: Option<String>,
    pub kind: Option<RequestKind>,
    pub key: Option<String>,
    pub detail: Option<Payload>,
    pub lease_until: Option<u64>,
}

/// A lease that starts anew.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Renewed {
    pub lease_until: Option<u64>,
}

/// A package that is done.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Completed {
    pub receipt: WorkReceipt,
}

/// How a package stands now.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Standing {
    pub package: String,
    pub status: super::PackageStatus,
}

/// Whether a holder may start a new run.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Resumed {
    /// Yes. A `duplicate` comes without the capsule, which `mission.show` gives too.
    Resumed {
        #[serde(skip_serializing_if = "Option::is_none")]
        capsule: Option<Box<Capsule>>,
    },
    /// Not yet: a request is still open.
    Waiting,
    /// Not before an admin has intervened.
    Intervention { cause: Option<super::Cause> },
}
