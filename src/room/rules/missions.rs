//! Runs the protocol's mission rules in a room, and turns their steps into entries.

use std::sync::Arc;
use std::time::Duration;

use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::work::memory::Remembered;
use roomhub_protocol::work::mission::op::{Create, Resumed};
use roomhub_protocol::work::mission::{Context, Mission, Offer, Progress};
use roomhub_protocol::{Reason, Refusal, json};

use super::{Ask, Decision};
use crate::room::State;
use crate::room::state::Effects;
use crate::store::{Change, MissionWrite};

/// The key in the room's memory that may answer `op`.
pub(super) fn key_asked_for<'a>(op: &'a Op, mission: Option<&'a Arc<Mission>>) -> Option<&'a str> {
    match op {
        Op::MissionRequest(request) => Some(&request.key),
        Op::MissionReview(review) => Some(&mission?.request(&review.request).ok()?.key),
        _ => None,
    }
}

/// Calls `rule` with the room as missions see it.
fn in_context<T>(
    state: &State,
    by: Option<(By, Role)>,
    remembered: Option<&Remembered>,
    now: u64,
    rule: impl FnOnce(Context) -> T,
) -> T {
    let is_staffed =
        |offer: &Offer| state.roster.joined_after(0).any(|member| offer.fits(member.info.did, &member.capabilities));
    rule(Context {
        by: by.map(|(by, _)| by),
        is_admin: by.is_some_and(|(_, role)| role >= Role::Admin),
        seq: state.next_seq(),
        at: now,
        limits: state.hub_limits.missions,
        room: &state.identity,
        remembered,
        is_staffed: &is_staffed,
    })
}

fn effects(number: u64, before: Option<&Arc<Mission>>, attempt: Option<Hash>, progress: Progress) -> Effects {
    let Progress { mission, events, .. } = progress;
    let write = MissionWrite { number, before: before.cloned(), after: Arc::new(mission), attempt };
    Effects {
        changes: if events.is_empty() { Vec::new() } else { vec![Change::PutMission(write)] },
        events: events.into_iter().map(|event| Event::Mission(Box::new(event))).collect(),
    }
}

pub(super) fn create(ask: &Ask, create: Create, attempt: Option<Hash>) -> Result<Decision, Refusal> {
    in_context(ask.state, Some((ask.by(), ask.role())), None, ask.now, |context| {
        let (progress, created) = Progress::create(create, context)?;
        Ok(Decision::outcome(created).and(effects(context.seq, None, attempt, progress)))
    })
}

/// Any operation that changes a mission which is there already.
pub(super) fn change(ask: &Ask, op: Op) -> Result<Decision, Refusal> {
    let state = ask.state;
    let number = Mission::number(op.changed_mission().unwrap_or_default())?;
    let mission = state.desk.mission(number).ok_or_else(Mission::not_found)?;
    // An outcome may hold a payload, and is remembered for ten minutes.
    if state.replay.is_full() {
        let refusal = Refusal::new(Reason::Overloaded, "this room's missions are too busy; wait and send it again");
        return Err(refusal.retry_in(Duration::from_secs(5)));
    }
    let remembered = key_asked_for(&op, Some(mission)).and_then(|key| state.desk.remembered(key));
    in_context(state, Some((ask.by(), ask.role())), remembered, ask.now, |context| {
        let mut progress = Progress::of(mission, context);
        let decision = match op {
            Op::MissionRequest(request) => Decision::outcome(progress.request(*request)?),
            Op::MissionClaim(claim) => Decision::outcome(progress.claim(claim, &ask.me()?.capabilities)?),
            Op::MissionRenew(renew) => Decision::outcome(progress.renew(renew)?),
            Op::MissionComplete(complete) => Decision::outcome(progress.complete(complete)?),
            Op::MissionFail(fail) => Decision::outcome(progress.fail(fail)?),
            Op::MissionResume(resume) => resumed(progress.resume(resume)?),
            Op::MissionReview(review) => Decision::outcome(progress.review(review)?),
            Op::MissionIntervene(intervene) => Decision::outcome(progress.intervene(intervene)?),
            Op::MissionCancel(cancel) => Decision::outcome(progress.cancel(cancel)?),
            _ => return Err(Mission::not_found()),
        };
        Ok(decision.and(effects(number, Some(mission), None, progress)))
    })
}

/// A capsule is too large to remember for a repeat.
fn resumed(outcome: Resumed) -> Decision {
    let has_capsule = matches!(outcome, Resumed::Resumed { .. });
    Decision {
        repeat: has_capsule.then(|| json::raw(&Resumed::Resumed { capsule: None })),
        ..Decision::outcome(outcome)
    }
}

pub(super) fn lapse(state: &State, number: u64, now: u64) -> Effects {
    let overdue = state.desk.mission(number).filter(|mission| mission.leases().any(|until| until <= now));
    let Some(mission) = overdue else { return Effects::default() };
    in_context(state, None, None, now, |context| {
        let mut progress = Progress::of(mission, context);
        progress.lapse();
        effects(number, Some(mission), None, progress)
    })
}
