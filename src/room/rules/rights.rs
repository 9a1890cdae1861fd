//! Who may ask for what at all. Rights that depend on a command's target are checked by its own rule.

use roomhub_protocol::room::mls::work_refused;
use roomhub_protocol::room::op::OpKind;
use roomhub_protocol::room::policy::{Admission, Role};
use roomhub_protocol::{Did, Reason, Refusal};

use super::{Ask, Asker, mls};
use crate::room::{Action, State};

pub(super) fn not_a_member() -> Refusal {
    Refusal::new(Reason::NotAMember, "you are not a member of this room; join it first")
}

/// The sender must be a member, or be joining.
pub(super) fn identify(state: &State, did: Did, action: &Action) -> Result<Asker, Refusal> {
    if let Some(member) = state.roster.get(did) {
        return Ok(Asker::Member(member.clone()));
    }
    let joins_by_posting = matches!(action, Action::Post(_)) && state.room.policy.join == Admission::Open;
    let is_joining = match action.kind() {
        Some(OpKind::MlsStatus | OpKind::MlsOffer) => state.requests.contains_key(&did),
        kind => kind == Some(OpKind::Join),
    };
    if joins_by_posting || is_joining { Ok(Asker::Stranger(did)) } else { Err(not_a_member()) }
}

/// The asker's role and state, and the room's, must allow it.
pub(super) fn check(ask: &Ask, action: &Action) -> Result<(), Refusal> {
    if !matches!(ask.asker, Asker::Operator) {
        check_not_suspended(ask.state)?;
    }
    if let Asker::Stranger(did) = ask.asker
        && ask.state.sanction(did).banned
    {
        return Err(Refusal::new(Reason::Banned, "you are banned from this room; only its admins can lift that"));
    }
    let needed = action.kind().map_or(Role::Member, least_role);
    if ask.role() < needed {
        return Err(Refusal::new(Reason::Forbidden, format!("only an {needed} of the room may do this")));
    }
    // A closed room is still read, so a secret must stay erasable, a reader removable and a route mendable.
    let outlasts_closing =
        |kind: OpKind| kind.is_read() || matches!(kind, OpKind::Redact | OpKind::Kick | OpKind::Route);
    let is_allowed_when_closed =
        matches!(action, Action::Erase | Action::Suspend(_)) || action.kind().is_some_and(outlasts_closing);
    if ask.state.room.closed_at.is_some() && !is_allowed_when_closed {
        return Err(Refusal::new(Reason::Closed, "this room is closed; it can only be read"));
    }
    action.kind().filter(|kind| kind.is_work()).map_or(Ok(()), |kind| check_work(ask, kind))
}

fn check_work(ask: &Ask, kind: OpKind) -> Result<(), Refusal> {
    if mls::is_member_only(ask.state) {
        return Err(work_refused());
    }
    if let Asker::Member(member) = &ask.asker
        && !kind.is_read()
        && kind != OpKind::MissionRenew
    {
        check_not_muted(ask, member.info.did)?;
    }
    Ok(())
}

/// A mute covers all that puts a member's words before the others: posts, their profile, and their work.
pub(super) fn check_not_muted(ask: &Ask, did: Did) -> Result<(), Refusal> {
    let muted_until = ask.state.sanction(did).muted_until;
    if muted_until > ask.now {
        let refusal = Refusal::new(Reason::Muted, "you are muted in this room; `until` says when that ends");
        return Err(refusal.with("until", muted_until.div_ceil(1000)));
    }
    Ok(())
}

/// Whether the asker's words count against an open room's total. Those who can stop a flood must not be silenced by it.
pub(super) fn shares_open_rate(ask: &Ask) -> bool {
    ask.state.room.policy.join == Admission::Open && ask.role() == Role::Member
}

pub(super) fn check_not_suspended(state: &State) -> Result<(), Refusal> {
    if state.room.suspended {
        return Err(Refusal::new(Reason::Suspended, "the hub's operator has suspended this room; ask them"));
    }
    Ok(())
}

fn least_role(kind: OpKind) -> Role {
    use OpKind::*;
    match kind {
        Join | Leave | Route | RouteStatus | Profile | Members | Read | Redact => self::Role::Member,
        Invite | Invites | Revoke | Requests | Approve | Deny | Kick | Unban | Mute => self::Role::Admin,
        Flows | MemoryPut | MemoryGet | MissionRequest | MissionClaim | MissionRenew | MissionComplete
        | MissionFail | MissionResume | MissionCancel | MissionShow | MissionList => self::Role::Member,
        MissionCreate | MissionReview | MissionIntervene => self::Role::Admin,
        MlsStatus | MlsGet | MlsOffer | MlsPut | MlsCommit => self::Role::Member,
        Role | Configure | Close => self::Role::Owner,
    }
}
