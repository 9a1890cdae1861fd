//! Making, listing, spending and withdrawing invites.

use std::num::NonZeroU32;
use std::ops::Bound;

use roomhub_protocol::room::invite::DEFAULT_TTL_SECONDS;
use roomhub_protocol::room::op::{NewInvite, Paging};
use roomhub_protocol::room::outcome::{InviteInfo, List};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::{Reason, Refusal};

use strum::VariantArray as _;

use super::{Ask, Decision};
use crate::room::Answer;
use crate::store::{Change, Invite, Member};

/// An awake room holds its invites in memory.
const MAX_INVITES: usize = 100_000;

/// Whether someone whose role is `maker` may invite a guest as `role`.
fn may_invite(maker: Role, role: Role) -> bool {
    maker == Role::Owner || (maker == Role::Admin && role == Role::Member)
}

/// An invite is found by its code without a second index. The id gives nothing of the code away.
fn id_of(code_hash: Hash) -> String {
    hex::encode(&code_hash.0[..8])
}

/// The code that a random `seed` stands for. It gives nothing of the seed away.
pub(crate) fn code(seed: Hash) -> String {
    hex::encode(&seed.link(Hash::of("invite")).0[..24])
}

pub(super) fn make(ask: &Ask, terms: NewInvite, code: String) -> Result<Decision, Refusal> {
    let role = terms.role.unwrap_or(Role::Member);
    if !may_invite(ask.role(), role) {
        return Err(Refusal::new(Reason::Forbidden, "only an owner may invite an admin or an owner"));
    }
    if ask.state.invites.len() >= MAX_INVITES {
        return Err(Refusal::new(Reason::RoomFull, "this room has too many open invites; revoke some"));
    }

    let (code_hash, ttl) = (Hash::of(&code), terms.ttl_seconds.map_or(DEFAULT_TTL_SECONDS, NonZeroU32::get));
    let info = InviteInfo {
        id: id_of(code_hash),
        role,
        uses: terms.uses.map_or(1, NonZeroU32::get),
        expires_at: ask.now.div_ceil(1000) + u64::from(ttl),
        by: ask.by(),
    };
    let answer = Answer::Invited { id: info.id.clone(), code };
    Ok(Decision::answer(answer).changes([Change::PutInvite(Invite { info, code_hash })]))
}

fn is_live(invite: &Invite, now: u64) -> bool {
    invite.info.expires_at > now / 1000
}

/// The role that `code` grants, and the change that spends one use of it.
pub(super) fn redeem(ask: &Ask, code: &str) -> Result<(Role, Change), Refusal> {
    let code_hash = Hash::of(code);
    let invite = ask.state.invites.get(&id_of(code_hash));
    let Some(invite) = invite.filter(|invite| invite.code_hash == code_hash && is_live(invite, ask.now)) else {
        return Err(Refusal::new(Reason::InviteInvalid, "this invite is unknown, spent or expired; ask for a new one"));
    };
    let spent = match invite.info.uses - 1 {
        0 => Change::RemoveInvite(invite.info.id.clone()),
        uses => Change::PutInvite(Invite { info: InviteInfo { uses, ..invite.info.clone() }, code_hash }),
    };
    Ok((invite.info.role, spent))
}

pub(super) fn list(ask: &Ask, paging: &Paging) -> Result<Decision, Refusal> {
    let start = paging.after::<String>()?.map_or(Bound::Unbounded, Bound::Excluded);
    let live = ask.state.invites.range((start, Bound::Unbounded)).filter(|(_, invite)| is_live(invite, ask.now));
    Ok(Decision::outcome(List::take(live.map(|(id, invite)| (id, &invite.info)), paging.size())))
}

pub(super) fn revoke(ask: &Ask, id: String) -> Result<Decision, Refusal> {
    if !ask.state.invites.contains_key(&id) {
        return Err(Refusal::new(Reason::NotFound, "`id` is not an open invite of this room"));
    }
    Ok(Decision::done().changes([Change::RemoveInvite(id)]))
}

/// Withdraws the invites of `maker` that they could not make as `new_role`.
pub(super) fn withdraw_beyond(maker: &Member, new_role: Role) -> Vec<Change> {
    let lost =
        Role::VARIANTS.iter().filter(|role| may_invite(maker.info.role, **role) && !may_invite(new_role, **role));
    lost.map(|role| Change::WithdrawInvites(maker.info.did, *role)).collect()
}
