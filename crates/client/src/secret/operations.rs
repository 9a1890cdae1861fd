//! The operations that concern the group as well as the hub.
//!
//! What takes a right away reaches the group first where it can, and what gives one reaches it last. So a command that
//! is cut off between the two has let nobody in, and repeating it finishes the job.

use std::collections::HashSet;
use std::num::NonZeroU32;

use roomhub_protocol::room::invite::DEFAULT_TTL_SECONDS;
use roomhub_protocol::room::mls::Status;
use roomhub_protocol::room::op::{Join, NewInvite, Op, Paging};
use roomhub_protocol::room::outcome::{Invited, Joined, List, Logged, MemberInfo, RequestInfo};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::{Admission, Role};
use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::{Did, Identity, Reason, Refusal, json};
use serde::de::{DeserializeOwned, IgnoredAny};

use super::Fragment;
use super::commits::{Intent, not_allowed};
use super::seat::{Seat, Trouble};
use super::session::Session;
use crate::client::now;
use crate::{Breach, Error, whole_list};

pub(super) fn concerns_group(op: &Op) -> bool {
    use Op::*;
    let is_about_members =
        matches!(op, Members(_) | Requests(_) | Approve { .. } | Deny { .. } | Kick { .. } | Role { .. });
    is_about_members
        || matches!(op, Join(_) | Leave {} | Invite(_) | Revoke { .. } | Redact { .. })
        || matches!(op, Configure(Changes { join: Some(_), .. }))
}

impl Session {
    /// The outcome, as JSON.
    pub(super) async fn perform(&mut self, op: Op) -> Result<String, Error> {
        match op {
            Op::Join(join) => Ok(json::text(&self.join(join, Fragment::default()).await?)),
            Op::Leave {} => {
                let left = self.room.perform_at_hub(&op).await?;
                self.wipe().map(|()| left)
            }
            Op::Members(_) => Ok(json::text(&List { items: self.members().await?, next: None })),
            Op::Requests(_) => Ok(json::text(&List { items: self.requests().await?, next: None })),
            Op::Invite(terms) => Ok(json::text(&self.invite(terms).await?)),
            Op::Approve { did } => Ok(json::text(&self.approve(did).await?)),
            Op::Deny { did } => self.deny(did).await.map(|()| "{}".into()),
            Op::Kick { did, .. } => self.kick(did, &op).await,
            Op::Revoke { ref id } => {
                self.achieve(&Intent::Revoke(id.clone())).await?;
                self.room.perform_at_hub(&op).await
            }
            Op::Role { did, role } => {
                self.require(Role::Owner).await?;
                if self.role_of(did)?.is_none() {
                    let detail =
                        "`did` is not a member of the encrypted group; if they are waiting, approve them first";
                    return Err(Refusal::new(Reason::NotFound, detail).into());
                }
                self.at_hub_then(&op, &Intent::Role(did, role)).await
            }
            Op::Configure(Changes { join: Some(join), .. }) => {
                self.require(Role::Owner).await?;
                if join != Admission::Open {
                    self.achieve(&Intent::Door(false)).await?;
                }
                self.at_hub_then(&op, &Intent::Door(join == Admission::Open)).await
            }
            // Reading on both sides of a redaction takes the post out of the member's own files at once.
            _ => {
                self.catch_up().await?;
                let outcome = self.room.perform_at_hub(&op).await?;
                self.catch_up().await.map(|()| outcome)
            }
        }
    }

    pub(super) async fn join(&mut self, join: Join, link: Fragment) -> Result<Joined, Error> {
        self.heed(link)?;
        let Joined::Joined { seq, .. } = self.ask_hub(&Op::Join(join)).await? else {
            let status: Status = self.ask_hub(&Op::MlsStatus {}).await?;
            if let Some(founder) = self.seat.facts.founder.or(status.founder) {
                self.leave_offer(founder).await?;
            }
            return Ok(Joined::Pending);
        };
        match self.achieve(&Intent::Enter).await {
            Err(Error::NotAdmitted) => Ok(Joined::Pending),
            Err(error) => Err(error),
            Ok(()) => Ok(Joined::Joined { role: self.role_of(self.room.me())?.ok_or(Error::NotAdmitted)?, seq }),
        }
    }

    /// Keeps what a link says before the hub spends its invite.
    fn heed(&mut self, link: Fragment) -> Result<(), Error> {
        let pinned = self.seat.facts.founder;
        if link.founder.is_some() && pinned.is_some() && link.founder != pinned {
            if self.seat.known().is_some() {
                let why = "the link names another founder; if the room was founded anew, forget it first";
                return Err(Breach::Group(why.into()).into());
            }
            self.seat = Seat::default();
        }
        let facts = &mut self.seat.facts;
        facts.founder = link.founder.or(pinned);
        facts.invite = link.invite.map(|(_, secret)| secret).or(facts.invite);
        self.save()
    }

    async fn at_hub_then(&mut self, op: &Op, intent: &Intent) -> Result<String, Error> {
        let outcome = self.room.perform_at_hub(op).await?;
        self.achieve(intent).await.map(|()| outcome)
    }

    fn role_of(&self, did: Did) -> Result<Option<Role>, Error> {
        Ok(self.epoch()?.charter.role(&did.public_key()))
    }

    /// Checks the member's role in the group, before the hub is asked for something that the group would then refuse.
    async fn require(&mut self, role: Role) -> Result<(), Error> {
        self.achieve(&Intent::Enter).await?;
        if self.role_of(self.room.me())? < Some(role) {
            return Err(not_allowed(format_args!("only someone whom it knows as an {role} may; ask an owner")));
        }
        Ok(())
    }

    async fn hubs_list<T: DeserializeOwned>(&self, op: fn(Paging) -> Op) -> Result<Vec<T>, Error> {
        whole_list(&self.room.address.hub, |paging| async move { self.ask_hub(&op(paging)).await }).await
    }

    /// Who may read, in the group's roles. The hub gives only their names and their order.
    async fn members(&mut self) -> Result<Vec<MemberInfo>, Error> {
        let listed: Vec<MemberInfo> = self.hubs_list(Op::Members).await?;
        self.achieve(&Intent::Enter).await?;
        let (charter, mut seen) = (&self.epoch()?.charter, HashSet::new());
        let unlisted = charter.members.keys().map(|key| (Did::from_public_key(key), Default::default()));
        let all = listed.into_iter().map(|member| (member.did, member.name)).chain(unlisted);
        let known = |(did, name): (Did, _)| Some(MemberInfo { did, name, role: charter.role(&did.public_key())? });
        Ok(all.filter(|(did, _)| seen.insert(*did)).filter_map(known).collect())
    }

    /// Who has asked to join, and who is on the hub's roster without the group's leave.
    async fn requests(&mut self) -> Result<Vec<RequestInfo>, Error> {
        let asked: Vec<RequestInfo> = self.hubs_list(Op::Requests).await?;
        let listed: Vec<MemberInfo> = self.hubs_list(Op::Members).await?;
        self.achieve(&Intent::Enter).await?;
        let (charter, at) = (&self.epoch()?.charter, now() as u64 * 1000);
        let keyless = listed.into_iter().filter(|member| charter.role(&member.did.public_key()).is_none());
        Ok(keyless.map(|MemberInfo { did, name, .. }| RequestInfo { did, name, at }).chain(asked).collect())
    }

    async fn invite(&mut self, terms: NewInvite) -> Result<Invited, Error> {
        let role = terms.role.unwrap_or(Role::Member);
        self.require(if role == Role::Member { Role::Admin } else { Role::Owner }).await?;
        let Invited { id, link } = self.ask_hub(&Op::Invite(terms)).await?;
        let Some(link) = link else { return Ok(Invited { id, link: None }) };
        // The secret goes after a link of the member's own making: the hub's could carry a fragment already.
        let code = link.rsplit('/').next().filter(|code| code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let code = code.ok_or_else(|| Error::unexpected(&self.room.address.hub, "its invite link is malformed"))?;

        let (key, uses) = (Identity::generate(), terms.uses.map_or(1, NonZeroU32::get));
        let expires_at = now() as u64 + u64::from(terms.ttl_seconds.map_or(DEFAULT_TTL_SECONDS, NonZeroU32::get)) + 1;
        self.achieve(&Intent::Invite { id: id.clone(), key: key.did(), role, uses, expires_at }).await?;
        let address = &self.room.address;
        let fragment = Fragment { founder: self.seat.facts.founder, invite: Some((address.did, Hash(*key.seed()))) };
        let link = roomhub_protocol::room::invite::link(address.hub.as_str(), code);
        Ok(Invited { id, link: Some(format!("{link}{fragment}")) })
    }

    async fn approve(&mut self, did: Did) -> Result<Logged, Error> {
        self.require(Role::Admin).await?;
        let logged = match self.ask_hub::<Logged>(&Op::Approve { did }).await {
            // The operator may have put them on the roster already.
            Err(error) if error.reason() == Some(Reason::NotFound) && self.role_of(did)?.is_none() => None,
            logged => Some(logged?),
        };
        self.achieve(&Intent::Approve(did)).await?;
        Ok(logged.unwrap_or(Logged { seq: self.seat.facts.base }))
    }

    async fn deny(&mut self, did: Did) -> Result<(), Error> {
        self.require(Role::Admin).await?;
        match self.ask_hub::<IgnoredAny>(&Op::Deny { did }).await {
            Err(error) if error.reason() == Some(Reason::NotFound) && self.role_of(did)?.is_none() => {
                self.ask_hub::<IgnoredAny>(&Op::Kick { did, ban: None }).await.map(drop)
            }
            denied => denied.map(drop),
        }
    }

    /// The group drops `did` whatever the hub answers, and whether or not it writes that in the log.
    async fn kick(&mut self, did: Did, op: &Op) -> Result<String, Error> {
        self.require(Role::Admin).await?;
        let role = self.role_of(did)?;
        if role > Some(Role::Member) {
            self.require(Role::Owner).await?;
        }
        if did == self.room.me() {
            let outcome = self.room.perform_at_hub(op).await?;
            (self.seat.facts.trouble, self.is_unsaved) = (Some(Trouble::Gone), true);
            return Ok(outcome);
        }
        let outcome = match self.room.perform_at_hub(op).await {
            Err(Error::Refused(refusal)) if role.is_some() => Err(refusal),
            outcome => Ok(outcome?),
        };
        self.seat.facts.dismissing.extend(role.map(|_| did));
        self.save()?;
        match self.achieve(&Intent::Post).await {
            Err(error) if error.reason() != Some(Reason::Closed) => return Err(error),
            _ => {}
        }
        outcome.or_else(|refusal| match refusal.reason {
            Reason::NotFound => Ok(json::text(&Logged { seq: self.seat.facts.base })),
            reason => {
                let detail = format!("they can read no further, but the hub still lists them: {}", refusal.detail);
                Err(Refusal::new(reason, detail).into())
            }
        })
    }
}
