//! What members do: post over HTTP, pipeline posts over WebSocket, repeat an old post, leave and kick.

use std::collections::BTreeMap;

use rand::RngExt as _;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom as _;
use roomhub_client::{Error, NewPost, Room};
use roomhub_protocol::message::rpc::{self, Dialect, Frame};
use roomhub_protocol::room::outcome::Posted;
use roomhub_protocol::{Did, Reason};
use tokio::time::timeout;

use super::visit::{Visit, is_turned_away};
use super::{Shared, TIMING};
use crate::faults::history::{Fact, Item};
use crate::generator::frames;

use crate::system::hub::sign_post;

/// A post is repeated only while it is among its author's latest, well within the room's memory of it.
const REPEATABLE: usize = 20;

impl Shared {
    /// Posts with as many attempts as `room` makes, and writes down a verdict if one came.
    pub(super) async fn post(&self, room: &Room, post: &NewPost) -> Result<(), Error> {
        self.posted(room.me(), post, room.post(post).await?);
        Ok(())
    }

    fn posted(&self, from: Did, post: &NewPost, Posted { seq, hash }: Posted) {
        let fact = Fact::Post { from, id: post.message_id.clone(), text: post.text.clone() };
        self.history.borrow_mut().acknowledged.push(Item { seq, hash: Some(hash), fact });
    }
}

impl Visit<'_> {
    /// Ends when the member has left, or is turned away.
    pub(super) async fn write(&self, is_owner: bool, rng: &mut StdRng) {
        let mut sent = Vec::new();
        loop {
            self.shared.pause(rng).await;
            let _acting = self.shared.acting.read().await;
            let done = match rng.random_range(0..100) {
                ..4 if !is_owner => return self.leave().await,
                ..10 if is_owner => self.kick(rng.random()).await,
                10..20 => self.pipeline(&[(); 3].map(|()| new_post(rng))).await,
                20..30 if let Some(old) = sent[sent.len().saturating_sub(REPEATABLE)..].choose(rng) => {
                    self.shared.post(&self.room, old).await
                }
                _ => self.post(sent.push_mut(new_post(rng))).await,
            };
            if let Err(error) = done {
                return self.give_up("writing", &error);
            }
        }
    }

    async fn post(&self, post: &NewPost) -> Result<(), Error> {
        let posted = self.shared.post(&self.room, post).await;
        if posted.as_ref().is_err_and(is_turned_away) {
            let joined = self.stay().joined.unwrap_or_default();
            self.shared.history.borrow_mut().refused.push((post.message_id.clone(), joined));
        }
        posted
    }

    /// Sends `posts` at once on one connection, and again over HTTP those that it did not acknowledge.
    async fn pipeline(&self, posts: &[NewPost]) -> Result<(), Error> {
        let mut numbers = BTreeMap::new();
        timeout(TIMING.answer_within, self.send_at_once(posts, &mut numbers)).await.ok();
        self.shared.history.borrow_mut().pipelines.push(numbers.values().copied().collect());
        for (_, post) in posts.iter().enumerate().filter(|(place, _)| !numbers.contains_key(place)) {
            self.post(post).await?;
        }
        Ok(())
    }

    /// Notes in `numbers` which entry each post became, by its place in `posts`.
    async fn send_at_once(&self, posts: &[NewPost], numbers: &mut BTreeMap<usize, u64>) -> anyhow::Result<()> {
        let mut link = self.log_in().await?;
        let request = |(NewPost { message_id, text, meta }, id): (&NewPost, u64)| {
            let params = sign_post(&self.key, self.shared.address.did, message_id, text, meta);
            frames::text(rpc::request(id, Dialect::V03.send_method(), params))
        };
        link.send(&posts.iter().zip(0..).flat_map(request).collect::<Vec<_>>()).await?;
        for _ in posts {
            let message = link.receive().await?;
            let frame: Frame = serde_json::from_slice(&message)?;
            if let (Some(place), Ok(outcome)) = (frame.id.map(|id| id as usize), frame.verdict()) {
                let posted: Posted = serde_json::from_str(outcome.get())?;
                self.shared.posted(self.key.did(), &posts[place], posted);
                numbers.insert(place, posted.seq);
            }
        }
        Ok(())
    }

    async fn leave(&self) {
        match self.room.leave().await {
            Ok(left) => self.acknowledge(left.seq, Fact::Left(self.key.did())),
            Err(error) => self.give_up("leaving", &error),
        }
    }

    /// Removes one of the latest to have joined, unless they have gone already.
    async fn kick(&self, choice: u8) -> Result<(), Error> {
        let member = {
            let stays = &self.shared.history.borrow().stays;
            stays[stays.len() - 1 - usize::from(choice) % stays.len().min(8)].member
        };
        if member == self.key.did() {
            return Ok(());
        }
        match self.room.kick(member).await {
            Ok(removed) => self.acknowledge(removed.seq, Fact::Removed(member)),
            Err(error) if error.reason() == Some(Reason::NotFound) => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}

fn new_post(rng: &mut StdRng) -> NewPost {
    NewPost::new(format!("{:016x} ", rng.random::<u64>()).repeat(rng.random_range(1..8)))
}
