//! Verifies what the members of a group send, as it reaches an endpoint or comes out of a relay.

use std::collections::{HashSet, VecDeque};

use roomhub_protocol::json::Object;
use roomhub_protocol::keys::keystate;
use roomhub_protocol::keys::sealed::Deposit;
use roomhub_protocol::message::rpc::{self, Dialect, Request};
use roomhub_protocol::message::{REPLAY_WINDOW_SECONDS, reply};
use roomhub_protocol::room::group::{self, GroupPost};
use roomhub_protocol::{Did, Reason, Refusal};
use serde_json::json;

use super::Group;
use crate::Client;
use crate::client::now;

/// The most posts that an inbox takes within the replay window, since it must remember each.
const MAX_REMEMBERED: usize = 100_000;

/// What stands behind a member's endpoint: give it each request's body, and send back its answer.
#[derive(Debug)]
pub struct Inbox {
    client: Client,
    seen: HashSet<(Did, String)>,
    /// The same posts with their times of arrival, oldest first.
    arrivals: VecDeque<(i64, (Did, String))>,
}

/// What came of one request to an [`Inbox`].
#[derive(Debug)]
pub struct Receipt {
    /// The verified post, or `None` for one that was taken before.
    pub post: Result<Option<GroupPost>, Refusal>,
    /// The JSON to answer with, under HTTP 200.
    pub answer: String,
}

impl Inbox {
    /// An inbox for the identity of `client`.
    pub fn new(client: Client) -> Self {
        Self { client, seen: HashSet::new(), arrivals: VecDeque::new() }
    }

    /// Takes a request or a sealed deposit, if it is a fresh post to one of `groups` by one of its members.
    pub fn receive(&mut self, body: &[u8], groups: &[Group]) -> Receipt {
        let now = now();
        let verified = self.client.open(body, groups, Some(now));
        let taken = verified.and_then(|post| Ok((self.is_new(&post, now)?, post)));
        let answer = match (&taken, Request::parse(body)) {
            (Ok(_), _) if is_deposit(body) => json!({"queued": true}).to_string(),
            (Err(refusal), _) if is_deposit(body) => {
                json!({"queued": false, "error": refusal.to_error(Dialect::V03)}).to_string()
            }
            (taken, request) => {
                let (id, dialect) = request.map_or((None, Dialect::V03), |request| (request.id, request.dialect()));
                let reply = taken.as_ref().map_err(Clone::clone).map(|(_, post)| {
                    reply::sign(
                        &self.client.identity,
                        &post.copy(self.client.did()),
                        &post.copy_sig,
                        "{}",
                        dialect,
                        now,
                    )
                });
                rpc::response(id, dialect, reply)
            }
        };
        Receipt { post: taken.map(|(is_new, post)| is_new.then_some(post)), answer }
    }

    fn is_new(&mut self, post: &GroupPost, now: i64) -> Result<bool, Refusal> {
        let is_old = |(at, _): &mut (i64, _)| now - *at > REPLAY_WINDOW_SECONDS as i64;
        while let Some((_, key)) = self.arrivals.pop_front_if(is_old) {
            self.seen.remove(&key);
        }
        let key = (post.from, post.message_id.clone());
        if self.seen.contains(&key) {
            return Ok(false);
        }
        if self.seen.len() == MAX_REMEMBERED {
            return Err(Refusal::new(Reason::Overloaded, "too many posts have come lately; send it again later"));
        }
        self.seen.insert(key.clone());
        self.arrivals.push_back((now, key));
        Ok(true)
    }
}

impl Client {
    /// Verifies a request or a sealed deposit that has waited somewhere, such as at a relay, as a post to one of
    /// `groups` by one of its members. Neither its age nor whether it was seen before is checked.
    pub fn verify_group_post(&self, body: &[u8], groups: &[Group]) -> Result<GroupPost, Refusal> {
        self.open(body, groups, None)
    }

    fn open(&self, body: &[u8], groups: &[Group], now: Option<i64>) -> Result<GroupPost, Refusal> {
        let post = if is_deposit(body) { self.open_deposit(body, now)? } else { self.open_request(body, now)? };
        let mut members = groups.iter().filter(|group| group.room_id == post.room_id).flat_map(|group| &group.members);
        if !members.any(|peer| peer.did == post.from) {
            let detail = "the recipient has no such group, or the sender is not in their copy of it";
            return Err(Refusal::new(Reason::NotAMember, detail));
        }
        Ok(post)
    }

    fn open_request(&self, body: &[u8], now: Option<i64>) -> Result<GroupPost, Refusal> {
        let request = Request::parse(body).map_err(malformed)?;
        if !request.is_send() {
            return Err(Refusal::new(Reason::UnknownMethod, "send a message with `message/send` or `SendMessage`"));
        }
        group::verify_unhosted(&rpc::message_in(&request.params()?)?, request.dialect(), self.did(), now)
    }

    fn open_deposit(&self, body: &[u8], now: Option<i64>) -> Result<GroupPost, Refusal> {
        let deposit: Deposit = serde_json::from_slice(body).map_err(|_| malformed("the deposit is not well formed"))?;
        let request = self.identity.pair_key(deposit.from_enc).and_then(|key| key.open(&deposit.blob));
        let post = self.open_request(&request.map_err(malformed)?, now)?;
        let (record, at) = (post.keystate.as_deref(), now.unwrap_or(post.timestamp));
        let is_signed = keystate::signed_for(post.from, record, at, deposit.signed_text().as_bytes(), &deposit.sig);
        if !is_signed || (deposit.from, deposit.to) != (post.from, self.did()) {
            return Err(Refusal::new(Reason::BadSignature, "the deposit is not signed by the sender of its message"));
        }
        Ok(post)
    }
}

fn is_deposit(body: &[u8]) -> bool {
    Object::strict(body).is_ok_and(|fields| fields.get("blob").is_some())
}

fn malformed(detail: impl ToString) -> Refusal {
    Refusal::new(Reason::Malformed, detail.to_string())
}
