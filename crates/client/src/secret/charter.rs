//! What the encrypted group itself knows: who may read, in which role, and which invites are open.
//!
//! Every member works it out from the commits, and each commit names the hash of the result. The hub's roster has no say
//! in it, except that whoever the log says has gone loses their place.

use std::collections::{BTreeMap, HashSet};

use mls_rs::mls_rs_codec::{self, MlsDecode, MlsEncode, MlsSize};
use roomhub_protocol::Identity;
use roomhub_protocol::room::mls::MAX_MEMBERS;
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;

use super::fault::{Fault, encode, ensure};
use super::pass::{GrantId, Key, Pass, Pin, may_grant};

const MAX_INVITES: usize = 1000;
const MAX_INVITE_ID_BYTES: usize = 64;

#[derive(Debug, Clone, PartialEq, Eq, MlsSize, MlsEncode, MlsDecode)]
pub(super) struct Charter {
    pub(super) members: BTreeMap<Key, Pass>,
    pub(super) invites: BTreeMap<Key, Invite>,
    /// Set while anyone may join.
    pub(super) door: Option<OpenDoor>,
}

#[derive(Debug, Clone, PartialEq, Eq, MlsSize, MlsEncode, MlsDecode)]
pub(super) struct Invite {
    /// What the hub calls it.
    pub(super) id: String,
    pub(super) pass: Pass,
    pub(super) uses: u32,
    /// Epoch seconds.
    pub(super) expires_at: u64,
}

/// An invite without limits, whose secret is no secret.
#[derive(Debug, Clone, PartialEq, Eq, MlsSize, MlsEncode, MlsDecode)]
pub(super) struct OpenDoor {
    pub(super) seed: [u8; 32],
    pub(super) pass: Pass,
}

/// What a commit does to the charter.
#[derive(Debug, Clone, PartialEq, Eq, MlsSize, MlsEncode, MlsDecode)]
#[repr(u8)]
pub(super) enum Act {
    /// It only changes keys.
    Nothing = 0u8,
    /// The committer comes in by an invite or the open door.
    Enter(Pass) = 1u8,
    /// Lets someone in, or changes their role.
    Grant(Pass) = 2u8,
    Dismiss(Key) = 3u8,
    Invite(Invite) = 4u8,
    Revoke(Key) = 5u8,
    Open(OpenDoor) = 6u8,
    Shut = 7u8,
}

impl Charter {
    pub(super) fn founding(pin: &Pin) -> Self {
        Self { members: [(pin.founder.public_key(), Pass::default())].into(), invites: BTreeMap::new(), door: None }
    }

    pub(super) fn hash(&self) -> [u8; 32] {
        Hash::of(encode(self)).0
    }

    pub(super) fn role(&self, member: &Key) -> Option<Role> {
        self.members.get(member).map(Pass::role)
    }

    /// The grants that are in force.
    pub(super) fn grant_ids(&self) -> HashSet<GrantId> {
        let invites = self.invites.values().map(|invite| &invite.pass).chain(self.door.iter().map(|door| &door.pass));
        self.members.values().chain(invites).map(Pass::id).collect()
    }

    /// Checks every pass, as someone must who has not seen how it came about.
    pub(super) fn verify(&self, pin: &Pin) -> Result<(), Fault> {
        ensure(self.members.len() <= MAX_MEMBERS && self.invites.len() <= MAX_INVITES, "the charter is too large")?;
        let mut sound = HashSet::new();
        let members = self.members.iter().map(|(key, pass)| (*key, pass, false));
        let invites = self.invites.iter().map(|(key, invite)| (*key, &invite.pass, true));
        let door = self.door.iter().map(|door| (door.key(), &door.pass, true));
        members.chain(invites).chain(door).try_for_each(|(key, pass, is_invite)| {
            ensure(pass.holder(pin) == key && pass.is_invite() == is_invite, "a pass is somebody else's")?;
            pass.verify(pin, &mut sound)
        })
    }

    /// Ends a membership, and the invites that rested on it.
    pub(super) fn depart(&mut self, pin: &Pin, member: &Key) {
        if self.members.remove(member).is_some() {
            self.withdraw_invites(pin, member, Role::Member);
        }
    }

    /// Drops the invites of `maker` that they could not make as `role`.
    fn withdraw_invites(&mut self, pin: &Pin, maker: &Key, role: Role) {
        self.invites.retain(|_, invite| invite.pass.granter(pin) != *maker || may_grant(role, invite.pass.role()));
    }

    /// Does what `by` asks at `at` (epoch seconds), if they may. After a fault the charter is of no use.
    pub(super) fn apply(&mut self, pin: &Pin, by: &Key, at: u64, act: &Act) -> Result<(), Fault> {
        if let Act::Enter(pass) = act {
            return self.enter(pin, by, at, pass);
        }
        let own = self.members.get(by).ok_or("the committer is not a member of the group")?.clone();
        let need = |role| ensure(own.role() >= role, "the committer's role in the group does not allow it");
        // Only an admin's clock ends invites, or any member could end them all.
        if own.role() >= Role::Admin {
            self.invites.retain(|_, invite| invite.expires_at > at);
        }
        match act {
            Act::Nothing | Act::Enter(_) => {}
            Act::Grant(pass) => {
                pass.verify_from(pin, &own)?;
                let member = pass.holder(pin);
                need(if self.members.contains_key(&member) { Role::Owner } else { Role::Admin })?;
                self.withdraw_invites(pin, &member, pass.role());
                self.admit(member, pass)?;
            }
            Act::Dismiss(member) => {
                need(if self.role(member) > Some(Role::Member) { Role::Owner } else { Role::Admin })?;
                self.depart(pin, member);
            }
            Act::Invite(invite) => {
                invite.pass.verify_from(pin, &own)?;
                let is_sound = invite.pass.is_invite() && invite.uses > 0 && invite.id.len() <= MAX_INVITE_ID_BYTES;
                ensure(is_sound, "the invite is malformed")?;
                ensure(self.invites.len() < MAX_INVITES, "the group has 1,000 open invites; revoke some")?;
                self.invites.insert(invite.pass.holder(pin), invite.clone());
            }
            Act::Revoke(key) => need(Role::Admin).map(|()| _ = self.invites.remove(key))?,
            Act::Open(door) => {
                need(Role::Owner).and(door.pass.verify_from(pin, &own))?;
                let is_sound = door.pass.is_invite() && door.pass.holder(pin) == door.key();
                ensure(is_sound && door.pass.role() == Role::Member, "the open door is malformed")?;
                self.door = Some(door.clone());
            }
            Act::Shut => need(Role::Owner).map(|()| self.door = None)?,
        }
        Ok(())
    }

    fn enter(&mut self, pin: &Pin, by: &Key, at: u64, pass: &Pass) -> Result<(), Fault> {
        ensure(pass.holder(pin) == *by && !self.members.contains_key(by), "the pass is not a newcomer's own")?;
        let key = pass.granter(pin);
        match (self.invites.get_mut(&key), &self.door) {
            (Some(invite), _) if invite.expires_at > at => {
                pass.verify_from(pin, &invite.pass)?;
                invite.uses = invite.uses.saturating_sub(1);
                self.invites.retain(|_, invite| invite.uses > 0);
            }
            (_, Some(door)) => pass.verify_from(pin, &door.pass)?,
            _ => return Err("the invite is unknown to the group, spent or expired".into()),
        }
        self.admit(*by, pass)
    }

    fn admit(&mut self, member: Key, pass: &Pass) -> Result<(), Fault> {
        ensure(!pass.is_invite(), "an invite's pass admits nobody by itself")?;
        self.members.insert(member, pass.clone());
        ensure(self.members.len() <= MAX_MEMBERS, "the group has as many members as it may")
    }
}

impl OpenDoor {
    fn key(&self) -> Key {
        Identity::from_seed(self.seed).did().public_key()
    }
}
