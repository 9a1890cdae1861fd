//! What every command that follows a room says about the connection and the room's end.

use roomhub_client::Update;
use roomhub_protocol::message::session::EndReason;

/// The most updates between two saves of a cursor.
pub(super) const BATCH: usize = 1024;
/// One failure is no news: a connection that went unread for a while is dropped, and made again at once.
const WORTH_TELLING: u32 = 2;

/// Tells of an outage when it begins and when it ends, rather than of each attempt.
#[derive(Default)]
pub(super) struct Outage {
    failures: u32,
}

impl Outage {
    /// What to say about `update`, if anything.
    pub(super) fn note(&mut self, update: &Update) -> Option<String> {
        match update {
            Update::Reconnecting { cause, .. } => {
                self.failures += 1;
                (self.failures == WORTH_TELLING).then(|| format!("Reconnecting: {cause}"))
            }
            Update::Connected => {
                (std::mem::take(&mut self.failures) >= WORTH_TELLING).then(|| "Connected again.".into())
            }
            _ => None,
        }
    }
}

pub(super) fn pruned(first_seq: u64) -> String {
    format!("The entries before #{first_seq} have been pruned.")
}

pub(super) fn farewell(reason: EndReason) -> &'static str {
    match reason {
        EndReason::Removed => "You were removed from the room.",
        EndReason::Left => "You left the room.",
        EndReason::Closed => "The room is closed.",
        EndReason::HistoryPruned => "The next entries have been pruned.",
    }
}
