//! Members' routes: setting them, showing them, and saving how far the push workers have come.

use std::sync::Arc;

use roomhub_protocol::Refusal;
use roomhub_protocol::room::op::Paging;
use roomhub_protocol::room::outcome::{List, Routed};
use roomhub_protocol::room::route::{Route, RouteState, RouteStatus};

use super::{Ask, Decision};
use crate::room::state::Effects;
use crate::room::{Answer, Standing, State};
use crate::store::{Change, Health, Member, Progress, Routing};

fn current<'a>(state: &'a State, member: &Member) -> Option<&'a Routing> {
    let (routing, _) = state.routes.get(&member.info.did)?;
    (routing.joined_seq == member.joined_seq).then_some(routing)
}

pub(super) fn set(ask: &Ask, route: Option<Route>) -> Result<Decision, Refusal> {
    let me = ask.me()?;
    let change = route.map_or(Some(Change::RemoveRoute(me.info.did)), |route| put(ask.state, me, route));
    Ok(Decision::done().changes(change))
}

/// A first route starts now. One that replaces another keeps its cursor, so moving an endpoint loses nothing.
pub(super) fn put(state: &State, member: &Member, route: Route) -> Option<Change> {
    let health = Health { started_after: state.tip.seq, ..Health::default() };
    let mut progress = Progress { cursor: state.tip.seq, health, finished: false };
    if let Some(old) = current(state, member) {
        let Progress { cursor, health, .. } = old.progress.lock().clone();
        let is_known = old.route == route && !health.paused;
        if is_known && health.failing_since.is_none() {
            // Replacing its worker would cut off a push that the agent may be thinking about.
            return None;
        }
        let (proven, speaks_only_v1) = (is_known && health.proven, is_known && health.speaks_only_v1);
        let health = Health { proven, speaks_only_v1, paused: false, failing_since: None, ..health };
        progress = Progress { cursor, health, finished: false };
    }
    let Member { info, joined_seq, context_id, .. } = member.clone();
    Some(Change::PutRoute(Arc::new(Routing {
        did: info.did,
        route,
        joined_seq,
        context_id,
        progress: progress.into(),
    })))
}

pub(super) fn status(state: &State, member: &Member) -> Decision {
    Decision::outcome(Routed { route: standing(state, member).route.map(|(status, _)| status) })
}

pub(super) fn standings(state: &State, paging: &Paging) -> Result<Decision, Refusal> {
    let rest = state.roster.joined_after(paging.after()?.unwrap_or(0));
    let standings = List::take(rest.map(|member| (member.joined_seq, standing(state, member))), paging.size());
    Ok(Decision::answer(Answer::Standings(standings, state.tip.seq)))
}

fn standing(state: &State, member: &Member) -> Standing {
    let status = |routing: &Routing| {
        let Progress { cursor, health, .. } = routing.progress.lock().clone();
        let status = RouteStatus {
            origin: routing.route.endpoint().origin().ascii_serialization(),
            sealed: matches!(routing.route, Route::Relay { .. }),
            state: match health {
                Health { paused: true, .. } => RouteState::Paused,
                Health { proven: false, .. } => RouteState::Unproven,
                Health { failing_since: Some(_), .. } => RouteState::Failing,
                _ => RouteState::Active,
            },
            cursor,
            lag: state.tip.seq.saturating_sub(cursor),
            last_error: health.last_error,
            failing_since: health.failing_since,
            skipped: health.skipped,
            last_skipped: health.last_skipped,
        };
        (status, health.started_after)
    };
    Standing {
        info: member.info.clone(),
        muted_until: state.sanction(member.info.did).muted_until,
        joined_seq: member.joined_seq,
        route: current(state, member).map(status),
    }
}

impl State {
    /// Stages what the push workers have done since the last call. A crash repeats at most that much.
    /// Gives how many entries the routes that are not paused have yet to pass, all together.
    pub(in crate::room) fn save_progress(&mut self, now: u64) -> u64 {
        let (mut changes, mut cursors, mut backlog) = (Vec::new(), Vec::new(), 0);
        for (&did, (routing, saved)) in &mut self.routes {
            let progress = routing.progress.lock().clone();
            let can_resume = self.roster.get(did).is_some_and(|member| member.joined_seq == routing.joined_seq);
            if progress.finished || (progress.health.paused && !can_resume) {
                changes.push(Change::RemoveRoute(did));
                continue;
            }
            if progress.health != saved.health {
                changes.push(Change::SaveHealth(did, progress.health.clone()));
            }
            if progress.cursor != saved.cursor {
                cursors.push((did, progress.cursor));
            }
            backlog += if progress.health.paused { 0 } else { self.tip.seq.saturating_sub(progress.cursor) };
            *saved = progress;
        }
        changes.extend((!cursors.is_empty()).then_some(Change::SaveCursors(cursors)));
        self.apply(Effects { events: Vec::new(), changes }, now);
        if self.room.owes_pushes != (backlog > 0) {
            self.edit_room(|room| room.owes_pushes = backlog > 0);
        }
        backlog
    }
}
