//! Bounds how many pushes run at once, so that dead endpoints cost the others nothing and nobody is flooded.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use roomhub_protocol::Did;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::task::AbortOnDropHandle;

use crate::keyed::Keyed;
use crate::network::network_of;

/// How many requests a second one host gets from unproven routes without answering as an agent does.
const TRIALS_A_SECOND: usize = 8;

/// Routes of each standing have slots of their own, so those that hang can starve only their like.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Standing {
    Healthy,
    Failing,
    Unproven,
}

impl Standing {
    /// How many requests may be in flight to one origin, for one room, and in all.
    fn limits(self) -> [usize; 3] {
        match self {
            Self::Healthy => [256, 1024, 2048],
            Self::Failing | Self::Unproven => [128, 256, 1024],
        }
    }
}

#[derive(Default)]
pub(super) struct Slots {
    origins: Keyed<(Standing, Arc<str>)>,
    rooms: Keyed<(Standing, Did)>,
    all: Keyed<Standing>,
    trials: Keyed<IpAddr>,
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
    pub(super) async fn take(&self, room: Did, origin: &Arc<str>, standing: Standing) -> [OwnedSemaphorePermit; 3] {
        let [for_origin, for_room, in_all] = standing.limits();
        // The narrowest comes first, so that whoever queues for a busy origin holds nothing that others need.
        [
            acquire(self.origins.get((standing, origin.clone()), for_origin)).await,
            acquire(self.rooms.get((standing, room), for_room)).await,
            acquire(self.all.get(standing, in_all)).await,
        ]
    }

    /// Counted by address, because any number of names and ports can lead to one victim.
    pub(super) async fn trial(&self, host: IpAddr) -> Trial {
        let permit = acquire(self.trials.get(network_of(host), TRIALS_A_SECOND)).await;
        Trial(AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(Duration::from_secs(1)).await;
            drop(permit);
        })))
    }

    pub(super) fn sweep(&self) {
        self.origins.sweep();
        self.rooms.sweep();
        self.trials.sweep();
    }
}

async fn acquire(semaphore: Arc<Semaphore>) -> OwnedSemaphorePermit {
    semaphore.acquire_owned().await.expect("these semaphores are never closed")
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;
    use crate::fixtures::did;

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
    async fn hanging_routes_of_one_room_starve_neither_its_healthy_ones_nor_another_room() {
        let slots = Slots::default();
        let take = async |room, origin: usize, standing| {
            tokio::time::timeout(Duration::from_secs(1), slots.take(did(room), &origin.to_string().into(), standing))
                .await
        };
        let mut hanging = Vec::new();
        while let Ok(held) = take(1, hanging.len(), Standing::Unproven).await {
            hanging.push(held);
        }
        assert_eq!(hanging.len(), Standing::Unproven.limits()[1]);
        assert!(take(1, 0, Standing::Healthy).await.is_ok() && take(2, 0, Standing::Unproven).await.is_ok());
    }
}
