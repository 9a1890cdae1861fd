//! Gets the group to where a member wants it: read to the end, make the commit that is missing, and start again.
//!
//! A commit counts only once it is read back from the log. So losing a race, losing the hub's answer and being killed
//! all come to the same thing, and the next round sees what is still to do.

use std::time::Duration;

use mls_rs::MlsMessage;
use roomhub_protocol::room::mls::{self, Base64, File, PUT_BYTES, Put, Status};
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::outcome::Logged;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::{Did, Identity, Reason, Refusal};
use serde::de::IgnoredAny;

use super::charter::{Act, Invite, OpenDoor};
use super::epoch::{Epoch, Offer, Proposed};
use super::fault::{Fault, encode};
use super::pass::{Holder, Pass, Pin, may_grant};
use super::seat::Trouble;
use super::session::Session;
use super::snapshot::Snapshot;
use super::suite::Suite;
use crate::client::now;
use crate::{Breach, Error};

const MAX_ROUNDS: u32 = 64;
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// Each is a whole copy of the group, kept for a commit whose fate is unknown.
const MAX_PENDING: usize = 4;
/// A reader skips at most 1,024 of a sender's keys, and refused or redacted posts use keys up too.
const KEYS_AN_EPOCH: u32 = 1000;

/// What should hold.
pub(super) enum Intent {
    /// The member has a leaf.
    Enter,
    /// The epoch is fit to post under.
    Post,
    Approve(Did),
    Role(Did, Role),
    Invite {
        id: String,
        key: Did,
        role: Role,
        uses: u32,
        expires_at: u64,
    },
    Revoke(String),
    /// Whether anyone may join.
    Door(bool),
}

/// The attempts of a member who races with others.
#[derive(Default)]
pub(super) struct Rounds(u32);

impl Rounds {
    /// Waits a random while, so that those who lost together do not meet again.
    pub(super) async fn lost(&mut self) -> Result<(), Error> {
        self.count()?;
        let ceiling = (Duration::from_millis(5) * 2_u32.pow(self.0.min(10))).min(LONGEST_PAUSE);
        tokio::time::sleep(ceiling.mul_f64(rand::random())).await;
        Ok(())
    }

    fn count(&mut self) -> Result<(), Error> {
        self.0 += 1;
        if self.0 > MAX_ROUNDS {
            let refusal = Refusal::new(Reason::StaleEpoch, "the room's keys keep changing; try again in a moment");
            return Err(refusal.retry_in(LONGEST_PAUSE).into());
        }
        Ok(())
    }
}

/// What a round comes to.
pub(super) enum Step {
    Done,
    /// With the commit that it follows.
    Commit(Box<Proposed>, u64),
    /// The group moved on meanwhile.
    Again,
}

/// The group, unlike the hub, does not allow it.
pub(super) fn not_allowed(why: impl std::fmt::Display) -> Error {
    Refusal::new(Reason::Forbidden, format!("the encrypted group does not allow this: {why}")).into()
}

fn untrusted(fault: Fault) -> Error {
    Breach::Group(fault.to_string()).into()
}

impl Session {
    /// Returns once `intent` holds at the end of the log.
    pub(super) async fn achieve(&mut self, intent: &Intent) -> Result<(), Error> {
        let mut rounds = Rounds::default();
        loop {
            self.catch_up().await?;
            let step = if self.seat.must_enter() { self.way_in().await? } else { self.way_to(intent).await? };
            let is_taken = match step {
                Step::Done => return Ok(()),
                Step::Commit(proposed, base) => self.submit(*proposed, base).await?,
                Step::Again => false,
            };
            if is_taken { rounds.count()? } else { rounds.lost().await? }
        }
    }

    pub(super) fn epoch(&self) -> Result<&Epoch, Error> {
        self.seat.epoch.as_ref().ok_or(Error::NotAdmitted)
    }

    pub(super) async fn way_to(&self, intent: &Intent) -> Result<Step, Error> {
        let (epoch, facts) = (self.epoch()?, &self.seat.facts);
        let (charter, after, me) = (&epoch.charter, facts.cursor.seq(), &*self.room.client.identity);
        let own = charter.members.get(&me.did().public_key()).ok_or(Error::NotAdmitted)?;
        let grant = |holder, role| own.grant(&epoch.suite.pin, me, holder, role, after);
        let role_of = |did: &Did| charter.role(&did.public_key());
        // Whoever has lost the rank to finish a removal must still be able to post.
        let may_dismiss = |did: &Did| role_of(did).is_some_and(|role| may_grant(own.role(), role));
        let is_worn = || facts.is_spent || facts.is_welcomed || facts.keys_used >= KEYS_AN_EPOCH || epoch.is_tainted();

        let act = match intent {
            Intent::Post if let Some(did) = facts.dismissing.union(&facts.revived).find(|did| may_dismiss(did)) => {
                Act::Dismiss(did.public_key())
            }
            Intent::Post if let Some(did) = facts.revived.first() => {
                return Err(not_allowed(format_args!(
                    "{did} had gone, and a restore has put them back; have an admin remove them"
                )));
            }
            Intent::Post if is_worn() => Act::Nothing,
            Intent::Approve(did) if role_of(did).is_none() => Act::Grant(grant(Holder::Member(*did), Role::Member)),
            Intent::Role(did, role) if role_of(did).is_some_and(|now| now != *role) => {
                Act::Grant(grant(Holder::Member(*did), *role))
            }
            Intent::Invite { id, key, role, uses, expires_at } if !charter.invites.contains_key(&key.public_key()) => {
                let pass = grant(Holder::Invite(*key), *role);
                Act::Invite(Invite { id: id.clone(), pass, uses: *uses, expires_at: *expires_at })
            }
            Intent::Revoke(id) if let Some((key, _)) = charter.invites.iter().find(|(_, invite)| invite.id == *id) => {
                Act::Revoke(*key)
            }
            Intent::Door(true) if charter.door.is_none() => {
                let key = Identity::generate();
                Act::Open(OpenDoor { seed: *key.seed(), pass: grant(Holder::Invite(key.did()), Role::Member) })
            }
            Intent::Door(false) if charter.door.is_some() => Act::Shut,
            _ => return Ok(Step::Done),
        };
        let key_package = match intent {
            Intent::Approve(did) => MlsMessage::from_bytes(&self.download(File::Offer, Some(*did)).await?.1).ok(),
            _ => None,
        };
        // Without a key package that is theirs, the newcomer gets the right to enter by themselves.
        let welcoming = key_package.and_then(|offered| epoch.propose(after, act.clone(), Some(offered)).ok());
        let proposed = welcoming.map_or_else(|| epoch.propose(after, act, None), Ok).map_err(not_allowed)?;
        Ok(Step::Commit(proposed.into(), facts.base))
    }

    async fn way_in(&mut self) -> Result<Step, Error> {
        match self.way_into_hubs_group().await {
            // The commit that the others seemed to follow leads nowhere, so this member's epoch is the one to mend.
            Err(Error::Untrusted(Breach::Group(_)) | Error::NotAdmitted)
                if self.seat.facts.trouble == Some(Trouble::OutOfStep) =>
            {
                (self.seat.facts.trouble, self.seat.facts.is_spent, self.is_unsaved) = (None, true, true);
                Ok(Step::Again)
            }
            step => step,
        }
    }

    async fn way_into_hubs_group(&mut self) -> Result<Step, Error> {
        let status: Status = self.ask_hub(&Op::MlsStatus {}).await?;
        let Some(founder) = self.seat.facts.founder.or(status.founder).filter(|_| status.commit > 0) else {
            return self.found(&status);
        };
        let (commit, bytes) = self.download(File::Snapshot, None).await?;
        if self.seat.facts.cursor.seq() < status.barrier {
            // One of the commits that are still unread may be this member's own, or hold their welcome.
            self.read_at_least = status.barrier;
            self.catch_up().await?;
        }
        if commit != status.commit || !self.seat.must_enter() {
            return Ok(Step::Again);
        }

        let (me, pin) = (self.room.me(), Pin { room: self.room.address.did, founder });
        let suite = Suite::new(&self.room.client.identity, pin);
        let mut snapshot = Snapshot::read(&suite, &bytes).map_err(untrusted)?;
        status.departed.iter().for_each(|did| snapshot.charter.depart(&pin, &did.public_key()));
        self.seat.bring_up_to_date(&pin, &mut snapshot);
        if snapshot.charter.members.is_empty() {
            return self.found(&status);
        }
        self.seat.vet(&pin, &snapshot).map_err(untrusted)?;

        let act = match self.entry_pass(&pin, &snapshot, status.barrier) {
            _ if snapshot.charter.members.contains_key(&me.public_key()) => Act::Nothing,
            Some(pass) => Act::Enter(pass),
            None => return self.leave_offer(founder).await.and(Err(Error::NotAdmitted)),
        };
        let proposed = Epoch::enter(suite, snapshot, &me.public_key(), status.barrier, act).map_err(untrusted)?;
        Ok(Step::Commit(proposed.into(), status.commit))
    }

    /// The pass that the member's invite or an open door gives them.
    fn entry_pass(&self, pin: &Pin, Snapshot { charter, .. }: &Snapshot, after: u64) -> Option<Pass> {
        let invited = self.seat.facts.invite.map(|seed| Identity::from_seed(seed.0)).and_then(|key| {
            let invite = charter.invites.get(&key.did().public_key())?;
            (invite.expires_at > now() as u64).then_some((key, &invite.pass))
        });
        let (key, pass) = invited.or(charter.door.as_ref().map(|door| (Identity::from_seed(door.seed), &door.pass)))?;
        Some(pass.grant(pin, &key, Holder::Member(self.room.me()), pass.role(), after))
    }

    /// The hub says that nobody holds the room's keys. That ends no group which a link or earlier reading has pinned.
    fn found(&self, status: &Status) -> Result<Step, Error> {
        let (facts, me) = (&self.seat.facts, self.room.me());
        if facts.invite.is_some() || facts.founder.is_some_and(|founder| founder != me) || self.seat.epoch.is_some() {
            return Err(untrusted("the hub says that it has no members".into()));
        }
        let suite = Suite::new(&self.room.client.identity, Pin { room: self.room.address.did, founder: me });
        Ok(Step::Commit(Epoch::found(suite, status.barrier.max(facts.cursor.seq())).map_err(not_allowed)?.into(), 0))
    }

    /// Leaves a key package, so that the member reads from the moment of their approval.
    pub(super) async fn leave_offer(&mut self, founder: Did) -> Result<(), Error> {
        self.seat.facts.founder = Some(founder);
        let offer = match (self.seat.offer.take(), self.seat.suite(self.reader())) {
            (Some(offer), _) => offer,
            (None, suite) => Offer::new(&suite.ok_or(Error::NotAdmitted)?).map_err(not_allowed)?,
        };
        let key_package = Base64(encode(&offer.message));
        self.seat.offer = Some(offer);
        self.save()?;
        self.ask_hub::<IgnoredAny>(&Op::MlsOffer { key_package }).await.map(drop)
    }

    /// Sends a commit, and says whether the hub took it.
    async fn submit(&mut self, Proposed { commit, welcome, next }: Proposed, base: u64) -> Result<bool, Error> {
        let (after, founder, digest) = (next.after, next.suite.pin.founder, Hash::of(&commit));
        let snapshot = Snapshot::write(&next.group, &next.charter, after).map_err(not_allowed)?;
        let (welcomed, welcome) = welcome.unzip();
        let welcome = welcome.unwrap_or_default();
        let upload = [&commit[..], &welcome, &snapshot].concat();
        let part = |offset: usize| {
            let data = Base64(upload[offset..upload.len().min(offset + PUT_BYTES)].into());
            Put { after, offset: offset as u32, data }
        };
        // The last part shares its message with the commit's other arguments.
        let last_offset = (upload.len() - 1) / PUT_BYTES * PUT_BYTES;
        let ending = Op::MlsCommit(mls::Commit {
            last: part(last_offset),
            digest: Hash::of(&upload),
            commit_bytes: commit.len() as u32,
            base,
            founder,
            welcome: welcomed.map(|did| mls::Welcome { did, bytes: welcome.len() as u32 }),
        });

        let sent = async {
            for offset in (0..last_offset).step_by(PUT_BYTES) {
                self.ask_hub::<IgnoredAny>(&Op::MlsPut(part(offset))).await?;
            }
            let pending = &mut self.seat.pending;
            pending.drain(..(pending.len() + 1).saturating_sub(MAX_PENDING));
            pending.push((digest, next));
            self.save()?;
            self.ask_hub::<Logged>(&ending).await
        };
        let error = match sent.await {
            Ok(Logged { seq }) => {
                self.read_at_least = seq;
                return Ok(true);
            }
            Err(error) => error,
        };
        if matches!(error, Error::Refused(_)) {
            self.seat.pending.retain(|(pending, _)| *pending != digest);
            self.is_unsaved = true;
        }
        match error.reason() {
            _ if self.is_outdated_by(&error) => Ok(false),
            Some(Reason::NotFound) => Ok(false),
            Some(Reason::Forbidden) if base == 0 => Err(Error::NotAdmitted),
            _ => Err(error),
        }
    }

    /// Whether `error` says that there is more to read first.
    pub(super) fn is_outdated_by(&mut self, error: &Error) -> bool {
        let Error::Refused(refusal @ Refusal { reason: Reason::StaleEpoch, .. }) = error else { return false };
        self.read_at_least = refusal.data.get("barrier").and_then(|seq| seq.as_u64()).unwrap_or_default();
        true
    }
}
