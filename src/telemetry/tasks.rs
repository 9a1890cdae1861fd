//! Counts tasks. tokio's own count leaves out those that stay on one thread, as nearly all of the hub's do.

use futures_util::FutureExt as _;
use tokio::task::JoinHandle;

use super::METRICS;

struct Alive;

impl Drop for Alive {
    fn drop(&mut self) {
        METRICS.tasks.decrement(1);
    }
}

/// Starts `task` on this thread, and counts it until it ends, panics or is aborted.
pub(crate) fn spawn<T: 'static>(task: impl Future<Output = T> + 'static) -> JoinHandle<T> {
    METRICS.tasks.increment(1);
    let alive = Alive;
    // An `async` block around the task would take twice its size.
    actix::spawn(task.inspect(move |_| drop(alive)))
}
