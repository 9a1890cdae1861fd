//! Holds a message that is still arriving to the same bounds as a request's body: in bytes, and in time.

use std::time::Duration;

use roomhub_protocol::message::session::Close;
use tokio::time::Instant;

use super::session::Session;
use super::socket::Ending;
use crate::gateway::body::{SMALL_BYTES, Share};

/// What a connection may hold uncounted while it waits for the hub: a call, and what was read along with it.
const UNREAD_BYTES: usize = 128 << 10;

#[derive(Default)]
pub(super) struct Unfinished {
    since: Option<Instant>,
    share: Option<Box<Share>>,
}

impl Unfinished {
    /// Accounts for the `bytes` that the connection has received and not dealt with.
    pub(super) fn hold(&mut self, session: &Session, bytes: usize, waits_for_client: bool) -> Result<(), Ending> {
        if bytes == 0 {
            // What had begun may have been a pong.
            self.finish();
        } else if waits_for_client {
            self.since.get_or_insert_with(Instant::now);
        }
        self.share = None;
        if bytes > if waits_for_client { SMALL_BYTES } else { UNREAD_BYTES } {
            let share = session.gateway.share(session.client, bytes).map_err(|_| Ending::ByHub(Close::TryLater))?;
            self.share = Some(Box::new(share));
        }
        Ok(())
    }

    pub(super) fn finish(&mut self) {
        self.since = None;
    }

    pub(super) fn is_older_than(&self, patience: Duration) -> bool {
        self.since.is_some_and(|since| since.elapsed() > patience)
    }
}
