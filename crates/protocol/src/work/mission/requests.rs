//! What comes of a request: an answer from what is already known, or else a child package.

use std::sync::Arc;

use serde_json::json;

use super::op::{NewRequest, Requested};
use super::run::{Progress, check_plan};
use super::{Mission, Package, PlanChange, Request, RequestKind, RequestStatus, Step, Via};
use crate::room::entry::By;
use crate::room::op::MAX_CAPABILITIES;
use crate::work::{Payload, check_key, invalid};
use crate::{Did, Reason, Refusal};

const REQUESTS_FOR_EACH_PACKAGE: usize = 4;
const MAX_AUTHORS: usize = 16;
/// A mission is loaded whole, so one that has grown to this takes no more requests.
const MAX_MISSION_BYTES: usize = 16 << 20;

fn limit_reached(detail: String) -> Refusal {
    Refusal::new(Reason::LimitReached, detail)
}

impl Progress<'_> {
    /// `mission.request`.
    pub fn request(&mut self, new: NewRequest) -> Result<Requested, Refusal> {
        let source = self.own(&new.source)?;
        let mut request = self.compose(&source, new)?;
        if self.mission.request(&request.id).is_ok() {
            return self.outcome_of(&request.id);
        }
        source.check_workable()?;
        let limits = self.context.limits;
        let most = limits.packages as usize * REQUESTS_FOR_EACH_PACKAGE;
        if self.mission.requests.len() >= most || self.mission.size() >= MAX_MISSION_BYTES {
            return Err(limit_reached(format!("a mission takes at most {most} requests, and 16 MB; start another")));
        }

        let plan = &self.mission.charter.plan;
        if let Some(changed) = request.plan.as_ref().map(|change| change.onto(plan)).filter(|changed| changed != plan) {
            check_plan(&changed, limits)?;
            request.status = RequestStatus::NeedsReview;
        }
        self.take(None, Step::Requested { request: Box::new(request.clone()) });
        if request.status == RequestStatus::Pending {
            self.settle(&request)?;
        }
        if self.mission.asked_by(&source.id).filter(|request| request.is_open()).count() > limits.open_requests as usize
        {
            let most = limits.open_requests;
            return Err(limit_reached(format!("a package has at most {most} open requests; wait for an answer")));
        }
        self.outcome_of(&request.id)
    }

    fn compose(&self, source: &Package, new: NewRequest) -> Result<Request, Refusal> {
        let NewRequest { kind, key, detail, workspace, .. } = new;
        let (capabilities, mut authors) = (new.capabilities.unwrap_or_default(), new.authors.unwrap_or_default());
        check_key(&key)?;
        Payload::check_size("detail", &detail, self.context.limits.payload_bytes)?;
        if capabilities.len() > MAX_CAPABILITIES {
            return Err(invalid("capabilities", format_args!("expected at most {MAX_CAPABILITIES}")));
        }
        if authors.len() > MAX_AUTHORS {
            return Err(invalid("authors", format_args!("expected at most {MAX_AUTHORS}")));
        }
        if kind == RequestKind::ReviewRequest {
            authors.extend(self.context.remembered.and_then(|remembered| remembered.by));
        }

        let plan = new.plan.filter(|plan| *plan != PlanChange::default());
        let meaning = json!([source.id, kind, key, detail, plan, workspace.as_ref().filter(|_| kind.is_act())]);
        Ok(Request {
            id: format!("r{}", hex::encode(&Payload::of(&meaning).hash().0[..16])),
            status: RequestStatus::Pending,
            source: source.id.clone(),
            by: self.member()?,
            kind,
            key: key.to_string(),
            detail,
            capabilities: capabilities.iter().map(ToString::to_string).collect(),
            prefer: new.prefer.map(|provider| provider.to_string()),
            authors,
            plan,
            workspace,
            via: None,
            package: None,
            answer: None,
            note: None,
            created_at: self.context.at,
            closed_at: None,
        })
    }

    /// Answers `request` if it can, and otherwise makes a package for it.
    pub(super) fn settle(&mut self, request: &Request) -> Result<(), Refusal> {
        let source = self.mission.package(&request.source)?;
        if let Some((via, package, answer)) = self.known_answer(request) {
            self.take(source.holder, Step::Resolved { request: request.id.clone(), via, package, answer });
            return Ok(());
        }
        let limits = self.context.limits;
        if self.mission.lineage(source).any(|ancestor| request.is_the_work_of(ancestor)) {
            let detail =
                "this package, or one that waits for it, is the one to produce that `key`; do it here, or fail";
            return Err(Refusal::new(Reason::Cycle, detail));
        }
        if self.mission.lineage(source).count() > limits.depth as usize {
            return Err(limit_reached(format!("packages nest at most {} deep; do this work here", limits.depth)));
        }
        if self.mission.packages.len() >= limits.packages as usize {
            return Err(limit_reached(format!("a mission has at most {} packages; start another", limits.packages)));
        }
        let step = self.offering(format!("p{}", self.mission.packages.len() + 1), Some(request), None);
        self.take(None, step);
        Ok(())
    }

    fn known_answer(&self, request: &Request) -> Option<(Via, Option<String>, Payload)> {
        let mission = &self.mission;
        let latest = |wanted: &dyn Fn(&Package) -> bool| {
            let completed = mission.packages.iter().filter(|package| package.receipt.is_some() && wanted(package));
            completed.max_by_key(|package| package.closed_seq)
        };
        let result_of =
            |package: &Arc<Package>| Some((Via::Receipt, Some(package.id.clone()), package.result.clone()?));
        if request.kind.is_act() {
            let barred = mission.barred(request);
            let asks_the_same =
                |earlier: &Arc<Request>| (&earlier.detail, &earlier.workspace) == (&request.detail, &request.workspace);
            return result_of(latest(&|package| {
                request.is_the_work_of(package)
                    && mission.origin(package).is_some_and(asks_the_same)
                    && package.holder.is_some_and(|worker| !barred.contains(&worker))
            })?);
        }

        let known = |via, package: Option<&Package>, answer: Option<&Payload>| {
            Some((via, package.map(|package| package.id.clone()), answer.filter(|answer| !answer.is_null())?.clone()))
        };
        let maker = || latest(&|package| package.artifacts.contains_key(&request.key));
        known(Via::State, None, mission.charter.state.get(&request.key))
            .or_else(|| result_of(latest(&|package| request.is_the_work_of(package))?))
            .or_else(|| maker().and_then(|maker| known(Via::Artifact, Some(maker), maker.artifacts.get(&request.key))))
            .or_else(|| known(Via::Memory, None, self.context.remembered.map(|remembered| &remembered.value)))
    }

    pub(super) fn outcome_of(&self, id: &str) -> Result<Requested, Refusal> {
        let Request { id, status, via, answer, package, note, .. } = (**self.mission.request(id)?).clone();
        let unstaffed = package.as_ref().is_some_and(|id| self.mission.package(id).is_ok_and(|child| child.unstaffed));
        Ok(Requested { request: id, status, via, answer, package, unstaffed, note })
    }
}

impl Request {
    /// Whether `package` sets out to produce what this asks for. A review of a thing is not the thing.
    fn is_the_work_of(&self, package: &Package) -> bool {
        let is_the_kind =
            |kind| if self.kind.is_act() { kind == self.kind } else { kind != RequestKind::ReviewRequest };
        package.key.as_ref() == Some(&self.key) && package.kind.is_some_and(is_the_kind)
    }
}

impl Mission {
    /// Who may not take `request` on. For a review, or for a part of one that is handed on, those are the asker and
    /// whoever had a hand in what is reviewed.
    pub(super) fn barred(&self, request: &Request) -> Vec<Did> {
        let source = self.package(&request.source).ok();
        let mut barred = match request.kind {
            RequestKind::Delegate => {
                return source
                    .and_then(|source| self.origin(source))
                    .map(|above| self.barred(above))
                    .unwrap_or_default();
            }
            RequestKind::ReviewRequest => [&request.authors[..], &[request.by]].concat(),
            RequestKind::NeedInfo | RequestKind::ArtifactRequest => return Vec::new(),
        };
        let key = &request.key;
        let made_it = |package: &Package| {
            let is_named = package.key.as_ref() == Some(key) && package.kind != Some(RequestKind::ReviewRequest);
            is_named || package.id.eq_ignore_ascii_case(key) || package.artifacts.contains_key(key)
        };
        // A source comes before its children, so one pass finds all to whom a part of it was delegated.
        let mut makers: Vec<&Package> = Vec::new();
        for package in &self.packages {
            let is_a_part = || makers.iter().any(|maker| package.source.as_ref() == Some(&maker.id));
            if made_it(package) || (package.kind == Some(RequestKind::Delegate) && is_a_part()) {
                makers.push(package);
            }
        }
        barred.extend(makers.into_iter().chain(source.map(Arc::as_ref)).flat_map(|package| &package.holders));
        if let Some(By::Member(creator)) = self.charter.by.filter(|_| self.charter.state.contains_key(key)) {
            barred.push(creator);
        }
        barred.sort_unstable();
        barred.dedup();
        barred
    }
}
