//! Bounds how many pushes run at once, so that dead endpoints cost the others nothing and nobody is flooded.

use std::hash::Hash;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use crate::network::network_of;

/// Requests in flight, to one origin and in all.
const FOR_EACH_ORIGIN: usize = 256;
const IN_ALL: usize = 4096;
/// Of those, the share that routes which are unproven or failing can hold.
const SUSPECT_FOR_EACH_ORIGIN: usize = 128;
const SUSPECT_IN_ALL: usize = 1024;
/// How many requests a second one host gets from unproven routes without answering as an agent does.
const TRIALS_A_SECOND: usize = 8;

pub(super) struct Slots {
    all: Arc<Semaphore>,
    suspect: Arc<Semaphore>,
    origins: Keyed<String>,
    suspect_origins: Keyed<String>,
    trials: Keyed<IpAddr>,
}

impl Default for Slots {
    fn default() -> Self {
        let (origins, suspect_origins, trials) = Default::default();
        let (all, suspect) = (Arc::new(Semaphore::new(IN_ALL)), Arc::new(Semaphore::new(SUSPECT_IN_ALL)));
        Self { all, suspect, origins, suspect_origins, trials }
    }
}

/// A turn at a host that has not shown that it wants these requests. It comes back after a second, or when dropped.
pub(super) struct Trial(AbortOnDropHandle<()>);

impl Trial {
    /// The host did not answer as an agent does, so the turn stays spent for its whole second.
    pub(super) fn failed(self) {
        self.0.detach();
    }
}

impl Slots {
    /// Waits for leave to send one request to `origin`, which lasts as long as the result is held.
    pub(super) async fn take(&self, origin: &String, is_suspect: bool) -> Vec<OwnedSemaphorePermit> {
        // The narrowest comes first, so that whoever queues for a busy origin holds nothing that others need.
        let mut permits = Vec::with_capacity(4);
        if is_suspect {
            permits.push(acquire(self.suspect_origins.get(origin, SUSPECT_FOR_EACH_ORIGIN)).await);
        }
        permits.push(acquire(self.origins.get(origin, FOR_EACH_ORIGIN)).await);
        if is_suspect {
            permits.push(acquire(self.suspect.clone()).await);
        }
        permits.push(acquire(self.all.clone()).await);
        permits
    }

    /// Counted by address, because any number of names and ports can lead to one victim.
    pub(super) async fn trial(&self, host: IpAddr) -> Trial {
        let permit = acquire(self.trials.get(&network_of(host), TRIALS_A_SECOND)).await;
        Trial(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            drop(permit);
        })))
    }

    pub(super) fn sweep(&self) {
        self.origins.sweep();
        self.suspect_origins.sweep();
        self.trials.sweep();
    }
}

async fn acquire(semaphore: Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.acquire_owned().await.expect("these semaphores are never closed")
}

struct Keyed<K>(DashMap<K, Arc<Semaphore>>);

impl<K: Hash + Eq> Default for Keyed<K> {
    fn default() -> Self {
        Self(DashMap::new())
    }
}

impl<K: Hash + Eq + Clone> Keyed<K> {
    fn get(&self, key: &K, permits: usize) -> Arc<Semaphore> {
        self.0.entry(key.clone()).or_insert_with(|| Arc::new(Semaphore::new(permits))).clone()
    }

    fn sweep(&self) {
        self.0.retain(|_, semaphore| Arc::strong_count(semaphore) > 1);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn failed_trials_are_paced_and_proven_ones_are_not() {
        let (slots, host, start) = (Slots::default(), IpAddr::from([127, 0, 0, 1]), Instant::now());
        for _ in 0..100 {
            drop(slots.trial(host).await);
        }
        assert_eq!(start.elapsed().as_secs(), 0);
        for _ in 0..=3 * TRIALS_A_SECOND {
            slots.trial(host).await.failed();
        }
        assert_eq!(start.elapsed().as_secs(), 3);
    }

    #[tokio::test(start_paused = true)]
    async fn suspects_cannot_take_every_slot() {
        let (slots, origin) = (Slots::default(), "http://one".to_owned());
        let mut hanging = Vec::new();
        while let Ok(held) = tokio::time::timeout(Duration::from_secs(1), slots.take(&origin, true)).await {
            hanging.push(held);
        }
        assert_eq!(hanging.len(), SUSPECT_FOR_EACH_ORIGIN);
        assert!(tokio::time::timeout(Duration::from_secs(1), slots.take(&origin, false)).await.is_ok());
    }
}
