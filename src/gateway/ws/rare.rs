//! A set of futures that seldom have news, such as a connection's timers, and that costs next to nothing to poll
//! meanwhile. A plain `FuturesUnordered` walks three allocations to find that out, on every delivery.

use std::pin::Pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, Wake, Waker};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{Stream, StreamExt as _};

/// It belongs to the task that first polls it.
pub(super) struct Rare<T> {
    futures: FuturesUnordered<LocalBoxFuture<'static, T>>,
    bell: Arc<Bell>,
}

struct Bell {
    has_rung: AtomicBool,
    task: OnceLock<Waker>,
}

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.has_rung.store(true, Ordering::SeqCst);
        self.task.get().into_iter().for_each(Waker::wake_by_ref);
    }
}

impl<T> Rare<T> {
    /// Adds a future, which starts at the next poll.
    pub(super) fn push(&mut self, future: LocalBoxFuture<'static, T>) {
        self.futures.push(future);
        self.bell.has_rung.store(true, Ordering::SeqCst);
    }
}

impl<T> FromIterator<LocalBoxFuture<'static, T>> for Rare<T> {
    fn from_iter<I: IntoIterator<Item = LocalBoxFuture<'static, T>>>(futures: I) -> Self {
        let bell = Arc::new(Bell { has_rung: true.into(), task: OnceLock::new() });
        Self { futures: futures.into_iter().collect(), bell }
    }
}

impl<T> Stream for Rare<T> {
    type Item = T;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<T>> {
        if !self.bell.has_rung.load(Ordering::SeqCst) {
            return Poll::Pending;
        }
        self.bell.task.get_or_init(|| context.waker().clone());
        self.bell.has_rung.store(false, Ordering::SeqCst);
        let bell = Waker::from(self.bell.clone());
        let next = self.futures.poll_next_unpin(&mut Context::from_waker(&bell));
        // Others may be ready behind this one.
        self.bell.has_rung.fetch_or(next.is_ready(), Ordering::SeqCst);
        next
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use futures_util::FutureExt as _;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn every_future_is_heard_also_one_that_is_added_later() {
        let after = |seconds| tokio::time::sleep(Duration::from_secs(seconds)).map(move |()| seconds).boxed_local();
        let mut rare: Rare<u64> = [after(5), after(5), after(60)].into_iter().collect();
        assert_eq!([rare.next().await, rare.next().await], [Some(5); 2]);
        assert_eq!(rare.next().now_or_never(), None);
        rare.push(after(1));
        assert_eq!(rare.collect::<Vec<_>>().await, [1, 60]);
    }
}
