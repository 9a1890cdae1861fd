//! The verbs that a room's members and the hub's operator have in common. Each is one operation, whoever performs it.

use std::num::{NonZeroU32, NonZeroU64};

use anyhow::{Context as _, Result};
use clap::Subcommand;
use roomhub_client::{MemberOnly, Origin, Room, Roster, whole_list};
use roomhub_protocol::Did;
use roomhub_protocol::room::op::{NewInvite, Op, Paging};
use roomhub_protocol::room::outcome::{InviteInfo, Invited, Logged, MemberInfo, RequestInfo};
use roomhub_protocol::room::policy::Role;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::json;

use super::args::{InRoom, OnMember, OnNamed, RoomRef, keyword, seq};
use super::member_only;
use super::output::{Output, table};
use super::render;

/// A room, as a member or the operator can act on it.
pub(super) trait Moderated {
    /// Who answers.
    fn origin(&self) -> &Origin;

    /// Performs `op`, and reads its outcome as a `T`.
    async fn perform<T: DeserializeOwned>(&self, op: &Op) -> Result<T>;

    async fn invite(&self, invite: NewInvite) -> Result<Invited> {
        self.perform(&Op::Invite(invite)).await
    }

    async fn list<T: DeserializeOwned>(&self, op: fn(Paging) -> Op) -> Result<Vec<T>> {
        whole_list(self.origin(), |paging| async move { self.perform(&op(paging)).await }).await
    }

    /// The member that `text` names.
    async fn member(&self, text: &str) -> Result<Did> {
        resolve(text, self.list(Op::Members)).await
    }

    /// The one that `text` names among those who ask to join.
    async fn asker(&self, text: &str) -> Result<Did> {
        let as_member = |RequestInfo { did, name, .. }| MemberInfo { did, name, role: Role::Member };
        let askers = async { Ok(self.list(Op::Requests).await?.into_iter().map(as_member).collect()) };
        resolve(text, askers).await.context("among those who ask to join")
    }
}

/// A DID needs no list.
async fn resolve(text: &str, among: impl Future<Output = Result<Vec<MemberInfo>>>) -> Result<Did> {
    if text.trim().starts_with("did:") {
        return Ok(super::args::did(text)?);
    }
    Ok(Roster::new(among.await?).resolve(text)?)
}

impl Moderated for Room {
    fn origin(&self) -> &Origin {
        &self.address().hub
    }

    async fn perform<T: DeserializeOwned>(&self, op: &Op) -> Result<T> {
        Ok(Room::perform(self, op).await?)
    }

    async fn invite(&self, invite: NewInvite) -> Result<Invited> {
        Ok(Room::invite(self, invite).await?)
    }
}

#[derive(Subcommand)]
#[command(defer = true)]
pub(super) enum Verb {
    /// List a room's members
    Members(InRoom),
    /// Make an invite and print its link
    Invite {
        #[command(flatten)]
        within: InRoom,
        /// What the guest becomes [default: member]
        #[arg(long, ignore_case = true, value_parser = keyword::<Role>())]
        role: Option<Role>,
        /// How many guests it admits [default: 1]
        #[arg(long, value_name = "N")]
        uses: Option<NonZeroU32>,
        /// How long it lasts [default: a week]
        #[arg(long, value_name = "SECONDS")]
        ttl_seconds: Option<NonZeroU32>,
    },
    /// List the invites that can still be used
    Invites(InRoom),
    /// Withdraw an invite
    Revoke {
        #[command(flatten)]
        within: InRoom,
        /// The invite's id, as `invites` shows it
        id: String,
    },
    /// List who is waiting to be let in
    Requests(InRoom),
    /// Let in someone who asked
    Approve(OnNamed),
    /// Turn away someone who asked
    Deny(OnNamed),
    /// Remove a member
    Kick {
        #[command(flatten)]
        on: OnNamed,
        /// Also keep them out
        #[arg(long)]
        ban: bool,
    },
    /// Keep someone out, whether or not they are a member now
    Ban(OnNamed),
    /// Lift a ban
    Unban(OnMember),
    /// Stop a member from posting for a while
    Mute {
        #[command(flatten)]
        on: OnNamed,
        /// For how long; 0 lifts a mute
        seconds: u32,
    },
    /// Erase a post
    Redact {
        #[command(flatten)]
        within: InRoom,
        /// The post's number, as `read` shows it
        #[arg(value_parser = seq::<NonZeroU64>)]
        seq: NonZeroU64,
    },
}

impl Verb {
    pub(super) fn room(&self) -> &RoomRef {
        match self {
            Self::Members(within) | Self::Invites(within) | Self::Requests(within) => &within.room,
            Self::Invite { within, .. } | Self::Revoke { within, .. } | Self::Redact { within, .. } => &within.room,
            Self::Approve(on) | Self::Deny(on) | Self::Ban(on) => &on.room,
            Self::Unban(on) => &on.room,
            Self::Kick { on, .. } | Self::Mute { on, .. } => &on.room,
        }
    }

    pub(super) async fn run(self, room: &impl Moderated, output: Output) -> Result<()> {
        let logged = async |op, done| log(room, op, done, output).await;
        let unlogged = async |op, done| {
            room.perform::<IgnoredAny>(&op).await?;
            output.show(&json!({}), [done])
        };
        match self {
            Self::Members(_) => show_members(&room.list(Op::Members).await?, output),
            Self::Invite { role, uses, ttl_seconds, .. } => {
                let invited = room.invite(NewInvite { role, uses, ttl_seconds }).await?;
                let link = invited.link.as_ref().context("the invite's link was lost; try again")?;
                output.show(&invited, [link])?;
                output.hint(match MemberOnly::in_link(link)? {
                    Some(_) => member_only::LINK_WARNING,
                    None => "The guest opens this link in a browser, or passes it to `roomhub join`.",
                });
                Ok(())
            }
            Self::Invites(_) => show_invites(&room.list(Op::Invites).await?, output),
            Self::Revoke { id, .. } => unlogged(Op::Revoke { id: id.trim().into() }, "Revoked.").await,
            Self::Requests(_) => show_requests(&room.list(Op::Requests).await?, output),
            Self::Approve(on) => logged(Op::Approve { did: room.asker(&on.member).await? }, "Approved").await,
            Self::Deny(on) => unlogged(Op::Deny { did: room.asker(&on.member).await? }, "Denied.").await,
            Self::Kick { on, ban: false } => {
                logged(Op::Kick { did: room.member(&on.member).await?, ban: None }, "Removed").await
            }
            Self::Kick { on, ban: true } | Self::Ban(on) => {
                logged(Op::Kick { did: room.member(&on.member).await?, ban: Some(true) }, "Banned").await
            }
            Self::Unban(on) => logged(Op::Unban { did: on.did }, "Unbanned").await,
            Self::Mute { on, seconds } => {
                logged(
                    Op::Mute { did: room.member(&on.member).await?, seconds },
                    if seconds == 0 { "Unmuted" } else { "Muted" },
                )
                .await
            }
            Self::Redact { seq, .. } => logged(Op::Redact { seq }, "Redacted").await,
        }
    }
}

/// Performs an operation that makes an entry, and says that it is `done`.
pub(super) async fn log(room: &impl Moderated, op: Op, done: &str, output: Output) -> Result<()> {
    let logged: Logged = room.perform(&op).await?;
    output.show(&logged, [format!("{done} (entry {}).", logged.seq)])
}

fn show_members(members: &[MemberInfo], output: Output) -> Result<()> {
    output.show(&json!({"items": members}), table(&member_rows(members)))
}

/// A heading and a row for each member, under the name that commands and mentions take.
pub(super) fn member_rows(members: &[MemberInfo]) -> Vec<[String; 3]> {
    let roster = Roster::new(members.to_vec());
    let row = |member: &MemberInfo| [member.did.to_string(), member.role.to_string(), roster.label(member.did)];
    [["DID", "ROLE", "NAME"].map(String::from)].into_iter().chain(members.iter().map(row)).collect()
}

fn show_invites(invites: &[InviteInfo], output: Output) -> Result<()> {
    output.list(invites, ["ID", "ROLE", "USES", "EXPIRES", "BY"], |InviteInfo { id, role, uses, expires_at, by }| {
        [id.clone(), role.to_string(), uses.to_string(), render::time(*expires_at), by.to_string()]
    })
}

fn show_requests(requests: &[RequestInfo], output: Output) -> Result<()> {
    output.list(requests, ["DID", "ASKED", "NAME"], |request| {
        [request.did.to_string(), render::time(request.at / 1000), request.name.to_string()]
    })
}
