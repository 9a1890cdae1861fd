//! Groups without a hub: the author signs one copy of a post for each member, and sends it to their endpoint or relay.
//!
//! Nobody keeps a log or a roster for all. Each member holds their own [`Group`], and that alone says whom they send
//! to and whom they listen to.

mod receive;
mod send;

use roomhub_protocol::room::Name;
use roomhub_protocol::room::outcome::MemberInfo;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::room::route::Route;
use roomhub_protocol::{Did, Identity};
use serde::{Deserialize, Serialize};

pub use self::receive::{Inbox, Receipt};
pub use self::send::{Miss, Report};
use crate::Roster;

/// A group as one of its members knows it. Hand its JSON to the others.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Group {
    /// What the group's messages name it by.
    pub room_id: String,
    /// Its display name.
    pub name: Name,
    /// Who is in it, the holder included.
    pub members: Vec<Peer>,
}

/// A member of a [`Group`].
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Peer {
    /// Who.
    pub did: Did,
    /// What they are called.
    #[serde(default)]
    pub name: Name,
    /// Where their copies go.
    pub route: Option<Route>,
}

impl Group {
    /// A new group. Its id has a room's form, so that authors can sign for it, but nobody keeps the key.
    pub fn new(name: Name, members: Vec<Peer>) -> Self {
        Self { room_id: Identity::generate().room_id().into(), name, members }
    }

    /// For names and mentions.
    pub fn roster(&self) -> Roster {
        Roster::new(self.members.iter().map(|peer| MemberInfo {
            did: peer.did,
            name: peer.name.clone(),
            role: Role::Member,
        }))
    }
}
