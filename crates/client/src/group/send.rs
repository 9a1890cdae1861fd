//! Sends a post to each member of a group, and says who was not reached.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use reqwest::Method;
use reqwest::header::CONTENT_TYPE;
use roomhub_protocol::keys::sealed::Deposit;
use roomhub_protocol::message::rpc::{self, Dialect, Wrapped};
use roomhub_protocol::message::verdict::{self, Judgement, Verdict};
use roomhub_protocol::room::group::{self, Addressing, Broadcast, MAX_WHOLE_ROSTER};
use roomhub_protocol::room::outcome::MemberInfo;
use roomhub_protocol::room::route::Route;
use roomhub_protocol::{Did, json};
use url::Position;

use super::Group;
use crate::client::now;
use crate::retry::Attempts;
use crate::{Client, Error, NewPost, Origin};

const COPIES_AT_ONCE: usize = 64;

/// Who got a post to a group, and who did not, each in the group's order.
#[derive(Debug, Default)]
pub struct Report {
    /// Those whose endpoint took their copy, or whose relay queued it.
    pub reached: Vec<Did>,
    /// The others.
    pub missed: Vec<(Did, Miss)>,
}

/// Why a member is not known to have their copy.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Miss {
    /// The group has no route for them.
    #[error("no endpoint or relay is known")]
    NoRoute,
    /// Nothing was sent.
    #[error("cannot be reached ({0})")]
    Unreachable(String),
    /// Their endpoint or relay said no.
    #[error("refused it ({0})")]
    Refused(String),
    /// The copy was sent and no verdict came back.
    #[error("may have it, but did not say so ({0})")]
    Unconfirmed(String),
}

/// What all copies of one post have in common.
struct Mailing<'a> {
    client: &'a Client,
    group: &'a Group,
    members: Vec<&'a MemberInfo>,
    broadcast: Broadcast,
}

impl Client {
    /// Sends every other member of `group` their copy of `post`, trying each for
    /// [`Timing::retry_for`](crate::Timing::retry_for). An [`Inbox`](crate::Inbox) takes the same post only once, so
    /// it may be sent again within ten minutes.
    pub async fn post_to_group(&self, group: &Group, post: &NewPost) -> Result<Report, Error> {
        post.check()?;
        let (roster, NewPost { message_id, text, meta }) = (group.roster(), post.clone());
        let broadcast = Broadcast::unhosted(&self.identity, &group.room_id, message_id, text, meta, now());
        let mailing = Mailing { client: self, group, members: roster.members(), broadcast };

        let mut served = HashSet::from([self.did()]);
        let others = group.members.iter().filter(|peer| served.insert(peer.did));
        let copies: Vec<_> = others.map(|peer| mailing.deliver(peer.did, peer.route.as_ref())).collect();
        let mut outcomes = stream::iter(copies).buffered(COPIES_AT_ONCE);
        let mut report = Report::default();
        while let Some((did, outcome)) = outcomes.next().await {
            match outcome {
                Ok(()) => report.reached.push(did),
                Err(miss) => report.missed.push((did, miss)),
            }
        }
        Ok(report)
    }
}

impl Mailing<'_> {
    async fn deliver(&self, to: Did, route: Option<&Route>) -> (Did, Result<(), Miss>) {
        let Some(route) = route else { return (to, Err(Miss::NoRoute)) };
        (to, self.persist(to, route).await)
    }

    async fn persist(&self, to: Did, route: &Route) -> Result<(), Miss> {
        let mut attempts = Attempts::start(self.client.timing);
        let (mut dialect, mut may_have_arrived) = (Dialect::V03, false);
        loop {
            let (miss, retry_after) = match self.attempt(to, route, dialect).await {
                Ok(Judgement { verdict, retry_after, summary, .. }) => match verdict {
                    Verdict::Delivered => return Ok(()),
                    // Some agents spend the id before they refuse, so this is good news only after a lost answer.
                    Verdict::Duplicate if may_have_arrived => return Ok(()),
                    Verdict::OtherDialect if dialect == Dialect::V03 => {
                        dialect = Dialect::V1;
                        continue;
                    }
                    Verdict::Unknown => (Miss::Unconfirmed(summary), retry_after.or(Some(Duration::ZERO))),
                    _ => (Miss::Refused(summary), retry_after),
                },
                Err(Error::Unreachable { cause, .. }) => (Miss::Unreachable(cause), Some(Duration::ZERO)),
                Err(Error::Tls { cause, .. }) => (Miss::Unreachable(cause), None),
                Err(Error::Interrupted { cause, .. }) => (Miss::Unconfirmed(cause), Some(Duration::ZERO)),
                Err(Error::Unexpected { what, .. }) => (Miss::Unconfirmed(what), None),
                Err(other) => (Miss::Unreachable(other.to_string()), None),
            };
            may_have_arrived |= matches!(miss, Miss::Unconfirmed(_));
            if !attempts.pause(retry_after).await {
                return Err(match miss {
                    Miss::Unreachable(cause) if may_have_arrived => Miss::Unconfirmed(cause),
                    miss => miss,
                });
            }
        }
    }

    async fn attempt(&self, to: Did, route: &Route, dialect: Dialect) -> Result<Judgement, Error> {
        let (endpoint, identity) = (route.endpoint(), &self.client.identity);
        let http = self.client.http(&Origin::try_from(&endpoint)?)?;
        let mut request = http.request(Method::POST, &endpoint[Position::BeforePath..Position::AfterQuery]);
        let mut body = self.copy(to, dialect);
        match route {
            Route::Direct { token: Some(token), .. } => request = request.bearer_auth(token),
            Route::Direct { .. } => {}
            Route::Relay { enc_pub, .. } => {
                let key = identity.pair_key(*enc_pub).map_err(|_| Error::BadAddress("a usable `enc_pub`"))?;
                body = json::text(&Deposit::seal(identity, &key, to, body.as_bytes()));
            }
        }
        if dialect == Dialect::V1 {
            request = request.header("a2a-version", "1.0");
        }
        let request = request.header(CONTENT_TYPE, "application/json").timeout(self.client.timing.answer_within);
        let response = http.send(request.body(body)).await?;
        Ok(verdict::judge(response.status().as_u16(), &http.body(response).await?, dialect))
    }

    /// The request that carries the copy for `to`, signed now.
    fn copy(&self, to: Did, dialect: Dialect) -> String {
        let (me, is_whole) = (self.client.did(), self.members.len() <= MAX_WHOLE_ROSTER);
        let listed = self.members.iter().filter(|member| is_whole || [me, to].contains(&member.did));
        let addressing = Addressing {
            to,
            context_id: &group::context_id(me, to, None),
            room_name: &self.group.name,
            members: &listed.copied().collect::<Vec<_>>(),
            truncated_from: (!is_whole).then_some(self.members.len()),
            dialect,
            now: now(),
        };
        rpc::request(
            1,
            dialect.send_method(),
            Wrapped { message: self.broadcast.sign(&self.client.identity, addressing) },
        )
    }
}
