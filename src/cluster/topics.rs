//! What nodes say to each other, as JSON under a topic: messages to one node, and questions to all.
//!
//! Each part of the hub listens for its own topics, so this module knows none of their types.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::RwLock;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::{Cluster, Peer};

/// How long a question waits for a node that has stopped answering and is not yet given up on.
const ANSWER_PATIENCE: Duration = Duration::from_secs(2);

/// Nodes of two versions meet in a rolling upgrade, so a number keeps its meaning.
#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub(crate) enum Topic {
    /// The answer to a question.
    Reply = 0,
    /// To a room's owner.
    ToOwner = 1,
    /// From it.
    FromOwner = 2,
    KeyChanged = 3,
    TenantChanged = 4,
    TenantBooked = 5,
    Presence = 6,
    Refusals = 7,
    Totals = 8,
    /// A node's last word: it has answered every command that it ran, and its rooms are free.
    HandedOver = 9,
}

/// Gives whether it understood the message.
type Listener = Box<dyn Fn(&Arc<Peer>, &[u8]) -> bool + Send + Sync>;

#[derive(Default)]
pub(super) struct Listeners(RwLock<HashMap<u8, Listener>>);

impl Cluster {
    /// Has `handle` called with each message under `topic`, in the order in which its node sent them.
    pub(crate) fn listen<M: DeserializeOwned>(
        &self,
        topic: Topic,
        handle: impl Fn(&Arc<Peer>, M) + Send + Sync + 'static,
    ) {
        let listener = move |peer: &Arc<Peer>, json: &[u8]| {
            serde_json::from_slice(json).map(|message| handle(peer, message)).is_ok()
        };
        self.listeners.0.write().insert(topic as u8, Box::new(listener));
    }

    /// Has `answer` answer each question under `topic`.
    pub(crate) fn answer<Q: DeserializeOwned, A: Future<Output: Serialize> + 'static>(
        &self,
        topic: Topic,
        answer: impl Fn(Q) -> A + Send + Sync + 'static,
    ) {
        self.listen(topic, move |peer, (call, question): (u64, Q)| {
            let (peer, answer) = (peer.clone(), answer(question));
            crate::telemetry::spawn(async move { peer.send(Topic::Reply, &(call, answer.await)) });
        });
    }

    /// Asks every other node at once. The future gives the answers of those that could be reached; the rest have
    /// [doubts](Cluster::doubts) meanwhile.
    pub(crate) fn ask_all<A: DeserializeOwned, Q: Serialize>(
        &self,
        topic: Topic,
        question: Q,
    ) -> impl Future<Output = Vec<A>> + use<A, Q> {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        let (call, deadline) = (CALLS.fetch_add(1, Ordering::Relaxed), Instant::now() + ANSWER_PATIENCE);
        let ask = |peer: &Arc<Peer>| {
            let (reply, answer) = oneshot::channel();
            peer.calls.lock().insert(call, reply);
            peer.send(topic, &(call, &question));
            async move { serde_json::from_str(timeout_at(deadline, answer).await.ok()?.ok()?.get()).ok() }
        };
        let answers = join_all(self.peers.read().values().filter(|peer| peer.is_reachable()).map(ask));
        async { answers.await.into_iter().flatten().collect() }
    }

    /// Gives whether the message was understood.
    pub(super) fn deliver(&self, peer: &Arc<Peer>, topic: u8, json: &[u8]) -> bool {
        if topic != Topic::Reply as u8 {
            return self.listeners.0.read().get(&topic).is_some_and(|listener| listener(peer, json));
        }
        let Ok((call, answer)) = serde_json::from_slice::<(u64, Box<RawValue>)>(json) else { return false };
        // Whoever asked may have stopped waiting.
        peer.calls.lock().remove(&call).map(|reply| reply.send(answer));
        true
    }
}
