//! Operations: what a member asks a room to do, written into the text so that it is signed.

use std::num::{NonZeroU32, NonZeroU64};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::policy::Role;
use super::route::Route;
use super::settings::Changes;
use super::{Bounded, Name, mls};
use crate::json::{self, Object};
use crate::work::flow::FlowQuery;
use crate::work::mission::op as mission;
use crate::work::{Key, memory};
use crate::{Did, Reason, Refusal};

const TYP: &str = "roomhub/op/1";
const TYP_PREFIX: &str = "roomhub/op/";

/// The longest that a `read` may wait for an entry.
pub const MAX_WAIT_SECONDS: u32 = 60;
/// The most capabilities in a profile.
pub const MAX_CAPABILITIES: usize = 64;

/// An operation and its arguments. Each one's outcome is in [`outcome`](super::outcome).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, strum::EnumDiscriminants)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
#[strum_discriminants(name(OpKind), doc = "An operation without its arguments.")]
#[strum_discriminants(derive(
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames
))]
#[strum_discriminants(strum(serialize_all = "snake_case"))]
pub enum Op {
    /// Enters the room, or asks to.
    Join(Join),
    /// Leaves it.
    Leave {},
    /// Sets or clears where the sender's posts are pushed.
    Route {
        /// `null` stops pushing.
        #[serde(deserialize_with = "Option::deserialize")]
        route: Option<Route>,
    },
    /// Shows how pushing to the sender is going.
    RouteStatus {},
    /// Changes how the sender appears.
    Profile(Profile),
    /// Lists the roster in order of joining.
    Members(Paging),
    /// Reads a page of the log.
    Read(Read),
    /// Makes an invite.
    Invite(NewInvite),
    /// Lists the invites that can still be used.
    Invites(Paging),
    /// Withdraws an invite.
    Revoke {
        /// The invite.
        id: String,
    },
    /// Lists who is waiting to be let in.
    Requests(Paging),
    /// Lets one of them in.
    Approve {
        /// Who asked.
        did: Did,
    },
    /// Turns one of them away.
    Deny {
        /// Who asked.
        did: Did,
    },
    /// Removes a member.
    Kick {
        /// The member. With `ban`, it may be someone who is not in the room.
        did: Did,
        /// Whether to keep them out.
        #[serde(skip_serializing_if = "Option::is_none")]
        ban: Option<bool>,
    },
    /// Lifts a ban.
    Unban {
        /// Who was banned.
        did: Did,
    },
    /// Stops a member from posting, even if they leave and come back.
    Mute {
        /// The member.
        did: Did,
        /// For how long; 0 lifts a mute.
        seconds: u32,
    },
    /// Erases a post.
    Redact {
        /// Its place in the log.
        seq: NonZeroU64,
    },
    /// Changes a member's role.
    Role {
        /// The member.
        did: Did,
        /// The new role.
        role: Role,
    },
    /// Changes the room's settings.
    Configure(Changes),
    /// Ends the room.
    Close {},
    /// Lists flows, newest first, or shows one.
    Flows(FlowQuery),
    /// Sets a value in the room's memory.
    #[serde(rename = "memory.put")]
    #[strum_discriminants(strum(serialize = "memory.put"))]
    MemoryPut(memory::Put),
    /// Reads one.
    #[serde(rename = "memory.get")]
    #[strum_discriminants(strum(serialize = "memory.get"))]
    MemoryGet {
        /// What it goes by.
        key: Key,
    },
    /// Starts a mission.
    #[serde(rename = "mission.create")]
    #[strum_discriminants(strum(serialize = "mission.create"))]
    MissionCreate(mission::Create),
    /// Asks for something that a package needs.
    #[serde(rename = "mission.request")]
    #[strum_discriminants(strum(serialize = "mission.request"))]
    MissionRequest(Box<mission::NewRequest>),
    /// Takes a package that fits.
    #[serde(rename = "mission.claim")]
    #[strum_discriminants(strum(serialize = "mission.claim"))]
    MissionClaim(mission::Claim),
    /// Starts its lease anew.
    #[serde(rename = "mission.renew")]
    #[strum_discriminants(strum(serialize = "mission.renew"))]
    MissionRenew(mission::Renew),
    /// Hands in its result.
    #[serde(rename = "mission.complete")]
    #[strum_discriminants(strum(serialize = "mission.complete"))]
    MissionComplete(mission::Complete),
    /// Gives it up, or hands it back.
    #[serde(rename = "mission.fail")]
    #[strum_discriminants(strum(serialize = "mission.fail"))]
    MissionFail(mission::Fail),
    /// Asks to start a new run on it.
    #[serde(rename = "mission.resume")]
    #[strum_discriminants(strum(serialize = "mission.resume"))]
    MissionResume(mission::Resume),
    /// Decides on a change of plan.
    #[serde(rename = "mission.review")]
    #[strum_discriminants(strum(serialize = "mission.review"))]
    MissionReview(mission::Review),
    /// Lets a holder go on, or takes their package away.
    #[serde(rename = "mission.intervene")]
    #[strum_discriminants(strum(serialize = "mission.intervene"))]
    MissionIntervene(mission::Intervene),
    /// Ends a package, or the whole mission.
    #[serde(rename = "mission.cancel")]
    #[strum_discriminants(strum(serialize = "mission.cancel"))]
    MissionCancel(mission::Cancel),
    /// Shows a mission's tree, or one part of it in full.
    #[serde(rename = "mission.show")]
    #[strum_discriminants(strum(serialize = "mission.show"))]
    MissionShow(mission::Show),
    /// Lists missions.
    #[serde(rename = "mission.list")]
    #[strum_discriminants(strum(serialize = "mission.list"))]
    MissionList(mission::ListMissions),
    /// Shows where a member-only room's group stands.
    #[serde(rename = "mls.status")]
    #[strum_discriminants(strum(serialize = "mls.status"))]
    MlsStatus {},
    /// Reads a part of what a newcomer to that group needs.
    #[serde(rename = "mls.get")]
    #[strum_discriminants(strum(serialize = "mls.get"))]
    MlsGet(mls::Get),
    /// Leaves the sender's key package for the admin who approves them.
    #[serde(rename = "mls.offer")]
    #[strum_discriminants(strum(serialize = "mls.offer"))]
    MlsOffer {
        /// An MLS key package.
        key_package: mls::Base64,
    },
    /// Uploads a part of a commit.
    #[serde(rename = "mls.put")]
    #[strum_discriminants(strum(serialize = "mls.put"))]
    MlsPut(mls::Put),
    /// Moves the group to its next epoch.
    #[serde(rename = "mls.commit")]
    #[strum_discriminants(strum(serialize = "mls.commit"))]
    MlsCommit(mls::Commit),
}

impl OpKind {
    /// Whether it changes nothing that is stored. A room keeps no outcome to repeat for such an operation.
    pub fn is_read(self) -> bool {
        use OpKind::*;
        matches!(
            self,
            Members | Read | Invites | Requests | RouteStatus | Flows | MemoryGet | MissionShow | MissionList
        ) || matches!(self, MlsStatus | MlsGet | MlsPut)
    }

    /// Whether it is about flows, memory or missions, which need a hub that reads.
    pub fn is_work(self) -> bool {
        use OpKind::*;
        matches!(self, Flows | MemoryPut | MemoryGet | MissionCreate | MissionRequest | MissionClaim | MissionRenew)
            || matches!(self, MissionComplete | MissionFail | MissionResume | MissionReview | MissionIntervene)
            || matches!(self, MissionCancel | MissionShow | MissionList)
    }

    /// Whether its arguments hold members' own JSON or bytes, which may be large.
    pub fn carries_payloads(self) -> bool {
        matches!(self, Self::MemoryPut | Self::MissionCreate | Self::MissionRequest | Self::MissionComplete)
            || matches!(self, Self::MlsPut | Self::MlsCommit)
    }
}

/// The arguments of `join`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Join {
    /// The `nonce` of an invite's card.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invite: Option<String>,
    /// How to appear in the roster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    /// Where to push posts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub route: Option<Route>,
}

/// The arguments of `profile`. What is absent stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// How to appear in the roster.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<Name>,
    /// What kinds of work the member can do.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub capabilities: Option<Vec<Name>>,
}

/// Which part of a list to give.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Paging {
    /// The `next` of the part before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cursor: Option<Bounded<128>>,
    /// At most this many items.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<NonZeroU32>,
}

impl Paging {
    /// How many items to give: 100 unless asked, and never more than 1,000.
    pub fn size(&self) -> usize {
        self.limit.map_or(100, NonZeroU32::get).min(1000) as usize
    }

    /// The cursor as the position that it names in a list.
    pub fn after<T: std::str::FromStr>(&self) -> Result<Option<T>, Refusal> {
        let cursor = self.cursor.as_deref().filter(|cursor| !cursor.is_empty());
        let invalid = |_| Refusal::new(Reason::InvalidParams, "`cursor`: pass the `next` of the answer before");
        cursor.map(|cursor| cursor.parse().map_err(invalid)).transpose()
    }
}

/// The arguments of `read`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Read {
    /// The last entry already seen. Without it reading starts now, so the page's head is the log's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<u64>,
    /// At most this many entries.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<NonZeroU32>,
    /// Seconds to wait when there is no entry yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<u32>,
}

/// The arguments of `invite`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct NewInvite {
    /// What the guest becomes; a member unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub role: Option<Role>,
    /// How many guests it admits; one unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, minimum = 1))]
    pub uses: Option<NonZeroU32>,
    /// How long it lasts; a week unless given.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<u32>, minimum = 1))]
    pub ttl_seconds: Option<NonZeroU32>,
}

/// A text that claims to be an operation and is not a valid one. It is refused, never posted.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct InvalidOp {
    /// The operation that it names, so that a sender who may not use it hears that first.
    pub kind: Option<OpKind>,
    /// What is wrong with it.
    pub refusal: Refusal,
}

impl Op {
    /// The text to sign and send under `message_id`.
    pub fn to_text(&self, message_id: &str) -> String {
        let name = OpKind::from(self).to_string();
        let mut fields = json::value(self)[&name].take();
        (fields["typ"], fields["messageId"], fields["op"]) = (TYP.into(), message_id.into(), name.into());
        fields.to_string()
    }

    /// The id of the mission that it changes.
    pub fn changed_mission(&self) -> Option<&str> {
        match self {
            Self::MissionRequest(request) => Some(&request.mission),
            Self::MissionClaim(mission::Claim { mission, .. })
            | Self::MissionRenew(mission::Renew { mission, .. })
            | Self::MissionComplete(mission::Complete { mission, .. })
            | Self::MissionFail(mission::Fail { mission, .. })
            | Self::MissionResume(mission::Resume { mission, .. })
            | Self::MissionReview(mission::Review { mission, .. })
            | Self::MissionIntervene(mission::Intervene { mission, .. })
            | Self::MissionCancel(mission::Cancel { mission, .. }) => Some(mission),
            _ => None,
        }
    }

    /// The operation in the text of the message `message_id`, or `None` when the text is a post.
    pub fn from_text(text: &str, message_id: &str) -> Option<Result<Self, InvalidOp>> {
        let fields = Object::parse(text)?;
        let field = |name| fields.get(name).and_then(json::string).unwrap_or_default();
        if !field("typ").starts_with(TYP_PREFIX) {
            return None;
        }

        let kind = field("op").parse().ok();
        let decoded = match kind {
            _ if field("typ") != TYP => Err(format!("this hub knows operations of `typ` {TYP}")),
            _ if field("messageId") != message_id => Err("an operation's `messageId` must be its message's".into()),
            None => Err(format!("`op`: expected one of {}", <OpKind as strum::VariantNames>::VARIANTS.join(", "))),
            Some(kind) => Self::decode(kind, text),
        };
        Some(decoded.map_err(|detail| InvalidOp { kind, refusal: Refusal::new(Reason::InvalidParams, detail) }))
    }

    fn decode(kind: OpKind, text: &str) -> Result<Self, String> {
        let mut arguments: Map<String, Value> = serde_json::from_str(text).map_err(|_| "the operation is not JSON")?;
        arguments.retain(|name, _| !matches!(name.as_str(), "typ" | "messageId" | "op"));
        if kind == OpKind::Configure && ["lifetime", "confidentiality"].iter().any(|axis| arguments.contains_key(*axis))
        {
            return Err("`lifetime` and `confidentiality` cannot change; make a new room".into());
        }
        match json::decode(&json!({ kind.to_string(): arguments })).map_err(|error| error.to_string())? {
            Self::Read(Read { wait: Some(wait), .. }) if wait > MAX_WAIT_SECONDS => {
                Err(format!("`wait`: expected at most {MAX_WAIT_SECONDS} seconds"))
            }
            op => Ok(op),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(fields: &str) -> Result<Op, InvalidOp> {
        Op::from_text(&format!(r#" {{"typ":"roomhub/op/1","messageId":"m",{fields}}}"#), "m").unwrap()
    }

    #[test]
    fn other_texts_are_posts() {
        for text in ["hello", "{}", r#"{"typ":"roomhub/other"}"#, r#"[{"typ":"roomhub/op/1"}]"#, r#"{"typ":1}"#] {
            assert!(Op::from_text(text, "m").is_none(), "{text}");
        }
    }

    #[test]
    fn a_repeated_text_performs_nothing() {
        let strangers_text = Op::Leave {}.to_text("theirs");
        assert_eq!(Op::from_text(&strangers_text, "theirs"), Some(Ok(Op::Leave {})));
        assert_eq!(Op::from_text(&strangers_text, "mine").unwrap().unwrap_err().kind, Some(OpKind::Leave));
    }

    #[test]
    fn arguments_are_read_as_sdks_and_people_write_them() {
        let expected = NewInvite { role: Some(Role::Admin), uses: NonZeroU32::new(3), ttl_seconds: None };
        assert_eq!(
            parse(r#""op":"invite","role":"Admin","uses":1,"uses":3.0,"ttl_seconds":null"#),
            Ok(Op::Invite(expected))
        );
    }

    #[test]
    fn a_refusal_names_the_field_and_never_the_callers_words() {
        let details = [
            r#""op":"SECRET""#,
            r#""op":"kick""#,
            r#""op":"kick","did":"SECRET""#,
            r#""op":"leave","SECRET":1"#,
            r#""op":"read","after":"SECRET""#,
            r#""op":"read","after":1.5"#,
            r#""op":"read","after":0,"wait":61"#,
            r#""op":"invite","role":"SECRET""#,
            r#""op":"invite","uses":0"#,
            r#""op":"invite","uses":5000000000"#,
            r#""op":"route""#,
            r#""op":"route","route":{"url":"SECRET"}"#,
            r#""op":"configure","lifetime":"SECRET""#,
        ]
        .map(|fields| parse(fields).unwrap_err().refusal.detail);
        assert!(details.iter().all(|detail| !detail.to_uppercase().contains("SECRET")));
        insta::assert_snapshot!(details.join("\n"));
    }
}
