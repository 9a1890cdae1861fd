//! Holding a package: claiming it, keeping its lease, resuming it, and the ways to be rid of it.

use std::num::NonZeroU32;

use super::op::*;
use super::run::{Progress, conflict};
use super::step::{covers, same_name};
use super::{Cause, Package, PackageStatus, Step, WorkReceipt};
use crate::room::Name;
use crate::work::{Payload, invalid};
use crate::{Reason, Refusal};

const DEFAULT_LEASE_SECONDS: u32 = 600;
const MAX_LEASE_SECONDS: u32 = 24 * 3600;
/// A package that this many claims have not finished may be one that nobody can.
const MAX_CLAIMS: usize = 5;

fn lease(asked: Option<NonZeroU32>, otherwise: Option<u32>) -> Result<u32, Refusal> {
    match asked.map(NonZeroU32::get).or(otherwise).unwrap_or(DEFAULT_LEASE_SECONDS) {
        seconds @ ..=MAX_LEASE_SECONDS => Ok(seconds),
        _ => Err(invalid("lease_seconds", format_args!("expected at most {MAX_LEASE_SECONDS}; renew a lease instead"))),
    }
}

impl Progress<'_> {
    /// `mission.claim`, by a member whose profile has `profile`.
    pub fn claim(&mut self, claim: Claim, profile: &[Name]) -> Result<Claimed, Refusal> {
        let (me, mission) = (self.member()?, &self.mission);
        let lease_seconds = lease(claim.lease_seconds, None)?;
        let only = claim.package.as_deref().map(|id| mission.package(id)).transpose()?;
        let fits = |package: &Package| {
            package.status == PackageStatus::Open
                && only.is_none_or(|only| only.id == package.id)
                && covers(claim.capabilities.as_deref().unwrap_or(profile), &package.capabilities)
                && mission.origin(package).is_none_or(|request| !mission.barred(request).contains(&me))
        };
        let is_me =
            |name: &str| name == me.as_str() || claim.provider.as_deref().is_some_and(|own| same_name(own, name));
        // What is meant for me comes first, and what is meant for someone else last.
        let rank = |package: &Package| package.prefer.as_deref().map_or(1, |name| if is_me(name) { 0 } else { 2 });
        let Some(chosen) = mission.packages.iter().filter(|package| fits(package)).min_by_key(|package| rank(package))
        else {
            return Ok(Claimed::default());
        };

        let (id, detail) = (chosen.id.clone(), mission.origin(chosen).and_then(|request| request.detail.clone()));
        let provider = claim.provider.map(|provider| provider.to_string());
        self.take(None, Step::Claimed { package: id.clone(), provider, lease_seconds, workspace: claim.workspace });
        let Package { kind, key, lease_until, .. } = &**self.mission.package(&id)?;
        Ok(Claimed { package: Some(id), kind: *kind, key: key.clone(), detail, lease_until: *lease_until })
    }

    /// `mission.renew`. Where no lease is running, there is nothing to do.
    pub fn renew(&mut self, renew: Renew) -> Result<Renewed, Refusal> {
        let package = self.own(&renew.package)?;
        package.check_workable()?;
        let lease_seconds = lease(renew.lease_seconds, package.lease_seconds)?;
        if package.lease_until.is_some() {
            self.take(None, Step::Renewed { package: package.id.clone(), lease_seconds });
        }
        Ok(Renewed { lease_until: self.mission.package(&package.id)?.lease_until })
    }

    /// `mission.complete`. The same result again gets the same receipt.
    pub fn complete(&mut self, Complete { package, result, artifacts, .. }: Complete) -> Result<Completed, Refusal> {
        let (package, artifacts) = (self.own(&package)?, artifacts.unwrap_or_default());
        if let Some(receipt) = package.receipt.clone().filter(|receipt| receipt.covers(&result, &artifacts)) {
            return Ok(Completed { receipt });
        }
        package.check_workable()?;
        if package.status == PackageStatus::Waiting {
            return Err(conflict("this package has open requests; wait for their answers, or cancel their packages"));
        }
        Payload::check_size("result", &result, self.context.limits.payload_bytes)?;
        Payload::check_size("artifacts", &artifacts, self.context.limits.payload_bytes)?;

        let (room, at) = (self.context.room, self.context.at);
        let receipt = WorkReceipt::sign(room, (&self.mission, &package), self.member()?, (&result, &artifacts), at);
        let step =
            Step::Completed { package: package.id.clone(), result, artifacts, receipt: Box::new(receipt.clone()) };
        self.take(self.asker_of(&package), step);
        Ok(Completed { receipt })
    }

    /// `mission.fail`.
    pub fn fail(&mut self, Fail { package, note, release, .. }: Fail) -> Result<Standing, Refusal> {
        let (package, note) = (self.own(&package)?, note.map(|note| note.to_string()));
        package.check_workable()?;
        if release == Some(true) {
            self.take_back(&package, Cause::Released, note);
        } else {
            self.cancel_children(&package.id);
            self.take(self.asker_of(&package), Step::Failed { package: package.id.clone(), note });
        }
        self.standing(&package.id)
    }

    /// `mission.resume`: automatic only with proof that starting again repeats nothing and misses nothing.
    pub fn resume(&mut self, Resume { package, workspace, .. }: Resume) -> Result<Resumed, Refusal> {
        let package = self.own(&package)?;
        package.check_not_closed()?;
        let is_unchanged = workspace.as_ref().is_some_and(|now| now.is_whole()) && workspace == package.workspace;
        let cause = match package.status {
            PackageStatus::Waiting => return Ok(Resumed::Waiting),
            PackageStatus::Intervention => return Ok(Resumed::Intervention { cause: package.cause }),
            _ if package.cleared => None,
            _ if self.mission.may_have_side_effects(&package) => Some(Cause::Unsafe),
            _ => (!is_unchanged).then_some(Cause::Unproven),
        };
        if let Some(cause) = cause {
            self.take(None, Step::Stopped { package: package.id.clone(), cause, note: None });
            return Ok(Resumed::Intervention { cause: Some(cause) });
        }
        self.take(None, Step::Resumed { package: package.id.clone(), workspace });
        Ok(Resumed::Resumed { capsule: Some(Box::new(self.mission.capsule(&package.id)?)) })
    }

    /// Ends the leases whose time is up.
    pub fn lapse(&mut self) {
        let now = self.context.at / 1000;
        for package in self.mission.packages.clone() {
            if package.lease_until.is_some_and(|until| until <= now) {
                self.take_back(&package, Cause::Lapsed, Some("its lease lapsed".into()));
            }
        }
    }

    /// Someone else may start over only if nothing can have been done that must not be done twice.
    fn take_back(&mut self, package: &Package, cause: Cause, note: Option<String>) {
        let exhausted = (package.holders.len() >= MAX_CLAIMS).then_some(Cause::Exhausted);
        match self.mission.may_have_side_effects(package).then_some(cause).or(exhausted) {
            Some(cause) => self.take(package.holder, Step::Stopped { package: package.id.clone(), cause, note }),
            None => self.offer(package, note),
        }
    }

    /// `mission.cancel`: by an admin, or by whoever waits for the package.
    pub fn cancel(&mut self, Cancel { package, note, .. }: Cancel) -> Result<Standing, Refusal> {
        let package = package.map_or(Ok(&self.mission.packages[0]), |id| self.mission.package(&id))?.clone();
        let asker = self.asker_of(&package);
        if !self.context.is_admin && asker != Some(self.member()?) {
            return Err(Refusal::new(
                Reason::Forbidden,
                "only an admin, or whoever waits for a package, may cancel it",
            ));
        }
        package.check_not_closed()?;
        self.cancel_children(&package.id);
        let waiting = asker.filter(|asker| self.member() != Ok(*asker));
        let step = Step::Cancelled { package: package.id.clone(), note: note.map(|note| note.to_string()), waiting };
        self.take(package.holder, step);
        self.standing(&package.id)
    }

    /// The deepest go first, so that no package outlasts the one that waits for it.
    fn cancel_children(&mut self, id: &str) {
        for child in self.mission.packages.clone() {
            if child.source.as_deref() == Some(id) && !child.is_closed() {
                self.cancel_children(&child.id);
                let note = Some("the package that asked for it has ended".into());
                self.take(child.holder, Step::Cancelled { package: child.id.clone(), note, waiting: None });
            }
        }
    }
}
