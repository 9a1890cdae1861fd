//! The room's rules. This file runs the checks in the wire's order; a file for each feature says what its commands do.
//!
//! A rule only reads the state and gives a [`Decision`], so a command that is refused at any step has changed nothing.

mod admission;
mod flows;
mod invites;
mod lifecycle;
mod memory;
mod missions;
mod mls;
mod moderation;
mod posts;
mod reading;
mod records;
mod rights;
mod roster;
mod routes;
mod settings;

use std::sync::Arc;

pub(crate) use invites::code as invite_code;
pub(crate) use lifecycle::{NewRoom, create};
use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::room::op::{Op, OpKind};
use roomhub_protocol::room::outcome::{Logged, Posted};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::{Did, Reason, Refusal, json};
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::limits::Charges;
use super::state::Effects;
use super::uploads::Step;
use super::{Action, Answer, Command, Sender, State, StoredPost};
use crate::store::{Accepted, Change, Member, Outcome, no_such_room};
use crate::tenants::Holdings;

/// Who a command is from.
#[derive(Debug)]
enum Asker {
    Operator,
    Member(Arc<Member>),
    /// Someone who is joining.
    Stranger(Did),
}

/// A command's circumstances.
#[derive(Debug)]
struct Ask<'a> {
    state: &'a State,
    asker: Asker,
    /// As the asker signed it.
    context_id: Option<String>,
    now: u64,
}

#[derive(Debug)]
struct Decision {
    effects: Effects,
    answer: Answer,
    /// Whether it lets a stranger in, or into the queue, without an invite.
    admits_uninvited: bool,
    /// What a repeat of the message is told, if not the whole answer.
    repeat: Option<Box<RawValue>>,
    upload: Option<Step>,
}

impl State {
    /// Decides `command` at `now` (epoch milliseconds), and stages what follows from it.
    pub(super) fn handle(&mut self, command: Command, now: u64) -> Result<Answer, Refusal> {
        let is_members = matches!(command, Command::Signed(..) | Command::Subscribe { .. });
        if self.erased || (is_members && self.account.is_deleted()) {
            return Err(no_such_room());
        }
        // Times never fall along a log, even when the clock is set back.
        let now = now.max(self.tip.at);
        self.close_if_idle(now);
        self.pass_deadlines(&command, now);
        match command {
            Command::Signed(sender, action) => self.handle_signed(sender, action, now),
            Command::Operator(action) => {
                let ask = Ask { state: self, asker: Asker::Operator, context_id: None, now };
                rights::check(&ask, &action)?;
                let Decision { effects, answer, .. } = decide(&ask, action)?;
                self.charge(None, effects.wanted(), now)?;
                self.apply(effects, now);
                Ok(answer)
            }
            Command::Subscribe { did, after } => {
                let member = self.roster.get(did).ok_or_else(rights::not_a_member)?;
                rights::check_not_suspended(self)?;
                let seat = reading::seat(self, member, after)?;
                self.charge(Some((did, Charges { op: true, ..Charges::default() })), Holdings::default(), now)?;
                Ok(Answer::Seat(seat))
            }
            Command::Due(_) | Command::Follow | Command::Wake => Ok(Decision::done().answer),
            Command::Tick { oldest } => {
                self.tick(&oldest, now);
                Ok(Decision::done().answer)
            }
        }
    }

    fn handle_signed(&mut self, sender: Sender, action: Action, now: u64) -> Result<Answer, Refusal> {
        let Sender { did, receipt, context_id } = sender;
        self.replay.check(receipt, now)?;
        let ask = Ask { state: self, asker: rights::identify(self, did, &action)?, context_id, now };
        rights::check(&ask, &action)?;
        // Whoever fills the memory must stay removable.
        if !matches!(action.kind(), Some(OpKind::Kick | OpKind::Mute | OpKind::Leave | OpKind::Close)) {
            self.replay.check_room(self.hub_limits.max_recent_messages, now)?;
        }

        let (answer, outcome) = if let Action::Post(post) = action {
            let posts::Plan { draft, effects, loop_count, charges } = posts::plan(&ask, did, post)?;
            self.charge(Some((did, charges)), effects.wanted() + Holdings::of(0, 0, draft.size() as u64), now)?;
            self.apply(effects, now);
            self.tip.loop_count = loop_count;
            self.append(&draft, Some(receipt), now);
            #[cfg(debug_assertions)]
            super::tripwire::check(&draft);
            let posted = Posted { seq: self.tip.seq, hash: self.tip.hash };
            (Answer::Outcome(json::raw(&posted)), Some(Outcome::Posted(posted)))
        } else {
            let is_read = action.kind().is_some_and(|kind| kind.is_read());
            let Decision { mut effects, answer, admits_uninvited, repeat, upload } = decide(&ask, action)?;
            let open_post = effects.are_heard() && rights::shares_open_rate(&ask);
            let charges = Charges { post: false, op: true, open_post, join: admits_uninvited };
            self.charge(Some((did, charges)), effects.wanted(), now)?;
            if let Some(step) = upload {
                self.uploads.take_step(did, step, now);
            }
            let outcome = repeat.map(Outcome::Json).or_else(|| repeatable(&answer)).filter(|_| !is_read);
            if outcome.is_some() {
                effects.changes.push(Change::Remember(Accepted { at: now, receipt, outcome: outcome.clone() }));
            }
            self.apply(effects, now);
            (answer, outcome)
        };
        self.replay.remember(Accepted { at: now, receipt, outcome });
        Ok(answer)
    }

    /// The last check, and the first step that changes anything: a member's rates, and the tenant's quotas.
    fn charge(&mut self, member: Option<(Did, Charges)>, wanted: Holdings, now: u64) -> Result<(), Refusal> {
        let (limits, account) = (self.limits(), &self.account);
        let has_rates = self.hub_limits.post_rate > 0;
        match member {
            Some((did, charges)) => {
                self.paces
                    .spend(did, charges, &limits, now, || account.take(wanted, charges.post && has_rates, now))?;
            }
            None => account.take(wanted, false, now)?,
        }
        self.booked = self.booked + wanted;
        Ok(())
    }
}

/// What a repeat of the message is told.
fn repeatable(answer: &Answer) -> Option<Outcome> {
    match answer {
        Answer::Outcome(outcome) => Some(Outcome::Json(outcome.clone())),
        Answer::Invited { id, .. } => Some(Outcome::Json(json::raw(&json!({"id": id})))),
        Answer::Seat(_) | Answer::Lookup(_) | Answer::MlsPart { .. } | Answer::Standings(..) => None,
    }
}

/// Everything but a post. A member's operation and the operator's call meet here, so each rule exists once.
fn decide(ask: &Ask, action: Action) -> Result<Decision, Refusal> {
    let (decision, route_fault) = match action {
        Action::Op { op, target, route_fault } => (decide_op(ask, *op, target)?, route_fault),
        Action::Claim { join, route_fault } => (admission::claim(ask, *join)?, route_fault),
        Action::PutMember(did, patch) => (roster::put(ask, did, patch)?, None),
        Action::RouteOf(did) => (routes::status(ask.state, ask.target(did)?), None),
        Action::InviteWith(terms, code) => (invites::make(ask, terms, code)?, None),
        Action::MissionWith(create, attempt) => (missions::create(ask, *create, Some(attempt))?, None),
        Action::Standings(paging) => (routes::standings(ask.state, &paging)?, None),
        Action::Suspend(suspended) => (lifecycle::suspend(ask, suspended), None),
        Action::Erase => (lifecycle::erase(ask), None),
        Action::InvalidOp(invalid) => return Err(invalid.refusal),
        Action::Post(_) => return Err(Refusal::new(Reason::Forbidden, "only a member can post")),
    };
    route_fault.map_or(Ok(decision), Err)
}

fn decide_op(ask: &Ask, op: Op, target: Option<StoredPost>) -> Result<Decision, Refusal> {
    match op {
        Op::Join(join) => admission::join(ask, join),
        Op::Requests(paging) => admission::requests(ask, &paging),
        Op::Approve { did } => admission::approve(ask, did),
        Op::Deny { did } => admission::deny(ask, did),
        Op::Invite(terms) => invites::make(ask, terms, invites::code(Hash(rand::random()))),
        Op::Invites(paging) => invites::list(ask, &paging),
        Op::Revoke { id } => invites::revoke(ask, id),
        Op::Members(paging) => roster::list(ask, &paging),
        Op::Profile(profile) => roster::profile(ask, profile),
        Op::Role { did, role } => roster::role(ask, did, role),
        Op::Leave {} => roster::leave(ask),
        Op::MlsStatus {} => mls::status(ask),
        Op::MlsGet(get) => mls::get(ask, get),
        Op::MlsOffer { key_package } => mls::offer(ask, key_package),
        Op::MlsPut(part) => mls::put(ask, part),
        Op::MlsCommit(commit) => mls::commit(ask, commit),
        Op::Kick { did, ban } => moderation::kick(ask, did, ban.unwrap_or(false)),
        Op::Unban { did } => moderation::unban(ask, did),
        Op::Mute { did, seconds } => moderation::mute(ask, did, seconds),
        Op::Redact { seq } => moderation::redact(ask, seq.get(), target),
        Op::Route { route } => routes::set(ask, route),
        Op::RouteStatus {} => Ok(routes::status(ask.state, ask.me()?)),
        Op::Read(read) => Ok(Decision::answer(Answer::Seat(reading::seat(ask.state, ask.me()?, read.after)?))),
        Op::Configure(changes) => settings::configure(ask, changes),
        Op::Close {} => Ok(lifecycle::close(ask)),
        Op::Flows(_) | Op::MemoryGet { .. } | Op::MissionShow(_) | Op::MissionList(_) => Ok(reading::lookup(ask, op)),
        Op::MemoryPut(put) => memory::put(ask, put),
        Op::MissionCreate(create) => missions::create(ask, create, None),
        Op::MissionRequest(_)
        | Op::MissionClaim(_)
        | Op::MissionRenew(_)
        | Op::MissionComplete(_)
        | Op::MissionFail(_)
        | Op::MissionResume(_)
        | Op::MissionReview(_)
        | Op::MissionIntervene(_)
        | Op::MissionCancel(_) => missions::change(ask, op),
    }
}

impl Ask<'_> {
    fn by(&self) -> By {
        match &self.asker {
            Asker::Operator => By::Operator,
            Asker::Member(member) => By::Member(member.info.did),
            Asker::Stranger(did) => By::Member(*did),
        }
    }

    /// The operator can do all that an owner can.
    fn role(&self) -> Role {
        match &self.asker {
            Asker::Operator => Role::Owner,
            Asker::Member(member) => member.info.role,
            Asker::Stranger(_) => Role::Member,
        }
    }

    /// The asker, for what members do for themselves.
    fn me(&self) -> Result<&Member, Refusal> {
        if let Asker::Member(member) = &self.asker { Ok(member) } else { Err(rights::not_a_member()) }
    }

    /// The member whom an argument names.
    fn target(&self, did: Did) -> Result<&Member, Refusal> {
        let member = self.state.roster.get(did).map(Arc::as_ref);
        member.ok_or_else(|| Refusal::new(Reason::NotFound, "`did` is not a member of this room"))
    }

    /// A decision whose outcome is the number of its first entry.
    fn logged(&self, event: Event) -> Decision {
        Decision::outcome(Logged { seq: self.state.next_seq() }).event(event)
    }
}

impl Decision {
    fn answer(answer: Answer) -> Self {
        Self { effects: Effects::default(), answer, admits_uninvited: false, repeat: None, upload: None }
    }

    fn outcome(outcome: impl Serialize) -> Self {
        Self::answer(Answer::Outcome(json::raw(&outcome)))
    }

    fn done() -> Self {
        Self::outcome(json!({}))
    }

    fn event(mut self, event: Event) -> Self {
        self.effects.events.push(event);
        self
    }

    fn changes(mut self, changes: impl IntoIterator<Item = Change>) -> Self {
        self.effects.changes.extend(changes);
        self
    }

    fn and(mut self, effects: Effects) -> Self {
        self.effects.events.extend(effects.events);
        self.changes(effects.changes)
    }
}
