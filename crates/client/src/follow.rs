//! A room's log as a stream that outlives connections.

use std::collections::VecDeque;
use std::num::NonZeroUsize;
use std::sync::LazyLock;
use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt as _};
use roomhub_protocol::message::session::{self, EndReason, Ended, Subscribe, Subscribed};
use tokio::time::{sleep, timeout};

use crate::client::decode;
use crate::retry::{self, Backoff};
use crate::socket::{Heard, Socket};
use crate::verified::SoundPage;
use crate::{Cursor, Error, Room, RoomAddress, Verified};

/// Enough to keep every core verifying while the caller deals with the page before.
static PAGES_AT_ONCE: LazyLock<usize> =
    LazyLock::new(|| (4 * std::thread::available_parallelism().map_or(1, NonZeroUsize::get)).min(32));

/// What a follower learns.
#[derive(Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every update is an entry")]
pub enum Update {
    /// The next entry.
    Entry(Verified),
    /// The subscription is live, for the first time or again.
    Connected,
    /// The connection failed, and will be tried again. Nothing is lost.
    Reconnecting {
        /// What happened.
        cause: Error,
        /// How long until the next attempt.
        wait: Duration,
    },
    /// Nothing more will come. It is the last item.
    Ended(EndReason),
}

enum State {
    Starting,
    Live(BoxStream<'static, Result<News, Error>>),
    Waiting(Duration),
    Over,
}

/// What a subscription brings.
enum News {
    Page(SoundPage),
    Ended(Ended),
    /// The hub has nothing to say.
    Quiet,
}

struct Follower {
    room: Room,
    /// Past all that is verified, which includes `ready`. `None` until the hub has said where "now" is.
    cursor: Option<Cursor>,
    ready: VecDeque<Verified>,
    state: State,
    backoff: Backoff,
}

impl Room {
    /// The entries after `from`, or with `None` from now on: verified, in order and each once.
    ///
    /// The first connection is tried for [`Timing::retry_for`](crate::Timing::retry_for), and after it the stream
    /// reconnects without limit. An error is the last item. The stream works only while it is polled, and is safe to
    /// poll in `select!`.
    pub fn follow(&self, from: Option<Cursor>) -> BoxStream<'static, Result<Update, Error>> {
        let follower = Follower {
            room: self.clone(),
            cursor: from,
            ready: VecDeque::new(),
            state: State::Starting,
            backoff: Backoff::default(),
        };
        let step = |mut follower: Follower| async {
            let update = match (follower.next().await?, &follower.cursor) {
                (Err(error), Some(cursor)) => Err(follower.room.with_heads(cursor, error).await),
                (update, _) => update,
            };
            Some((update, follower))
        };
        stream::unfold(follower, step).fuse().boxed()
    }
}

impl Follower {
    async fn next(&mut self) -> Option<Result<Update, Error>> {
        loop {
            if let Some(entry) = self.ready.pop_front() {
                return Some(Ok(Update::Entry(entry)));
            }
            let step = match std::mem::replace(&mut self.state, State::Over) {
                State::Over => return None,
                State::Starting => {
                    // A member-only room's follower needs its keys before the first post, not after it.
                    if let Err(error) = self.room.reveal(Vec::new()).await {
                        return Some(Err(error));
                    }
                    let subscription = retry::persist(self.room.client.timing, || subscribe(&self.room, &self.cursor));
                    return Some(subscription.await.map(|subscription| self.connected(subscription)));
                }
                State::Waiting(wait) => {
                    sleep(wait).await;
                    subscribe(&self.room, &self.cursor).await.map(|subscription| Some(self.connected(subscription)))
                }
                State::Live(news) => self.listen(news).await,
            };
            match step {
                Ok(None) => {}
                Ok(Some(update)) => return Some(Ok(update)),
                Err(error) => return Some(self.recover(error)),
            }
        }
    }

    fn connected(&mut self, (socket, subscribed): (Socket, Subscribed)) -> Update {
        // A cursor of our own is not moved on the hub's word: the first page has to account for any jump.
        self.cursor.get_or_insert(Cursor::after(subscribed.after));
        self.state = State::Live(news(socket, self.room.address.clone()));
        Update::Connected
    }

    fn recover(&mut self, cause: Error) -> Result<Update, Error> {
        // The certificate was good before, so this is a lapse or a network's sign-in page, and will pass.
        let lapse = matches!(cause, Error::Tls { .. }).then_some(Duration::ZERO);
        let Some(least) = cause.retry_after().or(lapse) else { return Err(cause) };
        let wait = self.backoff.next_wait().max(least);
        self.state = State::Waiting(wait);
        Ok(Update::Reconnecting { cause, wait })
    }

    async fn listen(&mut self, mut news: BoxStream<'static, Result<News, Error>>) -> Result<Option<Update>, Error> {
        let next = news.next().await.ok_or_else(|| Error::interrupted(&self.room.address.hub, "closed"))??;
        self.backoff = Backoff::default();
        let cursor = self.cursor.get_or_insert_default();
        match next {
            News::Page(page) => {
                let entries = self.room.reveal(cursor.accept(page, Some(self.room.me()))?).await?;
                entries.iter().for_each(|entry| cursor.advance(entry));
                self.ready.extend(entries);
            }
            News::Ended(Ended { first_seq: Some(first_seq), .. }) => return Err(Error::Pruned { first_seq }),
            News::Ended(Ended { reason, .. }) => {
                return check_for_hidden_posts(&self.room, cursor).await.map(|()| Some(Update::Ended(reason)));
            }
            News::Quiet => check_for_hidden_posts(&self.room, cursor).await?,
        }
        self.state = State::Live(news);
        Ok(None)
    }
}

/// What `socket` brings, in order, with the next pages being verified meanwhile.
fn news(socket: Socket, address: RoomAddress) -> BoxStream<'static, Result<News, Error>> {
    let heard = stream::try_unfold(socket, |mut socket| async { Ok(Some((socket.listen().await?, socket))) });
    heard.map(move |heard| understand(heard, address.clone())).buffered(*PAGES_AT_ONCE).boxed()
}

async fn understand(heard: Result<Heard, Error>, address: RoomAddress) -> Result<News, Error> {
    match heard? {
        Heard::Notification { method, params } if method == session::PAGE => {
            SoundPage::read(Box::<str>::from(params).into(), address).await.map(News::Page)
        }
        Heard::Notification { method, params } if method == session::ENDED => {
            decode(&address.hub, params.get()).map(News::Ended)
        }
        _ => Ok(News::Quiet),
    }
}

/// Pages do not say where the log ends. A read does, and fails if it ends with an erasure unexplained.
async fn check_for_hidden_posts(room: &Room, cursor: &Cursor) -> Result<(), Error> {
    if cursor.verify_end().is_ok() {
        return Ok(());
    }
    match room.read(&mut cursor.clone(), None, None).await {
        Err(breach @ Error::Untrusted(_)) => Err(breach),
        _ => Ok(()),
    }
}

async fn subscribe(room: &Room, cursor: &Option<Cursor>) -> Result<(Socket, Subscribed), Error> {
    let handshake = async {
        let mut socket = Socket::open(&room.client, &room.http).await?;
        let subscribe = Subscribe { room: room.address.did, after: cursor.as_ref().map(Cursor::seq), form: None };
        let subscribed = socket.call(session::SUBSCRIBE, subscribe).await?;
        Ok((socket, subscribed))
    };
    let in_time = timeout(room.client.timing.answer_within, handshake).await;
    in_time.map_err(|_| Error::interrupted(&room.address.hub, "no answer to the login"))?
}
