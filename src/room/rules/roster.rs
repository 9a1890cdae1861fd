//! Members once they are in: listing them, their profiles and roles, and their going.

use std::sync::Arc;

use roomhub_protocol::room::entry::Event;
use roomhub_protocol::room::op::{MAX_CAPABILITIES, Paging, Profile};
use roomhub_protocol::room::outcome::{List, Logged, MemberInfo};
use roomhub_protocol::room::policy::{Lifetime, Role};
use roomhub_protocol::{Did, Reason, Refusal};

use super::{Ask, Asker, Decision, admission, invites, lifecycle, mls, rights};
use crate::room::MemberPatch;
use crate::room::state::Effects;
use crate::store::{Change, Member};

pub(super) fn list(ask: &Ask, paging: &Paging) -> Result<Decision, Refusal> {
    let rest = ask.state.roster.joined_after(paging.after()?.unwrap_or(0));
    Ok(Decision::outcome(List::take(rest.map(|member| (member.joined_seq, &member.info)), paging.size())))
}

pub(super) fn profile(ask: &Ask, Profile { name, capabilities }: Profile) -> Result<Decision, Refusal> {
    let member = patched(ask.me()?, MemberPatch { name, capabilities, role: None });
    Ok(ask.logged(profile_event(ask, &member)?).changes([Change::PutMember(Arc::new(member))]))
}

pub(super) fn role(ask: &Ask, did: Did, role: Role) -> Result<Decision, Refusal> {
    let before = ask.target(did)?;
    let member = patched(before, MemberPatch { role: Some(role), ..MemberPatch::default() });
    let decision = Decision::outcome(Logged { seq: ask.state.next_seq() }).and(new_role(ask, before, role)?);
    Ok(decision.changes([Change::PutMember(Arc::new(member))]))
}

/// Adds or changes a member, and gives them as they now are.
pub(super) fn put(ask: &Ask, did: Did, changes: MemberPatch) -> Result<Decision, Refusal> {
    let (info, effects) = match ask.state.roster.get(did) {
        Some(member) => {
            let (name, role) =
                (changes.name.as_ref().unwrap_or(&member.info.name), changes.role.unwrap_or(member.info.role));
            (MemberInfo { did, name: name.clone(), role }, patch(ask, member, changes)?)
        }
        None => admission::let_in(ask, did, changes)?,
    };
    Ok(Decision::outcome(info).and(effects))
}

/// Logs only what differs, so that repeating a patch does nothing.
pub(super) fn patch(ask: &Ask, before: &Member, patch: MemberPatch) -> Result<Effects, Refusal> {
    let after = patched(before, patch);
    let mut effects = match after.info.role {
        role if role == before.info.role => Effects::default(),
        role => new_role(ask, before, role)?,
    };
    if (&after.info.name, &after.capabilities) != (&before.info.name, &before.capabilities) {
        effects.events.push(profile_event(ask, &after)?);
    }
    if after != *before {
        effects.changes.push(Change::PutMember(Arc::new(after)));
    }
    Ok(effects)
}

fn patched(member: &Member, patch: MemberPatch) -> Member {
    let mut member = member.clone();
    member.info.name = patch.name.unwrap_or(member.info.name);
    member.info.role = patch.role.unwrap_or(member.info.role);
    member.capabilities = patch.capabilities.unwrap_or(member.capabilities);
    member
}

pub(super) fn profile_event(ask: &Ask, member: &Member) -> Result<Event, Refusal> {
    if let Asker::Member(_) = ask.asker {
        rights::check_not_muted(ask, member.info.did)?;
    }
    if member.capabilities.len() > MAX_CAPABILITIES {
        return Err(Refusal::new(
            Reason::InvalidParams,
            format!("`capabilities`: expected at most {MAX_CAPABILITIES}"),
        ));
    }
    let MemberInfo { did, name, .. } = member.info.clone();
    Ok(Event::Profile { did, by: ask.by(), name, capabilities: member.capabilities.clone() })
}

fn new_role(ask: &Ask, member: &Member, role: Role) -> Result<Effects, Refusal> {
    if role != Role::Owner {
        keep_an_owner(ask, member)?;
    }
    let event = Event::Role { did: member.info.did, by: ask.by(), role };
    Ok(Effects { events: vec![event], changes: invites::withdraw_beyond(member, role) })
}

pub(super) fn leave(ask: &Ask) -> Result<Decision, Refusal> {
    let me = ask.me()?;
    depart(ask, me, Event::Left { did: me.info.did, by: ask.by() })
}

/// Ends a membership with `event`. The member's readers end when they reach that entry.
pub(super) fn depart(ask: &Ask, member: &Member, event: Event) -> Result<Decision, Refusal> {
    keep_an_owner(ask, member)?;
    let mut decision = ask.logged(event).changes(invites::withdraw_beyond(member, Role::Member));
    if ask.state.room.policy.lifetime == Lifetime::Ephemeral
        && ask.state.roster.len() == 1
        && ask.state.room.closed_at.is_none()
    {
        decision = decision.and(lifecycle::closing(ask.state, Some(ask.by()), ask.now));
    }
    Ok(decision.changes([Change::RemoveMember(member.info.did)]).changes(mls::departure(ask.state, member)))
}

fn keep_an_owner(ask: &Ask, stepping_down: &Member) -> Result<(), Refusal> {
    let roster = &ask.state.roster;
    if stepping_down.info.role == Role::Owner && roster.owners() == 1 && roster.len() > 1 {
        return Err(Refusal::new(
            Reason::LastOwner,
            "the room would have no owner; make another member an owner first",
        ));
    }
    Ok(())
}
