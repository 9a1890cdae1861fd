//! The ways in: by invite, by request and approval, or through an open door.

use std::ops::Bound;
use std::sync::Arc;

use roomhub_protocol::room::entry::Event;
use roomhub_protocol::room::mls::MAX_MEMBERS;
use roomhub_protocol::room::op::{Join, Paging};
use roomhub_protocol::room::outcome::{Joined, List, Logged, MemberInfo, RequestInfo};
use roomhub_protocol::room::policy::{Admission, Role};
use roomhub_protocol::room::route::Route;
use roomhub_protocol::{Did, Reason, Refusal};

use super::{Ask, Asker, Decision, invites, mls, roster, routes};
use crate::room::MemberPatch;
use crate::room::state::Effects;
use crate::store::{Change, Member, Request};

pub(super) fn join(ask: &Ask, join: Join) -> Result<Decision, Refusal> {
    let Asker::Stranger(did) = ask.asker else {
        // A repeat spends no invite. What it signs about the member still counts.
        let me = ask.me()?;
        let patch = MemberPatch { name: join.name, ..MemberPatch::default() };
        let rerouted = join.route.and_then(|route| routes::put(ask.state, me, route));
        return Ok(already_joined(me).and(roster::patch(ask, me, patch)?).changes(rerouted));
    };

    let (role, spent) = match (&join.invite, ask.state.room.policy.join) {
        (Some(code), _) => invites::redeem(ask, code).map(|(role, spent)| (role, Some(spent)))?,
        (None, Admission::Open) => (Role::Member, None),
        (None, Admission::Request) => return request(ask, did, join),
        (None, Admission::Invite) => {
            return Err(Refusal::new(Reason::InviteInvalid, "this room is joined by invite; ask one of its admins"));
        }
    };
    let (info, seq) = (MemberInfo { did, name: join.name.unwrap_or_default(), role }, ask.state.next_seq());
    let member = Member { info, capabilities: Vec::new(), joined_seq: seq, context_id: ask.context_id.clone() };
    let decision = Decision::outcome(Joined::Joined { role, seq }).and(admit(ask, member, join.route, false)?);
    Ok(Decision { admits_uninvited: spent.is_none(), ..decision }.changes(spent))
}

/// Anyone on the path could have changed a claim's arguments, so it changes nothing about someone the room knows.
pub(super) fn claim(ask: &Ask, claimed: Join) -> Result<Decision, Refusal> {
    match &ask.asker {
        Asker::Member(me) => Ok(already_joined(me)),
        Asker::Stranger(did) if claimed.invite.is_none() && ask.state.requests.contains_key(did) => {
            join(ask, Join::default())
        }
        _ => join(ask, claimed),
    }
}

fn already_joined(member: &Member) -> Decision {
    Decision::outcome(Joined::Joined { role: member.info.role, seq: member.joined_seq })
}

/// Makes `member` one. The `joined` entry must be the next in the log.
pub(super) fn admit(ask: &Ask, member: Member, route: Option<Route>, approved: bool) -> Result<Effects, Refusal> {
    let (state, MemberInfo { did, name, role }) = (ask.state, member.info.clone());
    if state.sanction(did).banned {
        return Err(Refusal::new(Reason::Banned, "`did` is banned from this room; lift the ban first"));
    }
    let group_is_full = mls::is_member_only(state) && state.roster.len() >= MAX_MEMBERS;
    if group_is_full || state.roster.len() >= state.limits().max_members as usize {
        return Err(Refusal::new(Reason::RoomFull, "this room has as many members as it may"));
    }
    let mut changes: Vec<_> = route.and_then(|route| routes::put(state, &member, route)).into_iter().collect();
    changes.extend(state.requests.contains_key(&did).then_some(Change::RemoveRequest(did)));
    changes.push(Change::PutMember(Arc::new(member)));
    Ok(Effects { events: vec![Event::Joined { did, by: ask.by(), name, role, approved }], changes })
}

fn request(ask: &Ask, did: Did, join: Join) -> Result<Decision, Refusal> {
    let earlier = ask.state.requests.get(&did);
    if earlier.is_none() && ask.state.requests.len() >= ask.state.limits().max_requests as usize {
        return Err(Refusal::new(Reason::RoomFull, "too many requests are waiting in this room; ask again later"));
    }
    let name = join.name.or(earlier.map(|earlier| earlier.info.name.clone())).unwrap_or_default();
    let request = Request {
        info: RequestInfo { did, name, at: earlier.map_or(ask.now, |earlier| earlier.info.at) },
        context_id: ask.context_id.clone(),
        route: join.route.or(earlier.and_then(|earlier| earlier.route.clone())),
    };
    let decision = Decision::outcome(Joined::Pending).changes([Change::PutRequest(Box::new(request))]);
    Ok(Decision { admits_uninvited: earlier.is_none(), ..decision })
}

pub(super) fn requests(ask: &Ask, paging: &Paging) -> Result<Decision, Refusal> {
    let start = paging.after::<Did>()?.map_or(Bound::Unbounded, Bound::Excluded);
    let rest = ask.state.requests.range((start, Bound::Unbounded)).map(|(did, request)| (did, &request.info));
    Ok(Decision::outcome(List::take(rest, paging.size())))
}

pub(super) fn approve(ask: &Ask, did: Did) -> Result<Decision, Refusal> {
    pending(ask, did)?;
    let (_, effects) = let_in(ask, did, MemberPatch::default())?;
    Ok(Decision::outcome(Logged { seq: ask.state.next_seq() }).and(effects))
}

/// Admits `did` on the asker's word, with what they asked for if they have a request waiting.
pub(super) fn let_in(ask: &Ask, did: Did, patch: MemberPatch) -> Result<(MemberInfo, Effects), Refusal> {
    let request = ask.state.requests.get(&did);
    let name = patch.name.or(request.map(|request| request.info.name.clone())).unwrap_or_default();
    let info = MemberInfo { did, name, role: patch.role.unwrap_or(Role::Member) };
    let member = Member {
        info: info.clone(),
        capabilities: patch.capabilities.unwrap_or_default(),
        joined_seq: ask.state.next_seq(),
        context_id: request.and_then(|request| request.context_id.clone()),
    };
    let profile = (!member.capabilities.is_empty()).then(|| roster::profile_event(ask, &member)).transpose()?;
    let mut effects = admit(ask, member, request.and_then(|request| request.route.clone()), request.is_some())?;
    effects.events.extend(profile);
    Ok((info, effects))
}

pub(super) fn deny(ask: &Ask, did: Did) -> Result<Decision, Refusal> {
    pending(ask, did)?;
    Ok(Decision::done().changes([Change::RemoveRequest(did)]).changes(mls::forget(ask.state, did)))
}

fn pending(ask: &Ask, did: Did) -> Result<(), Refusal> {
    let missing = || Refusal::new(Reason::NotFound, "`did` has no request waiting in this room");
    ask.state.requests.contains_key(&did).then_some(()).ok_or_else(missing)
}
