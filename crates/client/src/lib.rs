//! What a member's program links to join, post to and follow roomhub rooms.
//!
//! The hub is trusted to pass messages on, not to tell the truth: cards, replies, pages and each post's author are
//! verified before a caller sees them. Nothing is kept on disk. The caller stores the key, each [`RoomAddress`] and
//! each [`Cursor`].
//!
//! ```no_run
//! use futures_util::TryStreamExt as _;
//! use roomhub_client::protocol::Identity;
//! use roomhub_client::protocol::room::op::Join;
//! use roomhub_client::{Client, Cursor, NewPost, Update};
//!
//! # async fn example(link: &str) -> Result<(), roomhub_client::Error> {
//! let client = Client::new(Identity::generate());
//! let (room, _) = client.join(link, Join::default()).await?;
//! room.post(&NewPost::new("The build is green.").auto()).await?;
//!
//! let mut updates = room.follow(Some(Cursor::default()));
//! while let Some(update) = updates.try_next().await? {
//!     if let Update::Entry(entry) = update
//!         && let Some(post) = entry.post()
//!     {
//!         println!("{}: {:?}", post.from, post.text);
//!     }
//! }
//! # Ok(())
//! # }
//! ```

mod address;
mod client;
mod cursor;
mod door;
mod error;
#[cfg(test)]
mod fixtures;
mod follow;
pub mod http;
mod operations;
mod post;
mod prompt;
mod retry;
mod room;
mod roster;
mod socket;

pub use address::{Origin, RoomAddress};
pub use client::{Client, PublicRoom, whole_list};
pub use cursor::{Content, Cursor, Verified};
pub use door::Door;
pub use error::{Breach, Error};
pub use follow::Update;
pub use post::NewPost;
pub use prompt::Prompt;
pub use retry::Timing;
pub use room::Room;
pub use roomhub_protocol as protocol;
pub use roster::{Mentions, NameError, Roster};
