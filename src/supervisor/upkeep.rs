//! What keeps this node's readers served while rooms change hands, and what it does when it loses its lease.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt as _, stream};
use tokio::time::{Instant, sleep, timeout_at};

use super::Supervisor;
use crate::delivery::Feed;
use crate::room::{Abandon, Command};
use crate::telemetry::Trace;

/// How many stale feeds are seen to at once. Few, so that a node's death leaves the store's connections to requests.
const MENDED_AT_ONCE: usize = 4;
const MEND_EVERY: Duration = Duration::from_secs(1);
const TIDY_EVERY: Duration = Duration::from_secs(5);

impl Supervisor {
    /// Runs until it is dropped.
    pub(crate) async fn keep_up(self: &Arc<Self>) {
        let mend = async {
            let mut doubts = self.services.cluster.doubts();
            loop {
                // After a node's death there may be very many, and each round starts with those that have news by then.
                let (stale, round_ends) = (self.feeds.stale().await, Instant::now() + MEND_EVERY);
                let in_time = stream::iter(stale).take_while(|_| ready(Instant::now() < round_ends));
                in_time.for_each_concurrent(MENDED_AT_ONCE, |feed| self.mend(feed)).await;

                timeout_at(round_ends, doubts.changed()).await.ok();
            }
        };
        let tidy = async {
            loop {
                sleep(TIDY_EVERY).await;
                self.tidy_places().await;
            }
        };
        tokio::join!(mend, tidy);
    }

    /// Has a feed that may have missed something fed again. Until that works, its readers get what the store has.
    async fn mend(self: &Arc<Self>, feed: Arc<Feed>) {
        let followed = async { self.send(feed.identity.did(), Command::Follow, &Trace::default())?.await };
        if followed.await.is_err() {
            feed.look_in_store().await.ok();
        }
    }

    /// Drops every room without a word to the store, as they may all have other owners by now.
    pub(crate) async fn drop_rooms(&self) {
        self.forget_owned();
        while !self.rooms.is_empty() {
            self.rooms.iter().for_each(|live| live.mailbox.do_send(Abandon));
            sleep(Duration::from_millis(20)).await;
        }
        self.services.store.settle().await;
        self.feeds.disown();
    }
}
