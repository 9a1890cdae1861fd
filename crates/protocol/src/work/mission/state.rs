//! What a mission is made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Cause, WorkReceipt};
use crate::room::Bounded;
use crate::room::entry::By;
use crate::room::policy::keywords;
use crate::work::Payload;
use crate::{Did, Reason, Refusal};

/// A mission's state. A step replaces only the parts that it changes, so [`Arc::ptr_eq`] tells a store what to write.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mission {
    /// What it is for.
    pub charter: Arc<Charter>,
    /// In order of making; the first is the root.
    pub packages: Vec<Arc<Package>>,
    /// In order of asking.
    pub requests: Vec<Arc<Request>>,
}

/// What concerns a mission as a whole.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Charter {
    /// `m` and the number of the entry that created it.
    pub id: String,
    /// Who did: a DID, or `operator`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub by: Option<By>,
    /// When, in epoch milliseconds.
    pub created_at: u64,
    /// The plan in force.
    pub plan: Plan,
    /// Known facts.
    pub state: BTreeMap<String, Payload>,
    /// The entry at which the plan last stopped allowing side effects, or 0.
    pub side_effects_until: u64,
    /// The entry that ended the mission.
    pub ended: Option<u64>,
}

/// What a mission sets out to do. It changes only by an admin's review.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// The goal.
    pub objective: String,
    /// What is part of it, and what is not.
    #[serde(default)]
    pub scope: Payload,
    /// How to tell that it is reached.
    #[serde(default)]
    pub acceptance: Payload,
    /// How to go about it.
    #[serde(default)]
    pub architecture: Payload,
    /// Whether the work may do what cannot safely be done twice. It may, unless the plan says `false`.
    #[serde(default = "unless_forbidden")]
    pub side_effects: bool,
}

fn unless_forbidden() -> bool {
    true
}

/// The plan that a request assumes. What is absent stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[allow(missing_docs, reason = "the fields are those of a plan")]
pub struct PlanChange {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub acceptance: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub architecture: Option<Payload>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub side_effects: Option<bool>,
}

/// Where an agent works, and how that place stands. An empty value is an absent one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Workspace {
    /// Which checkout it is.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub fingerprint: Option<Bounded<1024>>,
    /// Its Git HEAD.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub head: Option<Bounded<1024>>,
    /// A digest of all that differs from HEAD: tracked, in the index, and untracked.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub delta: Option<Bounded<1024>>,
}

/// What a working agent may ask for.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "SCREAMING_SNAKE_CASE", try_from = "String")]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE", ascii_case_insensitive)]
pub enum RequestKind {
    /// A fact.
    NeedInfo,
    /// A thing that someone makes.
    ArtifactRequest,
    /// Someone else's judgement of what `key` names.
    ReviewRequest,
    /// A part of the work.
    Delegate,
}

impl TryFrom<String> for RequestKind {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let known = <Self as strum::VariantNames>::VARIANTS;
        text.trim().replace('-', "_").parse().map_err(|_| format!("expected one of {}", known.join(", ")))
    }
}

keywords! {
    /// How a mission stands, which is how its root package does.
    MissionStatus {
        /// Under way.
        Active,
        /// Done.
        Completed,
        /// Given up by whoever held the root.
        Failed,
        /// Stopped by an admin.
        Cancelled,
    }
}

keywords! {
    /// How a package stands. The last three are final.
    PackageStatus {
        /// Free to be claimed.
        Open,
        /// Someone holds it.
        Working,
        /// Its holder waits for an answer, and its lease does not run.
        Waiting,
        /// It is not safe to go on until an admin has looked.
        Intervention,
        /// It has a result and a receipt.
        Completed,
        /// Its holder gave up.
        Failed,
        /// It is no longer wanted.
        Cancelled,
    }
}

/// How a request stands. All but the first two are final.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::IntoStaticStr)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum RequestStatus {
    /// It would change the plan, and waits for an admin.
    NeedsReview,
    /// It waits for its package.
    Pending,
    /// It has an answer.
    Resolved,
    /// An admin refused its change of plan.
    Rejected,
    /// Its package failed.
    Failed,
    /// Its package, or the one that asked, is no longer wanted.
    Cancelled,
}

keywords! {
    /// Where a request's answer came from.
    Via {
        /// The mission's known facts.
        State,
        /// An earlier package's result.
        Receipt,
        /// An earlier package's artifacts.
        Artifact,
        /// The room's memory.
        Memory,
        /// A package that was made for it.
        Package,
    }
}

/// A piece of work. Times are epoch milliseconds, but for `lease_until`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Package {
    /// `p` and its number in the mission.
    pub id: String,
    /// How it stands.
    pub status: PackageStatus,
    /// The request that it answers. The root has none, nor any of the six fields that follow.
    pub request: Option<String>,
    /// The package that asked.
    pub source: Option<String>,
    /// The agent that did.
    pub requested_by: Option<Did>,
    /// What was asked for.
    pub kind: Option<RequestKind>,
    /// What it goes by.
    pub key: Option<String>,
    /// What a member needs to claim it.
    pub capabilities: Vec<String>,
    /// The provider who gets it first. Anyone who fits may claim it.
    pub prefer: Option<String>,
    /// Whether no member's profile fitted when it was offered.
    pub unstaffed: bool,
    /// Who holds it, or held it at its end.
    pub holder: Option<Did>,
    /// What they said they run on.
    pub provider: Option<String>,
    /// Everyone who has held it, once for each claim.
    pub holders: Vec<Did>,
    /// The entry of the latest claim.
    pub claimed_seq: u64,
    /// How long its lease is. The creator holds the root without one.
    pub lease_seconds: Option<u32>,
    /// When the lease lapses, in epoch seconds; `null` unless it is running.
    pub lease_until: Option<u64>,
    /// How many runs it has had: each claim and each resumption starts one.
    pub runs: u32,
    /// The holder's workspace as they last showed it.
    pub workspace: Option<Workspace>,
    /// Why it needs an admin.
    pub cause: Option<Cause>,
    /// Whether an admin has allowed the next resumption without proof.
    pub cleared: bool,
    /// The latest word on why it failed, was handed back or cancelled, or may go on.
    pub note: Option<String>,
    /// What came of it. A tree leaves this out.
    #[serde(default, deserialize_with = "Payload::present", skip_serializing_if = "Option::is_none")]
    pub result: Option<Payload>,
    /// What it made, by key. A tree leaves this out.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub artifacts: BTreeMap<String, Payload>,
    /// The room's word that it was completed.
    pub receipt: Option<WorkReceipt>,
    /// When it was made.
    pub created_at: u64,
    /// When it reached a final status.
    pub closed_at: Option<u64>,
    /// The entry at which it did.
    pub closed_seq: Option<u64>,
}

/// Something that a package's holder asked for. Times are epoch milliseconds.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Request {
    /// `r` and a hash of what it means.
    pub id: String,
    /// How it stands.
    pub status: RequestStatus,
    /// The package that asked.
    pub source: String,
    /// Its holder at the time.
    pub by: Did,
    /// What is asked for.
    pub kind: RequestKind,
    /// What it goes by.
    pub key: String,
    /// The rest of the question. A tree leaves this out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<Payload>,
    /// What a member needs to take it on.
    pub capabilities: Vec<String>,
    /// The provider who should get it first.
    pub prefer: Option<String>,
    /// Of a review: authors of what is reviewed whom the mission itself cannot tell.
    pub authors: Vec<Did>,
    /// The plan that it assumes. A tree leaves this out once it needs no review.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub plan: Option<PlanChange>,
    /// The asker's workspace.
    pub workspace: Option<Workspace>,
    /// Where its answer came from.
    pub via: Option<Via>,
    /// The package that was made for it, or that its answer came from.
    pub package: Option<String>,
    /// Its answer. A tree leaves this out.
    #[serde(default, deserialize_with = "Payload::present", skip_serializing_if = "Option::is_none")]
    pub answer: Option<Payload>,
    /// Why it was approved or has no answer.
    pub note: Option<String>,
    /// When it was asked.
    pub created_at: u64,
    /// When it reached a final status.
    pub closed_at: Option<u64>,
}

impl PlanChange {
    /// `plan` with these changes.
    pub fn onto(&self, plan: &Plan) -> Plan {
        let (change, plan) = (self.clone(), plan.clone());
        Plan {
            objective: change.objective.unwrap_or(plan.objective),
            scope: change.scope.unwrap_or(plan.scope),
            acceptance: change.acceptance.unwrap_or(plan.acceptance),
            architecture: change.architecture.unwrap_or(plan.architecture),
            side_effects: change.side_effects.unwrap_or(plan.side_effects),
        }
    }
}

impl Workspace {
    /// Whether all three values are there.
    pub fn is_whole(&self) -> bool {
        [&self.fingerprint, &self.head, &self.delta].iter().all(|value| value.as_deref().is_some_and(|v| !v.is_empty()))
    }
}

impl RequestKind {
    /// Whether it asks for an act, which nothing that is merely known can stand in for.
    pub(super) fn is_act(self) -> bool {
        matches!(self, Self::ReviewRequest | Self::Delegate)
    }
}

impl Request {
    /// Whether it still waits.
    pub fn is_open(&self) -> bool {
        self.closed_at.is_none()
    }
}

impl Package {
    /// Whether it has reached a final status.
    pub fn is_closed(&self) -> bool {
        self.closed_at.is_some()
    }
}

impl Mission {
    /// The number in the id of a mission.
    pub fn number(id: &str) -> Result<u64, Refusal> {
        id.trim().strip_prefix(['m', 'M']).and_then(|number| number.parse().ok()).ok_or_else(Self::not_found)
    }

    /// The refusal for an id that no mission has.
    pub fn not_found() -> Refusal {
        Refusal::new(Reason::NotFound, "`mission` is not a mission of this room; `mission.list` gives them")
    }

    /// The package `id`.
    pub fn package(&self, id: &str) -> Result<&Arc<Package>, Refusal> {
        let found = self.packages.iter().find(|package| package.id.eq_ignore_ascii_case(id.trim()));
        found.ok_or_else(|| Refusal::new(Reason::NotFound, "this mission has no such package"))
    }

    /// The request `id`.
    pub fn request(&self, id: &str) -> Result<&Arc<Request>, Refusal> {
        let found = self.requests.iter().find(|request| request.id.eq_ignore_ascii_case(id.trim()));
        found.ok_or_else(|| Refusal::new(Reason::NotFound, "this mission has no such request"))
    }

    /// How it stands.
    pub fn status(&self) -> MissionStatus {
        match self.packages.first().map(|root| root.status) {
            Some(PackageStatus::Completed) => MissionStatus::Completed,
            Some(PackageStatus::Failed) => MissionStatus::Failed,
            Some(PackageStatus::Cancelled) => MissionStatus::Cancelled,
            _ => MissionStatus::Active,
        }
    }

    /// When its running leases lapse, in epoch milliseconds.
    pub fn leases(&self) -> impl Iterator<Item = u64> {
        self.packages.iter().filter_map(|package| package.lease_until).map(|until| until.saturating_mul(1000))
    }

    /// About how many bytes its members' words take.
    pub fn size(&self) -> usize {
        let size = |payload: &Option<Payload>| payload.as_ref().map_or(0, |payload| payload.as_str().len());
        let made = |package: &Arc<Package>| {
            let artifacts = package.artifacts.iter().map(|(key, value)| key.len() + value.as_str().len());
            size(&package.result) + artifacts.sum::<usize>()
        };
        let asked = |request: &Arc<Request>| {
            let plan = request.plan.as_ref().map_or(0, |plan| {
                let objective = plan.objective.as_ref().map_or(0, String::len);
                objective + size(&plan.scope) + size(&plan.acceptance) + size(&plan.architecture)
            });
            size(&request.detail) + size(&request.answer) + plan
        };
        let parts = self.packages.len() + self.requests.len();
        1024 * parts + self.packages.iter().map(made).sum::<usize>() + self.requests.iter().map(asked).sum::<usize>()
    }

    /// The requests that `package` has made.
    pub(super) fn asked_by<'a>(&'a self, package: &'a str) -> impl DoubleEndedIterator<Item = &'a Arc<Request>> {
        self.requests.iter().filter(move |request| request.source == package)
    }

    /// The request that `package` answers.
    pub(super) fn origin(&self, package: &Package) -> Option<&Arc<Request>> {
        self.request(package.request.as_ref()?).ok()
    }

    /// `package`, its source, and so on up to the root.
    pub(super) fn lineage<'a>(&'a self, package: &'a Package) -> impl Iterator<Item = &'a Package> {
        std::iter::successors(Some(package), |child| Some(&**self.package(child.source.as_ref()?).ok()?))
    }

    /// Whether the holder of `package` may have done what cannot be done twice.
    pub(super) fn may_have_side_effects(&self, package: &Package) -> bool {
        self.charter.plan.side_effects || self.charter.side_effects_until > package.claimed_seq
    }
}
