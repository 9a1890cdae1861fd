//! Members who use the client library, and a member-only room for them.

use std::assert_matches;
use std::num::NonZeroU32;
use std::path::PathBuf;

use futures_util::TryStreamExt as _;
use roomhub_client::{Client, Content, Cursor, Error, GroupStatus, NewPost, Timing, Verified};
use roomhub_protocol::Identity;
use roomhub_protocol::room::op::{Join, NewInvite};
use roomhub_protocol::room::outcome::Joined;
use roomhub_protocol::room::policy::Role;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{DEADLINE, Expect as _, Hub, Member, Room, merged};

/// How [`Person::posts`] shows a post that its reader cannot open.
pub(crate) const UNREADABLE: &str = "?";

pub(crate) struct Person {
    /// The same key, for talking to the hub without the library.
    pub(crate) raw: Member,
    home: TempDir,
    url: String,
}

impl Person {
    /// The same key in an empty directory.
    pub(crate) fn elsewhere(&self) -> Self {
        Self { raw: self.raw.clone(), home: TempDir::new().unwrap(), url: self.url.clone() }
    }

    /// Shares nothing with an earlier one but the directory, as a new process would.
    pub(crate) fn client(&self) -> Client {
        let timing = Timing { retry_for: DEADLINE, answer_within: DEADLINE, ping_after: DEADLINE };
        Client::with_timing(Identity::from_seed(*self.raw.key.seed()), timing).keeping_keys_in(self.home.path())
    }

    pub(crate) fn room(&self) -> roomhub_client::Room {
        self.client().room(self.url.parse().unwrap()).unwrap()
    }

    pub(crate) fn keys_file(&self) -> PathBuf {
        self.home.path().join(self.url.rsplit('/').next().unwrap()).join("keys")
    }

    pub(crate) async fn join(&self, link: &str) -> Result<Joined, Error> {
        self.client().join(link, Join::default()).await.map(|(_, joined)| joined)
    }

    pub(crate) async fn link(&self, role: Role, uses: u32) -> String {
        let terms = NewInvite { role: Some(role), uses: NonZeroU32::new(uses), ttl_seconds: None };
        self.room().invite(terms).await.unwrap().link.unwrap()
    }

    pub(crate) async fn say(&self, words: &str) -> u64 {
        self.room().post(&NewPost::new(words)).await.unwrap().seq
    }

    pub(crate) async fn try_entries(&self) -> Result<Vec<Verified>, Error> {
        self.room().catch_up(Cursor::default()).try_concat().await
    }

    /// The text of each post that the hub shows them.
    pub(crate) async fn posts(&self) -> Vec<String> {
        self.try_entries().await.unwrap().iter().filter_map(words_of).collect()
    }

    pub(crate) async fn status(&self) -> GroupStatus {
        self.room().group_status().await.unwrap().unwrap()
    }

    pub(crate) async fn assert_kept_out(&self) {
        let read = self.try_entries().await;
        assert_matches!(read, Err(Error::NotAdmitted));
    }
}

pub(crate) fn words_of(entry: &Verified) -> Option<String> {
    match &entry.content {
        Content::Post { post, .. } => Some(post.text.clone()),
        Content::Unreadable { .. } => Some(UNREADABLE.into()),
        _ => None,
    }
}

/// A member-only room whose owner has founded its group.
pub(crate) struct Circle {
    pub(crate) hub: Hub,
    pub(crate) room: Room,
    pub(crate) owner: Person,
}

impl Circle {
    pub(crate) async fn new() -> Self {
        Self::on(Hub::unlimited().await, json!({})).await
    }

    pub(crate) async fn on(hub: Hub, settings: Value) -> Self {
        let room = hub.room(merged(json!({"preset": "secret"}), &settings)).await;
        let owner = Person { raw: room.owner.clone(), home: TempDir::new().unwrap(), url: room.url.clone() };
        assert_matches!(owner.join(&room.url).await.unwrap(), Joined::Joined { role: Role::Owner, .. });
        Self { hub, room, owner }
    }

    pub(crate) fn stranger(&self) -> Person {
        Person { raw: Member::new(), ..self.owner.elsewhere() }
    }

    /// Someone who has joined by the owner's invite.
    pub(crate) async fn guest(&self, role: Role) -> Person {
        let (guest, link) = (self.stranger(), self.owner.link(role, 1).await);
        assert_matches!(guest.join(&link).await.unwrap(), Joined::Joined { role: given, .. } if given == role);
        guest
    }

    /// Someone whom the operator has put on the roster.
    pub(crate) async fn plant(&self, role: &str) -> Person {
        Person { raw: self.room.add(role).await, ..self.owner.elsewhere() }
    }

    /// The operator edits the database.
    pub(crate) async fn tamper(&mut self, sql: &str) {
        self.hub.kill().await;
        assert!(self.hub.store.execute(sql).await > 0, "{sql}");
        self.hub.run().await;
    }

    /// Has the hub log `commit` as `by`'s, with a snapshot that is worthless.
    pub(crate) async fn force_commit(&self, by: &Member, commit: &[u8]) {
        loop {
            let status = by.op(&self.room, "mls.status", json!({})).await.unwrap();
            let upload = [commit, b"no snapshot"].concat();
            let arguments = crate::wire::commit_of(&upload, commit.len(), &status);
            match by.op(&self.room, "mls.commit", arguments).await {
                verdict if verdict.reason() == "stale_epoch" => {}
                verdict => return drop(verdict.unwrap()),
            }
        }
    }
}
