//! The room's memory, and each operation on a mission. Every work receipt is verified before a caller sees it.

use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::outcome::List;
use roomhub_protocol::work::Key;
use roomhub_protocol::work::memory::{Put, Remembered, Stored};
use roomhub_protocol::work::mission::op::*;
use roomhub_protocol::work::mission::{Capsule, MissionSummary, MissionView, Package, Request, Via, WorkReceipt};

use crate::{Breach, Error, Room, whole_list};

impl Room {
    /// Sets a value in the room's memory.
    pub async fn remember(&self, put: Put) -> Result<Stored, Error> {
        self.perform(&Op::MemoryPut(put)).await
    }

    /// What the room's memory holds under `key`.
    pub async fn recall(&self, key: Key) -> Result<Remembered, Error> {
        self.perform(&Op::MemoryGet { key }).await
    }

    /// Starts a mission, whose root package this member then holds.
    pub async fn create_mission(&self, create: Create) -> Result<Created, Error> {
        self.perform(&Op::MissionCreate(create)).await
    }

    /// One part of the list of missions, newest first.
    pub async fn missions(&self, list: ListMissions) -> Result<List<MissionSummary>, Error> {
        self.perform(&Op::MissionList(list)).await
    }

    /// All the missions that are under way.
    pub async fn active_missions(&self) -> Result<Vec<MissionSummary>, Error> {
        whole_list(&self.address.hub, |paging| {
            self.missions(ListMissions { active: Some(true), cursor: paging.cursor, limit: paging.limit })
        })
        .await
    }

    /// A mission's tree.
    pub async fn mission(&self, mission: &str) -> Result<MissionView, Error> {
        let view: MissionView = self.perform(&show(mission, None, None)).await?;
        view.packages.iter().try_for_each(|package| self.check_package(&view.charter.id, package))?;
        Ok(view)
    }

    /// All that a run on a package needs to know, and its result once it has one.
    pub async fn capsule(&self, mission: &str, package: &str) -> Result<Capsule, Error> {
        let capsule = self.perform(&show(mission, Some(package), None)).await?;
        self.check_capsule(&capsule)?;
        Ok(capsule)
    }

    /// A request with its detail and its answer.
    pub async fn mission_request(&self, mission: &str, request: &str) -> Result<Request, Error> {
        self.perform(&show(mission, None, Some(request))).await
    }

    /// Asks for something that a held package needs. Asking the same again only tells how the request stands.
    pub async fn request(&self, request: NewRequest) -> Result<Requested, Error> {
        self.perform(&Op::MissionRequest(request.into())).await
    }

    /// Takes a package that fits, if there is one.
    pub async fn claim(&self, claim: Claim) -> Result<Claimed, Error> {
        self.perform(&Op::MissionClaim(claim)).await
    }

    /// Starts a lease anew.
    pub async fn renew(&self, renew: Renew) -> Result<Renewed, Error> {
        self.perform(&Op::MissionRenew(renew)).await
    }

    /// Hands in a result, and gives the room's receipt for exactly that.
    pub async fn complete(&self, complete: Complete) -> Result<WorkReceipt, Error> {
        let Completed { receipt } = self.perform(&Op::MissionComplete(complete.clone())).await?;
        let Complete { mission, package, result, artifacts } = complete;
        self.check_receipt(&receipt, &mission, &package)?;
        ensure(receipt.by == self.me() && receipt.covers(&result, &artifacts.unwrap_or_default()))?;
        Ok(receipt)
    }

    /// Gives a package up, or hands it back.
    pub async fn fail(&self, fail: Fail) -> Result<Standing, Error> {
        self.perform(&Op::MissionFail(fail)).await
    }

    /// Asks to start a new run. [`Resumed::Resumed`] always has its capsule, even if the first reply was lost.
    pub async fn resume(&self, resume: Resume) -> Result<Resumed, Error> {
        let capsule = match self.perform(&Op::MissionResume(resume.clone())).await? {
            Resumed::Resumed { capsule: Some(capsule) } => self.check_capsule(&capsule).map(|()| capsule)?,
            Resumed::Resumed { capsule: None } => self.capsule(&resume.mission, &resume.package).await?.into(),
            not_yet => return Ok(not_yet),
        };
        Ok(Resumed::Resumed { capsule: Some(capsule) })
    }

    /// Decides on a request's change of plan.
    pub async fn review(&self, review: Review) -> Result<Requested, Error> {
        self.perform(&Op::MissionReview(review)).await
    }

    /// Lets a holder go on, or takes their package away.
    pub async fn intervene(&self, intervene: Intervene) -> Result<Standing, Error> {
        self.perform(&Op::MissionIntervene(intervene)).await
    }

    /// Ends a package, or the whole mission.
    pub async fn cancel(&self, cancel: Cancel) -> Result<Standing, Error> {
        self.perform(&Op::MissionCancel(cancel)).await
    }

    fn check_receipt(&self, receipt: &WorkReceipt, mission: &str, package: &str) -> Result<(), Breach> {
        let names = |signed: &str, asked: &str| signed.eq_ignore_ascii_case(asked.trim());
        let is_for_it = names(&receipt.mission, mission) && names(&receipt.package, package);
        ensure(is_for_it && receipt.verify(self.address.did).is_ok())
    }

    fn check_package(&self, mission: &str, package: &Package) -> Result<(), Breach> {
        let Some(receipt) = &package.receipt else { return ensure(package.result.is_none()) };
        self.check_receipt(receipt, mission, &package.id)?;
        let covers_result = package.result.iter().all(|result| receipt.covers(result, &package.artifacts));
        ensure(covers_result && package.holder == Some(receipt.by))
    }

    /// An answer that is said to be a package's result must be the one in that package's receipt.
    fn check_capsule(&self, capsule: &Capsule) -> Result<(), Breach> {
        let Capsule { mission, package, receipts, answers, .. } = capsule;
        self.check_package(mission, package)?;
        receipts.iter().try_for_each(|receipt| self.check_receipt(receipt, mission, &receipt.package))?;
        let has_receipt = |request: &Request| {
            let receipt = receipts.iter().find(|receipt| Some(&receipt.package) == request.package.as_ref());
            receipt.is_some_and(|receipt| request.answer.iter().all(|answer| answer.hash() == receipt.result_hash))
        };
        ensure(
            answers.iter().filter(|request| matches!(request.via, Some(Via::Package | Via::Receipt))).all(has_receipt),
        )
    }
}

fn show(mission: &str, package: Option<&str>, request: Option<&str>) -> Op {
    Op::MissionShow(Show {
        mission: mission.into(),
        package: package.map(Into::into),
        request: request.map(Into::into),
    })
}

fn ensure(receipt_holds: bool) -> Result<(), Breach> {
    receipt_holds.then_some(()).ok_or(Breach::WorkReceipt)
}
