//! Why someone may read a room: a chain of signed grants that starts at the group's founder.
//!
//! A newcomer has seen none of the group's history, and the hub could make up a whole group. It cannot make up a chain.

use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use mls_rs::mls_rs_codec::{self, MlsDecode, MlsEncode, MlsSize};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::{Did, Identity};

use super::fault::{Fault, encode, ensure};

const MAX_GRANTS: usize = 64;
const ROLES: [Role; 3] = [Role::Member, Role::Admin, Role::Owner];

/// The Ed25519 public key of a member or an invite.
pub(super) type Key = [u8; 32];
/// Tells a grant from every other.
pub(super) type GrantId = [u8; 16];
/// Stands for the founder's own right, which nobody grants.
const FOUNDING: GrantId = [0; 16];

/// Which group is meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Pin {
    pub(super) room: Did,
    pub(super) founder: Did,
}

impl Pin {
    pub(super) fn group_id(&self) -> [u8; 32] {
        Hash::of(format!("roomhub/group/1:{}:{}", self.room, self.founder)).0
    }
}

#[derive(Debug, Clone, PartialEq, Eq, MlsSize, MlsEncode, MlsDecode)]
struct Terms {
    to: Key,
    /// An invite's key reads nothing, and only hands its role on.
    is_invite: bool,
    role: u8,
    /// The log's length at the time, so that a second admission is another grant.
    after: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, MlsSize, MlsEncode, MlsDecode)]
struct Grant {
    terms: Terms,
    sig: [u8; 64],
}

/// Each grant is signed by whoever got the one before. The founder's pass is empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, MlsSize, MlsEncode, MlsDecode)]
pub(super) struct Pass {
    grants: Vec<Grant>,
}

/// Who is to hold a pass.
#[derive(Debug, Clone, Copy)]
pub(super) enum Holder {
    Member(Did),
    Invite(Did),
}

impl Pass {
    /// The pass that `signer`, who holds this one, gives to `holder`.
    pub(super) fn grant(&self, pin: &Pin, signer: &Identity, holder: Holder, role: Role, after: u64) -> Self {
        let (Holder::Member(to) | Holder::Invite(to)) = holder;
        let terms =
            Terms { to: to.public_key(), is_invite: matches!(holder, Holder::Invite(_)), role: role as u8, after };
        let mut sig = [0; 64];
        let signed = signer.sign(&payload(pin, self.grants.last(), &terms));
        BASE64_STANDARD.decode_slice(signed, &mut sig).expect("a signature has 64 bytes");
        Self { grants: [&self.grants[..], &[Grant { terms, sig }]].concat() }
    }

    pub(super) fn holder(&self, pin: &Pin) -> Key {
        self.grants.last().map_or_else(|| pin.founder.public_key(), |grant| grant.terms.to)
    }

    /// Who signed the last grant.
    pub(super) fn granter(&self, pin: &Pin) -> Key {
        let before = self.grants.iter().nth_back(1);
        before.map_or_else(|| pin.founder.public_key(), |grant| grant.terms.to)
    }

    pub(super) fn role(&self) -> Role {
        role_of(self.grants.last())
    }

    pub(super) fn is_invite(&self) -> bool {
        self.grants.last().is_some_and(|grant| grant.terms.is_invite)
    }

    pub(super) fn id(&self) -> GrantId {
        self.ids().next().unwrap_or(FOUNDING)
    }

    /// From the holder's grant back to the founding.
    fn ids(&self) -> impl Iterator<Item = GrantId> {
        let id = |grant: &Grant| *grant.sig.first_chunk().expect("a signature is longer than an id");
        self.grants.iter().rev().map(id).chain([FOUNDING])
    }

    /// Whether this is one of the grants in `live`, or may have come from one at entry `since` or later. An earlier
    /// grant that is not among them has ended, though its holder can still sign. An invite's holder needs no date.
    pub(super) fn rests_on(&self, live: &HashSet<GrantId>, ended: &HashSet<GrantId>, since: u64) -> bool {
        let Some(hops) = self.ids().position(|id| live.contains(&id)) else { return false };
        let (known, later) = self.grants.split_at(self.grants.len() - hops);
        let is_invited = known.last().is_some_and(|grant| grant.terms.is_invite);
        let is_new = later.first().is_none_or(|grant| is_invited || grant.terms.after >= since);
        is_new && !self.ids().take(hops).any(|id| ended.contains(&id))
    }

    /// Checks that the holder of `parent`, which is known to be sound, granted this.
    pub(super) fn verify_from(&self, pin: &Pin, parent: &Self) -> Result<(), Fault> {
        let last = self.grants.split_last().filter(|(_, before)| *before == parent.grants);
        let (grant, _) = last.ok_or("the pass does not come from whom it should")?;
        ensure(self.grants.len() <= MAX_GRANTS, "the right to admit has gone through too many hands")?;
        verify(pin, parent.grants.last(), grant, &mut HashSet::new())
    }

    /// Checks the whole chain. Passes share their first grants, and `sound` remembers those.
    pub(super) fn verify(&self, pin: &Pin, sound: &mut HashSet<Hash>) -> Result<(), Fault> {
        ensure(self.grants.len() <= MAX_GRANTS, "a pass is too long")?;
        let before = [None].into_iter().chain(self.grants.iter().map(Some));
        before.zip(&self.grants).try_for_each(|(before, grant)| verify(pin, before, grant, sound))
    }
}

/// Whether a member who has `role` may let someone in as `granted`.
pub(super) fn may_grant(role: Role, granted: Role) -> bool {
    role == Role::Owner || (role == Role::Admin && granted == Role::Member)
}

fn role_of(grant: Option<&Grant>) -> Role {
    grant.map_or(Role::Owner, |grant| ROLES.get(usize::from(grant.terms.role)).copied().unwrap_or(Role::Member))
}

fn verify(pin: &Pin, before: Option<&Grant>, grant: &Grant, sound: &mut HashSet<Hash>) -> Result<(), Fault> {
    let (role, granted) = (role_of(before), role_of(Some(grant)));
    let is_allowed = match before {
        Some(before) if before.terms.is_invite => granted == role && !grant.terms.is_invite,
        _ => may_grant(role, granted),
    };
    ensure(is_allowed, "a pass grants more than its signer may")?;

    let payload = payload(pin, before, &grant.terms);
    let fingerprint = Hash::of([&payload[..], &grant.sig].concat());
    if !sound.contains(&fingerprint) {
        let signer = before.map_or(pin.founder, |before| Did::from_public_key(&before.terms.to));
        ensure(signer.verifies(&payload, &BASE64_STANDARD.encode(grant.sig)), "a pass does not lead to the founder")?;
        sound.insert(fingerprint);
    }
    Ok(())
}

fn payload(pin: &Pin, before: Option<&Grant>, terms: &Terms) -> Vec<u8> {
    let before = before.map_or([0; 64], |before| before.sig);
    [b"roomhub/grant/1", &pin.group_id()[..], &before, &encode(terms)].concat()
}
