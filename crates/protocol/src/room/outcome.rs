//! What a post or an operation leads to. `read` gives a [`Page`](super::page::Page), and operations that have nothing
//! to tell give `{}`.

use serde::{Deserialize, Serialize};

use super::Name;
use super::entry::By;
use super::page::Hash;
use super::policy::Role;
use super::route::RouteStatus;
use crate::Did;

/// A post is stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Posted {
    /// Its place in the log.
    pub seq: u64,
    /// The chain's hash there.
    pub hash: Hash,
}

/// An operation made an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Logged {
    /// Its place in the log.
    pub seq: u64,
}

/// The outcome of `join`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "lowercase")]
pub enum Joined {
    /// The sender is a member.
    Joined {
        /// Their role.
        role: Role,
        /// Their `joined` entry.
        seq: u64,
    },
    /// An admin has yet to approve.
    Pending,
}

/// The outcome of `invite`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Invited {
    /// What `revoke` takes.
    pub id: String,
    /// What the guest needs. The hub does not keep it, so a `duplicate` comes without.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link: Option<String>,
}

/// The outcome of `route_status`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Routed {
    /// `null` when the member has no route.
    pub route: Option<RouteStatus>,
}

/// One part of a list.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct List<T> {
    /// This part's items.
    pub items: Vec<T>,
    /// The cursor for the next part; `null` after the last.
    pub next: Option<String>,
}

impl<T> List<T> {
    /// The first `size` of `rest`, whose items each come with the cursor that follows them.
    pub fn take<C: ToString>(rest: impl IntoIterator<Item = (C, T)>, size: usize) -> Self {
        let mut rest = rest.into_iter();
        let (cursors, items): (Vec<C>, Vec<T>) = rest.by_ref().take(size).unzip();
        Self { items, next: rest.next().and(cursors.last()).map(C::to_string) }
    }
}

/// An item of `members`, and of `group.members`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct MemberInfo {
    /// Who.
    pub did: Did,
    /// What they call themselves; empty if they gave no name. Names need not be unique.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub name: Name,
    /// Their standing.
    pub role: Role,
}

/// An item of `invites`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct InviteInfo {
    /// What `revoke` takes.
    pub id: String,
    /// What a guest becomes.
    pub role: Role,
    /// How many more guests it admits.
    pub uses: u32,
    /// When it lapses, in epoch seconds.
    pub expires_at: u64,
    /// Who made it: a DID, or `operator`.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub by: By,
}

/// An item of `requests`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RequestInfo {
    /// Who is asking.
    pub did: Did,
    /// What they call themselves.
    #[cfg_attr(feature = "openapi", schema(value_type = String))]
    pub name: Name,
    /// When they asked, in epoch milliseconds.
    pub at: u64,
}
