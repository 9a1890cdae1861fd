//! Each operation of a room, with its typed outcome.

use std::num::{NonZeroU32, NonZeroU64};

use roomhub_protocol::room::entry::Post;
use roomhub_protocol::room::op::{Join, NewInvite, Op, Paging, Profile, Read};
use roomhub_protocol::room::outcome::{InviteInfo, Invited, Joined, Logged, MemberInfo, RequestInfo, Routed};
use roomhub_protocol::room::page::Page;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::room::route::{Route, RouteStatus};
use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::{Did, Reason};
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::verified::SoundPage;
use crate::{Cursor, Error, Room, Verified, whole_list};

impl Room {
    /// Enters the room, or asks to. [`Client::join`](crate::Client::join) does this from a link.
    pub async fn join(&self, join: Join) -> Result<Joined, Error> {
        self.perform(&Op::Join(join)).await
    }

    /// Leaves the room.
    pub async fn leave(&self) -> Result<Logged, Error> {
        self.perform(&Op::Leave {}).await
    }

    /// The verified entries of the next page after `cursor`, which moves past them. None means the end of the log;
    /// with `wait`, the hub first waits that many seconds for one. An error leaves the cursor as it was.
    pub async fn read(
        &self,
        cursor: &mut Cursor,
        limit: Option<NonZeroU32>,
        wait: Option<u32>,
    ) -> Result<Vec<Verified>, Error> {
        let entries = self.reveal(self.read_sealed(cursor, limit, wait).await?).await?;
        if entries.is_empty() {
            cursor.verify_end()?;
        }
        entries.iter().for_each(|entry| cursor.advance(entry));
        Ok(entries)
    }

    /// The next page's entries as the hub has them.
    pub(crate) async fn read_sealed(
        &self,
        cursor: &Cursor,
        limit: Option<NonZeroU32>,
        wait: Option<u32>,
    ) -> Result<Vec<Verified>, Error> {
        let read = Op::Read(Read { after: Some(cursor.seq()), limit, wait });
        let accepted = async {
            let json = self.ask(&read).await?;
            Ok(cursor.accept(SoundPage::read(json, self.address.clone()).await?, Some(self.me()))?)
        };
        match accepted.await {
            Err(error) => Err(self.with_heads(cursor, error).await),
            entries => entries,
        }
    }

    /// The number of the log's last entry, on the hub's word.
    pub async fn end(&self) -> Result<u64, Error> {
        self.perform::<Page>(&Op::Read(Read::default())).await.map(|page| page.head.seq)
    }

    /// The `count` entries before entry `seq`, less those that are pruned or that this member may not see.
    pub async fn entries_before(&self, seq: u64, count: u32) -> Result<Vec<Verified>, Error> {
        let (mut cursor, mut entries) = (Cursor::after(seq.saturating_sub(1 + u64::from(count))), Vec::new());
        while let Some(left) = NonZeroU32::new(seq.saturating_sub(cursor.seq() + 1) as u32) {
            match self.read(&mut cursor, Some(left), None).await {
                Ok(page) if page.is_empty() => break,
                Ok(page) => entries.extend(page.into_iter().filter(|entry| entry.seq < seq)),
                Err(error) if cursor.pass_pruned(&error).is_some() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(entries)
    }

    /// The post that is entry `seq`, if that is a post and this member may read it.
    pub async fn post_at(&self, seq: u64) -> Result<Option<Post>, Error> {
        match self.read(&mut Cursor::after(seq.saturating_sub(1)), Some(NonZeroU32::MIN), None).await {
            Ok(entries) => Ok(entries.iter().find(|entry| entry.seq == seq).and_then(Verified::post).cloned()),
            Err(Error::Pruned { .. }) => Ok(None),
            Err(error) if error.reason() == Some(Reason::CursorAhead) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// The whole roster, in order of joining.
    pub async fn members(&self) -> Result<Vec<MemberInfo>, Error> {
        self.list(Op::Members).await
    }

    /// Changes how this member appears.
    pub async fn set_profile(&self, profile: Profile) -> Result<Logged, Error> {
        self.perform(&Op::Profile(profile)).await
    }

    /// Sets where this member's posts are pushed, or with `None` stops pushing.
    pub async fn set_route(&self, route: Option<Route>) -> Result<(), Error> {
        self.perform_quietly(&Op::Route { route }).await
    }

    /// How pushing to this member is going, if they have a route.
    pub async fn route_status(&self) -> Result<Option<RouteStatus>, Error> {
        self.perform::<Routed>(&Op::RouteStatus {}).await.map(|routed| routed.route)
    }

    /// Makes an invite. Only the first reply holds its link, so one whose reply was lost is revoked and made again.
    pub async fn invite(&self, invite: NewInvite) -> Result<Invited, Error> {
        let first: Invited = self.perform(&Op::Invite(invite)).await?;
        if first.link.is_some() {
            return Ok(first);
        }
        self.revoke(&first.id).await?;
        self.perform(&Op::Invite(invite)).await
    }

    /// The invites that can still be used.
    pub async fn invites(&self) -> Result<Vec<InviteInfo>, Error> {
        self.list(Op::Invites).await
    }

    /// Withdraws an invite.
    pub async fn revoke(&self, id: &str) -> Result<(), Error> {
        self.perform_quietly(&Op::Revoke { id: id.into() }).await
    }

    /// Who is waiting to be let in.
    pub async fn requests(&self) -> Result<Vec<RequestInfo>, Error> {
        self.list(Op::Requests).await
    }

    /// Lets in someone who asked.
    pub async fn approve(&self, did: Did) -> Result<Logged, Error> {
        self.perform(&Op::Approve { did }).await
    }

    /// Turns away someone who asked.
    pub async fn deny(&self, did: Did) -> Result<(), Error> {
        self.perform_quietly(&Op::Deny { did }).await
    }

    /// Removes a member, who may come back.
    pub async fn kick(&self, did: Did) -> Result<Logged, Error> {
        self.perform(&Op::Kick { did, ban: None }).await
    }

    /// Keeps someone out, and removes them if they are a member.
    pub async fn ban(&self, did: Did) -> Result<Logged, Error> {
        self.perform(&Op::Kick { did, ban: Some(true) }).await
    }

    /// Lifts a ban.
    pub async fn unban(&self, did: Did) -> Result<Logged, Error> {
        self.perform(&Op::Unban { did }).await
    }

    /// Stops a member from posting for `seconds`; 0 lifts a mute.
    pub async fn mute(&self, did: Did, seconds: u32) -> Result<Logged, Error> {
        self.perform(&Op::Mute { did, seconds }).await
    }

    /// Erases the post at `seq`.
    pub async fn redact(&self, seq: NonZeroU64) -> Result<Logged, Error> {
        self.perform(&Op::Redact { seq }).await
    }

    /// Changes a member's role.
    pub async fn set_role(&self, did: Did, role: Role) -> Result<Logged, Error> {
        self.perform(&Op::Role { did, role }).await
    }

    /// Changes the room's settings.
    pub async fn configure(&self, changes: Changes) -> Result<Logged, Error> {
        self.perform(&Op::Configure(changes)).await
    }

    /// Ends the room.
    pub async fn close(&self) -> Result<Logged, Error> {
        self.perform(&Op::Close {}).await
    }

    async fn perform_quietly(&self, op: &Op) -> Result<(), Error> {
        self.perform::<IgnoredAny>(op).await.map(drop)
    }

    async fn list<T: DeserializeOwned>(&self, op: fn(Paging) -> Op) -> Result<Vec<T>, Error> {
        whole_list(&self.address.hub, |paging| async move { self.perform(&op(paging)).await }).await
    }
}
