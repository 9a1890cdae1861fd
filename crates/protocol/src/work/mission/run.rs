//! One operation's way through a mission: its circumstances, and the steps that it has taken so far.

use std::sync::Arc;

use super::op::{Create, Created, Standing};
use super::{Mission, MissionEvent, Offer, Package, PackageStatus, Plan, Step};
use crate::room::entry::By;
use crate::work::memory::Remembered;
use crate::work::{Payload, invalid};
use crate::{Did, Identity, Reason, Refusal};

/// How far a mission may grow. Whatever would pass one of these is refused.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Limits {
    /// A package's requests that wait at once.
    pub open_requests: u32,
    /// Steps from the root to a package.
    pub depth: u32,
    /// A mission's packages, the root included. It takes four times as many requests.
    pub packages: u32,
    /// The JSON of a plan, a state, a detail, a result, a package's artifacts, or a value in memory.
    pub payload_bytes: u32,
}

impl Limits {
    /// What a hub has unless its operator says otherwise.
    pub const DEFAULT: Self = Self { open_requests: 8, depth: 4, packages: 256, payload_bytes: 16 << 10 };
}

/// What the rules need to know of the room.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// Who acts; `None` when time does.
    pub by: Option<By>,
    /// Whether they are at least an admin. The room checks this for the operations that only admins may use.
    pub is_admin: bool,
    /// The number that the next entry gets.
    pub seq: u64,
    /// Now, in epoch milliseconds.
    pub at: u64,
    /// The room's limits.
    pub limits: Limits,
    /// Its key, for receipts.
    pub room: &'a Identity,
    /// What its memory holds under the key of the request at hand.
    pub remembered: Option<&'a Remembered>,
    /// Whether an offer fits any member.
    pub is_staffed: &'a dyn Fn(&Offer) -> bool,
}

/// A copy of a mission with an operation's steps applied. If the operation is refused, drop it.
pub struct Progress<'a> {
    pub(super) context: Context<'a>,
    /// The mission as it now is.
    pub mission: Mission,
    /// The entries that lead there.
    pub events: Vec<MissionEvent>,
}

pub(super) fn conflict(detail: &'static str) -> Refusal {
    Refusal::new(Reason::Conflict, detail)
}

impl<'a> Progress<'a> {
    /// `mission`, before any step.
    pub fn of(mission: &Mission, context: Context<'a>) -> Self {
        Self { context, mission: mission.clone(), events: Vec::new() }
    }

    /// `mission.create`. The operator holds no package, so their mission's root is offered.
    pub fn create(Create { plan, state, workspace }: Create, context: Context<'a>) -> Result<(Self, Created), Refusal> {
        let state = state.unwrap_or_default();
        check_plan(&plan, context.limits)?;
        Payload::check_size("state", &state, context.limits.payload_bytes)?;
        let step = Step::Created { plan, state, workspace };
        let event = MissionEvent { mission: format!("m{}", context.seq), by: context.by, did: None, step };
        let mission = Mission::start(context.seq, context.at, &event).expect("this step starts a mission");
        let root = mission.packages[0].clone();
        let created = Created { mission: event.mission.clone(), package: root.id.clone() };
        let mut progress = Self { context, mission, events: vec![event] };
        if root.holder.is_none() {
            progress.offer(&root, None);
        }
        Ok((progress, created))
    }

    /// Takes a step that bears on the work of `concerned`.
    pub(super) fn take(&mut self, concerned: Option<Did>, step: Step) {
        let Context { by, seq, at, .. } = self.context;
        let did = concerned.filter(|did| by != Some(By::Member(*did)));
        let event = MissionEvent { mission: self.mission.charter.id.clone(), by, did, step };
        self.mission.apply(seq + self.events.len() as u64, at, &event).expect("a rule names only what is there");
        self.events.push(event);
    }

    /// Frees `package` to be claimed.
    pub(super) fn offer(&mut self, package: &Package, note: Option<String>) {
        let step = self.offering(package.id.clone(), self.mission.origin(package).map(|request| &**request), note);
        self.take(package.holder, step);
    }

    pub(super) fn offering(&self, package: String, request: Option<&super::Request>, note: Option<String>) -> Step {
        let mut except = request.map(|request| self.mission.barred(request)).unwrap_or_default();
        except.extend(request.map(|request| request.by).filter(|asker| !except.contains(asker)));
        let capabilities = request.map(|request| request.capabilities.clone()).unwrap_or_default();
        let request = request.map(|request| request.id.clone());
        let offer = Offer { package, request, capabilities, except, unstaffed: false, note };
        Step::Offered(Offer { unstaffed: !(self.context.is_staffed)(&offer), ..offer })
    }

    pub(super) fn member(&self) -> Result<Did, Refusal> {
        match self.context.by {
            Some(By::Member(did)) => Ok(did),
            _ => Err(Refusal::new(Reason::Forbidden, "only a member can hold a package")),
        }
    }

    /// The package `id`, which the asker holds or held at its end.
    pub(super) fn own(&self, id: &str) -> Result<Arc<Package>, Refusal> {
        let package = self.mission.package(id)?;
        if package.holder != Some(self.member()?) {
            return Err(Refusal::new(Reason::Forbidden, "you do not hold this package; your lease may have lapsed"));
        }
        Ok(package.clone())
    }

    /// Whoever waits for `package`.
    pub(super) fn asker_of(&self, package: &Package) -> Option<Did> {
        self.mission.package(package.source.as_ref()?).ok()?.holder
    }

    pub(super) fn standing(&self, id: &str) -> Result<Standing, Refusal> {
        self.mission.package(id).map(|package| Standing { package: package.id.clone(), status: package.status })
    }
}

impl Package {
    pub(super) fn check_not_closed(&self) -> Result<(), Refusal> {
        let over = || conflict("this package is over; `status` says how").with("status", self.status);
        if self.is_closed() { Err(over()) } else { Ok(()) }
    }

    pub(super) fn check_workable(&self) -> Result<(), Refusal> {
        if self.status == PackageStatus::Intervention {
            return Err(conflict("this package waits for an admin to intervene").with("status", self.status));
        }
        self.check_not_closed()
    }
}

pub(super) fn check_plan(plan: &Plan, limits: Limits) -> Result<(), Refusal> {
    if plan.objective.trim().is_empty() {
        return Err(invalid("objective", "expected a text that is not blank"));
    }
    Payload::check_size("plan", plan, limits.payload_bytes)
}
