//! One signed message on its way from a sender to a recipient.

mod envelope;
mod incoming;
pub mod meta;
mod outgoing;
pub mod refusal;
pub mod reply;
pub mod rpc;
pub mod session;
pub mod verdict;

pub use envelope::Envelope;
pub use incoming::{Incoming, Limits};
pub use outgoing::{Outgoing, Speaker};

/// The largest HTTP body or WebSocket message that a hub reads.
pub const MAX_BODY_BYTES: usize = 1024 * 1024;
/// The largest text that a member may send.
pub const MAX_TEXT_BYTES: usize = 65_536;
/// The largest metadata that a member may send, without whitespace.
pub const MAX_METADATA_BYTES: usize = 65_536;
/// The longest `messageId` or `contextId`.
pub const MAX_ID_BYTES: usize = 256;
/// How far a timestamp may be from the receiver's clock.
pub const CLOCK_WINDOW_SECONDS: u64 = 300;
/// How long a room remembers the `messageId` of what it accepted.
pub const REPLAY_WINDOW_SECONDS: u64 = 600;
/// Ids that start with this are the room's own.
pub const RESERVED_ID_PREFIX: &str = "roomhub:";
