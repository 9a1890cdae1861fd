//! Random operations against a model that is too simple to be wrong, with the room reloaded from a real store in
//! between. Roster, roles and log must agree throughout.

use std::collections::{BTreeMap, BTreeSet};
use std::num::{NonZeroU32, NonZeroU64};
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use roomhub_protocol::room::op::{Join, NewInvite, Op};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::{Admission, Role};
use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::{Did, Reason};
use serde_json::Value;

use super::{Action, Answer, Command, State, StoredPost};
use crate::fixtures::{NO_LIMITS, TestStore, did, new_room, post, sender};
use crate::store::Stretch;

const PEOPLE: u8 = 5;

#[derive(Debug, Clone, Copy)]
enum Act {
    Post,
    /// With the invite of this number, counted round those made so far.
    Join(Option<usize>),
    Leave,
    Invite(Role, u32),
    Approve(u8),
    Deny(u8),
    Kick(u8, bool),
    Unban(u8),
    Mute(u8, bool),
    Role(u8, Role),
    Redact(usize),
    Door(Admission),
}

#[derive(Debug, Clone, Copy)]
enum Step {
    Act(u8, Act),
    Commit,
    Reload,
}

#[derive(Clone)]
struct Model {
    roles: BTreeMap<u8, Role>,
    waiting: BTreeSet<u8>,
    banned: BTreeSet<u8>,
    muted: BTreeSet<u8>,
    /// Maker, role and uses left.
    invites: Vec<(u8, Role, u32)>,
    door: Admission,
    /// Each entry's kind and whom it is about.
    log: Vec<(&'static str, Option<u8>)>,
}

fn ensure(holds: bool, otherwise: Reason) -> Result<(), Reason> {
    holds.then_some(()).ok_or(otherwise)
}

impl Model {
    fn after(&self, who: u8, act: Act) -> Result<Self, Reason> {
        let mut next = self.clone();
        next.act(who, act)?;
        let owners = |model: &Self| model.roles.values().filter(|role| **role == Role::Owner).count();
        ensure(owners(&next) > 0 || owners(self) == 0 || self.roles.len() == 1, Reason::LastOwner)?;
        for (maker, role, uses) in &mut next.invites {
            let needed = if *role == Role::Member { Role::Admin } else { Role::Owner };
            *uses *= u32::from(next.roles.get(maker) >= Some(&needed));
        }
        Ok(next)
    }

    fn admit(&mut self, who: u8, role: Role) {
        self.waiting.remove(&who);
        self.roles.insert(who, role);
        self.log.push(("joined", Some(who)));
    }

    fn enter(&mut self, who: u8, invite: Option<usize>) -> Result<(), Reason> {
        ensure(!self.banned.contains(&who), Reason::Banned)?;
        match (invite, self.door) {
            (Some(number), _) => {
                let count = self.invites.len().max(1);
                let (_, role, uses) = self.invites.get_mut(number % count).ok_or(Reason::InviteInvalid)?;
                *uses = uses.checked_sub(1).ok_or(Reason::InviteInvalid)?;
                let role = *role;
                self.admit(who, role);
            }
            (None, Admission::Open) => self.admit(who, Role::Member),
            (None, Admission::Request) => drop(self.waiting.insert(who)),
            (None, Admission::Invite) => return Err(Reason::InviteInvalid),
        }
        Ok(())
    }

    fn act(&mut self, who: u8, act: Act) -> Result<(), Reason> {
        match act {
            Act::Join(_) if self.roles.contains_key(&who) => return Ok(()),
            Act::Join(invite) => return self.enter(who, invite),
            Act::Post if !self.roles.contains_key(&who) && self.door == Admission::Open => self.enter(who, None)?,
            _ => {}
        }
        let mine = *self.roles.get(&who).ok_or(Reason::NotAMember)?;
        let need = |role| ensure(mine >= role, Reason::Forbidden);
        let need_over = |role: Option<&Role>| need(if role > Some(&Role::Member) { Role::Owner } else { Role::Admin });
        let entry = match act {
            Act::Join(_) => unreachable!("handled above"),
            Act::Post => ensure(!self.muted.contains(&who), Reason::Muted).map(|()| ("post", Some(who)))?,
            Act::Leave => self.roles.remove(&who).map(|_| ("left", Some(who))).unwrap(),
            Act::Invite(role, uses) => return need_over(Some(&role)).map(|()| self.invites.push((who, role, uses))),
            Act::Approve(whom) | Act::Deny(whom) => {
                need(Role::Admin).and(ensure(self.waiting.remove(&whom), Reason::NotFound))?;
                if let Act::Approve(_) = act {
                    self.admit(whom, Role::Member);
                }
                return Ok(());
            }
            Act::Kick(whom, ban) => {
                let was = self.roles.remove(&whom);
                need_over(was.as_ref()).and(ensure(was.is_some() || ban, Reason::NotFound))?;
                self.waiting.remove(&whom);
                self.banned.extend(ban.then_some(whom));
                (if was.is_some() { "removed" } else { "banned" }, Some(whom))
            }
            Act::Unban(whom) => {
                need(Role::Admin).and(ensure(self.banned.remove(&whom), Reason::NotFound))?;
                ("unbanned", Some(whom))
            }
            Act::Mute(whom, on) => {
                let (role, was_muted) = (self.roles.get(&whom), self.muted.remove(&whom));
                need_over(role).and(ensure(role.is_some() || was_muted, Reason::NotFound))?;
                self.muted.extend(on.then_some(whom));
                ("muted", Some(whom))
            }
            Act::Role(whom, role) => {
                need(Role::Owner).and(ensure(self.roles.insert(whom, role).is_some(), Reason::NotFound))?;
                ("role", Some(whom))
            }
            Act::Redact(place) => {
                let place = place % self.log.len();
                let (kind, author) = std::mem::replace(&mut self.log[place], ("erased", None));
                ensure(kind == "post", Reason::NotFound).and(if author == Some(who) {
                    Ok(())
                } else {
                    need(Role::Admin)
                })?;
                ("redacted", author)
            }
            Act::Door(door) => {
                need(Role::Owner)?;
                self.door = door;
                ("configured", None)
            }
        };
        self.log.push(entry);
        Ok(())
    }
}

struct Real {
    store: TestStore,
    state: State,
    codes: Vec<String>,
    now: u64,
}

impl Real {
    async fn act(&mut self, who: u8, act: Act) -> Result<(), Reason> {
        let mut target = None;
        let op = match act {
            Act::Post => None,
            Act::Join(invite) => {
                let code =
                    |number: usize| self.codes.get(number % self.codes.len().max(1)).cloned().unwrap_or_default();
                Some(Op::Join(Join { invite: invite.map(code), ..Join::default() }))
            }
            Act::Leave => Some(Op::Leave {}),
            Act::Invite(role, uses) => {
                Some(Op::Invite(NewInvite { role: Some(role), uses: NonZeroU32::new(uses), ttl_seconds: None }))
            }
            Act::Approve(whom) => Some(Op::Approve { did: did(whom) }),
            Act::Deny(whom) => Some(Op::Deny { did: did(whom) }),
            Act::Kick(whom, ban) => Some(Op::Kick { did: did(whom), ban: Some(ban) }),
            Act::Unban(whom) => Some(Op::Unban { did: did(whom) }),
            Act::Mute(whom, on) => Some(Op::Mute { did: did(whom), seconds: u32::from(on) * 3600 }),
            Act::Role(whom, role) => Some(Op::Role { did: did(whom), role }),
            Act::Door(door) => Some(Op::Configure(Changes { join: Some(door), ..Changes::default() })),
            Act::Redact(place) => {
                // Only an acknowledged post's number can be known.
                self.commit().await;
                let seq = place as u64 % self.state.tip.seq + 1;
                target = self.store.line(self.state.room.did, seq).await.unwrap().as_deref().and_then(StoredPost::read);
                Some(Op::Redact { seq: NonZeroU64::new(seq).unwrap() })
            }
        };
        let action = op.map_or_else(|| post(did(who)), |op| Action::Op { op: Box::new(op), target, route_fault: None });
        self.now += 1;
        let answer = self.state.handle(Command::Signed(sender(did(who), self.now), action), self.now);
        if let Answer::Invited { code, .. } = answer.map_err(|refusal| refusal.reason)? {
            self.codes.push(code);
        }
        Ok(())
    }

    async fn commit(&mut self) {
        self.store.commit(Arc::new(self.state.take_write())).await.unwrap();
    }

    async fn reload(&mut self) {
        self.commit().await;
        let snapshot = self.store.load(self.state.room.did, self.now).await.unwrap().unwrap();
        let before = std::mem::replace(&mut self.state, State::new(snapshot, NO_LIMITS, Arc::default()));
        let after = &self.state;
        assert_eq!((&before.room, before.tip, &before.roster), (&after.room, after.tip, &after.roster));
        assert_eq!(
            (&before.requests, &before.invites, &before.sanctions),
            (&after.requests, &after.invites, &after.sanctions)
        );
    }

    /// The stored log, after checking its chain.
    async fn log(&self) -> Vec<(String, Option<Did>)> {
        let (room, tip) = (&self.state.room, self.state.tip);
        let Stretch::Entries { prev, entries } = self.store.stretch(room.key, room.did, 0, tip.seq).await.unwrap()
        else {
            panic!("the log is not there")
        };
        assert_eq!(prev, Hash::genesis(room.did));
        assert_eq!(entries.iter().fold(prev, |hash, (slot, _)| hash.link(slot.digest())), tip.hash);
        let describe = |line: &str| {
            let entry: Value = serde_json::from_str(line).unwrap();
            let who = entry["did"].as_str().or(entry["from"].as_str());
            (entry["kind"].as_str().unwrap().to_owned(), who.map(|did| did.parse().unwrap()))
        };
        entries.iter().map(|(slot, _)| slot.line().map_or(("erased".into(), None), describe)).collect()
    }
}

async fn run(steps: Vec<Step>) {
    let (store, now) = (TestStore::open().await, crate::clock::now_ms());
    let (write, room) = super::create(new_room(did(0)), NO_LIMITS, Arc::default(), now).unwrap();
    store.commit(Arc::new(write)).await.unwrap();
    let state = State::new(store.load(room.did, now).await.unwrap().unwrap(), NO_LIMITS, Arc::default());
    let mut real = Real { store, state, codes: Vec::new(), now };
    let (waiting, banned, muted, invites) = Default::default();
    let (roles, log) = ([(0, Role::Owner)].into(), vec![("created", None), ("joined", Some(0))]);
    let mut model = Model { roles, waiting, banned, muted, invites, door: Admission::Open, log };

    for step in steps.into_iter().chain([Step::Reload]) {
        match step {
            Step::Commit => real.commit().await,
            Step::Reload => real.reload().await,
            Step::Act(who, act) => {
                let expected = model.after(who, act).map(|next| model = next);
                assert_eq!(real.act(who, act).await, expected, "{step:?}");
            }
        }
        let roles: BTreeMap<_, _> =
            real.state.roster.joined_after(0).map(|member| (member.info.did, member.info.role)).collect();
        assert_eq!(roles, model.roles.iter().map(|(who, role)| (did(*who), *role)).collect());
        assert_eq!((real.state.tip.seq as usize, real.state.room.member_count), (model.log.len(), roles.len()));
    }
    let expected: Vec<_> = model.log.iter().map(|(kind, who)| (kind.to_string(), who.map(did))).collect();
    assert_eq!(real.log().await, expected);
}

fn any_step() -> impl Strategy<Value = Step> {
    let role = || prop::sample::select(&[Role::Member, Role::Admin, Role::Owner]);
    let door = prop::sample::select(&[Admission::Invite, Admission::Request, Admission::Open]);
    let act = prop_oneof![
        4 => Just(Act::Post),
        6 => prop::option::of(0..100usize).prop_map(Act::Join),
        1 => Just(Act::Leave),
        3 => (role(), 1..3u32).prop_map(|(role, uses)| Act::Invite(role, uses)),
        2 => (0..PEOPLE).prop_map(Act::Approve),
        1 => (0..PEOPLE).prop_map(Act::Deny),
        2 => (0..PEOPLE, any::<bool>()).prop_map(|(whom, ban)| Act::Kick(whom, ban)),
        2 => (0..PEOPLE).prop_map(Act::Unban),
        1 => (0..PEOPLE, any::<bool>()).prop_map(|(whom, on)| Act::Mute(whom, on)),
        3 => (0..PEOPLE, role()).prop_map(|(whom, role)| Act::Role(whom, role)),
        2 => (0..1000usize).prop_map(Act::Redact),
        2 => door.prop_map(Act::Door),
    ];
    prop_oneof![
        12 => (0..PEOPLE, act).prop_map(|(who, act)| Step::Act(who, act)),
        1 => Just(Step::Commit),
        1 => Just(Step::Reload),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 40, rng_seed: RngSeed::Fixed(2027), failure_persistence: None, ..ProptestConfig::default()
    })]

    #[test]
    fn a_room_agrees_with_its_model_across_reloads(steps in prop::collection::vec(any_step(), 50..250)) {
        actix::System::new().block_on(run(steps));
    }
}
