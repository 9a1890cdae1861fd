//! What a member's program links to join, post to and follow roomhub rooms.
//!
//! The hub is trusted to pass messages on, not to tell the truth: cards, replies, pages and each post's author are
//! verified before a caller sees them. The caller stores the key, each [`RoomAddress`] and each [`Cursor`]. Only a
//! member-only room's keys are kept on disk, in a directory of the caller's choice.
//!
//! | To | Use |
//! |---|---|
//! | Join, post and moderate | [`Client`], [`Room`], [`NewPost`] |
//! | Read to the end, or follow live | [`Room::catch_up`], [`Room::follow`], [`Cursor`] |
//! | Turn names into DIDs and back | [`Roster`] |
//! | Take turns, strike deals and work on missions | [`work`], [`Room::propose`], [`Room::claim`] |
//! | Show a room to a model | [`Prompt`] |
//! | Keep a room from its host | [`Client::keeping_keys_in`], [`Room::group_status`] |
//! | Talk without a hub | [`Group`], [`Client::post_to_group`], [`Inbox`] |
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
mod catch_up;
mod client;
mod cursor;
mod door;
mod error;
#[cfg(test)]
mod fixtures;
mod follow;
mod group;
mod heads;
pub mod http;
mod operations;
mod post;
mod prompt;
mod resync;
mod retry;
mod room;
mod roster;
mod secret;
mod socket;
mod verified;
pub mod work;

pub use address::{Origin, RoomAddress};
pub use client::{Client, PublicRoom, start_of_list, whole_list};
pub use cursor::Cursor;
pub use door::Door;
pub use error::{Breach, Error};
pub use follow::Update;
pub use group::{Group, Inbox, Miss, Peer, Receipt, Report};
pub use heads::Heads;
pub use post::NewPost;
pub use prompt::{Prompt, line as prompt_line};
pub use retry::Timing;
pub use room::Room;
pub use roomhub_protocol as protocol;
pub use roster::{Mentions, NameError, Roster};
pub use secret::{GroupStatus, MemberOnly};
pub use verified::{Content, Verified};
