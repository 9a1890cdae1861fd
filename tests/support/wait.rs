//! Waiting for a condition, with a deadline that only a fault can reach.

use std::time::{Duration, SystemTime};

use tokio::time::{sleep, timeout};

/// Longer than anything that the hub promises to do "within a minute".
pub(crate) const DEADLINE: Duration = Duration::from_secs(75);

/// Slow enough to stay within a member's default rate of operations.
const POLL: Duration = Duration::from_millis(50);

/// What `future` gives, or a failure that names `what` was awaited.
pub(crate) async fn within_deadline<T>(what: &str, future: impl Future<Output = T>) -> T {
    timeout(DEADLINE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

/// Returns once `holds` does.
pub(crate) async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !holds().await {
            sleep(POLL).await;
        }
    };
    within_deadline(what, polling).await;
}

/// Epoch seconds.
pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

/// Returns once the epoch second `second` is over.
pub(crate) async fn until_after(second: i64) {
    eventually("the clock", async || now() > second).await;
}

/// The environment in which a program's clock is `seconds` fast. libfaketime leaves files behind if it is killed.
pub(crate) fn clock_ahead(seconds: i64) -> [(&'static str, String); 3] {
    // The dynamic loader knows what `$LIB` is on this system.
    let library = "/usr/$LIB/faketime/libfaketimeMT.so.1";
    [("LD_PRELOAD", library.into()), ("FAKETIME", format!("{seconds:+}")), ("FAKETIME_DONT_FAKE_MONOTONIC", "1".into())]
}
