//! Keeping order: removing, banning and muting members, and erasing posts.

use roomhub_protocol::room::entry::{By, Event};
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::{Did, Reason, Refusal};

use super::{Ask, Decision, mls, roster};
use crate::room::StoredPost;
use crate::store::{Change, Member, Sanction};

/// An awake room holds its bans and mutes in memory.
const MAX_SANCTIONS: usize = 1_000_000;

fn outrank(ask: &Ask, member: &Member) -> Result<(), Refusal> {
    if ask.role() < Role::Owner && member.info.role > Role::Member {
        return Err(Refusal::new(Reason::Forbidden, "only an owner may do this to an admin or an owner"));
    }
    Ok(())
}

fn sanction(ask: &Ask, did: Did, sanction: Sanction) -> Result<Change, Refusal> {
    if !sanction.is_in_force(ask.now) {
        return Ok(Change::RemoveSanction(did));
    }
    if ask.state.sanctions.len() >= MAX_SANCTIONS && !ask.state.sanctions.contains_key(&did) {
        return Err(Refusal::new(Reason::RoomFull, "this room has too many bans and mutes; lift some"));
    }
    Ok(Change::PutSanction(did, sanction))
}

pub(super) fn kick(ask: &Ask, did: Did, ban: bool) -> Result<Decision, Refusal> {
    let decision = match ask.target(did) {
        Ok(member) => {
            outrank(ask, member)?;
            roster::depart(ask, member, Event::Removed { did, by: ask.by(), banned: ban })?
        }
        // Leaving first must not be a way around a ban.
        Err(_) if ban => ask
            .logged(Event::Banned { did, by: ask.by() })
            .changes([Change::RemoveRequest(did)])
            .changes(mls::forget(ask.state, did)),
        Err(refusal) => return Err(refusal),
    };
    let banned = Sanction { banned: true, ..ask.state.sanction(did) };
    Ok(decision.changes(ban.then(|| sanction(ask, did, banned)).transpose()?))
}

pub(super) fn unban(ask: &Ask, did: Did) -> Result<Decision, Refusal> {
    let current = ask.state.sanction(did);
    if !current.banned {
        return Err(Refusal::new(Reason::NotFound, "`did` is not banned from this room"));
    }
    let lifted = sanction(ask, did, Sanction { banned: false, ..current })?;
    Ok(ask.logged(Event::Unbanned { did, by: ask.by() }).changes([lifted]))
}

pub(super) fn mute(ask: &Ask, did: Did, seconds: u32) -> Result<Decision, Refusal> {
    let current = ask.state.sanction(did);
    match ask.target(did) {
        Ok(member) => outrank(ask, member)?,
        Err(_) if current.muted_until > ask.now => {}
        Err(refusal) => return Err(refusal),
    }
    let muted_until = ask.now + u64::from(seconds) * 1000;
    let event = Event::Muted { did, by: ask.by(), until: muted_until.div_ceil(1000) };
    Ok(ask.logged(event).changes([sanction(ask, did, Sanction { muted_until, ..current })?]))
}

pub(super) fn redact(ask: &Ask, seq: u64, target: Option<StoredPost>) -> Result<Decision, Refusal> {
    let is_still_there = seq >= ask.state.room.first_seq && !ask.state.redacted.contains(&seq);
    let Some(StoredPost { author, digest, turn }) = target.filter(|_| is_still_there) else {
        return Err(Refusal::new(Reason::NotFound, "`seq` is not a post, or it is already redacted or pruned"));
    };
    if ask.role() < Role::Admin && ask.by() != By::Member(author) {
        return Err(Refusal::new(Reason::Forbidden, "only its author or an admin may redact a post"));
    }
    let (turn, turn_record) = turn.map(|turn| (turn.0, Box::new(turn.1))).unzip();
    let event = Event::Redacted { did: author, by: ask.by(), target: seq, turn, turn_record };
    Ok(ask.logged(event).changes([Change::Redact { seq, digest }]))
}
