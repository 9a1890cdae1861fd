//! What an owner can change about a room.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::policy::{Admission, History, Visibility};
use super::{Name, Topic};
use crate::json::nullable;

/// The arguments of `configure`, and the content of a `configured` entry. An absent setting stays as it is; `null`
/// unsets one, which for a limit brings back the hub's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
pub struct Changes {
    /// The display name, at most 128 bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub name: Option<Name>,
    /// What the room is about, at most 1,024 bytes.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>))]
    pub topic: Option<Option<Topic>>,
    /// Whether the room is listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub visibility: Option<Visibility>,
    /// How strangers get in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join: Option<Admission>,
    /// How far back members may read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<History>,
    /// How long an ephemeral room may be idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, minimum = 1))]
    pub ttl_seconds: Option<NonZeroU32>,
    /// How long entries are kept; unset, for ever.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, minimum = 1))]
    pub retention_seconds: Option<Option<NonZeroU32>>,
    /// How many automatic posts may answer each other in a row; 0 for any number.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    pub loop_limit: Option<Option<u32>>,
    /// Posts a second for each member; 0 for any number.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    pub post_rate: Option<Option<u32>>,
    /// Posts that a member may send at once.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    pub post_burst: Option<Option<u32>>,
    /// Posts a second by all members together, while the room is open to join; 0 for any number.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    pub open_post_rate: Option<Option<u32>>,
    /// Joins and requests a second without an invite; 0 for any number.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    pub join_rate: Option<Option<u32>>,
    /// The largest roster.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    pub max_members: Option<Option<u32>>,
    /// The most requests that may wait for approval.
    #[serde(deserialize_with = "nullable", skip_serializing_if = "Option::is_none")]
    pub max_requests: Option<Option<u32>>,
}
