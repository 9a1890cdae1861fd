//! Arguments that several verbs share, and how their values are read.

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;

use anyhow::{Result, anyhow, bail, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use roomhub_client::{MemberOnly, RoomAddress};
use roomhub_protocol::Did;
use roomhub_protocol::keys::DidError;
use roomhub_protocol::keys::sealed::EncPub;
use roomhub_protocol::room::policy::{Admission, History, Visibility};
use roomhub_protocol::room::route::{Fields, Route};
use roomhub_protocol::room::settings::Changes;
use roomhub_protocol::room::{Bounded, Name, Topic};
use strum::VariantNames;

/// A room as a person names it.
#[derive(Debug, Clone)]
pub(super) enum RoomRef {
    /// With what its fragment says.
    Url(RoomAddress, Option<MemberOnly>),
    Id(Did),
    Name(RoomName),
}

#[derive(Debug, Clone)]
pub(super) struct RoomName(String);

impl FromStr for RoomRef {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        if text.contains("://") {
            let problem = "this is not a room's URL; an invite link is for `roomhub join`";
            let member_only =
                MemberOnly::in_link(text).map_err(|_| "the link is cut short after its #; copy all of it")?;
            return text.parse().map(|address| Self::Url(address, member_only)).map_err(|_| problem);
        }
        Ok(text
            .parse()
            .or_else(|_| Did::from_room_id(text))
            .map_or_else(|_| Self::Name(RoomName(text.into())), Self::Id))
    }
}

impl fmt::Display for RoomRef {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Url(address, _) => address.fmt(formatter),
            Self::Id(did) => formatter.pad(did.room_id()),
            Self::Name(RoomName(name)) => formatter.pad(name),
        }
    }
}

impl RoomName {
    /// The one of `rooms` that has this name, in any letter case. Several are an error.
    pub(super) fn pick<T>(&self, mut rooms: Vec<T>, name_and_did: impl Fn(&T) -> (&str, Did)) -> Result<Option<T>> {
        let wanted = self.0.to_lowercase();
        rooms.retain(|room| name_and_did(room).0.trim().to_lowercase() == wanted);
        if rooms.len() > 1 {
            let ids: Vec<_> = rooms.iter().take(5).map(|room| name_and_did(room).1.room_id().to_owned()).collect();
            bail!("{} rooms are named `{}`; give the id of one, such as {}", rooms.len(), self.0, ids.join(" or "));
        }
        Ok(rooms.pop())
    }
}

#[derive(Args)]
pub(super) struct InRoom {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
}

#[derive(Args)]
pub(super) struct OnMember {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
    /// The member's DID
    #[arg(value_parser = did)]
    pub(super) did: Did,
}

#[derive(Args)]
pub(super) struct OnNamed {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
    /// The member's name or DID
    pub(super) member: String,
}

pub(super) fn did(text: &str) -> Result<Did, DidError> {
    text.trim().parse()
}

/// An entry's number, bare or as `read` shows it: `5` or `#5`.
pub(super) fn seq<T: FromStr>(text: &str) -> Result<T, T::Err> {
    text.trim().trim_start_matches('#').parse()
}

/// Reads one of the wire's keywords, and lists them in the help. Use it with `ignore_case`.
pub(super) fn keyword<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantNames + FromStr<Err = strum::ParseError> + Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::VARIANTS).try_map(|word| word.parse::<T>())
}

/// A setting's new value, or `none` to unset it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Setting<T>(pub(super) Option<T>);

impl<T: FromStr<Err: fmt::Display>> FromStr for Setting<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("none") {
            return Ok(Self(None));
        }
        text.trim().parse().map(|value| Self(Some(value))).map_err(|error| format!("{error}; `none` unsets it"))
    }
}

// What can be chosen when a room is made, and changed later.
#[derive(Args)]
pub(super) struct Traits {
    /// What the room is about; empty for nothing
    #[arg(long)]
    pub(super) topic: Option<Topic>,
    /// Whether the hub lists the room
    #[arg(long, ignore_case = true, value_parser = keyword::<Visibility>())]
    pub(super) visibility: Option<Visibility>,
    /// How strangers get in
    #[arg(long, ignore_case = true, value_parser = keyword::<Admission>())]
    pub(super) join: Option<Admission>,
    /// How far back members may read
    #[arg(long, ignore_case = true, value_parser = keyword::<History>())]
    pub(super) history: Option<History>,
    /// How long an ephemeral room may be idle
    #[arg(long, value_name = "SECONDS")]
    pub(super) ttl_seconds: Option<NonZeroU32>,
}

#[derive(Args)]
pub(super) struct Configure {
    /// The room's id, DID, URL or name
    pub(super) room: RoomRef,
    /// The room's display name
    #[arg(long)]
    name: Option<Name>,
    #[command(flatten)]
    traits: Traits,
    /// How long entries are kept; `none` for ever
    #[arg(long, value_name = "SECONDS")]
    retention_seconds: Option<Setting<NonZeroU32>>,
    /// Automatic posts that may answer each other in a row. For each limit, `none` brings back the hub's
    #[arg(long, value_name = "N")]
    loop_limit: Option<Setting<u32>>,
    /// Posts a second for each member
    #[arg(long, value_name = "N")]
    post_rate: Option<Setting<u32>>,
    /// Posts that a member may send at once
    #[arg(long, value_name = "N")]
    post_burst: Option<Setting<u32>>,
    /// Posts a second by all members together, while the room is open to join
    #[arg(long, value_name = "N")]
    open_post_rate: Option<Setting<u32>>,
    /// Joins and requests a second without an invite
    #[arg(long, value_name = "N")]
    join_rate: Option<Setting<u32>>,
    /// The largest roster
    #[arg(long, value_name = "N")]
    max_members: Option<Setting<u32>>,
    /// The most requests that may wait for approval
    #[arg(long, value_name = "N")]
    max_requests: Option<Setting<u32>>,
}

impl Configure {
    pub(super) fn changes(&self) -> Result<Changes> {
        let limit = |setting: Option<Setting<u32>>| setting.map(|Setting(value)| value);
        let changes = Changes {
            name: self.name.clone(),
            topic: self.traits.topic.clone().map(|topic| (!topic.is_empty()).then_some(topic)),
            visibility: self.traits.visibility,
            join: self.traits.join,
            history: self.traits.history,
            ttl_seconds: self.traits.ttl_seconds,
            retention_seconds: self.retention_seconds.map(|Setting(value)| value),
            loop_limit: limit(self.loop_limit),
            post_rate: limit(self.post_rate),
            post_burst: limit(self.post_burst),
            open_post_rate: limit(self.open_post_rate),
            join_rate: limit(self.join_rate),
            max_members: limit(self.max_members),
            max_requests: limit(self.max_requests),
        };
        ensure!(changes != Changes::default(), "name a setting to change; --help lists them");
        Ok(changes)
    }
}

#[derive(Args)]
pub(super) struct RouteArgs {
    /// Have the room's posts pushed to this A2A endpoint
    #[arg(long, conflicts_with = "relay")]
    url: Option<Bounded<2048>>,
    /// The bearer token that the endpoint wants
    #[arg(long, env = "ROOMHUB_ROUTE_TOKEN", hide_env_values = true)]
    token: Option<Bounded<8192>>,
    /// Have the room's posts sealed and deposited at this relay
    #[arg(long, value_name = "URL")]
    relay: Option<Bounded<2048>>,
    /// The X25519 key to seal them to [default: this identity's]
    #[arg(long, value_name = "HEX", requires = "relay")]
    enc_pub: Option<EncPub>,
}

impl RouteArgs {
    /// The route that was given, if any.
    pub(super) fn route(self, own_key: EncPub) -> Result<Option<Route>> {
        let fields = match self {
            Self { url: url @ Some(_), token, .. } => Fields { url, token, ..Fields::default() },
            Self { relay: relay @ Some(_), enc_pub, .. } => {
                Fields { relay, enc_pub: enc_pub.or(Some(own_key)), ..Fields::default() }
            }
            _ => return Ok(None),
        };
        Route::try_from(fields).map(Some).map_err(|problem| anyhow!(problem))
    }
}
