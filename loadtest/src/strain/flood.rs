//! Senders who take no notice of a refusal. A refused post uses up nothing, so they send it again as it is, which lets
//! one core offer far more than it could sign.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use futures_util::future::try_join_all;
use futures_util::{StreamExt as _, TryStreamExt as _, stream};
use rand::distr::{Alphanumeric, SampleString as _};
use roomhub_protocol::keys::random_hex;
use roomhub_protocol::message::meta::Meta;
use roomhub_protocol::message::rpc::{self, Dialect};
use roomhub_protocol::{Did, Identity};
use serde::Deserialize;
use tokio::task::{JoinSet, yield_now};
use tokio::time::{interval_at, sleep};

use super::crowd::Crowd;
use crate::generator::frames::{self, Received};
use crate::generator::link::Link;
use crate::generator::traffic::Latencies;
use crate::system::hub::sign_post;

const TEXT_BYTES: usize = 256;
/// How often a sender at a rate writes what has become due.
const TICK: Duration = Duration::from_millis(20);
/// A sender whose socket is this far behind offers nothing more.
const UNWRITTEN_BYTES: usize = 64 << 10;
const DRAIN_PATIENCE: Duration = Duration::from_secs(120);

#[derive(Debug, Clone, Copy)]
pub(super) enum Pressure {
    /// Each sender keeps this many unanswered.
    InFlight(usize),
    /// All together send this many a second.
    Rate(f64),
}

/// The answers that came within the timed window.
#[derive(Default)]
pub(super) struct Answers {
    pub(super) accepted: Latencies,
    /// By reason.
    pub(super) refused: BTreeMap<String, u64>,
}

impl Answers {
    pub(super) fn refusals(&self) -> u64 {
        self.refused.values().sum()
    }
}

/// Each room's owner sends, and all of its members read.
pub(super) struct Flood {
    senders: Vec<Sender>,
    readers: JoinSet<Result<()>>,
}

struct Sender {
    link: Link,
    posts: Posts,
    unwritten: Vec<u8>,
}

struct Posts {
    author: Arc<Identity>,
    room: Did,
    is_forged: bool,
    /// By the call's id: its frame, and when it was last sent.
    signed: Vec<(Vec<u8>, Instant)>,
    unsent: VecDeque<usize>,
    unanswered: usize,
}

#[derive(Deserialize)]
struct Answer<'a> {
    id: usize,
    #[serde(borrow)]
    error: Option<Refused<'a>>,
}

#[derive(Deserialize)]
struct Refused<'a> {
    code: i32,
    #[serde(borrow)]
    data: Why<'a>,
}

#[derive(Deserialize)]
struct Why<'a> {
    reason: &'a str,
    retry_after_ms: Option<u64>,
}

impl Flood {
    /// With `is_forged`, every signature is wrong.
    pub(super) async fn connect(crowd: &Crowd, is_forged: bool) -> Result<Self> {
        let (mut senders, mut readers) = (Vec::new(), JoinSet::new());
        let followers = stream::iter(0..crowd.members.len()).map(|member| crowd.follow(member, crowd.start()));
        for mut follower in followers.buffered(64).try_collect::<Vec<_>>().await? {
            readers.spawn_local(poll_fn(move |context| {
                while follower.link.poll_read(context, |_| Ok(()))?.is_ready() {}
                Poll::Pending
            }));
        }
        for (number, room) in crowd.rooms.iter().enumerate() {
            let (author, (signed, unsent, unanswered)) = (crowd.owner(number).clone(), Default::default());
            let link = crowd.log_in(&author).await?;
            let posts = Posts { author, room: *room, is_forged, signed, unsent, unanswered };
            senders.push(Sender { link, posts, unwritten: Vec::new() });
        }
        Ok(Self { senders, readers })
    }

    /// Signs until `posts` are in stock.
    pub(super) async fn sign_ahead(&mut self, posts: usize) {
        let each = posts.div_ceil(self.senders.len());
        for Sender { posts, .. } in &mut self.senders {
            (posts.unsent.len()..each).for_each(|_| posts.sign());
            yield_now().await;
        }
    }

    /// Sends for `warm_up` and then for `window`, and waits until every call is answered.
    pub(super) async fn press(&mut self, pressure: Pressure, warm_up: Duration, window: Duration) -> Result<Answers> {
        let (start, answers, senders) = (Instant::now(), RefCell::default(), self.senders.len());
        let window = start + warm_up..start + warm_up + window;
        let send = async |(number, sender): (usize, &mut Sender)| {
            let mut ticks = interval_at((start + TICK.mul_f64(number as f64 / senders as f64)).into(), TICK);
            let mut offered = 0;
            let step = |context: &mut Context| {
                while ticks.poll_tick(context).is_ready() {}
                sender.read(context, |now| window.contains(&now), &mut answers.borrow_mut())?;
                let now = Instant::now();
                let due = match pressure {
                    _ if now >= window.end => 0,
                    Pressure::InFlight(posts) => posts.saturating_sub(sender.posts.unanswered),
                    Pressure::Rate(rate) => {
                        let so_far = ((now - start).as_secs_f64() * rate / senders as f64) as usize;
                        so_far - std::mem::replace(&mut offered, so_far)
                    }
                };
                sender.write(context, due, now)?;
                if now >= window.end && sender.posts.unanswered == 0 {
                    Poll::Ready(anyhow::Ok(()))
                } else {
                    Poll::Pending
                }
            };
            poll_fn(step).await
        };
        tokio::select! {
            sent = try_join_all(self.senders.iter_mut().enumerate().map(send)) => drop(sent?),
            Some(ended) = self.readers.join_next() => ended?.context("a reader")?,
            () = sleep(window.end - start + DRAIN_PATIENCE) => anyhow::bail!("the hub left posts unanswered"),
        }
        Ok(answers.take())
    }
}

impl Sender {
    fn read(&mut self, context: &mut Context, is_timed: impl Fn(Instant) -> bool, answers: &mut Answers) -> Result<()> {
        let Self { link, posts, .. } = self;
        let mut take = |received: Received| {
            let (Received::Message(message), now) = (received, Instant::now()) else { return Ok(()) };
            let Answer { id, error } = serde_json::from_slice(message)?;
            let (frame, sent_at) = posts.signed.get_mut(id).context("the hub answered a call that was not made")?;
            posts.unanswered -= 1;
            let Some(Refused { code, data: Why { reason, retry_after_ms } }) = error else {
                ensure!(!posts.is_forged, "the hub accepted a bad signature");
                *frame = Vec::new();
                is_timed(now).then(|| answers.accepted.record(now - *sent_at));
                return Ok(());
            };
            let says_when = code == -32004 && retry_after_ms.is_some();
            ensure!(says_when || posts.is_forged, "the hub refused a post as {reason}, and not for a while");
            posts.unsent.push_front(id);
            is_timed(now).then(|| *answers.refused.entry(reason.into()).or_default() += 1);
            Ok(())
        };
        while link.poll_read(context, &mut take)?.is_ready() {}
        Ok(())
    }

    fn write(&mut self, context: &mut Context, due: usize, now: Instant) -> Result<()> {
        let Self { link, posts, unwritten } = self;
        for _ in 0..due {
            if unwritten.len() > UNWRITTEN_BYTES {
                break;
            }
            unwritten.extend(posts.take(now));
        }
        link.write_ready(context, unwritten)
    }
}

impl Posts {
    fn sign(&mut self) {
        let text = Alphanumeric.sample_string(&mut rand::rng(), TEXT_BYTES);
        let params = sign_post(&self.author, self.room, &random_hex::<16>(), &text, &Meta::default());
        let mut call = rpc::request(self.signed.len() as u64, Dialect::V03.send_method(), params);
        if self.is_forged {
            call = call.replace(&text, "not what was signed");
        }
        self.unsent.push_back(self.signed.len());
        self.signed.push((frames::text(call), Instant::now()));
    }

    fn take(&mut self, now: Instant) -> &[u8] {
        if self.unsent.is_empty() {
            self.sign();
        }
        let (frame, sent_at) = &mut self.signed[self.unsent.pop_front().unwrap_or_default()];
        (*sent_at, self.unanswered) = (now, self.unanswered + 1);
        frame
    }
}
