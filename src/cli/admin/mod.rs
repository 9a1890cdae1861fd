//! An operator's verbs: those over the admin API, and those of [`maintenance`].

mod access;
mod api;
mod fields;
mod maintenance;
mod messages;
mod rooms;
mod tenants;
mod tokens;
mod watch;

use anyhow::{Result, ensure};
use clap::{Args, Subcommand};
use reqwest::Method;
use reqwest::header::HeaderValue;
use roomhub_protocol::room::Name;
use roomhub_protocol::room::outcome::MemberInfo;
use roomhub_protocol::room::policy::Role;
use serde_json::{Value, json};

use self::access::Access;
use self::fields::{cell, given};
pub(super) use self::maintenance::Maintenance;
use super::args::{InRoom, OnMember, keyword};
use super::output::Output;
use super::{moderation, render, work};

#[derive(Args)]
pub(super) struct AdminArgs {
    #[command(subcommand)]
    verb: Verb,
    /// When making a room, invite, mission, tenant or token: repeating the command with the same key makes no second one
    #[arg(long, global = true, value_name = "KEY", value_parser = idempotency_key)]
    idempotency_key: Option<HeaderValue>,
    #[command(flatten)]
    access: Access,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Verb {
    /// Create, list, change and delete rooms
    #[command(subcommand)]
    Rooms(rooms::Verb),
    /// Create, list, change and delete tenants, and show their usage
    #[command(subcommand)]
    Tenants(tenants::Verb),
    /// Create, list and revoke tokens for this API
    #[command(subcommand)]
    Tokens(tokens::Verb),
    /// Put someone in a room without an invite, or change a member's name or role
    Add {
        #[command(flatten)]
        on: OnMember,
        /// How they appear in the roster
        #[arg(long)]
        name: Option<Name>,
        /// Their role [default: member, or the one that they have]
        #[arg(long, ignore_case = true, value_parser = keyword::<Role>())]
        role: Option<Role>,
    },
    #[command(flatten)]
    Moderate(moderation::Verb),
    #[command(flatten)]
    Work(work::OperatorVerb),
    /// List who is banned from a room
    Bans(InRoom),
    /// Show how pushing to a member is going
    Route(OnMember),
    #[command(flatten)]
    Messages(messages::Verb),
    #[command(flatten)]
    Watch(watch::Verb),
}

impl Verb {
    fn creates(&self) -> bool {
        matches!(
            self,
            Self::Rooms(rooms::Verb::Create(_))
                | Self::Tenants(tenants::Verb::Create(_))
                | Self::Tokens(tokens::Verb::Create { .. })
                | Self::Moderate(moderation::Verb::Invite { .. })
        ) || matches!(self, Self::Work(verb) if verb.creates())
    }
}

fn idempotency_key(text: &str) -> Result<HeaderValue, &'static str> {
    // An unset variable in a script must not turn the protection off.
    let key = Some(text.trim()).filter(|key| !key.is_empty() && key.is_ascii());
    key.and_then(|key| key.parse().ok()).ok_or("expected some printable ASCII, such as a UUID")
}

pub(super) async fn run(AdminArgs { verb, idempotency_key, access }: AdminArgs, output: Output) -> Result<()> {
    ensure!(idempotency_key.is_none() || verb.creates(), "--idempotency-key is only for `create` and `invite`");
    let mut api = match &verb {
        Verb::Watch(verb) if !verb.needs_token() => access.connect_anonymously()?,
        _ => access.connect()?,
    };
    api.idempotency_key = idempotency_key;
    match verb {
        Verb::Tenants(verb) => verb.run(&api, output).await,
        Verb::Tokens(verb) => verb.run(&api, output).await,
        Verb::Messages(verb) => verb.run(&api, output).await,
        Verb::Watch(verb) => verb.run(&api, output).await,
        Verb::Rooms(verb) => verb.run(&api, output).await,
        Verb::Add { on, name, role } => {
            let request = api.room(&on.room).await?.request(Method::PUT, &format!("/members/{}", on.did));
            let member: MemberInfo = api.call(request.json(&given(json!({"name": name, "role": role})))).await?;
            output.show(&member, [format!("{} is in the room as {}.", member.did, member.role)])
        }
        Verb::Moderate(verb) => {
            let room = api.room(verb.room()).await?;
            verb.run(&room, output).await
        }
        Verb::Work(verb) => {
            let room = api.room(verb.room()).await?;
            verb.run(&room, output).await
        }
        Verb::Bans(within) => {
            let bans: Vec<Value> = api.list(&api.room(&within.room).await?.path("/bans"), &json!({}), None).await?;
            output.list(&bans, ["DID"], |ban| [cell(&ban["did"])])
        }
        Verb::Route(on) => {
            let request = api.room(&on.room).await?.request(Method::GET, &format!("/members/{}/route", on.did));
            render::show_route(&api.call(request).await?, output)
        }
    }
}
