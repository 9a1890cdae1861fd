//! A member-only room's part in its members' group: it puts their commits in one order, and keeps what a newcomer needs.
//!
//! The room reads none of it. So it takes a commit or a post from any member who has seen the last commit and the last
//! departure, and the members step over what turns out to be bad.

use std::sync::Arc;

use roomhub_protocol::room::entry::Event;
use roomhub_protocol::room::mls::{self, Base64, Commit, File, Get, Put, Status};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::{Confidentiality, Role};
use roomhub_protocol::{Did, Reason, Refusal};

use super::{Ask, Asker, Decision, rights};
use crate::room::uploads::{Step, upload_lost};
use crate::room::{Answer, State};
use crate::store::{Change, FileName, Member, MlsFile};

pub(super) fn is_member_only(state: &State) -> bool {
    state.room.policy.confidentiality == Confidentiality::MemberOnly
}

/// Who asks, in a room that has such operations.
fn asker(ask: &Ask) -> Result<Did, Refusal> {
    match &ask.asker {
        _ if !is_member_only(ask.state) => {
            Err(Refusal::new(Reason::Forbidden, "this room is not member-only, so it carries no MLS messages"))
        }
        Asker::Member(member) => Ok(member.info.did),
        Asker::Stranger(did) => Ok(*did),
        Asker::Operator => Err(rights::not_a_member()),
    }
}

/// Compare and set: of two who have read equally far, the second is refused once the first has committed.
fn check_up_to_date(state: &State, after: u64) -> Result<(), Refusal> {
    if after < state.mls.barrier {
        let detail = "the room's keys or members have changed; read the log to its end and encrypt again";
        return Err(Refusal::new(Reason::StaleEpoch, detail).with("barrier", state.mls.barrier));
    }
    Ok(())
}

/// `sealed_after` is how far the post's author had read, if it is a ciphertext.
pub(super) fn check_post(state: &State, sealed_after: Option<u64>) -> Result<(), Refusal> {
    if !is_member_only(state) {
        return Ok(());
    }
    let detail =
        "this room is member-only, and takes no plaintext; post with a client that encrypts, as `roomhub` does";
    check_up_to_date(state, sealed_after.ok_or_else(|| Refusal::new(Reason::PlaintextRefused, detail))?)
}

pub(super) fn status(ask: &Ask) -> Result<Decision, Refusal> {
    asker(ask)?;
    Ok(match ask.asker {
        Asker::Stranger(_) => Decision::outcome(Status { founder: ask.state.mls.founder, ..Status::default() }),
        _ => Decision::outcome(&ask.state.mls),
    })
}

pub(super) fn get(ask: &Ask, Get { file, did, offset }: Get) -> Result<Decision, Refusal> {
    let me = asker(ask)?;
    let name = match file {
        File::Snapshot => FileName::Snapshot,
        File::Welcome => FileName::Welcome(me),
        File::Offer => FileName::Offer(newcomer(ask, did.unwrap_or(me))?),
    };
    Ok(Decision::answer(Answer::MlsPart { room: ask.state.room.key, name, offset }))
}

/// A member whom the asker may give keys to.
fn newcomer(ask: &Ask, did: Did) -> Result<Did, Refusal> {
    if ask.role() < Role::Admin {
        return Err(Refusal::new(Reason::Forbidden, "only an admin of the room may let a reader in"));
    }
    ask.target(did).map(|_| did)
}

pub(super) fn offer(ask: &Ask, key_package: Base64) -> Result<Decision, Refusal> {
    let name = FileName::Offer(asker(ask)?);
    if key_package.0.len() > mls::MAX_OFFER_BYTES {
        let detail = format!("`key_package`: expected at most {} bytes", mls::MAX_OFFER_BYTES);
        return Err(Refusal::new(Reason::InvalidParams, detail));
    }
    Ok(Decision::done().changes([Change::PutMlsFile(MlsFile { name, commit: 0, data: Arc::new(key_package) })]))
}

pub(super) fn put(ask: &Ask, part: Put) -> Result<Decision, Refusal> {
    let me = asker(ask)?;
    check_up_to_date(ask.state, part.after)?;
    Ok(Decision { upload: Some(ask.state.uploads.reserve(me, part)?), ..Decision::done() })
}

/// The entry, the snapshot and the welcome are one write, so nobody is welcomed to an epoch that the log lacks.
pub(super) fn commit(ask: &Ask, commit: Commit) -> Result<Decision, Refusal> {
    let (me, seq) = (asker(ask)?, ask.state.next_seq());
    let Commit { last, digest, commit_bytes, base, founder, welcome } = commit;
    if base == 0 && ask.role() < Role::Owner {
        return Err(Refusal::new(Reason::Forbidden, "only an owner of the room may found its group"));
    }
    check_up_to_date(ask.state, last.after)?;
    let welcomed = welcome.map(|welcome| newcomer(ask, welcome.did)).transpose()?;
    let upload = [ask.state.uploads.before(me, &last)?, &last.data.0].concat();
    if Hash::of(&upload) != digest {
        return Err(upload_lost());
    }
    let invalid = || {
        let most = mls::MAX_COMMIT_BYTES;
        Refusal::new(
            Reason::InvalidParams,
            format!("expected a commit of at most {most} bytes, and a snapshot after it"),
        )
    };
    let (data, rest) = upload.split_at_checked(commit_bytes as usize).ok_or_else(invalid)?;
    let snapshot = rest.get(welcome.map_or(0, |welcome| welcome.bytes as usize)..).unwrap_or_default();
    if data.len() > mls::MAX_COMMIT_BYTES || snapshot.is_empty() {
        return Err(invalid());
    }

    let file = |name, data: &[u8]| Change::PutMlsFile(MlsFile { name, commit: seq, data: Base64(data.into()).into() });
    // Those who come without a link take this founder on trust, so it is not for any member to change.
    let founder = ask.state.mls.founder.filter(|_| ask.role() < Role::Owner).or(Some(founder));
    let status = Status { founder, commit: seq, barrier: seq, departed: Vec::new() };
    let decision = ask
        .logged(Event::Commit { by: me, base, welcome: welcomed, data: Base64(data.into()) })
        .changes([Change::SaveMlsStatus(status), file(FileName::Snapshot, snapshot), Change::RemoveMlsFiles(me)])
        .changes(
            welcomed.into_iter().flat_map(|did| [Change::RemoveMlsFiles(did), file(FileName::Welcome(did), rest)]),
        );
    Ok(Decision { upload: Some(Step::DropAll), ..decision })
}

/// What follows when the next entry ends `member`'s membership.
pub(super) fn departure(state: &State, member: &Member) -> Vec<Change> {
    let mut changes = forget(state, member.info.did);
    if state.mls.commit > 0 {
        let mut status = Status { barrier: state.next_seq(), ..state.mls.clone() };
        // Whoever joined after the last commit is not in its snapshot.
        status.departed.extend((member.joined_seq < status.commit).then_some(member.info.did));
        changes.push(Change::SaveMlsStatus(status));
    }
    changes
}

/// Drops what is kept for someone who is no longer a member, nor waiting to be one.
pub(super) fn forget(state: &State, did: Did) -> Vec<Change> {
    is_member_only(state).then_some(Change::RemoveMlsFiles(did)).into_iter().collect()
}
