//! A mission as members and the operator see it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::op::Show;
use super::{Charter, Mission, MissionStatus, Package, PackageStatus, Plan, Request, RequestStatus, WorkReceipt};
use crate::room::policy::keywords;
use crate::work::{Payload, invalid};
use crate::{Refusal, json};

/// About the most that the details and answers in a capsule take.
const CAPSULE_BYTES: usize = 512 << 10;
const SUMMARY_OBJECTIVE_BYTES: usize = 256;

/// An item of `mission.list`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct MissionSummary {
    /// The mission's id.
    pub id: String,
    /// How it stands.
    pub status: MissionStatus,
    /// The start of its objective.
    pub objective: String,
    /// When it was created, in epoch milliseconds.
    pub created_at: u64,
    /// How many packages it has.
    pub packages: usize,
    /// How many of them can be claimed.
    pub open: usize,
    /// How many are completed.
    pub completed: usize,
    /// How many things wait for a person.
    pub attention: usize,
}

/// A mission's tree: each package names its `source`. It leaves out details, answers, results and artifacts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct MissionView {
    /// What it is for.
    #[serde(flatten)]
    pub charter: Charter,
    /// How it stands.
    pub status: MissionStatus,
    /// What waits for a person.
    pub attention: Vec<Attention>,
    /// In order of making; the first is the root.
    pub packages: Vec<Package>,
    /// In order of asking.
    pub requests: Vec<Request>,
}

/// Something that waits for a person.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Attention {
    /// What is needed.
    pub needs: Trouble,
    /// The id of the request to review, or else of the package.
    pub id: String,
}

keywords! {
    /// What a mission needs of a person.
    Trouble {
        /// `mission.review` of a change of plan.
        Review,
        /// `mission.intervene`.
        Intervention,
        /// A member with the capabilities.
        Staff,
    }
}

/// All that a run on a package needs to know.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Capsule {
    /// The mission's id.
    pub mission: String,
    /// Its plan.
    pub plan: Plan,
    /// Its known facts.
    pub state: BTreeMap<String, Payload>,
    /// The package.
    pub package: Package,
    /// What it was asked to do.
    pub detail: Option<Payload>,
    /// The requests that it has made, in order, each with its answer or a note on why it has none.
    pub answers: Vec<Request>,
    /// The receipts of the packages that those answers came from.
    pub receipts: Vec<WorkReceipt>,
    /// What those packages made besides, by key.
    pub artifacts: BTreeMap<String, Payload>,
    /// The oldest requests, whose detail, answer and artifacts did not fit. `mission.show` gives each.
    pub omitted: Vec<String>,
}

impl Request {
    fn in_brief(&self) -> Self {
        let plan = self.plan.clone().filter(|_| self.status == RequestStatus::NeedsReview);
        Self { detail: None, answer: None, plan, ..self.clone() }
    }
}

impl Mission {
    /// The outcome of `mission.show`.
    pub fn show(&self, show: &Show) -> Result<Box<serde_json::value::RawValue>, Refusal> {
        Ok(match (&show.package, &show.request) {
            (None, None) => json::raw(&self.view()),
            (Some(package), None) => json::raw(&self.capsule(package)?),
            (None, Some(request)) => json::raw(self.request(request)?),
            (Some(_), Some(_)) => return Err(invalid("request", "give either `package` or `request`")),
        })
    }

    /// Its tree.
    pub fn view(&self) -> MissionView {
        let in_brief = |package: &Package| Package { result: None, artifacts: BTreeMap::new(), ..package.clone() };
        MissionView {
            charter: (*self.charter).clone(),
            status: self.status(),
            attention: self.attention().collect(),
            packages: self.packages.iter().map(|package| in_brief(package)).collect(),
            requests: self.requests.iter().map(|request| request.in_brief()).collect(),
        }
    }

    /// Its line in a list.
    pub fn summary(&self) -> MissionSummary {
        let count = |status| self.packages.iter().filter(|package| package.status == status).count();
        let objective = &self.charter.plan.objective;
        MissionSummary {
            id: self.charter.id.clone(),
            status: self.status(),
            objective: objective[..objective.floor_char_boundary(SUMMARY_OBJECTIVE_BYTES)].into(),
            created_at: self.charter.created_at,
            packages: self.packages.len(),
            open: count(PackageStatus::Open),
            completed: count(PackageStatus::Completed),
            attention: self.attention().count(),
        }
    }

    fn attention(&self) -> impl Iterator<Item = Attention> {
        let reviews = self.requests.iter().filter(|request| request.status == RequestStatus::NeedsReview);
        let packages = self.packages.iter().filter_map(|package| match package.status {
            PackageStatus::Intervention => Some((Trouble::Intervention, &package.id)),
            _ => package.unstaffed.then_some((Trouble::Staff, &package.id)),
        });
        let all = reviews.map(|request| (Trouble::Review, &request.id)).chain(packages);
        all.map(|(needs, id)| Attention { needs, id: id.clone() })
    }

    /// The capsule of the package `id`.
    pub fn capsule(&self, id: &str) -> Result<Capsule, Refusal> {
        let package = self.package(id)?;
        let mut capsule = Capsule {
            mission: self.charter.id.clone(),
            plan: self.charter.plan.clone(),
            state: self.charter.state.clone(),
            package: (**package).clone(),
            detail: self.origin(package).and_then(|request| request.detail.clone()),
            answers: Vec::new(),
            receipts: Vec::new(),
            artifacts: BTreeMap::new(),
            omitted: Vec::new(),
        };
        let mut bytes = 0;
        for request in self.asked_by(&package.id).rev() {
            let worked = request.package.as_ref().and_then(|id| self.package(id).ok());
            let receipt = worked.and_then(|worked| worked.receipt.as_ref());
            capsule.receipts.extend(receipt.filter(|receipt| !capsule.receipts.contains(receipt)).cloned());
            if bytes > CAPSULE_BYTES {
                capsule.answers.push(request.in_brief());
                capsule.omitted.push(request.id.clone());
                continue;
            }
            for (key, artifact) in worked.iter().flat_map(|worked| &worked.artifacts) {
                bytes += key.len() + artifact.as_str().len();
                capsule.artifacts.entry(key.clone()).or_insert_with(|| artifact.clone());
            }
            bytes += json::text(request).len();
            capsule.answers.push((**request).clone());
        }
        capsule.answers.reverse();
        capsule.receipts.reverse();
        capsule.omitted.reverse();
        Ok(capsule)
    }
}
