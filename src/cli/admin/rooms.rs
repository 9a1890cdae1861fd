//! `roomhub admin rooms`.

use std::num::{NonZeroU32, NonZeroUsize};

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use reqwest::Method;
use roomhub_protocol::Did;
use roomhub_protocol::room::Name;
use roomhub_protocol::room::op::Op;
use roomhub_protocol::room::outcome::Logged;
use roomhub_protocol::room::policy::{Confidentiality, Lifetime, Preset};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::api::{Api, Id, ROOMS, RoomInfo};
use super::fields::{given, words};
use super::tenants;
use crate::cli::args::{self, Configure, InRoom, Traits, keyword};
use crate::cli::moderation::{Moderated as _, log};
use crate::cli::output::Output;
use crate::cli::render;

#[derive(Subcommand)]
pub(super) enum Verb {
    /// Make a room, and print the link by which its owner joins
    Create(Create),
    /// List or search rooms, newest first
    #[command(visible_alias = "search")]
    List {
        /// Only rooms whose name or topic has this text, in any letter case
        text: Option<String>,
        /// Only this tenant's
        #[arg(long, value_parser = tenants::id)]
        tenant: Option<Id>,
        /// Only those that the node with this name or id owns
        #[arg(long)]
        node: Option<String>,
        /// The most rooms to show [default: all]
        #[arg(long, value_name = "N")]
        limit: Option<NonZeroUsize>,
    },
    /// Describe a room
    Show(InRoom),
    /// Change a room's settings
    Configure(Configure),
    /// Stop a room from serving its members, until it is resumed
    Suspend(InRoom),
    /// Let a suspended room serve again
    Resume(InRoom),
    /// End a room for good. A persistent one stays readable
    Close(InRoom),
    /// Erase a room with its log and its key
    Delete {
        #[command(flatten)]
        within: InRoom,
        /// Confirm that this cannot be undone
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Args)]
pub(super) struct Create {
    /// The room's display name
    name: Name,
    /// Whose room it is [default: your token's tenant, or `default`]
    #[arg(long, value_parser = tenants::id)]
    tenant: Option<Id>,
    /// The policy to start from; the flags for single axes override it
    #[arg(long, ignore_case = true, value_parser = keyword::<Preset>())]
    preset: Option<Preset>,
    /// The owner's DID. Without it, the owner joins by the link that is printed
    #[arg(long, value_name = "DID", value_parser = args::did)]
    owner: Option<Did>,
    #[command(flatten)]
    traits: Traits,
    /// How long entries are kept [default: for ever]
    #[arg(long, value_name = "SECONDS")]
    retention_seconds: Option<NonZeroU32>,
    /// Whether the room is erased in the end
    #[arg(long, ignore_case = true, value_parser = keyword::<Lifetime>())]
    lifetime: Option<Lifetime>,
    /// Whether the hub can read the posts
    #[arg(long, ignore_case = true, value_parser = keyword::<Confidentiality>())]
    confidentiality: Option<Confidentiality>,
}

impl Verb {
    pub(super) async fn run(self, api: &Api, output: Output) -> Result<()> {
        match self {
            Self::Create(args) => create(args, api, output).await,
            Self::List { text, tenant, node, limit } => show_list(
                &api.list(ROOMS, &given(json!({"q": text, "tenant": tenant, "node": node})), limit).await?,
                output,
            ),
            Self::Suspend(within) => switch(&within, "/suspend", "Suspended", api, output).await,
            Self::Resume(within) => switch(&within, "/resume", "Resumed", api, output).await,
            Self::Show(within) => {
                show(&api.call(api.room(&within.room).await?.request(Method::GET, "")).await?, output)
            }
            Self::Configure(args) => {
                let configure = Op::Configure(args.changes()?);
                show(&api.room(&args.room).await?.perform(&configure).await?, output)
            }
            Self::Close(within) => log(&api.room(&within.room).await?, Op::Close {}, "Closed", output).await,
            Self::Delete { within, yes } => {
                ensure!(yes, "deleting erases the room's log and key for good; add --yes to do it");
                api.call::<IgnoredAny>(api.room(&within.room).await?.request(Method::DELETE, "")).await?;
                output.show(&json!({}), ["Deleted."])
            }
        }
    }
}

async fn create(args: Create, api: &Api, output: Output) -> Result<()> {
    let Create { name, tenant, preset, owner, traits, retention_seconds, lifetime, confidentiality } = args;
    let policy = given(json!({
        "visibility": traits.visibility, "lifetime": lifetime, "join": traits.join, "confidentiality": confidentiality,
    }));
    let body = given(json!({
        "name": name, "preset": preset, "policy": policy, "owner": owner, "history": traits.history,
        "topic": traits.topic.filter(|topic| !topic.is_empty()), "ttl_seconds": traits.ttl_seconds,
        "retention_seconds": retention_seconds, "tenant": tenant,
    }));
    let room: RoomInfo = api.call(api.creation(ROOMS).json(&body)).await?;
    output.show(&room, [detail(&room, "owner_invite").unwrap_or_else(|| room.url.clone())])?;
    output.hint(format_args!("Created {}. Its owner passes this link to `roomhub join`.", room.name));
    Ok(())
}

async fn switch(within: &InRoom, path: &str, done: &str, api: &Api, output: Output) -> Result<()> {
    let logged: Logged = api.call(api.room(&within.room).await?.request(Method::POST, path)).await?;
    output.show(&logged, [format!("{done} (entry {}).", logged.seq)])
}

fn show_list(rooms: &[RoomInfo], output: Output) -> Result<()> {
    output.list(rooms, ["ID", "TENANT", "MEMBERS", "STATE", "POLICY", "NAME"], |room| {
        let [tenant, members, policy] =
            ["tenant", "members", "policy"].map(|field| detail(room, field).unwrap_or_default());
        [room.did.room_id().into(), tenant, members, state(room), policy, room.name.clone()]
    })
}

fn show(room: &RoomInfo, output: Output) -> Result<()> {
    let lines = render::facts([
        ("Name", Some(room.name.clone())),
        ("Topic", detail(room, "topic")),
        ("URL", Some(room.url.clone())),
        ("DID", Some(room.did.to_string())),
        ("Tenant", detail(room, "tenant")),
        ("State", Some(state(room))),
        ("Node", detail(room, "node")),
        ("Members", detail(room, "members")),
        ("Policy", detail(room, "policy")),
        ("History", detail(room, "history")),
        ("TTL seconds", detail(room, "ttl_seconds")),
        ("Retention seconds", detail(room, "retention_seconds")),
        ("Limits", detail(room, "limits")),
    ]);
    output.show(room, lines)
}

fn state(room: &RoomInfo) -> String {
    let holds = |state: &&str| room.details.get(*state) == Some(&Value::Bool(true));
    ["suspended", "closed"].into_iter().find(holds).unwrap_or("active").into()
}

fn detail(room: &RoomInfo, field: &str) -> Option<String> {
    room.details.get(field).and_then(words)
}
