//! The steps of a mission as the log holds them, and the fold that applies them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::WorkReceipt;
use super::state::*;
use crate::Did;
use crate::room::entry::By;
use crate::room::policy::keywords;
use crate::work::Payload;

/// An entry of the kind `mission`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MissionEvent {
    /// The mission's id.
    pub mission: String,
    /// Who acted; absent when time did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<By>,
    /// The member whose work it bears on, if that is someone else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub did: Option<Did>,
    /// What happened.
    pub step: Step,
}

/// One change to a mission. `package` and `request` are ids, and the other fields are those of a [`Package`] or a
/// [`Request`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
#[allow(missing_docs, reason = "the fields are described once, above")]
pub enum Step {
    /// The mission and its root package, which the creator holds if that is a member.
    Created { plan: Plan, state: BTreeMap<String, Payload>, workspace: Option<Workspace> },
    /// A holder asked for something. Unless it needs review, the next entry says what came of it.
    Requested { request: Box<Request> },
    /// An admin decided on a request's change of plan.
    Reviewed { request: String, approved: bool, note: Option<String> },
    /// A request was answered from what the mission or the room already had.
    Resolved { request: String, via: Via, package: Option<String>, answer: Payload },
    /// A package is free to be claimed: a new one, or one that its holder has lost.
    Offered(Offer),
    /// A member took a package.
    Claimed { package: String, provider: Option<String>, lease_seconds: u32, workspace: Option<Workspace> },
    /// Its lease starts anew.
    Renewed { package: String, lease_seconds: u32 },
    /// Its holder starts a new run.
    Resumed { package: String, workspace: Option<Workspace> },
    /// It waits for an admin.
    Stopped { package: String, cause: Cause, note: Option<String> },
    /// An admin lets its holder go on.
    Cleared { package: String, note: Option<String> },
    /// It is done.
    Completed { package: String, result: Payload, artifacts: BTreeMap<String, Payload>, receipt: Box<WorkReceipt> },
    /// Its holder gave up.
    Failed { package: String, note: Option<String> },
    /// It is no longer wanted. `waiting` is whoever goes on without it, unless they cancelled it themselves.
    Cancelled { package: String, note: Option<String>, waiting: Option<Did> },
    /// A step that a newer hub knows and this library does not.
    #[serde(other)]
    Unknown,
}

/// A package that is free to be claimed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offer {
    /// Its id.
    pub package: String,
    /// The request that it answers.
    pub request: Option<String>,
    /// What a member needs to claim it.
    pub capabilities: Vec<String>,
    /// Who is not called on: whoever asked for it, and the authors of what it reviews.
    pub except: Vec<Did>,
    /// Whether no other member's profile fits.
    pub unstaffed: bool,
    /// Why it is free again.
    pub note: Option<String>,
}

keywords! {
    /// Why a package needs an admin.
    Cause {
        /// Its lease lapsed, and the plan allows side effects.
        Lapsed,
        /// Its holder handed it back, and the plan allows side effects.
        Released,
        /// Its holder asked to resume, and the plan allows side effects.
        Unsafe,
        /// Its holder asked to resume without proof that the workspace is unchanged.
        Unproven,
        /// Too many claims have come to nothing.
        Exhausted,
    }
}

/// Whether `held` has all of `needed`, in any letter case.
pub(super) fn covers(held: &[impl AsRef<str>], needed: &[String]) -> bool {
    needed.iter().all(|need| held.iter().any(|have| same_name(have.as_ref(), need)))
}

pub(super) fn same_name(one: &str, other: &str) -> bool {
    one.trim().chars().flat_map(char::to_lowercase).eq(other.trim().chars().flat_map(char::to_lowercase))
}

impl Offer {
    /// Whether it is for a member with these capabilities.
    pub fn fits(&self, member: Did, capabilities: &[impl AsRef<str>]) -> bool {
        !self.except.contains(&member) && covers(capabilities, &self.capabilities)
    }
}

impl Package {
    fn new(id: String, request: Option<&Request>, at: u64) -> Self {
        Self {
            id,
            status: PackageStatus::Open,
            request: request.map(|request| request.id.clone()),
            source: request.map(|request| request.source.clone()),
            requested_by: request.map(|request| request.by),
            kind: request.map(|request| request.kind),
            key: request.map(|request| request.key.clone()),
            capabilities: request.map(|request| request.capabilities.clone()).unwrap_or_default(),
            prefer: request.and_then(|request| request.prefer.clone()),
            unstaffed: false,
            holder: None,
            provider: None,
            holders: Vec::new(),
            claimed_seq: 0,
            lease_seconds: None,
            lease_until: None,
            runs: 0,
            workspace: None,
            cause: None,
            cleared: false,
            note: None,
            result: None,
            artifacts: BTreeMap::new(),
            receipt: None,
            created_at: at,
            closed_at: None,
            closed_seq: None,
        }
    }

    fn give_to(&mut self, holder: Did, workspace: &Option<Workspace>, seq: u64) {
        (self.status, self.holder, self.claimed_seq, self.unstaffed) =
            (PackageStatus::Working, Some(holder), seq, false);
        self.holders.push(holder);
        self.workspace.clone_from(workspace);
        self.runs += 1;
    }

    fn stand(&mut self, status: PackageStatus, note: &Option<String>) {
        (self.status, self.lease_until, self.cause, self.cleared, self.unstaffed) = (status, None, None, false, false);
        self.note.clone_from(note);
    }
}

impl Mission {
    /// The mission that the entry `seq` at `at` creates, if it creates one.
    pub fn start(seq: u64, at: u64, event: &MissionEvent) -> Option<Self> {
        let Step::Created { plan, state, workspace } = &event.step else { return None };
        let mut root = Package::new("p1".into(), None, at);
        if let Some(By::Member(creator)) = event.by {
            root.give_to(creator, workspace, seq);
        }
        let (id, plan, state) = (event.mission.clone(), plan.clone(), state.clone());
        let charter = Charter { id, by: event.by, created_at: at, plan, state, side_effects_until: 0, ended: None };
        Some(Self { charter: charter.into(), packages: vec![root.into()], requests: Vec::new() })
    }

    /// Applies one of its later entries. Gives `None` for a step that names what the mission does not have.
    pub fn apply(&mut self, seq: u64, at: u64, event: &MissionEvent) -> Option<()> {
        match &event.step {
            Step::Requested { request } => {
                if request.workspace.is_some() || request.status == RequestStatus::NeedsReview {
                    self.edit_package(&request.source)?.workspace.clone_from(&request.workspace);
                }
                // A holder who asks for more has gone on, and so has used an admin's leave to.
                if self.package(&request.source).ok()?.cleared {
                    self.edit_package(&request.source)?.cleared = false;
                }
                self.requests.push(Arc::new((**request).clone()));
                self.carry_on(&request.source, at)
            }
            Step::Reviewed { request, approved: false, note } => {
                self.edit_request(request)?.note.clone_from(note);
                self.close_request(request, RequestStatus::Rejected, at)
            }
            Step::Reviewed { request, approved: true, note } => {
                let request = self.edit_request(request)?;
                (request.status, request.note) = (RequestStatus::Pending, note.clone());
                let change = request.plan.clone()?;
                let charter = Arc::make_mut(&mut self.charter);
                if charter.plan.side_effects && change.side_effects == Some(false) {
                    charter.side_effects_until = seq;
                }
                charter.plan = change.onto(&charter.plan);
                Some(())
            }
            Step::Resolved { request: id, via, package, answer } => {
                let request = self.edit_request(id)?;
                (request.via, request.package, request.answer) = (Some(*via), package.clone(), Some(answer.clone()));
                self.close_request(id, RequestStatus::Resolved, at)
            }
            Step::Offered(offer) => self.offer(offer, at),
            Step::Claimed { package: id, provider, lease_seconds, workspace } => {
                let (Some(By::Member(holder)), package) = (event.by, self.edit_package(id)?) else { return None };
                package.give_to(holder, workspace, seq);
                (package.provider, package.lease_seconds) = (provider.clone(), Some(*lease_seconds));
                self.carry_on(id, at)
            }
            Step::Renewed { package, lease_seconds } => {
                self.edit_package(package)?.lease_seconds = Some(*lease_seconds);
                self.carry_on(package, at)
            }
            Step::Resumed { package: id, workspace } => {
                let package = self.edit_package(id)?;
                (package.workspace, package.cleared, package.runs) = (workspace.clone(), false, package.runs + 1);
                self.carry_on(id, at)
            }
            Step::Stopped { package, cause, note } => {
                let package = self.edit_package(package)?;
                package.stand(PackageStatus::Intervention, note);
                package.cause = Some(*cause);
                Some(())
            }
            Step::Cleared { package: id, note } => {
                let package = self.edit_package(id)?;
                package.stand(PackageStatus::Working, note);
                package.cleared = true;
                self.carry_on(id, at)
            }
            Step::Completed { package: id, result, artifacts, receipt } => {
                let package = self.edit_package(id)?;
                (package.result, package.artifacts) = (Some(result.clone()), artifacts.clone());
                package.receipt = Some((**receipt).clone());
                self.close_package(id, (PackageStatus::Completed, RequestStatus::Resolved), &None, seq, at)
            }
            Step::Failed { package, note } => {
                self.close_package(package, (PackageStatus::Failed, RequestStatus::Failed), note, seq, at)
            }
            Step::Cancelled { package, note, .. } => {
                self.close_package(package, (PackageStatus::Cancelled, RequestStatus::Cancelled), note, seq, at)
            }
            Step::Created { .. } | Step::Unknown => None,
        }
    }

    fn offer(&mut self, offer: &Offer, at: u64) -> Option<()> {
        if self.package(&offer.package).is_err() {
            // The source comes first, so a lineage always ends.
            self.package(&self.request(offer.request.as_ref()?).ok()?.source).ok()?;
            let request = self.edit_request(offer.request.as_ref()?)?;
            request.package = Some(offer.package.clone());
            let child = Package::new(offer.package.clone(), Some(request), at);
            // Its source now waits, and how its workspace stood before that proves nothing.
            if request.workspace.is_none() {
                self.edit_package(child.source.as_ref()?)?.workspace = None;
            }
            self.packages.push(child.into());
        }
        let package = self.edit_package(&offer.package)?;
        package.stand(PackageStatus::Open, &offer.note);
        (package.holder, package.provider, package.workspace) = (None, None, None);
        package.unstaffed = offer.unstaffed;
        Some(())
    }

    /// Has a held package wait while it has open requests, and otherwise starts its lease anew.
    fn carry_on(&mut self, id: &str, at: u64) -> Option<()> {
        if !matches!(self.package(id).ok()?.status, PackageStatus::Working | PackageStatus::Waiting) {
            return Some(());
        }
        let is_waiting = self.asked_by(id).any(|request| request.is_open());
        let package = self.edit_package(id)?;
        package.status = if is_waiting { PackageStatus::Waiting } else { PackageStatus::Working };
        let lease = package.lease_seconds.filter(|_| !is_waiting);
        package.lease_until = lease.map(|seconds| at.div_ceil(1000) + u64::from(seconds));
        Some(())
    }

    fn close_request(&mut self, id: &str, status: RequestStatus, at: u64) -> Option<()> {
        let request = self.edit_request(id)?;
        (request.status, request.closed_at) = (status, Some(at));
        let source = request.source.clone();
        self.carry_on(&source, at)
    }

    fn close_package(
        &mut self,
        id: &str,
        (status, of_its_request): (PackageStatus, RequestStatus),
        note: &Option<String>,
        seq: u64,
        at: u64,
    ) -> Option<()> {
        let package = self.edit_package(id)?;
        package.stand(status, note);
        (package.closed_at, package.closed_seq) = (Some(at), Some(seq));
        let (request, result) = (package.request.clone(), package.result.clone());

        // Its children have been cancelled, so what is still open waited for a review.
        let unreviewed: Vec<_> = self.asked_by(id).filter(|request| request.is_open()).cloned().collect();
        for request in unreviewed {
            self.close_request(&request.id, RequestStatus::Cancelled, at)?;
        }
        let Some(request) = request else {
            Arc::make_mut(&mut self.charter).ended = Some(seq);
            return Some(());
        };
        let origin = self.edit_request(&request)?;
        origin.note = note.clone().or(origin.note.take());
        (origin.via, origin.answer) = (result.as_ref().map(|_| Via::Package), result);
        self.close_request(&request, of_its_request, at)
    }

    fn edit_package(&mut self, id: &str) -> Option<&mut Package> {
        self.packages.iter_mut().find(|package| package.id == id).map(Arc::make_mut)
    }

    fn edit_request(&mut self, id: &str) -> Option<&mut Request> {
        self.requests.iter_mut().find(|request| request.id == id).map(Arc::make_mut)
    }
}

impl MissionEvent {
    /// The sentence that tells a member of this, if it concerns them. It holds ids only, and no member's words.
    pub fn notice(&self, member: Did, is_admin: bool, capabilities: &[impl AsRef<str>]) -> Option<String> {
        let is_theirs = self.did == Some(member);
        let news = match &self.step {
            Step::Offered(offer) if is_theirs => format!("you no longer hold package {}", offer.package),
            Step::Offered(offer) if offer.fits(member, capabilities) => {
                format!("package {} fits your profile, and can be claimed", offer.package)
            }
            Step::Offered(offer) if offer.unstaffed && is_admin => {
                format!("no member's profile fits package {}", offer.package)
            }
            Step::Requested { request } if request.status == RequestStatus::NeedsReview && is_admin => {
                format!("request {} would change the plan, and waits for an admin's review", request.id)
            }
            Step::Stopped { package, cause, .. } if is_theirs || is_admin => {
                format!("package {package} waits for an admin to intervene ({cause})")
            }
            Step::Cancelled { package, waiting, .. } if *waiting == Some(member) => {
                format!("package {package}, which you asked for, is cancelled")
            }
            _ if !is_theirs => return None,
            Step::Reviewed { request, approved: true, .. } => format!("your request {request} was approved"),
            Step::Reviewed { request, .. } => format!("your request {request} was rejected"),
            Step::Resolved { request, .. } => format!("your request {request} has an answer"),
            Step::Cleared { package, .. } => format!("you may resume package {package}"),
            Step::Completed { package, .. } => format!("package {package}, which you asked for, is completed"),
            Step::Failed { package, .. } => format!("package {package}, which you asked for, has failed"),
            Step::Cancelled { package, .. } => format!("package {package} is cancelled"),
            _ => return None,
        };
        Some(format!("Mission {}: {news}.", self.mission))
    }
}
