//! What a room is asked and what it answers. Both are plain data that name who asks, so they can cross to another node.

use roomhub_protocol::room::Name;
use roomhub_protocol::room::entry::{Body, Draft, Entry};

use roomhub_protocol::room::op::{InvalidOp, Join, NewInvite, Op, OpKind, Paging};
use roomhub_protocol::room::outcome::{List, MemberInfo};
use roomhub_protocol::room::page::Hash;
use roomhub_protocol::room::policy::Role;
use roomhub_protocol::room::route::RouteStatus;
use roomhub_protocol::work::flow::{ErasedTurn, NewTurn, Turn};
use roomhub_protocol::work::mission::op::Create;
use roomhub_protocol::{Did, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::delivery::Seat;
use crate::store::{FileName, Receipt, RoomKey, Timed, Tip};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// A message whose signature has been verified.
    Signed(Sender, Action),
    /// A call to the admin API.
    Operator(Action),
    /// From a logged-in connection. Without `after`, delivery starts now.
    Subscribe { did: Did, after: Option<u64> },
    /// A deadline may have come. `oldest` has the first entries that the room keeps.
    Tick { oldest: Vec<Tip> },
    /// The deadline of a flow, or a lease in a mission, may have passed.
    Due(Timed),
    /// Wakes the room. From another node, it also asks for the room's pages.
    Follow,
    /// Only wakes it, so that it goes on pushing.
    Wake,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Sender {
    pub did: Did,
    pub receipt: Receipt,
    pub context_id: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Action {
    /// Faults of content are found outside the room, but told only to those who may post.
    Post(Result<NewPost, Refusal>),
    Op {
        op: Box<Op>,
        /// What the store holds at the entry that a `redact` names.
        target: Option<StoredPost>,
        /// Why the route in the operation cannot be used.
        route_fault: Option<Refusal>,
    },
    InvalidOp(InvalidOp),
    /// A join whose arguments nobody signed.
    Claim {
        join: Box<Join>,
        route_fault: Option<Refusal>,
    },
    /// The operator adds or changes a member.
    PutMember(Did, MemberPatch),
    /// The operator asks how pushing to a member is going.
    RouteOf(Did),
    /// The operator makes an invite with a code of their own choosing, so that a repeat makes no second one.
    InviteWith(NewInvite, String),
    /// The operator starts a mission, with a mark by which a repeat finds it.
    MissionWith(Box<Create>, Hash),
    /// The operator asks where members stand.
    Standings(Paging),
    /// The operator stops the room from serving its members, or lets it again.
    Suspend(bool),
    /// The operator deletes the room.
    Erase,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct NewPost {
    pub draft: Draft,
    pub auto: bool,
    pub turn: Option<Box<NewTurn>>,
    /// The last second in which the key that signed it may speak for its author.
    pub delegated_until: Option<i64>,
    /// How far its author had read, if it is a member-only room's ciphertext.
    pub sealed_after: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct StoredPost {
    pub author: Did,
    pub digest: Hash,
    /// What it did in a flow.
    pub turn: Option<Box<(ErasedTurn, Turn)>>,
}

/// What to set on a member. What is absent stays as it is, or for a new member has its default.
#[derive(Debug, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct MemberPatch {
    #[schema(value_type = Option<String>)]
    pub name: Option<Name>,
    pub role: Option<Role>,
    #[schema(value_type = Option<Vec<String>>)]
    pub capabilities: Option<Vec<Name>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Answer {
    Outcome(Box<RawValue>),
    /// Leave to read. The reading itself happens outside the room.
    Seat(Seat),
    /// The same for flows, missions and memory.
    Lookup(Box<Lookup>),
    /// The only place where an invite's code is ever seen.
    Invited {
        id: String,
        code: String,
    },
    /// Leave to read a part of a file, which also happens outside the room.
    MlsPart {
        room: RoomKey,
        name: FileName,
        offset: u32,
    },
    /// With the number of the last entry.
    Standings(List<Standing>, u64),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Lookup {
    pub room: RoomKey,
    /// The last entry before those that the asker may see.
    pub visible_after: u64,
    pub op: Op,
}

/// What the room itself knows of delivery to a member.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Standing {
    pub info: MemberInfo,
    pub joined_seq: u64,
    /// Epoch milliseconds; in the past when they are not muted.
    pub muted_until: u64,
    /// With the last entry from before it was set.
    pub route: Option<(RouteStatus, u64)>,
}

impl StoredPost {
    /// The post that `line` is, if it is one.
    pub(crate) fn read(line: &str) -> Option<Self> {
        let Body::Post(post) = Entry::parse(line).ok()?.body else { return None };
        Some(Self { author: post.from, digest: Hash::of(line), turn: None })
    }
}

impl Command {
    /// About how much memory the command holds until it is answered.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Signed(_, Action::Post(Ok(post))) => 512 + 2 * post.draft.size(),

            Self::Subscribe { .. } | Self::Follow | Self::Wake => 256,
            // It may carry a text's worth of payloads.
            Self::Signed(_, Action::Op { op, .. }) if OpKind::from(&**op).carries_payloads() => 128 << 10,
            _ => 4096,
        }
    }
}

impl Action {
    /// The operation whose rights this needs, if it is one.
    pub(crate) fn kind(&self) -> Option<OpKind> {
        match self {
            Self::Op { op, .. } => Some(OpKind::from(&**op)),
            Self::InvalidOp(invalid) => invalid.kind,
            Self::Claim { .. } => Some(OpKind::Join),
            Self::PutMember(..) => Some(OpKind::Role),
            Self::RouteOf(_) => Some(OpKind::RouteStatus),
            Self::InviteWith(..) => Some(OpKind::Invite),
            Self::MissionWith(..) => Some(OpKind::MissionCreate),
            Self::Standings(_) => Some(OpKind::Members),
            Self::Post(_) | Self::Suspend(_) | Self::Erase => None,
        }
    }
}
