//! What waits for an admin: changes of plan, and packages that cannot safely go on by themselves.

use super::op::{Intervene, Intervention, Requested, Review, Standing};
use super::run::{Progress, check_plan, conflict};
use super::{PackageStatus, RequestStatus, Step};
use crate::Refusal;

impl Progress<'_> {
    /// `mission.review`. An approved request changes the mission's plan, and then goes the way of any other.
    pub fn review(&mut self, Review { request, approve, note, .. }: Review) -> Result<Requested, Refusal> {
        let request = self.mission.request(&request)?.clone();
        if request.status != RequestStatus::NeedsReview {
            return Err(
                conflict("this request needs no review; `status` says how it stands").with("status", request.status)
            );
        }
        let (asker, note) = (self.mission.package(&request.source)?.holder, note.map(|note| note.to_string()));
        self.take(asker, Step::Reviewed { request: request.id.clone(), approved: approve, note });
        if approve {
            check_plan(&self.mission.charter.plan, self.context.limits)?;
            self.settle(&request)?;
        }
        self.outcome_of(&request.id)
    }

    /// `mission.intervene`. Any package that someone holds can be released, so that no member can keep one for ever.
    pub fn intervene(&mut self, Intervene { package, action, note, .. }: Intervene) -> Result<Standing, Refusal> {
        let (package, note) = (self.mission.package(&package)?.clone(), note.map(|note| note.to_string()));
        package.check_not_closed()?;
        match action {
            _ if package.status == PackageStatus::Open => return Err(conflict("nobody holds this package")),
            Intervention::Release => self.offer(&package, note),
            Intervention::Resume => self.take(package.holder, Step::Cleared { package: package.id.clone(), note }),
        }
        self.standing(&package.id)
    }
}
