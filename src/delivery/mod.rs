//! Gets committed entries to members, outside the room's actor.
//!
//! A room appends to its [`Feed`]. Every consumer, whether a subscription, a waiting `read` or a push worker, is a
//! [`Reader`] with a cursor of its own, so all of them have the same guarantees.

mod archive;
mod envelopes;
mod feed;

mod presence;
pub(crate) mod push;
mod queue;
mod reader;
mod run;
mod subscription;

pub(crate) use archive::Archive;
pub(crate) use feed::{Feed, Feeds, Follower, News};

pub(crate) use presence::{Presence, Served};
pub(crate) use reader::{Reader, Seat, Stop, cursor_ahead, history_pruned};
pub(crate) use subscription::{append_frame, subscription, text_frame};
