//! Member-only rooms: MLS (RFC 9420) below [`Room`], so that callers post and read as in any room.
//!
//! | Layer | Files |
//! |---|---|
//! | Who may read | `pass`, `charter` |
//! | MLS | `suite`, `epoch`, `snapshot` |
//! | What the log does to one member | `seat` |
//! | Links | `fragment` |
//! | Disk | `files`, `history` |
//! | Hub | `session`, `commits`, `posts`, `operations` |
//!
//! The hub is believed about the order of entries and about who has gone, and about nothing that would add a reader.

mod charter;
mod commits;
mod epoch;
mod fault;
mod files;
#[cfg(test)]
mod forgeries;
mod fragment;
mod history;
#[cfg(test)]
mod lures;
mod operations;
mod pass;
mod posts;
mod seat;
mod session;
mod snapshot;
mod suite;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::FutureExt as _;
use roomhub_protocol::Did;
use roomhub_protocol::room::mls::work_refused;
use roomhub_protocol::room::op::{Join, Op, OpKind};
use roomhub_protocol::room::outcome::{Joined, Posted};
use roomhub_protocol::room::page::Hash;
use serde::{Deserialize, Serialize};

use self::commits::Intent;
pub(crate) use self::fragment::{Fragment, keep_invites_out_of};
use self::session::Cache;
use crate::{Client, Error, NewPost, Room, Verified};

/// A room is member-only. Store it with the room's address, and hand it to [`Client::remember`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberOnly {
    /// Who founded its group, if that is known. No other group is entered.
    pub founder: Option<Did>,
}

impl MemberOnly {
    /// What the fragment of an invite link or a room's URL says.
    pub fn in_link(link: &str) -> Result<Option<Self>, Error> {
        Ok(Fragment::of(link)?.map(|fragment| Self { founder: fragment.founder }))
    }
}

/// Where a member stands in a member-only room's group.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct GroupStatus {
    /// Who founded it.
    pub founder: Did,
    /// The room's URL with the founder in its fragment, for those who join without an invite.
    pub link: String,
    /// How many commits it has had.
    pub epoch: u64,
    /// Equal for two members exactly when they hold the same epoch of the same group.
    pub fingerprint: Hash,
    /// How many may read.
    pub members: usize,
    /// Whether anyone may join.
    pub open: bool,
}

/// What a client knows of which rooms are member-only, and where it keeps their keys.
#[derive(Default)]
pub(crate) struct Secrets {
    dir: Option<PathBuf>,
    /// `None` for a room that the hub may read.
    rooms: Mutex<HashMap<Did, Option<(MemberOnly, Cache)>>>,
}

impl Secrets {
    fn rooms(&self) -> MutexGuard<'_, HashMap<Did, Option<(MemberOnly, Cache)>>> {
        self.rooms.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds to what is known, and gives the sum. Nothing makes a member-only room an ordinary one, or changes a founder.
    pub(crate) fn learn(&self, room: Did, news: Option<MemberOnly>) -> Option<MemberOnly> {
        let news = news.or(self.has_dir(room).then(MemberOnly::default));
        let mut rooms = self.rooms();
        let known = rooms.entry(room).or_default();
        if let Some(news) = news {
            let (known, _) = known.get_or_insert_default();
            known.founder = known.founder.or(news.founder);
        }
        known.as_ref().map(|(known, _)| *known)
    }

    /// `None` while nothing is known of the room.
    fn is_member_only(&self, room: Did) -> Option<bool> {
        let known = self.rooms().get(&room).map(Option::is_some);
        // Another process may have found out since.
        if known == Some(true) || self.has_dir(room) { Some(true) } else { known }
    }

    fn has_dir(&self, room: Did) -> bool {
        self.dir.as_ref().is_some_and(|dir| dir.join(room.room_id()).exists())
    }

    fn founder(&self, room: Did) -> Option<Did> {
        self.rooms().get(&room)?.as_ref()?.0.founder
    }

    fn pin(&self, room: Did, founder: Option<Did>) {
        if let Some(Some((known, _))) = self.rooms().get_mut(&room) {
            known.founder = founder;
        }
    }

    fn place(&self, room: Did) -> Result<(PathBuf, Cache), Error> {
        let dir = self.dir.as_ref().ok_or(Error::NowhereForKeys)?.join(room.room_id());
        Ok((dir, self.rooms().entry(room).or_default().get_or_insert_default().1.clone()))
    }
}

impl fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.debug_struct("Secrets").field("dir", &self.dir).finish_non_exhaustive()
    }
}

impl Client {
    /// Lets the client take part in member-only rooms. `dir` gets their keys and all that it decrypts; several
    /// processes of one identity may share it.
    #[must_use]
    pub fn keeping_keys_in(mut self, dir: impl Into<PathBuf>) -> Self {
        self.secrets = Arc::new(Secrets { dir: Some(dir.into()), rooms: Mutex::default() });
        self
    }

    /// Tells the client what a [`Door`](crate::Door) once said of `room`. That spares it a look at the room's card, and
    /// holds even if its directory is lost.
    pub fn remember(&self, room: Did, member_only: Option<MemberOnly>) {
        self.secrets.learn(room, member_only);
    }
}

impl Room {
    /// Whether the room's posts are encrypted. A client that keeps keys asks the card of a room that is new to it.
    pub async fn is_member_only(&self) -> Result<bool, Error> {
        match self.client.secrets.is_member_only(self.address.did) {
            None if self.client.secrets.dir.is_some() => {
                Ok(self.client.look_up_room(&self.address).await?.member_only.is_some())
            }
            known => Ok(known == Some(true)),
        }
    }

    /// What the client knows so far of the room's being member-only, to be stored with its address.
    pub fn member_only(&self) -> Option<MemberOnly> {
        let secrets = &self.client.secrets;
        let known = MemberOnly { founder: secrets.founder(self.address.did) };
        (secrets.is_member_only(self.address.did) == Some(true)).then_some(known)
    }

    /// Where this member stands in the room's group at the end of the log, unless the room has no encryption.
    pub async fn group_status(&self) -> Result<Option<GroupStatus>, Error> {
        if !self.is_member_only().await? {
            return Ok(None);
        }
        let status = self.in_session(|session| {
            async move {
                session.achieve(&Intent::Enter).await?;
                let epoch = session.epoch()?;
                let founder = epoch.suite.pin.founder;
                let authenticator =
                    epoch.group.epoch_authenticator().map_err(|error| Error::Keys(error.to_string()))?;
                Ok(GroupStatus {
                    founder,
                    link: format!("{}{}", session.room.address, Fragment { founder: Some(founder), invite: None }),
                    epoch: epoch.group.current_epoch(),
                    fingerprint: Hash::of(&*authenticator),
                    members: epoch.charter.members.len(),
                    open: epoch.charter.door.is_some(),
                })
            }
            .boxed()
        });
        status.await.map(Some)
    }

    /// Deletes the room's keys and what they opened, without telling the hub. That the room is member-only stays known.
    pub async fn forget_keys(&self) -> Result<(), Error> {
        if self.client.secrets.is_member_only(self.address.did) != Some(true) {
            return Ok(());
        }
        self.in_session(|session| async move { session.wipe() }.boxed()).await
    }

    /// Enters the group anew if the log has changed behind the member's keys, and says whether it has.
    pub(crate) async fn resync_keys(&self) -> Result<bool, Error> {
        if !self.is_member_only().await? {
            return Ok(false);
        }
        self.in_session(|session| session.resync().boxed()).await
    }

    pub(crate) async fn join_group(&self, join: Join, link: Fragment) -> Result<Joined, Error> {
        self.in_session(move |session| session.join(join, link).boxed()).await
    }

    pub(crate) async fn post_sealed(&self, post: NewPost) -> Result<Posted, Error> {
        self.in_session(|session| session.post(post).boxed()).await
    }

    /// The outcome of `op` as JSON, from the hub and from the room's group if it has one.
    pub(crate) async fn perform_everywhere(&self, op: &Op) -> Result<String, Error> {
        if OpKind::from(op).is_work() && self.is_member_only().await? {
            return Err(work_refused().into());
        }
        if !operations::concerns_group(op) || !self.is_member_only().await? {
            return self.perform_at_hub(op).await;
        }
        let op = op.clone();
        self.in_session(|session| session.perform(op).boxed()).await
    }

    /// Consecutive entries as this member is to see them, which in an ordinary room is as they are.
    pub(crate) async fn reveal(&self, entries: Vec<Verified>) -> Result<Vec<Verified>, Error> {
        if !self.is_member_only().await? {
            return Ok(entries);
        }
        self.in_session(|session| session.reveal(entries).boxed()).await
    }
}
