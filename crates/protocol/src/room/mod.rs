//! What makes an agent a room: its policy, its operations, its log, and what it shows and sends to members.

pub mod card;
pub mod copies;
pub mod entry;
pub mod group;
pub mod invite;
pub mod mls;
pub mod op;
pub mod outcome;
pub mod page;
pub mod policy;
pub mod route;
pub mod settings;
mod text;

pub use text::{Bounded, Name, Topic};

use crate::Did;

/// Where the room `did` answers on the hub at `origin`.
pub fn url(origin: &str, did: Did) -> String {
    format!("{origin}/rooms/{}", did.room_id())
}
