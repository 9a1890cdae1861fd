//! Moves packets between this node and its peers. Each node listens on one NATS subject, whatever its rooms.

use std::sync::Arc;
use std::time::Duration;

use actix::ArbiterHandle;
use async_nats::connection::State;
use async_nats::{Client, Subject};
use bytes::Bytes;
use futures_util::StreamExt as _;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::TaskTracker;

use super::{BEAT, Cluster, NatsSettings, Peer, packet, peer};
use crate::store::{MasterKey, NodeId};
use crate::telemetry::METRICS;

/// The size to which batches are cut, unless the server takes less. It is NATS's usual limit.
const PACKET_BYTES: usize = 1 << 20;

/// The connection to NATS.
pub(crate) struct Link {
    client: Client,
    secret: [u8; 32],
    /// The thread of the client and of every task here, so that a packet crosses no other.
    arbiter: ArbiterHandle,
    receiver: Mutex<Option<DropGuard>>,
    senders: TaskTracker,
}

impl Link {
    pub(crate) async fn connect(
        settings: &NatsSettings,
        name: &str,
        master_key: &MasterKey,
        arbiter: ArbiterHandle,
    ) -> anyhow::Result<Self> {
        let ((done, connected), settings, name) = (oneshot::channel(), settings.clone(), name.to_owned());
        arbiter.spawn(async move { drop(done.send(settings.connect(&name).await)) });
        let (receiver, senders) = Default::default();
        Ok(Self { client: connected.await??, secret: master_key.cluster_secret(), arbiter, receiver, senders })
    }

    pub(super) fn is_connected(&self) -> bool {
        self.client.connection_state() == State::Connected
    }

    /// The client would keep a packet until it is connected again, when its sender has long given up on it.
    async fn publish(&self, subject: &Subject, packet: Bytes) {
        if self.is_connected() {
            METRICS.link_bytes.increment(packet.len() as u64);
            self.client.publish(subject.clone(), packet).await.ok();
        }
    }
}

fn subject(node: NodeId) -> Subject {
    format!("roomhub.{node}").into()
}

impl Cluster {
    /// Listens for packets to the lease `me`, and no longer for those to an earlier one.
    pub(super) fn receive_as(self: &Arc<Self>, me: NodeId) {
        let Some(link) = &self.link else { return };
        let (cluster, client, stop) = (self.clone(), link.client.clone(), CancellationToken::new());
        *link.receiver.lock() = Some(stop.clone().drop_guard());
        let receive = async move {
            let Ok(mut packets) = client.subscribe(subject(me)).await else { return };
            while let Some(packet) = packets.next().await {
                cluster.receive(&packet.payload);
            }
        };
        link.arbiter.spawn(async move { stop.run_until_cancelled(receive).await.unwrap_or_default() });
    }

    fn receive(&self, packet: &[u8]) {
        let Some(peer) = packet::sender(packet).and_then(|id| self.peers.read().get(&id).cloned()) else {
            // It may be a node that has just joined. It is answered once its lease has been seen.
            return self.look.notify_one();
        };
        let Some(received) = peer.receive(packet).filter(|_| !peer.is_gone()) else { return };
        if received.is_loss {
            self.lose(&peer);
        }
        if received.is_new_contact {
            self.doubt();
        }
        for (topic, message) in peer::messages(&received.batch) {
            if !self.deliver(&peer, topic, message) {
                tracing::warn!(topic, "a message from another node cannot be read; do they run the same version?");
                peer.count_as_gap();
                return self.lose(&peer);
            }
        }
    }

    /// Makes the peers those of `nodes` that are not this one.
    pub(super) fn keep_peers(self: &Arc<Self>, nodes: &[NodeId]) {
        let (Some(link), me) = (&self.link, self.id()) else { return };
        let mut peers = self.peers.write();
        let gone: Vec<_> = peers.extract_if(.., |id, _| !nodes.contains(id)).collect();
        for id in nodes.iter().filter(|id| **id != me && !link.senders.is_closed()) {
            peers.entry(*id).or_insert_with(|| {
                let peer = Arc::new(Peer::new(&link.secret, me, *id));
                link.arbiter.spawn(link.senders.track_future(self.clone().send_to(peer.clone())));
                peer
            });
        }
        drop(peers);
        for (_, peer) in gone {
            peer.part_for_good();
            self.lose(&peer);
        }
    }

    async fn send_to(self: Arc<Self>, peer: Arc<Peer>) {
        let (Some(link), subject) = (&self.link, subject(peer.id)) else { return };
        // Short of the lease, so that requests fail over as soon as the peer's rooms can.
        let patience = self.lease_span * 2 / 3;
        loop {
            let is_last = peer.is_gone();
            // While NATS takes nothing, a packet is better lost than the watch for silence held up.
            for packet in peer.packets(link.client.max_payload().min(PACKET_BYTES)) {
                if timeout(patience / 2, link.publish(&subject, packet)).await.is_err() {
                    break;
                }
            }
            if is_last {
                return link.publish(&subject, peer.goodbye()).await;
            }
            timeout(BEAT, peer.has_news.notified()).await.ok();
            if peer.falls_silent(patience) {
                tracing::warn!(node = %peer.id, "another node does not answer over NATS");
                self.lose(&peer);
            }
        }
    }

    pub(super) fn lose(&self, peer: &Peer) {
        METRICS.link_losses.increment(1);
        peer.calls.lock().clear();
        self.on_loss.get().into_iter().for_each(|handle| handle(peer.id));
        self.look.notify_one();
        self.doubt();
    }

    pub(super) fn reaches_every_peer(&self) -> bool {
        let unreachable = self.peers.read().values().filter(|peer| !peer.is_reachable()).count();
        METRICS.unreachable_nodes.set(unreachable as f64);
        unreachable == 0
    }

    /// Gives the nodes that are running a moment to hear of this one, so that its first requests need not wait.
    pub(crate) async fn meet_peers(&self) {
        let mut doubts = self.doubts();
        timeout(Duration::from_secs(1), doubts.wait_for(|()| self.reaches_every_peer())).await.ok();
    }

    /// Sends what is left, and then word that nothing more will come.
    pub(super) async fn say_goodbye(&self) {
        let Some(link) = &self.link else { return };
        link.senders.close();
        self.peers.read().values().for_each(|peer| peer.part_for_good());
        link.senders.wait().await;
        if link.is_connected() {
            link.client.flush().await.ok();
        }
    }
}
